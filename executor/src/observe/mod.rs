//! What people and schedulers see of a run: messages, progress, rejects and the report.

pub mod console;
mod ending;
mod progress;
mod rejects;
pub mod signals;
mod tally;

pub use ending::{Done, Ending};
pub use progress::with_progress;
pub use rejects::{RejectLog, RejectNote, SHOWN_REJECTS};
pub use tally::{Phase, Tally};
