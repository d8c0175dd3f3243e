use std::collections::HashSet;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Args;
use consign_console as console;
use consign_manifest::text::{grouped, printable};
use consign_manifest::{Exit, Report};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::executor::{ExecutorFlags, not_started};
use crate::failure::{Failure, Result};

const EXAMPLES: &str = "\
Examples:
  consign execute plan.json --report report.json
  consign execute plans/*.json --report report.json    # writes report.20240301.json and so on";

/// Run manifests in order. With several, go on past a failed one and end with a table
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Execute {
    /// What `consign compile` wrote
    #[arg(value_name = "MANIFEST", required = true)]
    manifests: Vec<PathBuf>,
    #[command(flatten)]
    executor: ExecutorFlags,
}

struct Outcome {
    code: u8,
    report: Option<Report>,
}

impl Execute {
    pub fn run(self) -> Result<ExitCode> {
        if let [only] = &self.manifests[..] {
            return Err(not_started(self.executor.command(only).exec()));
        }
        let unusable = |error| Failure::new(Exit::Storage, format!("cannot prepare to run several manifests: {error}"));
        let mut signals = Signals::new([SIGCHLD, SIGINT, SIGTERM]).map_err(unusable)?;
        let scratch = tempfile::tempdir().map_err(unusable)?;
        let (mut outcomes, mut stopped_by) = (Vec::new(), None);
        for (manifest, label) in self.manifests.iter().zip(self.labels()) {
            stopped_by = stopped_by.or(signals.pending().find(|&signal| signal != SIGCHLD));
            if stopped_by.is_some() {
                break;
            }
            console::inform(&format!("{}\n", printable(&manifest.to_string_lossy())));
            let mut flags = self.executor.clone();
            let report = labelled(&flags.report.unwrap_or(scratch.path().join("report.json")), &label);
            (flags.report, flags.rejects) = (Some(report.clone()), flags.rejects.map(|path| labelled(&path, &label)));
            let code = supervise(flags.command(manifest), &mut signals, &mut stopped_by)?;
            let report = std::fs::read(report).ok().and_then(|json| serde_json::from_slice(&json).ok());
            outcomes.push(Outcome { code, report });
        }
        self.summarize(&outcomes);
        let first_failure = outcomes.iter().map(|outcome| outcome.code).find(|&code| code != 0);
        Ok(stopped_by.map(|signal| 128 + signal as u8).or(first_failure).unwrap_or(0).into())
    }

    /// What tells the manifests' reports apart: their stems, numbered if two are the same.
    fn labels(&self) -> Vec<String> {
        let stems = || self.manifests.iter().map(|path| path.file_stem().unwrap_or_default().to_string_lossy());
        let are_distinct = stems().collect::<HashSet<_>>().len() == self.manifests.len();
        stems()
            .zip(1..)
            .map(|(stem, number)| if are_distinct { stem.into() } else { format!("{number}.{stem}") })
            .collect()
    }

    fn summarize(&self, outcomes: &[Outcome]) {
        let mut rows = vec![["manifest", "result", "written", "rejected", "files"].map(String::from).to_vec()];
        let mut retry = Vec::new();
        for (position, manifest) in self.manifests.iter().enumerate() {
            let outcome = outcomes.get(position);
            let result = match outcome.map(|outcome| outcome.code) {
                Some(0) => "done".into(),
                Some(code) => format!("failed, exit {code}"),
                None => "not run".into(),
            };
            let report = outcome.filter(|outcome| outcome.code == 0).and_then(|outcome| outcome.report.as_ref());
            let counts =
                report.map(|it| [it.records.written, it.records.rejected, it.outputs.len() as u64].map(grouped));
            rows.push(
                [manifest.display().to_string(), result].into_iter().chain(counts.into_iter().flatten()).collect(),
            );
            retry.extend(outcome.is_none_or(|outcome| outcome.code != 0).then(|| manifest.clone().into_os_string()));
        }
        if retry.is_empty() {
            return console::inform(&format!("\n{}", console::table(&rows)));
        }
        retry.extend(self.executor.arguments());
        let words: Vec<_> = retry.iter().map(|word| word.to_string_lossy()).collect();
        let line = shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default();
        console::always(&format!("\n{}\nTo retry:\n  consign execute {}\n", console::table(&rows), printable(&line)));
    }
}

/// `report.json` as `report.LABEL.json`. A folder gets `LABEL.json` inside it, and a device stays as it is.
fn labelled(path: &Path, label: &str) -> PathBuf {
    match (path.metadata(), path.extension()) {
        (Ok(found), _) if found.is_dir() => path.join(format!("{label}.json")),
        (Ok(found), _) if !found.is_file() => path.into(),
        (_, Some(extension)) => path.with_extension(label).with_added_extension(extension),
        (_, None) => path.with_added_extension(label),
    }
}

/// Waits for the executor, passing on any signal that asks to stop.
fn supervise(mut command: Command, signals: &mut Signals, stopped_by: &mut Option<i32>) -> Result<u8> {
    let mut child = command.spawn().map_err(not_started)?;
    loop {
        if let Some(status) = child.try_wait().map_err(not_started)? {
            return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8);
        }
        for signal in signals.wait().filter(|&signal| signal != SIGCHLD) {
            *stopped_by = Some(signal);
            // It may have exited since, which the next turn finds.
            kill_process(Pid::from_child(&child), if signal == SIGINT { Signal::INT } else { Signal::TERM }).ok();
        }
    }
}
