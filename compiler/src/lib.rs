//! Consign's compiler. The stable interface is the `consign` command, not this library.
//!
//! A job goes from `syntax` (text to a tree) through `parameters`, `schema` and `dialect` (the tree to a `job`, with
//! the findings of `rules`) to `resolve` (the job to a manifest). `commands` drives that, and `output` words it.

mod commands;
mod dialect;
mod failure;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod job;
mod output;
mod parameters;
mod pattern;
mod resolve;
mod rules;
mod schema;
mod syntax;

pub use commands::main;
