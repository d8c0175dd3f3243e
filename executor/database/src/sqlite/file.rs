//! An open database file.

use consign_value::Zone;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};

use crate::error::{Error, Kind, Result};
use crate::session::{Login, in_session};
use crate::target::Target;

pub struct SqliteSession {
    pub connection: Connection,
    pub writers: Vec<Writer>,
    pub zone: Zone,
    /// The `DELETE` statements that the job has run. Those before the rows are checked once the tables are known.
    pub deletes: Vec<String>,
}

pub struct Writer {
    pub target: Target,
    /// `OR ABORT` overrules the table's own `ON CONFLICT`, but also that of its triggers, so it is used only if needed.
    pub verb: &'static str,
    /// How many rows lacked their parent before the load, if the table has a deferred foreign key.
    pub orphans: Option<usize>,
}

impl SqliteSession {
    pub fn open(login: &Login) -> Result<Self> {
        let path = Path::new(login.link.database.as_deref().unwrap_or_default());
        if !login.writes && !path.exists() {
            return Err(Error::new(Kind::NoTable, format!("there is no file {}", path.display())));
        }
        let path = if login.is_dry_run && !path.exists() { Path::new(":memory:") } else { path };
        // A reader may have to undo what a killed writer left, so it does not open the file read-only.
        let makes = if login.writes { OpenFlags::SQLITE_OPEN_CREATE } else { OpenFlags::empty() };
        let connection = Connection::open_with_flags(
            path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | makes,
        );
        let connection = connection.map_err(classify)?;
        let mut session = Self { connection, writers: Vec::new(), zone: login.zone, deletes: Vec::new() };
        if login.writes && !login.is_dry_run {
            lock_until_exit(path)
                .map_err(|error| Error::new(Kind::Failed, format!("cannot lock the file: {error}")))?;
        }
        session
            .connection
            .busy_timeout(Duration::from_millis(login.link.timeout_millis.min(i32::MAX as u64)))
            .map_err(classify)?;
        // A misspelt name in double quotes would otherwise be taken for a string.
        session
            .connection
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)
            .map_err(classify)?;
        session.run(if login.writes { "PRAGMA foreign_keys = ON" } else { "PRAGMA query_only = ON" })?;
        for statement in &login.link.session {
            session.run_for_job(statement).map_err(|error| in_session(statement, error))?;
        }
        if !login.writes {
            session.run("BEGIN")?;
        }
        Ok(session)
    }

    pub fn run(&self, statement: &str) -> Result<()> {
        let mut statement = self.connection.prepare(statement).map_err(classify)?;
        let mut rows = statement.raw_query();
        while rows.next().map_err(classify)?.is_some() {}
        Ok(())
    }

    /// Runs a job's statement. A job that was written for a server may have `TRUNCATE`, and settings that mean nothing
    /// here.
    pub fn run_for_job(&mut self, statement: &str) -> Result<()> {
        let (verb, rest) = first_word(statement);
        if verb == "delete" || (verb == "with" && statement.to_ascii_lowercase().contains("delete")) {
            self.writers.iter().try_for_each(|writer| self.check_delete(statement, &writer.target))?;
            self.deletes.push(statement.into());
        }
        match verb.as_str() {
            "set" => Ok(()),
            "truncate" => self.truncate(rest),
            _ => self.run(statement),
        }
    }

    pub fn texts(&self, query: &str, values: &[&str]) -> Result<Vec<Vec<String>>> {
        let mut statement = self.connection.prepare_cached(query).map_err(classify)?;
        let text = |value: ValueRef| match value {
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            ValueRef::Integer(number) => number.to_string(),
            _ => String::new(),
        };
        let width = statement.column_count();
        let rows = statement
            .query_map(params_from_iter(values), |row| (0..width).map(|at| row.get_ref(at).map(text)).collect());
        rows.and_then(Iterator::collect).map_err(classify)
    }
}

/// Makes loads take turns even where their statements commit. The file is never closed, since that would also free the
/// locks that SQLite holds on it.
fn lock_until_exit(path: &Path) -> io::Result<()> {
    static LOCKED: Mutex<Vec<(PathBuf, File)>> = Mutex::new(Vec::new());
    let mut locked = LOCKED.lock().unwrap_or_else(PoisonError::into_inner);
    let path = path.canonicalize()?;
    if locked.iter().all(|(other, _)| *other != path) {
        let file = File::open(&path)?;
        if file.try_lock().is_err() {
            consign_console::info(format!("waiting for another load of {} to end", path.display()));
            file.lock()?;
        }
        locked.push((path, file));
    }
    Ok(())
}

/// The first word in lower case, and what follows it.
fn first_word(text: &str) -> (String, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word.to_ascii_lowercase(), rest.trim_start())
}

pub fn classify(error: rusqlite::Error) -> Error {
    let message = match &error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    };
    let kind = match error.sqlite_error_code() {
        _ if message.starts_with("no such table") => Kind::NoTable,
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => Kind::Rejected,
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Kind::Transient,
        Some(ErrorCode::PermissionDenied | ErrorCode::ReadOnly | ErrorCode::CannotOpen) => Kind::Denied,
        Some(ErrorCode::Unknown) | None => Kind::Invalid,
        Some(_) => Kind::Failed,
    };
    Error::new(kind, message)
}
