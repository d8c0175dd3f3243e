//! What a statement does to a transaction, to a session, and to the columns of tables.

use super::names::column_name;
use consign_manifest::EngineName;

use super::tokens::code;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    CanBeRolledBack,
    /// The statement commits implicitly, may do so, or cannot run in a transaction.
    Commits,
    /// `BEGIN` or `COMMIT`.
    BeginsOrCommits,
    RollsBack,
}

fn words(statement: &str, engine: EngineName) -> Vec<String> {
    code(statement, engine).iter().map(|token| token.text.to_ascii_lowercase()).collect()
}

/// A statement's first word, in lower case.
pub fn verb(statement: &str, engine: EngineName) -> String {
    words(statement, engine).into_iter().next().unwrap_or_default()
}

impl Effect {
    pub fn of(statement: &str, engine: EngineName) -> Self {
        let words = words(statement, engine);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        match words[..] {
            ["begin", "not", ..] => Self::Commits,
            ["begin" | "commit" | "end", ..] | ["start", "transaction", ..] => Self::BeginsOrCommits,
            ["rollback" | "abort", ..] if !words.contains(&"to") => Self::RollsBack,
            _ if consign_database::engine(engine).commits(&words) => Self::Commits,
            _ => Self::CanBeRolledBack,
        }
    }
}

/// Whether a statement runs code that Consign cannot see, such as a procedure, and so may do anything.
pub fn is_opaque(statement: &str, engine: EngineName) -> bool {
    ["call", "do", "execute", "select", "begin", "/*"].contains(&verb(statement, engine).as_str())
}

/// Whether a statement may make a table, change its columns, or change which table a name means.
pub fn reshapes(statement: &str, engine: EngineName) -> bool {
    let verbs = ["create", "alter", "drop", "rename", "import", "attach"];
    verbs.contains(&verb(statement, engine).as_str())
        || is_opaque(statement, engine)
        || chooses_schema(statement, engine)
}

/// Whether a statement sets state on its connection that a later statement may need.
pub fn changes_session(statement: &str, engine: EngineName) -> bool {
    let words = words(statement, engine);
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["set" | "use" | "prepare" | "attach" | "pragma" | "/*", ..] | ["create", "temporary" | "temp", ..] => true,
        ref words => words.iter().any(|word| word.starts_with('@')) || words.contains(&"set_config"),
    }
}

/// Whether a statement changes which table a name with no schema means.
pub fn chooses_schema(statement: &str, engine: EngineName) -> bool {
    verb(statement, engine) == "use" || statement.to_ascii_lowercase().contains("search_path")
}

/// Whether a statement sets a sequence, which no rollback sets back.
pub fn outlasts_rollback(statement: &str, engine: EngineName) -> bool {
    words(statement, engine).iter().any(|word| word == "setval")
}

/// The schema in which names are looked up after a `USE` or a `SET search_path`.
pub fn new_schema(statement: &str, engine: EngineName) -> Option<String> {
    let tokens = code(statement, engine);
    let name = match &tokens[..] {
        [verb, name] if verb.is("use") => name,
        [verb, rest @ ..] if verb.is("set") => rest.get(rest.iter().position(|token| token.is("search_path"))? + 2)?,
        _ => return None,
    };
    column_name(name.text.trim_matches('\'').split(',').next()?.trim(), engine).filter(|_| !name.is("default"))
}
