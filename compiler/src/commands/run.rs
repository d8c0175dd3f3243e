use std::convert::Infallible;
use std::fs::File;
use std::io::{BufReader, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use clap::Args;
use consign_console as console;
use consign_manifest::{Exit, Report, Status};
use serde::Deserialize;

use super::compilation::Compilation;
use super::executor::{ExecutorFlags, not_started};
use crate::failure::{Failure, Result};
use crate::resolve::destination::Need;

const EXAMPLES: &str = "\
Examples:
  consign run orders.json --preview 5
  consign run orders.json --bizdate 20240301 --report report.json --rejects rejects.jsonl
  consign run datax-job.json -p \"-Dday=20240301 -Dregion=eu\"";

/// Compile a job and execute it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    #[command(flatten)]
    compilation: Compilation,
    /// Also keep the manifest here
    #[arg(short, long, value_name = "MANIFEST")]
    output: Option<PathBuf>,
    #[command(flatten)]
    executor: ExecutorFlags,
}

impl Run {
    /// The executor takes this process over, so that signals and its exit code need no passing on. Only a failure
    /// before that returns.
    pub fn run(self) -> Failure {
        for (flag, path) in [("--report", &self.executor.report), ("--rejects", &self.executor.rejects)] {
            if let Some(Err(failure)) = path.as_ref().map(|path| self.compilation.spare_the_job(flag, path)) {
                return failure;
            }
        }
        // The wait for a marker may be cut short by a signal, and yesterday's report must not stand for today's.
        if self.executor.report.as_ref().is_some_and(|path| path.symlink_metadata().ok().is_none_or(|it| it.is_file()))
        {
            self.report_failure("the run was stopped before it read anything");
        }
        let Err(failure) = self.hand_over();
        self.report_failure(&failure.message);
        failure
    }

    fn hand_over(&self) -> Result<Infallible> {
        let need = if self.executor.preview.is_some() { Need::Optional } else { Need::Required };
        let (job, manifest) = self.compilation.compile(need)?;
        if let Some(path) = &self.output {
            self.compilation.save(&manifest, path)?;
        }
        let spool = tempfile::tempfile().and_then(|mut file| {
            file.write_all(manifest.to_json().as_bytes())?;
            file.rewind().map(|()| file)
        });
        let spool = spool.map_err(|error| Failure::file(Exit::Storage, "write in", &std::env::temp_dir(), error))?;
        Err(not_started(self.executor.command(Path::new("-")).stdin(spool).envs(&job.passwords).exec()))
    }

    fn report_failure(&self, error: &str) {
        // Until the job is compiled, any file but an earlier report could be one of its inputs.
        let Some(path) = self.executor.report.as_ref().filter(|path| !holds_other_data(path)) else { return };
        let report = serde_json::json!(Report { error: Some(error.into()), ..Report::default() });
        if let Err(error) = std::fs::write(path, format!("{report:#}\n")) {
            console::warn(&Failure::file(Exit::Storage, "write", path, error).message);
        }
    }
}

fn holds_other_data(path: &Path) -> bool {
    #[derive(Deserialize)]
    struct EarlierReport {
        #[serde(rename = "status")]
        _status: Status,
    }
    path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
        && File::open(path).is_ok_and(|file| serde_json::from_reader::<_, EarlierReport>(BufReader::new(file)).is_err())
}
