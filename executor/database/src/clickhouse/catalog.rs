//! Reads table definitions from the server.

use consign_manifest::{DataType, TableName};

use super::link::Link;
use super::types::{SYNTAX, Type, typed};
use crate::error::{Kind, Result};
use crate::schema::{Accepts, Column, DefaultValue, Table, TableEntry};

/// How a table stores its rows.
pub struct Storage {
    pub engine: String,
    pub has_views: bool,
    pub has_constraints: bool,
    /// Whether whole parts can be moved into it from a staging table.
    pub takes_parts: bool,
}

impl Link {
    pub fn storage(&self, name: &TableName) -> Result<Storage> {
        let query = format!(
            "SELECT engine, length(dependencies_table), create_table_query FROM system.tables WHERE {}",
            Self::about(name, "name")
        );
        let [engine, views, definition] = self.texts(query, &[])?.concat().try_into().unwrap_or_default();
        let has_views = views != "0";
        let is_local =
            engine.ends_with("MergeTree") && !engine.starts_with("Replicated") && !engine.starts_with("Shared");
        let takes_parts = is_local && !has_views && self.major() >= 21;
        Ok(Storage { engine, has_views, has_constraints: definition.contains("CONSTRAINT "), takes_parts })
    }

    /// The views that store what is inserted into a table, directly or through other views, each with its store.
    pub fn views(&self, name: &TableName) -> Result<Vec<(TableName, TableName)>> {
        let mut views = Vec::new();
        let mut fed = vec![name.clone()];
        let mut at = 0;
        while let Some(table) = fed.get(at) {
            at += 1;
            let query = format!(
                "SELECT database, name, create_table_query FROM system.tables WHERE engine = 'MaterializedView' AND \
                 (database, name) IN (SELECT base, view FROM system.tables \
                 ARRAY JOIN dependencies_database AS base, dependencies_table AS view WHERE {})",
                Self::about(table, "name")
            );
            for row in self.texts(query, &[])? {
                let Ok([database, name, definition]) = <[String; 3]>::try_from(row) else { continue };
                let view = TableName { schema: Some(database), name };
                let head = definition.split(" AS SELECT ").next().unwrap_or_default();
                let store = store_in(head).unwrap_or(view.clone());
                if !head.contains("ENGINE = Null") && self.storage(&store)?.engine != "Null" {
                    views.push((view, store.clone()));
                }
                if !fed.contains(&store) {
                    fed.push(store);
                }
            }
        }
        Ok(views)
    }

    pub fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let rows = match self.texts(format!("DESCRIBE TABLE {}", SYNTAX.table(name)), &[]) {
            Err(error) if error.kind == Kind::NoTable => return Ok(None),
            rows => rows?,
        };
        let engine = self.storage(name)?.engine;
        Ok(Some(Table {
            columns: rows.iter().filter(|row| row.len() >= 4).map(|row| column(row)).collect(),
            has_transactions: true,
            undoes_triggers: true,
            // Such a table is empty whatever it has been given.
            is_view: engine.ends_with("View") || ["Null", "Kafka"].contains(&engine.as_str()),
            ..Table::default()
        }))
    }

    pub fn tables(&self, schema: Option<&str>) -> Result<Vec<TableEntry>> {
        let database = schema.map_or("currentDatabase()".into(), |schema| SYNTAX.literal(schema));
        let query =
            format!("SELECT name, engine FROM system.tables WHERE database = {database} AND name NOT LIKE '.inner%'");
        // These show the rows of other tables, or lose those that are read.
        let others = ["Merge", "Distributed", "Buffer", "Dictionary", "Null", "Kafka", "RabbitMQ", "NATS"];
        let entry = |row: Vec<String>| TableEntry {
            is_view: row[1].ends_with("View") || others.contains(&row[1].as_str()),
            name: row[0].clone(),
            parents: Vec::new(),
            inherits: false,
        };
        Ok(self.texts(query, &[])?.into_iter().filter(|row| row.len() == 2).map(entry).collect())
    }
}

/// The table after `TO` in the start of a view's definition, as the server prints it.
fn store_in(head: &str) -> Option<TableName> {
    let (_, rest) = head.split(" (").next()?.split_once(" TO ")?;
    let (database, name) = rest.split_once('.')?;
    let name = name.strip_prefix('`').map_or(name.split(' ').next(), |quoted| quoted.split('`').next())?;
    Some(TableName { schema: Some(database.trim_matches('`').into()), name: name.into() })
}

/// Builds a column from a row of `DESCRIBE`.
fn column(row: &[String]) -> Column {
    let typed = typed(&row[0], &row[1]);
    let own = Type::parse(&row[1]);
    let is_nullable = matches!(own, Some(Type::Nullable(_)));
    let is_plain = row[1].contains("String") && !row[1].contains("Fixed") && typed.data_type == DataType::TEXT;
    let is_respelled = !is_plain && !matches!(typed.data_type, DataType::Integer { .. } | DataType::Boolean);
    let infinity = matches!(typed.data_type, DataType::Float | DataType::Double);
    Column {
        is_nullable,
        default: (row[2] == "DEFAULT").then(|| DefaultValue::Expression(row[3].clone())),
        is_generated: ["MATERIALIZED", "ALIAS", "EPHEMERAL"].contains(&row[2].as_str()),
        is_hidden: row[2] == "MATERIALIZED",
        comment: row.get(4).filter(|comment| !comment.is_empty()).cloned(),
        accepts: Accepts { null: is_nullable, nul_character: true, infinity, is_respelled, ..Accepts::default() },
        ..Column::plain(typed)
    }
}
