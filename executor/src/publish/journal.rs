//! The steps that publish a transfer, written down. Each can be repeated, so whoever finds them can finish them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use consign_console as console;
use consign_manifest::{Exit, Report};
use consign_storage::{Kind, path};
use serde::{Deserialize, Serialize};

use super::{Publisher, StagedFile, clearing, is_safe_target, names};
use crate::error::{Error, Result};
use crate::parallel::for_each;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub transfer: String,
    pub scope: String,
    pub moves: Vec<StagedFile>,
    /// Names in the destination folder.
    pub deletes: Vec<String>,
    pub marker: Option<String>,
    pub report: Report,
}

impl Journal {
    /// `None` if it is not a journal, or would reach outside the destination folder.
    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|journal: &Self| {
            names::is_transfer_id(&journal.transfer)
                && journal.moves.iter().all(StagedFile::is_safe)
                && journal.deletes.iter().all(|name| is_safe_target(name))
        })
    }

    /// False if other runs have finished it meanwhile and its files are gone: what it would delete may be newer.
    pub fn carry_out(&self, publisher: &Publisher) -> Result<bool> {
        let journal = publisher.path(&names::journal(&self.transfer));
        let steps = || {
            let overtaken = AtomicBool::new(false);
            self.bring_new_files(publisher, |file| {
                overtaken.fetch_or(!self.move_in(publisher, file, &journal)?, Ordering::Relaxed);
                Ok(())
            })?;
            if overtaken.into_inner() || publisher.store.stat(&journal)?.is_none() && !self.is_in_place(publisher)? {
                return Ok(false);
            }
            self.retire_old_files(publisher)?;
            clearing::clear(publisher, &self.transfer)?;
            publisher.store.remove(&journal)?;
            Ok(true)
        };
        steps().map_err(|error| match error {
            Error::Storage(error) => {
                let journal = publisher.destination.link.locate(&journal);
                let way_out = format!("Every run here must first finish {journal}; if none ever can, remove that file");
                Error::Failed(error.exit(), format!("{error}. {way_out}"))
            }
            error => error,
        })
    }

    /// The done marker goes first, so that it never stands over a mix of old and new files.
    pub fn bring_new_files(
        &self,
        publisher: &Publisher,
        bring: impl Fn(&StagedFile) -> Result<()> + Sync,
    ) -> Result<()> {
        let store = &publisher.store;
        if let Some(marker) = &self.marker {
            store.create_folders(path::parent(marker))?;
            store.remove(marker)?;
            store.sync_folder(path::parent(marker))?;
        }
        self.folders(publisher).iter().try_for_each(|folder| store.create_folders(folder))?;
        for_each(&self.moves, publisher.lanes, bring)?;
        self.sync(publisher)
    }

    /// The done marker comes last.
    pub fn retire_old_files(&self, publisher: &Publisher) -> Result<()> {
        let store = &publisher.store;
        for_each(&self.deletes, publisher.lanes, |name| Ok(store.remove(&publisher.path(name))?))?;
        if let Some(marker) = &self.marker {
            self.sync(publisher)?;
            store.put(marker, b"")?;
            store.sync_folder(path::parent(marker))?;
        }
        Ok(())
    }

    fn folders(&self, publisher: &Publisher) -> BTreeSet<String> {
        let folders = self.moves.iter().flat_map(|file| super::existing::folders_above(&file.target));
        folders.map(|folder| publisher.path(folder)).collect()
    }

    fn sync(&self, publisher: &Publisher) -> Result<()> {
        let (store, folders) = (&publisher.store, self.folders(publisher));
        Ok(folders.iter().chain([&publisher.destination.folder]).try_for_each(|folder| store.sync_folder(folder))?)
    }

    fn is_in_place(&self, publisher: &Publisher) -> Result<bool> {
        self.moves.iter().try_fold(true, |all, file| Ok(all && is_published(publisher, file)?))
    }

    /// False if the file is gone along with this journal.
    fn move_in(&self, publisher: &Publisher, file: &StagedFile, journal: &str) -> Result<bool> {
        let store = &publisher.store;
        let staged = path::join(&publisher.path(&names::staging(&self.transfer)), &file.name);
        let target = publisher.path(&file.target);
        console::detail(format!("publishing {target}"));
        let mut moved = store.rename(&staged, &target);
        if moved.as_ref().is_err_and(|error| error.kind() == Kind::Exists) {
            let aside = format!("{staged}.old");
            let set_aside = store.rename(&target, &aside);
            moved = match (store.rename(&staged, &target), set_aside) {
                // Another run that is finishing this commit came first, so what was set aside is the new file.
                (Err(error), Ok(())) if error.kind() == Kind::NotFound && store.stat(&target)?.is_none() => {
                    store.rename(&aside, &target)
                }
                (Err(error), Err(cause)) if error.kind() == Kind::Exists && cause.kind() != Kind::Exists => Err(cause),
                (moved, _) => moved,
            };
        }
        match moved {
            Err(error) if error.kind() == Kind::NotFound => {}
            moved => return Ok(moved.map(|()| true)?),
        }
        if is_published(publisher, file)? {
            return Ok(true);
        }
        // A later run of the same manifest writes its own journal under the same name.
        if fetch(publisher, &names::journal(&self.transfer))?.and_then(|json| Self::parse(&json)).as_ref() != Some(self)
        {
            return Ok(false);
        }
        // Nobody can ever finish this commit, and while it stands nobody else can publish.
        store.remove(journal)?;
        let message = format!(
            "{target} is neither staged nor published. Either its staged file was deleted, or a consumer has taken it. \
             A rerun sends every file again"
        );
        Err(Error::Failed(Exit::Storage, message))
    }
}

fn is_published(publisher: &Publisher, file: &StagedFile) -> Result<bool> {
    Ok(publisher.store.stat(&publisher.path(&file.target))?.is_some_and(|entry| entry.pin.size == file.bytes))
}

/// A claim or a journal, unless it has just gone.
pub fn fetch(publisher: &Publisher, name: &str) -> Result<Option<Vec<u8>>> {
    match publisher.store.get(&publisher.path(name)) {
        Err(error) if matches!(error.kind(), Kind::NotFound | Kind::Changed) => Ok(None),
        json => Ok(Some(json?)),
    }
}
