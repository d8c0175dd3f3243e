//! Databases behind one small, synchronous interface: a [`Database`] gives [`Connection`]s.
//!
//! All that is particular to an engine is in its folder, behind the traits of `engine.rs` and `session.rs`. Rows travel
//! as [`rows`] of text in both directions.

// The shared parts serve whichever engines are built.
#![cfg_attr(
    not(all(
        feature = "clickhouse",
        feature = "mongodb",
        feature = "mysql",
        feature = "postgresql",
        feature = "sqlite"
    )),
    allow(dead_code)
)]

pub mod arrays;
mod clickhouse;
mod connection;
mod create;
pub mod drift;
mod engine;
mod engines;
mod error;
mod insert;
mod instants;
mod load_log;
mod mongodb;
mod mysql;
mod postgresql;
mod removals;
pub mod rows;
mod schema;
mod search;
mod session;
#[cfg(any(feature = "mongodb", feature = "mysql"))]
mod socket;
mod sqlite;
mod staging;
mod state;
mod target;

pub use connection::{Connection, Database};
pub use create::{copy_definition, table_for_records};
pub use engine::{Engine, Facts, Snapshots, Syntax, UrlProblem};
pub use engines::{ASSUMED, CAN_CONNECT, engine, facts, syntax};
pub use error::{Error, Kind, Result};
pub use load_log::{Claim, ID_LENGTH, LoadLog};
pub use schema::{Accepts, Column, DefaultValue, Index, Table, TableEntry};
pub use search::Written;
pub use session::{BrokenConstraint, State, Truncation};
pub use target::Target;
