//! The rows of a load, from the statements before them to those after.

use std::ops::Range;

use consign_console as console;
use consign_database::rows::Rows;
use consign_database::{Kind, Target};
use consign_manifest::text::counted;
use consign_manifest::{FileReport, OnConflict, Stop};

use super::Transaction;
use crate::compare::{Request, TableComparison};
use crate::error::{Error, Result};
use crate::observe::{Phase, RejectNote, TABLE_REJECTS, limit};
use crate::sink::table::block::RowBlock;
use crate::sink::table::load::Load;
use crate::sink::table::missing;
use crate::sink::{Execution, Goal};
use crate::value::Reason;

impl Transaction<'_> {
    /// Runs the statements that come before the rows. Returns the first table, whose columns all the others have.
    pub fn start_rows(&mut self) -> Result<Target> {
        self.create()?;
        for (position, statement) in self.load.statements().before_rows.iter().enumerate() {
            match self.execute(statement) {
                Err(error) if error.kind == Kind::Commits => {
                    let statements = &mut self.load.retry_state().statements;
                    statements.before_transaction.extend(statements.before_rows.drain(..=position));
                    return Err(Error::StartOver);
                }
                outcome => outcome?,
            }
        }
        if self.load.plan.statements.is_isolated {
            self.connection.restore_settings()?;
        }
        self.check_cleared()?;
        self.define()?;
        let targets = self.load.plan.tables.iter().map(|name| self.target(name)).collect::<Result<Vec<_>>>()?;
        if let Some(other) = targets.iter().find(|target| !target.has_columns_of(&targets[0])) {
            return Err(Error::invalid(format!(
                "the tables {} and {} have different columns or types",
                targets[0].name, other.name
            )));
        }
        if targets.iter().any(|target| !target.table.has_transactions) {
            // The log entry must outlast a failure, as the rows will.
            if !self.log_ids.is_empty() {
                self.connection.commit()?;
                self.connection.begin()?;
                self.lock_ledger()?;
            }
            self.load.execution.tally.enter(Phase::LoadingWithoutTransaction);
        }
        if self.load.plan.commit_every.is_some() && !targets.iter().all(Target::is_keyed) {
            let problem = format!(
                "`commitEvery` needs a key of {} that holds no null, or a retry would double rows",
                targets[0].name
            );
            return Err(Error::invalid(problem));
        }
        if let Some(keys) = &self.load.plan.delete_missing {
            missing::delete(self.load, keys, &targets[0], &mut self.connection)?;
        }
        let immediate = self.load.retry_state().immediate.clone();
        self.connection.open_load(&targets, &immediate)?;
        let output = |target: &Target| FileReport { path: target.name.to_string(), bytes: 0, records: 0 };
        self.targets = targets.iter().map(|target| (target.clone(), output(target))).collect();
        let Load { execution: Execution { manifest, flags, .. }, plan, .. } = self.load;
        if flags.verify {
            let comparison = TableComparison::new(manifest, plan, targets.clone(), Request::default())?;
            comparison.read_earlier_rows(&mut self.connection)?;
            self.comparison = Some(comparison);
        }
        Ok(targets[0].clone())
    }

    /// Fails if a role has a table of its own with a loaded table's name, and only the other one was cleared.
    fn check_cleared(&mut self) -> Result<()> {
        for table in &self.load.plan.tables {
            let Some(cleared) = self.cleared.iter().find(|cleared| cleared.name == table.name) else { continue };
            let loaded = self.connection.in_full(table)?;
            if !self.cleared.contains(&loaded) {
                return Err(Error::invalid(format!(
                    "through its `SET ROLE`, the job would clear {cleared} but load {loaded}. Give the destination and \
                     the table in `preSql` the same schema"
                )));
            }
        }
        Ok(())
    }

    pub fn write(&mut self, block: &RowBlock) -> Result<()> {
        let batch = self.load.plan.commit_every.filter(|_| self.load.execution.goal == Goal::Commit);
        let batch = batch.map_or(usize::MAX, usize::from);
        let mut start = 0;
        while start < block.ends.len() {
            if self.uncommitted == batch {
                self.commit_batch()?;
            }
            let count = (block.ends.len() - start).min(batch - self.uncommitted);
            self.write_rows(block, start..start + count)?;
            self.uncommitted += count;
            start += count;
        }
        Ok(())
    }

    /// Commits the rows so far, and goes on in a new transaction.
    fn commit_batch(&mut self) -> Result<()> {
        self.connection.close_load(true)?;
        self.load.execution.tally.enter(Phase::LoadingInBatches);
        self.connection.commit()?;
        self.connection.begin()?;
        if self.lock_ledger()? {
            return Err(Error::AlreadyLoaded);
        }
        let targets: Vec<_> = self.targets.iter().map(|(target, _)| target.clone()).collect();
        self.connection.open_load(&targets, &self.load.retry_state().immediate)?;
        self.uncommitted = 0;
        Ok(())
    }

    fn write_rows(&mut self, block: &RowBlock, range: Range<usize>) -> Result<()> {
        let rows = Rows::new(&block.rows, &block.ends).slice(range.clone());
        let Execution { manifest, goal, tally, .. } = self.load.execution;
        let limit =
            manifest.records().and_then(|records| records.error_limit.records).filter(|_| goal.stops_at_limit());
        let room = limit.map_or(u64::MAX, |limit| limit.saturating_sub(tally.totals().rejected));
        let (target, output) = &mut self.targets[block.table];
        let written = self.connection.write(&target.name, block.table, rows, room)?;
        if written.lost > 0 && !manifest.allows(Stop::RowsNotStored) {
            let problem = format!(
                "the server did not store {} that it was sent for {}, and gave no error. Look for a trigger or a rule \
                 that drops them, or sends them elsewhere",
                counted(written.lost, "row"),
                target.name
            );
            return Err(Error::Stop(Stop::RowsNotStored, problem));
        }
        if let Some(comparison) = &self.comparison {
            let (mut taken, _) = rows.without(written.rejected.iter().map(|(row, _)| *row));
            if comparison.needs_server() {
                taken = comparison.respell(&taken, &mut self.connection)?;
            }
            comparison.expect(block.table, &taken)?;
        }
        output.bytes += rows.bytes().len() as u64;
        output.records += (rows.len() - written.rejected.len()) as u64 - written.skipped;
        tally.amend(0, written.skipped);
        self.skipped += written.skipped;
        let reject = |(row, error): (usize, consign_database::Error)| {
            block.reject(range.start + row, Reason { column: error.column, text: error.message })
        };
        self.reject(written.rejected.into_iter().map(reject).collect())
    }

    /// Rejects records that were counted as written.
    pub fn reject(&mut self, mut rejects: Vec<(RejectNote, Vec<u8>)>) -> Result<()> {
        let Execution { manifest, goal, tally, rejects: log, fixes, .. } = self.load.execution;
        rejects.iter_mut().for_each(|(note, _)| fixes.restore(note));
        let totals = tally.amend(rejects.len() as u64, 0);
        tally.add_reasons(TABLE_REJECTS, rejects.iter().map(|(note, _)| note));
        log.log(TABLE_REJECTS, self.rejected, &rejects)?;
        self.rejected += rejects.len() as u64;
        match manifest.records() {
            Some(records) if goal.stops_at_limit() => limit::check_so_far(&records.error_limit, totals),
            _ => Ok(()),
        }
    }

    /// With `--verify`, reads the rows back, and fails unless they are those that were sent.
    pub fn verify(&mut self) -> Result<()> {
        let Some(comparison) = self.comparison.take() else { return Ok(()) };
        comparison.read_back(&mut self.connection, || true)?;
        let mut verdict = comparison.verdict(&mut self.connection, None)?;
        let unexplained_skips = self.skipped.saturating_sub(verdict.superseded);
        verdict.agree |= comparison.has_hidden_conflicts(&self.connection)
            && verdict.extra == 0
            && verdict.missing + verdict.different <= unexplained_skips;
        verdict.require_agreement()
    }

    /// Rolls a trial load back, with its counts and rejects, so that another transaction can load the rows.
    pub fn roll_back_trial(&mut self) -> Result<()> {
        let Execution { tally, rejects, .. } = self.load.execution;
        self.connection.roll_back()?;
        tally.undo_amendments(std::mem::take(&mut self.rejected), std::mem::take(&mut self.skipped));
        rejects.withdraw_table_rejects()
    }

    /// Runs the statements after the rows, and has the server make its last checks. Returns those that must wait for the
    /// commit.
    pub fn end_rows(&mut self, moves_counters: bool) -> Result<Vec<String>> {
        self.connection.close_load(moves_counters)?;
        let mut statements = self.load.statements();
        for (position, statement) in statements.after_rows.iter().enumerate() {
            match self.connection.execute(statement) {
                Err(error) if error.kind == Kind::Commits => {
                    statements.after_commit.splice(..0, statements.after_rows[position..].iter().cloned());
                    break;
                }
                outcome => outcome?,
            }
        }
        let Some(broken) = self.connection.check_constraints()? else { return Ok(statements.after_commit) };
        let immediate = &mut self.load.retry_state().immediate;
        // A later statement may be what some rows need.
        match broken.traceable.filter(|name| statements.after_rows.is_empty() && !immediate.contains(name)) {
            Some(name) => {
                console::info("a deferred constraint is broken; loading again, to find the rows that break it");
                immediate.push(name);
                Err(Error::StartOver)
            }
            None => Err(broken.error.doing("meet a deferred constraint").into()),
        }
    }

    pub fn outputs(&self) -> Vec<FileReport> {
        self.targets.iter().map(|(_, output)| output.clone()).collect()
    }

    pub fn is_upsert_by_key(&self) -> bool {
        self.load.plan.on_conflict != OnConflict::Reject && self.targets.iter().all(|(target, _)| target.is_keyed())
    }
}
