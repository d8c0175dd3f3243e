use consign_manifest::Exit;
use consign_manifest::text::printable;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One line that quotes the server, and never a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// The column that the server blames, if it says.
    pub column: Option<String>,
    /// Of a bulk load: the row, from 0, if the server says which, and would refuse it whatever else were loaded.
    pub(crate) row: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Bad SQL, an unusable setting or an unset secret.
    Invalid,
    NoTable,
    /// A value or a row is not acceptable.
    Refused,
    /// A broken link, a deadlock or a busy server. Starting over may help.
    Transient,
    /// No TLS connection came about.
    Tls,
    /// A login or a right is refused.
    Denied,
    Failed,
}

impl Error {
    pub fn new(kind: Kind, message: impl ToString) -> Self {
        Self { kind, message: printable(&message.to_string()).into(), column: None, row: None }
    }

    /// `action` completes "cannot".
    pub fn doing(self, action: impl std::fmt::Display) -> Self {
        Self { message: format!("cannot {}: {}", printable(&action.to_string()), self.message), ..self }
    }

    pub fn is_retryable(&self) -> bool {
        self.kind == Kind::Transient
    }

    pub fn exit(&self) -> Exit {
        match self.kind {
            Kind::Invalid | Kind::NoTable => Exit::Invalid,
            Kind::Refused => Exit::BadData,
            Kind::Transient | Kind::Tls | Kind::Denied | Kind::Failed => Exit::Storage,
        }
    }
}

impl From<consign_storage::Error> for Error {
    fn from(error: consign_storage::Error) -> Self {
        Self::new(Kind::Invalid, error)
    }
}
