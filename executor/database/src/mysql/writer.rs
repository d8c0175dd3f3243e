//! Writes rows to one table, by `LOAD DATA` where possible and otherwise by inserts.

use consign_manifest::{DataType, OnConflict};

use super::errors::of_warning;
use super::facts::SYNTAX;
use super::inserts::{self, insert};
use super::link::Link;
use super::protocol::Listener;
use crate::error::{Error, Kind, Result, rejection_of};
use crate::insert::{self, Insert, Inserts};
use crate::rows::{NULL, Rows};
use crate::schema::Column;
use crate::search::{Search, Written};
use crate::target::Target;

/// The errors that say that `LOAD DATA LOCAL` is switched off, or that a proxy or this user's rights do not allow it.
const NO_LOCAL_FILES: [u16; 8] = [1045, 1047, 1148, 1227, 1235, 3948, 3950, 4166];
const DUPLICATE_KEY: [u16; 2] = [1062, 1586];
/// The warnings after which the server has left the row out: a duplicate key, a missing parent, a broken check.
const ROW_LEFT_OUT: [u16; 5] = [1062, 1452, 1586, 3819, 4025];
const NOT_ROLLED_BACK: u16 = 1196;
const SEVERAL_ROWS: u16 = 1242;
/// A first field that is not a number. Casting it warns once for each row, which shows the row of every other warning.
const ROW_MARK: &str = "consign";
/// The most marked rows at once. Each causes a warning or two, and the server keeps 1,024.
const MARKED_ROWS: usize = 800;

pub struct Writer {
    target: Target,
    takes_bulk: bool,
    /// `None` until the server has been asked.
    takes_pipelines: Option<bool>,
    /// For each column, whether it takes no null.
    required: Vec<bool>,
    inserts: Inserts,
    /// The `INSERT IGNORE` statements, for a job that skips the rows whose keys exist.
    ignoring_inserts: Inserts,
    search: Search,
    was_clean: bool,
}

impl Writer {
    pub fn new(target: &Target, allows_bulk: bool) -> Self {
        let place = format!("INTO {} ({})", SYNTAX.table(&target.name), SYNTAX.list(target.column_names()));
        let placeholders: Vec<_> = target.columns.iter().map(|column| number_for_bits(column, "?")).collect();
        let inserts = |verb: &str, tail| Inserts::new(target, format!("{verb} {place}"), placeholders.clone(), tail);
        Self {
            takes_bulk: allows_bulk && target.is_plain() && target.table.takes_bulk,
            takes_pipelines: if allows_bulk && inserts::suits_pipeline(target) { None } else { Some(false) },
            required: target.columns.iter().map(|column| !column.is_nullable && !column.has_counter).collect(),
            inserts: match &target.on_conflict {
                OnConflict::Replace => inserts("REPLACE", String::new()),
                OnConflict::Update(names) => inserts("INSERT", update_clause(target, names)),
                OnConflict::Reject | OnConflict::Skip => inserts("INSERT", String::new()),
            },
            ignoring_inserts: inserts("INSERT IGNORE", String::new()),
            search: Search::new(insert::most_rows(target)),
            target: target.clone(),
            was_clean: true,
        }
    }

    pub fn write(&mut self, link: &mut Link, rows: Rows, most_rejected: u64) -> Result<Written> {
        // If the table has any trigger, `LOAD DATA` makes 0 of such a null without a warning.
        let is_safe_in_bulk = !self.target.table.may_have_triggers || !rows.has_any(&[NULL], &self.required);
        if self.takes_bulk && is_safe_in_bulk && self.was_clean && self.load_all(link, rows)? {
            return Ok(Written::default());
        }
        if !self.takes_bulk && self.was_clean && self.insert_in_pipeline(link, rows)? {
            return Ok(Written::default());
        }
        let mut written = Written::default();
        let step = if self.takes_bulk && is_safe_in_bulk { MARKED_ROWS } else { rows.len() };
        for start in (0..rows.len()).step_by(step) {
            let some = rows.slice(start..rows.len().min(start + step));
            let Some(room) = most_rejected.checked_sub(written.rejected.len() as u64) else { break };
            let found = if self.takes_bulk && is_safe_in_bulk { self.load_marked(link, some)? } else { None };
            written.merge(start, found.map_or_else(|| self.insert_all(link, some, room), Ok)?);
        }
        self.was_clean = written.rejected.is_empty();
        Ok(written)
    }

    /// Loads all of these rows, or none and returns false.
    fn load_all(&mut self, link: &mut Link, rows: Rows) -> Result<bool> {
        // `LOCAL` turns every rejection into a warning, and cuts or skips what does not fit.
        let loaded = self.load_data(link, rows.bytes(), false)?;
        let is_whole = loaded == Some(rows.len() as u64) && link.client.warning_count == 0;
        if !is_whole {
            undo(link)?;
        }
        Ok(is_whole)
    }

    /// The same with `INSERT`s.
    fn insert_in_pipeline(&mut self, link: &mut Link, rows: Rows) -> Result<bool> {
        if self.takes_pipelines.is_none() {
            self.takes_pipelines = Some(inserts::takes_pipelines(link)?);
        }
        if self.takes_pipelines == Some(false) {
            return Ok(false);
        }
        link.run("SAVEPOINT consign")?;
        let stored = rejection_of(inserts::pipeline(link, &self.target, &mut self.inserts, rows))?;
        // The server counts an updated row twice, and an unchanged one not at all.
        let is_whole = stored.is_ok_and(|stored| stored == rows.len() as u64 || !self.target.is_plain());
        if !is_whole {
            undo(link)?;
        }
        Ok(is_whole)
    }

    /// Loads the rows that the server takes, and learns the others from its warnings. `None` if those do not say exactly
    /// which they are, and then nothing is loaded.
    fn load_marked(&mut self, link: &mut Link, rows: Rows) -> Result<Option<Written>> {
        let marked: Vec<_> = rows.iter().flat_map(|row| [ROW_MARK.as_bytes(), b"\t", row]).collect();
        let Some(loaded) = self.load_data(link, &marked.concat(), true)? else { return undo(link).map(|()| None) };
        let count = usize::from(link.client.warning_count);
        let warnings = link.warnings()?;
        let mut is_exact = warnings.len() == count;
        let mut marks = 0;
        let mut rejected = Vec::new();
        for (code, message) in warnings {
            if ROW_LEFT_OUT.contains(&code) && marks > 0 {
                rejected.push((marks - 1, of_warning(code, &message)));
            } else {
                is_exact &= message.ends_with(&format!("INTEGER value: '{ROW_MARK}'"));
                marks += 1;
            }
        }
        rejected.dedup_by_key(|(row, _)| *row);
        if !is_exact || marks != rows.len() || loaded as usize + rejected.len() != marks {
            return undo(link).map(|()| None);
        }
        // What a trigger did for a row that was then left out would stay.
        if self.target.table.may_have_triggers && !rejected.is_empty() {
            undo(link)?;
            let (text, ends) = rows.without(rejected.iter().map(|(row, _)| *row));
            if !self.load_all(link, Rows::new(&text, &ends))? {
                return Ok(None);
            }
        }
        Ok(Some(Written { rejected, ..Written::default() }))
    }

    /// Sets the savepoint that `undo` goes back to, and sends the rows. Returns how many were stored, or `None` if the
    /// server refuses the statement.
    fn load_data(&mut self, link: &mut Link, rows: &[u8], is_marked: bool) -> Result<Option<u64>> {
        let mut statements = load_statement(&self.target, is_marked);
        if link.is_direct {
            statements.insert_str(0, "SAVEPOINT consign; ");
        } else {
            // A proxy knows `LOAD DATA` only by itself.
            link.run("SAVEPOINT consign")?;
        }
        match link.client.query(&statements, &mut LocalFile(rows)) {
            Err(error) if NO_LOCAL_FILES.contains(&error.code) => {
                self.takes_bulk = false;
                Ok(None)
            }
            outcome => Ok(rejection_of(outcome)?.ok()),
        }
    }

    fn insert_all(&mut self, link: &mut Link, rows: Rows, most_rejected: u64) -> Result<Written> {
        let Self { target, inserts, ignoring_inserts, search, .. } = self;
        search.by_halves(rows, most_rejected, |rows| match (&target.on_conflict, rows.len()) {
            (OnConflict::Reject, _) => Ok(Written::of(rows, insert(link, target, inserts.of(rows))?)),
            (OnConflict::Skip, 1) => match insert(link, target, inserts.of(rows)) {
                Err(error) if is_conflict(target, error.code, &error.message) => {
                    Ok(Written { skipped: 1, ..Written::default() })
                }
                stored => Ok(Written::of(rows, stored?)),
            },
            (OnConflict::Skip, _) => insert_or_skip(link, target, ignoring_inserts.of(rows), rows),
            // The server counts an updated row twice, and an unchanged one not at all.
            _ => match insert(link, target, inserts.of(rows)) {
                Err(error) if error.code == SEVERAL_ROWS && target.conflicts_only_on_key => Err(Error::new(
                    Kind::Rejected,
                    "another row has its value in another unique key. To update that row, name the key in `key`",
                )),
                outcome => outcome.map(|_| Written::default()),
            },
        })
    }
}

struct LocalFile<'a>(&'a [u8]);

impl Listener for LocalFile<'_> {
    fn file(&self) -> &[u8] {
        self.0
    }
}

fn undo(link: &mut Link) -> Result<()> {
    link.run("ROLLBACK TO consign")?;
    if !link.warns_at_rollback
        && link.client.warning_count > 0
        && link.warnings()?.iter().any(|(code, _)| *code == NOT_ROLLED_BACK)
    {
        let problem = "a row was rejected, and a table without transactions, such as one that a trigger writes to, keeps what \
                       the rows before it did. Make that table InnoDB, or let this user see the triggers";
        return Err(Error::new(Kind::Failed, problem));
    }
    Ok(())
}

/// Inserts with `IGNORE`. That also cuts and clamps values, so its work stays only if it warns of nothing but
/// conflicts.
fn insert_or_skip(link: &mut Link, target: &Target, statement: Insert, rows: Rows) -> Result<Written> {
    link.run("SAVEPOINT consign")?;
    let skipped = (rows.len() as u64).saturating_sub(insert(link, target, statement)?);
    let count = u64::from(link.client.warning_count);
    let warnings = if count > 0 { link.warnings()? } else { Vec::new() };
    let conflicts = warnings.iter().filter(|(code, message)| is_conflict(target, *code, message)).count() as u64;
    if count == skipped && conflicts == skipped {
        return Ok(Written { skipped, ..Written::default() });
    }
    undo(link)?;
    Err(Error::new(Kind::Rejected, "a row does not fit"))
}

/// Whether an error says that a row's key is there already. The message ends in the key's name.
fn is_conflict(target: &Target, code: u16, message: &str) -> bool {
    let is_named = |name: &str| ["'", "."].iter().any(|start| message.ends_with(&format!("{start}{name}'")));
    DUPLICATE_KEY.contains(&code)
        && target.key.as_ref().is_none_or(|key| !target.conflicts_only_on_key || is_named(&key.name))
}

fn update_clause(target: &Target, names: &[String]) -> String {
    let mut assignments = Vec::new();
    if let Some(key) = &target.key
        && target.conflicts_only_on_key
    {
        let same: Vec<_> = key.columns.iter().map(|name| format!("{0} <=> VALUES({0})", SYNTAX.quote(name))).collect();
        // A subquery of two rows is the one way to raise an error here.
        let first = SYNTAX.quote(&key.columns[0]);
        assignments.push(format!("{first} = IF({}, {first}, (SELECT 1 UNION SELECT 2))", same.join(" AND ")));
    }
    assignments.extend(names.iter().map(|name| format!("{0} = VALUES({0})", SYNTAX.quote(name))));
    if assignments.is_empty() { String::new() } else { format!(" ON DUPLICATE KEY UPDATE {}", assignments.join(", ")) }
}

/// Casts a value for a `bit` column, which would otherwise take the bytes of a text for its bits.
fn number_for_bits(column: &Column, text: &str) -> String {
    if column.native.starts_with("bit") { format!("CAST({text} AS UNSIGNED)") } else { text.into() }
}

fn load_statement(target: &Target, is_marked: bool) -> String {
    let mut fields = if is_marked { vec!["@consign".to_owned()] } else { Vec::new() };
    let mut settings = Vec::new();
    for (position, column) in target.columns.iter().enumerate() {
        let name = SYNTAX.quote(&column.name);
        let variable = format!("@consign{position}");
        let mut expression = match column.data_type {
            DataType::Binary => format!("UNHEX(SUBSTRING({variable}, 3))"),
            _ => number_for_bits(column, &variable),
        };
        if is_marked && position == 0 {
            expression = format!("IF(CAST(@consign AS SIGNED), NULL, {expression})");
        }
        if expression == variable {
            fields.push(name);
        } else {
            settings.push(format!("{name} = {expression}"));
            fields.push(variable);
        }
    }
    format!(
        "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {} CHARACTER SET utf8mb4 \
         FIELDS TERMINATED BY 0x09 ESCAPED BY 0x5c LINES TERMINATED BY 0x0a ({}){}{}",
        SYNTAX.table(&target.name),
        fields.join(", "),
        if settings.is_empty() { "" } else { " SET " },
        settings.join(", ")
    )
}
