//! Reads table definitions from MySQL.

use consign_manifest::{DataType, TableName};

use super::facts::SYNTAX;
use super::link::Link;
use super::state::MySqlSession;
use super::types::{accepts, declared};
use crate::error::{Kind, Result, if_possible};
use crate::schema::{Column, DefaultValue, Index, Reference, Table, TableEntry};
use crate::session::Catalog;

/// A table's schema and its name as SQL, in a spelling that no `sql_mode` changes.
pub fn literals(name: &TableName) -> [String; 2] {
    let literal =
        |text: &str| format!("_utf8mb4 X'{}'", text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>());
    let plain = |text: &str| if text.contains('\\') { literal(text) } else { SYNTAX.literal(text) };
    [name.schema.as_deref().map_or("DATABASE()".into(), plain), plain(&name.name)]
}

impl Catalog for MySqlSession {
    fn table(&mut self, name: &TableName) -> Result<Option<Table>> {
        let link = &mut self.link;
        let sql_name = SYNTAX.table(name);
        // Field, Type, Collation, Null, Key, Default, Extra, Privileges, Comment
        let columns = match link.cells(&format!("SHOW FULL COLUMNS FROM {sql_name}")) {
            Err(error) if error.kind == Kind::NoTable => return Ok(None),
            columns => columns?,
        };
        let columns = columns.into_iter().map(|row| column(row, link)).collect();
        // Table, Non_unique, Key_name, Seq_in_index, Column_name, Collation, Cardinality, Sub_part, Packed, Null, Index_type
        let parts = link.texts(&format!("SHOW INDEX FROM {sql_name}"), &[])?;
        let is_plain = |parts: &&[Vec<String>]| {
            let is_whole = |part: &Vec<String>| !part[4].is_empty() && (part[7].is_empty() || part[1] == "0");
            parts.iter().all(is_whole) && !["FULLTEXT", "SPATIAL"].contains(&parts[0][10].as_str())
        };
        let (plain, special): (Vec<_>, Vec<_>) = parts.chunk_by(|one, other| one[2] == other[2]).partition(is_plain);
        let index = |parts: &[Vec<String>]| Index {
            name: parts[0][2].clone(),
            columns: parts.iter().map(|part| part[4].clone()).collect(),
            is_unique: parts[0][1] == "0",
            is_primary: parts[0][2] == "PRIMARY",
        };
        let has_special_unique_key = special.iter().any(|parts| parts[0][1] == "0");
        let mut table = Table {
            columns,
            indexes: plain.into_iter().map(index).collect(),
            has_special_unique_key,
            ..Table::default()
        };
        learn_behaviour(link, name, &mut table, special.len() as u64)?;
        Ok(Some(table))
    }

    fn tables(&mut self, schema: Option<&str>) -> Result<Vec<TableEntry>> {
        let [schema, _] = literals(&TableName { schema: schema.map(String::from), name: String::new() });
        let query = format!(
            "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = {schema} AND table_type <> 'SEQUENCE'"
        );
        let entry = |row: Vec<String>| TableEntry {
            name: row[0].clone(),
            is_view: row[1].contains("VIEW"),
            parents: Vec::new(),
            inherits: false,
        };
        Ok(self.link.texts(&query, &[])?.into_iter().map(entry).collect())
    }

    fn schema_of(&mut self, _: &TableName) -> Result<Option<String>> {
        Ok(self.link.texts("SELECT DATABASE()", &[])?.concat().pop())
    }

    fn references(&mut self, name: &TableName) -> Result<Vec<Reference>> {
        references(&mut self.link, name)
    }

    fn has_row(&mut self, query: &str) -> Result<bool> {
        Ok(!self.link.texts(&format!("{query} LIMIT 1"), &[])?.is_empty())
    }
}

fn column(row: Vec<Option<String>>, link: &Link) -> Column {
    let text = |at: usize| row.get(at).cloned().flatten().unwrap_or_default();
    let typed = declared(&text(0), text(1));
    let extra = text(6);
    let is_nullable = text(3) == "YES";
    let default = row[5].clone().map(|value| match typed.data_type {
        _ if value.to_ascii_lowercase().starts_with("current_timestamp") => DefaultValue::Now,
        // MariaDB does not mark an expression.
        _ if extra.contains("DEFAULT_GENERATED") || value.ends_with("()") => DefaultValue::Expression(value),
        DataType::Boolean => DefaultValue::Constant(if value == "b'1'" { "t" } else { "f" }.into()),
        DataType::Day | DataType::Timestamp { .. } if value.starts_with("0000") => DefaultValue::Expression(value),
        DataType::Integer { .. } if value.starts_with("b'") => {
            DefaultValue::Constant(u64::from_str_radix(value.trim_matches(['b', '\'']), 2).unwrap_or(0).to_string())
        }
        _ => DefaultValue::Constant(value),
    });
    Column {
        is_nullable,
        default,
        is_generated: ["VIRTUAL", "STORED", "PERSISTENT"].iter().any(|word| extra.contains(word)),
        is_hidden: extra.contains("INVISIBLE"),
        has_counter: extra.contains("auto_increment"),
        comment: Some(text(8)).filter(|comment| !comment.is_empty()),
        accepts: accepts(&typed, &text(2), is_nullable, link.offset),
        ..Column::plain(typed)
    }
}

/// Finds out what a rollback undoes.
fn learn_behaviour(link: &mut Link, name: &TableName, table: &mut Table, special_indexes: u64) -> Result<()> {
    let [schema, own] = literals(name);
    let is_own = format!("table_schema = {schema} AND table_name = {own}");
    let query = format!(
        "SELECT table_type, table_comment, (SELECT transactions FROM information_schema.engines e WHERE e.engine = t.engine), \
         (SELECT view_definition FROM information_schema.views WHERE {is_own}), \
         (SELECT COUNT(*) FROM information_schema.table_constraints WHERE {is_own} AND constraint_type = 'FOREIGN KEY'), \
         (SELECT COUNT(*) FROM information_schema.table_constraints WHERE {is_own} AND constraint_type = 'CHECK') \
         FROM information_schema.tables t WHERE {is_own}"
    );
    // A temporary table is not listed.
    let facts = if_possible(link.texts(&query, &[]))?.unwrap_or_default().concat();
    let fact = |at: usize| facts.get(at).map_or("", String::as_str);
    let query = format!(
        "SELECT action_statement FROM information_schema.triggers WHERE event_object_schema = {schema} AND event_object_table = {own}"
    );
    let triggers = if_possible(link.texts(&query, &[]))?.unwrap_or_default().concat();
    let is_view = fact(0) == "VIEW";
    let mut without_transactions = Vec::new();
    if is_view || !triggers.is_empty() {
        let query = "SELECT table_name FROM information_schema.tables JOIN information_schema.engines e USING (engine) \
                     WHERE e.transactions = 'NO' AND table_type = 'BASE TABLE' \
                     AND table_schema NOT IN ('mysql', 'sys', 'performance_schema', 'information_schema')";
        without_transactions = link.texts(query, &[])?.concat();
    }
    // SQL that this user may not see, or that calls a procedure, may use any table.
    let may_use_one = |sql: &str| {
        let words: Vec<_> = sql.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '$').collect();
        let is_opaque = sql.is_empty() || words.iter().any(|word| word.eq_ignore_ascii_case("call"));
        without_transactions.iter().any(|name| is_opaque || words.iter().any(|word| word.eq_ignore_ascii_case(name)))
    };
    table.has_transactions = if is_view { !may_use_one(fact(3)) } else { fact(2) != "NO" };
    table.undoes_triggers = !triggers.iter().any(|body| may_use_one(body));
    // A user without the right to triggers is shown none.
    table.may_have_triggers =
        is_view || !triggers.is_empty() || !rights(link, name)?.iter().any(|(right, _)| right == "TRIGGER");
    table.takes_bulk = table.can_undo();
    table.is_view = is_view;
    table.comment = Some(fact(1).to_owned()).filter(|comment| !is_view && !comment.is_empty());
    let count = |at| fact(at).parse().unwrap_or(0);
    table.extras = Table::extras(count(4), triggers.len() as u64, count(5), special_indexes);
    Ok(())
}

/// A privilege, and whether it is only on one table.
pub type Right = (String, bool);

/// This user's rights on a table. Those that come through a role are not listed, and count as missing.
pub fn rights(link: &mut Link, name: &TableName) -> Result<Vec<Right>> {
    let [schema, own] = literals(name);
    let query = format!(
        "SELECT privilege_type, scope FROM (\
         SELECT grantee, privilege_type, 'server' AS scope FROM information_schema.user_privileges UNION ALL \
         SELECT grantee, privilege_type, 'schema' FROM information_schema.schema_privileges WHERE {schema} LIKE table_schema \
         UNION ALL SELECT grantee, privilege_type, 'table' FROM information_schema.table_privileges \
         WHERE table_schema = {schema} AND table_name = {own}) rights \
         WHERE REPLACE(grantee, '''', '') = CURRENT_USER() AND privilege_type <> 'USAGE'"
    );
    let rights = if_possible(link.texts(&query, &[]))?.unwrap_or_default();
    Ok(rights.into_iter().map(|row| (row[0].clone(), row[1] == "table")).collect())
}

pub fn references(link: &mut Link, name: &TableName) -> Result<Vec<Reference>> {
    let [schema, own] = literals(name);
    let query = format!(
        "SELECT k.table_schema, k.table_name, k.constraint_name, column_name, referenced_column_name, delete_rule \
         FROM information_schema.referential_constraints r JOIN information_schema.key_column_usage k \
         ON k.constraint_schema = r.constraint_schema AND k.constraint_name = r.constraint_name AND k.table_name = r.table_name \
         WHERE unique_constraint_schema = {schema} AND r.referenced_table_name = {own} AND referenced_column_name IS NOT NULL \
         ORDER BY 1, 2, 3, ordinal_position"
    );
    let reference = |parts: &[Vec<String>]| Reference {
        child: TableName { schema: Some(parts[0][0].clone()), name: parts[0][1].clone() },
        child_columns: parts.iter().map(|part| part[3].clone()).collect(),
        columns: parts.iter().map(|part| part[4].clone()).collect(),
        cascades: ["CASCADE", "SET NULL", "SET DEFAULT"].contains(&parts[0][5].as_str()),
    };
    Ok(link.texts(&query, &[])?.chunk_by(|one, other| one[..3] == other[..3]).map(reference).collect())
}
