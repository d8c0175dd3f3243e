use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use consign_console as console;
use consign_manifest::Exit;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::parallel::lock;

pub const SHOWN_REJECTS: usize = 5;

/// Where a record was rejected, and why.
#[derive(Clone, Serialize, Deserialize)]
pub struct RejectNote {
    pub file: String,
    pub line: u64,
    /// The name or the index of the column at fault, if one is.
    #[serde(default)]
    pub column: Option<String>,
    pub reason: String,
}

/// Shows the first few rejects, and writes all of them to the `--rejects` file.
pub struct RejectLog(Mutex<State>);

struct State {
    file: Option<(PathBuf, File)>,
    shown: usize,
    /// How many rejects of each part are logged. A part that starts over finds the same ones again.
    logged: HashMap<usize, u64>,
}

impl RejectLog {
    /// An earlier run's file is left as it is until `begin`: a run that only publishes has nothing to replace it with.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let file = match path {
            Some(path) => Some((
                path.into(),
                File::options().create(true).append(true).open(path).map_err(|error| unwritable(path, &error))?,
            )),
            None => None,
        };
        Ok(Self(Mutex::new(State { file, shown: 0, logged: HashMap::new() })))
    }

    /// Empties the file, before the first record is read.
    pub fn begin(&self) -> Result<()> {
        match &*lock(&self.0) {
            State { file: Some((path, file)), logged, .. } if logged.is_empty() && path.is_file() => {
                file.set_len(0).map_err(|error| unwritable(path, &error))
            }
            _ => Ok(()),
        }
    }

    /// For a run that reads its source again, and may find other rejects.
    pub fn start_over(&self) -> Result<()> {
        lock(&self.0).logged.clear();
        self.begin()
    }

    /// Logs the rejects that follow the first `before` of a part, each with the record's text.
    pub fn log(&self, part: usize, before: u64, rejects: &[(RejectNote, Vec<u8>)]) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            note: &'a RejectNote,
            record: &'a str,
        }
        let state = &mut *lock(&self.0);
        let logged = state.logged.entry(part).or_default();
        let fresh = rejects.get(logged.saturating_sub(before) as usize..).unwrap_or_default();
        *logged += fresh.len() as u64;
        state.show(fresh.iter().map(|(note, _)| note));
        let Some((path, file)) = &mut state.file else { return Ok(()) };
        let mut lines = Vec::new();
        for (note, record) in fresh {
            serde_json::to_writer(&mut lines, &Line { note, record: &String::from_utf8_lossy(record) })
                .expect("a reject is plain data");
            lines.push(b'\n');
        }
        file.write_all(&lines).map_err(|error| unwritable(path, &error))
    }

    /// Shows the rejects of a part that another process staged.
    pub fn recall(&self, notes: &[RejectNote]) {
        lock(&self.0).show(notes.iter());
    }
}

impl State {
    fn show<'a>(&mut self, notes: impl Iterator<Item = &'a RejectNote>) {
        for note in notes.take(SHOWN_REJECTS - self.shown) {
            console::rejected(&format!("{}, line {}: {}", note.file, note.line, note.reason));
            self.shown += 1;
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::Failed(Exit::Storage, format!("cannot write the rejects to {}: {error}", path.display()))
}
