//! SQL: its quotes and statements, what each does to a table, and what a query selects.

mod effect;
mod flavour;
mod names;
mod query;
mod removal;
mod tokens;

pub use effect::{
    Effect, changes_session, chooses_schema, first_schema, is_opaque, new_role, outlasts_rollback, reshapes,
    search_path, verb,
};
pub use flavour::Flavour;
pub use names::{column_name, is_same_table, table_name, table_range};
pub use query::{Selection, conjuncts, relations};
pub use removal::{removals, tables_changed, tables_read};
pub use tokens::{Kind, Token, code, tokens};

/// Splits SQL into statements, without the semicolons and the comments around them.
pub fn statements(text: &str, engine: impl Into<Flavour>) -> Vec<&str> {
    let all = code(text, engine);
    let mut rest = &all[..];
    let mut found = Vec::new();
    while !rest.is_empty() {
        let mut end = rest.iter().position(|token| token.kind == Kind::Semicolon).unwrap_or(rest.len());
        // The body of a routine has semicolons of its own.
        let has = |words: &[&str]| rest[..end].iter().any(|token| words.iter().any(|word| token.is(word)));
        if rest[0].is("create") && has(&["procedure", "function", "trigger", "event"]) && has(&["begin"]) {
            let starts_another =
                |next: &[Token]| next[0].is("end") && next[1].kind == Kind::Semicolon && next[2].is("create");
            let last = rest.windows(3).position(starts_another).or(rest.iter().rposition(|token| token.is("end")));
            end = last.map_or(rest.len(), |last| last + 1).max(end);
        }
        found.extend(rest[..end].last().map(|last| &text[rest[0].start..last.end()]));
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    found
}

/// Splits SQL at the commas that are outside all brackets.
pub fn list(text: &str, engine: impl Into<Flavour>) -> Vec<&str> {
    let mut depth = 0usize;
    let mut start = 0;
    let mut parts = Vec::new();
    for token in tokens(text, engine).filter(|token| token.kind == Kind::Punctuation) {
        match token.text {
            "(" | "[" => depth += 1,
            ")" | "]" => depth = depth.saturating_sub(1),
            "," if depth == 0 => parts.push(&text[std::mem::replace(&mut start, token.end())..token.start]),
            _ => {}
        }
    }
    parts.into_iter().chain([&text[start..]]).map(str::trim).filter(|part| !part.is_empty()).collect()
}

#[test]
fn only_a_semicolon_outside_quotes_ends_a_statement() {
    use consign_manifest::EngineName;
    let text = "-- a;\n select ';', \"a;\" /* ; */ ; ; do $x$ a; $x$； select E'\\';' -- b;";
    assert_eq!(statements(text, EngineName::PostgreSql), ["select ';', \"a;\"", "do $x$ a; $x$", "select E'\\';'"]);
    assert_eq!(statements("select '\\';' # ;\n; select 1--1;", EngineName::MySql), ["select '\\';'", "select 1--1"]);
    let routine = "create trigger t before insert on a for each row begin set @a = 1; end";
    assert_eq!(statements(&format!("{routine}; do 1"), EngineName::MySql), [routine, "do 1"]);
}
