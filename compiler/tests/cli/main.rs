//! The compiler, through its binary. `UPDATE=1 cargo test -p consign` rewrites the expected and generated files.

mod backfill;
mod check;
mod dependencies;
mod dialects;
mod execute;
mod files;
mod fixes;
mod generated;
mod lsp;
mod parameters;
mod properties;
mod sandbox;
