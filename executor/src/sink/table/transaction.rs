//! One attempt at a load, on one connection, from its claim in the log to its commit.

use consign_console as console;
use consign_database::{Claim, Connection, Database, Inserter, Kind, LoadLog, Target, create_table};
use consign_ledger::table::LedgerTable;
use consign_ledger::{Admission, Ledger};
use consign_manifest::{DestinationTable, Exit, FileReport, LOAD_LOG, Outgoing, TableName, Work};

use super::block::Block;
use crate::error::{Error, Result};
use crate::observe::{Phase, RejectNote, limit};
use crate::sink::Setting;
use crate::value::Reason;

/// The number under which refusals are logged, which is no part's.
const REFUSALS: usize = usize::MAX;

pub struct Transaction<'a> {
    setting: &'a Setting<'a>,
    load: &'a DestinationTable,
    pub connection: Connection,
    /// Unset if the load is not noted.
    pub log: Option<LoadLog>,
    /// With each table's entry in the report.
    inserters: Vec<(Inserter, FileReport)>,
    refused: u64,
    /// A feed's, locked since it was read.
    ledger: Option<(LedgerTable, Ledger)>,
}

impl<'a> Transaction<'a> {
    pub fn connect(setting: &'a Setting, load: &'a DestinationTable, database: &Database) -> Result<Self> {
        Ok(Self {
            setting,
            load,
            connection: database.writer()?,
            log: None,
            inserters: Vec::new(),
            refused: 0,
            ledger: None,
        })
    }

    /// Starts the transaction. Returns whether this execution turns out to have committed already. `is_in_doubt`: it
    /// may have, so the log must answer.
    pub fn begin(&mut self, log: Option<&LoadLog>, is_in_doubt: bool) -> Result<bool> {
        let is_dry = self.setting.options.dry_run;
        if let Some(plan) = self.setting.manifest.ledger() {
            let table = LedgerTable::new(&self.load.tables[0], &plan.name);
            let ledger = if is_dry { table.read(&mut self.connection)? } else { table.begin(&mut self.connection)? };
            is_dry.then(|| self.connection.begin()).transpose()?;
            let (_, ledger) = self.ledger.insert((table, ledger));
            return match ledger.admit(plan, &self.setting.transfer.to_string(), self.setting.manifest.source.files()) {
                Admission::New => Ok(false),
                Admission::Loaded => Ok(true),
                Admission::Overtaken(what) => Err(Error::overtaken(&what)),
            };
        }
        let prepared = log.map(|log| if is_dry { Ok(log) } else { log.prepare(&mut self.connection).map(|()| log) });
        self.connection.begin()?;
        let force = self.setting.options.force;
        match prepared.map(|log| log.and_then(|log| log.claim(&mut self.connection, force))) {
            None => {}
            Some(Ok(Claim::Taken)) => self.log = log.cloned(),
            Some(Ok(Claim::Own)) => return Ok(true),
            Some(Ok(Claim::Other(_))) if self.setting.manifest.source.mended().is_some() => return Ok(true),
            Some(Err(error)) if is_dry && error.kind == Kind::NoTable => {}
            Some(Ok(Claim::Other(time))) => {
                let table = &self.load.tables[0];
                let message = format!(
                    "this run was loaded into {table} at {time}, so its rows would be doubled. --force loads it again"
                );
                return Err(Error::Failed(Exit::Conflict, message));
            }
            Some(Err(error)) if is_in_doubt || error.kind == Kind::Transient => return Err(error.into()),
            Some(Err(error)) => without_log(&error),
        }
        Ok(false)
    }

    /// Runs statements, and makes any missing table before and after them if the job says so.
    pub fn prepare(&mut self, statements: &[String], columns: &[Outgoing]) -> Result<()> {
        self.create(columns)?;
        statements.iter().try_for_each(|statement| self.connection.execute(statement))?;
        if statements.is_empty() { Ok(()) } else { self.create(columns) }
    }

    fn create(&mut self, columns: &[Outgoing]) -> Result<()> {
        for table in self.load.tables.iter().filter(|_| self.load.create) {
            if self.connection.shape(table)?.is_none() {
                let statement = create_table(self.load, table, columns, &self.setting.manifest.source)?;
                console::info(&statement);
                self.connection.execute(&statement)?;
            }
        }
        Ok(())
    }

    pub fn target(&mut self, table: &TableName, columns: &[Outgoing]) -> Result<Target> {
        let shape = self.connection.shape(table)?.ok_or_else(|| self.connection.no_table(table))?;
        Ok(Target::new(self.load, table, shape, columns)?)
    }

    /// Runs the statements that come before the rows. Returns the first table, whose columns all the others have.
    pub fn open_tables(&mut self, columns: &[Outgoing], checks_each_row: bool) -> Result<Target> {
        self.prepare(&self.load.statements.before_rows, columns)?;
        self.connection.configure(true)?;
        if checks_each_row {
            self.connection.check_constraints()?;
        }
        let targets = self.load.tables.iter().map(|table| self.target(table, columns)).collect::<Result<Vec<_>>>()?;
        for target in &targets {
            if target.columns != targets[0].columns {
                return Err(Error::invalid(format!(
                    "the tables {} and {} have other columns or types",
                    targets[0].table, target.table
                )));
            }
            target.doubt().into_iter().for_each(console::warn_sparingly);
            let output = FileReport { path: target.table.to_string(), bytes: 0, records: 0 };
            self.inserters.push((Inserter::new(target.clone()), output));
        }
        if targets.iter().any(|target| !target.shape.has_transactions) {
            self.setting.tally.enter(Phase::Filling);
        }
        Ok(targets[0].clone())
    }

    pub fn write(&mut self, block: &Block) -> Result<()> {
        let (inserter, output) = &mut self.inserters[block.table];
        let inserted = inserter.insert(&mut self.connection, &block.rows, &block.ends)?;
        output.bytes += block.rows.len() as u64;
        output.records += (block.ends.len() - inserted.refused.len()) as u64 - inserted.skipped;
        self.setting.tally.amend(0, inserted.skipped);
        let reject = |(row, error): (_, consign_database::Error)| {
            block.reject(row, Reason { column: error.column, text: error.message })
        };
        self.reject(&inserted.refused.into_iter().map(reject).collect::<Vec<_>>())
    }

    /// Takes back records that were counted as written.
    pub fn reject(&mut self, rejects: &[(RejectNote, Vec<u8>)]) -> Result<()> {
        let totals = self.setting.tally.amend(rejects.len() as u64, 0);
        self.setting.tally.explain_more(REFUSALS, rejects.iter().map(|(note, _)| note));
        self.setting.rejects.log(REFUSALS, self.refused, rejects)?;
        self.refused += rejects.len() as u64;
        match &self.setting.manifest.work {
            Work::Records(records) if !self.setting.options.dry_run => {
                limit::check_so_far(&records.error_limit, totals)
            }
            _ => Ok(()),
        }
    }

    /// Everything between the rows and the commit. Returns each table's entry in the report.
    pub fn close_tables(&mut self) -> Result<Vec<FileReport>> {
        self.load.statements.after_rows.iter().try_for_each(|statement| self.connection.execute(statement))?;
        let Setting { manifest, transfer, .. } = self.setting;
        if let Some(((table, ledger), plan)) =
            self.ledger.as_mut().zip(manifest.ledger()).filter(|_| !self.setting.options.dry_run)
        {
            let changed =
                ledger.record(plan, &transfer.to_string(), manifest.source.files(), self.setting.has_rejects());
            table.write(&mut self.connection, ledger, &changed)?;
        }
        match self.log.as_ref().map(|log| log.record(&mut self.connection, self.setting.tally.totals())) {
            // The row is there, only without its counts.
            Some(Err(error)) if error.kind != Kind::Denied => return Err(error.into()),
            _ => {}
        }
        Ok(self.inserters.iter().map(|(_, output)| output.clone()).collect())
    }
}

pub fn without_log(reason: &dyn std::fmt::Display) {
    console::warn_sparingly(format!(
        "this load is not noted in {LOAD_LOG}, so a retry would add its rows again: {reason}"
    ));
}
