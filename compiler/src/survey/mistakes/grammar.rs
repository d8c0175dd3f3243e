//! Wrong words: keywords that are misplaced, missing or misspelt.

use std::ops::Range;

use consign_manifest::text::nearest;

use super::{Piece, Role, is_any, is_keyword, range};
use crate::finding::{Finding, Safety};
use crate::pattern::sql::{Flavour, Kind, Token};
use crate::rules::keys::NOT_PORTABLE;
use crate::rules::sql::SQL_SYNTAX;

const RESERVED: &str = "order group desc select from where table column to check when unique";
const KEYWORDS: [&str; 11] =
    ["select", "from", "where", "delete", "truncate", "update", "insert", "table", "between", "group", "order"];

impl Piece<'_> {
    fn cannot_run(&mut self, range: Range<usize>, message: impl Into<String>) -> &mut Finding {
        self.sql.report(&SQL_SYNTAX, range, message, self.findings)
    }

    /// A keyword that the key supplies, or that cannot stand where the key's value is put.
    pub(super) fn keyword_of_key(&mut self) -> bool {
        let (sql, first) = (self.sql, self.tokens[0]);
        let supplied = match self.role {
            Role::Table => "from",
            Role::Column => "select",
            Role::ReadCondition | Role::Change { is_condition: true } => "where and",
            _ => "",
        };
        if let Some(next) = self.tokens.get(1).filter(|_| is_any(&first, supplied)).map(|next| next.start) {
            let finding = self.cannot_run(first.start..next, format!("`{}` must not start this value", first.text));
            sql.fix(finding.help("remove it: the key supplies what comes before"), Safety::Safe, |_| String::new());
            return true;
        }
        let mut depth = 0;
        let is_outer_clause = |pair: &&[Token]| {
            depth += i32::from(pair[0].is("(")) - i32::from(pair[0].is(")"));
            let is_limit = pair[0].is("limit") && pair[1].text.starts_with(|it: char| it.is_ascii_digit());
            depth == 0 && (is_limit || (is_any(&pair[0], "order group") && pair[1].is("by")))
        };
        let (token, message) = match self.role {
            Role::ReadCondition if let Some(pair) = self.tokens.windows(2).find(is_outer_clause) => {
                (pair[0], "this key takes only a condition, which is put in brackets. Write a query for more")
            }
            Role::Table if first.is("select") && self.tokens.len() > 1 => {
                (first, "this key takes a table. A query has a key of its own")
            }
            Role::Query
                if is_any(&first, "delete update insert truncate drop")
                    && !self.tokens.iter().any(|it| is_any(it, "returning output ;")) =>
            {
                (first, "a reader needs a query that gives rows")
            }
            _ => return false,
        };
        self.cannot_run(range(&token), message);
        true
    }

    pub(super) fn reserved_name(&mut self, is_reader: bool) -> bool {
        let own = self.flavour.syntax().reserved_words;
        let (&[name], Role::Column | Role::Table, true) = (&self.tokens[..], self.role, self.flavour.is_known()) else {
            return false;
        };
        if !is_any(&name, RESERVED) && !is_any(&name, own) {
            return false;
        }
        let message = format!("`{}` is a reserved word, so as a name it needs the database's quotes", name.text);
        // Consign quotes what it writes to, and the vendors' engines do not.
        let rule = if is_reader || !matches!(self.flavour, Flavour::Engine(_)) { &SQL_SYNTAX } else { &NOT_PORTABLE };
        self.sql.report(rule, range(&name), message, self.findings);
        true
    }

    /// Two tokens that cannot follow each other, or a last one that needs more.
    pub(super) fn broken_pair(&mut self) -> bool {
        let is_strict = !self.flavour.dialect().supports_projection_trailing_commas();
        let syntax = self.flavour.syntax();
        let is_foreign = self.flavour.is_known() && matches!(self.flavour, Flavour::Foreign(_));
        let end = Token { kind: Kind::Semicolon, text: ";", start: self.sql.text.len(), is_closed: true };
        let tokens = [&self.tokens[..], &[end]].concat();
        for (at, pair) in tokens.windows(2).enumerate() {
            let (one, next) = (&pair[0], &pair[1]);
            let is_last = next.kind == Kind::Semicolon;
            let follows = |words| at.checked_sub(1).is_some_and(|before| is_any(&tokens[before], words));
            let starts = at == 0 || tokens[at - 1].kind == Kind::Semicolon;
            let is_list = matches!(self.role, Role::Column | Role::Table);
            let is_number = next.text.starts_with(|it: char| it.is_ascii_digit());
            let message = match one.text.to_lowercase().as_str() {
                // After these, a keyword is a name.
                _ if follows(". as $ { @ :") => continue,
                "," if next.is(",") || (is_strict && (is_any(next, "from where )") || (is_last && !is_list))) => {
                    let sql = self.sql;
                    let finding = self.cannot_run(range(one), "nothing follows this comma");
                    // A column may be missing there.
                    sql.fix(finding.help("remove it, or add what is missing"), Safety::Unsafe, |_| String::new());
                    return true;
                }
                "where" | "and" | "or" if !is_list && (is_last || is_any(next, "and or where )")) => {
                    "a condition must follow this"
                }
                "=" | "<" | ">" | "<=" | ">=" | "<>" if is_last || is_any(next, "and or") => "a value must follow this",
                "from" if !is_list && (is_last || is_any(next, "where from")) => "a table must follow this",
                "select" if next.is("from") && syntax.has_hash_comments => "a list of columns must follow this",
                "delete" if starts && is_any(next, "* table") => "this statement is written `DELETE FROM`",
                "delete" if starts && syntax.has_hash_comments && !tokens.iter().any(|it| it.is("from")) => {
                    "this statement is written `DELETE FROM`"
                }
                "truncate" if starts && is_foreign && !next.is("table") && !next.is("cluster") => {
                    "this statement is written `TRUNCATE TABLE`"
                }
                "==" if syntax.has_hash_comments || syntax.has_dollar_quotes || is_foreign => {
                    "SQL compares with one `=`"
                }
                "(" if follows("in")
                    && next.is(")")
                    && (syntax.has_hash_comments || syntax.has_dollar_quotes || is_foreign) =>
                {
                    "a list of values must follow this"
                }
                "truncate" if starts && next.is("from") => "this statement is written `TRUNCATE TABLE`",
                "truncate"
                    if starts
                        && tokens[at..]
                            .iter()
                            .take_while(|it| !is_any(it, "; delete update insert select"))
                            .any(|it| it.is("where")) =>
                {
                    "`TRUNCATE` takes no condition. Use `DELETE FROM`"
                }
                "top" if follows("select") && is_number && (syntax.has_hash_comments || syntax.has_dollar_quotes) => {
                    "this database has `LIMIT` in place of `TOP`"
                }
                "limit" if is_number && is_foreign => "this database has no `LIMIT`",
                _ => continue,
            };
            self.cannot_run(range(one), message);
            return true;
        }
        false
    }

    /// Clauses in an order that no server takes, or two tests with nothing between them.
    pub(super) fn broken_clauses(&mut self) -> bool {
        let is_test = matches!(self.role, Role::Query | Role::ReadCondition);
        if !is_test || self.sql.may_be_anything() || !self.flavour.is_known() {
            return false;
        }
        // For each open bracket, whether a `WHERE` or a later clause has come.
        let mut has_filtered = vec![self.role == Role::ReadCondition];
        let mut open_cases = Vec::new();
        for (at, token) in self.tokens.iter().enumerate() {
            let near = |offset: isize| at.checked_add_signed(offset).and_then(|at| self.tokens.get(at));
            let is_value = |it: &Token| it.text.starts_with(|first: char| first == '\'' || first.is_ascii_digit());
            let level = has_filtered.len() - 1;
            let message = match token.text.to_lowercase().as_str() {
                _ if near(-1).is_some_and(|before| is_any(before, ". as")) && !token.is("(") => continue,
                "(" => {
                    has_filtered.push(false);
                    continue;
                }
                ")" => {
                    has_filtered.truncate(level.max(1));
                    continue;
                }
                "where" if has_filtered[level] => "this `WHERE` comes after another, or after a later clause",
                word @ ("where" | "by" | "select" | "from" | ";") => {
                    has_filtered[level] =
                        word == "where" || (word == "by" && near(-1).is_some_and(|it| is_any(it, "order group")));
                    continue;
                }
                "case" => {
                    open_cases.push(range(token));
                    continue;
                }
                "end" => {
                    open_cases.pop();
                    continue;
                }
                "=" if near(-1).is_some_and(|it| it.kind == Kind::Word && !is_keyword(it.text))
                    && near(-2).is_some_and(is_value)
                    && near(-3).is_some_and(|it| it.is("="))
                    && has_filtered[level] =>
                {
                    "`AND` or `OR` is missing before this test"
                }
                _ => continue,
            };
            self.cannot_run(range(token), message);
            return true;
        }
        open_cases.pop().map(|place| self.cannot_run(place, "this `CASE` has no `END`")).is_some()
    }

    /// SQL that the parser does not know is a mistake if mending one word makes it known.
    pub(super) fn misspelt_keyword(&mut self) {
        let start = match self.role {
            Role::Table | Role::Column => return,
            Role::ReadCondition | Role::Change { is_condition: true } => "SELECT 1 FROM t WHERE ",
            _ => "",
        };
        let sql = self.sql;
        let is_near = |word: &str, keyword: &str| {
            let [mut letters, mut wanted] = [word, keyword].map(|it| it.as_bytes().to_vec());
            letters.sort_unstable();
            wanted.sort_unstable();
            letters == wanted
                || (keyword.len() > 4 && word.len().abs_diff(keyword.len()) <= 1 && nearest(word, [keyword]).is_some())
        };
        let mut parses = None;
        for token in self.tokens.iter().filter(|token| token.kind == Kind::Word && token.text.len() > 3).take(500) {
            let word = token.text.to_lowercase();
            if is_keyword(&word) {
                continue;
            }
            let Some(keyword) = KEYWORDS.into_iter().find(|keyword| is_near(&word, keyword)) else { continue };
            if *parses.get_or_insert_with(|| {
                self.flavour.parse(&format!("{start}{}", sql.parsable())).is_some() || sql.may_be_anything()
            }) {
                return;
            }
            let text = [&sql.text[..token.start], keyword, &sql.text[token.end()..]].concat();
            let mut mended = sql.clone();
            mended.text = &text;
            if self.flavour.parse(&format!("{start}{}", mended.parsable())).is_some() {
                sql.report(&SQL_SYNTAX, range(token), format!("`{}` is not a keyword", token.text), self.findings)
                    .suggest(token.text, keyword);
                return;
            }
        }
    }
}
