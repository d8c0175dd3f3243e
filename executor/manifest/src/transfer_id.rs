use std::fmt;

/// Names one transfer in its outputs and its staging.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransferId {
    /// Shared by every compilation of one scheduled run.
    pub run: String,
    /// A hash of the whole manifest.
    pub content: String,
}

impl fmt::Display for TransferId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.run, self.content)
    }
}
