//! Drives one manifest from its source to its sink.

mod attempt;
mod copy;
mod pipeline;
mod validate;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use consign_manifest::{Destination, Manifest, Source, Work};

use self::pipeline::Pipeline;
use crate::error::{Error, Result};
use crate::observe::{Done, Meter, RejectLog, Tally, Throttle};
use crate::options::Options;
use crate::read::SourceStore;
use crate::sink::{self, Setting, StagedFiles};

/// What every part of a run shares.
struct Run<'a> {
    setting: Setting<'a>,
    meter: Arc<Meter>,
    store: OnceLock<SourceStore>,
    /// Set when one part has failed, so that the others stop early.
    stopping: AtomicBool,
}

pub fn run(manifest: &Manifest, options: &Options, tally: &Tally) -> Result<Done> {
    validate::check(manifest, options)?;
    let rate = manifest.speed.bytes_per_second.filter(|_| options.preview.is_none());
    let rejects = RejectLog::open(options.rejects.as_deref())?;
    let run = &Run {
        setting: Setting { manifest, transfer: manifest.transfer_id(), options, tally, rejects },
        meter: Arc::new(Meter { throttle: Throttle::new(rate, options.shard_count()), ..Meter::default() }),
        store: OnceLock::new(),
        stopping: AtomicBool::new(false),
    };
    match (&manifest.work, &manifest.destination) {
        (Work::Records(records), _) => run.until_done(&mut *sink::open(&run.setting)?, |sink, parts| {
            let pipeline = Pipeline::new(run, records, sink, parts.len().min(sink.lanes()))?;
            run.stage(sink, parts, |part| pipeline.write(part, sink))
        }),
        (Work::Copy, Destination::Files(destination)) if options.preview.is_some() => copy::preview(run, destination),
        (Work::Copy, Destination::Files(destination)) => run
            .until_done(&mut StagedFiles::open(&run.setting, destination)?, |sink, parts| {
                run.stage(sink, parts, |part| copy::copy_part(run, sink, part))
            }),
        (Work::Copy, _) => Err(Error::bad_manifest("a copy needs a folder to write to")),
    }
}

impl Run<'_> {
    /// The store of a source that is made of files. It is opened at first use: a commit may do without its secrets.
    fn store(&self) -> Result<Option<&SourceStore>> {
        let Source::Files(files) = &self.setting.manifest.source else { return Ok(None) };
        if self.store.get().is_none() {
            let store = SourceStore::open(files, self.setting.manifest.work == Work::Copy, self.meter.clone())?;
            self.store.get_or_init(|| store);
        }
        Ok(self.store.get())
    }

    fn check_markers(&self) -> Result<()> {
        match &self.setting.manifest.source {
            Source::Files(files) if !files.markers.is_empty() => {
                self.store()?.map_or(Ok(()), |store| store.check_markers(&files.markers))
            }
            _ => Ok(()),
        }
    }

    fn go_on(&self) -> Result<()> {
        if self.stopping.load(Ordering::Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }
}
