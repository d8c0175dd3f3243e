//! Resolves a load into a table, and checks the destination without changing it.

use super::daylight_saving;
use super::selection::EXACT;
use consign_console as console;
use consign_database::{
    Column, Connection, Database, DefaultValue, Facts, Kind, Table, Target, Truncation, copy_definition, drift, engine,
    facts, table_for_records,
};
use consign_manifest::text::counted;
use consign_manifest::{
    Creation, DatabaseLink, Destination, DestinationTable, Exit, InputFormat, Manifest, Matching, OnConflict,
    OnNewColumn, Outgoing, RemovedRows, Source, Stop,
};
use consign_storage::Secrets;

use crate::failure::{Failure, Result};
use crate::job::{Job, is_same_server, server_address};
use crate::pattern::sql;

/// The longest wait for a destination that only the plan needs.
pub(super) const INSPECTION_MILLIS: u64 = 5000;

pub fn resolve(load: &DestinationTable, source: &Source) -> Result<DestinationTable> {
    let tables = load.tables.len();
    let inputs = source.input_count();
    if tables == 0 || (tables > 1 && inputs > 0 && tables != inputs) {
        let message = format!("the writer has {tables} tables, but the reader has {}", counted(inputs as u64, "input"));
        return Err(Failure::new(Exit::Invalid, message)
            .advise("Several tables pair with the inputs in order. Write one, or one for each."));
    }
    let is_same_database = |link: &DatabaseLink| is_same_server(link, &load.link);
    let reads_it = matches!(source, Source::Tables(tables) if tables.links.iter().any(is_same_database));
    let mut load =
        DestinationTable { reads_first: reads_it && facts(load.link.engine).readers_block_writers, ..load.clone() };
    if let Source::Tables(tables) = source {
        load.fields.extend(tables.columns.iter().filter(|column| column.native == EXACT).cloned());
    }
    Ok(load)
}

/// Puts the `CREATE TABLE` in the manifest, unless the columns are known only from the input, and returns the table.
/// `model` is the source table.
pub fn add_create_table(job: &Job, manifest: &mut Manifest, model: Option<&Table>) -> Option<Table> {
    let input = manifest.records().and_then(|records| records.input.as_ref());
    // A typed file gives its own types.
    let has_types = matches!(input, None | Some(InputFormat::Delimited(_) | InputFormat::Json(_)));
    let columns = manifest.known_columns().filter(|columns| has_types && !columns.is_empty())?;
    let Destination::Table(load) = &mut manifest.destination else { return None };
    let (Some(_), [name]) = (&load.create, &load.tables[..]) else { return None };
    let engine = engine(load.link.engine);
    // A table that cannot be created is an error only later, if it turns out to be missing.
    let mut table = table_for_records(engine.facts(), load, name, &columns, &manifest.source).ok()?;
    if let (Some(model), Source::Tables(source)) = (model, &manifest.source) {
        // A collection declares no columns, but every document has its key.
        let mut model = model.clone();
        if model.field_for.is_some() {
            let key = model.primary_key().to_vec();
            let field = |it: &consign_manifest::TypedColumn| Column {
                is_nullable: !key.contains(&it.name),
                ..Column::plain(it.clone())
            };
            model.columns = source.columns.iter().map(field).collect();
        }
        let model = &model;
        let field = |column: &Outgoing| model.column(&source.columns[column.field?].name).ok();
        let fields: Vec<_> = columns.iter().map(field).collect();
        let has_own_key =
            table.primary_key().iter().any(|name| !model.primary_key().iter().any(|it| it.eq_ignore_ascii_case(name)));
        let is_replaced = load.on_conflict != OnConflict::Reject || load.cleared_rows(name) == RemovedRows::All;
        // A table that gathers versions, or a copy for each day, has each key of the source many times.
        let gathers = job.feed.as_ref().is_some_and(|feed| feed.cursor.is_some()) || fields.iter().any(Option::is_none);
        let keeps_keys = !has_own_key && (is_replaced || !gathers);
        copy_definition(&mut table, model, &fields, keeps_keys);
        load.not_copied.clone_from(&model.extras);
        if !keeps_keys && model.unique_keys().next().is_some() {
            load.not_copied.push("the uniqueness of its keys".into());
        }
        let is_computed = |column: &&Column| {
            column.is_generated || matches!(column.default, Some(DefaultValue::Expression(_))) && !column.has_counter
        };
        load.not_copied.extend(
            fields.iter().flatten().copied().filter(is_computed).map(|it| format!("the expression of `{}`", it.name)),
        );
    }
    load.create = Some(Creation::Statements(engine.create_table(&load.tables[0], &table)));
    Some(table)
}

/// Identifies the destination tables, whichever data source reaches them.
pub fn identity(load: &DestinationTable) -> (String, Option<&str>, Vec<String>) {
    (server_address(&load.link), load.link.database.as_deref(), load.tables.iter().map(ToString::to_string).collect())
}

/// Fails if the records do not fit the destination. Returns remarks about its tables for the plan; the inner error says
/// why they could not be inspected.
pub fn inspect(
    manifest: &Manifest,
    load: &DestinationTable,
    secrets: &Secrets,
    is_about_to_run: bool,
) -> Result<Result<Vec<String>>> {
    let mut link = load.link.clone();
    // Inspection must change nothing, so keep only the session statements that affect what a name or a time means.
    link.session.retain(|it| {
        let is_setting =
            ["select set_config", "set time_zone"].iter().any(|start| it.to_lowercase().starts_with(start));
        is_setting || sql::search_path(it, link.engine).is_some() || sql::new_role(it, link.engine).is_some()
    });
    link.timeout_millis = link.timeout_millis.min(INSPECTION_MILLIS);
    let mut connection = match Database::open(&link, secrets, manifest.zone, manifest.logical_time)
        .and_then(|database| database.reader())
    {
        Ok(connection) => connection,
        // A file database is created by its first load.
        Err(error) if error.kind == Kind::NoTable && (load.create.is_some() || load.statements.reshapes) => {
            return Ok(Ok(Vec::new()));
        }
        // Not fatal: the executor retries temporary failures.
        Err(error) if !is_about_to_run || error.kind == Kind::Transient => return Ok(Err(error.into())),
        Err(error) => return Err(error.into()),
    };
    match check_tables(manifest, load, &mut connection).and_then(|()| remarks(manifest, load, &mut connection)) {
        Err(failure) if failure.is_retryable => Ok(Err(failure)),
        remarks => remarks.map(Ok),
    }
}

fn check_tables(manifest: &Manifest, load: &DestinationTable, connection: &mut Connection) -> Result<()> {
    if load.statements.reshapes {
        return Ok(());
    }
    let columns = manifest.known_columns().unwrap_or_default();
    for name in &load.tables {
        let Some(table) = connection.table(name)? else {
            if load.create.is_none() {
                return Err(connection.no_table(name).into());
            } else if !columns.is_empty() {
                table_for_records(connection.engine.facts(), load, name, &columns, &manifest.source)?;
            }
            continue;
        };
        if let Some(problem) = drift::lost_column(load, name, &table, &columns) {
            return Err(Failure::stop(Stop::LostColumn, problem));
        }
        let has_transactions = table.has_transactions;
        if !columns.is_empty() || load.matching != Matching::Names {
            warn_of_keys(&connection.target(load, name, table, &columns, false)?, connection.engine.facts());
        }
        if !has_transactions {
            console::warn(&format!(
                "the table {name} has no transactions, so a load that fails there cannot be rolled back"
            ));
        }
    }
    Ok(())
}

fn warn_of_keys(target: &Target, facts: &Facts) {
    let name = &target.name;
    let meets_any_key = !target.conflicts_only_on_key && !facts.names_conflict_key;
    match target.table.unique_key_count() {
        _ if target.on_conflict == OnConflict::Reject => {}
        0 => console::warn(&format!("the table {name} has no unique key, so no row can conflict, and all are added")),
        2.. if meets_any_key && target.given_keys().count() > 1 && target.on_conflict != OnConflict::Skip => {
            console::warn(&format!(
                "the table {name} has several unique keys, so a record changes the row that it matches on any of them"
            ));
        }
        _ => {}
    }
}

fn remarks(manifest: &Manifest, load: &DestinationTable, connection: &mut Connection) -> Result<Vec<String>> {
    if manifest.source.input_count() == 0 {
        return Ok(Vec::new());
    }
    if let Some((stop, problem)) = connection.removal_stop(load, manifest.allowed())? {
        return Err(Failure::stop(stop, problem));
    }
    if !manifest.allows(Stop::UnknownZone) {
        for removal in &load.removals {
            if let RemovedRows::Matching(condition) = &removal.rows {
                let query = format!("SELECT 1 FROM {} {condition}", connection.engine.syntax().table(&removal.table));
                daylight_saving::check(&query, manifest.zone, manifest.logical_time, connection)?;
            }
        }
    }
    let mut remarks = Vec::from_iter(connection.last_step(&load.tables[0])?.map(String::from));
    if let Some(columns) =
        manifest.known_columns().filter(|_| load.on_new_column != OnNewColumn::Fail && !load.statements.reshapes)
        && let Some(table) = connection.table(&load.tables[0])?
    {
        let fate = if load.on_new_column == OnNewColumn::Add { "added to the table" } else { "left out" };
        let new = drift::new_columns(load, &table, &columns).into_iter();
        remarks.extend(new.map(|at| format!("the column `{}` is new, and is {fate}", columns[at].name)));
    }
    for table in &load.statements.changed {
        if connection.table(table).is_ok_and(|found| found.is_some_and(|found| !found.can_undo())) {
            remarks.push(format!("what the statements do to {table} cannot be rolled back"));
        }
    }
    for table in &load.statements.truncated {
        let Some(found) = connection.table(table)? else { continue };
        remarks.extend(match connection.truncation(table, &found)? {
            Truncation::Delete => None,
            Truncation::AfterTrial => Some(format!(
                "the load is tried first and rolled back; TRUNCATE of {table} then runs, and cannot be rolled back"
            )),
            Truncation::Unguarded(why) => {
                Some(format!("TRUNCATE of {table} cannot be rolled back, even for a rejected row: {why}"))
            }
        });
    }
    Ok(remarks)
}
