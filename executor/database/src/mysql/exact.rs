//! Asks for numbers in place of the values that the server would send ambiguously.
//!
//! When the clocks go back, one wall clock stands for two instants. `UNIX_TIMESTAMP` tells them apart only on a table's
//! own column. Through a view, a subquery or an expression it goes by the wall clock, except in a recent MariaDB.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use chrono::{DateTime, NaiveDateTime};
use consign_manifest::DataType;
use consign_value::Zone;
use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::packets::Column;
use mysql_common::value::Value;
use regex::Regex;

use super::facts::SYNTAX;
use super::link::Link;
use super::protocol::{Sent, Statement, binary_row};
use super::types::typed;
use crate::error::{Error, Kind, Result, if_possible};

static FROM: LazyLock<Regex> = LazyLock::new(|| pattern(r"\sfrom\b"));
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"'[^']*'|`[^`]+`|[\w$]+"));
static SORTED_AGAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)^\s*\(.*\)\s*order\s"));
static DERIVED_TABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(from|join|,|lateral|as)[\s(]*\([\s(]*(select|with|table|/\*|--|#)"));

fn pattern(pattern: &str) -> Regex {
    Regex::new(&format!("(?i){pattern}")).expect("the patterns are fixed")
}

/// The instants of a query that are known only by their wall clock.
#[derive(Default)]
pub struct Doubts {
    positions: Vec<usize>,
    zone: Zone,
}

impl Doubts {
    /// The position and the wall clock of a value in this row that may stand for either of two instants.
    pub fn find(&self, columns: &[Column], row: &[u8]) -> Option<(usize, NaiveDateTime)> {
        if self.positions.is_empty() {
            return None;
        }
        let mut found = None;
        binary_row(row, columns, |position, sent| {
            if self.positions.contains(&position)
                && let Some(instant) = whole_seconds(sent).and_then(|seconds| DateTime::from_timestamp(seconds, 0))
                && let clock = self.zone.at(instant).naive_local()
                && self.zone.shows_twice(clock)
            {
                found = Some((position, clock));
            }
        });
        found
    }
}

fn whole_seconds(sent: Sent) -> Option<i64> {
    match sent {
        Sent::Bytes(decimal) => str::from_utf8(decimal).ok()?.split('.').next()?.parse().ok(),
        Sent::Other(Value::Int(seconds)) => Some(seconds),
        Sent::Other(Value::UInt(seconds)) => seconds.try_into().ok(),
        Sent::Other(_) => None,
    }
}

/// A statement around `query`, whose result has these `columns`. `None` if none of them is ambiguous.
pub fn prepare(link: &mut Link, query: &str, columns: &[Column]) -> Result<Option<(Statement, Doubts)>> {
    let is_instant = |column: &Column| matches!(typed(column).data_type, DataType::Instant { .. });
    let has_clock_changes = link.changing_zone.is_some();
    let instants: Vec<_> = (0..columns.len()).filter(|&at| has_clock_changes && is_instant(&columns[at])).collect();
    let Some(first) = instants.first().map(|&at| &columns[at]).or(columns.iter().find(|it| is_computed_bits(it)))
    else {
        return Ok(None);
    };
    let zone = link.changing_zone.unwrap_or_default();
    let version = link.texts("SELECT VERSION()", &[])?.concat().concat();
    // As a subquery, such a query gives no rows.
    if version.starts_with("5.") && SORTED_AGAIN.is_match(query) && !has_word(query, "union") {
        let name = first.name_str();
        let problem = format!(
            "the column `{name}` cannot be read exactly from a query in parentheses. Write `SELECT * FROM (…) AS q \
             ORDER BY …`"
        );
        return Err(Error::new(Kind::Invalid, problem));
    }
    let doubtful = if keeps_instants(&version) { Vec::new() } else { instants.clone() };
    let mut own: Vec<_> = doubtful.iter().copied().filter(|&at| !columns[at].org_table_ref().is_empty()).collect();
    // In a rollup, an added expression may be computed from the next group.
    if !own.is_empty() && (DERIVED_TABLE.is_match(query) || has_word(query, "rollup") || may_read_view(link, query)?) {
        own.clear();
    }
    let item = |at: usize, own: &[usize]| {
        let name = SYNTAX.quote(&columns[at].name_str());
        match at {
            _ if own.contains(&at) => format!("consign_instant_{at}"),
            _ if instants.contains(&at) => format!("UNIX_TIMESTAMP({name})"),
            _ if is_computed_bits(&columns[at]) => format!("{name} + 0"),
            _ => name,
        }
    };
    let list = |own: &[usize]| (0..columns.len()).map(|at| item(at, own)).collect::<Vec<_>>().join(", ");
    if !own.is_empty() {
        let added: String = own.iter().map(|&at| added_item(&columns[at], at)).collect();
        // The server finds the added names only if they end the query's own list.
        for from in FROM.find_iter(query) {
            let (start, rest) = query.split_at(from.start());
            if let Some(statement) = select_from(link, &list(&own), &format!("{start}\n{added}{rest}"))? {
                let positions = doubtful.iter().copied().filter(|at| !own.contains(at)).collect();
                return Ok(Some((statement, Doubts { positions, zone })));
            }
        }
    }
    let Some(statement) = select_from(link, &list(&[]), query)? else {
        let name = first.name_str();
        let problem =
            format!("the column `{name}` cannot be read exactly. Give each column a short name of its own with `AS`");
        return Err(Error::new(Kind::Invalid, problem));
    };
    Ok(Some((statement, Doubts { positions: doubtful, zone })))
}

/// An expression may give decimal digits in place of bits.
fn is_computed_bits(column: &Column) -> bool {
    let is_computed = column.org_table_ref().is_empty() || column.flags().contains(ColumnFlags::BINARY_FLAG);
    column.column_type() == ColumnType::MYSQL_TYPE_BIT
        && matches!(typed(column).data_type, DataType::Integer { .. })
        && is_computed
}

/// Whether the server is MariaDB 10.11 or later, whose `UNIX_TIMESTAMP` is exact everywhere.
fn keeps_instants(version: &str) -> bool {
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    version.contains("MariaDB") && numbers >= vec![10, 11]
}

fn has_word(query: &str, word: &str) -> bool {
    query.split(|c: char| !c.is_alphanumeric() && c != '_').any(|own| own.eq_ignore_ascii_case(word))
}

/// Whether any name after `FROM` is that of a view. The result does not tell, since MySQL 5.7 names the view's table.
fn may_read_view(link: &mut Link, query: &str) -> Result<bool> {
    let Some(from) = FROM.find(query) else { return Ok(true) };
    let names = NAME.find_iter(&query[from.start()..]).map(|name| name.as_str().trim_matches('`'));
    let names = Vec::from_iter(BTreeSet::from_iter(
        names.filter(|name| !name.starts_with('\'') && name.parse::<u64>().is_err()),
    ));
    let list = vec!["?"; names.len()].join(", ");
    let views = format!(
        "SELECT table_name FROM information_schema.tables WHERE table_type LIKE '%VIEW' AND table_name IN ({list}) \
         AND table_schema IN (DATABASE(), {list})"
    );
    Ok(if_possible(link.texts(&views, &names.repeat(2)))?.is_none_or(|views| !views.is_empty()))
}

fn added_item(column: &Column, position: usize) -> String {
    let [table, name] = [column.table_str(), column.org_name_str()].map(|name| SYNTAX.quote(&name));
    format!(", UNIX_TIMESTAMP({table}.{name}) AS consign_instant_{position}")
}

/// Prepares a query of `list` from `query`. `None` if the server refuses it.
fn select_from(link: &mut Link, list: &str, query: &str) -> Result<Option<Statement>> {
    // A subquery keeps its order only under a limit. The server may take this one in place of the query's own.
    let needs_limit = has_word(query, "order") && !has_word(query, "limit");
    for limit in ["LIMIT 18446744073709551615", ""].into_iter().skip(usize::from(!needs_limit)) {
        let around = format!("SELECT {list} FROM ({query}\n{limit}) AS query");
        if let Some(statement) = if_possible(link.client.prepare(&around))? {
            return Ok(Some(statement));
        }
    }
    Ok(None)
}
