//! Everything that a person or a CI system reads.

pub mod console;
pub mod findings;
pub mod plan;
mod sarif;
mod snippet;
