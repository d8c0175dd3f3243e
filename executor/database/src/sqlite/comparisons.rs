//! Finds the comparisons of a statement that have a column on one side.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"'(?:[^']|'')*'|"[^"]*"|`[^`]*`|\[[^\]]*\]"#;
    Regex::new(&format!(r"--.*|/\*(?s:.*?)\*/|{quoted}|[0-9]+\.[0-9]+|\w+|\|\||->>?|[<>=!]+|\S"))
        .expect("the pattern is fixed")
});

/// The words at which an operand ends.
const BOUNDARIES: &str = "and between else end escape from glob group having in is like limit not on or order \
                          returning select then union when where";

pub struct Comparison {
    /// The side with the column, for which it has `?1`.
    pub subject: String,
    /// Such as `>=`, with the subject on its left.
    operator: String,
    /// The other side.
    pub bound: String,
}

impl Comparison {
    pub fn is_of_bare_column(&self) -> bool {
        self.subject.trim_matches(['(', ')']) == "?1"
    }

    pub fn is_pattern(&self) -> bool {
        matches!(self.operator.as_str(), "like" | "glob")
    }

    pub fn is_equality(&self) -> bool {
        matches!(self.operator.as_str(), "=" | "==" | "!=" | "<>" | "is")
    }

    /// Whether it holds for a value that has this order to the bound. `!=` counts as `=`.
    pub fn holds(&self, order: Ordering) -> bool {
        match self.operator.as_str() {
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            ">=" => order.is_ge(),
            _ => order.is_eq(),
        }
    }

    /// Whether either side has one of these words or strings, in any letter case.
    pub fn mentions(&self, words: &[&str]) -> bool {
        let mut tokens = TOKEN.find_iter(&self.subject).chain(TOKEN.find_iter(&self.bound));
        tokens.any(|token| words.iter().any(|word| token.as_str().eq_ignore_ascii_case(word)))
    }

    /// For each place that asks for the time, the modifiers that follow it, in their quotes.
    pub fn nows(&self) -> Vec<Vec<&str>> {
        let tokens = TOKEN.find_iter(&self.subject).chain(TOKEN.find_iter(&self.bound));
        let tokens: Vec<_> = tokens.map(|token| token.as_str()).collect();
        let asks = |at: &usize| match tokens[*at..] {
            [function, "(", ")", ..] => {
                ["date", "datetime", "julianday", "time", "unixepoch"].iter().any(|it| is(function, it))
            }
            _ => ["'now'", "current_date", "current_time", "current_timestamp"].iter().any(|it| is(tokens[*at], it)),
        };
        let is_modifier = |pair: &&[&str]| pair[0] == "," && pair[1].starts_with('\'');
        let modifiers =
            |at: usize| tokens[at + 1..].chunks_exact(2).take_while(is_modifier).map(|pair| pair[1]).collect();
        (0..tokens.len()).filter(asks).map(modifiers).collect()
    }

    /// The strings and numbers that the bound is made from, without quotes.
    pub fn constants(&self) -> impl Iterator<Item = &str> {
        let tokens = TOKEN.find_iter(&self.bound).map(|token| token.as_str());
        tokens
            .filter(|token| token.starts_with(|c: char| c == '\'' || c.is_ascii_digit()))
            .map(|it| it.trim_matches('\''))
    }
}

/// The comparisons of `column` in a `DELETE` from `table`. Those with a subquery are left out. `has_column`
/// says whether another table has a column of that name.
pub fn comparisons(statement: &str, table: &str, column: &str, has_column: impl Fn(&str) -> bool) -> Vec<Comparison> {
    let tokens = TOKEN.find_iter(statement).map(|token| token.as_str());
    let tokens: Vec<_> = tokens.filter(|token| !token.starts_with("--") && !token.starts_with("/*")).collect();
    let delete = tokens.iter().position(|token| is(token, "delete"));
    if !delete.and_then(|at| first_table(&tokens[at..])).is_some_and(|name| is(name, table)) {
        return Vec::new();
    }
    let tokens = with_parameter(&tokens, table, column, has_column);
    let mut found = Vec::new();
    for at in 0..tokens.len() {
        let before = &tokens[..at - usize::from(at > 0 && is(tokens[at - 1], "not"))];
        let left = &before[before.len() - operand_length(before.iter().rev(), ")", "(")..];
        for (operator, right) in right_sides(&tokens[at].to_ascii_lowercase(), &tokens[at + 1..]) {
            if right.is_empty() || left.iter().chain(right).any(|token| is(token, "select")) {
                continue;
            }
            if left.contains(&"?1") {
                found.push(Comparison { subject: text(left), operator: operator.into(), bound: text(right) });
            } else if right.contains(&"?1") && !left.is_empty() {
                found.push(Comparison { subject: text(right), operator: mirrored(operator).into(), bound: text(left) });
            }
        }
    }
    found
}

fn unquoted(token: &str) -> &str {
    token.trim_matches(['"', '`', '[', ']'])
}

fn is(token: &str, name: &str) -> bool {
    unquoted(token).eq_ignore_ascii_case(name)
}

/// The table after the first `FROM`.
fn first_table<'a>(tokens: &[&'a str]) -> Option<&'a str> {
    match tokens[tokens.iter().position(|token| is(token, "from"))?..] {
        [_, _, ".", name, ..] | [_, name, ..] => Some(unquoted(name)),
        _ => None,
    }
}

/// The tokens with `?1` for the column, unless it is another table's.
fn with_parameter<'a>(
    tokens: &[&'a str],
    table: &str,
    column: &str,
    has_column: impl Fn(&str) -> bool,
) -> Vec<&'a str> {
    let alias = tokens.windows(3).find(|three| is(three[0], table) && is(three[1], "as")).map(|three| three[2]);
    let is_own = |name: &str| is(name, table) || alias.is_some_and(|alias| alias.eq_ignore_ascii_case(name));
    let mut replaced = Vec::new();
    // For each open parenthesis, whether a bare name in it is the table's.
    let mut scopes = Vec::new();
    for (at, &token) in tokens.iter().enumerate() {
        let is_own_scope = scopes.last() != Some(&false);
        match &tokens[at..] {
            ["(", query @ ..] if query.first().is_some_and(|it| is(it, "select")) => {
                let is_hidden = first_table(query).is_some_and(|other| !is(other, table) && has_column(other));
                scopes.push(!is_hidden)
            }
            ["(", ..] => scopes.push(is_own_scope),
            [")", ..] => drop(scopes.pop()),
            _ => {}
        }
        // A column may have the name of a function or a type.
        let is_column = is(token, column) && tokens.get(at + 1) != Some(&"(");
        match tokens[..at] {
            [.., name, "."] if is_column && is_own(name) => {
                replaced.truncate(replaced.len() - 2);
                replaced.push("?1");
            }
            [.., last] if is_column && is_own_scope && last != "." && !is(last, "as") => replaced.push("?1"),
            _ => replaced.push(token),
        }
    }
    replaced
}

/// What the operand before `word` is compared with, and how. Empty unless that is an operator.
fn right_sides<'w, 't>(word: &'w str, mut rest: &'t [&'t str]) -> Vec<(&'w str, &'t [&'t str])> {
    let operand = |tokens: &'t [&'t str]| tokens.split_at(operand_length(tokens.iter(), "(", ")"));
    let mut sides = Vec::new();
    match word {
        "between" => {
            let (first, rest) = operand(rest);
            sides.extend([(">=", first), ("<=", operand(rest.get(1..).unwrap_or_default()).0)]);
        }
        "in" => {
            while let ["(" | ",", items @ ..] = rest {
                let item;
                (item, rest) = operand(items);
                sides.push(("=", item));
            }
        }
        "is" if rest.first().is_some_and(|token| is(token, "not")) => sides.push((word, operand(&rest[1..]).0)),
        "is" | "like" | "glob" => sides.push((word, operand(rest).0)),
        _ if word.starts_with(['<', '>', '=', '!']) => sides.push((word, operand(rest).0)),
        _ => {}
    }
    sides
}

/// How many of the tokens make up an operand, read in the direction in which `opens` comes before `closes`.
fn operand_length<'t>(tokens: impl Iterator<Item = &'t &'t str>, opens: &str, closes: &str) -> usize {
    let is_boundary = |token: &str| {
        token.starts_with([',', ';', '<', '>', '=', '!'])
            || BOUNDARIES.split(' ').any(|word| token.eq_ignore_ascii_case(word))
    };
    let mut depth = 0;
    let is_within = |&&token: &&&str| {
        depth += i32::from(token == opens) - i32::from(token == closes);
        depth > 0 || (depth == 0 && !is_boundary(token))
    };
    tokens.take_while(is_within).count()
}

fn text(tokens: &[&str]) -> String {
    let mut text = String::new();
    for token in tokens {
        if !text.is_empty() && !text.ends_with('(') && !["(", ")", ","].contains(token) {
            text.push(' ');
        }
        text += token;
    }
    text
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
