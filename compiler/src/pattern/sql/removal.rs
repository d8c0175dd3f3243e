//! Which tables a statement reads, and which rows it removes.

use consign_manifest::{Removal, RemovedRows, TableName};

use super::flavour::Flavour;
use super::names::leading_table;
use super::tokens::{Token, code};

pub fn removals(statement: &str, engine: impl Into<Flavour> + Copy) -> Vec<Removal> {
    let tokens = code(statement, engine);
    let words: Vec<_> = tokens.iter().map(|token| token.text.to_ascii_lowercase()).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let each = |tables: Vec<TableName>, rows: RemovedRows| {
        tables
            .into_iter()
            .map(|table| Removal { table, rows: rows.clone(), clearing: None, under_role: None })
            .collect()
    };
    let tables_from =
        |position: usize| table_list(skip(&tokens[position..], &["table", "from", "only", "if", "exists"]), engine);
    match words[..] {
        ["delete", ..] => deleted(statement, &tokens[1..], engine),
        ["truncate", ..] | ["drop", "table", ..] => each(tables_from(1), RemovedRows::All),
        ["alter", "table", ..] if words.windows(2).any(moves_rows_away) => each(tables_from(1), RemovedRows::Unknown),
        ["alter", "table", ..] if let Some(at) = words.windows(2).position(|pair| pair == ["delete", "where"]) => {
            each(tables_from(1), removed_by(statement, &tokens[at + 1..]))
        }
        ["rename", "table" | "tables", ..] => {
            let starts = (2..tokens.len()).filter(|&at| at == 2 || words[at - 1] == ",");
            each(starts.filter_map(|at| Some(leading_table(&tokens[at..], engine)?.0)).collect(), RemovedRows::Unknown)
        }
        ["with", ..] => {
            let starts = (2..tokens.len()).filter(|&at| words[at - 2..at] == ["delete", "from"]);
            each(starts.flat_map(tables_from).collect(), RemovedRows::Unknown)
        }
        _ => Vec::new(),
    }
}

/// Whether two adjacent words of an `ALTER TABLE` remove rows from the table, or rename it.
fn moves_rows_away(words: &[&str]) -> bool {
    matches!(words, ["truncate" | "drop" | "detach" | "exchange", "partition"] | ["rename", "to" | "as"])
}

/// The rows that a `DELETE` removes. `tokens` start after that keyword.
fn deleted(statement: &str, tokens: &[Token], engine: impl Into<Flavour> + Copy) -> Vec<Removal> {
    let tokens = skip(tokens, &["low_priority", "quick", "ignore"]);
    if !tokens.first().is_some_and(|token| token.is("from")) {
        return deleted_from_join(tokens, engine);
    }
    let Some((table, rest)) = leading_table(skip(tokens, &["from", "only"]), engine) else { return Vec::new() };
    vec![Removal { table, rows: removed_by(statement, rest), clearing: None, under_role: None }]
}

/// `clause` holds the tokens from `WHERE` on.
fn removed_by(statement: &str, clause: &[Token]) -> RemovedRows {
    let condition: String = clause.iter().map(|token| token.text.to_ascii_lowercase()).collect();
    match clause.first() {
        Some(_) if ["where1=1", "wheretrue", "where1", "where(1=1)"].contains(&condition.as_str()) => RemovedRows::All,
        Some(first) => RemovedRows::Matching(statement[first.start..].into()),
        None => RemovedRows::All,
    }
}

/// The tables that a statement such as `DELETE o FROM orders o JOIN …` deletes from, given by name or by alias.
fn deleted_from_join(tokens: &[Token], engine: impl Into<Flavour> + Copy) -> Vec<Removal> {
    let listed = &tokens[..tokens.iter().position(|token| token.is("from")).unwrap_or(0)];
    let is_listed = |name: &str| listed.iter().any(|token| token.text.trim_matches('`').eq_ignore_ascii_case(name));
    let is_deleted_from = |(table, rest): &(TableName, &[Token])| {
        is_listed(&table.name)
            || skip(rest, &["as"]).first().is_some_and(|alias| is_listed(alias.text.trim_matches('`')))
    };
    let tables = sources(tokens, engine).filter(is_deleted_from);
    tables.map(|(table, _)| Removal { table, rows: RemovedRows::Unknown, clearing: None, under_role: None }).collect()
}

/// The tables that a query names after `FROM` or `JOIN`.
pub fn tables_read(query: &str, engine: impl Into<Flavour> + Copy) -> Vec<TableName> {
    sources(&code(query, engine), engine).map(|(table, _)| table).collect()
}

/// The tables whose rows a statement adds, changes or removes, as far as it names them.
pub fn tables_changed(statement: &str, engine: impl Into<Flavour> + Copy) -> Vec<TableName> {
    let tokens = code(statement, engine);
    let is_edit =
        tokens.first().is_some_and(|verb| ["insert", "replace", "update", "merge"].iter().any(|it| verb.is(it)));
    let modifiers = ["low_priority", "high_priority", "delayed", "ignore", "into", "only"];
    let edited = if is_edit { leading_table(skip(&tokens[1..], &modifiers), engine) } else { None };
    removals(statement, engine).into_iter().map(|it| it.table).chain(edited.map(|(table, _)| table)).collect()
}

/// Each table of a `FROM` list or after `JOIN`, with the tokens that follow it.
fn sources<'t, 'a>(
    tokens: &'t [Token<'a>],
    engine: impl Into<Flavour> + Copy,
) -> impl Iterator<Item = (TableName, &'t [Token<'a>])> {
    let mut found = Vec::new();
    for start in (1..tokens.len()).filter(|&at| tokens[at - 1].is("from") || tokens[at - 1].is("join")) {
        let mut next = &tokens[start..];
        while let Some((table, rest)) = leading_table(next, engine) {
            found.push((table, rest));
            next = match skip(rest, &["as"]) {
                [comma, more @ ..] | [_, comma, more @ ..] if comma.is(",") => more,
                _ => &[],
            };
        }
    }
    found.into_iter()
}

fn table_list(mut tokens: &[Token], engine: impl Into<Flavour> + Copy) -> Vec<TableName> {
    let mut tables = Vec::new();
    while let Some((table, rest)) = leading_table(tokens, engine) {
        tables.push(table);
        tokens = if rest.first().is_some_and(|token| token.is(",")) { &rest[1..] } else { &[] };
    }
    tables
}

/// Leaves out the leading tokens that are among `words`. The last token stays, since it may be a table's name.
fn skip<'t, 'a>(mut tokens: &'t [Token<'a>], words: &[&str]) -> &'t [Token<'a>] {
    while tokens.len() > 1 && words.iter().any(|word| tokens[0].is(word)) {
        tokens = &tokens[1..];
    }
    tokens
}

#[test]
fn every_way_to_remove_rows_is_found() {
    let found = |statement| {
        let removals = removals(statement, consign_database::ASSUMED).into_iter();
        removals.map(|it| (it.table.to_string(), it.rows)).collect::<Vec<_>>()
    };
    let one = |table: &str, rows| vec![(table.to_owned(), rows)];
    assert_eq!(found("delete quick from s.t where 1 = 1"), one("s.t", RemovedRows::All));
    assert_eq!(found("delete from t where a = 1"), one("t", RemovedRows::Matching("where a = 1".into())));
    assert_eq!(found("delete o from orders as o join old x on o.id = x.id"), one("orders", RemovedRows::Unknown));
    assert_eq!(found("alter table t truncate partition p1"), one("t", RemovedRows::Unknown));
    assert_eq!(found("with x as (select 1) delete from t using x"), one("t", RemovedRows::Unknown));
    assert_eq!(found("rename table t to old, new to t").len(), 2);
    assert_eq!(found("drop table if exists a, b").len(), 2);
    assert_eq!(found("alter table t drop column partition_id"), []);
}
