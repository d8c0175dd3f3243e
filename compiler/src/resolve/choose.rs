//! Decides which of the listed files are inputs, and pins them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use chrono::Utc;
use consign_console as console;
use consign_manifest::text::counted;
use consign_manifest::{Exit, Input, InputFormat, Marker, Origin, Packing, Pin, Records, hive, is_litter};
use consign_storage::{Entry, EntryKind, Oddity, Store, path};

use super::marker::Found;
use super::walk::{Listed, Walk, foreign_name};
use crate::failure::{Failure, Result};
use crate::job::{FileReader, Selection, address};
use crate::pattern::{Matcher, SourcePath};

const LARGEST_MD5_FILE: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    FolderFilter,
    /// A folder that was not entered.
    WholeFolder,
    FileFilter,
    Time,
    Marker,
    Checksum,
    Litter,
    Hive,
    NotAFile,
}

/// How many files each reason left out.
#[derive(Default)]
pub struct LeftOut(BTreeMap<Reason, u64>);

pub struct Chooser<'a> {
    pub store: &'a Store,
    pub reader: &'a FileReader,
    pub markers: &'a [Found],
    /// The address of the marker that the job itself writes.
    pub done_marker: Option<String>,
    pub is_copy: bool,
    pub records: Option<&'a Records>,
    pub left_out: &'a mut LeftOut,
}

/// Files may still arrive inside a window that has not closed.
pub fn check_window(options: &Selection) -> Result<()> {
    let bounds = [("startTime", options.modified_from), ("endTime", options.modified_before)];
    match bounds.into_iter().find_map(|(key, bound)| Some((key, bound.filter(|&bound| bound > Utc::now())?))) {
        Some((key, bound)) => Err(Failure::new(Exit::NotReady, format!("`{key}` is {bound}, which is still to come"))
            .advise("Run the job after that time, so that no file of its window is missed.")),
        None => Ok(()),
    }
}

impl Chooser<'_> {
    /// The inputs, sorted by path.
    pub fn choose(mut self, allow_empty: bool) -> Result<Vec<Input>> {
        let (candidates, passed_over) = self.list(allow_empty)?;
        let options = &self.reader.options;
        let is_sum = |file: &Listed| options.md5_suffix.as_ref().is_some_and(|suffix| file.path.ends_with(suffix));
        let sums: HashMap<_, _> = candidates.iter().filter(|it| is_sum(it)).map(|it| (&*it.path, &it.entry)).collect();
        for file in &passed_over {
            self.leave_out(
                file,
                if file.entry.kind == EntryKind::Folder { Reason::WholeFolder } else { Reason::FolderFilter },
            );
        }
        let mut inputs = Vec::with_capacity(candidates.len());
        for file in &candidates {
            match self.judge(file, is_sum(file))? {
                Ok(pin) => inputs.push(self.input(file, pin, &sums)?),
                Err(reason) => self.leave_out(file, reason),
            }
        }
        if inputs.is_empty() && !allow_empty {
            let paths: Vec<_> = self.sources().map(|source| self.locate(&source.to_string())).collect();
            let message = match self.left_out.to_string() {
                none if none.is_empty() => format!("no file matches {}", paths.join(" or ")),
                reasons => format!("no file is left of {}: {reasons}", paths.join(" and ")),
            };
            return Err(not_ready(message));
        }
        self.warn_of_late_inputs(&inputs);
        Ok(inputs)
    }

    fn sources(&self) -> impl Iterator<Item = &SourcePath> {
        self.reader.paths.iter().filter_map(|path| path.get())
    }

    fn skips_as_hive(&self) -> bool {
        let input = self.records.and_then(|records| records.input.as_ref());
        self.reader.options.skips_as_hive || matches!(input, Some(InputFormat::Parquet { .. } | InputFormat::Orc))
    }

    fn locate(&self, path: &str) -> String {
        self.reader.link.locate(path)
    }

    /// What the paths name and what the folder filter keeps back, each sorted and without repeats.
    fn list(&self, allow_empty: bool) -> Result<(Vec<Listed>, Vec<Listed>)> {
        let options = &self.reader.options;
        let walk = Walk {
            store: self.store,
            folder_filter: options.folder_filter.as_ref(),
            max_depth: options.max_depth,
            skips_as_hive: self.skips_as_hive(),
        };
        let (mut files, mut filtered) = (Vec::new(), Vec::new());
        for source in self.sources() {
            let wildcard = source.wildcard.as_deref().map(|wildcard| Matcher::wildcards([wildcard])).transpose();
            let wildcard = wildcard.map_err(|reason| Failure::new(Exit::Invalid, format!("{source}: {reason}")))?;
            let Some(listing) = walk.list(source, wildcard.as_ref())? else {
                let message = format!("{} does not exist", self.locate(&source.fixed));
                let message =
                    if wildcard.is_some() { format!("{message}, so nothing matches {source}") } else { message };
                if !allow_empty {
                    return Err(not_ready(message));
                }
                console::warn(&message);
                continue;
            };
            if listing.files.is_empty() && listing.filtered.is_empty() && self.reader.paths.len() > 1 {
                console::warn(&format!("no file matches {}", self.locate(&source.to_string())));
            }
            if let Some(wildcard) = wildcard.filter(|_| options.star_crossed_folders) {
                self.warn_of_crossing(&walk, source, &wildcard);
            }
            files.extend(listing.files);
            filtered.extend(listing.filtered);
        }
        for list in [&mut files, &mut filtered] {
            // The sort is stable, so a file that two paths name belongs to the first.
            list.sort_by(|one, other| one.path.cmp(&other.path));
            list.dedup_by(|one, other| one.path == other.path);
        }
        filtered.retain(|it| files.binary_search_by(|file| file.path.cmp(&it.path)).is_err());
        Ok((files, filtered))
    }

    /// The file's pin, or why it is no input.
    fn judge(&self, file: &Listed, is_sum: bool) -> Result<Result<Pin, Reason>> {
        let options = &self.reader.options;
        let is_marker = options.marker.as_ref().is_some_and(|wait| match file.path.strip_suffix(&wait.path) {
            Some(folder) if wait.path.starts_with('/') => folder.is_empty(),
            folder => folder.is_some_and(|folder| folder.ends_with('/')),
        });
        let is_done = self.done_marker.as_ref().is_some_and(|done| *done == address(&self.reader.link, &file.path));
        if is_done && !is_marker && file.entry.pin.size > 0 {
            let message = format!("the done marker would replace the job's own input {}", self.locate(&file.path));
            return Err(Failure::new(Exit::Invalid, message).advise("Give the marker another name."));
        }
        if is_marker || is_done {
            return Ok(Err(Reason::Marker));
        }
        if is_sum {
            return Ok(Err(Reason::Checksum));
        }
        if options.file_filter.as_ref().is_some_and(|filter| !filter.matches(&file.entry.name)) {
            return Ok(Err(Reason::FileFilter));
        }
        if !self.is_copy && is_litter(&file.entry.name, file.entry.pin.size) && !self.asks_for_litter(file) {
            return Ok(Err(Reason::Litter));
        }
        let is_named = || self.sources().any(|source| source.wildcard.is_none() && source.fixed == file.path);
        let is_empty = file.entry.kind == EntryKind::File && file.entry.pin.size == 0;
        if self.skips_as_hive() && (is_empty || hive::is_hidden(&file.entry.name)) && !is_named() {
            return Ok(Err(Reason::Hive));
        }
        if let EntryKind::Other(oddity) = file.entry.kind {
            if oddity == Oddity::ForeignName {
                return Err(foreign_name(&self.locate(&file.path), oddity));
            }
            if is_named() {
                return Err(Failure::new(Exit::NotReady, format!("{} is {oddity}", self.locate(&file.path))));
            }
            if self.left_out.0.get(&Reason::NotAFile).is_none_or(|&count| count < 5) {
                console::warn(&format!("{} is {oddity}, and is not read", self.locate(&file.path)));
            }
            return Ok(Err(Reason::NotAFile));
        }
        let pin = self.store.pin(&file.path, &file.entry)?;
        if options.modified_from.is_none() && options.modified_before.is_none() {
            return Ok(Ok(pin));
        }
        // An exact listing is in UTC even where the server's other commands are not.
        let Some(modified) = file.entry.pin.modified.filter(|_| file.entry.exact).or(pin.modified) else {
            let message = format!("the server does not say when {} was modified", self.locate(&file.path));
            return Err(Failure::new(Exit::Storage, message).advise("Choose the files by name instead."));
        };
        let is_inside = options.modified_from.is_none_or(|from| modified >= from)
            && options.modified_before.is_none_or(|before| modified < before);
        Ok(if is_inside { Ok(pin) } else { Err(Reason::Time) })
    }

    /// Whether a path names the file, or ends in a wildcard that only litter of its kind can match.
    fn asks_for_litter(&self, file: &Listed) -> bool {
        self.sources().any(|source| match source.wildcard.as_deref().map(path::file_name) {
            None => source.fixed == file.path,
            Some(last) => {
                is_litter(&last.replace(['*', '?'], "x"), 0)
                    && Matcher::wildcards([last]).is_ok_and(|it| it.matches(&file.entry.name))
            }
        })
    }

    fn leave_out(&mut self, file: &Listed, reason: Reason) {
        *self.left_out.0.entry(reason).or_default() += 1;
        console::detail(format_args!("{} is left out {reason}", self.locate(&file.path)));
    }

    /// `sums` has each checksum file that was listed.
    fn input(&self, file: &Listed, pin: Pin, sums: &HashMap<&str, &Entry>) -> Result<Input> {
        let options = &self.reader.options;
        let has_suffix = |suffix: &String| without_extension(&file.path, suffix).is_some();
        let packing = options.packing.filter(|_| options.packed_suffix.as_ref().is_none_or(has_suffix));
        let packing = packing.or_else(|| Packing::of_name(&file.path).filter(|_| options.packing_by_name));
        let mut partitions = BTreeMap::new();
        for column in self.records.iter().flat_map(|records| records.columns.given()) {
            let Origin::Partition(name) = &column.from else { continue };
            let missing =
                || Failure::new(Exit::Invalid, format!("{} is in no folder `{name}=…`", self.locate(&file.path)));
            partitions.insert(name.clone(), hive::partition_of(&file.path, name).ok_or_else(missing)?);
        }
        let md5 = options.md5_suffix.as_ref().map(|suffix| self.read_sum(&format!("{}{suffix}", file.path), sums));
        let target = self.is_copy.then(|| target(file.relative(), packing, options.packed_suffix.as_deref()).into());
        Ok(Input { path: file.path.clone(), pin, packing, md5: md5.transpose()?, target, partitions })
    }

    fn read_sum(&self, path: &str, listed: &HashMap<&str, &Entry>) -> Result<String> {
        let entry = listed.get(path).map_or_else(|| self.store.stat(path), |&entry| Ok(Some(entry.clone())))?;
        let not_ready =
            |state: &str| Failure::new(Exit::NotReady, format!("the checksum {} is {state}", self.locate(path)));
        let size = match entry.ok_or_else(|| not_ready("missing"))? {
            Entry { kind: EntryKind::File, pin, .. } => pin.size,
            Entry { kind: EntryKind::Folder, .. } => return Err(not_ready("a folder")),
            Entry { kind: EntryKind::Other(oddity), .. } => return Err(not_ready(&oddity.to_string())),
        };
        let bytes = if size <= LARGEST_MD5_FILE { self.store.get(path)? } else { Vec::new() };
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        // md5sum starts the line with a backslash when it has escaped the name.
        let word = text.split_whitespace().next().unwrap_or_default().trim_start_matches('\\');
        if word.len() == 32 && word.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Ok(word.to_ascii_lowercase());
        }
        Err(Failure::new(Exit::BadData, format!("{} does not start with an MD5 sum", self.locate(path)))
            .advise("Its first word must be 32 hex digits, as md5sum writes them."))
    }

    fn warn_of_late_inputs(&self, inputs: &[Input]) {
        for found in self.markers {
            let (Marker::Present(marker), Some(written)) = (&found.marker, found.modified) else { continue };
            // With a marker in each of several folders, each speaks for its own.
            let folder = if self.markers.len() > 1 { &marker[..=marker.rfind('/').unwrap_or(0)] } else { "/" };
            let mut late = inputs.iter().filter(|it| it.path.starts_with(folder) && it.pin.modified > Some(written));
            if let Some(first) = late.next() {
                let others = match late.count() as u64 {
                    0 => "is".into(),
                    count => format!("and {} are", counted(count, "other input")),
                };
                console::warn(&format!("{} {others} newer than the marker {marker}", self.locate(&first.path)));
            }
        }
    }

    /// This is only advice, so a folder that cannot be listed for it is no failure.
    fn warn_of_crossing(&self, walk: &Walk, source: &SourcePath, wildcard: &Matcher) {
        let crossing =
            source.wildcard.as_deref().filter(|it| it.contains('*')).and_then(|it| Matcher::crossing(it).ok());
        let Some(Ok(Some(listing))) = crossing.map(|crossing| walk.list(source, Some(&crossing))) else { return };
        let mut more = listing.files.iter().filter(|file| !wildcard.matches_at_or_above(file.relative()));
        if let Some(first) = more.next() {
            console::warn(&format!(
                "DataX lets `*` cross folders, so for {source} it would take {} more, such as {}. Write `**` for that",
                counted(1 + more.count() as u64, "file"),
                first.path,
            ));
        }
    }
}

fn not_ready(message: String) -> Failure {
    Failure::new(Exit::NotReady, message).advise("Nothing was changed. If a run may find nothing, pass --allow-empty.")
}

fn without_extension<'a>(path: &'a str, extension: &str) -> Option<&'a str> {
    let (stem, end) = path.split_at_checked(path.len().checked_sub(extension.len())?)?;
    end.eq_ignore_ascii_case(extension).then_some(stem)
}

/// Where a copy puts a file: under its name without the compression's extension, or for an archive, in its folder.
fn target<'a>(relative: &'a str, packing: Option<Packing>, suffix: Option<&str>) -> &'a str {
    let extensions: &[&str] = match packing {
        None => return relative,
        Some(Packing::Zip | Packing::TarGz) => return relative.rsplit_once('/').map_or("", |(folder, _)| folder),
        Some(Packing::Lzo | Packing::LzoDeflate) => &[".lzo", ".lzo_deflate"],
        Some(packing) => packing.extensions(),
    };
    let stem = extensions.iter().copied().chain(suffix).find_map(|extension| without_extension(relative, extension));
    stem.filter(|stem| !matches!(stem.rsplit('/').next(), Some("" | "." | ".."))).unwrap_or(relative)
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FolderFilter | Self::WholeFolder => "by pathFilter",
            Self::FileFilter => "by fileFilter",
            Self::Time => "by the time filter",
            Self::Marker => "as a marker",
            Self::Checksum => "as a checksum",
            Self::Litter => "as litter",
            Self::Hive => "as empty or hidden",
            Self::NotAFile => "as no regular file",
        })
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phrase = |(reason, &count): (&Reason, &u64)| match reason {
            Reason::WholeFolder => format!("{} left out {reason}", counted(count, "folder")),
            _ => format!("{} left out {reason}", consign_manifest::text::grouped(count)),
        };
        f.write_str(&self.0.iter().map(phrase).collect::<Vec<_>>().join(", "))
    }
}
