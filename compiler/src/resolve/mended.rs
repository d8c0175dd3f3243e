//! `--from-rejects`: a run that adds the mended records of a rejects file to the job's destination, and does nothing else.

use std::path::Path;

use consign_manifest::{
    Destination, Exit, Input, InputFormat, Layout, Link, LoadId, Manifest, Mended, OnConflict, Source, SourceFiles,
    Statements, Work, WriteMode,
};
use consign_storage::{Secrets, Store};

use crate::failure::{Failure, Result};
use crate::job::{Job, Reader};

pub fn resolve(job: &Job, file: &Path) -> Result<Manifest> {
    let refused = |problem: &str| Failure::new(Exit::Usage, format!("--from-rejects cannot be used: {problem}"));
    let (mut manifest, mut columns) = (super::without_source(job)?, Vec::new());
    let Work::Records(records) = &mut manifest.work else { return Err(refused("a binary copy has no records")) };
    match &job.transfer.reader {
        Reader::Tables(reader) => {
            let tables = super::queries::resolve(job, reader)?;
            super::fit_to_tables(records, &tables, job.transfer.base64)?;
            columns = tables.columns;
        }
        Reader::Files(_) => {}
        _ => return Err(refused("the job makes its records up")),
    }
    (records.summed, records.output.skip_empty) = (None, true);
    if let Some(InputFormat::Json(json)) = &mut records.input {
        json.lines = true;
    }

    let unread = |error: &dyn std::fmt::Display| Failure::file(Exit::Usage, "read", file, error);
    let path = file.canonicalize().map_err(|error| unread(&error))?.to_string_lossy().into_owned();
    let pin =
        Store::open(&Link::local("/"), &Secrets::default())?.stat(&path)?.ok_or_else(|| unread(&"it is gone"))?.pin;
    // The same records are the same run, however often the file is saved.
    let text = std::fs::read(&path).map_err(|error| unread(&error))?;
    let mut lines: Vec<_> =
        text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).collect();
    lines.sort_unstable();
    let input = Input { path, pin, packing: None, md5: None, target: None, partitions: [].into(), totals: None };
    manifest.source = Source::Files(
        SourceFiles { mended: Some(Mended { columns }), ..SourceFiles::new(Link::local("/"), vec![input]) }.into(),
    );
    (manifest.run_id, manifest.feed) = (Manifest::run_id_of(&lines), None);
    match &mut manifest.destination {
        Destination::Files(files) => {
            if let Layout::Single { name } = &files.layout {
                let (prefix, suffix) = name.split_at(name.rfind('.').filter(|&dot| dot > 0).unwrap_or(name.len()));
                files.layout = Layout::parts(prefix.into(), suffix.into());
            }
            (files.mode, files.done_marker) = (WriteMode::Append, None);
        }
        Destination::Table(load) if load.tables.len() > 1 => return Err(refused("the job writes several tables")),
        Destination::Table(load) => {
            load.statements = Statements::default();
            load.log = Some(LoadId::Inputs(Manifest::run_id_of(&(&manifest.run_id, super::load::identity(load)))));
            if load.on_conflict != OnConflict::Skip {
                load.on_conflict = OnConflict::Reject;
            }
        }
        Destination::StandardOutput | Destination::Discard => {}
    }
    Ok(manifest)
}
