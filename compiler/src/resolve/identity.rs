//! What makes a run the same run, and a transfer the same transfer. Destinations store these hashes, so the values that
//! go into a run id must not change.

use consign_manifest::{
    Action, DatabaseLink, Destination, InputFormat, LoadNote, Manifest, Sheets, Source, SourceFiles, TransferId,
    short_hash,
};
use serde_json::{Value, json};

use super::{load, queries};
use crate::job::{Job, Reader, address, usual_schema};

/// Gives a manifest its ids, once everything else in it is decided.
pub fn assign_ids(job: &Job, manifest: &mut Manifest) {
    let files = if let Source::Files(files) = &manifest.source { Some(&**files) } else { None };
    let (plain_id, filters) = match files.filter(|_| !job.is_scheduled) {
        Some(files) => (short_hash(&(pins(files), destination(job))), record_filters(job)),
        None => (scheduled_id(job), [file_filters(job), schema_filters(job), record_filters(job)].concat()),
    };
    let mut run_id = if filters.is_empty() { plain_id.clone() } else { short_hash(&(&plain_id, filters)) };
    match manifest.ledger() {
        // Each load of a feed is a run of its own, whatever its logical time.
        Some(ledger) => run_id = short_hash(&(run_id, ledger.generation)),
        None => manifest.earlier_run_id = Some(plain_id).filter(|id| *id != run_id),
    }
    let business_date = job.logical_time.date_naive();
    let same_files = files.map(|files| short_hash(&(pins(files), destination(job), conversion(job), business_date)));
    let adding = job.transfer.table_writer().filter(|writer| !writer.clears_own_rows && manifest.ledger().is_none());
    if let (Destination::Table(load), Some(writer)) = (&mut manifest.destination, adding) {
        let mut ids = Vec::new();
        if job.is_scheduled || same_files.is_some() {
            ids.push(run_id.clone());
        }
        ids.extend(same_files);
        load.log = Some(LoadNote { ids, may_end_empty: writer.may_end_empty });
    }
    assign_transfer_id(job, manifest, run_id);
}

/// Sets the run id and the transfer id. An unchanged job with unchanged files always gets the same transfer id.
pub fn assign_transfer_id(job: &Job, manifest: &mut Manifest, run_id: String) {
    let source = match (&manifest.source, &job.transfer.reader) {
        // Hash the job's own tables and queries, since the ranges and columns change with the data. Another user or
        // session may see other rows through them.
        (Source::Tables(_), Reader::Tables(reader)) => {
            reader.sources.iter().map(|it| json!([it.rows, it.links[0].username, it.links[0].session])).collect()
        }
        (source, _) => json!(source),
    };
    let content = (source, &manifest.work, &manifest.destination, &manifest.feed, manifest.zone);
    manifest.transfer_id = TransferId::new(&run_id, &content);
    manifest.run_id = run_id;
}

/// The id of a run with a logical time. It stays the same when the run is compiled again, whatever files it finds.
pub fn scheduled_id(job: &Job) -> String {
    let source: Option<Vec<_>> = match &job.transfer.reader {
        Reader::Files(reader) => {
            let paths = reader.paths.iter().filter_map(|path| path.get());
            Some(paths.map(|path| address(&reader.link, &path.to_string())).collect())
        }
        Reader::Tables(reader) => Some(reader.sources.iter().flat_map(queries::identities).collect()),
        _ => None,
    };
    short_hash(&(source, destination(job), job.logical_time.to_utc()))
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum DestinationId<'a> {
    Table((String, Option<&'a str>, Vec<String>)),
    Folder(Option<(String, &'a consign_manifest::Layout)>),
}

fn destination(job: &Job) -> DestinationId<'_> {
    match job.transfer.table_writer() {
        Some(writer) => DestinationId::Table(load::identity(&writer.load)),
        None => DestinationId::Folder(
            job.transfer.file_writer().map(|it| (address(&it.files.link, &it.files.folder), &it.files.layout)),
        ),
    }
}

fn pins(files: &SourceFiles) -> Vec<(String, &consign_manifest::Pin)> {
    files.inputs.iter().map(|input| (address(&files.link, &input.path), &input.pin)).collect()
}

/// The job's filters that choose among files, as values to hash.
fn file_filters(job: &Job) -> Vec<Value> {
    let Some(options) = job.transfer.file_reader().map(|reader| &reader.options) else { return Vec::new() };
    let names = [("folder", &options.folder_filter), ("file", &options.file_filter)];
    let names = names.into_iter().filter_map(|(kind, filter)| Some(json!([kind, filter.as_ref()?.as_regex()])));
    // CDM writes a start of 0 where there is none.
    let times =
        [("from", options.modified_from.filter(|time| time.timestamp() > 0)), ("before", options.modified_before)];
    names.chain(times.into_iter().filter_map(|(kind, time)| Some(json!([kind, time?.to_utc()])))).collect()
}

/// The schemas in which the job looks for its source tables, as values to hash.
fn schema_filters(job: &Job) -> Vec<Value> {
    let Reader::Tables(reader) = &job.transfer.reader else { return Vec::new() };
    let mut filters = Vec::new();
    for link in reader.sources.iter().map(|source| &source.links[0]) {
        let mut choices = queries::schema_choices(link);
        // Naming the usual schema makes no other run, which would load the same rows again.
        let without_session = DatabaseLink { session: Vec::new(), ..link.clone() };
        choices.pop_if(|last| usual_schema(&without_session) == Some(last));
        filters.extend(choices.iter().map(|choice| json!(["schema", choice])));
    }
    filters
}

/// The job's filters that choose within a file, as values to hash.
fn record_filters(job: &Job) -> Vec<Value> {
    let members = job.transfer.file_reader().and_then(|reader| reader.options.member_filter.as_ref());
    let mut filters = Vec::from_iter(members.map(|filter| json!(["member", filter.as_regex()])));
    let Some(records) = job.transfer.records() else { return filters };
    match &records.input {
        Some(InputFormat::Excel(excel)) if let Sheets::Named(sheet) | Sheets::Matching(sheet) = &excel.sheets => {
            filters.push(json!(["sheet", sheet]));
        }
        Some(InputFormat::Json(json)) if !json.reference.is_empty() => filters.push(json!(["node", json.reference])),
        _ => {}
    }
    let tests = records.transforms.iter().filter(|transform| matches!(transform.action, Action::Filter { .. }));
    filters.into_iter().chain(tests.map(|transform| json!(transform))).collect()
}

/// The settings that decide which rows the files become, as values to hash.
fn conversion(job: &Job) -> impl serde::Serialize {
    let records = job.transfer.records().map(|records| (&records.columns, &records.transforms));
    (records, record_filters(job), job.transfer.table_writer().map(|writer| &writer.load.matching))
}
