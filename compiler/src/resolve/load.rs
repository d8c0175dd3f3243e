//! What the compiler decides of a load into a table, and can check without changing anything.

use consign_console as console;
use consign_database::{Database, Kind, Target, create_table};
use consign_manifest::text::counted;
use consign_manifest::{DestinationTable, Exit, LoadId, Manifest, Matching, OnConflict, Source, Statements};
use consign_storage::Secrets;

use crate::failure::{Failure, Result};
use crate::job::{Job, address, server_address};

const GLANCE_MILLIS: u64 = 5000;

pub fn resolve(job: &Job, load: &DestinationTable, source: &Source) -> Result<DestinationTable> {
    let (tables, inputs) = (load.tables.len(), source.pieces());
    if tables == 0 || (tables > 1 && inputs > 0 && tables != inputs) {
        let message = format!("the writer has {tables} tables, but the reader has {}", counted(inputs as u64, "input"));
        return Err(Failure::new(Exit::Invalid, message)
            .advise("Several tables pair with the inputs in order. Write one, or one for each."));
    }
    let adds = load.statements.before().next().is_none() && load.on_conflict == OnConflict::Reject;
    // A ledger says more than the log could.
    let adds = adds && job.feed.as_ref().is_none_or(|feed| feed.ledger.is_none());
    let id = match source {
        _ if job.is_scheduled => LoadId::Run,
        Source::Files(files) => {
            let inputs: Vec<_> =
                files.inputs.iter().map(|input| (address(&files.link, &input.path), &input.pin)).collect();
            LoadId::Inputs(Manifest::run_id_of(&(inputs, identity(load))))
        }
        _ => LoadId::Fresh,
    };
    Ok(DestinationTable { log: adds.then_some(id), ..load.clone() })
}

/// The same through every link to the tables.
pub fn identity(load: &DestinationTable) -> (String, Option<&str>, Vec<String>) {
    (server_address(&load.link), load.link.database.as_deref(), load.tables.iter().map(ToString::to_string).collect())
}

/// Fails if the records do not fit the destination. The inner error says why that was not looked at.
pub fn inspect(
    manifest: &Manifest,
    load: &DestinationTable,
    secrets: &Secrets,
    is_about_to_run: bool,
) -> Result<Result<()>> {
    let columns = manifest.known_columns().unwrap_or_default();
    let mut link = load.link.clone();
    // Nothing may be changed, and only these bear on which table a name means.
    link.session.retain(|it| {
        ["use ", "set search_path", "select set_config"].iter().any(|start| it.to_lowercase().starts_with(start))
    });
    link.timeout_millis = link.timeout_millis.min(GLANCE_MILLIS);
    let mut connection = match Database::open(&link, secrets, manifest.zone, manifest.logical_time)
        .and_then(|database| database.reader(None))
    {
        Ok(connection) => connection,
        // The executor has retries for that.
        Err(error) if !is_about_to_run || error.kind == Kind::Transient => return Ok(Err(error.into())),
        Err(error) => return Err(error.into()),
    };
    for table in load.tables.iter().filter(|_| !Statements::reshapes(load.statements.before())) {
        let shape = match connection.shape(table) {
            Err(error) if error.kind == Kind::Transient => return Ok(Err(error.into())),
            shape => shape?,
        };
        match shape {
            None if load.create && columns.is_empty() => {}
            None if load.create => drop(create_table(load, table, &columns, &manifest.source)?),
            None => return Err(connection.no_table(table).into()),
            Some(shape) if columns.is_empty() && load.matching == Matching::Names => {
                warn_of(shape.has_transactions, table)
            }
            Some(shape) => warn_of(Target::new(load, table, shape, &columns)?.shape.has_transactions, table),
        }
    }
    Ok(Ok(()))
}

fn warn_of(has_transactions: bool, table: &impl std::fmt::Display) {
    if !has_transactions {
        console::warn(&format!(
            "the table {table} has no transactions, so a load that fails there cannot be rolled back"
        ));
    }
}
