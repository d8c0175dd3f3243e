//! Decompresses the columns of a file on several threads. Unlike whole row groups, they need little memory each.

use std::sync::mpsc;
use std::thread;

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::Batches;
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
                    if sender.send(batch).is_err() || has_failed {
                        break;
                    }
                }
            });
            receiver
        };
        let parts: Vec<_> = parts.into_iter().map(start).collect();
        loop {
            let batches = parts.iter().filter_map(|part| part.recv().ok()).collect::<Result<Vec<_>>>()?;
            if batches.is_empty() {
                return Ok(());
            }
            let whole = join(&batches).filter(|_| batches.len() == parts.len());
            submit(whole.ok_or_else(|| Error::damaged(label, "its columns have different numbers of rows"))?)?;
        }
    })
}

fn join(batches: &[RecordBatch]) -> Option<RecordBatch> {
    let fields: Vec<_> = batches.iter().flat_map(|batch| batch.schema_ref().fields()).cloned().collect();
    let columns = batches.iter().flat_map(RecordBatch::columns).cloned().collect();
    RecordBatch::try_new(Schema::new(fields).into(), columns).ok()
}
