//! The sink that commits a load.

use std::sync::Mutex;

use consign_console as console;
use consign_database::rows::Rows;
use consign_database::{Kind, Target, Truncation};
use consign_manifest::{DestinationTable, Exit, FieldList, Outgoing, Records, Report, RunFacts, TableName};

use super::batch_lock::BatchLock;
use super::block::{BlockWriter, RowBlock, Spool, block_bytes};
use super::courier::{self, Courier};
use super::load::Load;
use super::repeat::LogIds;
use super::transaction::Transaction;
use crate::encode::Encoder;
use crate::error::{Error, Result};
use crate::notice::Notices;
use crate::observe::{Done, Phase, limit};
use crate::parallel::lock;
use crate::publish::Receipt;
use crate::sink::{Attempt, Execution, Part, PartWriter, Sink, Start};

pub struct TableSink<'a> {
    load: Load<'a>,
    /// A commit whose reply was lost.
    unconfirmed: Option<(LogIds, AfterCommit)>,
    /// The ledger or the load log has just shown that there is nothing to do.
    is_loaded: bool,
    has_looked_again: bool,
}

/// The work that follows a commit.
struct AfterCommit {
    report: Report,
    /// The tables whose counters must be set back, as `TRUNCATE` would have.
    stale_counters: Vec<TableName>,
    statements: Vec<String>,
}

struct TableAttempt<'s> {
    load: &'s Load<'s>,
    unconfirmed: &'s mut Option<(LogIds, AfterCommit)>,
    route: Mutex<RowRoute<'s>>,
    /// The table, while its rows are watched for one that asks an auto-increment counter for a number.
    watched: Option<Target>,
    has_truncated: bool,
    block_bytes: usize,
    /// What `stage` has made for the `writer` of its part.
    courier: Mutex<Option<Courier>>,
    /// A second connection that holds the tables' locks while statements commit.
    lock_holder: Mutex<Option<Transaction<'s>>>,
    _batch_lock: Option<BatchLock>,
}

/// Where the rows go.
enum RowRoute<'s> {
    Direct(Box<Transaction<'s>>),
    Spooled(Box<Spooled>),
    /// The spooled rows are being loaded.
    Replaying,
}

struct Spooled {
    spool: Spool,
    columns: Vec<Outgoing>,
    /// The table that the rows were written for. `None` if it was not known, so that values keep their own types.
    target: Option<Target>,
}

impl<'a> TableSink<'a> {
    pub fn open(execution: &'a Execution, plan: &'a DestinationTable) -> Result<Self> {
        Ok(Self { load: Load::open(execution, plan)?, unconfirmed: None, is_loaded: false, has_looked_again: false })
    }
}

impl Sink for TableSink<'_> {
    fn start(&mut self) -> Result<Start<'_>> {
        let load = &self.load;
        let Execution { manifest, tally, .. } = load.execution;
        if manifest.source.input_count() == 0 {
            // The last load's rejects stay: their source may be gone.
            return Ok(Start::Done(Done::new("nothing to load", Report::default())));
        }
        let batch_lock = load.plan.commit_every.map(|_| BatchLock::take(load)).transpose()?;
        let mut transaction = Transaction::connect(load, Vec::new())?;
        // The lock finishes a commit that was left, which the ledger and the log must show.
        if transaction.connection.engine.facts().staging.is_some() {
            transaction.lock_tables()?;
        }
        let mut has_committed = self.is_loaded || transaction.is_in_ledger()?;
        if let Some((log_ids, _)) = &self.unconfirmed {
            has_committed = has_committed || load.guard.has_committed(&mut transaction.connection, log_ids)?;
        }
        if let Some((_, after_commit)) = self.unconfirmed.take()
            && has_committed
        {
            return after_commit.finish(load, transaction).map(Start::Done);
        }
        tally.start_over();
        if has_committed {
            return Ok(Start::Done(Done::loaded_already()));
        }
        let is_prepared = load.retry_state().is_prepared || tally.phase() == Phase::Prepared;
        if tally.phase() != Phase::LoadingInBatches {
            tally.enter(if is_prepared { Phase::Prepared } else { Phase::Loading });
        }
        let attempt = TableAttempt {
            block_bytes: block_bytes(transaction.connection.round_trip()),
            load,
            unconfirmed: &mut self.unconfirmed,
            route: Mutex::new(RowRoute::Direct(transaction.into())),
            watched: None,
            courier: Mutex::default(),
            has_truncated: false,
            lock_holder: Mutex::default(),
            _batch_lock: batch_lock,
        };
        Ok(Start::Attempt { attempt: Box::new(attempt), missing: load.parts(), finished: Vec::new() })
    }

    fn after_failure(&mut self, error: Error) -> Error {
        let is_feed = self.load.execution.manifest.ledger().is_some();
        let has_lost_session = self.load.retry_state().is_prepared && self.load.plan.statements.needs_session;
        match error {
            Error::AlreadyLoaded => self.is_loaded = true,
            // An input may be gone because another run has loaded it, which the next attempt finds.
            _ if error.exit() == Exit::NotReady && is_feed && !self.has_looked_again => self.has_looked_again = true,
            // The session state that the first statements set is gone with their connection, and they cannot be run
            // again.
            _ if has_lost_session
                && self.unconfirmed.is_none()
                && (error.is_transient() || matches!(error, Error::StartOver)) =>
            {
                return Error::new(Exit::Storage, error.to_string());
            }
            error => return error,
        }
        Error::StartOver
    }
}

impl<'s> TableAttempt<'s> {
    fn route(&mut self) -> &mut RowRoute<'s> {
        self.route.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn accept(&self, block: &RowBlock) -> Result<()> {
        if self.watched.as_ref().is_some_and(|target| target.first_takes_number(Rows::new(&block.rows, &block.ends))) {
            self.load.retry_state().takes_numbers = true;
            return Err(Error::StartOver);
        }
        match &mut *lock(&self.route) {
            RowRoute::Direct(transaction) => transaction.write(block),
            RowRoute::Spooled(spooled) => spooled.spool.keep(block).map_err(Error::temporary_file),
            RowRoute::Replaying => unreachable!("every part has been written"),
        }
    }

    /// Starts a transaction, once no other load has the tables locked.
    fn begin(&self, transaction: &mut Transaction) -> Result<()> {
        transaction.prepare_state()?;
        transaction.connection.begin()?;
        self.lock_tables(transaction)?;
        transaction.claim()
    }

    fn lock_tables(&self, transaction: &mut Transaction) -> Result<()> {
        if lock(&self.lock_holder).is_none() { transaction.lock_tables() } else { Ok(()) }
    }

    /// Does what cannot be rolled back, and then loads the spooled rows.
    fn load_spooled(&mut self, spooled: &mut Spooled) -> Result<Transaction<'s>> {
        let load = self.load;
        let Execution { manifest, tally, .. } = load.execution;
        let statements = load.statements();
        let mut transaction = Transaction::connect(load, spooled.columns.clone())?;
        transaction.check_emptying()?;
        // A lock may end with a transaction, and these statements commit, so another connection holds it.
        if !statements.before_transaction.is_empty() && !transaction.connection.engine.facts().readers_block_writers {
            let mut holder = Transaction::connect(load, Vec::new())?;
            holder.connection.begin()?;
            holder.lock_tables()?;
            *lock(&self.lock_holder) = Some(holder);
        }
        if !load.retry_state().is_prepared {
            transaction.create()?;
            if !statements.before_transaction.is_empty() {
                tally.enter(Phase::Prepared);
                transaction.execute_all(&statements.before_transaction)?;
                transaction.create()?;
                load.retry_state().is_prepared = true;
            }
        }
        if transaction.connection.engine.commits(&["alter", "table"]) {
            transaction.define()?;
        }
        let truncation = transaction.truncation()?;
        if matches!(truncation, Truncation::Unguarded(_)) {
            self.lock_tables(&mut transaction)?;
        } else {
            self.begin(&mut transaction)?;
            transaction.empty_truncated()?;
            replay(load, &mut transaction, spooled)?;
            if truncation == Truncation::Delete {
                return Ok(transaction);
            }
            transaction.check_emptying()?;
            manifest.records().map_or(Ok(()), |records| limit::check_total(&records.error_limit, tally.totals()))?;
            transaction.verify()?;
            transaction.roll_back_trial()?;
        }
        tally.enter(Phase::Prepared);
        let syntax = transaction.connection.engine.syntax();
        let truncates: Vec<_> =
            statements.truncated.iter().map(|table| format!("TRUNCATE TABLE {}", syntax.table(table))).collect();
        transaction.execute_all(&[statements.before_truncate, truncates].concat())?;
        self.has_truncated = true;
        self.begin(&mut transaction)?;
        replay(load, &mut transaction, spooled).map(|()| transaction)
    }
}

fn replay(load: &Load, transaction: &mut Transaction, spooled: &mut Spooled) -> Result<()> {
    let target = transaction.start_rows()?;
    if spooled.target.as_ref().is_some_and(|earlier| !earlier.has_columns_of(&target)) {
        return Err(Error::stale(Exit::Conflict, format_args!("the columns of {} changed meanwhile", target.name)));
    }
    let writer = load.row_writer(&target, &spooled.columns)?;
    let mut notices = Notices::default();
    for block in spooled.spool.blocks().map_err(Error::temporary_file)? {
        let mut block = block.map_err(Error::temporary_file)?;
        if spooled.target.is_none() {
            let rejects;
            (block, rejects) = block.encode_with(&writer, load.execution, &mut notices);
            transaction.reject(rejects)?;
        }
        if !block.ends.is_empty() {
            transaction.write(&block)?;
        }
    }
    notices.warnings().for_each(console::warn_sparingly);
    Ok(())
}

impl Attempt for TableAttempt<'_> {
    fn open(&mut self, records: &Records, fields: &FieldList) -> Result<Encoder> {
        let load = self.load;
        let columns = records.outgoing(fields);
        let mut route = lock(&self.route);
        let RowRoute::Direct(transaction) = &mut *route else { unreachable!("an attempt is opened once") };
        transaction.columns = columns.clone();
        self.begin(transaction)?;
        load.execution.start_over()?;
        let must_wait = load.plan.reads_first
            || transaction.has_irreversible_steps()?
            || transaction.truncation()? != Truncation::Delete;
        let is_watched = transaction.relies_on_given_counters();
        let target = if must_wait {
            let may_change = load.plan.statements.reshapes || transaction.adds_columns()?;
            let target = transaction.present_target()?.filter(|_| !may_change);
            let spool = Spool::new().map_err(Error::temporary_file)?;
            *route = RowRoute::Spooled(Spooled { spool, columns: columns.clone(), target: target.clone() }.into());
            target
        } else {
            transaction.empty_truncated()?;
            Some(transaction.start_rows()?)
        };
        self.watched = target.clone().filter(|_| is_watched);
        load.encoder(target.as_ref(), &columns)
    }

    fn stage(&self, make: &mut dyn FnMut() -> Result<Receipt>) -> Result<Receipt> {
        courier::run(
            |block| self.accept(block),
            |courier| {
                *lock(&self.courier) = Some(courier);
                let receipt = make();
                lock(&self.courier).take();
                receipt
            },
        )
    }

    fn writer<'a>(&'a self, part: &Part, _: &'a Encoder) -> Result<Box<dyn PartWriter + 'a>> {
        let mut courier = lock(&self.courier).take().expect("a part is written within `stage`");
        Ok(Box::new(BlockWriter::new(part, self.block_bytes, move |block| courier.swap(block))))
    }

    fn takes_processor(&self) -> bool {
        true
    }

    fn complete(&mut self) -> Result<()> {
        let mut transaction = match std::mem::replace(self.route(), RowRoute::Replaying) {
            RowRoute::Direct(transaction) => transaction,
            RowRoute::Spooled(mut spooled) => self.load_spooled(&mut spooled)?.into(),
            RowRoute::Replaying => unreachable!("an attempt is completed once"),
        };
        if self.load.execution.tally.phase() == Phase::Loading {
            transaction.check_emptying()?;
        }
        *self.route() = RowRoute::Direct(transaction);
        Ok(())
    }

    fn commit(self: Box<Self>, receipts: Vec<Receipt>, report: Report) -> Result<Done> {
        let Self { load, unconfirmed, route, has_truncated, lock_holder: _lock_holder, _batch_lock, .. } = *self;
        let Execution { manifest, flags, tally, .. } = load.execution;
        let Ok(RowRoute::Direct(mut transaction)) = route.into_inner() else {
            unreachable!("the rows have been loaded")
        };
        // Later statements may change the rows on purpose. With none, deferred triggers get to run first.
        if !load.statements().after_rows.is_empty() {
            transaction.verify()?;
        }
        let statements = transaction.end_rows(true)?;
        transaction.verify()?;
        transaction.record(&receipts)?;
        let mut stale_counters = Vec::new();
        if !has_truncated {
            for name in &load.plan.statements.truncated {
                if transaction.table(name)?.is_some_and(|table| table.has_counter()) {
                    stale_counters.push(name.clone());
                }
            }
        }
        let after_commit =
            AfterCommit { report: Report { outputs: transaction.outputs(), ..report }, stale_counters, statements };
        let is_logged = !transaction.log_ids.is_empty() || manifest.ledger().is_some();
        let is_safe =
            load.plan.log.as_ref().is_none_or(|note| {
                transaction.is_upsert_by_key() || (is_logged && !note.ids.is_empty() && !flags.force)
            });
        let before = tally.phase();
        tally.enter(Phase::Committing { is_safe });
        match transaction.connection.commit() {
            Ok(()) => after_commit.finish(load, *transaction),
            Err(error) if error.kind != Kind::Transient => {
                tally.enter(if error.has_run_statements { Phase::Prepared } else { before });
                Err(error.into())
            }
            Err(error) if is_logged && before != Phase::LoadingWithoutTransaction => {
                *unconfirmed = Some((transaction.log_ids, after_commit));
                Err(error.into())
            }
            Err(error) => Err(Error::new(Exit::Storage, error.message)),
        }
    }
}

impl AfterCommit {
    fn finish(self, load: &Load, mut transaction: Transaction) -> Result<Done> {
        let report = Report { run: RunFacts { published: true, ..self.report.run }, ..self.report };
        load.execution.tally.enter(Phase::Committed);
        load.execution.tally.publish(&report);
        for table in &self.stale_counters {
            if let Err(error) = transaction.connection.reset_counter(table) {
                console::warn(&format!("the counter of {table} goes on from where it was: {error}"));
            }
        }
        transaction.execute_all(&self.statements)?;
        let tables: Vec<_> = report.outputs.iter().map(|output| output.path.as_str()).collect();
        Ok(Done { outcome: format!("loaded {}", tables.join(", ")), report })
    }
}
