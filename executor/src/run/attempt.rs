//! The order of a run, whatever its source and its sink: write the missing parts, judge them all, commit.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use consign_console as console;
use consign_manifest::{Destination, Work};

use super::{Run, limit};
use crate::error::Result;
use crate::notice::Notices;
use crate::observe::{Done, with_progress};
use crate::parallel::{for_each, lock};
use crate::publish::Receipt;
use crate::sink::{Begun, Part, RecordSink, Setting};

impl Run<'_> {
    pub(super) fn until_done<S: RecordSink + ?Sized>(
        &self,
        sink: &mut S,
        write: impl Fn(&S, &[Part]) -> Result<Vec<Receipt>>,
    ) -> Result<Done> {
        loop {
            let (missing, mut receipts) = match sink.begin()? {
                Begun::Done(done) => return Ok(done),
                Begun::Parts { missing, finished } => (missing, finished),
            };
            for receipt in &receipts {
                self.setting.tally.update(receipt.part, receipt.counts, &receipt.inputs);
                self.setting.rejects.recall(&receipt.first_rejects);
            }
            self.check_markers()?;
            let written = if missing.is_empty() { Ok(Vec::new()) } else { write(sink, &missing) };
            let outcome = written.and_then(|written| {
                receipts.extend(written);
                receipts.sort_by_key(|receipt| receipt.part);
                self.judge(&receipts)?;
                sink.commit(receipts, self.setting.tally.report())
            });
            match outcome {
                Ok(Some(done)) => return Ok(done),
                Err(error) if !sink.abandon(&error) => return Err(error),
                _ => self.stopping.store(false, Ordering::Relaxed),
            }
        }
    }

    /// Has `make` write each part, as many at once as the sink takes.
    pub(super) fn stage(
        &self,
        sink: &(impl RecordSink + ?Sized),
        parts: &[Part],
        make: impl Fn(&Part) -> Result<Receipt> + Sync,
    ) -> Result<Vec<Receipt>> {
        let Setting { manifest, options, tally, .. } = &self.setting;
        let receipts = Mutex::new(Vec::new());
        let stage_part = |part: &Part| {
            let receipt =
                sink.stage(&mut || make(part)).inspect_err(|_| self.stopping.store(true, Ordering::Relaxed))?;
            tally.update(part.number, receipt.counts, &receipt.inputs);
            lock(&receipts).push(receipt);
            Ok(())
        };
        let stage_all = || for_each(parts, sink.lanes(), stage_part);
        // A bar would be drawn across the records.
        if (manifest.destination == Destination::StandardOutput || options.preview.is_some())
            && io::stdout().is_terminal()
        {
            stage_all()?;
        } else {
            with_progress(tally, &self.meter, parts.iter().map(|part| part.bytes).sum(), stage_all)?;
        }
        let receipts = std::mem::take(&mut *lock(&receipts));
        assert_eq!(receipts.len(), parts.len(), "a part is only ever stopped by another's failure");
        Ok(receipts)
    }

    /// Whether what was written may be committed.
    fn judge(&self, receipts: &[Receipt]) -> Result<()> {
        let Setting { manifest, options, tally, .. } = &self.setting;
        let mut notices = Notices::default();
        receipts.iter().for_each(|receipt| notices.absorb(receipt.notices.clone()));
        notices.warnings().for_each(|warning| console::warn(&warning));
        match &manifest.work {
            _ if options.preview.is_some() => return Ok(()),
            Work::Records(records) if options.shard.is_some() => {
                limit::check_so_far(&records.error_limit, tally.totals())?
            }
            Work::Records(records) => {
                let unescaped = receipts.iter().map(|receipt| receipt.unescaped).sum();
                limit::check_total(&records.error_limit, tally.totals(), unescaped)?;
            }
            Work::Copy => {}
        }
        let is_published = options.shard.is_none()
            && !matches!(manifest.destination, Destination::StandardOutput | Destination::Discard);
        if is_published { self.check_markers() } else { Ok(()) }
    }
}
