use consign_manifest::{DataType, DatabaseLink, EngineName, OnConflict, TableName, TypedColumn};

use super::fields::{SYNTAX, kind_for};
use crate::engine::{Engine, Facts, Snapshots};
use crate::schema::Table;
#[cfg(feature = "mongodb")]
use crate::{
    error::Result,
    session::{Login, Session},
};

pub struct MongoDb;

static FACTS: Facts = Facts {
    name: EngineName::MongoDb,
    title: "MongoDB",
    aliases: &["mongo"],
    port: Some(27017),
    syntax: SYNTAX,
    url_schemes: &[],
    url_parameters: "",
    url_needs_host: true,
    url_login_wins: false,
    write_modes: &[("replace", OnConflict::Replace)],
    names_conflict_key: true,
    numbers_zero: false,
    has_datax_options: true,
    spans_databases: true,
    orders_decimals: true,
    snapshots: Snapshots::OfOneQuery,
    readers_block_writers: false,
    staging: Some(
        "the documents are staged. Replacing them all is atomic; adding or upserting is not, and a rerun finishes it",
    ),
    has_documents: true,
    name_bytes: usize::MAX,
};

impl Engine for MongoDb {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn commits(&self, _: &[&str]) -> bool {
        false
    }

    fn usual_schema<'a>(&self, link: &'a DatabaseLink) -> Option<&'a str> {
        link.database.as_deref()
    }

    /// A collection is made by its first document.
    fn create_table(&self, _: &TableName, _: &Table) -> Vec<String> {
        Vec::new()
    }

    fn add_column(&self, _: &TableName, _: &Table) -> Vec<String> {
        Vec::new()
    }

    fn ordered(&self, expression: &str, data_type: DataType) -> String {
        cast(expression, kind_for(data_type))
    }

    fn comparison(&self, column: &str, data_type: DataType, operator: &str, value: &str) -> String {
        format!("{column} {operator} {}", cast(&SYNTAX.literal(value), kind_for(data_type)))
    }

    fn selected(&self, column: &TypedColumn) -> String {
        cast(
            &SYNTAX.quote(&column.name),
            if column.native.is_empty() { kind_for(column.data_type) } else { &column.native },
        )
    }

    fn matching(&self, filter: &str) -> String {
        format!("MATCH {}", SYNTAX.literal(filter))
    }

    #[cfg(feature = "mongodb")]
    fn connect(&self, login: &Login) -> Result<Box<dyn Session>> {
        Ok(Box::new(super::load::MongoSession::open(login)?))
    }
}

fn cast(operand: &str, kind: &str) -> String {
    format!("CAST({operand} AS {})", SYNTAX.literal(kind))
}
