//! Makes one part of a job that converts records.

use std::io::Write;
use std::ops::Range;
use std::sync::Once;
use std::thread;
use std::time::Duration;

use consign_manifest::{Counts, FileReport, Records, Source};

use super::{Run, Shard, limit};
use crate::convert::{Batch, Recipe};
use crate::decode::{self, Context, Decoder};
use crate::encode::Compressor;
use crate::error::{Error, Result};
use crate::observe::{RejectNote, SHOWN_REJECTS};
use crate::parallel::Workers;
use crate::publish::Receipt;
use crate::read::{SourceStore, Throttle};

/// The whole way from inputs to encoded bytes, ready for any number of parts at once.
pub struct Pipeline<'a> {
    run: &'a Run<'a>,
    records: &'a Records,
    /// Unset for generated records.
    files: Option<(&'a SourceStore, Decoder<'a>)>,
    recipe: Recipe<'a>,
    workers: Workers,
    throttle: Throttle,
    pause: Once,
}

impl<'a> Pipeline<'a> {
    pub fn new(
        run: &'a Run,
        records: &'a Records,
        source: Option<&'a SourceStore>,
        files_in_flight: usize,
    ) -> Result<Self> {
        let (manifest, options) = (run.manifest, run.options);
        let decoder = records.input.as_ref().map(|format| Decoder::new(format, records, manifest.zone)).transpose()?;
        let files = source.zip(decoder);
        let names = files.as_ref().map(|(source, decoder)| decoder.field_names(source, run.inputs())).transpose()?;
        let processors = thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.map_or(processors, |threads| threads.get().min(4 * processors));
        let previewing = options.preview.is_some();
        Ok(Self {
            run,
            records,
            files,
            recipe: Recipe::new(records, manifest.zone, names.unwrap_or_default(), previewing)?,
            workers: if previewing { Workers::serial() } else { Workers::new(threads, files_in_flight)? },
            throttle: Throttle::new(
                manifest.speed.records_per_second.filter(|_| !previewing),
                Shard::count(options.shard),
            ),
            pause: Once::new(),
        })
    }

    /// Writes these inputs or channels to `out`. The receipt has no files yet.
    pub fn write_part<W: Write + Send>(&self, part: usize, pieces: Range<usize>, out: W) -> Result<(Receipt, W)> {
        let compression = self.records.output.compression.filter(|_| self.run.options.preview.is_none());
        let receipt = Receipt { part, ..Receipt::default() };
        let mut writer = PartWriter { pipeline: self, out: Compressor::new(out, compression), receipt };
        writer.write(self.recipe.encoder.preamble())?;
        match pieces.into_iter().try_for_each(|piece| writer.read_piece(piece)) {
            Err(Error::Stopped) if writer.wanted() == Some(0) => {}
            outcome => outcome?,
        }
        if let Some((_, line)) = self.recipe.encoder.commits() {
            writer.write(line)?;
        }
        Ok((writer.receipt, writer.out.finish().map_err(Error::writing)?))
    }
}

struct PartWriter<'a, W: Write> {
    pipeline: &'a Pipeline<'a>,
    out: Compressor<W>,
    receipt: Receipt,
}

impl<W: Write + Send> PartWriter<'_, W> {
    fn read_piece(&mut self, piece: usize) -> Result<()> {
        let Pipeline { run, files, recipe, workers, .. } = self.pipeline;
        let read_before = self.receipt.counts.read;
        let sink = &mut |label: &str, line, batch| self.accept(label, line, batch);
        match (&run.manifest.source, files) {
            (Source::Generated(generated), _) => {
                let seed = u64::from_str_radix(&run.transfer.content, 16).unwrap_or_default() << 32 | piece as u64;
                let label = &format!("channel {piece}");
                decode::generated::generate(generated, seed, Context { recipe, workers, label, file_name: label }, sink)
            }
            (Source::Files(source), files) => {
                let ((store, decoder), input) =
                    (files.as_ref().expect("the manifest was validated"), &source.inputs[piece]);
                decoder.decode(store, input, recipe, workers, sink)?;
                let (receipt, path) = (&mut self.receipt, input.path.clone());
                receipt.inputs.push(FileReport {
                    path,
                    bytes: input.pin.size,
                    records: receipt.counts.read - read_before,
                });
                run.tally.update(receipt.part, receipt.counts, &receipt.inputs);
                Ok(())
            }
        }
    }

    fn accept(&mut self, file: &str, first_line: u64, mut batch: Batch) -> Result<()> {
        let Pipeline { run, records, throttle, pause, files, .. } = self.pipeline;
        run.go_on()?;
        if let Some(wanted) = self.wanted() {
            cut(&mut batch, wanted);
        }
        let (before, receipt) = (self.receipt.counts, &mut self.receipt);
        receipt.counts += batch.counts;
        receipt.unescaped += batch.encoded.unescaped;
        let totals = run.tally.update(receipt.part, receipt.counts, &receipt.inputs);
        if !batch.rejects.is_empty() {
            let note = |line, reason| RejectNote { file: file.into(), line: first_line + line, reason };
            let rejects: Vec<_> = batch.rejects.drain(..).map(|it| (note(it.line, it.reason), it.record)).collect();
            let room = SHOWN_REJECTS - receipt.first_rejects.len();
            receipt.first_rejects.extend(rejects.iter().take(room).map(|(note, _)| note.clone()));
            run.rejects.log(receipt.part, before.rejected, &rejects)?;
            if run.options.preview.is_none() {
                limit::check_so_far(&records.error_limit, totals)?;
            }
        }
        self.write_records(&batch, before.written)?;

        throttle.pass(batch.counts.read);
        if files.is_none() {
            run.meter.count(batch.encoded.bytes.len());
        }
        let due = run.manifest.speed.pause.as_ref().filter(|pause| totals.written > pause.after_records);
        if let Some(due) = due.filter(|_| run.options.preview.is_none()) {
            pause.call_once(|| thread::sleep(Duration::from_secs(due.seconds)));
        }
        if self.wanted() == Some(0) { Err(Error::Stopped) } else { Ok(()) }
    }

    fn write_records(&mut self, batch: &Batch, written_before: u64) -> Result<()> {
        let mut start = 0;
        if let Some((every, line)) = self.pipeline.recipe.encoder.commits() {
            for (&end, _) in batch.ends.iter().zip(written_before + 1..).filter(|(_, count)| *count % every == 0) {
                self.write(&batch.encoded.bytes[std::mem::replace(&mut start, end)..end])?;
                self.write(line)?;
            }
        }
        self.write(&batch.encoded.bytes[start..])
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).map_err(Error::writing)
    }

    /// How many more records a preview wants.
    fn wanted(&self) -> Option<u64> {
        self.pipeline.run.options.preview.map(|count| count - self.receipt.counts.written)
    }
}

/// Drops whatever follows the first `wanted` written records.
fn cut(batch: &mut Batch, wanted: u64) {
    if batch.counts.written >= wanted {
        batch.ends.truncate(wanted as usize);
        batch.encoded.bytes.truncate(batch.ends.last().copied().unwrap_or(0));
        batch.rejects.retain(|reject| reject.written_before < wanted);
        let rejected = batch.rejects.len() as u64;
        batch.counts = Counts { read: wanted + rejected, written: wanted, filtered: 0, rejected };
    }
}
