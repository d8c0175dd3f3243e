//! Standard error. Every line is made printable here, since most of them quote a file or a server.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use consign_manifest::text::printable;
use indicatif::ProgressBar;

use crate::parallel::lock;

const MAX_WARNINGS: usize = 10;

static QUIET: AtomicBool = AtomicBool::new(false);
static VERBOSE: AtomicBool = AtomicBool::new(false);
/// Lines are printed above it.
pub(super) static BAR: OnceLock<ProgressBar> = OnceLock::new();

pub fn set_level(quiet: bool, verbose: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
    VERBOSE.store(verbose, Ordering::Relaxed);
    if verbose {
        consign_storage::show_dialogue(|line| detail(line));
    }
}

pub(super) fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed)
}

pub fn detail(message: impl AsRef<str>) {
    if VERBOSE.load(Ordering::Relaxed) {
        print("  ", message.as_ref());
    }
}

pub fn info(message: impl AsRef<str>) {
    if !is_quiet() {
        print("", message.as_ref());
    }
}

/// For what may come up once for each of thousands of files: each is printed once, and only the first few.
pub fn warn(message: String) {
    static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut seen = lock(&SEEN);
    if seen.len() <= MAX_WARNINGS && !seen.contains(&message) {
        warn_always(if seen.len() < MAX_WARNINGS {
            &message
        } else {
            "further warnings about single files are not shown"
        });
        seen.push(message);
    }
}

pub fn warn_always(message: &str) {
    print(&label("warning", 33), message);
}

pub(super) fn rejected(message: &str) {
    print(&label("rejected", 33), message);
}

pub(super) fn error(message: &str, consequence: &str) {
    if let Some(bar) = BAR.get() {
        bar.finish_and_clear();
    }
    print(&label("error", 31), message);
    print("  ", consequence);
}

fn label(word: &str, colour: u8) -> String {
    let coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if coloured { format!("\x1b[1;{colour}m{word}\x1b[0m: ") } else { format!("{word}: ") }
}

fn print(label: &str, message: &str) {
    // A closed standard error must not stop a transfer.
    let write = || drop(io::stderr().write_all(format!("{label}{}\n", printable(message)).as_bytes()));
    BAR.get().map_or_else(write, |bar| bar.suspend(write));
}
