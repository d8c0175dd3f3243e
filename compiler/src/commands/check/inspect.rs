//! Checks each file by itself, on every processor.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::discover::{Candidate, identity};
use crate::commands::compilation::read;
use crate::dialect::Context;
use crate::dialect::datasources::DataSources;
use crate::failure::Result;
use crate::finding::{Findings, Purpose, Span};
use crate::job::{FileWriter, Writer};
use crate::load::{self, Recognized};
use crate::parameters::Parameters;
use crate::syntax::{Document, rules as syntax};

/// Fewer files than this are not worth a thread.
const SMALLEST_SHARE: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Job,
    DataSources,
    Other,
}

pub struct Inspected {
    pub document: Document,
    pub kind: Kind,
    pub findings: Findings,
    /// The outputs of its jobs, where their names are known.
    pub writers: Vec<FileWriter>,
}

pub struct Inspector<'a> {
    pub parameters: &'a Parameters,
    pub working_directory: &'a str,
    /// The data source file for all jobs.
    pub asked_for: Option<PathBuf>,
    /// The data source files that jobs have used so far.
    pub sources: Mutex<BTreeMap<PathBuf, (Arc<DataSources>, Inspected)>>,
}

impl Inspector<'_> {
    /// In the order of `candidates`.
    pub fn inspect_all(&self, candidates: &[Candidate]) -> Result<Vec<Inspected>> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let shares = candidates.chunks(candidates.len().div_ceil(threads).max(SMALLEST_SHARE));
        std::thread::scope(|scope| {
            let start = |share: &'_ [Candidate]| share.iter().map(|file| self.inspect(file)).collect::<Vec<_>>();
            let workers: Vec<_> = shares.map(|share| scope.spawn(move || start(share))).collect();
            workers.into_iter().flat_map(|worker| worker.join().expect("checking does not panic")).collect()
        })
    }

    /// The data source files that jobs used, and that are not among `inspected`.
    pub fn into_source_files(self, inspected: &[Inspected]) -> Vec<Inspected> {
        let named = inspected.iter().filter(|file| file.kind == Kind::DataSources);
        let mut seen: HashSet<_> = named.map(|file| identity(&file.document.path)).collect();
        let used = self.sources.into_inner().expect("checking does not panic").into_values().map(|(_, file)| file);
        used.filter(|file| seen.insert(identity(&file.document.path))).collect()
    }

    fn inspect(&self, Candidate { path, is_claimed }: &Candidate) -> Result<Inspected> {
        let mut file = Inspected::new(Document::new(path, b""), Kind::Job);
        match Document::read(path) {
            Ok(document) => file.document = document,
            Err(error) => {
                file.findings.add(&syntax::SYNTAX_ERROR, Span::default(), format!("the file cannot be read: {error}"));
                return Ok(file);
            }
        }
        let (dialect, root) = match load::recognize(&file.document, *is_claimed, &mut file.findings) {
            Recognized::Job(dialect, root) => (dialect, root),
            Recognized::DataSources => return Ok(Inspected::data_sources(file.document).1),
            _ if self.asked_for.as_ref() == Some(path) => return Ok(Inspected::data_sources(file.document).1),
            Recognized::BrokenJob => return Ok(file),
            Recognized::Other => return Ok(Inspected { kind: Kind::Other, ..file }),
        };
        let sources = self.sources_of(path)?;
        let Self { parameters, working_directory, .. } = *self;
        let context = Context {
            purpose: Purpose::Check,
            parameters,
            sources: sources.as_deref(),
            working_directory,
            job_name: None,
        };
        for job in load::jobs(dialect, root, &file.document, &context, &mut file.findings) {
            if let Writer::Files(writer) = job.transfer.writer {
                file.writers.extend(writer.named_at.map(|_| *writer));
            }
        }
        Ok(file)
    }

    fn sources_of(&self, job: &Path) -> Result<Option<Arc<DataSources>>> {
        let Some(path) = DataSources::locate(self.asked_for.as_deref(), job) else { return Ok(None) };
        let mut loaded = self.sources.lock().expect("checking does not panic");
        if !loaded.contains_key(&path) {
            let (sources, file) = Inspected::data_sources(read(&path)?);
            loaded.insert(path.clone(), (Arc::new(sources), file));
        }
        Ok(Some(loaded[&path].0.clone()))
    }
}

impl Inspected {
    fn new(document: Document, kind: Kind) -> Self {
        Self { document, kind, findings: Findings::default(), writers: Vec::new() }
    }

    fn data_sources(document: Document) -> (DataSources, Self) {
        let mut file = Self::new(document, Kind::DataSources);
        (DataSources::load(&file.document, &mut file.findings), file)
    }
}
