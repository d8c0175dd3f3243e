//! A database and its connections, whatever the engine. Errors get the action and the database's name here.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use chrono::{DateTime, FixedOffset, Utc};
use consign_console as console;
use consign_manifest::text::nearest;
use consign_manifest::{
    DataType, DatabaseLink, DestinationTable, OnConflict, Outgoing, RemovedRows, TableName, TypedColumn,
};
use consign_storage::{Budget, Secrets};
use consign_value::Zone;

use crate::engine::Engine;
use crate::engines::engine;
use crate::error::{Error, Kind, Result, rejection_of};
use crate::rows::{self, Rows};
use crate::schema::{Column, Table, TableEntry};
use crate::search::Written;
use crate::session::{BrokenConstraint, Login, Session, Truncation};
use crate::target::Target;

/// A statement that takes longer is mentioned in the log.
const SLOW_STATEMENT: Duration = Duration::from_secs(10);
const NEAR: Duration = Duration::from_millis(4);

#[derive(Clone)]
pub struct Database(Login);

/// A wrapper around a [`Session`], with the same contract.
pub struct Connection {
    pub(crate) session: Box<dyn Session>,
    pub engine: &'static dyn Engine,
    place: String,
}

impl Database {
    /// Opens a database, and reads the link's secret now.
    pub fn open(
        link: &DatabaseLink,
        secrets: &Secrets,
        zone: Zone,
        logical_time: DateTime<FixedOffset>,
    ) -> Result<Self> {
        let password = secrets.reveal_optional(link.password.as_ref())?;
        Ok(Self(Login {
            link: link.clone(),
            password,
            zone,
            offset: *logical_time.offset(),
            writes: false,
            is_dry_run: false,
        }))
    }

    /// Opens a database for work in which no time is shown or read.
    pub fn open_in_any_zone(link: &DatabaseLink, secrets: &Secrets) -> Result<Self> {
        Self::open(link, secrets, Zone::default(), Zone::default().at(Utc::now()))
    }

    /// The same database, with writers that will commit nothing.
    pub fn for_dry_run(self) -> Self {
        Self(Login { is_dry_run: true, ..self.0 })
    }

    pub fn link(&self) -> &DatabaseLink {
        &self.0.link
    }

    /// Does `work` again, under the link's retry policy, while it fails with a transient error.
    pub fn retrying<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut budget = Budget::new(&self.link().retry);
        loop {
            match work() {
                Err(error) if error.kind == Kind::Transient && budget.back_off(&error) => {}
                outcome => return outcome,
            }
        }
    }

    pub fn reader(&self) -> Result<Connection> {
        Ok(self.readers(&[], 1)?.remove(0))
    }

    /// Opens from one to `count` connections that see the `ranged` tables as of one moment.
    pub fn readers(&self, ranged: &[&str], count: usize) -> Result<Vec<Connection>> {
        let engine = engine(self.link().engine);
        let sessions = match count.min(self.link().max_connections.unwrap_or(count)) {
            ..=1 => engine.connect(&self.0).map(|session| vec![session]),
            count => engine.readers(&self.0, ranged, count),
        };
        Ok(self.connected(sessions)?.into_iter().map(|session| self.wrap(session)).collect())
    }

    pub fn writer(&self) -> Result<Connection> {
        let session = engine(self.link().engine).connect(&Login { writes: true, ..self.0.clone() });
        Ok(self.wrap(self.connected(session)?))
    }

    fn connected<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.doing(format_args!("connect to {}", self.link().locate())))
    }

    fn wrap(&self, session: Box<dyn Session>) -> Connection {
        Connection { session, engine: engine(self.link().engine), place: self.link().locate() }
    }
}

impl Connection {
    /// Runs `work`, and words an error as "cannot `action`".
    pub(crate) fn doing<T>(
        &mut self,
        action: impl Display,
        work: impl FnOnce(&mut dyn Session) -> Result<T>,
    ) -> Result<T> {
        work(&mut *self.session).map_err(|error| error.doing(format_args!("{action} in {}", self.place)))
    }

    /// Like `doing`, for work that may wait for a lock.
    pub(crate) fn waiting<T>(
        &mut self,
        action: impl Display,
        work: impl FnOnce(&mut dyn Session) -> Result<T>,
    ) -> Result<T> {
        let message = format!("still waiting to {action} in {}. Another session may hold a lock", self.place);
        let (done, ended) = mpsc::channel::<()>();
        std::thread::spawn(move || {
            if ended.recv_timeout(SLOW_STATEMENT) == Err(RecvTimeoutError::Timeout) {
                console::info(message);
            }
        });
        let outcome = self.doing(action, work);
        drop(done);
        outcome
    }

    pub fn begin(&mut self) -> Result<()> {
        self.doing("start a transaction", |session| session.begin())
    }

    pub fn commit(&mut self) -> Result<()> {
        self.waiting("commit", |session| session.commit())
    }

    pub fn roll_back(&mut self) -> Result<()> {
        self.doing("roll back", |session| session.roll_back())
    }

    pub fn execute(&mut self, statement: &str) -> Result<()> {
        self.waiting(format_args!("run `{statement}`"), |session| session.execute(statement))
    }

    /// The columns of a query. `label` is what messages call it.
    pub fn describe(&mut self, query: &str, label: &str) -> Result<Vec<TypedColumn>> {
        self.waiting(format_args!("read {label}"), |session| match session.describe(query) {
            Ok(columns) if columns.is_empty() => {
                Err(Error::new(Kind::Invalid, "it is not a query, or it calls a procedure"))
            }
            // No row has been looked at, so the bad value is in the query itself.
            Err(error) if error.kind == Kind::Rejected => Err(Error { kind: Kind::Invalid, ..error }),
            outcome => outcome,
        })
    }

    pub fn read(&mut self, query: &str, label: &str, row: &mut dyn FnMut(&[u8]) -> bool) -> Result<()> {
        self.doing(format_args!("read {label}"), |session| session.stream(query, row))
    }

    /// The cells of a query's first row, as text.
    pub fn first_row(&mut self, query: &str, label: &str) -> Result<Vec<Option<String>>> {
        let columns = self.session.describe(query).unwrap_or_default();
        let text = |(position, cell): (usize, Option<Cow<[u8]>>)| {
            let cell = cell?;
            let is_tagged = columns.get(position).is_some_and(|column| column.data_type == DataType::Untyped);
            Some(String::from_utf8_lossy(if is_tagged { rows::untag(&cell).1 } else { &cell }).into())
        };
        let mut first = None;
        self.read(query, label, &mut |row| {
            first.get_or_insert_with(|| rows::cells(row).enumerate().map(text).collect());
            true
        })?;
        Ok(first.unwrap_or_default())
    }

    /// As [`Session::respell`], with `None` for each value that is not valid.
    pub fn respell(&mut self, table: &TableName, column: &Column, values: &[String]) -> Result<Vec<Option<String>>> {
        let outcome =
            self.doing(format_args!("check values for {table}"), |session| session.respell(table, column, values));
        match rejection_of(outcome)? {
            Ok(spellings) => Ok(spellings.into_iter().map(Some).collect()),
            Err(_) if values.len() <= 1 => Ok(vec![None; values.len()]),
            Err(_) => {
                let (first, second) = values.split_at(values.len() / 2);
                Ok([self.respell(table, column, first)?, self.respell(table, column, second)?].concat())
            }
        }
    }

    pub fn server(&mut self) -> Result<(String, Option<String>)> {
        self.doing("ask for the version", |session| session.server())
    }

    /// How long the server takes to answer, or zero if it is near.
    pub fn round_trip(&mut self) -> Duration {
        let mut least = Duration::MAX;
        // One slow answer may be a busy machine's.
        for _ in 0..2 {
            let started = Instant::now();
            let is_answered = self.session.ask("SELECT 'here'", &[]).is_ok();
            least = least.min(started.elapsed());
            if !is_answered || least < NEAR {
                return Duration::ZERO;
            }
        }
        least
    }

    pub fn knows_zone(&self) -> bool {
        self.session.knows_zone()
    }

    /// A table's definition. `None` if there is no such table.
    pub fn table(&mut self, name: &TableName) -> Result<Option<Table>> {
        self.waiting(format_args!("look at the table {name}"), |session| session.table(name))
    }

    pub fn existing_table(&mut self, name: &TableName) -> Result<Table> {
        self.table(name)?.ok_or_else(|| self.no_table(name))
    }

    /// Matches a load to one of its tables, as [`Target::new`] does.
    pub fn target(
        &mut self,
        load: &DestinationTable,
        name: &TableName,
        mut table: Table,
        records: &[Outgoing],
        takes_numbers: bool,
    ) -> Result<Target> {
        // A key of another type would match no document, and double them all.
        if let Some(field_for) =
            table.field_for.filter(|_| table.columns.is_empty() && load.cleared_rows(name) != RemovedRows::All)
        {
            for field in load.key.iter().cloned().chain(table.primary_key().to_vec()) {
                let stored =
                    self.doing(format_args!("look at {name}"), |session| session.stored_field(name, &field))?;
                table.columns.extend(stored.map(field_for));
            }
        }
        let target = Target::new(load, name, table, records, takes_numbers)?;
        if self.engine.facts().names_conflict_key
            && matches!(target.on_conflict, OnConflict::Update(_))
            && target.key.is_none()
        {
            let problem = format!("the table {name} has no primary key to update rows by. Name a unique `key`");
            return Err(Error::new(Kind::Invalid, problem));
        }
        Ok(target)
    }

    pub fn tables(&mut self, schema: Option<&str>) -> Result<Vec<TableEntry>> {
        self.doing("list the tables", |session| session.tables(schema))
    }

    pub fn no_table(&mut self, table: &TableName) -> Error {
        let hint = self.table_hint(table);
        Error::new(Kind::NoTable, format!("there is no table `{table}` in {}{hint}", self.place))
    }

    /// A "did you mean" for the message about a missing table. It is empty if no name is near.
    pub fn table_hint(&mut self, table: &TableName) -> String {
        let tables = self.tables(table.schema.as_deref()).unwrap_or_default();
        match nearest(&table.name, tables.iter().map(|entry| entry.name.as_str())) {
            Some(near) if self.engine.syntax().folds_names && near.contains(char::is_uppercase) => {
                format!("; did you mean `{near}`? In SQL that name needs quotes: {}", self.engine.syntax().quote(near))
            }
            Some(near) => format!("; did you mean `{near}`?"),
            None => String::new(),
        }
    }

    pub fn lock_for_load(&mut self, table: &TableName) -> Result<()> {
        self.waiting(format_args!("lock {table} for the load"), |session| session.lock_for_load(table))
    }

    pub fn staged(&mut self, table: &TableName) -> Result<Option<TableName>> {
        self.doing(format_args!("write to {table}"), |session| session.staged(table))
    }

    pub fn last_step(&mut self, table: &TableName) -> Result<Option<&'static str>> {
        let own = self.doing(format_args!("look at the table {table}"), |session| session.last_step(table))?;
        Ok(own.or(self.engine.facts().staging))
    }

    pub fn clear(&mut self, table: &TableName, statement: &str) -> Result<()> {
        self.waiting(format_args!("run `{statement}`"), |session| session.clear(table, statement))
    }

    pub fn truncation(&mut self, name: &TableName, table: &Table) -> Result<Truncation> {
        self.doing(format_args!("look at the table {name}"), |session| session.truncation(name, table))
    }

    pub fn empty(&mut self, table: &TableName) -> Result<()> {
        self.waiting(format_args!("empty {table}"), |session| session.empty(table))
    }

    pub fn reset_counter(&mut self, table: &TableName) -> Result<()> {
        self.doing(format_args!("reset the counter of {table}"), |session| session.reset_counter(table))
    }

    pub fn restore_settings(&mut self) -> Result<()> {
        self.doing("restore the settings", |session| session.restore_settings())
    }

    pub fn open_load(&mut self, targets: &[Target], immediate: &[String]) -> Result<()> {
        self.doing("start the load", |session| session.open(targets, immediate))
    }

    pub fn write(&mut self, name: &TableName, target: usize, rows: Rows, most_rejected: u64) -> Result<Written> {
        self.waiting(format_args!("write to {name}"), |session| session.write(target, rows, most_rejected))
    }

    pub fn close_load(&mut self, moves_counters: bool) -> Result<()> {
        self.doing("end the load", |session| session.close(moves_counters))
    }

    pub fn check_constraints(&mut self) -> Result<Option<BrokenConstraint>> {
        self.doing("check the deferred constraints", |session| session.check_constraints())
    }
}
