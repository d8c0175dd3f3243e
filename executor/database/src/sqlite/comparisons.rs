//! Finds the comparisons of a statement that have a column on one side.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;

use super::types::SYNTAX;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"'(?:[^']|'')*'|"[^"]*"|`[^`]*`|\[[^\]]*\]"#;
    Regex::new(&format!(r"--.*|/\*(?s:.*?)\*/|{quoted}|[0-9]+\.[0-9]+|\w+|\|\||->>?|[<>=!]+|\S"))
        .expect("the pattern is fixed")
});

/// The words at which an operand ends.
const BOUNDARIES: &str = "and between cross else escape from full glob group having in inner is join left like limit \
                          natural not on or order returning right select then union using when where";
const QUERY_WORDS: [&str; 3] = ["select", "values", "with"];
const OPENERS: [&str; 2] = ["(", "case"];
const CLOSERS: [&str; 2] = [")", "end"];

pub struct Comparison {
    /// The side with the column, for which it has `?1`.
    pub subject: String,
    /// Such as `>=`, with the subject on its left.
    operator: String,
    /// The other side.
    pub bound: String,
    /// What may follow `FROM`, to give the other columns of either side a value.
    pub sources: Vec<String>,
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

    /// Whether the bound has a function that would give this column of instants in UTC, and nothing that prevents it.
    pub fn converts(&self, column: &str) -> bool {
        let tokens: Vec<_> = TOKEN.find_iter(&self.bound).map(|token| token.as_str()).collect();
        let converts = |at: usize| {
            let arguments = list(&tokens[at + 1..]).concat();
            is_any(tokens[at], &["date", "datetime", "strftime", "time"])
                && arguments.iter().any(|token| is(token, column))
                && !arguments.iter().any(|token| is(token, "substr") || token.contains(" hour"))
        };
        (0..tokens.len()).any(converts)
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

/// The comparisons of `column` in a `DELETE` from `table`. `has_column` says whether
/// another table has a column of that name.
pub fn comparisons(statement: &str, table: &str, column: &str, has_column: impl Fn(&str) -> bool) -> Vec<Comparison> {
    let tokens = TOKEN.find_iter(statement).map(|token| token.as_str());
    let tokens: Vec<_> = tokens.filter(|token| !token.starts_with("--") && !token.starts_with("/*")).collect();
    let delete = tokens.iter().position(|token| is(token, "delete"));
    if !delete.and_then(|at| first_table(&tokens[at..])).is_some_and(|name| is(name, table)) {
        return Vec::new();
    }
    let sources = sources(&tokens);
    let tokens = with_parameter(&tokens, table, column, has_column);
    let mut found = Vec::new();
    let mut add = |side: &[&str], operator: &str, other: &[&str]| {
        let items = row_items(side);
        // A subquery's own comparisons are found by themselves, and a count is no value of the column.
        let is_subject =
            |item: &[&str]| item.contains(&"?1") && !side.iter().any(|token| is_any(token, &["select", "count"]));
        for (position, item) in items.iter().enumerate().filter(|(_, item)| is_subject(item) && !other.is_empty()) {
            let bound = item_of(other, position, items.len()).replace("?1", &SYNTAX.quote(column));
            found.push(Comparison { subject: text(item), operator: operator.into(), bound, sources: sources.clone() });
        }
    };
    for at in 0..tokens.len() {
        let before = &tokens[..at - usize::from(at > 0 && is(tokens[at - 1], "not"))];
        let left = &before[before.len() - operand_length(before.iter().rev(), CLOSERS, OPENERS)..];
        for (operator, right) in right_sides(&tokens[at].to_ascii_lowercase(), &tokens[at + 1..]) {
            add(left, operator, right);
            add(right, mirrored(operator), left);
        }
    }
    found
}

/// Each table that the statement reads, with and without the words that may be its alias.
fn sources(tokens: &[&str]) -> Vec<String> {
    let starts = (1..tokens.len()).filter(|&at| is_any(tokens[at - 1], &["from", "join", ","]));
    let spellings = |at: usize| (1..=operand(&tokens[at..]).0.len()).map(move |length| text(&tokens[at..at + length]));
    starts.flat_map(spellings).collect()
}

/// The items of a row such as `(day, id)`. Any other operand is its own only item.
fn row_items<'t>(operand: &'t [&'t str]) -> Vec<&'t [&'t str]> {
    match list(operand) {
        items if items.len() > 1 && !is_any(operand[1], &QUERY_WORDS) => items,
        _ => vec![operand],
    }
}

/// The operands in the parentheses that `tokens` start with.
fn list<'t>(mut tokens: &'t [&'t str]) -> Vec<&'t [&'t str]> {
    let mut items = Vec::new();
    while let [mark, rest @ ..] = tokens
        && *mark == if items.is_empty() { "(" } else { "," }
    {
        let item;
        (item, tokens) = operand(rest);
        items.push(item);
    }
    items
}

/// One item of a row or a subquery that has `width` of them.
fn item_of(row: &[&str], position: usize, width: usize) -> String {
    match row_items(row) {
        items if items.len() == width => text(items[position]),
        _ => {
            let names: Vec<_> = (0..width).map(|number| format!("c{number}")).collect();
            format!("(with r({}) as {} select c{position} from r)", names.join(", "), text(row))
        }
    }
}

fn operand<'t>(tokens: &'t [&'t str]) -> (&'t [&'t str], &'t [&'t str]) {
    tokens.split_at(operand_length(tokens.iter(), OPENERS, CLOSERS))
}

pub fn unquoted(token: &str) -> &str {
    token.trim_matches(['"', '`', '[', ']'])
}

fn is(token: &str, name: &str) -> bool {
    unquoted(token).eq_ignore_ascii_case(name)
}

fn is_any(token: &str, names: &[&str]) -> bool {
    names.iter().any(|name| is(token, name))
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
fn right_sides<'w, 't>(word: &'w str, rest: &'t [&'t str]) -> Vec<(&'w str, &'t [&'t str])> {
    match word {
        "between" => {
            let (first, rest) = operand(rest);
            vec![(">=", first), ("<=", operand(rest.get(1..).unwrap_or_default()).0)]
        }
        "in" if rest.get(1).is_some_and(|it| is_any(it, &QUERY_WORDS)) => vec![("=", operand(rest).0)],
        "in" => list(rest).into_iter().map(|item| ("=", item)).collect(),
        "is" => {
            let more = rest.iter().take_while(|token| is_any(token, &["not", "distinct", "from"])).count();
            vec![(word, operand(&rest[more..]).0)]
        }
        _ if word.starts_with(['<', '>', '=', '!']) || is_any(word, &["like", "glob"]) => vec![(word, operand(rest).0)],
        _ => Vec::new(),
    }
}

/// How many of the tokens make up an operand, read in the direction in which `opens` comes before `closes`.
fn operand_length<'t>(tokens: impl Iterator<Item = &'t &'t str>, opens: [&str; 2], closes: [&str; 2]) -> usize {
    let is_boundary = |token: &str| {
        token.starts_with([',', ';', '<', '>', '=', '!'])
            || BOUNDARIES.split(' ').any(|word| token.eq_ignore_ascii_case(word))
    };
    let mut depth = 0;
    let is_within = |&&token: &&&str| {
        let is_one_of = |words: [&str; 2]| words.iter().any(|word| token.eq_ignore_ascii_case(word));
        depth += i32::from(is_one_of(opens)) - i32::from(is_one_of(closes));
        depth > 0 || (depth == 0 && !is_boundary(token))
    };
    tokens.take_while(is_within).count()
}

fn text(tokens: &[&str]) -> String {
    let mut text = String::new();
    for token in tokens {
        if !text.is_empty() && !text.ends_with(['(', '.']) && !["(", ")", ",", "."].contains(token) {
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
