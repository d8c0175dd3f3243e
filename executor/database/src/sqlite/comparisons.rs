//! Finds where a statement compares a column with a constant.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'(?:[^']|'')*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|-?[0-9]+(?:\.[0-9]+)?\b|\w+|[<>=!]+|\S"#)
        .expect("the pattern is fixed")
});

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

/// The comparisons of `column` in a statement that names `table`.
pub fn comparisons<'a>(statement: &'a str, table: &str, column: &str) -> Vec<Comparison<'a>> {
    let tokens: Vec<_> = TOKEN.find_iter(statement).map(|token| token.as_str()).collect();
    let is = |token: &str, name: &str| token.trim_matches(['"', '`', '[', ']']).eq_ignore_ascii_case(name);
    let mut found = Vec::new();
    if !tokens.iter().any(|token| is(token, table)) {
        return found;
    }
    let mut add = |operator: &'a str, constant: &'a str| {
        let is_constant = constant.trim_start_matches('-').starts_with(|c: char| c == '\'' || c.is_ascii_digit());
        if is_constant && (operator.starts_with(['<', '>', '=', '!']) || operator == "like") {
            found.push(Comparison { operator, constant });
        }
    };
    for at in (0..tokens.len()).filter(|&at| is(tokens[at], column)) {
        if matches!(tokens[..at], [.., other, "."] if !is(other, table)) {
            continue;
        }
        match &tokens[at + 1..] {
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
                if (is(function, "date") || is(function, "datetime")) && !constant.contains('-') =>
            {
                add(operator, constant)
            }
            [operator, constant, ..] => add(operator, constant),
            _ => {}
        }
        if let [.., constant, operator] = tokens[..at] {
            add(mirrored(operator), constant);
        }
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
