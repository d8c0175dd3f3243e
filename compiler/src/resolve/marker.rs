//! Waits until the source's markers say that it is ready.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use consign_manifest::{Exit, Marker};
use consign_storage::{EntryKind, Store, path};

use crate::failure::{Failure, Result};
use crate::job::{FileReader, MarkerWait};
use crate::output::console::Waiting;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Found {
    pub marker: Marker,
    /// When a marker that is present was written.
    pub modified: Option<DateTime<Utc>>,
}

pub fn wait(store: &Store, reader: &FileReader, max_wait: Option<Duration>) -> Result<Vec<Found>> {
    let Some(wait) = &reader.options.marker else { return Ok(Vec::new()) };
    let patience = max_wait.map_or(wait.patience, |cap| cap.min(wait.patience));
    let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
    let mut waiting = Waiting::default();
    loop {
        let awaited = match look(store, reader, wait)? {
            Ok(found) => return Ok(found),
            Err(path) => store.link().locate(&path),
        };
        let left = patience.saturating_sub(started.elapsed());
        if left.is_zero() {
            let state = if wait.until_gone { "is still there" } else { "is not there" };
            let waited = if patience.is_zero() { String::new() } else { format!(" after {} s", patience.as_secs()) };
            return Err(Failure::new(Exit::NotReady, format!("the marker {awaited} {state}{waited}"))
                .advise("Nothing was read. Try again when the source is ready."));
        }
        let change = if wait.until_gone { "go" } else { "appear" };
        waiting.show(format!("waiting for {awaited} to {change}, at most {} s more", left.as_secs_f64().ceil()));
        std::thread::sleep(pause.min(left));
        pause = LONGEST_PAUSE.min(pause + pause / 4);
    }
}

/// Every marker, or the path of the first that is not as it should be.
fn look(store: &Store, reader: &FileReader, wait: &MarkerWait) -> Result<Result<Vec<Found>, String>> {
    let mut found = Vec::new();
    for path in marker_paths(store, reader, wait)? {
        found.push(match (store.stat(&path)?, wait.until_gone) {
            (Some(entry), false) => Found { marker: Marker::Present(path), modified: entry.pin.modified },
            (None, true) => Found { marker: Marker::Absent(path), modified: None },
            _ => return Ok(Err(path)),
        });
    }
    Ok(Ok(found))
}

/// A path may turn out to be a file only once it exists, so this is asked anew at every look.
fn marker_paths(store: &Store, reader: &FileReader, wait: &MarkerWait) -> Result<BTreeSet<String>> {
    if wait.path.starts_with('/') {
        return Ok([wait.path.clone()].into());
    }
    let mut paths = BTreeSet::new();
    for source in reader.paths.iter().filter_map(|path| path.get()) {
        let is_file = source.wildcard.is_none()
            && match store.stat(&source.fixed)? {
                Some(entry) => entry.kind != EntryKind::Folder,
                None => path::file_name(&source.fixed).contains('.'),
            };
        paths.insert(path::join(if is_file { path::parent(&source.fixed) } else { &source.fixed }, &wait.path));
    }
    Ok(paths)
}
