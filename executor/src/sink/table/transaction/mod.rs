//! The steps of a load on one connection, from its claim in the log to its commit.

mod claim;
mod rows;
mod tables;

use std::collections::HashMap;

use consign_database::{Connection, Table, Target};
use consign_ledger::Ledger;
use consign_ledger::table::LedgerTable;
use consign_manifest::{FileReport, Outgoing, TableName};

use super::load::Load;
use super::repeat::LogIds;
use crate::compare::TableComparison;
use crate::error::Result;

pub struct Transaction<'a> {
    load: &'a Load<'a>,
    pub connection: Connection,
    /// The columns of the records. Empty until they are known, and if each record has its own.
    pub columns: Vec<Outgoing>,
    /// The table definitions that this connection has read since the last statement that could change them.
    tables: HashMap<String, Option<Table>>,
    pub log_ids: LogIds,
    /// The tables that the removals under a role have turned out to mean.
    cleared: Vec<TableName>,
    /// The tables being loaded, each with its entry in the report. Empty until the rows start.
    targets: Vec<(Target, FileReport)>,
    rejected: u64,
    skipped: u64,
    /// The rows that were sent since the last commit.
    uncommitted: usize,
    /// A feed's ledger, which has been locked since it was read.
    ledger: Option<(LedgerTable, Ledger)>,
    /// With `--verify`, the rows that the server has taken.
    comparison: Option<TableComparison>,
}

impl<'a> Transaction<'a> {
    pub fn connect(load: &'a Load<'a>, columns: Vec<Outgoing>) -> Result<Self> {
        Ok(Self {
            load,
            connection: load.database.writer()?,
            columns,
            tables: HashMap::new(),
            log_ids: LogIds::new(),
            cleared: Vec::new(),
            targets: Vec::new(),
            rejected: 0,
            skipped: 0,
            uncommitted: 0,
            ledger: None,
            comparison: None,
        })
    }

    pub fn execute(&mut self, statement: &str) -> consign_database::Result<()> {
        let plan = self.load.plan;
        if plan.statements.reshapes {
            self.tables.clear();
        }
        for removal in plan.removals.iter().filter(|removal| removal.under_role.as_deref() == Some(statement)) {
            // A table that is not there yet has no schema.
            self.cleared.extend(Some(self.connection.in_full(&removal.table)?).filter(|it| it.schema.is_some()));
        }
        match plan.removals.iter().find(|removal| removal.clearing.as_deref() == Some(statement)) {
            Some(removal) => self.connection.clear(&removal.table, statement),
            None => self.connection.execute(statement),
        }
    }

    pub fn execute_all(&mut self, statements: &[String]) -> Result<()> {
        Ok(statements.iter().try_for_each(|statement| self.execute(statement))?)
    }

    /// Empties the tables that the job truncates, in a way that can be rolled back.
    pub fn empty_truncated(&mut self) -> Result<()> {
        let statements = self.load.statements();
        self.execute_all(&statements.before_truncate)?;
        Ok(statements.truncated.iter().try_for_each(|table| self.connection.empty(table))?)
    }
}
