//! A dry run into a table: the load, rolled back. If it could not be rolled back, the rows are checked but not sent.

use std::sync::Mutex;

use consign_console as console;
use consign_database::Truncation;
use consign_manifest::{DestinationTable, FieldList, Records, Report};

use super::block::{BlockWriter, block_bytes};
use super::load::Load;
use super::transaction::Transaction;
use crate::encode::Encoder;
use crate::error::{Error, Result};
use crate::observe::Done;
use crate::parallel::lock;
use crate::publish::Receipt;
use crate::sink::{Attempt, Execution, Part, PartWriter, Sink, Start};

pub struct DryRun<'a> {
    load: Load<'a>,
    is_loaded: bool,
}

struct DryRunAttempt<'s> {
    load: &'s Load<'s>,
    transaction: Mutex<Transaction<'s>>,
    sends_rows: bool,
}

impl<'a> DryRun<'a> {
    pub fn open(execution: &'a Execution, plan: &'a DestinationTable) -> Result<Self> {
        let load = Load::open(execution, plan)?;
        let is_undone = |statement: &String| !plan.statements.lasting.contains(statement);
        load.retry_state().statements.before_rows.retain(is_undone);
        load.retry_state().statements.after_rows.retain(is_undone);
        Ok(Self { load, is_loaded: false })
    }
}

impl Sink for DryRun<'_> {
    fn start(&mut self) -> Result<Start<'_>> {
        let load = &self.load;
        load.execution.tally.start_over();
        if load.execution.manifest.source.input_count() == 0 {
            return Ok(Start::Done(Done::new("nothing to load", Report::default())));
        } else if self.is_loaded {
            return Ok(Start::Done(Done::loaded_already()));
        }
        let attempt =
            DryRunAttempt { load, transaction: Mutex::new(Transaction::connect(load, Vec::new())?), sends_rows: false };
        Ok(Start::Attempt { attempt: Box::new(attempt), missing: load.parts(), finished: Vec::new() })
    }

    fn after_failure(&mut self, error: Error) -> Error {
        self.is_loaded = matches!(error, Error::AlreadyLoaded);
        if self.is_loaded { Error::StartOver } else { error }
    }
}

impl Attempt for DryRunAttempt<'_> {
    fn open(&mut self, records: &Records, fields: &FieldList) -> Result<Encoder> {
        let load = self.load;
        let transaction = &mut *lock(&self.transaction);
        transaction.columns = records.outgoing(fields);
        transaction.find_log_ids()?;
        transaction.connection.begin()?;
        transaction.claim()?;
        load.execution.start_over()?;
        self.sends_rows =
            !transaction.has_irreversible_steps()? && !matches!(transaction.truncation()?, Truncation::Unguarded(_));
        let target = if self.sends_rows {
            transaction.empty_truncated()?;
            Some(transaction.start_rows()?)
        } else {
            transaction.present_target()?.filter(|_| !load.plan.statements.reshapes)
        };
        load.encoder(target.as_ref(), &transaction.columns)
    }

    fn writer<'a>(&'a self, part: &Part, _: &'a Encoder) -> Result<Box<dyn PartWriter + 'a>> {
        Ok(Box::new(BlockWriter::new(part, block_bytes(Default::default()), |block| {
            if self.sends_rows {
                lock(&self.transaction).write(&block)?;
            }
            Ok(block)
        })))
    }

    fn complete(&mut self) -> Result<()> {
        lock(&self.transaction).check_emptying()
    }

    fn commit(self: Box<Self>, _: Vec<Receipt>, report: Report) -> Result<Done> {
        if !self.sends_rows {
            console::warn(
                "this load cannot be rolled back, so the dry run sent no rows, and the database may yet reject some",
            );
            return Ok(Done::new("a dry run, so nothing was written", report));
        }
        lock(&self.transaction).end_rows(false)?;
        Ok(Done::new("a dry run, so the load was rolled back", report))
    }
}
