//! From the fields of a record to its columns: picked, typed and transformed, then handed to the encoder.

mod batch;
mod recipe;
mod transform;

pub use batch::{Batch, BatchBuilder, Reject};
pub use recipe::{Binding, Facts, Key, Recipe};

/// What becomes of a record that is not rejected.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Kept,
    Filtered,
}
