//! Reads table definitions from SQLite.

use consign_manifest::{DataType, TableName};

use super::file::SqliteSession;
use super::types::{NO_TYPE, SYNTAX, typed};
use super::values::{accepts, spell_as_key};
use crate::error::Result;
use crate::schema::{Column, DefaultValue, Index, Reference, Table, TableEntry};
use crate::session::Catalog;

fn schema(name: &TableName) -> &str {
    name.schema.as_deref().unwrap_or("main")
}

impl SqliteSession {
    /// A table's `CREATE TABLE`, in lower case.
    pub fn definition(&self, name: &TableName) -> Result<String> {
        let query = format!(
            "SELECT lower(sql) FROM {}.sqlite_master WHERE name = ? COLLATE NOCASE",
            SYNTAX.quote(schema(name))
        );
        Ok(self.texts(&query, &[&name.name])?.concat().concat())
    }

    /// How many of a table's rows lack the row that they refer to.
    pub fn orphans(&self, name: &TableName) -> Result<usize> {
        let count = self.texts("SELECT count(*) FROM pragma_foreign_key_check(?, ?)", &[&name.name, schema(name)])?;
        Ok(count.concat().concat().parse().unwrap_or(0))
    }
}

impl Catalog for SqliteSession {
    fn table(&mut self, name: &TableName) -> Result<Option<Table>> {
        let place = [name.name.as_str(), schema(name)];
        let listing = self.texts(
            "SELECT type, strict FROM pragma_table_list WHERE name = ? COLLATE NOCASE AND schema = ? COLLATE NOCASE",
            &place,
        )?;
        let Some([kind, strict]) = listing.first().map(Vec::as_slice) else { return Ok(None) };
        let rows = self.texts(
            "SELECT name, type, \"notnull\", dflt_value, pk, hidden FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1",
            &place,
        )?;
        let listed = self.texts("SELECT name, \"unique\", origin, partial FROM pragma_index_list(?, ?)", &place)?;
        let mut indexes = Vec::new();
        for row in listed.iter().filter(|row| row[3] == "0") {
            let columns = self.texts("SELECT name FROM pragma_index_info(?, ?)", &[&row[0], place[1]])?.concat();
            let index = Index { name: row[0].clone(), columns, is_unique: row[1] == "1", is_primary: row[2] == "pk" };
            if !index.columns.contains(&String::new()) {
                indexes.push(index);
            }
        }
        let special_indexes = (listed.len() - indexes.len()) as u64;
        let has_special_unique_key =
            listed.iter().any(|row| row[1] == "1" && indexes.iter().all(|index| index.name != row[0]));
        let mut columns: Vec<_> = rows.iter().map(|row| column(row, strict == "1")).collect();
        // A key that has no index of its own is the row's number.
        if let Some(position) =
            rows.iter().position(|row| row[4] == "1").filter(|_| !indexes.iter().any(|it| it.is_primary))
        {
            columns[position].has_counter = true;
            columns[position].is_nullable = false;
            columns[position].accepts.null = true;
            indexes.push(Index::primary(vec![columns[position].name.clone()]));
        }
        let is_in_key = |name: &String| indexes.iter().any(|index| index.is_unique && index.columns.contains(name));
        columns.iter_mut().filter(|column| is_in_key(&column.name)).for_each(spell_as_key);
        let count = |query: &str, values: &[&str]| self.texts(query, values).map(|rows| rows.len() as u64);
        let foreign_keys = count("SELECT DISTINCT id FROM pragma_foreign_key_list(?, ?)", &place)?;
        let own = format!(
            "SELECT 1 FROM {}.sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type = ?",
            SYNTAX.quote(place[1])
        );
        let triggers = count(&own, &[place[0], "trigger"])?;
        Ok(Some(Table {
            columns,
            indexes,
            comment: None,
            has_transactions: true,
            undoes_triggers: true,
            may_have_triggers: triggers > 0,
            takes_bulk: false,
            is_view: kind == "view",
            has_special_unique_key,
            field_for: None,
            extras: Table::extras(foreign_keys, triggers, 0, special_indexes),
        }))
    }

    fn tables(&mut self, schema: Option<&str>) -> Result<Vec<TableEntry>> {
        let query = "SELECT name, type FROM pragma_table_list WHERE schema = ? AND type <> 'shadow' AND name NOT GLOB 'sqlite_*'";
        let entry = |row: Vec<String>| TableEntry {
            name: row[0].clone(),
            is_view: row[1] == "view",
            parents: Vec::new(),
            inherits: false,
        };
        Ok(self.texts(query, &[schema.unwrap_or("main")])?.into_iter().map(entry).collect())
    }

    fn references(&mut self, name: &TableName) -> Result<Vec<Reference>> {
        let query = "SELECT t.name, k.id, k.\"from\", k.\"to\", k.on_delete \
                     FROM pragma_table_list t, pragma_foreign_key_list(t.name, t.schema) k \
                     WHERE t.schema = ? AND t.type = 'table' AND k.\"table\" = ? COLLATE NOCASE ORDER BY 1, 2, k.seq";
        let parts = self.texts(query, &[schema(name), &name.name])?;
        let primary_key = self.table(name)?.map(|table| table.primary_key().to_vec()).unwrap_or_default();
        let reference = |parts: &[Vec<String>]| Reference {
            child: name.beside(&parts[0][0]),
            child_columns: parts.iter().map(|part| part[2].clone()).collect(),
            columns: if parts[0][3].is_empty() {
                primary_key.clone()
            } else {
                parts.iter().map(|part| part[3].clone()).collect()
            },
            cascades: ["CASCADE", "SET NULL", "SET DEFAULT"].contains(&parts[0][4].as_str()),
        };
        Ok(parts.chunk_by(|one, other| one[..2] == other[..2]).map(reference).collect())
    }

    fn has_row(&mut self, query: &str) -> Result<bool> {
        Ok(!self.texts(&format!("{query} LIMIT 1"), &[])?.is_empty())
    }
}

/// Builds a column from a row of `table_xinfo`.
fn column(row: &[String], is_strict: bool) -> Column {
    let mut typed = typed(&row[0], &row[1]);
    if is_strict && typed.native == "any" {
        typed.native = NO_TYPE.into();
    }
    let quoted = row[3]
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
        .filter(|text| !text.replace("''", "").contains('\''));
    let default = match (row[3].to_ascii_lowercase().as_str(), typed.data_type) {
        ("" | "null", _) => None,
        ("current_timestamp", DataType::Timestamp { .. } | DataType::Instant { .. }) => Some(DefaultValue::Now),
        (word, DataType::Boolean) => Some(match word.trim_matches(['\'', '"']) {
            "1" | "true" | "t" => DefaultValue::Constant("t".into()),
            "0" | "false" | "f" => DefaultValue::Constant("f".into()),
            _ => DefaultValue::Expression(row[3].clone()),
        }),
        _ if let Some(text) = quoted => Some(DefaultValue::Constant(text.replace("''", "'"))),
        (number, _) if number.parse::<f64>().is_ok() => Some(DefaultValue::Constant(number.into())),
        _ => Some(DefaultValue::Expression(row[3].clone())),
    };
    Column {
        is_nullable: row[2] == "0",
        default,
        is_generated: ["2", "3"].contains(&row[5].as_str()),
        is_hidden: false,
        accepts: accepts(&typed, row[2] == "0"),
        ..Column::plain(typed)
    }
}
