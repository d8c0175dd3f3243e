//! Loads into a staging table. One batch is sent while the next is encoded.

use std::thread::{self, JoinHandle};

use consign_manifest::{OnConflict, TableName};

use super::encode;
use super::link::Link;
use super::publish::Step;
use super::types::{SYNTAX, Type};
use crate::error::{Error, Kind, Result};
use crate::rows::{self, Rows};
use crate::schema::Column;
use crate::search::{Search, Written};
use crate::session::{Load, Login};
use crate::staging::Staging;
use crate::target::Target;

const BATCH_BYTES: usize = 6 << 20;

pub struct ClickHouseSession {
    pub staging: Staging<Link>,
    writers: Vec<Writer>,
    sending: Option<JoinHandle<Result<()>>>,
}

struct Writer {
    /// The last step of the load.
    step: Step,
    columns: Vec<(Column, Type)>,
    /// The statement that the rows follow.
    insert: Vec<u8>,
    batch: Vec<u8>,
    /// Set if the server may reject rows, which are then looked for at once.
    search: Option<Search>,
}

pub fn type_of(name: &str, native: &str) -> Result<Type> {
    let problem = || {
        format!("the column `{name}` has the type {native}, which Consign does not convert. Leave it out, or cast it")
    };
    Type::parse(native).ok_or_else(|| Error::new(Kind::Invalid, problem()))
}

impl ClickHouseSession {
    pub fn open(login: &Login) -> Result<Self> {
        Ok(Self { staging: Staging::new(Link::open(login)?, login.is_dry_run), writers: Vec::new(), sending: None })
    }

    pub fn link(&self) -> &Link {
        &self.staging.server
    }

    pub fn has_written(&self) -> bool {
        self.staging.steps.iter().any(|step| !matches!(step, Step::Run(_)))
    }

    pub fn forget_rows(&mut self) {
        self.wait().ok();
        self.writers.clear();
    }

    fn wait(&mut self) -> Result<()> {
        self.sending
            .take()
            .map_or(Ok(()), |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    fn send(&mut self, target: usize) -> Result<()> {
        self.wait()?;
        let Writer { insert, batch, .. } = &mut self.writers[target];
        if batch.len() > insert.len() {
            let (link, body) = (self.staging.server.clone(), std::mem::replace(batch, insert.clone()));
            self.sending = Some(thread::spawn(move || link.texts(body, &link.insert_settings()).map(drop)));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        (0..self.writers.len()).try_for_each(|target| self.send(target))?;
        self.wait()
    }

    /// Whether the last statement that is held back empties the table, so that the rows can replace it in one step.
    fn is_emptied(&self, table: &TableName) -> bool {
        let Some(Step::Run(last)) = self.staging.steps.last() else { return false };
        let words: Vec<_> = last.split_whitespace().collect();
        let [verb, between @ .., name] = &words[..] else { return false };
        let is_plain = between.iter().all(|word| ["table", "if", "exists"].contains(&word.to_lowercase().as_str()));
        verb.eq_ignore_ascii_case("truncate") && is_plain && name.replace(['`', '"'], "") == table.to_string()
    }
}

impl Load for ClickHouseSession {
    fn lock_for_load(&mut self, table: &TableName) -> Result<()> {
        self.staging.lock(table)
    }

    fn clear(&mut self, table: &TableName, statement: &str) -> Result<()> {
        let name = SYNTAX.table(table);
        let step = match statement.split_once(" WHERE ") {
            Some((_, condition)) => format!("ALTER TABLE {name} DELETE WHERE {condition}"),
            None if statement.starts_with("DELETE") => format!("TRUNCATE TABLE {name}"),
            None => return self.link().run_for_job(statement),
        };
        self.staging.steps.push(Step::Run(step));
        Ok(())
    }

    fn open(&mut self, targets: &[Target], _: &[String]) -> Result<()> {
        for target @ Target { name: table, columns, on_conflict, .. } in targets {
            for step in &self.staging.steps {
                if let Step::Run(statement) = step {
                    self.link().check_zone(statement, target)?;
                }
            }
            if *on_conflict != OnConflict::Reject {
                return Err(Error::new(
                    Kind::Invalid,
                    format!("{table} has no unique key, so no row can conflict. Remove `onConflict`"),
                ));
            }
            let storage = self.link().storage(table)?;
            let staged = self.staging.stage(table);
            let engine = if storage.takes_parts { "" } else { " ENGINE = MergeTree() ORDER BY tuple()" };
            self.link()
                .run(&format!("CREATE TABLE {} AS {}{engine}", SYNTAX.table(&staged), SYNTAX.table(table)), &[])?;
            let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
            let insert = format!("INSERT INTO {} ({}) FORMAT RowBinary\n", SYNTAX.table(&staged), SYNTAX.list(&names))
                .into_bytes();
            let table = table.clone();
            let step = if !storage.takes_parts {
                Step::Insert { staged, table, columns: names }
            } else if self.is_emptied(&table) {
                self.staging.steps.pop();
                Step::Replace { staged, table }
            } else {
                Step::Move { staged, table }
            };
            let columns =
                columns.iter().map(|it| Ok((it.clone(), type_of(&it.name, &it.native)?))).collect::<Result<_>>()?;
            let search = storage.has_constraints.then(|| Search::new(1 << 14));
            self.writers.push(Writer { step, columns, batch: insert.clone(), insert, search });
        }
        Ok(())
    }

    fn write(&mut self, target: usize, rows: Rows, most_rejected: u64) -> Result<Written> {
        let link = &self.staging.server;
        let Writer { columns, insert, batch, search, .. } = &mut self.writers[target];
        let encode = |rows: Rows, batch: &mut Vec<u8>| {
            let mut written = Written::default();
            for (position, row) in rows.iter().enumerate() {
                let start = batch.len();
                for (cell, (column, own)) in rows::cells(row).zip(&*columns) {
                    if encode::value(own, cell.as_deref(), link.zone(), batch).is_none() {
                        batch.truncate(start);
                        written.rejected.push((position, column.unfit(cell.as_deref())));
                        break;
                    }
                }
            }
            written
        };
        if let Some(search) = search {
            return search.by_halves(rows, most_rejected, |rows| {
                let mut body = insert.clone();
                let written = encode(rows, &mut body);
                link.texts(body, &link.insert_settings()).map(|_| written)
            });
        }
        let written = encode(rows, batch);
        if batch.len() >= BATCH_BYTES {
            self.send(target)?;
        }
        Ok(written)
    }

    fn staged(&mut self, table: &TableName) -> Result<Option<TableName>> {
        self.flush().map(|()| self.staging.staged(table))
    }

    fn last_step(&mut self, table: &TableName) -> Result<Option<&'static str>> {
        let storage = self.link().storage(table)?;
        Ok(match (storage.takes_parts || storage.engine.is_empty(), storage.has_views) {
            (true, _) => None,
            (_, true) => Some(
                "the rows are staged, and then inserted so that the table's views get them. That step is not atomic",
            ),
            (_, false) => {
                Some("the rows are staged, and then inserted. For this table's engine, that step is not atomic")
            }
        })
    }

    fn close(&mut self, _: bool) -> Result<()> {
        self.flush()?;
        for writer in &self.writers {
            if let Step::Insert { staged, table, .. } = &writer.step {
                self.link().try_views(table, staged)?;
            }
        }
        self.staging.steps.extend(self.writers.drain(..).map(|writer| writer.step));
        Ok(())
    }
}
