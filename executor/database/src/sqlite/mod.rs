//! SQLite, whose database is a file. `engine` and `types` need no library, and are in every build.

#[cfg(feature = "sqlite")]
mod catalog;
#[cfg(feature = "sqlite")]
mod comparisons;
#[cfg(feature = "sqlite")]
mod deletes;
mod engine;
#[cfg(feature = "sqlite")]
mod file;
#[cfg(feature = "sqlite")]
mod load;
#[cfg(feature = "sqlite")]
mod session;
#[cfg(feature = "sqlite")]
mod spelling;
#[cfg(feature = "sqlite")]
mod truncate;
mod types;
#[cfg(feature = "sqlite")]
mod values;

pub use engine::Sqlite;
