//! A bar on a terminal, and an occasional plain line in a log.

use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use consign_manifest::text::{counted, size};
use indicatif::{ProgressBar, ProgressStyle};

use super::{Tally, console};
use crate::read::Meter;

const BAR_INTERVAL: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Shows progress while `work` runs. `total_bytes` is unknown for generated records.
pub fn with_progress<T>(tally: &Tally, meter: &Meter, total_bytes: Option<u64>, work: impl FnOnce() -> T) -> T {
    if console::is_quiet() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|threads| {
        // Dropped when the work ends, which stops the other thread.
        let _working = working;
        threads.spawn(move || {
            let (started, on_terminal) = (Instant::now(), io::stderr().is_terminal());
            let interval = if on_terminal { BAR_INTERVAL } else { LOG_INTERVAL };
            while done.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let bytes = meter.bytes.load(Ordering::Relaxed).min(total_bytes.unwrap_or(u64::MAX));
                let records = Some(tally.totals().read).filter(|&read| read > 0);
                let records = records.map(|read| format!(" · {}", counted(read, "record"))).unwrap_or_default();
                if on_terminal {
                    let bar = console::BAR.get_or_init(|| new_bar(total_bytes));
                    bar.set_message(records);
                    bar.set_position(bytes);
                } else {
                    let total = total_bytes.map(|total| format!(" of {}", size(total))).unwrap_or_default();
                    let rate = size(bytes / started.elapsed().as_secs().max(1));
                    console::info(format!("read {}{total}{records} · {rate}/s", size(bytes)));
                }
            }
            console::BAR.get().inspect(|bar| bar.finish_and_clear());
        });
        work()
    })
}

fn new_bar(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => {
            (ProgressBar::new(total), "{wide_bar} {bytes} of {total_bytes}{msg} · {bytes_per_sec} · {eta} left")
        }
        None => (ProgressBar::no_length(), "{bytes}{msg} · {bytes_per_sec}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
}
