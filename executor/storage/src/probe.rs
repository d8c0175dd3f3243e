//! Trying a data source one step at a time.

use consign_manifest::text::counted;

use crate::entry::EntryKind;
use crate::error::{Error, Kind};
use crate::fault::Fault;
use crate::steps::{ProbeStep, Steps};
use crate::store::Store;

impl Store {
    /// Connects, checks the host key or certificate, logs in and lists `folder`, up to the first failure.
    /// Nothing is written and nothing is retried.
    pub fn probe(&self, folder: &str) -> Vec<ProbeStep> {
        let mut steps = Steps::default();
        let listed = self.connector.backend.examine(&mut steps).and_then(|mut session| {
            steps.begin("listing");
            let entries = session.list(folder);
            session.close();
            entries?.ok_or_else(|| Fault::missing(format!("there is no folder {}", self.link().locate(folder))))
        });
        match listed {
            Ok(entries) => {
                let count = |kind| entries.iter().filter(|entry| entry.kind == kind).count() as u64;
                let (files, folders) = (count(EntryKind::File), count(EntryKind::Folder));
                steps.pass(format!("{} and {} in {folder}", counted(files, "file"), counted(folders, "folder")));
            }
            Err(fault) => {
                let kind = if fault.is_missing() { Kind::NotFound } else { Kind::Failed };
                steps.passed.push(ProbeStep { name: steps.current, outcome: Err(Error::new(kind, fault.reason)) });
            }
        }
        steps.passed
    }
}
