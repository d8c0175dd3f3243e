//! The steps that take staged rows into their table, and Consign's own tables.

use std::time::Duration;

use consign_manifest::TableName;
use serde::{Deserialize, Serialize};

use super::link::{Link, SAME_ID, Setting};
use super::lock::QueryLock;
use super::types::SYNTAX;
use crate::error::{Error, Kind, Result};
use crate::schema::{Table, TableEntry};
use crate::session::Field;
use crate::staging::{Change, Lock, OwnRow, Server};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    /// A statement of the job.
    Run(String),
    /// Moves the staged parts. What is still staged is what is left to do.
    Move { staged: TableName, table: TableName },
    /// Swaps each partition for the staged one, and drops the others.
    Replace { staged: TableName, table: TableName },
    /// Inserts the staged rows, so that the table's views get them too.
    Insert { staged: TableName, table: TableName, columns: Vec<String> },
}

/// The table that notes how many rows the destination had before an `Insert`, by which a later run tells whether that
/// has ended.
fn count_before(staged: &TableName) -> TableName {
    staged.beside(&format!("{}_count", staged.name))
}

/// In that table: the server has failed an `Insert`, so a view may lack rows that the destination has.
const FAILED: u64 = u64::MAX;

impl Link {
    /// Runs a statement once no other of the same `name` runs, as one of a run that was stopped may still do.
    fn run_alone(&self, name: &str, statement: &str, settings: &[Setting]) -> Result<Vec<Vec<String>>> {
        let id = format!("consign-{}", consign_manifest::short_hash(&name));
        loop {
            match self.texts(statement, &[settings, &[("query_id", &id)]].concat()) {
                Err(error) if error.code == SAME_ID => std::thread::sleep(Duration::from_millis(100)),
                outcome => return outcome,
            }
        }
    }

    pub fn run_for_job(&self, statement: &str) -> Result<()> {
        let waits = if self.major() >= 20 { &[("mutations_sync", "2")][..] } else { &[] };
        self.run_alone(statement, statement, &[waits, &self.job_settings()].concat())?;
        let unfinished = "SELECT 1 FROM system.mutations WHERE database = currentDatabase() AND NOT is_done";
        while waits.is_empty()
            && statement.to_lowercase().starts_with("alter")
            && !self.texts(unfinished, &[])?.is_empty()
        {
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn count(&self, staged: &TableName, table: &TableName) -> Result<u64> {
        let rows = self.run_alone(&staged.name, &format!("SELECT count() FROM {}", SYNTAX.table(table)), &[])?;
        rows.concat().concat().parse().map_err(|error| Error::new(Kind::Failed, error))
    }

    /// The ids of a table's partitions, as SQL.
    fn partitions(&self, table: &TableName) -> Result<Vec<String>> {
        let query = format!("SELECT DISTINCT _partition_id FROM {}", SYNTAX.table(table));
        Ok(self.texts(query, &[])?.concat().iter().map(|id| SYNTAX.literal(id)).collect())
    }

    fn alter(&self, staged: &TableName, altered: &TableName, changes: &[String]) -> Result<()> {
        // The server takes a statement of at most 256 KiB.
        let alter = |some: &[String]| format!("ALTER TABLE {} {}", SYNTAX.table(altered), some.join(", "));
        changes.chunks(500).try_for_each(|some| self.run_alone(&staged.name, &alter(some), &[]).map(drop))
    }

    fn insert(&self, staged: &TableName, table: &TableName, columns: &[String], may_have_run: bool) -> Result<()> {
        let (rows, note) = (self.count(staged, staged)?, SYNTAX.table(&count_before(staged)));
        let engine = self.storage(table)?.engine;
        let keeps_every_row = engine.ends_with("Log")
            || ["MergeTree", "ReplicatedMergeTree", "SharedMergeTree", "Memory"].contains(&engine.as_str());
        let now = if keeps_every_row { self.count(staged, table)? } else { 0 };
        let noted = match self.texts(format!("SELECT rows FROM {note} ORDER BY rows"), &[]) {
            Err(error) if error.kind == Kind::NoTable => Vec::new(),
            noted => noted?.concat().iter().filter_map(|rows| rows.parse::<u64>().ok()).collect(),
        };
        match noted.first().copied().filter(|_| may_have_run && rows > 0) {
            Some(before) if keeps_every_row && now == before + rows && !noted.contains(&FAILED) => return Ok(()),
            Some(before) if keeps_every_row && now == before => {}
            Some(_) => return Err(Error::new(Kind::Failed, "it cannot be told how many of its rows went in")),
            None => {
                self.run(&format!("CREATE TABLE IF NOT EXISTS {note} (rows UInt64) ENGINE = Log"), &[])?;
                self.run(&format!("INSERT INTO {note} VALUES ({now})"), &self.insert_settings())?;
            }
        }
        let columns = SYNTAX.list(columns);
        let statement =
            format!("INSERT INTO {} ({columns}) SELECT {columns} FROM {}", SYNTAX.table(table), SYNTAX.table(staged));
        // One thread keeps the order of the rows, by which some engines choose the version that stays.
        let settings = [self.insert_settings(), vec![("max_threads", "1")]].concat();
        match self.run_alone(&staged.name, &statement, &settings) {
            Err(error) if error.kind != Kind::Transient => {
                self.run(&format!("INSERT INTO {note} VALUES ({FAILED})"), &self.insert_settings()).and(Err(error))
            }
            outcome => outcome.map(drop),
        }
    }

    /// Settings under which an insert is stored when it returns, even if an equal one came before.
    pub fn insert_settings(&self) -> Vec<Setting<'static>> {
        let since = [
            (0, ("insert_deduplicate", "0")),
            (0, ("insert_distributed_sync", "1")),
            (20, ("max_partitions_per_insert_block", "0")),
            (22, ("async_insert", "0")),
            (25, ("input_format_binary_read_json_as_string", "1")),
        ];
        since.into_iter().filter(|(major, _)| self.major() >= *major).map(|(_, setting)| setting).collect()
    }
}

impl Server for Link {
    type Step = Step;

    fn lock(&mut self, table: &TableName) -> Result<Box<dyn Lock>> {
        Ok(Box::new(QueryLock::take(self, table)?))
    }

    /// Each change is a new row, and the last one for a key counts.
    fn ensure(&mut self, name: &TableName, table: &Table) -> Result<()> {
        let columns: String =
            table.columns.iter().map(|column| format!("{} String, ", SYNTAX.quote(&column.name))).collect();
        let engine = format!("ReplacingMergeTree() ORDER BY ({})", SYNTAX.list(table.primary_key()));
        self.run(
            &format!(
                "CREATE TABLE IF NOT EXISTS {} ({columns}is_deleted String) ENGINE = {engine}",
                SYNTAX.table(name)
            ),
            &[],
        )
    }

    fn own_rows(&mut self, name: &TableName, matching: &[Field]) -> Result<Vec<OwnRow>> {
        let tests: String =
            matching.iter().map(|(column, value)| format!(" AND {column} = {}", SYNTAX.literal(value))).collect();
        let query = format!(
            "SELECT * FROM {} FINAL WHERE is_deleted = ''{tests} FORMAT TabSeparatedWithNames",
            SYNTAX.table(name)
        );
        let rows = self.texts(query, &[("optimize_move_to_prewhere", "0")])?;
        Ok(rows.iter().skip(1).map(|row| rows[0].iter().cloned().zip(row.iter().cloned()).collect()).collect())
    }

    fn put(&mut self, name: &TableName, changes: &[Change]) -> Result<()> {
        let mut body = format!("INSERT INTO {} FORMAT JSONEachRow\n", SYNTAX.table(name));
        for Change { row, is_deleted } in changes {
            let mut row = row.clone();
            row.insert("is_deleted".into(), if *is_deleted { "yes" } else { "" }.into());
            body += &serde_json::to_string(&row).expect("a row is plain data");
        }
        self.texts(body, &self.insert_settings()).map(drop)
    }

    fn take(&mut self, step: &Step, may_have_run: bool) -> Result<()> {
        match step {
            Step::Run(statement) => self.run_for_job(statement),
            Step::Insert { staged, table, columns } => self.insert(staged, table, columns, may_have_run),
            Step::Move { staged, table } => {
                self.count(staged, staged)?;
                let change = |id: &String| format!("MOVE PARTITION ID {id} TO TABLE {}", SYNTAX.table(table));
                self.alter(staged, staged, &Vec::from_iter(self.partitions(staged)?.iter().map(change)))
            }
            Step::Replace { staged, table } => {
                self.count(staged, staged)?;
                let (new, old) = (self.partitions(staged)?, self.partitions(table)?);
                let swaps = new.iter().map(|id| format!("REPLACE PARTITION ID {id} FROM {}", SYNTAX.table(staged)));
                let drops = old.iter().filter(|id| !new.contains(id)).map(|id| format!("DROP PARTITION ID {id}"));
                self.alter(staged, table, &Vec::from_iter(swaps.chain(drops)))
            }
        }
    }

    fn adds_rows(step: &Step) -> bool {
        !matches!(step, Step::Run(_))
    }

    fn list(&mut self, schema: Option<&str>) -> Result<Vec<TableEntry>> {
        self.tables(schema)
    }

    fn drop_table(&mut self, name: &TableName) -> Result<()> {
        [name, &count_before(name)]
            .iter()
            .try_for_each(|name| self.run(&format!("DROP TABLE IF EXISTS {}", SYNTAX.table(name)), &[]))
    }
}
