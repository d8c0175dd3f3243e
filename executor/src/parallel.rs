//! Two kinds of parallel work: the blocks of one file in order, and many files in any order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, OnceLock};
use std::thread;

use consign_manifest::Exit;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};

/// The size of a block of input, small enough that it and its result stay in a core's cache.
const BLOCK_BYTES: usize = 256 << 10;

const LARGE_BLOCK_BYTES: usize = 8 << 20;

/// Records on their way to a worker.
pub trait Block: Send {
    /// About how much memory they take. Only a large size matters.
    fn bytes(&self) -> usize;
}

impl Block for Buffer {
    fn bytes(&self) -> usize {
        self.len()
    }
}

/// The number of a block whose records are still to be made.
impl Block for u64 {
    fn bytes(&self) -> usize {
        0
    }
}

/// The threads that convert records, shared by every file in flight.
pub struct Workers {
    /// The threads. With `None`, everything happens on the calling thread, and nothing is read ahead.
    pool: Option<ThreadPool>,
    /// How many blocks of one file may be in flight, which is what bounds memory.
    window: usize,
    pub block_bytes: usize,
    /// The threads that one file in flight may use to decompress itself.
    #[cfg_attr(not(feature = "columnar"), expect(dead_code))]
    pub threads_per_file: usize,
}

impl Workers {
    pub fn new(threads: usize, files_in_flight: usize) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| Error::new(Exit::Usage, format!("cannot start {threads} threads: {error}")))?;
        let files = files_in_flight.max(1);
        let block_bytes = if files > 8 { BLOCK_BYTES / 4 } else { BLOCK_BYTES };
        Ok(Self {
            pool: Some(pool),
            window: (4 * threads / files).max(2),
            block_bytes,
            threads_per_file: (threads / files).max(1),
        })
    }

    pub fn serial() -> Self {
        Self { pool: None, window: 0, block_bytes: 16 << 10, threads_per_file: 1 }
    }

    /// Applies `work` to each block that `produce` hands over, and gives the results to `consume` in the same order.
    /// Producing, working and consuming overlap, except for a very large block, which is alone in memory.
    pub fn in_order<T: Block, U: Send>(
        &self,
        produce: impl FnOnce(&mut dyn FnMut(T) -> Result<()>) -> Result<()>,
        work: impl Fn(T) -> U + Sync,
        mut consume: impl FnMut(U) -> Result<()> + Send,
    ) -> Result<()> {
        let Some(pool) = &self.pool else { return produce(&mut |block| consume(work(block))) };
        let (queue, pending) = mpsc::sync_channel::<(Receiver<U>, Option<Sender<()>>)>(self.window);
        thread::scope(|threads| {
            let consumer = threads.spawn(move || {
                pending
                    .into_iter()
                    .try_for_each(|(receiver, _until_consumed)| consume(receiver.recv().map_err(|_| Error::Cancelled)?))
            });
            let work = &work;
            let produced = pool.in_place_scope_fifo(move |pool| {
                produce(&mut |block| {
                    let (result, receiver) = mpsc::sync_channel(1);
                    let (until_consumed, consumed) = (block.bytes() > LARGE_BLOCK_BYTES).then(mpsc::channel).unzip();
                    pool.spawn_fifo(move |_| drop(result.send(work(block))));
                    queue.send((receiver, until_consumed)).map_err(|_| Error::Cancelled)?;
                    if let Some(consumed) = consumed {
                        consumed.recv().ok();
                    }
                    Ok(())
                })
            });
            // The consumer's error wins, since it comes earlier in the file.
            consumer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(produced)
        })
    }
}

/// Background jobs of some milliseconds or more, whose results a reader or a writer takes in order.
pub struct OrderedJobs<T> {
    running: VecDeque<Job<T>>,
    threads: usize,
}

enum Job<T> {
    Running(thread::JoinHandle<T>),
    Done(T),
}

impl<T: Send + 'static> OrderedJobs<T> {
    pub fn new(threads: usize) -> Self {
        Self { running: VecDeque::new(), threads }
    }

    /// Starts a job. If too many are running, first waits for the oldest, and returns its result.
    pub fn push(&mut self, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        if self.threads == 0 {
            return Some(job());
        }
        self.queue(|| Job::Running(thread::spawn(job)))
    }

    /// Like `push`, for work that was too little for a thread.
    pub fn push_result(&mut self, result: T) -> Option<T> {
        if self.threads == 0 { Some(result) } else { self.queue(|| Job::Done(result)) }
    }

    fn queue(&mut self, start: impl FnOnce() -> Job<T>) -> Option<T> {
        let oldest = if self.running.len() == self.threads { self.pop() } else { None };
        self.running.push_back(start());
        oldest
    }

    pub fn pop(&mut self) -> Option<T> {
        Some(match self.running.pop_front()? {
            Job::Running(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Job::Done(result) => result,
        })
    }
}

/// Works on at most `concurrency` items at once. After a failure no further item is begun.
pub fn for_each<T: Sync>(items: &[T], concurrency: usize, work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let failure = OnceLock::new();
    let worker = || {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed))
            && failure.get().is_none()
        {
            match work(item) {
                Ok(()) => {}
                // Another item has failed, and its own thread reports that.
                Err(Error::Cancelled) => break,
                Err(error) => drop(failure.set(error)),
            }
        }
    };
    thread::scope(|threads| {
        for _ in 1..concurrency.min(items.len()) {
            threads.spawn(worker);
        }
        worker();
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// A buffer that returns to a shared pool when it is dropped. The allocator would hand memory of this size back to the
/// system, and every block would pay for fresh pages.
pub struct Buffer(Vec<u8>);

static FREE_BUFFERS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

impl Default for Buffer {
    fn default() -> Self {
        Self(lock(&FREE_BUFFERS).pop().unwrap_or_default())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.0.capacity() <= 8 * BLOCK_BYTES {
            self.0.clear();
            lock(&FREE_BUFFERS).push(std::mem::take(&mut self.0));
        }
    }
}

impl std::ops::Deref for Buffer {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl std::ops::DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

/// Locks a mutex even if it is poisoned. A panic elsewhere must not keep the report from being written.
pub fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
