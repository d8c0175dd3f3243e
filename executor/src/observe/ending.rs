//! The last words of a run: the summary or the error, the report, and the exit code.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use consign_console as console;
use consign_manifest::text::{counted, grouped, size};
use consign_manifest::{Exit, Report, Status};

use super::{Phase, Tally};
use crate::error::{Error, Result};
use crate::parallel::lock;
use crate::scratch::Scratch;

/// As a shell reports a program that SIGPIPE ended.
const OUTPUT_CLOSED: u8 = 141;

const RERUN: &str = " Run the same manifest again to go on from here.";

/// A run that succeeded.
pub struct Done {
    /// What became of the outputs, such as `published 2 files, 1.5 MiB`.
    pub outcome: String,
    pub report: Report,
}

impl Done {
    /// `verb` says what became of the report's files.
    pub fn new(verb: &str, report: Report) -> Self {
        let outcome = match report.outputs.iter().map(|output| output.bytes).sum() {
            _ if report.outputs.is_empty() => verb.to_owned(),
            bytes => format!("{verb} {}, {}", counted(report.outputs.len() as u64, "file"), size(bytes)),
        };
        Self { outcome, report }
    }
}

pub struct Ending {
    pub(super) tally: Arc<Tally>,
    report_path: Option<PathBuf>,
    started: Instant,
    /// The run and a signal may both try to end the process.
    ended: Mutex<bool>,
}

impl Ending {
    pub fn new(tally: Arc<Tally>, report_path: Option<PathBuf>) -> Self {
        Self { tally, report_path, started: Instant::now(), ended: Mutex::new(false) }
    }

    /// Finds out early whether the report can be written, and keeps a crash from leaving an earlier success there.
    pub fn clear_old_report(&self) -> Result<()> {
        let is_stream = |path: &PathBuf| fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir());
        if self.report_path.as_ref().is_some_and(|path| is_stream(path) || path.starts_with("/dev")) {
            return Ok(());
        }
        self.write_report(&Report { error: Some("the run has not ended".into()), ..Report::default() })
    }

    /// Returns the exit code.
    pub fn finish(&self, outcome: Result<Done>) -> u8 {
        let mut ended = lock(&self.ended);
        *ended = true;
        match outcome {
            Ok(Done { outcome, mut report }) => {
                report.status = Status::Succeeded;
                console::info(format!("{} · {:.2} s", summary(outcome, &report), self.started.elapsed().as_secs_f64()));
                self.write_report(&report).map(|()| 0).unwrap_or_else(|error| {
                    console::error(&error.to_string(), Some("The transfer itself succeeded."));
                    error.exit() as u8
                })
            }
            Err(error) => {
                let closed = matches!(error, Error::OutputClosed);
                self.fail(error.to_string(), (!closed).then(|| advice(&error)));
                if closed { OUTPUT_CLOSED } else { error.exit() as u8 }
            }
        }
    }

    pub(super) fn interrupt(&self, signal: &str, code: i32) {
        let ended = lock(&self.ended);
        if !*ended {
            self.fail(format!("stopped by {signal}"), Some(RERUN));
            consign_storage::abort_uploads();
            Scratch::remove_all();
            std::process::exit(code);
        }
    }

    /// With no `advice`, nothing is printed.
    fn fail(&self, message: String, advice: Option<&str>) {
        if let Some(advice) = advice {
            let consequence = match self.tally.phase() {
                Phase::Staging => format!("Nothing was published.{advice}"),
                Phase::Printing => "The records printed so far are not the whole output.".into(),
                Phase::Publishing => format!("Publishing had begun, so old and new files may both be there.{RERUN}"),
                Phase::Loading => format!("The table is as it was.{advice}"),
                Phase::Prepared => {
                    format!(
                        "The table has none of these rows, but the statements that cannot be rolled back have run.{advice}"
                    )
                }
                Phase::Filling => "The table has no transactions, so the rows that were loaded so far are in it. \
    Remove them before you run the job again, unless it clears the table itself."
                    .into(),
                Phase::Committing { is_safe: true } => {
                    "The load may or may not be committed. It is safe to run it again.".into()
                }
                Phase::Committing { is_safe: false } => {
                    "The load may or may not be committed. Look at the table before you run it again.".into()
                }
                Phase::Committed => "The rows are committed. Run the job's remaining `postSql` by hand.".into(),
            };
            console::error(&message, Some(&consequence));
        }
        let unwritten = self.write_report(&Report { error: Some(message.clone()), ..self.tally.report() }).err();
        if let Some(error) = unwritten.map(|error| error.to_string()).filter(|error| *error != message) {
            console::warn(&error);
        }
    }

    fn write_report(&self, report: &Report) -> Result<()> {
        let Some(path) = &self.report_path else { return Ok(()) };
        let json = serde_json::to_string_pretty(report).expect("a report is plain data") + "\n";
        let failed =
            |error| Error::Failed(Exit::Storage, format!("cannot write the report to {}: {error}", path.display()));
        fs::write(path, json).map_err(failed)
    }
}

/// The executor's own errors say what to do, but a store's cannot know.
fn advice(error: &Error) -> &'static str {
    match error {
        Error::Storage(error) if error.exit() == Exit::NotReady => " Compile the job again.",
        Error::Storage(error) if error.exit() == Exit::Storage => RERUN,
        error if error.is_transient() => " Run the job again when the database answers.",
        _ => "",
    }
}

fn summary(outcome: String, report: &Report) -> String {
    let (records, mut parts) = (report.records, vec![outcome]);
    if records.read > 0 {
        let others = [(records.filtered, "filtered"), (records.rejected, "rejected")];
        let others =
            others.iter().filter(|(count, _)| *count > 0).map(|(count, fate)| format!(", {} {fate}", grouped(*count)));
        parts.push(format!(
            "{} read, {} written{}",
            counted(records.read, "record"),
            grouped(records.written),
            others.collect::<String>()
        ));
    }
    if !report.deleted.is_empty() {
        parts.push(format!("{} removed", counted(report.deleted.len() as u64, "old file")));
    }
    parts.join(" · ")
}
