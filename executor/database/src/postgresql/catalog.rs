//! Reads table definitions from PostgreSQL.

use consign_manifest::{DataType, TableName};
use serde::Deserialize;

use super::facts::SYNTAX;
use super::link::Then;
use super::load::PostgreSqlSession;
use super::types::Type;
use crate::error::{Error, Kind, Result};
use crate::schema::{Accepts, Column, DefaultValue, Index, Reference, Table, TableEntry};
use crate::session::Catalog;

// By way of JSON, a column of the catalog that an older server lacks is only null. The type 7 is a trigger that runs
// before the insert of each row.
const TABLE: &str = "
SELECT json_build_object(
  'takes_bulk', c.relkind IN ('r', 'p') AND NOT c.relhasrules AND NOT c.relrowsecurity,
  'comment', obj_description(c.oid, 'pg_class'),
  'money_scale', scale(0::money::numeric),
  'triggers', (SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal),
  'is_view', c.relkind = 'v',
  'may_drop_rows', c.relkind IN ('v', 'f') OR EXISTS (
    WITH RECURSIVE below (id) AS (SELECT c.oid UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = id)
    SELECT 1 FROM pg_trigger JOIN below ON tgrelid = id WHERE tgtype::int & 7 = 7),
  'foreign_keys', (SELECT count(*) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f'),
  'checks', (SELECT count(*) FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'x')),
  'columns', COALESCE((
    SELECT json_agg(json_build_object(
      'name', a.attname, 'type_name', t.typname, 'type_schema', n.nspname, 'modifier', base.modifier,
      'item', (SELECT typname FROM pg_type WHERE oid = t.typelem), 'declared', format_type(t.oid, base.modifier),
      'has_empty_label', EXISTS (SELECT 1 FROM pg_enum WHERE enumtypid = t.oid AND enumlabel = ''),
      'not_null', a.attnotnull, 'generated', row_to_json(a)->>'attgenerated', 'identity', row_to_json(a)->>'attidentity',
      'default', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum),
      'comment', col_description(c.oid, a.attnum)) ORDER BY a.attnum)
    FROM pg_attribute a, LATERAL (
      WITH RECURSIVE domains (type, modifier, depth) AS (
        SELECT a.atttypid, a.atttypmod, 0 UNION ALL
        SELECT typbasetype, typtypmod, depth + 1 FROM domains JOIN pg_type ON oid = type WHERE typtype = 'd')
      SELECT * FROM domains ORDER BY depth DESC LIMIT 1) base
    JOIN pg_type t ON t.oid = base.type JOIN pg_namespace n ON n.oid = t.typnamespace
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped), '[]'),
  'indexes', COALESCE((
    SELECT json_agg(json_build_object(
      'name', x.relname, 'is_unique', indisunique, 'is_primary', indisprimary,
      'is_plain', indpred IS NULL AND indexprs IS NULL AND x.relam = (SELECT oid FROM pg_am WHERE amname = 'btree'),
      'columns', ARRAY(
        SELECT attname FROM unnest(indkey::int2[]) WITH ORDINALITY k (number, place)
        JOIN pg_attribute ON attrelid = c.oid AND attnum = number
        WHERE place <= COALESCE((row_to_json(i)->>'indnkeyatts')::int, indnatts) ORDER BY place)) ORDER BY x.relname)
    FROM pg_index i JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid), '[]'))::text
FROM pg_class c WHERE c.oid = to_regclass($1)";

const TABLES: &str = "
SELECT relname::text, (relkind IN ('v', 'm'))::text, array_to_json(ARRAY(
  WITH RECURSIVE above (id) AS (SELECT c.oid UNION SELECT inhparent FROM pg_inherits JOIN above ON inhrelid = id)
  SELECT relname FROM above JOIN pg_class p ON p.oid = id WHERE id <> c.oid AND p.relnamespace = c.relnamespace))::text,
  (to_jsonb(c) ->> 'relispartition' IS DISTINCT FROM 'true')::text
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
AND (pg_has_role(relowner, 'USAGE') OR has_any_column_privilege(c.oid, 'SELECT, INSERT'))
AND CASE WHEN $1::text = '' THEN nspname = ANY (current_schemas(false)) AND pg_table_is_visible(c.oid) ELSE nspname = $1::text END";

// Deleting from a table also deletes from its partitions, and from a view, from the tables that it reads.
const REFERENCES: &str = "
WITH RECURSIVE below (id) AS (
  SELECT to_regclass($1)::oid UNION
  SELECT part FROM below JOIN (
    SELECT inhparent, inhrelid FROM pg_inherits UNION ALL
    SELECT ev_class, refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid AND classid = 'pg_rewrite'::regclass
    WHERE refclassid = 'pg_class'::regclass AND ev_class = to_regclass($1)) parts (whole, part) ON whole = id)
SELECT nspname::text, relname::text, (confdeltype IN ('c', 'n', 'd'))::text,
  array_to_json(ARRAY(SELECT attname FROM unnest(conkey) WITH ORDINALITY k (number, place)
    JOIN pg_attribute ON attrelid = conrelid AND attnum = number ORDER BY place))::text,
  array_to_json(ARRAY(SELECT attname FROM unnest(confkey) WITH ORDINALITY k (number, place)
    JOIN pg_attribute ON attrelid = confrelid AND attnum = number ORDER BY place))::text
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE confrelid IN (SELECT id FROM below)";

#[derive(Deserialize)]
struct Found {
    takes_bulk: bool,
    comment: Option<String>,
    money_scale: u8,
    is_view: bool,
    may_drop_rows: bool,
    triggers: u64,
    foreign_keys: u64,
    checks: u64,
    columns: Vec<FoundColumn>,
    indexes: Vec<FoundIndex>,
}

#[derive(Deserialize)]
struct FoundColumn {
    name: String,
    type_name: String,
    type_schema: String,
    modifier: i32,
    item: Option<String>,
    declared: String,
    has_empty_label: bool,
    not_null: bool,
    generated: Option<String>,
    identity: Option<String>,
    default: Option<String>,
    comment: Option<String>,
}

#[derive(Deserialize)]
struct FoundIndex {
    name: String,
    is_unique: bool,
    is_primary: bool,
    is_plain: bool,
    columns: Vec<String>,
}

fn parsed<T: for<'a> Deserialize<'a>>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::new(Kind::Failed, format!("the catalog cannot be read: {error}")))
}

impl Catalog for PostgreSqlSession {
    fn table(&mut self, name: &TableName) -> Result<Option<Table>> {
        let Some(json) = self.link.texts(TABLE, &[&SYNTAX.table(name)])?.concat().pop() else { return Ok(None) };
        let found: Found = parsed(&json)?;
        let (plain, others): (Vec<_>, Vec<_>) = found.indexes.into_iter().partition(|index| index.is_plain);
        let index =
            |FoundIndex { name, is_unique, is_primary, columns, .. }| Index { name, columns, is_unique, is_primary };
        Ok(Some(Table {
            columns: found.columns.into_iter().map(|own| column(own, found.money_scale)).collect(),
            indexes: plain.into_iter().map(index).collect(),
            comment: found.comment,
            has_transactions: true,
            undoes_triggers: true,
            may_have_triggers: found.may_drop_rows,
            is_view: found.is_view,
            has_special_unique_key: others.iter().any(|index| index.is_unique),
            takes_bulk: found.takes_bulk,
            field_for: None,
            extras: Table::extras(found.foreign_keys, found.triggers, found.checks, others.len() as u64),
        }))
    }

    fn tables(&mut self, schema: Option<&str>) -> Result<Vec<TableEntry>> {
        let entry = |row: Vec<String>| {
            let parents: Vec<String> = parsed(&row[2])?;
            let inherits = !parents.is_empty() && row[3] == "true";
            Ok(TableEntry { name: row[0].clone(), is_view: row[1] == "true", parents, inherits })
        };
        self.link.texts(TABLES, &[schema.unwrap_or_default()])?.into_iter().map(entry).collect()
    }

    fn schema_of(&mut self, name: &TableName) -> Result<Option<String>> {
        let query = "SELECT nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)";
        Ok(self.link.texts(query, &[&SYNTAX.table(name)])?.concat().pop())
    }

    fn references(&mut self, name: &TableName) -> Result<Vec<Reference>> {
        let reference = |row: Vec<String>| {
            Ok(Reference {
                child: TableName { schema: Some(row[0].clone()), name: row[1].clone() },
                cascades: row[2] == "true",
                child_columns: parsed(&row[3])?,
                columns: parsed(&row[4])?,
            })
        };
        self.link.texts(REFERENCES, &[&SYNTAX.table(name)])?.into_iter().map(reference).collect()
    }

    fn has_row(&mut self, query: &str) -> Result<bool> {
        self.link.guarded(Then::Undo, |link| {
            // With row security off, a policy that hides rows is an error.
            link.pending.push("SET LOCAL row_security = off".into());
            Ok(!link.query(&format!("SELECT 1 FROM ({query}) AS some_rows LIMIT 1"), &[])?.0.is_empty())
        })
    }
}

fn column(found: FoundColumn, money_scale: u8) -> Column {
    let own = Type {
        schema: &found.type_schema,
        name: &found.type_name,
        modifier: found.modifier,
        item: found.item.as_deref(),
        money_scale,
    };
    let mut column = Column::plain(own.column(&found.name));
    // Only the declaration shows which fields an interval keeps.
    if found.type_name == "interval" {
        column.native = found.declared;
    }
    let is_set = |letter: &Option<String>| letter.as_ref().is_some_and(|letter| !letter.is_empty());
    let is_generated = is_set(&found.generated);
    let has_counter = is_set(&found.identity) || found.default.as_ref().is_some_and(|it| it.starts_with("nextval("));
    Column {
        is_nullable: !found.not_null,
        default: found.default.filter(|_| !has_counter && !is_generated).and_then(|sql| default(sql, column.data_type)),
        is_generated,
        has_counter,
        comment: found.comment,
        accepts: Accepts { empty: own.accepts().empty || found.has_empty_label, ..own.accepts() },
        ..column
    }
}

/// Parses a default from an expression as the server prints it, such as `'a'::text`.
fn default(sql: String, data_type: DataType) -> Option<DefaultValue> {
    let is_time = matches!(data_type, DataType::Timestamp { .. } | DataType::Instant { .. });
    let is_now = ["now()", "CURRENT_TIMESTAMP", "LOCALTIMESTAMP"].contains(&sql.as_str());
    let quoted = sql.strip_prefix('\'').and_then(|rest| rest.rsplit_once("'::"));
    let is_one_literal =
        |(text, cast): &(&str, &str)| !text.replace("''", "").contains('\'') && !cast.contains(['|', '+', '-']);
    Some(match quoted.filter(is_one_literal) {
        Some((text, _)) => DefaultValue::Constant(text.replace("''", "'")),
        None if sql.starts_with("NULL") => return None,
        None if is_time && is_now => DefaultValue::Now,
        None if sql == "true" || sql == "false" => DefaultValue::Constant(sql[..1].into()),
        None if sql.parse::<f64>().is_ok() => DefaultValue::Constant(sql),
        None => DefaultValue::Expression(sql),
    })
}
