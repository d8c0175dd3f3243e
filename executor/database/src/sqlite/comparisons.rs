//! Finds what a statement does with a column: its comparisons with a constant, and the functions that it goes through.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'(?:[^']|'')*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|-?[0-9]+(?:\.[0-9]+)?\b|\w+|[<>=!]+|\S"#)
        .expect("the pattern is fixed")
});

const DATE_FUNCTIONS: [&str; 6] = ["date", "datetime", "time", "strftime", "julianday", "unixepoch"];
const DATE_TYPES: [&str; 5] = ["date", "datetime", "time", "timestamp", "timestamptz"];

pub struct Comparison<'a> {
    /// Such as `>=`, with the column on its left.
    operator: &'a str,
    /// A number, or a string in its quotes.
    pub constant: &'a str,
}

impl Comparison<'_> {
    pub fn is_like(&self) -> bool {
        self.operator == "like"
    }

    pub fn is_equality(&self) -> bool {
        matches!(self.operator, "=" | "==" | "!=" | "<>")
    }

    /// Whether it holds for a value that has this order to the constant. `!=` counts as `=`.
    pub fn holds(&self, order: Ordering) -> bool {
        match self.operator {
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            ">=" => order.is_ge(),
            _ => order.is_eq(),
        }
    }
}

/// A statement's tokens, or none if it does not name the table.
pub struct Tokens<'a> {
    all: Vec<&'a str>,
    table: &'a str,
}

fn is(token: &str, name: &str) -> bool {
    token.trim_matches(['"', '`', '[', ']']).eq_ignore_ascii_case(name)
}

fn is_any(token: &str, names: &[&str]) -> bool {
    names.iter().any(|name| is(token, name))
}

impl<'a> Tokens<'a> {
    pub fn of(statement: &'a str, table: &'a str) -> Self {
        let all: Vec<_> = TOKEN.find_iter(statement).map(|token| token.as_str()).collect();
        Self { all: if all.iter().any(|token| is(token, table)) { all } else { Vec::new() }, table }
    }

    /// The type of a `CAST` to a date or a time.
    pub fn date_cast(&self) -> Option<&'a str> {
        self.all.windows(3).find_map(|tokens| match *tokens {
            [word, name, ")" | "("] if is(word, "as") && is_any(name, &DATE_TYPES) => Some(name),
            _ => None,
        })
    }

    pub fn strings(&self) -> impl Iterator<Item = &'a str> {
        self.all.iter().filter_map(|token| token.strip_prefix('\'')?.strip_suffix('\''))
    }

    /// Each place where the column is named, or is the last argument of a date function.
    pub fn uses(&self, column: &str) -> Vec<Use<'a>> {
        let mut found = Vec::new();
        for at in (0..self.all.len()).filter(|&at| is(self.all[at], column)) {
            let before = match &self.all[..at] {
                [before @ .., table, "."] if is(table, self.table) || self.is_alias(table) => before,
                [.., "."] => continue,
                before => before,
            };
            found.push(match (before, &self.all[at + 1..]) {
                ([before @ .., name, "("] | [before @ .., name, "(", _, ","], [")", after @ ..])
                    if is_any(name, &DATE_FUNCTIONS) =>
                {
                    Use { function: Some(name.to_ascii_lowercase()), comparisons: comparisons(before, after) }
                }
                (before, after) => Use { function: None, comparisons: comparisons(before, after) },
            });
        }
        found
    }

    fn is_alias(&self, name: &str) -> bool {
        self.all.windows(3).any(|tokens| is(tokens[0], self.table) && is(tokens[1], "as") && is(tokens[2], name))
    }
}

pub struct Use<'a> {
    pub function: Option<String>,
    pub comparisons: Vec<Comparison<'a>>,
}

/// The comparisons of what stands between these tokens.
fn comparisons<'a>(before: &[&'a str], after: &[&'a str]) -> Vec<Comparison<'a>> {
    let mut found = Vec::new();
    let mut add = |operator: &'a str, constant: &'a str| {
        let is_constant = constant.trim_start_matches('-').starts_with(|c: char| c == '\'' || c.is_ascii_digit());
        if is_constant && (operator.starts_with(['<', '>', '=', '!']) || operator == "like") {
            found.push(Comparison { operator, constant });
        }
    };
    match after {
        [word, pattern, ..] if is(word, "like") => add("like", pattern),
        [word, first, and, last, ..] if is(word, "between") && is(and, "and") => {
            add(">=", first);
            add("<=", last);
        }
        [word, "(", items @ ..] if is(word, "in") => {
            let items = items.iter().take_while(|item| !["(", ")"].contains(item) && !is(item, "select"));
            items.for_each(|item| add("=", item));
        }
        // The constant is only the start of a text.
        [_, _, "|", ..] => {}
        [operator, "(", constant, ")", ..] => add(operator, constant),
        // SQLite's date functions give null for `20240301`.
        [operator, function, "(", constant, ..]
            if is_any(function, &["date", "datetime"]) && !constant.contains('-') =>
        {
            add(operator, constant)
        }
        [operator, constant, ..] => add(operator, constant),
        _ => {}
    }
    if let [.., constant, operator] = before {
        add(mirrored(operator), constant);
    }
    found
}

fn mirrored(operator: &str) -> &str {
    match operator {
        "<" => ">",
        "<=" => ">=",
        ">" => "<",
        ">=" => "<=",
        other => other,
    }
}
