//! Uploads in parts, and the register of those that are open.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{MultipartId, ObjectStoreExt, PutPayload};

use super::client::{Client, runtime};
use crate::backend::{Fault, Outcome};
use crate::retry::Budget;

/// The least that S3 takes.
const FIRST_PART_SIZE: usize = 5 << 20;
const MOST_PARTS: usize = 10_000;
const ABORT_WITHIN: Duration = Duration::from_secs(2);

static OPEN: Mutex<Vec<Arc<Multipart>>> = Mutex::new(Vec::new());

struct Multipart {
    client: Arc<Client>,
    key: Path,
    id: MultipartId,
}

/// Holds one part in memory. A file that fits in one is sent in a single request.
pub(super) struct Writer {
    client: Arc<Client>,
    key: Path,
    part: Vec<u8>,
    sent: Vec<PartId>,
    multipart: Option<Arc<Multipart>>,
}

/// Aborts every open multipart upload, so that none is left to be paid for. Gives up after two seconds.
pub fn abort_uploads() {
    let uploads = mem::take(&mut *open());
    abort(&uploads);
}

fn open() -> MutexGuard<'static, Vec<Arc<Multipart>>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn abort(uploads: &[Arc<Multipart>]) {
    if !uploads.is_empty()
        && let Ok(runtime) = runtime()
    {
        let aborts = uploads.iter().map(|upload| upload.client.api.abort_multipart(&upload.key, &upload.id));
        runtime.block_on(async { tokio::time::timeout(ABORT_WITHIN, join_all(aborts)).await.ok() });
    }
}

/// Parts double with every thousand after the first two, so that only a huge file needs more memory.
fn part_size(index: usize) -> usize {
    FIRST_PART_SIZE << (index / 1000).saturating_sub(1)
}

impl Writer {
    pub fn new(client: Arc<Client>, key: Path) -> Self {
        Self { client, key, part: Vec::new(), sent: Vec::new(), multipart: None }
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Outcome<()> {
        while !bytes.is_empty() {
            if self.part.len() == part_size(self.sent.len()) {
                self.send_part()?;
            }
            let room = part_size(self.sent.len()) - self.part.len();
            let (now, later) = bytes.split_at(bytes.len().min(room));
            if !self.part.is_empty() || !self.sent.is_empty() {
                self.part.reserve_exact(room);
            }
            self.part.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Outcome<()> {
        let Some(upload) = self.multipart.clone() else {
            let whole = PutPayload::from(mem::take(&mut self.part));
            return self.persist(|| self.client.api.put(&self.key, whole.clone())).map(drop);
        };
        self.send_part()?;
        // Completing twice fails, so a lost reply has the caller start over.
        let completed = self.client.wait(self.client.api.complete_multipart(&self.key, &upload.id, self.sent.clone()));
        completed.map(|_| drop(self.release()))
    }

    fn send_part(&mut self) -> Outcome<()> {
        if self.sent.len() == MOST_PARTS {
            return Err(Fault::refused("it is larger than the 2.4 TiB that fit in 10,000 parts"));
        }
        let id = match &self.multipart {
            Some(upload) => upload.id.clone(),
            None => {
                let id = self.persist(|| self.client.api.create_multipart(&self.key))?;
                let upload = Arc::new(Multipart { client: self.client.clone(), key: self.key.clone(), id: id.clone() });
                open().push(self.multipart.insert(upload).clone());
                id
            }
        };
        let part = PutPayload::from(mem::take(&mut self.part));
        let sent = self.persist(|| self.client.api.put_part(&self.key, &id, self.sent.len(), part.clone()))?;
        self.sent.push(sent);
        Ok(())
    }

    /// The bytes are still here, so one request is retried and not the whole file.
    fn persist<T, F: Future<Output = object_store::Result<T>>>(&self, request: impl Fn() -> F) -> Outcome<T> {
        let mut budget = Budget::new(&self.client.retry);
        loop {
            match self.client.wait(request()) {
                Ok(value) => return Ok(value),
                Err(fault) => budget.spend(fault)?,
            }
        }
    }

    fn release(&mut self) -> Option<Arc<Multipart>> {
        self.multipart.take().inspect(|upload| open().retain(|other| !Arc::ptr_eq(upload, other)))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        abort(self.release().as_slice());
    }
}

#[test]
fn parts_stay_small_for_ten_gigabytes_and_reach_terabytes() {
    assert_eq!(part_size(1999), 5 << 20);
    assert_eq!((0..MOST_PARTS).map(|index| part_size(index) >> 20).sum::<usize>(), 2_560_000);
}
