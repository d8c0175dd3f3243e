//! The next ledger, as one more step of a journal.

use consign_ledger::Admission;
use consign_ledger::folder::{self, Reading};
use consign_storage::{Kind, path};
use serde::{Deserialize, Serialize};

use super::{Publisher, Staging, is_safe_target};
use crate::error::{Error, Result};

#[derive(PartialEq, Serialize, Deserialize)]
pub struct LedgerStep {
    /// Its name in the staging folder.
    draft: String,
    generation: u64,
    /// The files that it makes needless.
    obsolete: Vec<String>,
    /// The destination folder, which runs that share a ledger need not share.
    pub folder: String,
}

impl Publisher<'_> {
    /// Fails unless this transfer may still be committed. `None` if the job has no ledger.
    pub fn read_ledger(&self) -> Result<Option<Reading>> {
        let Some(plan) = self.manifest.ledger() else { return Ok(None) };
        let reading = folder::read(&self.store, &self.home, false)?;
        match reading.ledger.admit(plan, &self.transfer.to_string(), self.manifest.source.files()) {
            Admission::New => Ok(Some(reading)),
            Admission::Loaded => Err(Error::AlreadyLoaded),
            Admission::Overtaken(what) => Err(Error::overtaken(&what)),
        }
    }
}

impl LedgerStep {
    /// Stages the next ledger. A journal with this step holds only while `is_current`.
    pub fn draft(publisher: &Publisher, staging: &Staging, has_rejects: &dyn Fn(&str) -> bool) -> Result<Option<Self>> {
        let (Some(plan), Some(Reading { mut ledger, files })) = (publisher.manifest.ledger(), publisher.read_ledger()?)
        else {
            return Ok(None);
        };
        ledger.record(plan, &publisher.transfer.to_string(), publisher.manifest.source.files(), has_rejects);
        let draft = staging.fresh_name("");
        staging.enter()?;
        staging.store.put(&staging.path(&draft), &serde_json::to_vec(&ledger).expect("a ledger is plain data"))?;
        Ok(Some(Self {
            draft,
            generation: ledger.generation,
            obsolete: files,
            folder: publisher.destination.folder.clone(),
        }))
    }

    /// `names` are those in the ledger's folder.
    pub fn is_current<'a>(&self, publisher: &Publisher, mut names: impl Iterator<Item = &'a str>) -> Result<bool> {
        let own = folder::file_name(self.generation);
        // A commit that ended during the listing may have left neither its journal nor its ledger in it.
        Ok(!names.any(|name| name.starts_with("ledger-") && *name >= *own)
            && publisher.store.stat(&publisher.hidden(&own))?.is_none())
    }

    pub fn is_safe(&self) -> bool {
        self.obsolete.iter().chain([&self.draft]).all(|name| is_safe_target(name) && !name.contains('/'))
    }

    /// It follows the data, so that no file is ever noted and not there.
    pub fn carry_out(&self, publisher: &Publisher, staging_folder: &str) -> Result<()> {
        let (store, home) = (&publisher.store, &publisher.home);
        match store
            .rename(&path::join(staging_folder, &self.draft), &path::join(home, &folder::file_name(self.generation)))
        {
            // Another run that is finishing this commit came first.
            Err(error) if matches!(error.kind(), Kind::NotFound | Kind::Exists) => {
                if folder::read(store, home, false)?.ledger.generation < self.generation {
                    return Err(error.into());
                }
            }
            moved => moved?,
        }
        store.sync_folder(home)?;
        Ok(self.obsolete.iter().try_for_each(|name| store.remove(&path::join(home, name)))?)
    }
}
