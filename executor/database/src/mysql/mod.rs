//! MySQL and MariaDB. `facts`, `engine`, `url` and `create` need no server, and are in every build.

#[cfg(feature = "mysql")]
mod catalog;
#[cfg(feature = "mysql")]
mod cells;
mod create;
mod engine;
#[cfg(feature = "mysql")]
mod errors;
#[cfg(feature = "mysql")]
mod exact;
mod facts;
#[cfg(feature = "mysql")]
mod inserts;
#[cfg(feature = "mysql")]
mod link;
#[cfg(feature = "mysql")]
mod load;
#[cfg(feature = "mysql")]
mod protocol;
#[cfg(feature = "mysql")]
mod session;
#[cfg(feature = "mysql")]
mod state;
#[cfg(feature = "mysql")]
mod types;
mod url;
#[cfg(feature = "mysql")]
mod writer;

pub use engine::MySql;
