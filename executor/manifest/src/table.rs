//! Databases, as sources and as destinations.

use std::fmt;
use std::num::NonZeroUsize;

use crate::{EngineName, Retry, Secret, TypedColumn, manifest_types};

/// The table that records appending loads, in the schema of their destination.
pub const LOAD_LOG: &str = "consign_loads";
/// The table that holds the unfinished commits of an engine that stages its loads.
pub const COMMIT_LOG: &str = "consign_commits";
pub const STAGING_PREFIX: &str = "consign_stage_";

manifest_types! {
    /// How to reach a database.
    pub struct DatabaseLink {
        /// The data source's name, if the job used one.
        pub name: Option<String>,
        pub engine: EngineName,
        /// The server's host. Empty if the database is a file.
        pub host: String,
        /// The server's port. 0 if the database is a file.
        pub port: u16,
        /// More members of a replica set, each as `host:port`.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub other_hosts: Vec<String>,
        /// The database that defines the user, if it is not `database`.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub auth_database: Option<String>,
        /// The database's name, or the absolute path of its file. Unset: the server's choice.
        pub database: Option<String>,
        pub username: String,
        pub password: Option<Secret>,
        pub tls: TlsMode,
        /// A PEM file of the certificates to trust.
        pub ca_file: Option<String>,
        /// Statements that each new connection runs.
        pub session: Vec<String>,
        pub max_connections: Option<usize>,
        /// The longest wait for a login, or for a sign of life from the server's machine. A query may take any time.
        pub timeout_millis: u64,
        pub retry: Retry,
    }

    #[derive(Copy)]
    pub enum TlsMode {
        Disable,
        /// Use TLS if the server offers it, and accept any certificate.
        Prefer,
        /// Require TLS, and accept any certificate.
        Require,
        /// Require TLS and a trusted certificate, for any host.
        VerifyChain,
        /// Require TLS and a trusted certificate for this host.
        Verify,
    }

    pub struct SourceTables {
        pub links: Vec<DatabaseLink>,
        /// The columns as the compiler saw them. Any other columns stop the run.
        pub columns: Vec<TypedColumn>,
        pub inputs: Vec<Query>,
    }

    pub struct Query {
        /// How messages and the report name the query.
        pub label: String,
        /// A position among the links, from 0.
        pub link: usize,
        pub sql: String,
        /// The query's columns, if they differ from those of the source.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub columns: Option<Vec<TypedColumn>>,
        /// The table, as SQL, of which this query reads a range. All ranges are read as of one moment.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub range_of: Option<String>,
    }

    /// A table's name, with no quotes.
    pub struct TableName {
        pub schema: Option<String>,
        pub name: String,
    }

    pub struct DestinationTable {
        pub link: DatabaseLink,
        /// The tables to load: one for all the inputs, or one for each input.
        pub tables: Vec<TableName>,
        pub matching: Matching,
        /// For a collection, the types in which fields are stored. Empty: those of the records.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub fields: Vec<TypedColumn>,
        pub on_conflict: OnConflict,
        /// The columns that say whether a row is there already. Empty: the primary key.
        pub key: Vec<String>,
        /// A clash on any other unique key is no conflict, and rejects the row.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub conflicts_only_on_key: bool,
        /// The columns that get their default in place of null.
        pub defaulted: Defaulted,
        /// A 0 for a column with a counter asks for its next number, as null does.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub zero_takes_number: bool,
        /// How the table is created if it is missing.
        pub create: Option<Creation>,
        /// What the source table has, and the table that is created lacks.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub not_copied: Vec<String>,
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub on_new_column: OnNewColumn,
        /// Stop if the table has a column with no default that the records lack.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub needs_every_column: bool,
        /// Rows whose key is not among these are deleted first.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub delete_missing: Option<SourceKeys>,
        /// The load is committed in batches of this many rows.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub commit_every: Option<NonZeroUsize>,
        /// The source is read to its end before the load starts, since each would block the other.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub reads_first: bool,
        pub statements: Statements,
        /// The rows that the statements remove.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub removals: Vec<Removal>,
        /// How the load is recorded in the load log. Unset if the load first removes what an earlier one added.
        pub log: Option<LoadNote>,
    }

    /// What becomes of a column of the records that the table lacks.
    #[derive(Copy, Default)]
    pub enum OnNewColumn {
        #[default]
        Fail,
        /// The column is added to the table, and may hold null.
        Add,
        Ignore,
    }

    /// Every key that the source has.
    pub struct SourceKeys {
        /// The destination's columns that the queries give values for.
        pub key: Vec<String>,
        pub queries: SourceTables,
    }

    pub enum Creation {
        Statements(Vec<String>),
        /// Derive the table from the column names and types that the input turns out to have.
        FromRecords,
    }

    pub struct Removal {
        pub table: TableName,
        pub rows: RemovedRows,
        /// The statement, if it is Consign's own and not the job's SQL.
        pub clearing: Option<String>,
        /// The statement, if it clears a loaded table in a job that changes its role. The load fails if the role makes
        /// it mean another table.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub under_role: Option<String>,
    }

    pub enum RemovedRows {
        All,
        /// The rows that match this condition, such as `WHERE day = 1`.
        Matching(String),
        /// Some rows that cannot be named by a condition, such as those of a partition.
        Unknown,
    }

    /// Which of the table's columns each value of a record goes to.
    pub enum Matching {
        /// The column with the value's name. Values that have no names go by position.
        Names,
        /// The column at the value's position in the table.
        Position,
        Listed(Vec<String>),
    }

    /// What becomes of a row whose key already exists.
    pub enum OnConflict {
        Reject,
        /// The row is skipped, and counts as filtered.
        Skip,
        /// The row updates these columns. Empty: all the columns that are written.
        Update(Vec<String>),
        /// The old row is deleted first.
        Replace,
    }

    pub enum Defaulted {
        None,
        All,
        Listed(Vec<String>),
    }

    /// The SQL that runs around a load, in order.
    #[derive(Default)]
    pub struct Statements {
        /// Statements that cannot be rolled back. The whole source is read and converted before they run.
        pub before_transaction: Vec<String>,
        /// Statements that run before the `truncated` tables are emptied.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub before_truncate: Vec<String>,
        /// The loaded tables that the job truncates, on an engine where `TRUNCATE` would commit. They are emptied in a
        /// way that can be undone if a row is rejected.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub truncated: Vec<TableName>,
        pub before_rows: Vec<String>,
        pub after_rows: Vec<String>,
        pub after_commit: Vec<String>,
        /// The statements in the transaction whose effect outlasts a rollback. A dry run leaves them out.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub lasting: Vec<String>,
        /// The other tables that the statements in the transaction change.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub changed: Vec<TableName>,
        /// The statements before the rows may create the table, or change its columns.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub reshapes: bool,
        /// Session settings made by the statements do not apply to the rows, as if they ran on another connection.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub is_isolated: bool,
        /// Later statements may need the session state that `beforeTransaction` sets, so a new connection cannot go on.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub needs_session: bool,
    }

    /// How a load is recorded in the load log.
    pub struct LoadNote {
        /// The load is a repeat if the log has any of these ids. With none, each execution is a new load.
        pub ids: Vec<String>,
        /// The job's last statements may empty the table, so an empty one does not show that the load is new.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub may_end_empty: bool,
    }
}

impl DatabaseLink {
    /// The path of the database, if it is a file.
    pub fn file(&self) -> Option<&str> {
        self.database.as_deref().filter(|_| self.port == 0)
    }

    /// The database as messages name it, such as `mysql://shop`.
    pub fn locate(&self) -> String {
        match (&self.name, self.file()) {
            (Some(name), _) => format!("{}://{name}", self.engine),
            (None, Some(file)) => format!("{}://{file}", self.engine),
            (None, None) => {
                format!("{}://{}:{}/{}", self.engine, self.host, self.port, self.database.as_deref().unwrap_or(""))
            }
        }
    }
}

impl DestinationTable {
    /// The rows of one of its tables that the load removes first, with `Matching` as a bare test for another query.
    /// `Unknown` also if it removes none.
    pub fn cleared_rows(&self, table: &TableName) -> RemovedRows {
        let is_own = |other: &TableName| {
            other.name == table.name && other.schema.as_ref().zip(table.schema.as_ref()).is_none_or(|(a, b)| a == b)
        };
        let mut tests = Vec::new();
        for removal in self.removals.iter().filter(|removal| is_own(&removal.table) && self.log.is_none()) {
            match &removal.rows {
                RemovedRows::Matching(clause) if self.statements.before().any(|it| it.contains(clause)) => {
                    let Some(test) = bare_test(clause) else { return RemovedRows::Unknown };
                    tests.push(test);
                }
                RemovedRows::Matching(_) => {}
                rows => return rows.clone(),
            }
        }
        match tests[..] {
            [] => RemovedRows::Unknown,
            [only] => RemovedRows::Matching(only.into()),
            // The line break ends a comment.
            _ => RemovedRows::Matching(format!("({}\n)", tests.join("\n) OR ("))),
        }
    }
}

/// The test of a `DELETE`'s `WHERE` clause, unless more follows it or it needs the session's variables.
fn bare_test(clause: &str) -> Option<&str> {
    let (keyword, test) = clause.split_at_checked("where".len())?;
    let code: String = test.split('\'').step_by(2).collect::<Vec<_>>().join(" ").to_lowercase();
    let mut words = code.split(|it: char| !it.is_alphanumeric() && it != '_');
    let is_bare = !code.contains('@') && !words.any(|word| ["limit", "returning", "order"].contains(&word));
    (keyword.eq_ignore_ascii_case("where") && is_bare).then_some(test)
}

impl TableName {
    /// Parses `name` or `schema.name`, with no quotes.
    pub fn dotted(text: &str) -> Self {
        let (schema, name) = text.rsplit_once('.').map_or((None, text), |(schema, name)| (Some(schema.into()), name));
        Self { schema, name: name.into() }
    }

    /// Whether Consign keeps a table of this name for itself.
    pub fn is_reserved(name: &str) -> bool {
        [LOAD_LOG, COMMIT_LOG, "consign_files"].contains(&name) || name.starts_with(STAGING_PREFIX)
    }

    /// Another table in the same schema.
    pub fn beside(&self, name: &str) -> Self {
        Self { schema: self.schema.clone(), name: name.into() }
    }
}

impl Statements {
    pub fn before(&self) -> impl Iterator<Item = &String> {
        self.before_transaction.iter().chain(&self.before_truncate).chain(&self.before_rows)
    }

    pub fn is_empty(&self) -> bool {
        self.before().chain(&self.after_rows).chain(&self.after_commit).next().is_none() && self.truncated.is_empty()
    }
}

impl RemovedRows {
    /// The SQL after the table's name in a query that finds at least these rows.
    pub fn condition(&self) -> &str {
        if let Self::Matching(condition) = self { condition } else { "" }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{schema}.")?;
        }
        f.write_str(&self.name)
    }
}
