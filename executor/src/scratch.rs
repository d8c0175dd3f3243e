use std::path::PathBuf;
use std::sync::Mutex;

use consign_manifest::{Exit, Link};
use consign_storage::{Secrets, Store};
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::parallel::lock;

static IN_USE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A temporary folder on local disk, as a store. It is removed when dropped.
pub struct Scratch {
    pub store: Store,
    folder: TempDir,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let failed =
            |error| Error::Failed(Exit::Storage, format!("cannot make a temporary folder: {error}. Set TMPDIR"));
        let folder = TempDir::with_prefix("consign-").map_err(failed)?;
        let store = Store::open(&Link::local(folder.path().to_string_lossy()), &Secrets::default())?;
        lock(&IN_USE).push(folder.path().into());
        Ok(Self { store, folder })
    }

    /// For a process that is about to exit without dropping anything.
    pub fn remove_all() {
        for folder in lock(&IN_USE).drain(..) {
            std::fs::remove_dir_all(folder).ok();
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        lock(&IN_USE).retain(|folder| folder != self.folder.path());
    }
}
