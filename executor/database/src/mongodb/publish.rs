//! The steps that take staged documents into their collection, the lock on that, and Consign's own collections.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bson::{Bson, Document, doc};
use consign_manifest::{COMMIT_LOG, OnConflict, TableName};
use serde::{Deserialize, Serialize};

use super::link::{Link, damaged, said};
use super::query::Query;
use crate::error::{Error, Kind, Result, rejection_of};
use crate::schema::{Table, TableEntry};
use crate::session::Field;
use crate::staging::{Change, Lock, OwnRow, Server, key_of};

/// How long a lock outlasts the last sign of its holder.
const LEASE_MILLIS: i32 = 5000;
/// A command may have 16 MiB, and so may one document.
const COMMAND_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    /// One of Consign's own `DELETE`s.
    Delete(String),
    /// Swaps the documents for the staged ones, at once. The indexes stay.
    Replace {
        staged: TableName,
        table: TableName,
    },
    /// Makes the staging collection the collection, which is missing.
    Rename {
        staged: TableName,
        table: TableName,
    },
    /// Adds the staged documents whose `_id` is not there yet.
    Add {
        staged: TableName,
        table: TableName,
    },
    Upsert {
        staged: TableName,
        table: TableName,
        upsert: Upsert,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upsert {
    pub key: Vec<String>,
    pub on_conflict: OnConflict,
    /// The records have an `_id` of their own.
    pub has_id: bool,
}

/// The value at a dotted path. A field that is missing is null, as it is to an index.
pub fn value_at(document: &Document, path: &str) -> Bson {
    let found = match path.split_once('.') {
        Some((first, rest)) if let Ok(inner) = document.get_document(first) => return value_at(inner, rest),
        _ => document.get(path),
    };
    found.cloned().unwrap_or(Bson::Null)
}

pub fn key_filter(document: &Document, key: &[String]) -> Document {
    key.iter().map(|name| (name.clone(), doc! {"$eq": value_at(document, name)}.into())).collect()
}

impl Upsert {
    /// The statement of an `update` that stores a document.
    pub fn statement(&self, mut document: Document) -> Document {
        let filter = key_filter(&document, &self.key);
        let id = document.remove("_id").filter(|_| self.has_id);
        let change = match &self.on_conflict {
            OnConflict::Update(names) => {
                let is_given = |name: &&String| document.contains_key(name.split('.').next().unwrap_or(name));
                let (given, missing): (Vec<_>, Vec<_>) = names.iter().filter(|name| *name != "_id").partition(is_given);
                let set: Document = given.into_iter().map(|name| (name.clone(), value_at(&document, name))).collect();
                let unset: Document = missing.into_iter().map(|name| (name.clone(), "".into())).collect();
                let id = id.unwrap_or_else(|| bson::oid::ObjectId::new().into());
                doc! {"$set": set, "$unset": unset, "$setOnInsert": {"_id": id}}
            }
            _ => id.map(|id| ("_id".into(), id)).into_iter().chain(document).collect(),
        };
        doc! {"q": filter, "u": change, "upsert": true}
    }
}

impl Link {
    /// Runs the `statements` of an `insert`, an `update` or a `delete`, and returns each one's error with its position.
    /// With `is_final`, it waits until they cannot be lost.
    pub fn write(
        &mut self,
        name: &TableName,
        verb: &str,
        statements: Vec<Document>,
        is_final: bool,
    ) -> Result<(u64, Vec<(usize, Error)>)> {
        let list = if verb == "insert" { "documents".into() } else { format!("{verb}s") };
        let concern = if is_final {
            doc! {"w": "majority", "j": true}
        } else {
            doc! {"w": 1}
        };
        let reply = self.on(name, verb, doc! {list: statements, "ordered": false, "writeConcern": concern})?;
        let failures =
            reply.get_array("writeErrors").map_or(&[][..], Vec::as_slice).iter().filter_map(Bson::as_document);
        let errors = failures.map(|failure| (failure.get_i32("index").unwrap_or(0) as usize, said(failure))).collect();
        Ok((reply.get_i32("n").unwrap_or(0) as u64, errors))
    }

    /// The same where no statement may fail. Returns how many documents were matched.
    fn write_all(&mut self, name: &TableName, verb: &str, statements: Vec<Document>) -> Result<u64> {
        let (count, errors) = self.write(name, verb, statements, true)?;
        errors.into_iter().next().map_or(Ok(count), |(_, error)| Err(error))
    }

    fn pour(&mut self, staged: &TableName, stage: Document) -> Result<()> {
        self.on(
            staged,
            "aggregate",
            doc! {"pipeline": [stage], "cursor": {}, "writeConcern": {"w": "majority", "j": true}},
        )
        .map(drop)
    }

    fn add(&mut self, staged: &TableName, table: &TableName) -> Result<()> {
        self.pour(staged, doc! {"$merge": {"into": &table.name, "whenMatched": "keepExisting"}})
    }

    fn upsert(&mut self, staged: &TableName, table: &TableName, upsert: &Upsert) -> Result<()> {
        let (mut statements, mut bytes) = (Vec::new(), 0);
        Self::open(&self.login)?.each(
            &self.database(staged.schema.as_deref())?,
            doc! {"find": &staged.name},
            &mut |document| {
                bytes += document.as_bytes().len();
                if statements.len() >= 1000 || (bytes > COMMAND_BYTES && !statements.is_empty()) {
                    self.write_all(table, "update", std::mem::take(&mut statements))?;
                    bytes = document.as_bytes().len();
                }
                statements.push(upsert.statement(document.try_into().map_err(damaged)?));
                Ok(true)
            },
        )?;
        if statements.is_empty() { Ok(()) } else { self.write_all(table, "update", statements).map(drop) }
    }
}

impl Server for Link {
    type Step = Step;

    fn lock(&mut self, table: &TableName) -> Result<Box<dyn Lock>> {
        let mut lease = Lease {
            link: Self::open(&self.login)?,
            collection: table.beside(COMMIT_LOG),
            id: format!("lock {}", table.name),
            holder: consign_storage::random_token(),
        };
        while !lease.renew(true)? {
            let free = doc! {"_id": &lease.id, "until": bson::DateTime::from_millis(0)};
            if rejection_of(self.write_all(&lease.collection, "insert", vec![free]))?.is_err() {
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        let (lease, (alive, dropped)) = (Arc::new(Mutex::new(lease)), mpsc::channel());
        let renewed = lease.clone();
        std::thread::spawn(move || {
            while dropped.recv_timeout(Duration::from_millis(LEASE_MILLIS as u64 / 5)) == Err(RecvTimeoutError::Timeout)
            {
                renewed.lock().unwrap_or_else(PoisonError::into_inner).renew(false).ok();
            }
        });
        Ok(Box::new(LeaseLock { lease, _alive: alive }))
    }

    fn ensure(&mut self, _: &TableName, _: &Table) -> Result<()> {
        Ok(())
    }

    fn own_rows(&mut self, name: &TableName, matching: &[Field]) -> Result<Vec<OwnRow>> {
        let mut filter: Document =
            matching.iter().map(|(column, value)| (column.to_string(), (*value).into())).collect();
        // Where the key is known, the index of `_id` serves.
        match (filter.get_str("run_id").map(String::from), filter.get_str("feed")) {
            (Ok(id), _) => drop(filter.insert("_id", id)),
            (_, Ok(feed)) => drop(filter.insert("_id", doc! {"$gte": format!("{feed}/"), "$lt": format!("{feed}0")})),
            _ => {}
        }
        let row = |document: Document| {
            document
                .into_iter()
                .filter(|(name, _)| name != "_id")
                .filter_map(|(name, it)| Some((name, it.as_str()?.into())))
                .collect()
        };
        Ok(self.all(name, "find", doc! {"filter": filter})?.into_iter().map(row).collect())
    }

    fn put(&mut self, name: &TableName, changes: &[Change]) -> Result<()> {
        let filter = |change: &Change| doc! {"_id": key_of(&change.row)};
        let fields =
            |change: &Change| change.row.iter().map(|(name, value)| (name.clone(), value.into())).collect::<Document>();
        for some in changes.chunk_by(|one, next| one.is_deleted == next.is_deleted).flat_map(|same| same.chunks(32)) {
            if some[0].is_deleted {
                self.write_all(name, "delete", some.iter().map(|it| doc! {"q": filter(it), "limit": 1}).collect())?;
            } else {
                self.write_all(
                    name,
                    "update",
                    some.iter().map(|it| doc! {"q": filter(it), "u": fields(it), "upsert": true}).collect(),
                )?;
            }
        }
        Ok(())
    }

    fn take(&mut self, step: &Step, may_have_run: bool) -> Result<()> {
        if let Step::Replace { staged, .. } | Step::Add { staged, .. } | Step::Upsert { staged, .. } = step
            && self.options(staged)?.is_none()
        {
            return Err(Error::new(Kind::NoTable, format!("the staging collection {staged} is gone")));
        }
        match step {
            Step::Delete(statement) => {
                let query = Query::parse(statement, self.login.zone)?;
                self.write_all(&query.collection, "delete", vec![doc! {"q": query.filter(), "limit": 0}]).map(drop)
            }
            Step::Replace { staged, table } => self.pour(staged, doc! {"$out": &table.name}),
            Step::Add { staged, table } => self.add(staged, table),
            Step::Upsert { staged, table, upsert } => self.upsert(staged, table, upsert),
            Step::Rename { staged, table } => {
                let database = self.database(table.schema.as_deref())?;
                let [from, to] = [staged, table].map(|name| format!("{database}.{}", name.name));
                match self.run(
                    "admin",
                    doc! {"renameCollection": from, "to": to, "writeConcern": {"w": "majority", "j": true}},
                ) {
                    Err(error) if error.kind == Kind::NoTable && may_have_run => Ok(()),
                    // Another client has made the collection meanwhile, or the user may not rename.
                    Err(error) if ![Kind::Transient, Kind::NoTable].contains(&error.kind) => self.add(staged, table),
                    outcome => outcome.map(drop),
                }
            }
        }
    }

    fn adds_rows(step: &Step) -> bool {
        !matches!(step, Step::Delete(_))
    }

    fn list(&mut self, schema: Option<&str>) -> Result<Vec<TableEntry>> {
        self.tables(schema)
    }

    fn drop_table(&mut self, name: &TableName) -> Result<()> {
        match self.on(name, "drop", Document::new()) {
            Err(error) if error.kind == Kind::NoTable => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

/// A document that names the holder of a lock, and until when, by the server's clock.
struct Lease {
    link: Link,
    collection: TableName,
    id: String,
    holder: String,
}

struct LeaseLock {
    lease: Arc<Mutex<Lease>>,
    /// Dropping this ends the thread that renews the lease.
    _alive: Sender<()>,
}

impl Lease {
    /// Returns whether this holder has the lock. It `may_take` one that has run out.
    fn renew(&mut self, may_take: bool) -> Result<bool> {
        let filter = if may_take {
            doc! {"_id": &self.id, "$expr": {"$lt": ["$until", "$$NOW"]}}
        } else {
            doc! {"_id": &self.id, "holder": &self.holder}
        };
        let change = doc! {"$set": {"holder": {"$literal": &self.holder}, "until": {"$add": ["$$NOW", LEASE_MILLIS]}}};
        Ok(self.link.write(&self.collection, "update", vec![doc! {"q": filter, "u": [change]}], false)?.0 > 0)
    }
}

impl Lock for LeaseLock {
    fn is_held(&mut self) -> Result<bool> {
        self.lease.lock().unwrap_or_else(PoisonError::into_inner).renew(false)
    }
}

impl Drop for LeaseLock {
    fn drop(&mut self) {
        let Lease { link, collection, id, holder } = &mut *self.lease.lock().unwrap_or_else(PoisonError::into_inner);
        link.write(collection, "delete", vec![doc! {"q": {"_id": &*id, "holder": &*holder}, "limit": 1}], false).ok();
    }
}
