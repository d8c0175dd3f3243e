//! Whether a load may go ahead, by the locks, the ledger and the load log, and its entries in those.

use consign_ledger::Admission;
use consign_ledger::table::LedgerTable;
use consign_manifest::{OnConflict, Stop, TableName};

use super::Transaction;
use crate::error::{Error, Result};
use crate::publish::Receipt;
use crate::sink::Execution;
use crate::sink::table::load::Load;

impl<'a> Transaction<'a> {
    /// Whether a feed's ledger says that this manifest has been loaded.
    pub fn is_in_ledger(&mut self) -> Result<bool> {
        if self.load.execution.manifest.ledger().is_none() {
            return Ok(false);
        }
        self.connection.begin()?;
        let is_loaded = self.lock_ledger()?;
        self.connection.roll_back()?;
        let Execution { manifest, overlap, .. } = self.load.execution;
        self.ledger.iter().try_for_each(|(_, ledger)| overlap.start(manifest, ledger))?;
        Ok(is_loaded)
    }

    fn ledger_table(&self) -> Option<LedgerTable> {
        Some(LedgerTable::new(&self.load.plan.tables[0], &self.load.execution.manifest.ledger()?.name))
    }

    /// Locks the ledger, and returns whether it lists this same transfer.
    pub(super) fn lock_ledger(&mut self) -> Result<bool> {
        let Execution { manifest, transfer, .. } = self.load.execution;
        let Some((table, plan)) = self.ledger_table().zip(manifest.ledger()) else { return Ok(false) };
        let ledger = table.lock(&mut self.connection)?;
        let admission = ledger.admit(plan, transfer.as_str(), manifest.source.files());
        self.ledger = Some((table, ledger));
        match admission {
            Admission::New => Ok(false),
            Admission::Loaded => Ok(true),
            Admission::Overtaken(what) => Err(Error::overtaken(&what)),
        }
    }

    /// Finds the ids that identify the load in the load log.
    pub fn find_log_ids(&mut self) -> Result<()> {
        self.log_ids = self.load.guard.ids(self.present_target()?.as_ref());
        Ok(())
    }

    /// Makes Consign's own tables, which cannot be done in the transaction.
    pub fn prepare_state(&mut self) -> Result<()> {
        self.find_log_ids()?;
        let target = self.present_target()?;
        self.log_ids =
            self.load.guard.prepare(&mut self.connection, std::mem::take(&mut self.log_ids), target.as_ref())?;
        self.ledger_table().map_or(Ok(()), |table| Ok(table.prepare(&mut self.connection)?))
    }

    /// Locks the tables. Two loads that each cleared a table and then filled it would leave every row twice.
    pub fn lock_tables(&mut self) -> Result<()> {
        let plan = self.load.plan;
        // A load in batches holds the lock on another connection.
        let is_staged = self.connection.engine.facts().staging.is_some();
        if (plan.statements.is_empty() && !is_staged) || plan.commit_every.is_some() {
            return Ok(());
        }
        let mut tables: Vec<_> = plan.tables.iter().collect();
        tables.sort_by_key(|table| table.to_string());
        Ok(tables.into_iter().try_for_each(|table| self.connection.lock_for_load(table))?)
    }

    /// Claims the load within the transaction. Fails if it is a repeat, or would destroy what it must not.
    pub fn claim(&mut self) -> Result<()> {
        let Load { execution: Execution { manifest, .. }, plan, guard, .. } = self.load;
        if self.lock_ledger()? {
            return Err(Error::AlreadyLoaded);
        }
        let target = self.present_target()?;
        self.log_ids = guard.claim(&mut self.connection, std::mem::take(&mut self.log_ids), target.as_ref())?;
        if let Some((stop, problem)) = self.connection.removal_stop(plan, manifest.allowed())? {
            return Err(Error::Stop(stop, problem));
        }
        if manifest.feed.as_ref().is_some_and(|feed| feed.protects_earlier_loads)
            && let Some(table) = self.table_losing_rows(|table| plan.tables.iter().any(|own| own.name == table.name))?
        {
            let problem = format!(
                "this load would remove rows of {table} that may be the only copy, since the feed deletes its sources. \
                 Make the job only add, or keep the sources with `afterLoad: {{moveTo: …}}`"
            );
            return Err(Error::Stop(Stop::ReplacesOnlyCopy, problem));
        }
        Ok(())
    }

    /// A table that `is_wanted`, and that has rows which the load's statements would remove.
    pub fn table_losing_rows(&mut self, is_wanted: impl Fn(&TableName) -> bool) -> Result<Option<&'a TableName>> {
        for removal in self.load.plan.removals.iter().filter(|removal| is_wanted(&removal.table)) {
            if self.connection.may_have_rows(&removal.table, removal.rows.condition())? {
                return Ok(Some(&removal.table));
            }
        }
        Ok(None)
    }

    /// Whether any decision so far has relied on every row bringing its own value for a counter.
    pub fn relies_on_given_counters(&self) -> bool {
        let plan = self.load.plan;
        let relies_on_key = plan.log.is_some() && self.log_ids.is_empty() && !self.load.execution.flags.no_load_log;
        relies_on_key || plan.on_conflict != OnConflict::Reject || !plan.statements.truncated.is_empty()
    }

    /// Stops a load of no records that would remove rows. What was there shows only once the load is undone.
    pub fn check_emptying(&mut self) -> Result<()> {
        let Load { execution: Execution { manifest, tally, .. }, plan, .. } = self.load;
        let counts = tally.totals();
        let is_empty = !manifest.source.files().is_empty() && counts.read == counts.rejected;
        if !is_empty
            || plan.removals.is_empty()
            || manifest.allows(Stop::EmptyInput)
            || self.load.retry_state().may_be_empty
        {
            return Ok(());
        }
        self.connection.roll_back()?;
        if let Some(table) = self.table_losing_rows(|_| true)? {
            let problem = format!(
                "input that holds no usable record would remove rows of {table}. Ask whether the delivery is complete"
            );
            return Err(Error::Stop(Stop::EmptyInput, problem));
        }
        self.load.retry_state().may_be_empty = true;
        Err(Error::StartOver)
    }

    /// Writes the ledger and the load log, last in the transaction.
    pub fn record(&mut self, receipts: &[Receipt]) -> Result<()> {
        let execution @ Execution { manifest, transfer, tally, .. } = self.load.execution;
        if let Some(((table, ledger), plan)) = self.ledger.as_mut().zip(manifest.ledger()) {
            let changed = ledger.record(
                plan,
                transfer.as_str(),
                manifest.source.files(),
                execution.has_leftovers(receipts),
                execution.overlap.hashes(),
            );
            table.write(&mut self.connection, ledger, &changed)?;
        }
        self.load.guard.record(&mut self.connection, &self.log_ids, tally.totals())
    }
}
