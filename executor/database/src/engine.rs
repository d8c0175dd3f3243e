//! The description of an engine. Only `connect` and `readers` do I/O, so `check` and the editor use it too.

use chrono::{DateTime, FixedOffset};
use consign_manifest::{DataType, DatabaseLink, EngineName, OnConflict, Shape, TableName, TypedColumn};
use consign_value::Zone;

use crate::error::{Error, Kind, Result};
use crate::schema::Table;
use crate::session::{Login, Session};

/// One kind of database. Every build has every engine's facts; a cargo feature adds its sessions.
pub trait Engine: Sync {
    fn facts(&self) -> &'static Facts;

    /// Whether a statement commits by itself, may do so, or cannot run in a transaction. `words` are its tokens, in lower
    /// case and without comments.
    fn commits(&self, words: &[&str]) -> bool;

    /// Applies the known parameters of a JDBC URL to `link`, but for the user and the password. `time` is the logical
    /// time, in the job's `zone`.
    fn apply_url(
        &self,
        _parameters: &[(&str, &str)],
        _link: &mut DatabaseLink,
        _zone: Zone,
        _time: DateTime<FixedOffset>,
    ) -> Vec<UrlProblem> {
        Vec::new()
    }

    /// The schema that a table is probably in, if its name has none.
    fn usual_schema<'a>(&self, link: &'a DatabaseLink) -> Option<&'a str>;

    /// The statements that make a table, unless it is there. Each column gets a type that holds all of its values. A
    /// column's `native` is empty unless it comes from this engine.
    fn create_table(&self, name: &TableName, table: &Table) -> Vec<String>;

    /// The statements that add the last column of `table`.
    fn add_column(&self, name: &TableName, table: &Table) -> Vec<String>;

    /// SQL for the value of `expression`, by which it sorts as its type does. It is null if that is not of the type.
    fn ordered(&self, expression: &str, _data_type: DataType) -> String {
        expression.into()
    }

    /// A condition such as `column >= value`. The value is spelled as in [`rows`](crate::rows), but not escaped.
    fn comparison(&self, column: &str, data_type: DataType, operator: &str, value: &str) -> String {
        format!("{column} {operator} {}", self.facts().syntax.value(value, data_type))
    }

    /// SQL that selects a column. Where fields have no declared types, it says as which type.
    fn selected(&self, column: &TypedColumn) -> String {
        self.facts().syntax.quote(&column.name)
    }

    /// What the JSON of a column is made of, if its type says so.
    fn shape(&self, _column: &TypedColumn) -> Option<Shape> {
        None
    }

    /// For an engine that `has_documents`: a condition from a filter in Extended JSON.
    fn matching(&self, filter: &str) -> String {
        filter.into()
    }

    fn connect(&self, _login: &Login) -> Result<Box<dyn Session>> {
        Err(Error::new(Kind::Invalid, consign_manifest::text::lacks_feature(&self.facts().name.to_string())))
    }

    /// Opens from one to `count` sessions that read. All see the `ranged` tables, given as SQL, as of one moment.
    fn readers(&self, login: &Login, _ranged: &[&str], _count: usize) -> Result<Vec<Box<dyn Session>>> {
        Ok(vec![self.connect(login)?])
    }
}

pub struct Facts {
    pub name: EngineName,
    /// The engine's name as people write it.
    pub title: &'static str,
    /// Other values of a data source's `type`.
    pub aliases: &'static [&'static str],
    /// The default port. `None` if a database is a file.
    pub port: Option<u16>,
    pub syntax: Syntax,
    /// What follows `jdbc:` in its URLs. With none, the vendors have no plugin for the engine, and it stands in for
    /// any.
    pub url_schemes: &'static [&'static str],
    /// The parameters that the engine's JDBC driver knows, with spaces between them.
    pub url_parameters: &'static str,
    /// Whether a URL must name a host. If not, it may name only a database, which is then on this machine.
    pub url_needs_host: bool,
    /// Whether a user and a password in the URL win over the job's keys.
    pub url_login_wins: bool,
    /// The words of a vendor job's `writeMode`, each with its meaning.
    pub write_modes: &'static [(&'static str, OnConflict)],
    /// Whether an upsert names its key. If not, any unique key makes a conflict.
    pub names_conflict_key: bool,
    /// Whether the server, left to itself, gives a row with the id 0 the next number.
    pub numbers_zero: bool,
    /// Whether DataX's plugins honour `session` and `writeMode`.
    pub has_datax_options: bool,
    /// Whether one connection reaches every database of the server, each as a schema.
    pub spans_databases: bool,
    /// Whether a `decimal` column always compares as numbers do, so that it can be cut into ranges.
    pub orders_decimals: bool,
    pub snapshots: Snapshots,
    /// Whether a commit waits for those who read the database.
    pub readers_block_writers: bool,
    /// Set if the engine has no transactions, so that a load goes through a staging table. It says how far the last
    /// step is atomic, where the table does not say more.
    pub staging: Option<&'static str>,
    /// Its tables are collections of documents. A job gives filters, and never SQL.
    pub has_documents: bool,
    /// The longest name that the server keeps whole.
    pub name_bytes: usize,
}

/// How several connections read as of one moment.
#[derive(Clone, Copy, PartialEq)]
pub enum Snapshots {
    /// Connections share a snapshot of the whole database.
    Shared,
    /// Connections share a snapshot only of the tables that are read in ranges, and only if those have transactions.
    OfRangedTables,
    /// Only one query sees the data as of one moment, so a table is not read in ranges.
    OfOneQuery,
    /// Connections cannot share a snapshot, so there is only one.
    None,
}

#[derive(Clone, Copy)]
pub struct Syntax {
    pub name_quote: char,
    /// A name without quotes means its lower case.
    pub folds_names: bool,
    pub has_backticks: bool,
    /// A name may stand in `[` and `]`.
    pub has_square_brackets: bool,
    /// In every string, a backslash starts an escape.
    pub has_backslash_escapes: bool,
    /// `#` starts a comment, `--` needs a space after it, and what is in `/*! */` runs.
    pub has_hash_comments: bool,
    /// `$$` and `E'` start strings, and comments nest.
    pub has_dollar_quotes: bool,
    /// Bytes are written as `X'00ff'`.
    pub has_hex_strings: bool,
    /// The type in `CAST(x AS …)` that gives text.
    pub text_type: &'static str,
    /// Likely names of columns that need quotes in this engine, and not in every one. Spaces stand between them.
    pub reserved_words: &'static str,
}

pub enum UrlProblem {
    /// A parameter that is not honoured, and what Consign does instead.
    NotHonoured(String, String),
    Invalid(&'static str),
}

impl Syntax {
    /// Quotes a name for SQL.
    pub fn quote(&self, name: &str) -> String {
        let quote = self.name_quote;
        let name =
            if self.has_backslash_escapes && !self.has_hash_comments { &name.replace('\\', r"\\") } else { name };
        format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
    }

    pub fn table(&self, table: &TableName) -> String {
        table.schema.iter().chain([&table.name]).map(|name| self.quote(name)).collect::<Vec<_>>().join(".")
    }

    /// Quotes names as a list: `"a", "b"`.
    pub fn list<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> String {
        names.into_iter().map(|name| self.quote(name)).collect::<Vec<_>>().join(", ")
    }

    /// A value as SQL. A number has no quotes, with which some servers would compare it as a float.
    pub fn value(&self, text: &str, data_type: DataType) -> String {
        match data_type {
            DataType::Boolean => if text.starts_with(['t', '1']) { "TRUE" } else { "FALSE" }.into(),
            DataType::Integer { .. } | DataType::Decimal { .. } | DataType::Number
                if text.parse().is_ok_and(f64::is_finite) =>
            {
                text.into()
            }
            DataType::Binary if self.has_hex_strings => format!("X{}", self.literal(text.trim_start_matches(r"\x"))),
            _ => self.literal(text),
        }
    }

    /// Quotes a text as an SQL string.
    pub fn literal(&self, text: &str) -> String {
        let text = if self.has_backslash_escapes { &text.replace('\\', r"\\") } else { text };
        format!("'{}'", text.replace('\'', "''"))
    }
}

impl dyn Engine {
    pub fn syntax(&self) -> &'static Syntax {
        &self.facts().syntax
    }

    pub fn replaces_rows(&self) -> bool {
        self.facts().write_modes.iter().any(|(_, meaning)| *meaning == OnConflict::Replace)
    }

    /// Whether the engine's data sources serve the vendors' plugins for any database, as a local folder does for
    /// stores.
    pub fn stands_in(&self) -> bool {
        self.facts().url_schemes.is_empty() && !self.facts().has_documents
    }
}

/// The last value of a URL's parameter.
pub(crate) fn parameter<'a>(parameters: &[(&str, &'a str)], name: &str) -> Option<&'a str> {
    parameters.iter().rfind(|(own, _)| *own == name).map(|(_, value)| value.trim())
}

pub(crate) const UNKNOWN_SSL_MODE: UrlProblem = UrlProblem::Invalid("its driver does not know this SSL mode");
