//! Standard output for a command's product, and standard error for all else.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use consign_manifest::Exit;
use consign_manifest::text::printable;
use indicatif::ProgressBar;

use crate::failure::{Failure, Result};
use crate::rules::Severity;

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Quiet,
    Normal,
    Verbose,
}

static LEVEL: OnceLock<Level> = OnceLock::new();

pub fn set_level(level: Level) {
    if *LEVEL.get_or_init(|| level) == Level::Verbose {
        consign_storage::show_dialogue(|line| detail(|| line.into()));
    }
}

pub fn level() -> Level {
    LEVEL.get().copied().unwrap_or(Level::Normal)
}

pub fn is_coloured(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn paint(text: &str, severity: Severity, coloured: bool) -> String {
    let colour = match severity {
        Severity::Error => 31,
        Severity::Warning => 33,
        Severity::Note => 36,
    };
    if coloured { format!("\x1b[1;{colour}m{text}\x1b[0m") } else { text.into() }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn product(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(Exit::Storage, format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes whole lines that are safe to print already. A closed standard error stops nothing.
pub fn always(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

/// As [`always`], unless `--quiet`.
pub fn inform(text: &str) {
    if level() != Level::Quiet {
        always(text);
    }
}

/// One line for `--verbose`.
pub fn detail(line: impl FnOnce() -> String) {
    if level() == Level::Verbose {
        always(&format!("  {}\n", printable(&line())));
    }
}

pub fn warn(message: &str) {
    labelled(Severity::Warning, message);
}

pub fn note(message: &str) {
    if level() != Level::Quiet {
        labelled(Severity::Note, message);
    }
}

pub fn fail(failure: &Failure) {
    labelled(Severity::Error, &failure.message);
    if let Some(advice) = &failure.advice {
        always(&format!("  {}\n", printable(advice)));
    }
}

fn labelled(severity: Severity, message: &str) {
    let label = paint(&severity.to_string(), severity, is_coloured(&io::stderr()));
    always(&format!("{label}: {}\n", printable(message)));
}

/// A wait that can be seen: a spinner on a terminal, and a line a minute in a log.
#[derive(Default)]
pub struct Waiting {
    spinner: Option<ProgressBar>,
    last_line: Option<Instant>,
}

impl Waiting {
    pub fn show(&mut self, message: String) {
        let message = printable(&message).into_owned();
        if level() == Level::Normal && io::stderr().is_terminal() {
            let spinner = self.spinner.get_or_insert_with(ProgressBar::new_spinner);
            spinner.set_message(message);
            spinner.enable_steady_tick(Duration::from_millis(120));
        } else if self.last_line.is_none_or(|last| last.elapsed() >= Duration::from_secs(60)) {
            self.last_line = Some(Instant::now());
            inform(&format!("{message}\n"));
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// Rows with their columns aligned.
pub fn table(rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|it| printable(it).chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| format!("{:width$}", printable(cell), width = width.min(200)))
            .collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
