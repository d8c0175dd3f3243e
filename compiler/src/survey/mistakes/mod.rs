//! Mistakes within one piece of SQL. Each is a pattern of tokens that no server takes, or that none can have been meant.

mod grammar;
mod spelling;

use std::ops::Range;

use super::end::End;
use super::sql_text::SqlText;
use crate::finding::Findings;
use crate::pattern::sql::{self, Flavour, Token};
use crate::rules::sql::SQL_SYNTAX;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Table,
    Column,
    Query,
    ReadCondition,
    /// A whole statement, or the condition of a `DELETE`.
    Change {
        is_condition: bool,
    },
}

/// A piece of SQL. Each check of it returns whether it has reported a mistake.
struct Piece<'p> {
    sql: &'p SqlText<'p>,
    tokens: Vec<Token<'p>>,
    role: Role,
    flavour: Flavour,
    findings: &'p mut Findings,
}

pub fn check(end: &End, findings: &mut Findings) {
    let Some(flavour) = end.flavour else { return };
    let condition = if end.is_reader { Role::ReadCondition } else { Role::Change { is_condition: true } };
    let statement = Role::Change { is_condition: false };
    // In a CDM job, the names of tables and columns are not SQL.
    let names =
        [(&end.sql.tables[..], Role::Table), (&end.sql.columns, Role::Column)].into_iter().filter(|_| !end.is_cdm);
    let others = [
        (&end.sql.queries[..], Role::Query),
        (end.sql.condition.as_slice(), condition),
        (&end.sql.before, statement),
        (&end.sql.after, statement),
    ];
    let mut modes = end
        .all(&["session", "jdbcUrl"])
        .flat_map(|node| node.items().iter().chain([node]))
        .flat_map(|node| node.text());
    let sets_mode = modes.any(|text| text.to_lowercase().contains("sql_mode"));
    for (sql, role) in names.chain(others).flat_map(|(list, role)| list.iter().map(move |sql| (sql, role))) {
        let tokens = sql::code(sql.text, flavour);
        // The plugins that run report this themselves.
        if let (Some(open), Flavour::Foreign(_)) = (tokens.last().filter(|last| !last.is_closed), flavour)
            && flavour.is_known()
        {
            sql.report(&SQL_SYNTAX, open.start..open.start + 1, "this quote is not closed", findings);
        }
        // Where it is not known what a backslash does, neither is where the quotes end.
        if tokens.is_empty()
            || tokens.iter().any(|token| !token.is_closed)
            || (!flavour.is_known() && sql.text.contains(['\\', '#']))
        {
            continue;
        }
        let mut piece = Piece { sql, tokens, role, flavour, findings };
        piece.unquoted_dates();
        let is_reported = piece.full_width()
            || (!sets_mode && piece.foreign_quotes())
            || piece.keyword_of_key()
            || piece.reserved_name(end.is_reader);
        // The body of a routine has a grammar of its own.
        let is_routine = piece.tokens.iter().any(|token| ["begin", "declare"].iter().any(|word| token.is(word)));
        if !is_reported && !is_routine && !piece.broken_pair() && !piece.broken_clauses() {
            piece.misspelt_keyword();
        }
    }
}

fn range(token: &Token) -> Range<usize> {
    token.start..token.end()
}

fn is_keyword(word: &str) -> bool {
    sqlparser::keywords::ALL_KEYWORDS.binary_search(&word.to_uppercase().as_str()).is_ok()
        || ["ifnull", "nvl", "concat", "now", "date_format", "to_char", "to_date"]
            .contains(&word.to_lowercase().as_str())
}

fn is_any(token: &Token, words: &str) -> bool {
    words.split(' ').any(|word| token.is(word))
}
