use consign_manifest::{Exit, Link};
use consign_storage::{Secrets, Store};
use tempfile::TempDir;

use crate::error::{Error, Result};

/// A temporary folder on local disk, as a store. It is removed when dropped.
pub struct Scratch {
    pub store: Store,
    _folder: TempDir,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let failed =
            |error| Error::Failed(Exit::Storage, format!("cannot make a temporary folder: {error}. Set TMPDIR"));
        let folder = TempDir::with_prefix("consign-").map_err(failed)?;
        let store = Store::open(&Link::local(folder.path().to_string_lossy()), &Secrets::default())?;
        Ok(Self { store, _folder: folder })
    }
}
