//! From the fields of a record to its columns: picked, typed and transformed, then handed to the encoder.

mod batch;
mod cast;
mod recipe;
mod transform;
mod value;

pub use batch::{Batch, BatchBuilder};
pub use cast::Cast;
pub use recipe::{Binding, Key, Recipe};
pub use value::Value;

/// What becomes of a record that is not rejected.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Kept,
    Filtered,
}
