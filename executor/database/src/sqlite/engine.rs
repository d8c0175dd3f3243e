use consign_manifest::{DataType, DatabaseLink, EngineName, OnConflict, TableName};

use super::types::{NO_TYPE, SYNTAX, declared};
use crate::create::{column_sql, default_sql, index_name, keys_sql};
use crate::engine::{Engine, Facts, Snapshots};
use crate::schema::{Column, Table};
#[cfg(feature = "sqlite")]
use crate::{
    error::Result,
    session::{Login, Session},
};

pub struct Sqlite;

static FACTS: Facts = Facts {
    name: EngineName::Sqlite,
    title: "SQLite",
    aliases: &[],
    port: None,
    syntax: SYNTAX,
    url_schemes: &[],
    url_parameters: "",
    url_needs_host: false,
    url_login_wins: false,
    write_modes: &[("replace", OnConflict::Replace)],
    names_conflict_key: false,
    numbers_zero: false,
    has_datax_options: true,
    spans_databases: false,
    orders_decimals: false,
    snapshots: Snapshots::None,
    readers_block_writers: true,
    staging: None,
    has_documents: false,
    name_bytes: usize::MAX,
};

impl Engine for Sqlite {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn commits(&self, words: &[&str]) -> bool {
        matches!(words, ["vacuum" | "attach" | "detach" | "pragma", ..])
    }

    fn usual_schema<'a>(&self, _: &'a DatabaseLink) -> Option<&'a str> {
        Some("main")
    }

    fn create_table(&self, name: &TableName, table: &Table) -> Vec<String> {
        let parts: Vec<_> = table.columns.iter().map(definition).chain(keys_sql(&SYNTAX, table)).collect();
        let mut statements = vec![format!("CREATE TABLE IF NOT EXISTS {} ({})", SYNTAX.table(name), parts.join(", "))];
        for index in table.indexes.iter().filter(|index| !index.is_unique) {
            let own_name = SYNTAX.table(&name.beside(&index_name(name, index, 63)));
            let columns = SYNTAX.list(&index.columns);
            statements
                .push(format!("CREATE INDEX IF NOT EXISTS {own_name} ON {} ({columns})", SYNTAX.quote(&name.name)));
        }
        statements
    }

    fn add_column(&self, name: &TableName, table: &Table) -> Vec<String> {
        Vec::from_iter(
            table.columns.last().map(|column| format!("ALTER TABLE {} ADD {}", SYNTAX.table(name), definition(column))),
        )
    }

    /// Times are texts in many spellings.
    fn ordered(&self, expression: &str, data_type: DataType) -> String {
        match data_type {
            DataType::Day | DataType::Timestamp { .. } | DataType::Instant { .. } => format!("julianday({expression})"),
            _ => expression.into(),
        }
    }

    fn comparison(&self, column: &str, data_type: DataType, operator: &str, value: &str) -> String {
        let value = SYNTAX.value(value, data_type);
        format!("{} {operator} {}", self.ordered(column, data_type), self.ordered(&value, data_type))
    }

    #[cfg(feature = "sqlite")]
    fn connect(&self, login: &Login) -> Result<Box<dyn Session>> {
        Ok(Box::new(super::file::SqliteSession::open(login)?))
    }
}

fn definition(column: &Column) -> String {
    let declared = match column.data_type {
        DataType::Untyped if column.native == NO_TYPE => String::new(),
        _ if column.native.contains("_text")
            && column.native.chars().all(|c| c.is_ascii_alphanumeric() || "_(, )".contains(c)) =>
        {
            column.native.clone()
        }
        data_type => declared(data_type),
    };
    column_sql(&SYNTAX, column, &declared, default_sql(&SYNTAX, column, "CURRENT_TIMESTAMP"))
}
