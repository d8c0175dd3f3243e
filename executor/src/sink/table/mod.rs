//! A table, loaded in one transaction. If something must be done that cannot be rolled back, the rows first wait in a
//! temporary file, until the whole source has been read within the error limit.

mod block;
mod transaction;

use std::sync::Mutex;

use consign_console as console;
use consign_database::{Database, Kind, LoadLog, Target};
use consign_manifest::{DestinationTable, Engine, Exit, FieldList, LoadId, Outgoing, Records, Report, Statements};
use consign_storage::Secrets;

use self::block::{Block, Spool};
use self::transaction::{Transaction, without_log};
use super::{Begun, Part, PartWriter, RecordSink, Setting, Stretch};
use crate::encode::{Chunk, Encoder, RowWriter};
use crate::error::{Error, Result};
use crate::notice::Notices;
use crate::observe::{Done, Phase};
use crate::parallel::lock;
use crate::publish::{Receipt, StagedFile};
use crate::value::{Arena, packed};

pub struct Table<'a> {
    setting: &'a Setting<'a>,
    load: &'a DestinationTable,
    database: Database,
    log: Option<LoadLog>,
    state: Mutex<State<'a>>,
}

#[derive(Default)]
struct State<'a> {
    transaction: Option<Transaction<'a>>,
    waiting: Option<Waiting>,
    /// The statements that cannot be rolled back have run, and a retry leaves them out.
    is_prepared: bool,
    /// A deferred constraint has failed, which names no row.
    checks_each_row: bool,
    has_looked_again: bool,
    /// That of a commit whose reply was lost.
    unconfirmed: Option<Report>,
}

struct Waiting {
    spool: Spool,
    columns: Vec<Outgoing>,
    /// What the rows were fitted to. Unset: the table was not known, and they are only packed.
    fitted: Option<Target>,
}

impl<'a> Table<'a> {
    pub fn open(setting: &'a Setting, load: &'a DestinationTable) -> Result<Self> {
        let Setting { manifest, options, tally, .. } = setting;
        tally.enter(Phase::Loading);
        let attempt = format!("{:016x}", fastrand::u64(..) ^ u64::from(std::process::id()) << 32);
        let id = load.log.as_ref().map(|id| match id {
            LoadId::Run => &manifest.run_id,
            LoadId::Inputs(hash) => hash,
            LoadId::Fresh => &attempt,
        });
        if id.is_some() && options.no_load_log {
            without_log(&"--no-load-log is given");
        }
        if load.log == Some(LoadId::Fresh) {
            console::warn(
                "this load has no logical time, so a retry will add its rows again. Give it one with --bizdate",
            );
        }
        let log =
            id.filter(|_| !options.no_load_log).map(|id| LoadLog::new(&load.tables[0], id, &manifest.name, &attempt));
        let database = Database::open(&load.link, &Secrets::default(), manifest.zone, manifest.logical_time)?;
        Ok(Self { setting, load, database, log, state: Mutex::default() })
    }

    fn row_writer(&self, target: &Target) -> Result<RowWriter> {
        RowWriter::new(target, self.setting.manifest.zone, *self.setting.manifest.logical_time.offset())
    }

    fn must_wait(&self, transaction: &mut Transaction) -> Result<bool> {
        let mut must_wait = !self.load.statements.before_transaction.is_empty();
        for table in self.load.tables.iter().filter(|_| self.load.link.engine == Engine::MySql) {
            must_wait |= transaction.connection.shape(table)?.map_or(self.load.create, |shape| !shape.has_transactions);
        }
        Ok(must_wait)
    }

    fn accept(&self, block: &Block) -> Result<()> {
        match &mut *lock(&self.state) {
            _ if block.ends.is_empty() => Ok(()),
            State { waiting: Some(waiting), .. } => waiting.spool.keep(block).map_err(Error::temporary_file),
            State { transaction, .. } => transaction.as_mut().expect("the load has begun").write(block),
        }
    }

    /// Loads the rows that have waited, on a new connection.
    fn load_waiting(&self, state: &mut State<'a>, Waiting { spool, columns, fitted }: Waiting) -> Result<()> {
        let mut transaction = Transaction::connect(self.setting, self.load, &self.database)?;
        if !state.is_prepared {
            if self.load.create || !self.load.statements.before_transaction.is_empty() {
                self.setting.tally.enter(Phase::Prepared);
            }
            transaction.prepare(&self.load.statements.before_transaction, &columns)?;
            state.is_prepared = true;
        }
        if transaction.begin(self.log.as_ref(), false)? {
            return Err(Error::AlreadyLoaded);
        }
        let target = transaction.open_tables(&columns, state.checks_each_row)?;
        if fitted.as_ref().is_some_and(|fitted| fitted.columns != target.columns) {
            return Err(Error::Failed(
                Exit::Conflict,
                format!("the columns of {} changed meanwhile. Run the job again", target.table),
            ));
        }
        let (writer, mut notices) = (self.row_writer(&target)?, Notices::default());
        for block in spool.blocks().map_err(Error::temporary_file)? {
            let mut block = block.map_err(Error::temporary_file)?;
            if fitted.is_none() {
                block = fit(&block, &writer, &mut transaction, &mut notices)?;
            }
            if !block.ends.is_empty() {
                transaction.write(&block)?;
            }
        }
        notices.warnings().for_each(|warning| console::warn(&warning));
        state.transaction = Some(transaction);
        Ok(())
    }

    fn finish(&self, mut transaction: Transaction, report: Report) -> Result<Done> {
        let report = Report { run: consign_manifest::RunFacts { published: true, ..report.run }, ..report };
        self.setting.tally.enter(Phase::Committed);
        self.setting.tally.publish(&report);
        self.load.statements.after_commit.iter().try_for_each(|statement| transaction.connection.execute(statement))?;
        let tables: Vec<_> = report.outputs.iter().map(|output| output.path.as_str()).collect();
        Ok(Done { outcome: format!("loaded {}", tables.join(", ")), report })
    }
}

/// From packed values to the rows of a table that is now known.
fn fit(packed_rows: &Block, writer: &RowWriter, transaction: &mut Transaction, notices: &mut Notices) -> Result<Block> {
    let (mut block, mut rejects) = (Block { table: packed_rows.table, ..Block::default() }, Vec::new());
    for row in 0..packed_rows.ends.len() {
        let (arena, start) = (Arena::default(), block.rows.len());
        let (file, line) = (packed_rows.file(row), packed_rows.origins.lines[row]);
        if let Err(refusal) =
            writer.write(&packed::read(packed_rows.row(row)).collect::<Vec<_>>(), &arena, &mut block.rows)
        {
            block.rows.truncate(start);
            rejects.push(packed_rows.reject(row, *refusal.0));
            continue;
        }
        for (notice, example) in arena.take_firsts() {
            let mut own = Notices::default();
            own.add(notice, arena.count(notice), 0, example);
            notices.absorb(own.placed(file, line));
        }
        if block.files.last().is_none_or(|(_, last)| last != file) {
            block.files.push((block.ends.len(), file.into()));
        }
        block.rows.push(b'\n');
        block.ends.push(block.rows.len());
        block.origins.push(line, |out| out.extend_from_slice(packed_rows.origins.text(row)));
    }
    transaction.reject(&rejects).map(|()| block)
}

impl RecordSink for Table<'_> {
    fn begin(&mut self) -> Result<Begun> {
        let (Setting { manifest, tally, .. }, mut state) = (self.setting, lock(&self.state));
        if manifest.source.pieces() == 0 {
            // The last load's rejects stay: their source may be gone.
            return Ok(Begun::Done(Done::new("nothing to load", Report::default())));
        }
        let mut transaction = Transaction::connect(self.setting, self.load, &self.database)?;
        let has_committed = transaction.begin(self.log.as_ref(), state.unconfirmed.is_some())?;
        if let Some(report) = state.unconfirmed.take().filter(|_| has_committed) {
            drop(transaction);
            return self
                .finish(Transaction::connect(self.setting, self.load, &self.database)?, report)
                .map(Begun::Done);
        }
        if has_committed {
            self.setting.tally.start_over();
            return Ok(Begun::Done(Done::new("loaded already", Report::default())));
        }
        tally.enter(if state.is_prepared { Phase::Prepared } else { Phase::Loading });
        self.setting.start_over()?;
        state.transaction = Some(transaction);
        let parts = match self.load.tables.len() {
            1 => vec![Part::whole(manifest, None)],
            count => (0..count).map(|number| Part::new(manifest, number, number..number + 1, None)).collect(),
        };
        Ok(Begun::Parts { missing: parts, finished: Vec::new() })
    }

    fn encoder(&self, records: &Records, fields: &FieldList) -> Result<Encoder> {
        let (state, columns) = (&mut *lock(&self.state), records.outgoing(fields));
        let mut transaction = state.transaction.take().expect("the load has begun");
        let fitted = if self.must_wait(&mut transaction)? {
            let first = &self.load.tables[0];
            let is_missing = self.load.create && transaction.connection.shape(first)?.is_none();
            let is_known = !is_missing && !Statements::reshapes(self.load.statements.before());
            let fitted = is_known.then(|| transaction.target(first, &columns)).transpose()?;
            state.waiting =
                Some(Waiting { spool: Spool::new().map_err(Error::temporary_file)?, columns, fitted: fitted.clone() });
            fitted
        } else {
            Some(state.transaction.insert(transaction).open_tables(&columns, state.checks_each_row)?)
        };
        Ok(Encoder::for_table(fitted.map(|target| self.row_writer(&target)).transpose()?))
    }

    fn writer<'a>(&'a self, part: &Part, _: &'a Encoder) -> Result<Box<dyn PartWriter + 'a>> {
        Ok(Box::new(Rows { table: self, block: Block { table: part.number, ..Block::default() } }))
    }

    fn complete(&self) -> Result<()> {
        let state = &mut *lock(&self.state);
        let waiting = state.waiting.take().filter(|_| !self.setting.options.dry_run);
        waiting.map_or(Ok(()), |waiting| self.load_waiting(state, waiting))
    }

    fn commit(&self, _: Vec<Receipt>, report: Report) -> Result<Option<Done>> {
        let state = &mut *lock(&self.state);
        let Some(mut transaction) = state.transaction.take() else {
            console::warn(
                "this load cannot be rolled back, so the dry run sent no rows, and the database may yet refuse some",
            );
            return Ok(Some(Done::new("a dry run, so nothing was written", report)));
        };
        let report = Report { outputs: transaction.close_tables()?, ..report };
        match transaction.connection.check_constraints() {
            Err(error) if error.kind == Kind::Refused && !std::mem::replace(&mut state.checks_each_row, true) => {
                console::info("a deferred constraint is broken; loading again, to find the rows that break it");
                return Ok(None);
            }
            checked => checked?,
        }
        if self.setting.options.dry_run {
            return Ok(Some(Done::new(
                "a dry run, so the load was rolled back",
                Report { outputs: Vec::new(), ..report },
            )));
        }
        let (tally, is_noted) =
            (self.setting.tally, transaction.log.is_some() || self.setting.manifest.ledger().is_some());
        let before = tally.phase();
        let is_safe =
            self.load.log.as_ref().is_none_or(|id| is_noted && *id != LoadId::Fresh && !self.setting.options.force);
        tally.enter(Phase::Committing { is_safe });
        match transaction.connection.commit() {
            Ok(()) => self.finish(transaction, report).map(Some),
            Err(error) if error.kind != Kind::Transient => {
                tally.enter(before);
                Err(error.into())
            }
            Err(error) if is_noted && before != Phase::Filling => {
                state.unconfirmed = Some(report);
                Err(error.into())
            }
            Err(error) => Err(Error::Failed(Exit::Storage, error.message)),
        }
    }

    fn abandon(&self, error: &Error) -> bool {
        let state = &mut *lock(&self.state);
        (state.transaction, state.waiting) = (None, None);
        // An input may be gone because another run has loaded it, which the next beginning finds.
        error.exit() == Exit::NotReady
            && self.setting.manifest.ledger().is_some()
            && !std::mem::replace(&mut state.has_looked_again, true)
    }
}

/// Gathers the chunks of one part into blocks.
struct Rows<'t, 'a> {
    table: &'t Table<'a>,
    block: Block,
}

impl PartWriter for Rows<'_, '_> {
    fn write(&mut self, chunk: Chunk, from: Stretch) -> Result<()> {
        self.block.add(&chunk, from);
        if self.block.is_full() {
            self.table.accept(&self.block)?;
            self.block.clear();
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<StagedFile>> {
        self.table.accept(&self.block).map(|()| Vec::new())
    }
}
