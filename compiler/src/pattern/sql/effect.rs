//! What a statement does to a transaction, to a session, and to the columns of tables.

use super::names::column_name;
use consign_manifest::EngineName;

use super::tokens::{Token, code};

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    CanBeRolledBack,
    /// The statement commits implicitly, may do so, or cannot run in a transaction.
    Commits,
    /// `BEGIN` or `COMMIT`.
    BeginsOrCommits,
    RollsBack,
}

/// The words that may follow `SET`, to say how long the setting lasts.
const SCOPES: [&str; 2] = ["session", "local"];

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
    search_path(statement, engine).is_some() || statement.to_ascii_lowercase().contains("search_path")
}

/// Whether a statement sets a sequence, which no rollback sets back.
pub fn outlasts_rollback(statement: &str, engine: EngineName) -> bool {
    let is_block = verb(statement, engine) == "do";
    words(statement, engine).iter().any(|word| word == "setval" || (is_block && word.contains("setval")))
}

/// The role that a `SET ROLE` chooses, in lower case. Another role may have a schema of its own, or see other rows.
pub fn new_role(statement: &str, engine: EngineName) -> Option<String> {
    let words = words(statement, engine);
    let words: Vec<_> = words.iter().map(String::as_str).filter(|word| !SCOPES.contains(word)).collect();
    match words[..] {
        ["set", "role" | "authorization", .., name] => Some(name.trim_matches(['\'', '"', '`']).into()),
        _ => None,
    }
}

/// The schemas in which names are looked up after a `USE`, or a `SET search_path` in any of its spellings. Empty if the
/// statement brings the default back.
pub fn search_path(statement: &str, engine: EngineName) -> Option<Vec<String>> {
    let mut tokens = code(statement, engine);
    if tokens.len() > 2 && SCOPES.iter().any(|scope| tokens[1].is(scope)) {
        tokens.remove(1);
    }
    let name = |text: &str| column_name(text, engine).unwrap_or(text.into());
    let names = match &tokens[..] {
        [verb, names @ ..] if verb.is("use") => names,
        [verb, setting, names @ ..] if verb.is("set") && setting.is("schema") => names,
        [verb, setting, _, names @ ..] if verb.is("set") && setting.is("search_path") => names,
        [verb, setting] if verb.is("reset") && (setting.is("search_path") || setting.is("all")) => &[],
        [.., function, _, setting, _, list, _, _, _] if function.is("set_config") && setting.is("'search_path'") => {
            let names = string(list)?.split(',').map(str::trim).filter(|name| !name.is_empty());
            return Some(names.map(name).collect());
        }
        _ => return None,
    };
    let names = names.iter().filter(|token| !token.is(",") && !token.is(";") && !token.is("default"));
    // Here a string is one name, in its own letter case.
    Some(names.map(|token| string(token).map_or_else(|| name(token.text), String::from)).collect())
}

fn string<'a>(token: &Token<'a>) -> Option<&'a str> {
    token.text.strip_prefix('\'')?.strip_suffix('\'')
}

/// The schema that a search path gives a name with none. `None` if only the server knows.
pub fn first_schema(path: Vec<String>) -> Option<String> {
    path.into_iter().next().filter(|first| first != "$user")
}
