use std::io::{self, Write};
use std::sync::{Mutex, OnceLock, PoisonError};

use consign_manifest::text::printable;

use crate::style::{Tone, is_coloured, paint};

const MOST_WARNINGS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Quiet,
    Normal,
    Verbose,
}

static LEVEL: OnceLock<Level> = OnceLock::new();

/// Lines are printed above it.
pub(crate) static BAR: Mutex<Option<indicatif::ProgressBar>> = Mutex::new(None);

pub fn set_level(quiet: bool, verbose: bool) {
    LEVEL.get_or_init(|| match (quiet, verbose) {
        (true, _) => Level::Quiet,
        (_, true) => Level::Verbose,
        _ => Level::Normal,
    });
}

pub fn level() -> Level {
    LEVEL.get().copied().unwrap_or(Level::Normal)
}

/// One line for `--verbose`.
pub fn detail(message: impl std::fmt::Display) {
    if level() == Level::Verbose {
        always(&format!("  {}\n", printable(&message.to_string())));
    }
}

pub fn info(message: impl AsRef<str>) {
    inform(&format!("{}\n", printable(message.as_ref())));
}

pub fn note(message: &str) {
    if level() != Level::Quiet {
        labelled("note", Tone::Note, message);
    }
}

pub fn warn(message: &str) {
    labelled("warning", Tone::Warning, message);
}

/// For what may come up once for each of thousands of files: each is printed once, and only the first few.
pub fn warn_sparingly(message: String) {
    static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    if seen.len() <= MOST_WARNINGS && !seen.contains(&message) {
        warn(if seen.len() < MOST_WARNINGS { &message } else { "further warnings about single files are not shown" });
        seen.push(message);
    }
}

pub fn rejected(message: &str) {
    labelled("rejected", Tone::Warning, message);
}

/// `advice` says what happened to the data, and what to do.
pub fn error(message: &str, advice: Option<&str>) {
    bar().inspect(|bar| bar.finish_and_clear());
    labelled("error", Tone::Error, message);
    advice.inspect(|advice| always(&format!("  {}\n", printable(advice))));
}

/// As [`always`], unless `--quiet`.
pub fn inform(text: &str) {
    if level() != Level::Quiet {
        always(text);
    }
}

/// Writes whole lines that are safe to print already. A closed standard error stops nothing.
pub fn always(text: &str) {
    let write = || drop(io::stderr().write_all(text.as_bytes()));
    bar().map_or_else(write, |bar| bar.suspend(write));
}

fn labelled(label: &str, tone: Tone, message: &str) {
    always(&format!("{}: {}\n", paint(label, tone, is_coloured(&io::stderr())), printable(message)));
}

fn bar() -> Option<indicatif::ProgressBar> {
    BAR.lock().unwrap_or_else(PoisonError::into_inner).clone()
}
