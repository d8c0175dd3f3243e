//! A table, loaded in one transaction. If something must be done that cannot be rolled back, the rows first wait in a
//! temporary file, until the whole source has been read within the error limit.

mod attempt;
mod batch_lock;
mod block;
mod courier;
mod definition;
mod dry_run;
mod load;
mod missing;
mod repeat;
mod transaction;

pub use attempt::TableSink;
pub use dry_run::DryRun;
