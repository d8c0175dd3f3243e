//! What a back end says of a failure.

use std::fmt::{self, Display};

pub(crate) type Outcome<T> = std::result::Result<T, Fault>;

/// What went wrong, before it is known during what and where.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub class: Class,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    /// The link broke, fell silent or asked for another try. The only class that is retried.
    Dropped,
    /// It dropped, and no retry is left.
    GaveUp,
    /// It dropped, and an upload may have arrived all the same.
    Unconfirmed,
    Refused,
    Missing,
    Exists,
    Changed,
}

impl Fault {
    pub fn new(class: Class, reason: impl Display) -> Self {
        Self { class, reason: reason.to_string() }
    }

    pub fn dropped(reason: impl Display) -> Self {
        Self::new(Class::Dropped, reason)
    }

    pub fn refused(reason: impl Display) -> Self {
        Self::new(Class::Refused, reason)
    }

    pub fn missing(reason: impl Display) -> Self {
        Self::new(Class::Missing, reason)
    }

    /// A call to read or write with no transfer under way.
    pub fn no_transfer() -> Self {
        Self::refused("no transfer is under way")
    }

    pub fn no_size(path: &str) -> Self {
        Self::refused(format!("the server does not tell the size of {path}"))
    }

    pub fn is_missing(&self) -> bool {
        self.class == Class::Missing
    }

    /// For writes, where something missing is a failure of the store and not a source that is late.
    pub fn not_missing(self) -> Self {
        if self.is_missing() { Self { class: Class::Refused, ..self } } else { self }
    }
}

impl Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}
