use std::collections::{BTreeMap, BTreeSet};

use consign_manifest::WriteMode;
use consign_storage::{Entry, EntryKind, Oddity};

use super::Publisher;
use super::names::{self, Hidden};
use crate::error::Result;

/// What the destination folder holds, and the folders below it that outputs go to, by relative path.
pub struct Existing(BTreeMap<String, Entry>);

impl Existing {
    pub(super) fn look(publisher: &Publisher, targets: &[&str]) -> Result<Self> {
        let mut existing = Self(BTreeMap::new());
        if !publisher.minds_other_files() {
            return Ok(existing);
        }
        let folders: BTreeSet<_> = targets.iter().flat_map(|target| folders_above(target)).collect();
        for entry in publisher.store.list(&publisher.destination.folder)?.unwrap_or_default() {
            existing.0.insert(entry.name.clone(), entry);
        }
        // In this order a folder comes after its parent, whose listing says whether it is there.
        for folder in folders {
            if existing.is_folder(folder) {
                for entry in publisher.store.list(&publisher.path(folder))?.unwrap_or_default() {
                    existing.0.insert(format!("{folder}/{}", entry.name), entry);
                }
            }
        }
        Ok(existing)
    }

    /// The folder where runs take turns.
    pub(super) fn at_home(publisher: &Publisher) -> Result<Self> {
        let entries = publisher.store.list(&publisher.home)?.unwrap_or_default();
        Ok(Self(entries.into_iter().map(|entry| (entry.name.clone(), entry)).collect()))
    }

    pub(super) fn is_folder(&self, path: &str) -> bool {
        self.0.get(path).is_some_and(|entry| entry.kind == EntryKind::Folder)
    }

    pub(super) fn has_staging_besides(&self, transfer: &str) -> bool {
        self.0.keys().any(|name| matches!(names::classify(name), Some(Hidden::Staging(other)) if other != transfer))
    }

    pub(super) fn is_file(&self, path: &str) -> bool {
        self.0.get(path).is_some_and(|entry| entry.kind != EntryKind::Folder)
    }

    pub(super) fn pin(&self, path: &str) -> Option<&consign_manifest::Pin> {
        self.0.get(path).map(|entry| &entry.pin)
    }

    pub(super) fn size(&self, path: &str) -> Option<u64> {
        self.0.get(path).map(|entry| entry.pin.size)
    }

    pub(super) fn kind(&self, path: &str) -> Option<EntryKind> {
        self.0.get(path).map(|entry| entry.kind)
    }

    /// The files directly in the destination folder.
    pub(super) fn top_files(&self) -> impl Iterator<Item = &str> {
        self.files().filter(|path| !path.contains('/'))
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &str> {
        let is_file =
            |entry: &Entry| !matches!(entry.kind, EntryKind::Folder | EntryKind::Other(Oddity::ForeignFolder));
        self.0.iter().filter(move |(_, entry)| is_file(entry)).map(|(path, _)| path.as_str())
    }

    /// Whether the file that is there stays, and a new one of this size is not needed.
    pub fn keeps(&self, mode: WriteMode, target: &str, bytes: u64) -> bool {
        let same = |entry: &Entry| entry.kind == EntryKind::File && entry.pin.size == bytes;
        mode == WriteMode::SkipSameSize && self.0.get(target).is_some_and(same)
    }
}

/// `a` and `a/b` for `a/b/c`.
pub(super) fn folders_above(target: &str) -> impl Iterator<Item = &str> {
    target.match_indices('/').map(|(at, _)| &target[..at])
}
