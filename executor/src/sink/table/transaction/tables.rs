//! The tables of a load: what they are, what can be undone in them, and their making.

use consign_database::{Table, Target, Truncation};
use consign_manifest::TableName;

use super::Transaction;
use crate::error::Result;
use crate::sink::table::definition;

impl Transaction<'_> {
    pub fn table(&mut self, name: &TableName) -> Result<Option<Table>> {
        if let Some(known) = self.tables.get(&name.to_string()) {
            return Ok(known.clone());
        }
        let table = self.connection.table(name)?;
        self.tables.insert(name.to_string(), table.clone());
        Ok(table)
    }

    pub(super) fn target(&mut self, name: &TableName) -> Result<Target> {
        let table = self.table(name)?.ok_or_else(|| self.connection.no_table(name))?;
        let takes_numbers = self.load.retry_state().takes_numbers;
        Ok(self.connection.target(self.load.plan, name, table, &self.columns, takes_numbers)?)
    }

    /// The first table, if it is there and fits the records before any statement has run.
    pub fn present_target(&mut self) -> Result<Option<Target>> {
        let plan = self.load.plan;
        if self.table(&plan.tables[0])?.is_none() && (plan.create.is_some() || plan.statements.reshapes) {
            return Ok(None);
        }
        match self.target(&plan.tables[0]) {
            Err(error) if plan.statements.reshapes && !error.is_transient() => Ok(None),
            target => target.map(Some),
        }
    }

    /// Whether anything but a `TRUNCATE` must be done that a rollback would not undo.
    pub fn has_irreversible_steps(&mut self) -> Result<bool> {
        let plan = self.load.plan;
        let making_commits = plan.create.is_some() && self.connection.engine.commits(&["create", "table"]);
        for name in &plan.tables {
            if self.table(name)?.map_or(making_commits, |table| !table.can_undo()) {
                return Ok(true);
            }
        }
        for name in &plan.statements.changed {
            if self.table(name).is_ok_and(|table| table.is_some_and(|table| !table.can_undo())) {
                return Ok(true);
            }
        }
        let adding_commits = self.connection.engine.commits(&["alter", "table"]) && self.adds_columns()?;
        Ok(adding_commits || !self.load.statements().before_transaction.is_empty())
    }

    /// How the tables that the job truncates are emptied.
    pub fn truncation(&mut self) -> Result<Truncation> {
        let statements = self.load.statements();
        let mut truncation = Truncation::Delete;
        for name in &statements.truncated {
            let Some(table) = self.table(name)? else { continue };
            truncation = truncation.max(self.connection.truncation(name, &table)?);
            // Only `TRUNCATE` itself sets the counter back before the rows.
            let is_given = statements.before_rows.is_empty()
                && statements.after_rows.is_empty()
                && self.present_target()?.is_some_and(|it| it.gives_counters());
            if table.has_counter() && !is_given {
                truncation = truncation.max(Truncation::AfterTrial);
            }
        }
        Ok(truncation)
    }

    /// Makes any table that is missing, if the job says so.
    pub fn create(&mut self) -> Result<()> {
        let plan = self.load.plan;
        let Some(creation) = &plan.create else { return Ok(()) };
        for name in &plan.tables {
            if self.table(name)?.is_none() {
                definition::create(self.load, creation, name, &self.columns, &mut self.connection)?;
                self.tables.clear();
            }
        }
        Ok(())
    }

    /// Makes the tables, and gives them the records' new columns, once the job's own statements have shaped them.
    pub fn define(&mut self) -> Result<()> {
        self.create()?;
        for name in &self.load.plan.tables {
            if let Some(table) = self.table(name)?
                && definition::align(self.load, name, table, &self.columns, &mut self.connection)?
            {
                self.tables.clear();
            }
        }
        Ok(())
    }

    pub fn adds_columns(&mut self) -> Result<bool> {
        let table = self.table(&self.load.plan.tables[0])?;
        Ok(table.is_some_and(|table| !definition::additions(self.load, &table, &self.columns).is_empty()))
    }
}
