//! The safety checks that stop a run which could otherwise go on. A job can allow each by its code.

use crate::Exit;

/// Declares the stops, each with its code and its exit code.
macro_rules! stops {
    ($($name:ident = $code:literal, $exit:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Stop { $($name),* }

        impl Stop {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn code(self) -> &'static str {
                match self { $(Self::$name => $code),* }
            }

            pub fn exit(self) -> Exit {
                match self { $(Self::$name => Exit::$exit),* }
            }
        }
    };
}

stops! {
    EmptyInput = "empty-input", NotReady;
    StaleMarker = "stale-marker", NotReady;
    ReplacesOnlyCopy = "replaces-only-copy", Conflict;
    CascadingClear = "cascading-clear", Invalid;
    UnclearedView = "uncleared-view", Invalid;
    RepeatedLoad = "repeated-load", Conflict;
    NoLoadLog = "no-load-log", Invalid;
    ChangedRerun = "changed-rerun", Conflict;
    RenamedFeed = "renamed-feed", Conflict;
    RowsNotStored = "rows-not-stored", BadData;
    UnknownZone = "unknown-zone", Invalid;
    LostColumn = "lost-column", Invalid;
    MassDelete = "mass-delete", Conflict;
    WideRow = "wide-row", BadData;
    BlankRow = "blank-row", BadData;
    HeaderOrder = "header-order", BadData;
    RepeatedHeader = "repeated-header", BadData;
    DoubtfulHeader = "doubtful-header", BadData;
    WrongEncoding = "wrong-encoding", BadData;
    MisspeltPath = "misspelt-path", BadData;
    CutNumber = "cut-number", BadData;
    JoinedLines = "joined-lines", BadData;
    LostDigits = "lost-digits", BadData;
    RepeatedHour = "repeated-hour", BadData;
    SeveralSheets = "several-sheets", Invalid;
    UnreadableInput = "unreadable-input", NotReady;
}

impl Stop {
    /// Appends how to allow this stop to `problem`, which says what was found and how to fix the job.
    pub fn explain(self, problem: impl std::fmt::Display) -> String {
        format!("{problem}. If it is meant, allow `{}`", self.code())
    }
}

/// The stops that a job allows.
#[derive(Clone, Copy, Default)]
pub struct Allowed(u64);

impl Allowed {
    /// Collects the stops with these codes. Other codes are ignored.
    pub fn of(codes: &[String]) -> Self {
        let allowed = Stop::ALL.iter().filter(|stop| codes.iter().any(|code| code == stop.code()));
        Self(allowed.fold(0, |bits, &stop| bits | 1 << stop as u8))
    }

    pub fn has(self, stop: Stop) -> bool {
        self.0 & 1 << stop as u8 != 0
    }
}
