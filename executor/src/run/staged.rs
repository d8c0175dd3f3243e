//! A run that writes files: stage the parts that are missing, then publish them all.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use consign_manifest::text::counted;
use consign_manifest::{DestinationFiles, Exit, Report, Source, Work};

use super::parts::{Part, parts};
use super::records::Pipeline;
use super::{Run, copy, limit};
use crate::error::{Error, Result};
use crate::observe::{Done, Phase, console, with_progress};
use crate::parallel::{for_each, lock};
use crate::publish::{Existing, Publisher, Receipt, StagedUpload, Staging};
use crate::read::SourceStore;

/// How often a run starts over because another run of the same manifest cleared its staging.
const MAX_ATTEMPTS: usize = 4;

type Receipts = BTreeMap<usize, Receipt>;

pub fn run(run: &Run, destination: &DestinationFiles) -> Result<Done> {
    let lanes = run.manifest.speed.concurrency.clamp(1, 256);
    let publisher = Publisher::open(destination, run.transfer.clone(), run.options.replace, lanes, run.tally)?;
    let parts = parts(run, &destination.layout);
    for _ in 0..MAX_ATTEMPTS {
        if let Some(report) = publisher.finish_unfinished()? {
            return Ok(Done { verb: "published", report });
        }
        if !run.options.commit {
            run.rejects.begin()?;
        } else if run.options.rejects.is_some() {
            console::warn("a commit reads no records, so it lists no rejects; give --rejects to each shard".into());
        }
        let attempt = Attempt { run, publisher: &publisher, staging: Staging::new(&publisher)?, lanes };
        if let Some(done) = attempt.complete(&parts)? {
            return Ok(done);
        }
        console::info("the staged files are gone, as when another run of this manifest has published; starting over");
        run.stopping.store(false, Ordering::Relaxed);
    }
    let folder = destination.link.locate(&destination.folder);
    Err(Error::Failed(
        Exit::Storage,
        format!(
            "the files staged in {folder} keep vanishing or changing. If the server takes \
        uploads away or hides names that start with a dot, set `writeToTempFile: false`"
        ),
    ))
}

struct Attempt<'a> {
    run: &'a Run<'a>,
    publisher: &'a Publisher<'a>,
    staging: Staging,
    lanes: usize,
}

impl Attempt<'_> {
    /// `None` if the staging was cleared under it.
    fn complete(&self, all: &[Part]) -> Result<Option<Done>> {
        let Self { run, publisher, staging, .. } = self;
        let targets: Vec<_> = all.iter().filter_map(|part| part.target.clone()).collect();
        let sum_files =
            targets.iter().filter(|_| publisher.destination.md5_files).map(|target| format!("{target}.md5"));
        let sum_files: Vec<_> = sum_files.collect();
        let existing = publisher.check(&targets.iter().chain(&sum_files).map(String::as_str).collect::<Vec<_>>())?;
        let parts = self.own_parts(all, &existing);
        // A commit needs the source only for its markers.
        let has_markers = matches!(&run.manifest.source, Source::Files(files) if !files.markers.is_empty());
        let source = if run.options.commit && !has_markers { None } else { run.open_source()? };
        let mut receipts = self.reusable(&parts)?;
        let missing: Vec<_> = parts.into_iter().filter(|part| !receipts.contains_key(&part.number)).collect();
        if run.options.commit && !missing.is_empty() {
            return Err(not_staged(run, &missing));
        }

        let outcome = self.stage(source.as_ref(), &missing).and_then(|staged| {
            receipts.extend(staged);
            self.conclude(source.as_ref(), receipts)
        });
        if let Err(error) = &outcome
            && run.tally.phase() != Phase::Publishing
        {
            if matches!(error, Error::Storage(_)) && staging.was_cleared() {
                return Ok(None);
            }
            staging.leave();
        }
        outcome
    }

    /// The parts of this shard, without the copies that the destination has already.
    fn own_parts<'p>(&self, all: &'p [Part], existing: &Existing) -> Vec<&'p Part> {
        let run = self.run;
        let sizes: Vec<_> = all.iter().map(|part| run.bytes_of(part.pieces.clone()).unwrap_or(0)).collect();
        let owned = run.options.shard.map_or_else(|| vec![true; all.len()], |shard| shard.owns(&sizes));
        let is_there = |part: &&Part| {
            let plain = run.inputs().get(part.number).is_some_and(|input| input.packing.is_none());
            let mode = self.publisher.destination.mode;
            plain && part.target.as_ref().is_some_and(|target| existing.keeps(mode, target, sizes[part.number]))
        };
        let (skipped, parts): (Vec<_>, Vec<_>) = all.iter().filter(|part| owned[part.number]).partition(is_there);
        if !skipped.is_empty() {
            console::info(format!("skipping {} of the same name and size", counted(skipped.len() as u64, "file")));
        }
        parts
    }

    /// The parts that earlier runs and other shards have finished.
    fn reusable(&self, parts: &[&Part]) -> Result<Receipts> {
        let (run, mut finished) = (self.run, self.staging.finished_parts()?);
        // Rejected records are not kept, so listing them takes reading them again.
        let lists_rejects = run.options.rejects.is_some() && !run.options.commit;
        let receipts = parts.iter().filter_map(|part| finished.remove_entry(&part.number));
        let receipts: Receipts =
            receipts.filter(|(_, receipt)| !lists_rejects || receipt.counts.rejected == 0).collect();
        for receipt in receipts.values() {
            run.tally.update(receipt.part, receipt.counts, &receipt.inputs);
            run.rejects.recall(&receipt.first_rejects);
        }
        if !receipts.is_empty() && !run.options.commit {
            console::info(format!("reusing {} that an earlier run finished", counted(receipts.len() as u64, "part")));
        }
        Ok(receipts)
    }

    fn stage(&self, source: Option<&SourceStore>, parts: &[&Part]) -> Result<Receipts> {
        let Self { run, staging, lanes, .. } = self;
        if parts.is_empty() {
            return Ok(Receipts::new());
        }
        let pipeline = match &run.manifest.work {
            Work::Records(records) => Some(Pipeline::new(run, records, source, parts.len().min(*lanes))?),
            Work::Copy => None,
        };
        let make = |part: &Part| match (&pipeline, source) {
            (Some(pipeline), _) => {
                let upload = StagedUpload::start(staging, part.target.clone().unwrap_or_default())?;
                let (receipt, upload) = pipeline.write_part(part.number, part.pieces.clone(), upload)?;
                Ok(Receipt { files: upload.finish(receipt.counts.written)?, ..receipt })
            }
            (None, source) => copy::copy_part(run, source.expect("the manifest was validated"), staging, part),
        };
        staging.enter()?;
        let receipts = Mutex::new(Receipts::new());
        let stage_part = |part: &&Part| {
            let receipt = staging.retrying(|| make(part))?;
            for input in &receipt.inputs {
                console::detail(format!("staged {}", input.path));
            }
            run.tally.update(part.number, receipt.counts, &receipt.inputs);
            lock(&receipts).insert(part.number, receipt.clone());
            staging.keep(receipt)
        };
        let total_bytes = run.bytes_of(parts.iter().flat_map(|part| part.pieces.clone()));
        with_progress(run.tally, &run.meter, total_bytes, || {
            for_each(parts, *lanes, |part| {
                stage_part(part).inspect_err(|_| run.stopping.store(true, Ordering::Relaxed))
            })
        })?;
        let receipts = std::mem::take(&mut *lock(&receipts));
        assert_eq!(receipts.len(), parts.len(), "a part is only ever stopped by another's failure");
        Ok(receipts)
    }

    fn conclude(&self, source: Option<&SourceStore>, receipts: Receipts) -> Result<Option<Done>> {
        let Self { run, publisher, staging, .. } = self;
        let unescaped = receipts.values().map(|receipt| receipt.unescaped).sum();
        let files: Vec<_> = receipts.into_values().flat_map(|receipt| receipt.files).collect();
        let report = run.tally.report();
        let limit = if let Work::Records(records) = &run.manifest.work { Some(&records.error_limit) } else { None };
        if run.options.shard.is_some() {
            limit.map_or(Ok(()), |limit| limit::check_so_far(limit, report.records))?;
            staging.flush()?;
            let outputs = publisher.outputs(&files);
            return Ok(Some(Done { verb: "staged", report: Report { outputs, ..report } }));
        }
        limit.map_or(Ok(()), |limit| limit::check_total(limit, report.records, unescaped))?;
        if let (Some(source), Source::Files(files)) = (source, &run.manifest.source) {
            source.check_markers(&files.markers)?;
        }
        let verb = if files.is_empty() { "nothing to publish" } else { "published" };
        Ok(publisher.publish(staging, &files, &report)?.map(|report| Done { verb, report }))
    }
}

fn not_staged(run: &Run, missing: &[&Part]) -> Error {
    let first = missing[0].number;
    let name = run.inputs().get(first).map_or_else(|| format!("channel {first}"), |input| input.path.clone());
    let message = format!(
        "nothing is staged for {}, such as {name}. Run every shard to its end first, unless this manifest is published already",
        counted(missing.len() as u64, "part")
    );
    Error::Failed(Exit::NotReady, message)
}
