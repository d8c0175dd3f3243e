//! Matching column names as people type them: exactly if possible, else ignoring case and outer spaces.

use std::collections::{HashMap, VecDeque};

fn loose(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The columns of a file, for looking them up.
pub struct Names<'a> {
    all: &'a [String],
    exactly: HashMap<&'a str, Vec<usize>>,
    loosely: HashMap<String, Vec<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(all: &'a [String]) -> Self {
        let mut names = Self { all, exactly: HashMap::new(), loosely: HashMap::new() };
        for (position, name) in all.iter().enumerate() {
            names.exactly.entry(name).or_default().push(position);
            names.loosely.entry(loose(name)).or_default().push(position);
        }
        names
    }

    /// A loose match counts only if it is the only one.
    pub fn position(&self, wanted: &str) -> Result<usize, String> {
        match self.exactly.get(wanted).or_else(|| self.loosely.get(&loose(wanted))).map(Vec::as_slice) {
            Some(&[position]) => Ok(position),
            Some(found) => Err(format!("it has {} columns named `{wanted}`; choose one by its index", found.len())),
            None => Err(format!("it has no column `{wanted}`, only {}", list(self.all))),
        }
    }
}

/// Where a file keeps each column of the first file.
pub fn align(first: &[String], own: &[String]) -> Result<Vec<usize>, String> {
    let by = |key: fn(&str) -> String| {
        let mut positions: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (position, name) in own.iter().enumerate() {
            positions.entry(key(name)).or_default().push_back(position);
        }
        first.iter().map(|name| positions.get_mut(&key(name))?.pop_front()).collect::<Option<Vec<_>>>()
    };
    by(str::to_owned).or_else(|| by(loose)).filter(|_| first.len() == own.len()).ok_or_else(|| {
        format!(
            "its columns are {}, but those of the first file are {}. Give it a job of its own",
            list(own),
            list(first)
        )
    })
}

fn list(names: &[String]) -> String {
    let shown: Vec<_> =
        names.iter().take(20).map(|name| crate::value::Value::Text(name.as_bytes()).excerpt()).collect();
    shown.join(", ") + if names.len() > shown.len() { ", …" } else { "" }
}
