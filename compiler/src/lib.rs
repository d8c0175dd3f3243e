//! Consign's compiler. The stable interface is the `consign` command, not this library.
//!
//! `load` takes a job from `syntax` (text to a tree) through `parameters`, `schema` and `dialect` (the tree to a `job`,
//! with the findings of `rules`), and `resolve` makes a manifest of it. `commands` drives that, and `output` words it.

mod commands;
mod dialect;
mod draft;
mod editor;
mod failure;
mod finding;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod job;
mod load;
mod output;
mod parameters;
mod pattern;
mod project;
mod resolve;
mod rules;
mod schema;
mod syntax;

pub use commands::main;
