//! Finding `consign-exec`, and the flags that are passed on to it.

use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Args;
use consign_console::{self as console, Level};
use consign_manifest::Exit;

use crate::failure::Failure;

const PROGRAM: &str = "consign-exec";

#[derive(Args, Clone)]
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
}

impl ExecutorFlags {
    pub fn arguments(&self) -> Vec<OsString> {
        let valued = [
            ("--report=", self.report.clone().map(OsString::from)),
            ("--rejects=", self.rejects.clone().map(OsString::from)),
            ("--threads=", self.threads.map(|count| count.to_string().into())),
            ("--shard=", self.shard.clone().map(OsString::from)),
            ("--preview=", self.preview.map(|count| count.to_string().into())),
        ];
        let switches = [
            ("--replace", self.replace),
            ("--force", self.force),
            ("--no-load-log", self.no_load_log),
            ("--commit", self.commit),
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
        command.args(self.arguments()).arg("--").arg(manifest);
        command
    }
}

pub fn not_started(error: io::Error) -> Failure {
    Failure::new(Exit::Usage, format!("cannot start {PROGRAM}: {error}"))
        .advise(format!("Install {PROGRAM} beside consign, or on PATH."))
}
