//! Moves or deletes the files that the ledger says are loaded. Each step can be repeated, by any run.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use consign_console as console;
use consign_ledger::{Keeper, State, held};
use consign_manifest::{Departure, Destination, Exit, LedgerUse, Pin, PutAway, Report, Role};
use consign_storage::{EntryKind, Kind, Secrets, Store, path};

use super::Run;
use crate::error::{Error, Result};
use crate::observe::Phase;
use crate::parallel::{for_each, lock};

/// Adds to `report` what it has done, on failure too.
pub fn finish(run: &Run, plan: &LedgerUse, report: &mut Report) -> Result<()> {
    if plan.departures.is_empty() && plan.leftovers.is_empty() {
        return Ok(());
    }
    let tally = run.setting.tally;
    tally.enter(Phase::PuttingAway);
    tally.publish(report);
    let done = Mutex::new(Vec::new());
    let outcome = put_all_away(run, plan, &done);
    report.put_away = std::mem::take(&mut *lock(&done));
    report.put_away.sort_by(|one, other| one.path.cmp(&other.path));
    tally.publish(report);
    outcome.map_err(|error| Error::Failed(Exit::Storage, format!("a loaded file could not be put away: {error}")))
}

fn put_all_away(run: &Run, plan: &LedgerUse, done: &Mutex<Vec<PutAway>>) -> Result<()> {
    let (manifest, store) = (run.setting.manifest, &run.store()?.expect("the manifest was validated").store);
    let keeper = match (&manifest.destination, &plan.folder) {
        (Destination::Files(files), Some(folder)) => {
            Keeper::in_folder(&files.link, folder, &plan.name, &Secrets::default())?
        }
        (Destination::Table(load), _) => Keeper::beside(load, &plan.name, &Secrets::default())?,
        _ => unreachable!("the manifest was validated"),
    };
    // Only the ledger of this moment knows what is committed, and what others have put away.
    let ledger = keeper.read(false)?;
    for input in
        plan.departures.iter().filter(|it| ledger.files.get(&it.path).is_some_and(|entry| entry.state == State::Loaded))
    {
        let why = if manifest.records().is_some() { "has rejected records" } else { "was skipped, wholly or in part" };
        console::warn_sparingly(format!("{} {why}, so it is not deleted. It will not be loaded again", input.path));
    }
    let leaving: HashMap<_, _> =
        ledger.leaving().map(|(departure, entry)| (&departure.path, (departure, entry))).collect();
    let is_due = |it: &&Departure| {
        matches!(it.role, Role::Held(_) | Role::Mistaken(_))
            || leaving.get(&it.path).is_some_and(|(noted, _)| noted == it)
    };
    let (markers, others): (Vec<_>, Vec<_>) =
        plan.leftovers.iter().chain(&plan.departures).filter(is_due).partition(|it| it.role == Role::Marker);
    let (gone, failure) = (Mutex::new(Vec::new()), Mutex::new(None));
    let aside = SetAside { store, plan, by_folder: Mutex::default() };
    for group in [markers, others] {
        for_each(&group, manifest.speed.concurrency.clamp(1, 16), |departure| {
            let outcome = put_away(store, &plan.name, departure).and_then(|moved| match moved {
                None => aside.find(departure)?.map_or(Ok(None), |held| put_away(store, &plan.name, &held)),
                moved => Ok(moved),
            });
            match outcome {
                Ok(moved) => lock(done).extend(moved),
                // While the marker stands, its files must.
                Err(error) if departure.role == Role::Marker => return Err(error),
                Err(error) => {
                    lock(&failure).get_or_insert(error);
                    return Ok(());
                }
            }
            let noted = leaving.get(&departure.path).filter(|(noted, _)| noted == departure);
            lock(&gone).extend(noted.map(|(_, entry)| (departure.path.clone(), entry.generation)));
            Ok(())
        })?;
    }
    keeper.note_gone(&lock(&gone))?;
    lock(&failure).take().map_or(Ok(()), Err)
}

/// The files that an earlier run set aside after this manifest was compiled.
struct SetAside<'a> {
    store: &'a Store,
    plan: &'a LedgerUse,
    /// By folder and then by original name, their hidden names.
    by_folder: Mutex<HashMap<String, BTreeSet<(String, String)>>>,
}

impl SetAside<'_> {
    fn find(&self, departure: &Departure) -> Result<Option<Departure>> {
        if !self.store.capabilities().renames_in_place || matches!(departure.role, Role::Held(_) | Role::Mistaken(_)) {
            return Ok(None);
        }
        let (feed, folder, name) = (&self.plan.name, path::parent(&departure.path), path::file_name(&departure.path));
        let mut by_folder = lock(&self.by_folder);
        if !by_folder.contains_key(folder) {
            let entries = self.store.list(folder)?.unwrap_or_default().into_iter();
            let held = entries.filter_map(|entry| Some((held::original(feed, &entry.name)?.into(), entry.name)));
            by_folder.insert(folder.into(), held.collect());
        }
        let versions = by_folder[folder].range((name.into(), String::new())..).take_while(|it| it.0 == name);
        let meant = versions.filter(|it| held::is_as_meant(feed, &it.1, &departure.pin));
        let is_planned = |place: &String| {
            self.plan.leftovers.iter().any(|it| matches!(&it.role, Role::Held(it) | Role::Mistaken(it) if it == place))
        };
        let place = meant.map(|it| path::join(folder, &it.1)).find(|place| !is_planned(place));
        Ok(place.map(|place| Departure { role: Role::Held(place), ..departure.clone() }))
    }
}

fn is_version(store: &Store, path: &str, pin: &Pin) -> Result<Option<bool>> {
    Ok(store.stat(path)?.map(|entry| entry.kind == EntryKind::File && entry.pin.is_same(pin)))
}

/// `None` if it was gone or had changed.
fn put_away(store: &Store, feed: &str, Departure { path, pin, to, role }: &Departure) -> Result<Option<PutAway>> {
    let place = match role {
        Role::Mistaken(held) => return move_to(store, held, path, path).map(|_| None),
        Role::Held(held) => held.clone(),
        _ if is_version(store, path, pin)? != Some(true) => return Ok(None),
        _ if !store.capabilities().renames_in_place => path.clone(),
        _ => {
            let held = held::path_for(feed, path, pin);
            match store.rename(path, &held) {
                Err(error) if error.kind() == Kind::NotFound => return Ok(None),
                Ok(()) => held,
                // A server that only deletes leaves no closer look than this one.
                Err(_) if is_version(store, path, pin)? == Some(true) => path.clone(),
                Err(error) => return Err(error.into()),
            }
        }
    };
    let give_back = || if place == *path { Ok(None) } else { move_to(store, &place, path, path) };
    match if place == *path { Some(true) } else { is_version(store, &place, pin)? } {
        None => return Ok(None),
        Some(false) => return give_back().map(|_| None),
        Some(true) => {}
    }
    let moved = match to {
        None => store.remove(&place).map(|()| Some(None)).map_err(Error::from),
        Some(to) => move_to(store, &place, to, path).map(|to| to.map(Some)),
    };
    Ok(moved?.map(|to| PutAway { path: path.clone(), to }))
}

/// To the first free name. A number goes before the extension of the `original`. `None` if the file is gone.
fn move_to(store: &Store, from: &str, to: &str, original: &str) -> Result<Option<String>> {
    let name = path::file_name(original);
    let stem = to.len() - path::file_name(to).len() + name.rfind('.').filter(|&dot| dot > 0).unwrap_or(name.len());
    let (start, end) = to.split_at_checked(stem).unwrap_or((to, ""));
    let numbered = |number: u64| if number == 0 { to.into() } else { format!("{start}.{number}{end}") };
    // Doubling and halving find the end of a long row of numbers in a few looks.
    let (mut taken, mut free) = (0, 0);
    while store.stat(&numbered(free))?.is_some() {
        (taken, free) = (free, (2 * free).max(1));
    }
    while free - taken > 1 {
        let middle = taken.midpoint(free);
        if store.stat(&numbered(middle))?.is_some() { taken = middle } else { free = middle }
    }
    store.create_folders(path::parent(to))?;
    match store.rename(from, &numbered(free)) {
        Err(error) if error.kind() == Kind::NotFound => Ok(None),
        renamed => Ok(renamed.map(|()| Some(numbered(free)))?),
    }
}
