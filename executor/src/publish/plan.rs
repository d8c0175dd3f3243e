//! What the write mode makes of the files that are already there.

use std::collections::HashSet;

use consign_manifest::text::grouped;
use consign_manifest::{Exit, Layout, WriteMode};
use consign_storage::{EntryKind, Oddity, path};

use super::existing::{Existing, folders_above};
use super::{Publisher, Rerun, StagedFile};
use crate::error::{Error, Result};

/// Two transfers take turns if the scope of one starts with that of the other.
pub fn scope<'a>(publisher: &Publisher<'a>) -> &'a str {
    match &publisher.destination.layout {
        Layout::Parts { prefix: name, .. } | Layout::Single { name } => name,
        Layout::Tree => "",
    }
}

/// The files that go once `targets` are in place, or a conflict.
pub fn superseded<'e>(publisher: &Publisher, targets: &[&'e str], existing: &'e Existing) -> Result<Vec<String>> {
    let destination = publisher.destination;
    let conflict = |names: &[&str], problem: &str| match names {
        [] => Ok(()),
        [first, others @ ..] => {
            let more =
                if others.is_empty() { String::new() } else { format!(" (and {} more)", grouped(others.len() as u64)) };
            let place = destination.link.locate(&publisher.path(first));
            Err(Error::Failed(Exit::Conflict, format!("{place}{more} {problem}")))
        }
    };
    let matching =
        |test: &dyn Fn(&str) -> bool| targets.iter().copied().filter(|target| test(target)).collect::<Vec<_>>();
    let is_marker = |name: &str| destination.done_marker.as_ref().is_some_and(|marker| *marker == publisher.path(name));
    conflict(&matching(&|target| existing.is_folder(target)), "is a folder, and an output has its name. Move it away")?;
    let is_special = |target: &str| existing.kind(target) == Some(EntryKind::Other(Oddity::Special));
    conflict(&matching(&is_special), "is a socket, pipe or device, and an output has its name. Move it away")?;
    conflict(&matching(&is_marker), "is both an output and the done marker. Give the marker another name")?;
    let holds_output = |target: &str| folders_above(target).any(is_marker);
    conflict(&matching(&holds_output), "needs a folder where the done marker goes. Give the marker another name")?;
    let blockers: Vec<_> =
        targets.iter().flat_map(|target| folders_above(target)).filter(|it| existing.is_file(it)).collect();
    conflict(&blockers[..blockers.len().min(1)], "is a file, and an output needs a folder there. Move it away")?;

    // A rename that can never succeed must not be put in a journal.
    let too_long = |name: &str| !publisher.store.capabilities().takes_name(name);
    conflict(&matching(&|target| target.split('/').any(too_long)), "has a name that is too long for a file system")?;

    let is_target: HashSet<_> = targets.iter().copied().collect();
    let folders: HashSet<_> =
        if publisher.is_partitioned { targets.iter().map(|it| path::parent(it)).collect() } else { ["/"].into() };
    let is_covered =
        |name: &str| folders.contains(path::parent(name)) && destination.layout.covers(path::file_name(name));
    let others = existing.files().filter(|name| is_covered(name) && !is_target.contains(name));
    let mut others: Vec<_> = others.filter(|name| !is_marker(name)).collect();
    let foreign: Vec<_> = others
        .iter()
        .copied()
        .filter(|name| existing.kind(name) == Some(EntryKind::Other(Oddity::ForeignName)))
        .collect();
    if destination.mode == WriteMode::Truncate {
        conflict(
            &foreign,
            "has a name in another encoding, so it cannot be replaced. Set nameEncoding, or move it away",
        )?;
    }
    // The names of pieces are known only at the end, but they carry this transfer's id.
    let own_parts = format!("{}__{}_", scope(publisher), publisher.transfer);
    let finished = |names: &[&'e str]| {
        let is_own = |name: &str| publisher.unfinished.contains(name) || path::file_name(name).starts_with(&own_parts);
        names.iter().copied().filter(|name| !is_own(name)).collect::<Vec<_>>()
    };
    let forbidden = "is already there, and the job may not replace it. Move it away, or change the write mode";
    match (&destination.layout, destination.mode) {
        (_, WriteMode::Truncate | WriteMode::SkipSameSize) => {}
        (Layout::Parts { prefix, .. }, WriteMode::Append) => {
            let same_run = format!("{prefix}__{}", publisher.transfer.run);
            others.retain(|name| path::file_name(name).starts_with(&same_run));
            if publisher.rerun == Rerun::Conflicts {
                let problem = "is from this same scheduled run, with other content; appending would double its rows. \
                               Run again with --replace to swap those files";
                conflict(&finished(&others), problem)?;
            }
        }
        // Parts that carry this transfer's id are its own.
        (Layout::Parts { prefix, .. }, WriteMode::NonConflict) => {
            let same_run = format!("{prefix}__{}", publisher.transfer.run);
            let mut foreign = finished(&others);
            foreign.retain(|name| publisher.rerun != Rerun::Renews || !path::file_name(name).starts_with(&same_run));
            conflict(&foreign, forbidden)?;
        }
        (_, WriteMode::NonConflict | WriteMode::Append) => {
            conflict(
                &finished(&[others.as_slice(), &matching(&|target| existing.is_file(target))].concat()),
                forbidden,
            )?;
        }
    }
    Ok(others.into_iter().map(String::from).collect())
}

/// A marker that can never be written would keep a journal from ever being finished.
pub fn check_marker(publisher: &Publisher, existing: &Existing) -> Result<()> {
    let Some(marker) = &publisher.destination.done_marker else { return Ok(()) };
    let (store, name) = (&publisher.store, path::file_name(marker));
    let problem = if !marker.split('/').all(|name| store.capabilities().takes_name(name)) {
        "has a name that is too long for a file system"
    } else if path::parent(marker) == publisher.destination.folder && existing.is_folder(name)
        || path::parent(marker) != publisher.destination.folder
            && store.stat(marker)?.is_some_and(|it| it.kind == EntryKind::Folder)
    {
        "is a folder"
    } else {
        return Ok(());
    };
    let marker = publisher.destination.link.locate(marker);
    Err(Error::Failed(Exit::Conflict, format!("the done marker {marker} {problem}. Give it another name")))
}

/// The compiler cannot see the members of archives, so two of them may still have one destination.
pub fn check_distinct(files: &[StagedFile]) -> Result<()> {
    let mut targets = HashSet::new();
    let repeated = files.iter().map(|file| file.target.as_str()).find(|target| !targets.insert(*target));
    let also_folder =
        || files.iter().flat_map(|file| folders_above(&file.target)).find(|folder| targets.contains(folder));
    match repeated.or_else(also_folder) {
        Some(target) => {
            Err(Error::bad_data(target, "two files would be written to this one path. Copy them in separate jobs"))
        }
        None => Ok(()),
    }
}
