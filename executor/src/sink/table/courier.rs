//! Sends blocks on a thread of its own, so that the next one is ready the moment that the server has taken the last.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use super::block::RowBlock;
use crate::error::{Error, Result};

pub struct Courier {
    full: SyncSender<RowBlock>,
    sent: Receiver<RowBlock>,
    is_busy: bool,
}

/// Runs `fill`, and has `send` take each block that it hands to the courier, which it must drop. Returns once all are sent.
pub fn run<T>(send: impl Fn(&RowBlock) -> Result<()> + Send, fill: impl FnOnce(Courier) -> Result<T>) -> Result<T> {
    let (full, waiting) = mpsc::sync_channel::<RowBlock>(0);
    let (done, sent) = mpsc::channel();
    thread::scope(|threads| {
        let sender = threads
            .spawn(move || waiting.into_iter().try_for_each(|block| send(&block).map(|()| drop(done.send(block)))));
        let filled = fill(Courier { full, sent, is_busy: false });
        // The sender's error wins, since it comes earlier in the source.
        sender.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(filled)
    })
}

impl Courier {
    /// Takes a block, and returns the memory of an earlier one. A very large block is alone in memory.
    pub fn swap(&mut self, block: RowBlock) -> Result<RowBlock> {
        let is_large = block.is_large;
        self.full.send(block).map_err(|_| Error::Cancelled)?;
        let earlier = if self.is_busy { self.wait()? } else { RowBlock::default() };
        self.is_busy = !is_large;
        if is_large {
            self.wait()?;
        }
        Ok(earlier)
    }

    fn wait(&self) -> Result<RowBlock> {
        self.sent.recv().map_err(|_| Error::Cancelled)
    }
}
