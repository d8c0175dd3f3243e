//! One connection, and the settings that it starts with.

use std::collections::HashMap;

use chrono::FixedOffset;
use consign_value::Zone;
use mysql_common::packets::Column;

use super::errors::TOO_MANY_STATEMENTS;
use super::protocol::{Client, Listener, Parameter, Sent, Statement, binary_row, text_row};
use crate::error::{Error, Kind, Result, if_possible};
use crate::session::{Login, in_session};

/// The setting that the text of rows depends on.
pub const NAMES: &str = "SET NAMES utf8mb4";

// A slow source or destination must not look to the server like a client that has gone.
const LIMITS: &str = "net_read_timeout = 86400, net_write_timeout = 86400, wait_timeout = 86400, \
                      sql_select_limit = 9223372036854775807, group_concat_max_len = 1073741824";

const FACTS: &str = "SELECT CAST(@@max_allowed_packet AS char), @@time_zone, \
                     CAST(TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW()) AS char), \
                     @@character_set_client, @@character_set_results, @@sql_mode, \
                     CAST(CONNECTION_ID() AS char)";

pub struct Link {
    pub client: Client,
    prepared: HashMap<String, Statement>,
    /// No proxy that reads the protocol stands before the server.
    pub is_direct: bool,
    /// A pipeline has turned `autocommit` off, until the transaction ends.
    pub has_pipelined: bool,
    /// The session's offset now.
    pub offset: FixedOffset,
    /// The session's zone, unless it has that offset all year. The server's own is taken to be the job's.
    pub changing_zone: Option<Zone>,
    pub knows_zone: bool,
    /// The transaction had changed a table without transactions before the rows, so every rollback warns of that.
    pub warns_at_rollback: bool,
}

impl Link {
    pub fn open(login: &Login) -> Result<Self> {
        let mut link = Self {
            client: login.with_tls(|with_tls| Client::connect(login, with_tls))?,
            prepared: HashMap::new(),
            is_direct: false,
            has_pipelined: false,
            offset: login.offset,
            changing_zone: None,
            knows_zone: true,
            warns_at_rollback: false,
        };
        link.run(&format!("{NAMES}, time_zone = '{}', {LIMITS}", login.offset))?;
        if let Zone::Named(region) = login.zone {
            link.knows_zone = if_possible(link.run(&format!("SET time_zone = '{}'", region.name)))?.is_some();
        }
        // Unlike a read-only transaction, a read-only session also stops `TRUNCATE`. TiDB has neither.
        if !login.writes {
            if_possible(link.run("SET SESSION TRANSACTION READ ONLY"))?;
        }
        for statement in &login.link.session {
            link.run(statement).map_err(|error| in_session(statement, error))?;
        }
        link.learn_settings(login)?;
        if login.writes {
            link.run("SET autocommit = 1")?;
        } else {
            link.start_reading()?;
        }
        Ok(link)
    }

    fn learn_settings(&mut self, login: &Login) -> Result<()> {
        let [packet, zone, seconds, client, results, mode, id] = &self.texts(FACTS, &[])?.concat()[..] else {
            return Err(Error::new(Kind::Failed, "the server does not give its settings"));
        };
        if let Some(other) = [client, results].into_iter().find(|set| !set.is_empty() && !set.starts_with("utf8")) {
            return Err(Login::unusable_setting("the character set", other));
        } else if client != "utf8mb4" || results != "utf8mb4" {
            self.run(NAMES)?;
        }
        if mode.contains("EMPTY_STRING_IS_NULL") {
            self.run("SET sql_mode = REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', '')")?;
        }
        self.client.largest_packet = packet.parse().unwrap_or(usize::MAX);
        self.is_direct = *id == self.client.greeted_as.to_string();
        self.offset = seconds.parse().ok().and_then(FixedOffset::east_opt).unwrap_or(login.offset);
        self.changing_zone = if zone.starts_with(['+', '-']) { None } else { Some(zone.parse().unwrap_or(login.zone)) };
        self.knows_zone |= *zone != login.offset.to_string();
        Ok(())
    }

    fn start_reading(&mut self) -> Result<()> {
        self.run("COMMIT; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT")
    }

    pub fn run(&mut self, statements: &str) -> Result<()> {
        self.client.query(statements, &mut ()).map(drop)
    }

    /// The rows of a query as text, with null as the empty text.
    pub fn texts(&mut self, query: &str, values: &[&str]) -> Result<Vec<Vec<String>>> {
        let rows = if values.is_empty() {
            self.cells(query)?
        } else {
            let mut texts = Texts { is_binary: true, rows: Vec::new() };
            self.run_once(query, &parameters(values), &mut texts)?;
            texts.rows
        };
        Ok(rows.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()).collect())
    }

    pub fn cells(&mut self, query: &str) -> Result<Vec<Vec<Option<String>>>> {
        let mut texts = Texts { is_binary: false, rows: Vec::new() };
        self.client.query(query, &mut texts).map(|_| texts.rows)
    }

    /// Runs a statement with placeholders, and returns how many rows it changed.
    pub fn run_once(&mut self, sql: &str, values: &[Parameter], listener: &mut impl Listener) -> Result<u64> {
        let statement = self.prepare(sql)?;
        let outcome = self.client.start(&statement, values).and_then(|()| self.client.finish(listener));
        self.client.close(statement).ok();
        outcome
    }

    /// Prepares a statement for `start`, unless that was done before. If the server has no room, the others are closed.
    pub fn keep_prepared(&mut self, sql: &str) -> Result<()> {
        if self.is_prepared(sql) {
            return Ok(());
        }
        let statement = self.prepare(sql)?;
        self.prepared.insert(sql.into(), statement);
        Ok(())
    }

    pub fn is_prepared(&self, sql: &str) -> bool {
        self.prepared.contains_key(sql)
    }

    fn prepare(&mut self, sql: &str) -> Result<Statement> {
        match self.client.prepare(sql) {
            Err(error) if error.code == TOO_MANY_STATEMENTS => {
                self.prepared.drain().try_for_each(|(_, statement)| self.client.close(statement))?;
                self.client.prepare(sql)
            }
            outcome => outcome,
        }
    }

    /// Sends a statement that is kept prepared, and leaves its reply to the client's `finish`.
    pub fn start(&mut self, sql: &str, values: &[Parameter]) -> Result<()> {
        self.client.start(&self.prepared[sql], values)
    }

    /// The code and the text of each warning that the server has kept of the last statement.
    pub fn warnings(&mut self) -> Result<Vec<(u16, String)>> {
        let warning = |row: Vec<String>| Some((row.get(1)?.parse().ok()?, row.into_iter().nth(2)?));
        Ok(self.texts("SHOW WARNINGS", &[])?.into_iter().filter_map(warning).collect())
    }
}

pub fn parameters<'a>(values: &[&'a str]) -> Vec<Parameter<'a>> {
    values.iter().map(|value| Parameter::Text(value.as_bytes().into())).collect()
}

/// Gathers the rows of a small query. In a binary row, a value that is not text counts as null.
struct Texts {
    is_binary: bool,
    rows: Vec<Vec<Option<String>>>,
}

impl Listener for Texts {
    fn row(&mut self, columns: &[Column], row: &[u8]) -> Option<()> {
        let mut values = Vec::new();
        if self.is_binary {
            binary_row(row, columns, |_, sent| {
                values.push(if let Sent::Bytes(text) = sent { Some(text) } else { None })
            })?;
        } else {
            values = text_row(row).filter(|values| values.len() == columns.len())?;
        }
        self.rows.push(values.into_iter().map(|value| Some(String::from_utf8_lossy(value?).into())).collect());
        Some(())
    }
}

/// The server shares no snapshot, so writers wait while the readers start. There is only one reader if they cannot be
/// made to wait, or not within a second.
pub fn readers(login: &Login, ranged: &[&str], count: usize) -> Result<Vec<Link>> {
    let mut readers = vec![Link::open(login)?];
    if ranged.is_empty() {
        readers.extend((1..count).map_while(|_| Link::open(login).ok()));
        return Ok(readers);
    }
    // One more connection holds the lock.
    let count = login.link.max_connections.map_or(count, |most| count.min(most - 1));
    if count <= 1 {
        return Ok(readers);
    }
    let Ok(mut guard) = Link::open(login) else { return Ok(readers) };
    readers.extend((1..count).map_while(|_| Link::open(login).ok()));
    let locks: Vec<_> = ranged.iter().map(|table| format!("{table} READ")).collect();
    if guard.run(&format!("COMMIT; SET lock_wait_timeout = 1; LOCK TABLES {}", locks.join(", "))).is_err() {
        readers.truncate(1);
        return Ok(readers);
    }
    readers.iter_mut().try_for_each(Link::start_reading)?;
    // This fails if the lock was lost meanwhile.
    guard.run("UNLOCK TABLES").map(|()| readers)
}
