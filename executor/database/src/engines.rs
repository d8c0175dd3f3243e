//! The only place that chooses among the engines.

use consign_manifest::EngineName;

use crate::engine::{Engine, Facts, Syntax};
use crate::{clickhouse, mongodb, mysql, postgresql, sqlite};

/// The engine whose SQL is assumed where a job's data source is not known.
pub const ASSUMED: EngineName = EngineName::MySql;

pub fn engine(name: EngineName) -> &'static dyn Engine {
    match name {
        EngineName::MySql => &mysql::MySql,
        EngineName::PostgreSql => &postgresql::PostgreSql,
        EngineName::ClickHouse => &clickhouse::ClickHouse,
        EngineName::MongoDb => &mongodb::MongoDb,
        EngineName::Sqlite => &sqlite::Sqlite,
    }
}

pub fn facts(name: EngineName) -> &'static Facts {
    engine(name).facts()
}

pub fn syntax(name: EngineName) -> &'static Syntax {
    &facts(name).syntax
}

/// Whether this build can connect to any database. If not, a test of this lets the linker drop all that needs one.
pub const CAN_CONNECT: bool = cfg!(any(
    feature = "clickhouse",
    feature = "mongodb",
    feature = "mysql",
    feature = "postgresql",
    feature = "sqlite"
));
