//! The `feed` block, which every dialect has.

use std::time::Duration;

use consign_manifest::{Layout, WriteMode};

use super::feed_keys::{Afterwards, Change, FeedKeys};
use super::lowering::Lowering;
use crate::finding::{Severity, Span};
use crate::job::{AfterLoad, Feed, LedgerPlace, OnChange, Transfer, Writer};
use crate::pattern::{Matcher, sql};
use crate::rules::{keys, outputs, values};
use crate::schema::Key;

pub fn lower(transfer: &Transfer, lowering: &mut Lowering) -> Option<Feed> {
    let (key, by_vendor) = (std::mem::take(&mut lowering.feed), std::mem::take(&mut lowering.after_load));
    let (keys, span) = (key.value(), key.place().or(by_vendor.place())?);
    if let crate::job::Reader::Tables(_) | crate::job::Reader::Generated(_) = transfer.reader
        && [&keys.settle_seconds, &keys.newest].iter().any(|it| it.is_set())
            | keys.once.is(true)
            | keys.after_load.is_set()
    {
        lowering.conflict(
            span,
            "a feed reads files, and this job does not",
            "keep only `minRecords`, or remove `feed`",
        );
    }
    if keys.after_load.is_set() && by_vendor.is_set() {
        lowering.conflict(
            by_vendor.span,
            "`fromFileOpType` and `afterLoad` both say what becomes of a file",
            "remove one",
        );
    }
    let (once, after_load) =
        (keys.once.is(true), by_vendor.into_inner().or_else(|| keys.after_load(transfer, lowering)));
    if !once {
        keys::no_effect(&[("onChange", keys.on_change.place())], "without `once`", lowering.findings);
    }
    let ledger = if once || after_load.is_some() {
        keys.ledger(transfer, span, lowering)
    } else {
        keys::no_effect(
            &[("ledger", keys.ledger.place()), ("name", keys.name.place())],
            "without `once` or `afterLoad`",
            lowering.findings,
        );
        None
    };
    let on_change = match keys.on_change.get() {
        Some(Change::Skip) if once => OnChange::Skip,
        Some(Change::Fail) | None if once => OnChange::Fail,
        _ => OnChange::Load,
    };
    let (settle, newest) =
        (Duration::from_secs(keys.settle_seconds.value()), keys.newest.get().map(|&count| count as usize));
    Some(Feed { on_change, settle, newest, min_records: keys.min_records.value(), after_load, ledger })
}

impl FeedKeys {
    fn after_load(&self, transfer: &Transfer, lowering: &mut Lowering) -> Option<AfterLoad> {
        let keys = match self.after_load.known()? {
            Afterwards::Word(word) if word.trim().eq_ignore_ascii_case("keep") => return None,
            Afterwards::Word(word) if word.trim().eq_ignore_ascii_case("delete") => return Some(AfterLoad::Delete),
            Afterwards::Move(keys) if keys.move_to.is_set() != keys.suffix.is_set() => keys,
            _ => {
                let message = "`afterLoad` must be `keep`, `delete`, `{moveTo: FOLDER}` or `{suffix: TEXT}`";
                lowering.findings.add(&keys::INVALID_VALUE, self.after_load.span, message);
                return None;
            }
        };
        if keys.suffix.is_set() {
            return Some(AfterLoad::Suffix(values::file_name(&keys.suffix, lowering.findings)));
        }
        let reader = transfer.file_reader()?;
        let folder = values::exact_path(&reader.base, &keys.move_to, lowering.findings)?;
        // The folders of other dates hold files that were put away, too.
        let mut pattern = regex::escape(&folder);
        for date in lowering.dates_in(&keys.move_to) {
            let any_digits: String = date
                .chars()
                .map(|c| if c.is_ascii_digit() { r"\d".into() } else { regex::escape(&c.to_string()) })
                .collect();
            pattern = pattern.replace(&regex::escape(&date), &any_digits);
        }
        let folders = Matcher::regexes([pattern.trim_start_matches('/')]).ok()?;
        let holds_source = |path: &Key<crate::pattern::SourcePath>| {
            path.known().is_some_and(|it| folders.matches_at_or_above(&it.fixed[1..]))
        };
        if keys.move_to.known().is_some() && (folder == "/" || reader.paths.iter().any(holds_source)) {
            lowering.conflict(
                keys.move_to.span,
                "the source lies in this folder, so nothing would be read",
                "name another folder",
            );
        }
        Some(AfterLoad::MoveTo { folder, folders: folders.into() })
    }

    fn ledger(&self, transfer: &Transfer, span: Span, lowering: &mut Lowering) -> Option<LedgerPlace> {
        let (once, name) = (self.once.place(), self.name.get().cloned().unwrap_or(lowering.name.clone()));
        let replaces = |what: &str, lowering: &mut Lowering| {
            let Some(span) = once else { return };
            lowering.conflict(
                span,
                &format!("`once` adds to earlier loads, but {what}"),
                "make the job append, or remove `once`",
            );
        };
        let (folder, dated) = match &transfer.writer {
            Writer::Files(writer) => {
                match (&writer.files.layout, writer.files.mode) {
                    (Layout::Single { .. }, _) => replaces("the job writes a single file", lowering),
                    (Layout::Parts { .. }, WriteMode::Truncate) => replaces("`truncate` would replace them", lowering),
                    (Layout::Parts { .. }, WriteMode::NonConflict) => {
                        replaces("`nonConflict` would fail on them", lowering)
                    }
                    _ => {}
                }
                if writer.files.in_place {
                    lowering.conflict(span, "a ledger is committed by renaming", "remove `writeToTempFile: false`");
                }
                let own = values::exact_path(&writer.base, &self.ledger, lowering.findings);
                (Some(own.unwrap_or(writer.files.folder.clone())), self.ledger.or(&writer.folder))
            }
            Writer::Table(writer) => {
                let (load, engine) = (&writer.load, writer.load.link.engine);
                let mut removals = load.statements.before().flat_map(|statement| sql::removals(statement, engine));
                if removals
                    .any(|removal| load.tables.iter().any(|table| sql::is_same_table(table, &removal.table, [None; 2])))
                {
                    replaces("the job first deletes rows", lowering);
                }
                keys::no_effect(
                    &[("ledger", self.ledger.place())],
                    "with a table, whose ledger is `consign_files`",
                    lowering.findings,
                );
                (None, &self.name)
            }
            Writer::Unusable => return None,
            Writer::StandardOutput | Writer::Discard => {
                lowering.conflict(
                    span,
                    "a ledger is kept at the destination, and this job has none",
                    "write to a folder or a table",
                );
                return None;
            }
        };
        for key in [dated, &self.name].into_iter().filter(|key| !lowering.dates_in(key).is_empty()).collect::<Vec<_>>()
        {
            let finding = lowering.findings.add(
                &outputs::WANDERING_LEDGER,
                key.span,
                "this changes with the date, and so would the ledger",
            );
            finding.help("give `feed.ledger` a folder, and `feed.name` a name, that stay the same");
            finding.severity = if once.is_some() { Severity::Error } else { Severity::Warning };
        }
        Some(LedgerPlace { name, folder })
    }
}
