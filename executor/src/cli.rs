use std::fs;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use consign_manifest::Manifest;
use consign_storage::refuse_overwrite;

use crate::error::{Error, Result};
use crate::observe::{Ending, Tally, console, signals};
use crate::run::{self, Shard};

const EXAMPLES: &str = "\
Examples:
  consign-exec plan.json --report report.json --rejects rejects.jsonl
  consign-exec plan.json --shard 0/2     # on one machine
  consign-exec plan.json --shard 1/2     # on another
  consign-exec plan.json --commit        # publishes both

Exit codes: 0 done, 1 invalid manifest or unset secret, 2 wrong usage, 3 source not ready or changed, 4 bad data, \
5 connection or storage failure, 6 destination conflict.";

/// Runs one manifest that `consign compile` wrote.
#[derive(Parser)]
#[command(name = "consign-exec", version, after_help = EXAMPLES)]
pub struct Options {
    /// The manifest, or `-` for standard input
    manifest: PathBuf,
    /// Write a JSON report here, on failure too
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write every rejected record here, one JSON object a line
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// How many threads convert records [default: one for each processor]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Swap the files that the same scheduled run appended earlier with other content
    #[arg(long)]
    pub replace: bool,
    /// Stage share I (from 0) of N, and publish nothing
    #[arg(long, value_name = "I/N", conflicts_with = "commit")]
    pub shard: Option<Shard>,
    /// Publish what the shards have staged
    #[arg(long)]
    pub commit: bool,
    /// Print the first N records as they would be written, and write nothing
    #[arg(long, value_name = "N", conflicts_with_all = ["shard", "commit"])]
    pub preview: Option<u64>,
    /// Print only warnings and errors
    #[arg(long, short, conflicts_with = "verbose")]
    quiet: bool,
    /// Also print each step and the FTP dialogue, with secrets hidden
    #[arg(long, short)]
    verbose: bool,
}

pub fn main() -> ExitCode {
    let options = Options::parse();
    console::set_level(options.quiet, options.verbose);
    let tally = Arc::new(Tally::default());
    let ending = Arc::new(Ending::new(tally.clone(), options.report.clone()));
    signals::watch(ending.clone());
    let manifest = load(&options.manifest);
    // Not an ending like the others, since that would write the report.
    if let Err(problem) = options.spare_what_is_read(manifest.as_ref().ok()) {
        Options::command().error(ErrorKind::ArgumentConflict, problem).exit();
    }
    let outcome = ending.clear_old_report().and_then(|()| run::run(&manifest?, &options, &tally));
    ExitCode::from(ending.finish(outcome))
}

impl Options {
    fn spare_what_is_read(&self, manifest: Option<&Manifest>) -> std::result::Result<(), String> {
        for (flag, path) in [("--report", &self.report), ("--rejects", &self.rejects)] {
            let Some(path) = path else { continue };
            refuse_overwrite(flag, path, "manifest", [&self.manifest])?;
            refuse_overwrite(flag, path, "input", manifest.iter().flat_map(|it| it.source.local_paths()))?;
        }
        Ok(())
    }
}

fn load(path: &Path) -> Result<Manifest> {
    let json = if path == "-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    let manifest = json.map_err(|error| error.to_string()).and_then(|json| Manifest::parse(&json));
    manifest.map_err(|problem| Error::invalid(format!("{}: {problem}", path.display())))
}
