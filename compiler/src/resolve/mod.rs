//! From a job to a manifest: wait for the marker, list, choose, and pin.

mod choose;
pub mod destination;
pub mod load;
mod marker;
mod queries;
mod walk;

use std::time::Duration;

pub use choose::LeftOut;
use consign_manifest::{
    Action, Columns, DataType, Destination, Endpoint, Exit, FieldList, Layout, Link, Manifest, Origin, Records, Source,
    SourceFiles, SourceTables, Transform, VERSION, Work, WriteMode,
};
use consign_storage::{Secrets, Store};

use crate::failure::{Failure, Result};
use crate::job::{FileReader, Job, Reader, Writer, address};

#[derive(Clone, Copy)]
pub struct Options {
    /// Caps the job's own wait for its marker.
    pub max_wait: Option<Duration>,
    pub allow_empty: bool,
}

/// A manifest, with what the plan says beyond it.
pub struct Resolved {
    pub manifest: Manifest,
    pub left_out: LeftOut,
}

pub fn secrets_of(job: &Job) -> Secrets {
    let mut secrets = Secrets::default();
    job.passwords.iter().for_each(|(variable, value)| secrets.set(variable, value));
    secrets
}

pub fn resolve(job: &Job, options: Options) -> Result<Resolved> {
    let unusable = || Failure::new(Exit::Invalid, "the job has no reader or no writer that Consign runs");
    let (mut left_out, mut work) = (LeftOut::default(), job.transfer.work.clone());
    let source = match &job.transfer.reader {
        Reader::Files(reader) => Source::Files(Box::new(source_files(job, reader, options, &mut left_out)?)),
        Reader::Tables(reader) => Source::Tables(Box::new(queries::resolve(job, reader)?)),
        Reader::Generated(generated) => Source::Generated(generated.clone()),
        Reader::Unusable => return Err(unusable()),
    };
    let destination = match &job.transfer.writer {
        Writer::Files(writer) => Destination::Files(Box::new(writer.files.clone())),
        Writer::Table(writer) => Destination::Table(Box::new(load::resolve(job, &writer.load, &source)?)),
        Writer::StandardOutput => Destination::StandardOutput,
        Writer::Discard => Destination::Discard,
        Writer::Unusable => return Err(unusable()),
    };
    if let (Source::Tables(tables), Work::Records(records)) = (&source, &mut work) {
        fit_to_tables(records, tables, job.transfer.base64)?;
    }
    if let (Source::Files(source), Destination::Files(files)) = (&source, &destination) {
        destination::check_targets(source, files)?;
        if matches!(files.mode, WriteMode::Truncate | WriteMode::SkipSameSize) {
            destination::check_inputs_survive(
                source,
                files,
                job.transfer.records().map_or(0, |it| it.output.partitions.len()),
            )?;
        }
    }
    let manifest = Manifest {
        version: VERSION,
        name: job.name.clone(),
        logical_time: job.logical_time,
        zone: job.zone,
        parameters: job.parameters.clone(),
        run_id: run_id(job),
        source,
        work,
        destination,
        speed: job.transfer.speed.clone(),
    };
    Ok(Resolved { manifest, left_out })
}

/// Checks the job's columns against those of its queries, and has the binary ones written as Base64 if it says so.
fn fit_to_tables(records: &mut Records, tables: &SourceTables, base64: bool) -> Result<()> {
    let (label, width) = (tables.inputs.first().map_or("", |input| &input.label), tables.columns.len());
    let beyond = |index| {
        Failure::new(Exit::Invalid, format!("{label} has {width} columns, too few for the one with index {index}"))
    };
    if let Columns::Listed(columns) = &records.columns {
        for column in columns {
            match &column.from {
                Origin::Name(name) => drop(queries::column(&tables.columns, name, label)?),
                Origin::Index(index) if *index >= width => return Err(beyond(index)),
                Origin::Partition(name) => {
                    return Err(Failure::new(
                        Exit::Invalid,
                        format!("{label} is in no folder, and so has no partition `{name}`"),
                    ));
                }
                _ => {}
            }
        }
    }
    let columns = records.outgoing(&FieldList::of(&tables.columns));
    if let Some(transform) = records.transforms.iter().find(|transform| transform.column >= columns.len()) {
        return Err(beyond(&transform.column));
    }
    let binary = columns.iter().enumerate().filter(|(_, column)| base64 && column.data_type == DataType::Binary);
    records.transforms.extend(binary.map(|(column, _)| Transform { column, action: Action::Base64 }));
    Ok(())
}

fn source_files(job: &Job, reader: &FileReader, options: Options, left_out: &mut LeftOut) -> Result<SourceFiles> {
    choose::check_window(&reader.options)?;
    let store = Store::open(&reader.link, &secrets_of(job))?;
    let markers = marker::wait(&store, reader, options.max_wait)?;
    let destination = job.transfer.file_writer().map(|writer| &writer.files);
    let chooser = choose::Chooser {
        store: &store,
        reader,
        markers: &markers,
        done_marker: destination.and_then(|files| Some(address(&files.link, files.done_marker.as_ref()?))),
        is_copy: destination.is_some_and(|files| files.layout == Layout::Tree),
        records: job.transfer.records(),
        left_out,
    };
    let inputs = chooser.choose(options.allow_empty || reader.options.allow_empty)?;
    let mut link = reader.link.clone();
    pin_host_key(&mut link, &store)?;
    let member_filter = reader.options.member_filter.as_ref().map(|filter| filter.as_regex().into());
    Ok(SourceFiles { link, markers: markers.into_iter().map(|found| found.marker).collect(), inputs, member_filter })
}

/// Records the key that `known_hosts` vouched for, so that the manifest runs on machines that lack that file.
fn pin_host_key(link: &mut Link, store: &Store) -> Result<()> {
    if let Endpoint::Sftp(sftp) = &mut link.endpoint
        && sftp.host_key.is_none()
    {
        sftp.host_key = store.host_key()?;
    }
    Ok(())
}

/// Stays the same when a scheduled run is compiled again, whatever files it finds then.
fn run_id(job: &Job) -> String {
    let source = job.transfer.file_reader().map(|reader| {
        let paths = reader.paths.iter().filter_map(|path| path.get());
        paths.map(|path| address(&reader.link, &path.to_string())).collect::<Vec<_>>()
    });
    let source = match &job.transfer.reader {
        Reader::Tables(reader) => Some(reader.sources.iter().flat_map(queries::identities).collect()),
        _ => source,
    };
    let time = job.logical_time.to_utc();
    if let Some(writer) = job.transfer.table_writer() {
        return Manifest::run_id_of(&(source, load::identity(&writer.load), time));
    }
    let destination =
        job.transfer.file_writer().map(|it| (address(&it.files.link, &it.files.folder), &it.files.layout));
    Manifest::run_id_of(&(source, destination, time))
}
