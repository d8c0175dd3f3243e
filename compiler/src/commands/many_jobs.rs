//! Tries every job of a folder, each in a process of its own, and ends with a line for each.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use clap::Args;
use consign_console::RunFlags;
use consign_manifest::Exit;

use super::compilation::read;
use super::discover::{Candidate, candidates};
use super::executor;
use super::series::{JobsFlag, Series, Step, labelled};
use crate::dialect::Dialect;
use crate::failure::{Failure, Result};
use crate::finding::Findings;
use crate::load::{self, Recognized};
use crate::syntax::Node;

/// The flags that are added to the command line, to start it again for one of its jobs.
#[derive(Args)]
pub struct OneOfMany {
    #[arg(long, hide = true, requires = "outcome")]
    pub only: Option<PathBuf>,
    /// Where the job's report goes.
    #[arg(long, hide = true)]
    pub outcome: Option<PathBuf>,
}

/// What a job adds to the names of its report and its rejects.
pub fn label(file: &Path, job: Option<&str>) -> String {
    name(file, job).trim_start_matches(['.', '/']).replace(['/', ' '], "_")
}

fn name(file: &Path, job: Option<&str>) -> String {
    job.map_or(file.display().to_string(), |job| format!("{} {job}", file.display()))
}

/// `chosen` is the value of `--job`.
pub fn try_each(paths: &[PathBuf], chosen: Option<&str>, count: JobsFlag, flags: &RunFlags) -> Result<ExitCode> {
    if chosen.is_some() {
        return Err(Failure::new(Exit::Usage, "--job takes a job of one file, not of several"));
    }
    let mut steps = Vec::new();
    let mut labels = HashSet::new();
    for candidate in candidates(paths, false)? {
        for job in jobs_in(&candidate) {
            let file = candidate.path.clone();
            let (name, label) = (name(&file, job.as_deref()), label(&file, job.as_deref()));
            if !labels.insert(label.clone()) && (flags.report.is_some() || flags.rejects.is_some()) {
                let message = format!("{name} would share its report and its rejects with another job");
                return Err(Failure::new(Exit::Usage, message).advise("Try it apart from the others, or rename it."));
            }
            steps.push(Step {
                name,
                flags: labelled(flags, &label),
                after: Vec::new(),
                prepare: Box::new(move |flags| {
                    let mut own: Vec<OsString> = vec!["--only".into(), file.clone().into(), "--outcome".into()];
                    own.extend(
                        flags.report.iter().map(Into::into).chain(job.iter().map(|job| format!("--job={job}").into())),
                    );
                    let mut words: Vec<_> = std::env::args_os().skip(1).collect();
                    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
                    words.splice(end..end, own);
                    let mut command = executor::this_program()?;
                    command.args(words).stdout(Stdio::null());
                    Ok(command)
                }),
            });
        }
    }
    if steps.is_empty() {
        return Err(Failure::new(Exit::Usage, format!("{} holds no job", paths[0].display())));
    }
    Ok(Series::run(steps, count.count())?.end("job", |_| Vec::new()))
}

/// The names of an export's jobs, or one `None` for any other job. A file that cannot be read fails in its turn.
fn jobs_in(Candidate { path, must_be_job }: &Candidate) -> Vec<Option<String>> {
    let Ok(document) = read(path) else { return vec![None] };
    match load::recognize(&document, *must_be_job, &mut Findings::default()) {
        Recognized::Job(Dialect::CdmExport, root) => {
            let jobs = root.get("jobs").map_or(&[][..], Node::items);
            jobs.iter().map(|job| job.get("name").and_then(Node::text).map(String::from)).collect()
        }
        Recognized::Job(..) | Recognized::BrokenJob => vec![None],
        Recognized::DataSources | Recognized::Other => Vec::new(),
    }
}
