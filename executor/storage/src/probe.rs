//! Trying a data source one step at a time.

use consign_manifest::text::{counted, printable};

use crate::backend::Fault;
use crate::{EntryKind, Error, Kind, Result, Store};

pub struct ProbeStep {
    pub name: &'static str,
    /// What was found, or why the step failed.
    pub outcome: Result<String>,
}

/// Where a back end notes how far it got with connecting.
#[derive(Default)]
pub(crate) struct Steps {
    passed: Vec<ProbeStep>,
    current: &'static str,
}

impl Steps {
    pub fn begin(&mut self, name: &'static str) {
        self.current = name;
    }

    pub fn pass(&mut self, finding: impl AsRef<str>) {
        self.passed.push(ProbeStep { name: self.current, outcome: Ok(printable(finding.as_ref()).into_owned()) });
    }
}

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
