use chrono::{DateTime, FixedOffset};
use consign_manifest::{DataType, DatabaseLink, EngineName, OnConflict, Shape, TableName, TlsMode, TypedColumn};
use consign_value::Zone;

use super::types::{SYNTAX, Type, declared};
use crate::create::default_sql;
use crate::engine::{Engine, Facts, Snapshots, UrlProblem, parameter};
use crate::instants;
use crate::schema::{Column, Table};
#[cfg(feature = "clickhouse")]
use crate::{
    error::Result,
    session::{Login, Session},
};

pub struct ClickHouse;

static FACTS: Facts = Facts {
    name: EngineName::ClickHouse,
    title: "ClickHouse",
    aliases: &[],
    port: Some(8123),
    syntax: SYNTAX,
    url_schemes: &["clickhouse", "ch"],
    url_parameters: "user password ssl sslmode sslrootcert socket_timeout connection_timeout connect_timeout compress \
        decompress keepAliveTimeout dataTransferTimeout use_server_time_zone characterEncoding useUnicode",
    url_needs_host: true,
    url_login_wins: false,
    write_modes: &[("insert", OnConflict::Reject)],
    names_conflict_key: true,
    numbers_zero: false,
    has_datax_options: false,
    spans_databases: true,
    orders_decimals: true,
    snapshots: Snapshots::OfOneQuery,
    readers_block_writers: false,
    staging: Some("the rows are staged, and then moved into the table, each partition at once"),
    has_documents: false,
    name_bytes: 200,
};

impl Engine for ClickHouse {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    /// A statement that changes only rows waits for the commit. One that may change the table must come first.
    fn commits(&self, words: &[&str]) -> bool {
        match words {
            ["truncate" | "delete" | "insert" | "optimize" | "select" | "set", ..] => false,
            ["alter", ..] => !words.iter().any(|word| ["delete", "update", "partition"].contains(word)),
            _ => true,
        }
    }

    fn apply_url(
        &self,
        parameters: &[(&str, &str)],
        link: &mut DatabaseLink,
        _: Zone,
        _: DateTime<FixedOffset>,
    ) -> Vec<UrlProblem> {
        let is = |name, value| parameter(parameters, name).is_some_and(|own| own.eq_ignore_ascii_case(value));
        link.ca_file = parameter(parameters, "sslrootcert").map(String::from);
        if is("ssl", "true") {
            link.tls = if is("sslmode", "none") { TlsMode::Require } else { TlsMode::Verify };
        }
        Vec::new()
    }

    fn usual_schema<'a>(&self, link: &'a DatabaseLink) -> Option<&'a str> {
        link.database.as_deref().or(Some("default"))
    }

    fn create_table(&self, name: &TableName, table: &Table) -> Vec<String> {
        let columns: Vec<_> = table.columns.iter().map(definition).collect();
        let order = format!("tuple({})", SYNTAX.list(table.primary_key()));
        vec![format!(
            "CREATE TABLE IF NOT EXISTS {} ({}) ENGINE = MergeTree() ORDER BY {order}",
            SYNTAX.table(name),
            columns.join(", ")
        )]
    }

    fn add_column(&self, name: &TableName, table: &Table) -> Vec<String> {
        Vec::from_iter(
            table.columns.last().map(|it| format!("ALTER TABLE {} ADD COLUMN {}", SYNTAX.table(name), definition(it))),
        )
    }

    fn shape(&self, column: &TypedColumn) -> Option<Shape> {
        Type::parse(&column.native)?.shape().filter(|shape| !matches!(shape, Shape::Value(_)))
    }

    /// The server would wrap a time beyond its range around, and does not read an offset.
    fn comparison(&self, column: &str, data_type: DataType, operator: &str, value: &str) -> String {
        let Some(instant) = instants::read(value.as_bytes(), Zone::default()) else {
            return format!("{column} {operator} {}", SYNTAX.value(value, data_type));
        };
        let is_early = value < "1900";
        match data_type {
            _ if (is_early || value >= "2300") && is_early == operator.starts_with('>') => {
                format!("{column} IS NOT NULL")
            }
            _ if is_early || value >= "2300" => "0 = 1".into(),
            DataType::Instant { digits: 0 } => format!("toInt64({column}) {operator} {}", instant.timestamp()),
            DataType::Instant { digits } => {
                format!("{column} {operator} toDateTime64('{}', {digits}, 'UTC')", instant.naive_utc())
            }
            DataType::Day => format!("toString({column}) {operator} {}", SYNTAX.literal(value)),
            _ => format!("{column} {operator} {}", SYNTAX.literal(value)),
        }
    }

    #[cfg(feature = "clickhouse")]
    fn connect(&self, login: &Login) -> Result<Box<dyn Session>> {
        Ok(Box::new(super::load::ClickHouseSession::open(login)?))
    }
}

fn definition(column: &Column) -> String {
    let own = declared(column.data_type);
    let declared = match column.native.as_str() {
        "" if column.is_nullable => format!("Nullable({own})"),
        "" => own,
        native => native.into(),
    };
    let default = default_sql(&SYNTAX, column, "now()").map(|default| format!(" DEFAULT {default}"));
    let comment = column.comment.as_ref().map(|text| format!(" COMMENT {}", SYNTAX.literal(text)));
    format!("{} {declared}{}{}", SYNTAX.quote(&column.name), default.unwrap_or_default(), comment.unwrap_or_default())
}
