//! The table that says which adding loads have been committed.

use chrono::Utc;
use consign_manifest::{Counts, Engine, LOAD_LOG, TableName};

use crate::connection::Connection;
use crate::error::{Kind, Result};

/// One load's row in it.
#[derive(Clone)]
pub struct LoadLog {
    table: TableName,
    destination: String,
    run_id: String,
    job: String,
    /// Tells this execution from another of the same run.
    attempt: String,
}

pub enum Claim {
    /// The row is written, and other executions of the run wait for this transaction.
    Taken,
    /// This execution has committed already, though it did not hear so.
    Own,
    /// Another has, at this time.
    Other(String),
}

impl LoadLog {
    pub fn new(destination: &TableName, run_id: &str, job: &str, attempt: &str) -> Self {
        let [destination_name, run_id, job, attempt] = [&destination.name, run_id, job, attempt].map(String::from);
        Self { table: destination.beside(LOAD_LOG), destination: destination_name, run_id, job, attempt }
    }

    /// Makes the table at its first use. That commits on MySQL, so it comes before the transaction.
    pub fn prepare(&self, connection: &mut Connection) -> Result<()> {
        let time = if connection.engine == Engine::MySql { "datetime" } else { "timestamp" };
        connection.ensure_table(
            &self.table,
            &format!(
                "run_id varchar(64) NOT NULL PRIMARY KEY, attempt varchar(32) NOT NULL, job text, table_name text, \
                 loaded_at_utc {time}, records_read bigint, records_written bigint, records_filtered bigint, \
                 records_rejected bigint"
            ),
        )
    }

    /// Within the load's transaction. It waits for one that holds the same run, so its answer is final. `force` takes
    /// the row over from another execution.
    pub fn claim(&self, connection: &mut Connection, force: bool) -> Result<Claim> {
        let table = connection.engine.table(&self.table);
        let insert = format!("INSERT INTO {table} (run_id, attempt, job, table_name) VALUES (?, ?, ?, ?)");
        match connection.change(&insert, &[&self.run_id, &self.attempt, &self.job, &self.destination]) {
            Err(error) if error.kind == Kind::Refused => {}
            outcome => return outcome.map(|_| Claim::Taken),
        }
        let select = format!("SELECT attempt, CAST(loaded_at_utc AS char(19)) FROM {table} WHERE run_id = ?");
        // An update waits for a transaction that is taking the row over.
        match connection.change(&format!("UPDATE {table} SET job = job WHERE run_id = ?"), &[&self.run_id]) {
            Err(error) if error.kind != Kind::Denied => return Err(error),
            _ => {}
        }
        let found = match connection.ask(&select, &[&self.run_id]) {
            Err(error) if error.kind == Kind::Denied => {
                return Ok(Claim::Other("a time that this user may not read".into()));
            }
            found => found?,
        };
        match found.concat().as_slice() {
            [attempt, _] if *attempt == self.attempt => Ok(Claim::Own),
            [_, time] if !force => Ok(Claim::Other(format!("{time} UTC"))),
            _ => Ok(Claim::Taken),
        }
    }

    pub fn record(&self, connection: &mut Connection, counts: Counts) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET attempt = ?, loaded_at_utc = ?, records_read = ?, records_written = ?, \
             records_filtered = ?, records_rejected = ? WHERE run_id = ?",
            connection.engine.table(&self.table)
        );
        let now = Utc::now().format("%Y-%m-%d %H:%M:%S").to_string();
        let [read, written, filtered, rejected] =
            [counts.read, counts.written, counts.filtered, counts.rejected].map(|it| it.to_string());
        connection.change(&sql, &[&self.attempt, &now, &read, &written, &filtered, &rejected, &self.run_id]).map(drop)
    }
}
