//! Drives one manifest from its inputs to its destination.

mod copy;
mod limit;
mod parts;
mod records;
mod staged;
mod streamed;
mod validate;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use consign_manifest::{Destination, Input, Manifest, Source, TransferId};
use consign_storage::{Secrets, Store};

use crate::cli::Options;
use crate::error::{Error, Result};
use crate::observe::{Done, RejectLog, Tally};
use crate::read::{Meter, SourceStore, Throttle};
pub use parts::Shard;

/// What every part of a run shares.
struct Run<'a> {
    manifest: &'a Manifest,
    transfer: TransferId,
    options: &'a Options,
    tally: &'a Tally,
    rejects: RejectLog,
    meter: Arc<Meter>,
    /// Set when one part has failed, so that the others stop early.
    stopping: AtomicBool,
}

pub fn run(manifest: &Manifest, options: &Options, tally: &Tally) -> Result<Done> {
    validate::check(manifest, options)?;
    let rate = manifest.speed.bytes_per_second.filter(|_| options.preview.is_none());
    let run = Run {
        manifest,
        transfer: manifest.transfer_id(),
        options,
        tally,
        rejects: RejectLog::open(options.rejects.as_deref())?,
        meter: Arc::new(Meter { throttle: Throttle::new(rate, Shard::count(options.shard)), ..Meter::default() }),
        stopping: AtomicBool::new(false),
    };
    match &manifest.destination {
        Destination::Files(destination) if options.preview.is_none() => staged::run(&run, destination),
        _ => streamed::run(&run),
    }
}

impl Run<'_> {
    fn inputs(&self) -> &[Input] {
        match &self.manifest.source {
            Source::Files(files) => &files.inputs,
            Source::Generated(_) => &[],
        }
    }

    /// Opens the source and checks its markers. Generated records have no store.
    fn open_source(&self) -> Result<Option<SourceStore>> {
        let Source::Files(files) = &self.manifest.source else { return Ok(None) };
        let source = SourceStore::new(Store::open(&files.link, &Secrets::default())?, self.meter.clone());
        source.check_markers(&files.markers)?;
        Ok(Some(source))
    }

    /// The size of these inputs, if the source is made of files.
    fn bytes_of(&self, pieces: impl Iterator<Item = usize>) -> Option<u64> {
        pieces.map(|piece| self.inputs().get(piece).map(|input| input.pin.size)).sum()
    }

    fn go_on(&self) -> Result<()> {
        if self.stopping.load(Ordering::Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }
}
