//! Decompresses the columns of a file on several threads. Unlike whole row groups, they need little memory each.

use std::sync::mpsc;
use std::thread;

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::{Batches, MAX_BATCH_BYTES};
use crate::decode::guard::guarded;
use crate::error::{Error, Result};

/// How many batches a thread may be ahead, which covers the time that another takes over one large page.
const AHEAD: usize = 6;

/// Hands over each batch with all its columns. `parts` have the same rows, and the columns in order.
pub fn read(label: &str, mut parts: Vec<Batches>, submit: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> {
    let next = |part: &mut Batches| guarded(label, || part.next().transpose());
    if let [only] = &mut parts[..] {
        return std::iter::from_fn(|| next(only).transpose()).try_for_each(|batch| submit(batch?));
    }
    thread::scope(|threads| {
        let start = |mut part: Batches| {
            let (sender, receiver) = mpsc::sync_channel(AHEAD);
            threads.spawn(move || {
                while let Some(batch) = next(&mut part).transpose() {
                    let has_failed = batch.is_err();
                    // Values may be far larger than the footer suggests. Nothing is read ahead of those.
                    let is_large = batch.as_ref().is_ok_and(|it| it.get_array_memory_size() as u64 > MAX_BATCH_BYTES);
                    let (until_submitted, submitted) = is_large.then(mpsc::channel::<()>).unzip();
                    if sender.send((batch, until_submitted)).is_err() || has_failed {
                        break;
                    }
                    if let Some(submitted) = submitted {
                        submitted.recv().ok();
                    }
                }
            });
            receiver
        };
        let parts: Vec<_> = parts.into_iter().map(start).collect();
        loop {
            let (batches, _until_submitted): (Vec<_>, Vec<_>) =
                parts.iter().filter_map(|part| part.recv().ok()).unzip();
            let batches = batches.into_iter().collect::<Result<Vec<_>>>()?;
            if batches.is_empty() {
                return Ok(());
            }
            let whole = if batches.len() == parts.len() { join(batches) } else { None };
            submit(whole.ok_or_else(|| Error::damaged(label, "its columns have different numbers of rows"))?)?;
        }
    })
}

fn join(batches: Vec<RecordBatch>) -> Option<RecordBatch> {
    let fields: Vec<_> = batches.iter().flat_map(|batch| batch.schema_ref().fields()).cloned().collect();
    let columns = batches.iter().flat_map(RecordBatch::columns).cloned().collect();
    RecordBatch::try_new(Schema::new(fields).into(), columns).ok()
}
