use std::fmt::Display;
use std::path::Path;

use consign_manifest::Exit;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why a command stops.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
    /// What to do about it.
    pub advice: Option<String>,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into(), advice: None }
    }

    /// A file on this machine could not be used. `action` is a verb.
    pub fn file(exit: Exit, action: &str, path: &Path, error: impl Display) -> Self {
        Self::new(exit, format!("cannot {action} {}: {error}", path.display()))
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }
}

impl From<consign_database::Error> for Failure {
    fn from(error: consign_database::Error) -> Self {
        Self::new(error.exit(), error.message)
    }
}

impl From<consign_storage::Error> for Failure {
    fn from(error: consign_storage::Error) -> Self {
        Self::new(error.exit(), error.to_string())
    }
}
