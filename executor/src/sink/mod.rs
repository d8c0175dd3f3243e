//! Where records go. A new kind of sink is one file here, and one line in [`open`].

mod compress;
mod files;
mod lines;
mod parts;
mod preview;
mod printed;
mod table;
pub mod verify;

use consign_database::CAN_CONNECT;
use std::collections::HashSet;

use consign_manifest::{Destination, FieldList, Input, InputCompression, Manifest, Records, Report, TransferId};
pub use parts::Part;

use crate::encode::{Chunk, Encoder};
use crate::error::{Error, Result};
use crate::observe::{Done, Fixes, RejectLog, Tally};
use crate::publish::{Receipt, StagedFile};
use crate::source::Overlap;
use consign_console::RunFlags;

/// What a run is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Commit,
    /// A shard's share is staged for another run to commit.
    Stage,
    DryRun,
    /// The destination is compared with the source.
    Verify,
    /// This many records are printed.
    Preview(u64),
}

impl Goal {
    pub fn of(flags: &RunFlags) -> Self {
        match flags.preview {
            Some(count) => Self::Preview(count),
            None if flags.dry_run => Self::DryRun,
            None if flags.shard.is_some() => Self::Stage,
            None => Self::Commit,
        }
    }

    pub fn is_preview(self) -> bool {
        matches!(self, Self::Preview(_))
    }

    /// Whether the run stops at the error limit. If not, it goes on to find every reject.
    pub fn stops_at_limit(self) -> bool {
        matches!(self, Self::Commit | Self::Stage)
    }
}

/// One execution of a manifest, as a sink sees it.
pub struct Execution<'a> {
    pub manifest: &'a Manifest,
    pub transfer: TransferId,
    pub flags: &'a RunFlags,
    pub goal: Goal,
    pub tally: &'a Tally,
    pub rejects: RejectLog,
    pub fixes: Fixes,
    pub overlap: Overlap,
}

impl Execution<'_> {
    /// Returns a test of whether the input at a path holds something that was not loaded: a rejected record, or all of
    /// an archive of which nothing was read.
    pub fn has_leftovers(&self, receipts: &[Receipt]) -> impl Fn(&str) -> bool + Sync + use<> {
        let labels = self.tally.reasons().files;
        let inputs = self.manifest.source.files();
        let mut with_data = HashSet::new();
        for receipt in receipts {
            let is_copied = self.manifest.records().is_none() && !receipt.files.is_empty();
            with_data.extend(receipt.inputs.iter().filter(|it| is_copied || it.records > 0).map(|it| &it.path));
        }
        // The label of a member or a sheet is its file's path, `!` and its own.
        let has_rejected_member = |path: &str| {
            let start = format!("{path}!");
            labels.range(start.clone()..).next().is_some_and(|label| label.starts_with(&start))
        };
        let is_unread =
            |input: &Input| input.packing.is_some_and(InputCompression::is_archive) && !with_data.contains(&input.path);
        let kept =
            inputs.iter().filter(|it| labels.contains(&it.path) || has_rejected_member(&it.path) || is_unread(it));
        let kept: HashSet<_> = kept.map(|input| input.path.clone()).collect();
        move |path| kept.contains(path)
    }

    /// Forgets what has been read, since it will be read again.
    pub fn start_over(&self) -> Result<()> {
        self.tally.start_over();
        self.rejects.start_over()
    }
}

/// A destination. It gives attempts, one at a time, until one commits or the run fails.
pub trait Sink {
    /// Finishes what an earlier run has left half done, and finds out what is still to be written.
    fn start(&mut self) -> Result<Start<'_>>;

    /// Learns why an attempt ended, once that has been dropped. It may return `Error::StartOver` in place of the error.
    fn after_failure(&mut self, error: Error) -> Error {
        error
    }
}

#[expect(clippy::large_enum_variant, reason = "a run has one")]
pub enum Start<'s> {
    /// There is nothing to read.
    Done(Done),
    Attempt {
        attempt: Box<dyn Attempt + 's>,
        missing: Vec<Part>,
        finished: Vec<Receipt>,
    },
}

/// One try at writing the output. The calls come in this order: `open`, unless it is a copy; `stage` for each missing part,
/// which calls `writer` or `file`; `complete`; `commit`.
///
/// Nothing is visible at the destination before `commit`, and dropping an attempt leaves it so. Where a destination cannot
/// promise that, the attempt enters a `Phase` that says what a failure leaves. Any call may give `Error::StartOver`.
pub trait Attempt: Sync {
    /// Makes the destination ready for records with these fields, and says how they are encoded. A table's first
    /// statements run here.
    fn open(&mut self, records: &Records, fields: &FieldList) -> Result<Encoder>;

    /// How many parts may be written at once.
    fn concurrency(&self) -> usize {
        1
    }

    /// Whether writing keeps a processor busy, which the workers should then leave free.
    fn takes_processor(&self) -> bool {
        false
    }

    /// Has `make` write one part, and calls it again if that can recover from a broken link. The part is written once
    /// this returns.
    fn stage(&self, make: &mut dyn FnMut() -> Result<Receipt>) -> Result<Receipt> {
        make()
    }

    fn writer<'a>(&'a self, part: &Part, encoder: &'a Encoder) -> Result<Box<dyn PartWriter + 'a>>;

    /// Starts one file of a copy, which will be published as `target`.
    fn file(&self, _target: String) -> Result<Box<dyn CopiedFile + '_>> {
        Err(Error::bad_manifest("a copy needs a folder to write to"))
    }

    /// Writes whatever had to wait until the whole source was read within the error limit.
    fn complete(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>, receipts: Vec<Receipt>, report: Report) -> Result<Done>;
}

pub trait CopiedFile: std::io::Write {
    fn finish(self: Box<Self>) -> Result<Vec<StagedFile>>;
}

/// Where the records of a chunk come from.
#[derive(Clone, Copy)]
pub struct ChunkSource<'a> {
    pub file: &'a str,
    pub first_line: u64,
    pub records: u64,
}

pub trait PartWriter: Send {
    fn write(&mut self, chunk: Chunk, from: ChunkSource) -> Result<()>;

    /// Returns the files that the part became.
    fn finish(self: Box<Self>) -> Result<Vec<StagedFile>>;
}

pub fn open<'a>(execution: &'a Execution) -> Result<Box<dyn Sink + 'a>> {
    Ok(match (&execution.manifest.destination, execution.goal) {
        (_, Goal::Preview(_)) => Box::new(preview::Preview(execution)),
        (Destination::Files(folder), Goal::DryRun) => Box::new(files::DryRun::open(execution, folder)?),
        (Destination::Files(folder), _) => Box::new(files::StagedFiles::open(execution, folder)?),
        (Destination::Table(load), _) if !CAN_CONNECT => return Err(Error::lacks(&load.link.engine.to_string())),
        (Destination::Table(load), Goal::DryRun) => Box::new(table::DryRun::open(execution, load)?),
        (Destination::Table(load), _) => Box::new(table::TableSink::open(execution, load)?),
        (Destination::StandardOutput, Goal::Commit) => Box::new(printed::Printed { execution, is_discarded: false }),
        (Destination::StandardOutput | Destination::Discard, _) => {
            Box::new(printed::Printed { execution, is_discarded: true })
        }
    })
}
