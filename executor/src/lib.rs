//! Runs one manifest: `read` → `decode` → `convert` → `encode` → `publish`, driven by `run` and shown by `observe`.
//!
//! The command line is the interface; this library exists for the binary and the fuzz targets.

mod cli;
mod convert;
mod decode;
mod encode;
mod error;
mod observe;
mod parallel;
#[cfg(any(test, feature = "fuzzing"))]
pub mod properties;
mod publish;
mod read;
mod run;
mod scan;
mod scratch;

#[doc(hidden)]
pub use cli::main;
