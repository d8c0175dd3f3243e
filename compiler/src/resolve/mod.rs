//! From a job to a manifest: wait for the marker, list, choose, and pin.

mod choose;
pub mod destination;
mod marker;
mod walk;

use std::time::Duration;

pub use choose::LeftOut;
use consign_manifest::{Destination, Endpoint, Exit, Layout, Link, Manifest, Source, SourceFiles, VERSION, WriteMode};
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
    let destination = match &job.transfer.writer {
        Writer::Files(writer) => Destination::Files(Box::new(writer.files.clone())),
        Writer::StandardOutput => Destination::StandardOutput,
        Writer::Discard => Destination::Discard,
        Writer::Unusable => return Err(unusable()),
    };
    let mut left_out = LeftOut::default();
    let source = match &job.transfer.reader {
        Reader::Files(reader) => Source::Files(Box::new(source_files(job, reader, options, &mut left_out)?)),
        Reader::Generated(generated) => Source::Generated(generated.clone()),
        Reader::Unusable => return Err(unusable()),
    };
    if let (Source::Files(source), Destination::Files(files)) = (&source, &destination) {
        destination::check_targets(source, files)?;
        if matches!(files.mode, WriteMode::Truncate | WriteMode::SkipSameSize) {
            destination::check_inputs_survive(source, files)?;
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
        work: job.transfer.work.clone(),
        destination,
        speed: job.transfer.speed.clone(),
    };
    Ok(Resolved { manifest, left_out })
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
    let destination =
        job.transfer.file_writer().map(|it| (address(&it.files.link, &it.files.folder), &it.files.layout));
    Manifest::run_id_of(&(source, destination, job.logical_time.to_utc()))
}
