//! Finding `consign-exec`, and the flags that are passed on to it.

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Args;
use consign_console::{self as console, Level};
use consign_manifest::{Exit, Manifest};

use crate::failure::Failure;

const PROGRAM: &str = "consign-exec";

#[derive(Args, Clone, Default)]
pub struct ExecutorFlags {
    /// Write a JSON report here, on failure too
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Write every rejected record here, one JSON object a line
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// How many threads convert records [default: one for each processor]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Swap the files that the same scheduled run appended earlier with other content
    #[arg(long)]
    replace: bool,
    /// Add this run's rows to a table although they were added before
    #[arg(long)]
    force: bool,
    /// Neither read nor write the table consign_loads, so that a retry adds its rows again
    #[arg(long)]
    no_load_log: bool,
    /// Stage share I (from 0) of N, and publish nothing
    #[arg(long, value_name = "I/N", conflicts_with = "commit")]
    shard: Option<String>,
    /// Publish what the shards have staged
    #[arg(long)]
    commit: bool,
    /// Print the first N records as they would be written, and write nothing
    #[arg(long, value_name = "N", conflicts_with_all = ["shard", "commit"])]
    pub preview: Option<u64>,
    /// Read and convert everything, list every reject, change nothing, and exit as the real run would
    #[arg(long, conflicts_with_all = ["shard", "commit", "preview"])]
    pub dry_run: bool,
    /// Write the counts, the duration and the status here, in Prometheus' text format
    #[arg(long, value_name = "FILE")]
    pub metrics: Option<PathBuf>,
}

impl ExecutorFlags {
    pub fn arguments(&self) -> Vec<OsString> {
        let valued = [
            ("--report=", self.report.clone().map(OsString::from)),
            ("--rejects=", self.rejects.clone().map(OsString::from)),
            ("--metrics=", self.metrics.clone().map(OsString::from)),
            ("--threads=", self.threads.map(|count| count.to_string().into())),
            ("--shard=", self.shard.clone().map(OsString::from)),
            ("--preview=", self.preview.map(|count| count.to_string().into())),
        ];
        let switches = [
            ("--replace", self.replace),
            ("--force", self.force),
            ("--no-load-log", self.no_load_log),
            ("--commit", self.commit),
            ("--dry-run", self.dry_run),
            ("--log-format=json", console::is_json()),
            ("--quiet", console::level() == Level::Quiet),
            ("--verbose", console::level() == Level::Verbose),
        ];
        let valued = valued.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?].into_iter().collect()));
        valued.chain(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.into())).collect()
    }

    /// Runs the executor beside this program, or else the one on `PATH`.
    pub fn command(&self, manifest: &Path) -> Command {
        let beside =
            std::env::current_exe().ok().map(|path| path.with_file_name(PROGRAM)).filter(|path| path.is_file());
        let mut command = Command::new(beside.unwrap_or(PROGRAM.into()));
        let is_flag_like = manifest != Path::new("-") && manifest.to_string_lossy().starts_with('-');
        command
            .args(self.arguments())
            .arg(Path::new(if is_flag_like { "." } else { "" }).join(manifest))
            .env_remove("CONSIGN_RETRY");
        command
    }

    /// The same for a manifest that is in no file.
    pub fn command_reading(&self, manifest: &Manifest) -> Result<Command, Failure> {
        let spool = tempfile::tempfile().and_then(|mut file| {
            file.write_all(manifest.to_json().as_bytes())?;
            file.rewind().map(|()| file)
        });
        let mut command = self.command(Path::new("-"));
        command.stdin(spool.map_err(|error| Failure::file(Exit::Storage, "write in", &std::env::temp_dir(), error))?);
        Ok(command)
    }
}

/// A command as a shell takes it.
pub fn pasteable(words: impl IntoIterator<Item = OsString>) -> String {
    let quoted = |word: OsString| {
        let word = word.to_string_lossy();
        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_=./,:+@".contains(c));
        if is_plain { word.into() } else { shlex::try_quote(&word).unwrap_or_default().into_owned() }
    };
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

pub fn not_started(error: io::Error) -> Failure {
    Failure::new(Exit::Usage, format!("cannot start {PROGRAM}: {error}"))
        .advise(format!("Install {PROGRAM} beside consign, or on PATH."))
}
