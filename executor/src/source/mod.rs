//! Where records come from. A new kind of source is one file here, and one line in [`open`].

mod files;
mod fixed_rejects;
mod generated;
mod overlap;
mod readers;
mod tables;

use consign_database::CAN_CONNECT;
use std::sync::Arc;

use consign_manifest::{FieldList, FileReport, Manifest, Records, Source};

pub use self::overlap::Overlap;
pub use self::tables::Tables;
use crate::convert::Conversion;
use crate::decode::Emit;
use crate::error::{Error, Result};
use crate::observe::{Fixes, Meter};
use crate::parallel::Workers;
use crate::read::SourceStore;

pub trait RecordSource: Sync {
    /// The fields of the records. Empty if they have no names, or the job has no use for them.
    fn fields(&self) -> Result<FieldList>;

    /// Gives `emit` the batches of one input, in order. Returns the input's entry in the report, if it has one,
    /// with no records counted.
    fn read(&self, input: usize, conversion: &Conversion, workers: &Workers, emit: Emit) -> Result<Option<FileReport>>;
}

/// Opens the manifest's source. `store` is set if the source is files.
pub fn open<'a>(
    manifest: &'a Manifest,
    records: &'a Records,
    store: Option<&'a SourceStore>,
    meter: &Arc<Meter>,
    fixes: &'a Fixes,
    overlap: &'a Overlap,
) -> Result<Box<dyn RecordSource + 'a>> {
    Ok(match &manifest.source {
        Source::Files(source)
            if let (Some(fixed), [input], Some(store)) = (&source.fixed_rejects, &source.inputs[..], store) =>
        {
            Box::new(fixed_rejects::FixedRejects { store, input, columns: &fixed.columns, records, manifest, fixes })
        }
        Source::Files(source) => {
            Box::new(files::Files::new(store.expect("files have a store"), &source.inputs, records, manifest)?)
        }
        Source::Tables(source) if !CAN_CONNECT => {
            return Err(Error::lacks(&source.links.first().map(|link| link.engine.to_string()).unwrap_or_default()));
        }
        Source::Tables(source) => {
            let overlap = manifest.cursor().filter(|cursor| cursor.mark.hashes_rows).map(|cursor| (cursor, overlap));
            Box::new(Tables::open(manifest, source, records, meter, overlap)?)
        }
        Source::Generated(source) => Box::new(generated::Generator::new(source, &manifest.transfer_id, meter)),
    })
}
