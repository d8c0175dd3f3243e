//! What an editor is offered at a place in a file, which may be half typed.

mod offers;
mod outline;

pub use offers::{Assistant, Offer};
