//! What the commands that compile a job share.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use consign_console::{self as console, Level};
use consign_manifest::text::{counted, nearest};
use consign_manifest::{Destination, Exit, Layout, Manifest, Source, WriteMode};
use consign_storage::refuse_overwrite;

use super::index::Index;
use super::job_flags::{JobFlags, working_directory};
use super::member::Member;
use crate::dialect::Context;
use crate::dialect::datasources::DataSources;
use crate::failure::{Failure, Result};
use crate::finding::{Findings, Purpose, Severity};
use crate::job::Job;
use crate::load;
use crate::output::findings::{self, FileFindings};
use crate::output::plan::Plan;
use crate::parameters::Parameters;
use crate::project::Project;
use crate::resolve::destination::{self, Need};
use crate::resolve::{self, Resolved};
use crate::rules::{Policy, dates, keys};
use crate::syntax::Document;

/// Which job a command is about.
#[derive(Args)]
pub struct JobChoice {
    /// A DataWorks, DataX or CDM job
    #[arg(value_name = "JOB")]
    pub file: PathBuf,
    /// Which job of a CDM export to take
    #[arg(long, value_name = "NAME")]
    pub job: Option<String>,
    /// In a job of many tables, take only these
    #[arg(long = "table", value_name = "NAME")]
    pub tables: Vec<String>,
    #[command(flatten)]
    pub flags: JobFlags,
}

/// The flags that `compile` and `run` share.
#[derive(Args)]
pub struct Compilation {
    #[command(flatten)]
    choice: JobChoice,
    /// Add only the fixed records of this rejects file, and replace nothing
    #[arg(long, value_name = "FILE")]
    pub from_rejects: Option<PathBuf>,
    /// Wait at most this long for the marker
    #[arg(long, value_name = "SECONDS")]
    max_wait: Option<u64>,
    /// Succeed when a path is missing or no file matches
    #[arg(long)]
    allow_empty: bool,
}

impl std::ops::Deref for Compilation {
    type Target = JobChoice;

    fn deref(&self) -> &JobChoice {
        &self.choice
    }
}

impl Compilation {
    /// Takes one job of several. Nobody waits for its marker, unless `--max-wait` says so.
    pub fn narrow_to(&mut self, file: PathBuf) {
        self.choice.file = file;
        self.max_wait.get_or_insert(0);
    }

    /// Compiles one run and prints its plan.
    pub fn compile(&self, job: &Job, need: Need) -> Result<Manifest> {
        let Resolved { mut manifest, left_out } = match &self.from_rejects {
            Some(file) => {
                Resolved { manifest: resolve::fixed_rejects::resolve(job, file)?, left_out: Default::default() }
            }
            None => resolve::resolve(job, self.options())?,
        };
        let found = destination::inspect(&mut manifest, &resolve::secrets_of(job), need)?;
        if console::level() != Level::Quiet {
            let in_full = console::level() == Level::Verbose;
            console::always(
                &Plan { manifest: &manifest, left_out: left_out.to_string(), later: left_out.later, found, in_full }
                    .render(),
            );
        }
        Ok(manifest)
    }

    /// Refuses `--from-rejects` for several members, since rejects belong to one run.
    pub fn check_rejects(&self, members: &[Member]) -> Result<()> {
        if self.from_rejects.is_some() && (members.len() > 1 || members[0].date.is_some()) {
            let message =
                "--from-rejects takes only one date and one table: those of the run that rejected the records";
            return Err(Failure::new(Exit::Usage, message));
        }
        Ok(())
    }

    pub fn options(&self) -> resolve::Options {
        resolve::Options { max_wait: self.max_wait.map(Duration::from_secs), allow_empty: self.allow_empty }
    }

    /// The arguments that would compile this job again, without any secret.
    pub fn arguments(&self, job: &Job, with_dates: bool) -> Vec<String> {
        let mut words = vec![self.file.display().to_string()];
        words.extend(self.job.iter().map(|name| format!("--job={name}")));
        words.extend(self.from_rejects.iter().map(|file| format!("--from-rejects={}", file.display())));
        words.extend(self.max_wait.map(|seconds| format!("--max-wait={seconds}")));
        if self.allow_empty {
            words.push("--allow-empty".into());
        }
        words.into_iter().chain(self.flags.arguments(job, with_dates)).collect()
    }

    /// Refuses an output `flag` that names the job itself, or the rejects that it reads.
    pub fn refuse_overwriting_job(&self, flag: &str, path: &Path) -> Result<()> {
        let spared = refuse_overwrite(flag, path, "job", [&self.file]).and(refuse_overwrite(
            flag,
            path,
            "input",
            &self.from_rejects,
        ));
        spared.map_err(|problem| Failure::new(Exit::Usage, problem))
    }

    /// Writes the manifest to `path`. If that is a folder, the file is named after the member.
    pub fn save(&self, member: &Member, manifest: &Manifest, path: &Path) -> Result<()> {
        let mut path = path.to_owned();
        if !member.is_alone() || path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            path = Index::add(&path, &self.file, self.arguments(&member.job, false), member)?;
        }
        self.refuse_overwriting_job("-o", &path)?;
        refuse_overwrite("-o", &path, "input", manifest.source.local_paths())
            .map_err(|problem| Failure::new(Exit::Usage, problem))?;
        let written = consign_storage::replace_file(&path, manifest.to_json().as_bytes());
        written.map_err(|error| Failure::file(Exit::Storage, "write", &path, error))
    }
}

impl JobChoice {
    /// Loads the project file without its `deny` list, so that a stricter review never stops a scheduled run.
    fn project(&self) -> Result<Project> {
        let Some(path) = Project::locate(self.flags.project().as_deref(), &self.file) else {
            return Ok(Project::default());
        };
        let document = read(&path)?;
        let mut found = Findings::default();
        let mut project = Project::load(&document, &mut found);
        project.policy.deny.clear();
        stop_on_errors(&[FileFindings::new(document, found, &Policy::default(), Purpose::Compile)], false)?;
        Ok(project)
    }

    /// Loads the job, and fails if it has an error. Warnings and notes are printed only `with_warnings`.
    pub fn load(&self, parameters: &Parameters, with_warnings: bool) -> Result<Job> {
        self.load_for(None, parameters, with_warnings)
    }

    /// Names a plugin or a feature of the job that Consign does not run, if it has one.
    pub fn unsupported(&self) -> Option<String> {
        let (_, files) = self.inspect(None, &self.flags.parameters(Purpose::Compile).ok()?).ok()?;
        // Java's date patterns have more letters than Consign's.
        let rules = [&keys::UNSUPPORTED, &keys::UNKNOWN_PLUGIN, &dates::DATE_PATTERN];
        let finding = files.last()?.findings.iter().find(|finding| rules.contains(&finding.rule))?;
        Some(finding.message.clone())
    }

    /// The job, and the findings of the files that it uses, its own last.
    fn inspect(&self, table: Option<&str>, parameters: &Parameters) -> Result<(Option<Job>, Vec<FileFindings>)> {
        let document = read(&self.file)?;
        let asked_for = self.flags.sources.path();
        let sources = DataSources::locate(asked_for.as_deref(), &self.file);
        let project = self.project()?;
        let policy = self.flags.policy().over(&project.policy);
        let sources = sources.map(|path| load_sources(&path, &policy, Purpose::Compile)).transpose()?;
        let context = Context {
            purpose: Purpose::Compile,
            parameters,
            sources: sources.as_ref().map(|(sources, _)| sources),
            working_directory: &working_directory()?,
            job_name: self.job.as_deref(),
            table,
            policy: &policy,
            separators_in_values: project.separators_in_values,
        };
        let mut found = Findings::default();
        let job = load::required_jobs(&document, &context, &mut found).pop();
        // Errors in a nearby data source file do not stop a job that uses no data source.
        let sources = sources.filter(|(sources, _)| asked_for.is_some() || sources.was_consulted());
        let mut files: Vec<_> = sources.map(|(_, file)| file).into_iter().collect();
        files.push(FileFindings::new(document, found, &policy, Purpose::Compile));
        Ok((job, files))
    }

    /// As `load`, for one table of a job of many.
    pub fn load_for(&self, table: Option<&str>, parameters: &Parameters, with_warnings: bool) -> Result<Job> {
        let (job, files) = self.inspect(table, parameters)?;
        stop_on_errors(&files, with_warnings)?;
        let job =
            job.ok_or_else(|| Failure::new(Exit::Invalid, format!("{} has no job to compile", self.file.display())))?;
        let is_unused = |name: &&String| {
            *name != "bizdate" && !job.parameters.contains_key(*name) && !job.secret_parameters.contains(*name)
        };
        if with_warnings {
            for name in parameters.values.keys().filter(is_unused) {
                let near = nearest(name, job.parameters.keys().map(String::as_str).chain(["bizdate"]));
                let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
                console::warn(&format!("the job never uses the parameter `{name}`{hint}"));
            }
        }
        Ok(job)
    }
}

pub fn warn_of_doubling(job: &Job, manifest: &Manifest) {
    let Destination::Files(files) = &manifest.destination else { return };
    let adds = files.mode == WriteMode::Append && matches!(files.layout, Layout::Parts { .. });
    if adds && !job.is_scheduled && manifest.cursor().is_none() && !matches!(manifest.source, Source::Files(_)) {
        console::warn(
            "this run has no logical time, so each run adds its files. Pass --bizdate, so that a retry is recognised",
        );
    }
}

pub fn read(path: &Path) -> Result<Document> {
    Document::read(path).map_err(|error| Failure::file(Exit::Invalid, "read", path, error))
}

pub fn load_sources(path: &Path, policy: &Policy, purpose: Purpose) -> Result<(DataSources, FileFindings)> {
    let document = read(path)?;
    let mut found = Findings::default();
    let sources = DataSources::load(&document, &mut found);
    Ok((sources, FileFindings::new(document, found, policy, purpose)))
}

/// Prints the findings on standard error, and fails if one is an error.
pub fn stop_on_errors(files: &[FileFindings], with_warnings: bool) -> Result<()> {
    let errors = findings::count(files, Severity::Error);
    if errors > 0 || with_warnings {
        if console::is_json() {
            findings::log(files);
        } else {
            console::always(&crate::output::human::findings(files, console::is_coloured(&io::stderr())));
        }
    }
    let mut all = files.iter().flat_map(|file| file.findings.iter().map(move |it| (file, it)));
    match all.find(|(_, finding)| finding.severity == Severity::Error) {
        Some((file, first)) => {
            let errors = counted(errors as u64, "error");
            let file = file.document.name();
            let message = format!("stopped by {errors}, the first in {file}: {}", first.message);
            Err(Failure { code: first.stops.then_some(first.rule.code), ..Failure::new(Exit::Invalid, message) })
        }
        None => Ok(()),
    }
}

/// Says which environment variables `execute` needs, since a manifest holds no password.
pub fn print_password_variables(job: &Job) {
    for variable in job.passwords.keys() {
        console::note(&format!("to execute the manifest, put the job's secret in the environment variable {variable}"));
    }
}
