//! Wrong characters: quotes that are missing or of another database, and punctuation from a Chinese keyboard.

use std::sync::LazyLock;

use regex::Regex;

use super::{Piece, Role, is_any, is_keyword, range};
use crate::finding::Safety;
use crate::pattern::sql::{Flavour, Kind, Token};
use crate::rules::sql::{FOREIGN_QUOTES, FULL_WIDTH, UNQUOTED_DATE};

/// Full-width punctuation, and what was meant by each.
const PUNCTUATION: [(&str, &str); 11] = [
    ("，", ","),
    ("（", "("),
    ("）", ")"),
    ("‘", "'"),
    ("’", "'"),
    ("“", "'"),
    ("”", "'"),
    ("＝", "="),
    ("＞", ">"),
    ("＜", "<"),
    ("！", "!"),
];

impl Piece<'_> {
    pub(super) fn unquoted_dates(&mut self) {
        static DATE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:19|20)\d\d[-/][01]\d(?<day>[-/][0-3]\d(?: \d\d:\d\d(?::\d\d(?:\.\d+)?)?)?)?\b")
                .expect("a valid pattern")
        });
        let sql = self.sql;
        for (before, token) in self
            .tokens
            .iter()
            .zip(&self.tokens[1..])
            .map(|(before, token)| (Some(before), token))
            .chain([(None, &self.tokens[0])])
        {
            let is_in_name =
                before.is_some_and(|it| it.end() == token.start && is_any(it, "/ - . { :")) || self.role == Role::Table;
            let Some(date) =
                DATE.captures(&sql.text[token.start..]).filter(|_| token.kind == Kind::Word && !is_in_name)
            else {
                continue;
            };
            let place = token.start..token.start + date[0].len();
            if date.name("day").is_some() || sql.insertions.iter().any(|it| it.range == place) {
                let message = format!("outside quotes, a date with `{}` is arithmetic", &date[0][4..5]);
                let finding = sql.report(&UNQUOTED_DATE, place, message, self.findings).help("put it in single quotes");
                sql.fix(finding, Safety::Unsafe, |date| format!("'{date}'"));
            }
        }
    }

    /// Some servers take such characters as part of a name, so those in an alias or beside Chinese words are left alone.
    pub(super) fn full_width(&mut self) -> bool {
        let (sql, mut count) = (self.sql, 0);
        let (mut name_start, mut open_quote) = (0, false);
        for (at, token) in self.tokens.iter().enumerate() {
            let gap = at.checked_sub(1).map_or(0, |before| self.tokens[before].end())..token.start;
            if !gap.is_empty() || token.text.is_ascii() && token.kind == Kind::Punctuation {
                name_start = at + usize::from(token.text.is_ascii() && token.kind == Kind::Punctuation);
            }
            let space = &sql.text[gap.clone()];
            if matches!(self.flavour, Flavour::Engine(_))
                && space.trim().is_empty()
                && !space.is_ascii()
                && !open_quote
                && (token.text.is_ascii() || self.tokens[at.saturating_sub(1)].text.is_ascii())
            {
                let place = gap.start + space.find(|it: char| !it.is_ascii()).unwrap_or(0);
                let end = place + sql.text[place..].chars().next().map_or(0, char::len_utf8);
                let finding = sql.report(&FULL_WIDTH, place..end, "this is not a plain space", self.findings);
                sql.fix(finding, Safety::Safe, |_| " ".into());
            }
            let Some((_, plain)) = PUNCTUATION.iter().find(|(wide, _)| token.text == *wide) else { continue };
            let before = name_start.checked_sub(1).map(|before| &self.tokens[before]);
            let is_alias = before.is_some_and(|it| it.is("as"));
            let is_wanted = if *plain == "'" {
                let follows_operator =
                    |it: &Token| is_any(it, "= <> != < > <= >= ( , like in and between then else when select");
                let is_value =
                    open_quote || before.map_or(self.role == Role::Column, follows_operator) && name_start == at;
                open_quote = is_value && !open_quote;
                is_value
            } else {
                let name = &sql.text[self.tokens[name_start.min(at)].start..];
                let mut name = name.chars().take_while(|it| !it.is_ascii_whitespace() && *it != ',');
                let start = &self.tokens[name_start.min(at)];
                let is_call = start.kind != Kind::Word || is_keyword(start.text) || !"()".contains(plain);
                !open_quote && !is_alias && is_call && !name.any(|it| !it.is_ascii() && it.is_alphabetic())
            };
            if is_wanted {
                let message = format!("`{}` is from a Chinese keyboard, and SQL needs `{plain}`", token.text);
                let finding = sql.report(&FULL_WIDTH, range(token), message, self.findings);
                // Double quotes may have been meant for a name.
                let is_unpaired = sql.text.matches('‘').count() != sql.text.matches('’').count();
                sql.fix(
                    finding,
                    if "“”".contains(token.text) || is_unpaired { Safety::Unsafe } else { Safety::Safe },
                    |_| (*plain).into(),
                );
                count += 1;
            }
        }
        count > 0
    }

    pub(super) fn foreign_quotes(&mut self) -> bool {
        let syntax = self.flavour.syntax();
        let starts_name = |at: usize| match at.checked_sub(1) {
            Some(before) => is_any(&self.tokens[before], "select from join where and into table update ,"),
            None => self.role != Role::Query,
        };
        let problem = |(at, token): (usize, &Token)| {
            let follows = |words| at.checked_sub(1).is_some_and(|before| is_any(&self.tokens[before], words));
            let is_bracketed = self.tokens.get(at + 1..at + 3).is_some_and(|it| {
                it[0].kind == Kind::Word && it[1].is("]") && !it[0].text.starts_with(|c: char| c.is_ascii_digit())
            });
            let is_double_quoted = token.kind == Kind::Quoted && token.text.starts_with('"');
            let is_table = follows("join into table update") || (at == 0 && self.role == Role::Table);
            let is_date =
                token.text.starts_with("\"20") && token.text.len() >= 10 && !token.text.contains(char::is_alphabetic);
            let message = match token.text {
                "`" if token.kind == Kind::Punctuation => {
                    "this database has no backticks. Its names stand in double quotes"
                }
                "[" if syntax.has_hash_comments && is_bracketed && starts_name(at) => {
                    "this database has no square brackets. Its names stand in backticks"
                }
                _ if is_double_quoted && syntax.has_hash_comments && is_table => {
                    "in this database, double quotes make a string. Its names stand in backticks"
                }
                _ if is_double_quoted
                    && syntax.has_dollar_quotes
                    && is_date
                    && follows("= < > <= >= <> between and") =>
                {
                    "in this database, double quotes make a name. A value stands in single quotes"
                }
                _ => return None,
            };
            Some((range(token), message))
        };
        let Some((place, message)) = self.tokens.iter().enumerate().find_map(problem) else { return false };
        self.sql.report(&FOREIGN_QUOTES, place, message, self.findings);
        true
    }
}
