//! What people and schedulers see of a run: messages, progress, rejects and the report.

mod ending;
pub mod limit;
mod meter;
mod progress;
mod rejects;
pub mod signals;
mod tally;

pub use ending::{Done, Ending};
pub use meter::{Meter, Throttle};
pub use progress::with_progress;
pub use rejects::{RejectLog, RejectNote, SHOWN_REJECTS};
pub use tally::{Phase, Tally};
