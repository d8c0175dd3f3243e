//! Makes one part of a job that converts records: from the source, through the conversion, to the sink.

use std::sync::Once;
use std::thread;
use std::time::Duration;

use consign_manifest::{Counts, FileReport, Records};

use super::Run;
use crate::convert::{Batch, Conversion};
use crate::error::{Error, Result};
use crate::observe::{RejectNote, SHOWN_REJECTS, Throttle, limit};
use crate::parallel::Workers;
use crate::publish::Receipt;
use crate::sink::{Attempt, ChunkSource, Execution, Goal, Part, PartWriter};
use crate::source::{self, RecordSource};
use crate::value::Reason;

/// The source, the conversion and the workers, shared by all parts.
pub struct Pipeline<'a> {
    run: &'a Run<'a>,
    records: &'a Records,
    source: Box<dyn RecordSource + 'a>,
    conversion: Conversion<'a>,
    workers: Workers,
    throttle: Throttle,
    pause: Once,
}

impl<'a> Pipeline<'a> {
    pub fn new(run: &'a Run, records: &'a Records, attempt: &mut dyn Attempt, parts: usize) -> Result<Self> {
        let Execution { manifest, flags, goal, .. } = run.execution;
        let source =
            source::open(manifest, records, run.store()?, &run.meter, &run.execution.fixes, &run.execution.overlap)?;
        let fields = source.fields()?;
        let previewing = goal.is_preview();
        run.execution.rejects.name_fields(&fields);
        let encoder = attempt.open(records, &fields)?;
        Ok(Self {
            run,
            records,
            conversion: Conversion::new(records, manifest.zone, manifest.allowed(), fields, encoder)?,
            source,
            workers: if previewing {
                Workers::serial()
            } else {
                let threads = (flags.thread_count() - usize::from(attempt.takes_processor())).max(1);
                Workers::new(threads, parts.min(attempt.concurrency()))?
            },
            throttle: Throttle::new(manifest.speed.records_per_second.filter(|_| !previewing), flags.shard_count()),
            pause: Once::new(),
        })
    }

    pub fn write(&self, part: &Part, attempt: &dyn Attempt) -> Result<Receipt> {
        let writer = attempt.writer(part, &self.conversion.encoder)?;
        let mut current =
            PartInProgress { pipeline: self, writer, receipt: Receipt { part: part.number, ..Receipt::default() } };
        match part.inputs.clone().try_for_each(|input| current.read(input)) {
            Err(Error::SeenEnough) => {}
            outcome => outcome?,
        }
        Ok(Receipt { files: current.writer.finish()?, ..current.receipt })
    }
}

/// The state of one part that is being written.
struct PartInProgress<'a> {
    pipeline: &'a Pipeline<'a>,
    writer: Box<dyn PartWriter + 'a>,
    receipt: Receipt,
}

impl PartInProgress<'_> {
    fn read(&mut self, input: usize) -> Result<()> {
        let Pipeline { run, source, conversion, workers, .. } = self.pipeline;
        let read_before = self.receipt.counts.read;
        let entry =
            source.read(input, conversion, workers, &mut |label, line, batch| self.accept(label, line, batch))?;
        let receipt = &mut self.receipt;
        receipt.inputs.extend(entry.map(|entry| FileReport { records: receipt.counts.read - read_before, ..entry }));
        run.execution.tally.update(receipt.part, receipt.counts, &receipt.inputs);
        Ok(())
    }

    fn accept(&mut self, file: &str, first_line: u64, mut batch: Batch) -> Result<()> {
        let Pipeline { run, records, throttle, pause, .. } = self.pipeline;
        let Execution { manifest, goal, tally, rejects: log, fixes, .. } = &run.execution;
        run.check_cancelled()?;
        if let Some(wanted) = self.wanted() {
            cut(&mut batch, wanted);
        }
        let before = self.receipt.counts;
        let receipt = &mut self.receipt;
        receipt.counts += batch.counts;
        receipt.notices.merge(batch.notices.placed(file, fixes.line_at(first_line)));
        let totals = tally.update(receipt.part, receipt.counts, &receipt.inputs);
        if let Some(header) = batch.header.take() {
            log.name_header(file, header);
        }
        if !batch.rejects.is_empty() {
            let note = |line, Reason { column, text }| {
                let mut note =
                    RejectNote { file: file.into(), line: first_line + line, column, reason: text, id: None };
                fixes.restore(&mut note);
                note
            };
            let rejects: Vec<_> =
                batch.rejects.drain(..).map(|it| (note(it.line, *it.rejection.0), it.record)).collect();
            let room = SHOWN_REJECTS - receipt.first_rejects.len();
            receipt.first_rejects.extend(rejects.iter().take(room).map(|(note, _)| note.clone()));
            rejects.iter().for_each(|(note, _)| receipt.reasons.add(note));
            tally.set_reasons(receipt.part, &receipt.reasons);
            log.log(receipt.part, before.rejected, &rejects)?;
            if goal.stops_at_limit() {
                limit::check_so_far(&records.error_limit, totals)?;
            }
        }
        self.writer.write(batch.chunk, ChunkSource { file, first_line, records: batch.counts.written })?;
        throttle.pass(batch.counts.read);
        let due = manifest.speed.pause.as_ref().filter(|pause| totals.written > pause.after_records);
        if let Some(due) = due
            && !goal.is_preview()
        {
            pause.call_once(|| thread::sleep(Duration::from_secs(due.seconds)));
        }
        if self.wanted() == Some(0) { Err(Error::SeenEnough) } else { Ok(()) }
    }

    /// How many more records a preview wants.
    fn wanted(&self) -> Option<u64> {
        let Goal::Preview(count) = self.pipeline.run.execution.goal else { return None };
        Some(count - self.receipt.counts.written)
    }
}

/// Drops whatever follows the first `wanted` written records.
fn cut(batch: &mut Batch, wanted: u64) {
    if batch.counts.written >= wanted {
        batch.chunk.ends.truncate(wanted as usize);
        batch.chunk.bytes.truncate(batch.chunk.ends.last().copied().unwrap_or(0));
        batch.rejects.retain(|reject| reject.written_before < wanted);
        let rejected = batch.rejects.len() as u64;
        batch.counts = Counts { read: wanted + rejected, written: wanted, filtered: 0, rejected };
    }
}
