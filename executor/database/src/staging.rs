//! Transactions for an engine that has none.
//!
//! Rows go to a staging table, and statements and changes to Consign's own tables are held back. The commit writes all
//! of that as one journal, and then takes its steps. Whoever next locks the table finishes a journal that was left.

use std::collections::BTreeMap;

use consign_console as console;
use consign_manifest::{COMMIT_LOG, DataType, STAGING_PREFIX, TableName, short_hash};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Kind, Result};
use crate::schema::{Table, TableEntry};
use crate::session::{Field, State};

/// The columns of Consign's own tables that make their keys.
const KEY_COLUMNS: [&str; 3] = ["run_id", "feed", "id"];

/// A row of one of Consign's own tables.
pub type OwnRow = BTreeMap<String, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub row: OwnRow,
    pub is_deleted: bool,
}

/// A lock that ends when it is dropped, or soon after its process does.
pub trait Lock: Send {
    fn is_held(&mut self) -> Result<bool>;
}

/// What an engine does for a [`Staging`].
pub trait Server {
    type Step: Serialize + DeserializeOwned;

    /// Waits until no other load has the table.
    fn lock(&mut self, table: &TableName) -> Result<Box<dyn Lock>>;

    /// Makes one of Consign's own tables, unless it is there.
    fn ensure(&mut self, name: &TableName, table: &Table) -> Result<()>;

    fn own_rows(&mut self, name: &TableName, matching: &[Field]) -> Result<Vec<OwnRow>>;

    /// Replaces or deletes rows by their keys.
    fn put(&mut self, name: &TableName, changes: &[Change]) -> Result<()>;

    /// Takes a step. If it `may_have_run`, wholly or in part, it must still add each row once.
    fn take(&mut self, step: &Self::Step, may_have_run: bool) -> Result<()>;

    /// Whether a step adds rows. Until one has started, a commit can be given up.
    fn adds_rows(step: &Self::Step) -> bool;

    fn list(&mut self, schema: Option<&str>) -> Result<Vec<TableEntry>>;

    fn drop_table(&mut self, name: &TableName) -> Result<()>;
}

#[derive(Serialize, Deserialize)]
struct Journal<Step> {
    /// The steps that are left, of which the first may have started.
    steps: Vec<Step>,
    has_added: bool,
    changes: Vec<(TableName, Vec<Change>)>,
    staged: Vec<TableName>,
}

pub struct Staging<S: Server> {
    pub server: S,
    pub is_in_transaction: bool,
    pub steps: Vec<S::Step>,
    /// Each table that is loaded, and its staging table.
    tables: Vec<(TableName, TableName)>,
    changes: Vec<(TableName, Vec<Change>)>,
    locks: Vec<(TableName, Box<dyn Lock>)>,
    is_dry_run: bool,
}

pub fn key_of(row: &OwnRow) -> String {
    KEY_COLUMNS.iter().filter_map(|column| row.get(*column).map(String::as_str)).collect::<Vec<_>>().join("/")
}

fn row_of(fields: &[Field]) -> OwnRow {
    fields.iter().map(|(column, value)| (column.to_string(), value.to_string())).collect()
}

fn prefix(table: &TableName) -> String {
    format!("{STAGING_PREFIX}{}_", short_hash(&table.name))
}

impl<S: Server> Staging<S> {
    pub fn new(server: S, is_dry_run: bool) -> Self {
        let (steps, tables, changes, locks) = Default::default();
        Self { server, is_in_transaction: false, steps, tables, changes, locks, is_dry_run }
    }

    /// Locks a table for as long as the session lasts, and tidies up after the loads that were stopped.
    pub fn lock(&mut self, table: &TableName) -> Result<()> {
        if self.is_dry_run || self.locks.iter().any(|(locked, _)| locked == table) {
            return Ok(());
        }
        self.locks.push((table.clone(), self.server.lock(table)?));
        let stored = match self.server.own_rows(&table.beside(COMMIT_LOG), &[("run_id", &table.name)]) {
            Err(error) if error.kind == Kind::NoTable => Vec::new(),
            stored => stored?,
        };
        if let Some(entry) = stored.first().and_then(|row| row.get("entry")) {
            let damaged = |error| Error::new(Kind::Failed, format!("its row in {COMMIT_LOG} is damaged: {error}"));
            console::info(format!("finishing an earlier load of {table}"));
            self.finish(table, serde_json::from_str(entry).map_err(damaged)?, true)?;
        }
        let mut leftovers = self.server.list(table.schema.as_deref())?;
        leftovers.retain(|entry| entry.name.starts_with(&prefix(table)));
        leftovers.iter().try_for_each(|entry| self.server.drop_table(&table.beside(&entry.name)))
    }

    /// Names a staging table, which the engine then makes.
    pub fn stage(&mut self, table: &TableName) -> TableName {
        // A dry run holds no lock, so no load may take its table for a leftover.
        let start = if self.is_dry_run { format!("{STAGING_PREFIX}trial_") } else { prefix(table) };
        let staged = table.beside(&(start + &consign_storage::random_token()[..8]));
        self.tables.push((table.clone(), staged.clone()));
        staged
    }

    pub fn staged(&self, table: &TableName) -> Option<TableName> {
        self.tables.iter().find(|(own, _)| own == table).map(|(_, staged)| staged.clone())
    }

    pub fn roll_back(&mut self) -> Result<()> {
        (self.is_in_transaction, self.steps, self.changes) = Default::default();
        std::mem::take(&mut self.tables).iter().try_for_each(|(_, staged)| self.server.drop_table(staged))
    }

    pub fn commit(&mut self) -> Result<()> {
        self.is_in_transaction = false;
        let changes = std::mem::take(&mut self.changes);
        let Some(table) = self.tables.iter().map(|(table, _)| table.clone()).min_by_key(TableName::to_string) else {
            return changes.iter().try_for_each(|(name, changes)| self.server.put(name, changes));
        };
        for (_, lock) in &mut self.locks {
            if !lock.is_held()? {
                return Err(Error::new(Kind::Transient, "the lock on the table was lost"));
            }
        }
        let columns = [("run_id", DataType::TEXT), ("entry", DataType::TEXT)];
        self.server.ensure(&table.beside(COMMIT_LOG), &Table::own(&columns, 1))?;
        let staged = std::mem::take(&mut self.tables).into_iter().map(|(_, staged)| staged).collect();
        let journal = Journal { steps: std::mem::take(&mut self.steps), has_added: false, changes, staged };
        self.write(&table, Some(&journal))?;
        self.finish(&table, journal, false)
    }

    fn write(&mut self, table: &TableName, journal: Option<&Journal<S::Step>>) -> Result<()> {
        let entry = serde_json::to_string(&journal).expect("a journal is plain data");
        let change =
            Change { row: row_of(&[("run_id", &table.name), ("entry", &entry)]), is_deleted: journal.is_none() };
        self.server.put(&table.beside(COMMIT_LOG), &[change])
    }

    fn finish(&mut self, table: &TableName, mut journal: Journal<S::Step>, mut is_left: bool) -> Result<()> {
        let mut has_run_statements = false;
        while let Some(step) = journal.steps.first() {
            journal.has_added |= S::adds_rows(step);
            match self.server.take(step, is_left) {
                Ok(()) => {}
                Err(error) if error.kind == Kind::Transient => return Err(error),
                // Its staging table was dropped, which is how a person gives a load up.
                Err(error) if error.kind == Kind::NoTable && is_left && journal.has_added => {
                    return self.forget(table, &journal);
                }
                Err(error) if !journal.has_added => {
                    return self.forget(table, &journal).and(Err(Error { has_run_statements, ..error }));
                }
                Err(error) => {
                    let staged: Vec<_> = journal.staged.iter().map(TableName::to_string).collect();
                    let problem = format!(
                        "{error}. {table} may hold a part of this load, whose rows are in {}. Remove the cause and run \
                         again, or drop that to give the load up",
                        staged.join(", ")
                    );
                    // To the run that has committed, the outcome is as unsure as after a broken link.
                    return Err(Error::new(if is_left { Kind::Failed } else { Kind::Transient }, problem));
                }
            }
            journal.steps.remove(0);
            (is_left, has_run_statements) = (false, true);
            self.write(table, Some(&journal))?;
        }
        journal.changes.iter().try_for_each(|(name, changes)| self.server.put(name, changes))?;
        self.forget(table, &journal)
    }

    fn forget(&mut self, table: &TableName, journal: &Journal<S::Step>) -> Result<()> {
        self.write(table, None)?;
        // What stays is dropped by the next load.
        journal.staged.iter().for_each(|staged| drop(self.server.drop_table(staged)));
        Ok(())
    }

    /// The rows that match, as this transaction sees them.
    fn rows(&mut self, name: &TableName, matching: &[Field]) -> Result<Vec<OwnRow>> {
        let mut rows: BTreeMap<_, _> =
            self.server.own_rows(name, matching)?.into_iter().map(|row| (key_of(&row), row)).collect();
        for Change { row, is_deleted } in
            self.changes.iter().filter(|(own, _)| own == name).flat_map(|(_, changes)| changes)
        {
            rows.remove(&key_of(row));
            if !is_deleted && matching.iter().all(|(column, value)| row.get(*column).is_some_and(|own| own == value)) {
                rows.insert(key_of(row), row.clone());
            }
        }
        Ok(rows.into_values().collect())
    }

    fn change(&mut self, name: &TableName, change: Change) -> Result<()> {
        if !self.is_in_transaction {
            return self.server.put(name, &[change]);
        }
        if self.changes.iter().all(|(own, _)| own != name) {
            self.changes.push((name.clone(), Vec::new()));
        }
        for (_, changes) in self.changes.iter_mut().filter(|(own, _)| own == name) {
            changes.retain(|earlier| key_of(&earlier.row) != key_of(&change.row));
            changes.push(change.clone());
        }
        Ok(())
    }
}

impl<S: Server> State for Staging<S> {
    fn ensure(&mut self, name: &TableName, table: &Table) -> Result<()> {
        self.server.ensure(name, table)
    }

    fn find(&mut self, name: &TableName, columns: &[&str], matching: &[Field]) -> Result<Vec<Vec<String>>> {
        let values =
            |row: &OwnRow| columns.iter().map(|column| row.get(*column).cloned().unwrap_or_default()).collect();
        Ok(self.rows(name, matching)?.iter().map(values).collect())
    }

    fn insert(&mut self, name: &TableName, row: &[Field]) -> Result<bool> {
        let key: Vec<_> = row.iter().copied().filter(|(column, _)| KEY_COLUMNS.contains(column)).collect();
        if !self.rows(name, &key)?.is_empty() {
            return Ok(false);
        }
        self.change(name, Change { row: row_of(row), is_deleted: false }).map(|()| true)
    }

    fn update(&mut self, name: &TableName, values: &[Field], matching: &[Field]) -> Result<()> {
        for mut row in self.rows(name, matching)? {
            row.extend(row_of(values));
            self.change(name, Change { row, is_deleted: false })?;
        }
        Ok(())
    }

    fn delete(&mut self, name: &TableName, matching: &[Field]) -> Result<()> {
        for mut row in self.rows(name, matching)? {
            row.retain(|column, _| KEY_COLUMNS.contains(&column.as_str()));
            self.change(name, Change { row, is_deleted: true })?;
        }
        Ok(())
    }
}

impl<S: Server> Drop for Staging<S> {
    fn drop(&mut self) {
        self.roll_back().ok();
    }
}
