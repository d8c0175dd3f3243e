//! What the commands that compile a job share.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use consign_console::{self as console, Level};
use consign_manifest::text::counted;
use consign_manifest::{Exit, Manifest};
use consign_storage::refuse_overwrite;

use super::job_flags::{JobFlags, working_directory};
use crate::dialect::Context;
use crate::dialect::datasources::DataSources;
use crate::failure::{Failure, Result};
use crate::finding::{Findings, Purpose, Rule, Severity};
use crate::job::Job;
use crate::load;
use crate::output::findings::{self, FileFindings};
use crate::output::plan::Plan;
use crate::parameters::Parameters;
use crate::resolve::destination::{self, Need};
use crate::resolve::{self, Resolved};
use crate::syntax::Document;

/// The flags that `compile` and `run` share.
#[derive(Args)]
pub struct Compilation {
    /// A DataWorks, DataX or CDM job
    #[arg(value_name = "JOB")]
    file: PathBuf,
    /// Which job of a CDM export to take
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Wait at most this long for the marker
    #[arg(long, value_name = "SECONDS")]
    max_wait: Option<u64>,
    /// Succeed when a path is missing or no file matches
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    pub flags: JobFlags,
}

impl Compilation {
    /// Compiles one run and prints its plan.
    pub fn compile(&self, need: Need) -> Result<(Job, Manifest)> {
        let job = self.load(&self.flags.parameters(Purpose::Compile)?, true)?;
        let Resolved { mut manifest, left_out } = resolve::resolve(&job, self.options())?;
        let replaced = destination::inspect(&mut manifest, &resolve::secrets_of(&job), need)?;
        if console::level() != Level::Quiet {
            let in_full = console::level() == Level::Verbose;
            console::always(&Plan { manifest: &manifest, left_out: left_out.to_string(), replaced, in_full }.render());
        }
        Ok((job, manifest))
    }

    pub fn options(&self) -> resolve::Options {
        resolve::Options { max_wait: self.max_wait.map(Duration::from_secs), allow_empty: self.allow_empty }
    }

    /// The job, if it has no error. Findings that are no errors are printed only `with_warnings`.
    pub fn load(&self, parameters: &Parameters, with_warnings: bool) -> Result<Job> {
        let document = read(&self.file)?;
        let asked_for = self.flags.sources.path();
        let sources = DataSources::locate(asked_for.as_deref(), &self.file);
        let sources = sources.map(|path| load_sources(&path, &self.flags.allow, Purpose::Compile)).transpose()?;
        let context = Context {
            purpose: Purpose::Compile,
            parameters,
            sources: sources.as_ref().map(|(sources, _)| sources),
            working_directory: &working_directory()?,
            job_name: self.job.as_deref(),
        };
        let mut found = Findings::default();
        let job = load::claimed_jobs(&document, &context, &mut found).pop();
        // A faulty file that merely lies beside a job does not stop one that names no data source.
        let sources = sources.filter(|(sources, _)| asked_for.is_some() || sources.was_consulted());
        let mut files: Vec<_> = sources.map(|(_, file)| file).into_iter().collect();
        files.push(FileFindings::settle(document, found, &self.flags.allow, Purpose::Compile));
        stop_on_errors(&files, with_warnings)?;
        job.ok_or_else(|| Failure::new(Exit::Invalid, format!("{} has no job to compile", self.file.display())))
    }

    /// Refuses an output `flag` that names the job itself.
    pub fn spare_the_job(&self, flag: &str, path: &Path) -> Result<()> {
        refuse_overwrite(flag, path, "job", [&self.file]).map_err(|problem| Failure::new(Exit::Usage, problem))
    }

    /// A manifest is never left half written.
    pub fn save(&self, manifest: &Manifest, path: &Path) -> Result<()> {
        self.spare_the_job("-o", path)?;
        refuse_overwrite("-o", path, "input", manifest.source.local_paths())
            .map_err(|problem| Failure::new(Exit::Usage, problem))?;
        let write = || -> io::Result<()> {
            // A device or a pipe cannot be replaced by a file.
            if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
                return std::fs::write(path, manifest.to_json());
            }
            let path = std::path::absolute(path)?;
            let folder = path.parent().unwrap_or(&path);
            std::fs::create_dir_all(folder)?;
            let mut file =
                tempfile::Builder::new().prefix(".consign").make_in(folder, |path| std::fs::File::create_new(path))?;
            file.write_all(manifest.to_json().as_bytes())?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        write().map_err(|error| Failure::file(Exit::Storage, "write", path, error))
    }
}

pub fn read(path: &Path) -> Result<Document> {
    Document::read(path).map_err(|error| Failure::file(Exit::Invalid, "read", path, error))
}

pub fn load_sources(path: &Path, allowed: &[&Rule], purpose: Purpose) -> Result<(DataSources, FileFindings)> {
    let (document, mut found) = (read(path)?, Findings::default());
    let sources = DataSources::load(&document, &mut found);
    Ok((sources, FileFindings::settle(document, found, allowed, purpose)))
}

/// Prints the findings on standard error, and fails if one is an error.
pub fn stop_on_errors(files: &[FileFindings], with_warnings: bool) -> Result<()> {
    let errors = findings::count(files, Severity::Error);
    if errors > 0 || with_warnings {
        console::always(&findings::human(files, console::is_coloured(&io::stderr())));
    }
    let mut all = files.iter().flat_map(|file| file.findings.iter().map(move |it| (file, it)));
    match all.find(|(_, finding)| finding.severity == Severity::Error) {
        Some((file, first)) => {
            let (errors, file) = (counted(errors as u64, "error"), file.document.name());
            Err(Failure::new(Exit::Invalid, format!("stopped by {errors}, the first in {file}: {}", first.message)))
        }
        None => Ok(()),
    }
}

/// A manifest holds no password, so whoever executes it must supply them.
pub fn name_passwords(job: &Job) {
    for variable in job.passwords.keys() {
        console::note(&format!("to execute the manifest, put the job's secret in the environment variable {variable}"));
    }
}
