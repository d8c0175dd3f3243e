//! What an engine's connection does. Each trait's comment is its contract.

use chrono::FixedOffset;
use consign_manifest::{DatabaseLink, TableName, TlsMode, TypedColumn};
use consign_value::Zone;

use crate::error::{Error, Kind, Result};
use crate::rows::Rows;
use crate::schema::{Column, Reference, Table, TableEntry};
use crate::search::Written;
use crate::target::Target;

#[derive(Clone)]
pub struct Login {
    pub link: DatabaseLink,
    pub password: Option<String>,
    /// The zone that the job's SQL is run in, unless the link's `session` sets another.
    pub zone: Zone,
    /// That zone's offset at the logical time, for a server that does not know it by name.
    pub offset: FixedOffset,
    /// Whether the session may write. If not, it refuses every change.
    pub writes: bool,
    /// Nothing will be committed, so a database that is missing must not be made.
    pub is_dry_run: bool,
}

/// One connection, on which the link's `session` statements have run.
///
/// A session that only reads is in one transaction from its start, and sees every table as of one moment. One that writes
/// starts in none. A failed call has changed nothing and leaves the transaction usable, except for `execute`, and for
/// any error of the kind `Transient`. Dropping a session rolls back what was not committed, and frees its locks.
pub trait Session: Catalog + Load + Send {
    fn begin(&mut self) -> Result<()>;

    /// After an error of the kind `Transient`, the commit may or may not have happened.
    fn commit(&mut self) -> Result<()>;

    fn roll_back(&mut self) -> Result<()>;

    /// Runs one statement. Outside a transaction, it is committed when this returns.
    fn execute(&mut self, statement: &str) -> Result<()>;

    /// The rows of a small query, whose columns must all be text. Null is empty. Each `?` stands for one of `values`,
    /// unless there are none.
    fn ask(&mut self, query: &str, values: &[&str]) -> Result<Vec<Vec<String>>>;

    /// Runs a statement with such `values` in the transaction, and returns how many rows it changed.
    fn change(&mut self, statement: &str, values: &[&str]) -> Result<u64>;

    /// The columns of a query, which is not run.
    fn describe(&mut self, query: &str) -> Result<Vec<TypedColumn>>;

    /// Hands over every row of a query in the spelling of [`rows`](crate::rows), in flat memory. It fails if the server
    /// has cut the result or a value. Once `row` has returned false, the session is of no further use.
    fn stream(&mut self, query: &str, row: &mut dyn FnMut(&[u8]) -> bool) -> Result<()>;

    /// Each value as a column that `is_respelled` would give it back. An error of the kind `Rejected` if one is not valid.
    fn respell(&mut self, table: &TableName, column: &Column, values: &[String]) -> Result<Vec<String>>;

    /// The server's version, and the cipher of this connection if it has TLS.
    fn server(&mut self) -> Result<(String, Option<String>)>;

    /// Consign's own tables, if the engine does not keep them with `ask` and `change`.
    fn state(&mut self) -> Option<&mut dyn State> {
        None
    }

    /// False if the job's SQL runs at one offset, since the server does not know the job's zone.
    fn knows_zone(&self) -> bool {
        true
    }
}

/// What a database holds, as far as this user may see it. Nothing here changes anything.
pub trait Catalog {
    /// `None` if there is no such table or view.
    fn table(&mut self, name: &TableName) -> Result<Option<Table>>;

    /// The tables in this schema, or those that a name without a schema finds. Each is listed once.
    fn tables(&mut self, schema: Option<&str>) -> Result<Vec<TableEntry>>;

    /// The schema in which this session finds a name that has none, if a session can choose that.
    fn schema_of(&mut self, _name: &TableName) -> Result<Option<String>> {
        Ok(None)
    }

    /// The foreign keys that refer to rows of this table or view.
    fn references(&mut self, name: &TableName) -> Result<Vec<Reference>>;

    /// The materialized views that get the rows added to this table, and keep them when the table is cleared. Each comes
    /// with the table that stores its rows, which may be the view itself.
    fn views(&mut self, _name: &TableName) -> Result<Vec<(TableName, TableName)>> {
        Ok(Vec::new())
    }

    /// Whether a query has a row. It fails if rows may be hidden from this user.
    fn has_row(&mut self, query: &str) -> Result<bool>;

    /// For a collection: a field as its documents have it, if they agree on its type.
    fn stored_field(&mut self, _name: &TableName, _field: &str) -> Result<Option<TypedColumn>> {
        Ok(None)
    }
}

/// The steps of a load, in their order: `lock_for_load`, `begin`, the job's first statements with `clear` and `empty`,
/// `open`, any number of `write`s, `close`, the job's last statements, `check_constraints`, `commit`, `reset_counter`.
///
/// Nobody else sees any of it before `commit`, and without that the tables stay as they were. Consign's own [`State`]
/// commits with the rows. The only exceptions are those that [`Table`] declares, and the last step of an engine that
/// stages its loads.
pub trait Load {
    /// Waits until no other load has locked this table, and keeps the lock until the commit at least. It may be called
    /// before `begin` or just after it.
    fn lock_for_load(&mut self, table: &TableName) -> Result<()>;

    /// Runs Consign's own `DELETE`. It must not cascade to a table that `references` does not list.
    fn clear(&mut self, table: &TableName, statement: &str) -> Result<()>;

    /// How the job's `TRUNCATE` is carried out. This and the next two are called only where `TRUNCATE` commits.
    fn truncation(&mut self, _name: &TableName, _table: &Table) -> Result<Truncation> {
        Ok(Truncation::Delete)
    }

    /// Does what `TRUNCATE` does to the rows, but in the transaction.
    fn empty(&mut self, _table: &TableName) -> Result<()> {
        Err(Error::new(Kind::Invalid, "this engine runs `TRUNCATE` as it is"))
    }

    fn reset_counter(&mut self, _table: &TableName) -> Result<()> {
        Ok(())
    }

    /// Undoes what the job's statements have set, as if they had run on another connection.
    fn restore_settings(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes the settings that the rows rely on, over any that the job has made. `immediate` are the deferred constraints
    /// that are checked with each row.
    fn open(&mut self, targets: &[Target], immediate: &[String]) -> Result<()>;

    /// Writes to one of the targets. The outcome is that of writing the rows one by one, and a rejected row leaves no
    /// trace. Once more than `most_rejected` are found it may leave the rest unwritten, and the load must not commit.
    fn write(&mut self, target: usize, rows: Rows, most_rejected: u64) -> Result<Written>;

    /// Ends the rows. With `moves_counters`, each auto-increment counter is moved past the loaded keys.
    fn close(&mut self, moves_counters: bool) -> Result<()>;

    /// Where the rows that were written to `table` can be read before the commit, if not in the table itself.
    fn staged(&mut self, _table: &TableName) -> Result<Option<TableName>> {
        Ok(None)
    }

    /// How the staged rows would reach this table, in words for the plan.
    fn last_step(&mut self, _table: &TableName) -> Result<Option<&'static str>> {
        Ok(None)
    }

    /// Checks now what the commit would otherwise check.
    fn check_constraints(&mut self) -> Result<Option<BrokenConstraint>> {
        Ok(None)
    }
}

pub struct BrokenConstraint {
    pub error: Error,
    /// The constraint's name for `immediate`, if checking it with each row would reject only the rows at fault.
    pub traceable: Option<String>,
}

/// How a table is emptied for a job's `TRUNCATE`, where that would commit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truncation {
    /// `empty` has the same effect, unless rows take numbers from a counter.
    Delete,
    /// `empty` would differ, so the load is first tried and rolled back. `TRUNCATE` runs once that has succeeded.
    AfterTrial,
    /// Not even a trial is possible, for this reason.
    Unguarded(&'static str),
}

/// A column of one of Consign's own tables, and a value for it.
pub type Field<'a> = (&'a str, &'a str);

/// Consign's own tables: the load log and the ledger. Changes belong to the load's transaction.
pub trait State {
    /// Makes the table, unless it is there or another run makes it first. It is called outside a transaction.
    fn ensure(&mut self, name: &TableName, table: &Table) -> Result<()>;

    /// These `columns` of the rows that match. A missing table is an error of the kind `NoTable`.
    fn find(&mut self, name: &TableName, columns: &[&str], matching: &[Field]) -> Result<Vec<Vec<String>>>;

    /// Inserts a row. False if its key is taken. It waits for a transaction that holds the key, so the answer is final.
    fn insert(&mut self, name: &TableName, row: &[Field]) -> Result<bool>;

    /// Updates rows. It waits for a transaction that holds them, and then holds them itself.
    fn update(&mut self, name: &TableName, values: &[Field], matching: &[Field]) -> Result<()>;

    fn delete(&mut self, name: &TableName, matching: &[Field]) -> Result<()>;
}

impl Login {
    /// Calls `connect` with whether to use TLS, and again without if that fails and the link only prefers it.
    pub(crate) fn with_tls<T>(&self, connect: impl Fn(bool) -> Result<T>) -> Result<T> {
        match connect(self.link.tls != TlsMode::Disable) {
            Err(error) if error.kind == Kind::Tls && self.link.tls == TlsMode::Prefer => connect(false),
            outcome => outcome,
        }
    }

    pub(crate) fn timed_out(&self) -> Error {
        Error::new(Kind::Transient, format!("the server did not answer within {} ms", self.link.timeout_millis))
    }

    /// The error for a `session` statement that changes a setting which Consign relies on.
    pub(crate) fn unusable_setting(name: &str, value: &str) -> Error {
        let problem =
            format!("`session` sets {name} to {value}, which would change the values that Consign reads and writes");
        Error::new(Kind::Invalid, format!("{problem}. Remove that statement, and convert in the query"))
    }
}

/// The error for a statement of the link's `session`.
pub(crate) fn in_session(statement: &str, error: Error) -> Error {
    error.doing(format_args!("run `{statement}`"))
}
