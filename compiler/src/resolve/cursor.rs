//! Narrows a job's queries to the rows from the ledger's mark on.

use consign_database::{Connection, Database, Engine};
use consign_ledger::CursorEntry;
use consign_manifest::{Cursor, DataType, DatabaseLink, Exit, Mark, SourceTables, short_hash};

use super::base_query::BaseQuery;
use super::scale::Scale;
use super::selection::{self, describe, of_source};
use crate::failure::{Failure, Result};
use crate::job::{Feed, Job};

/// Times outside these days, such as zeros and infinities, count as no value.
const FIRST_DAY: &str = "1000-01-01";
const LAST_DAY: &str = "9999-01-01";

/// What a destination does with a row that comes again.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    Harmless,
    Added,
}

pub struct Narrowing<'a> {
    pub job: &'a Job,
    pub feed: &'a Feed,
    pub stored: Option<&'a CursorEntry>,
    /// The destination is still to be made, so what the ledger says of it no longer holds.
    pub starts_over: bool,
    pub repeats: Repeats,
    /// The columns that an upsert reads and does not write.
    pub ignored: Vec<&'a str>,
}

/// The cursor's column in one query.
struct CursorColumn {
    engine: &'static dyn Engine,
    name: String,
    scale: Scale,
}

/// Where a link finds its tables, as a value to hash. Ledgers store the hash, so this must not change.
fn place_of(link: &DatabaseLink) -> Vec<Option<String>> {
    let schemas = super::queries::schema_choices(link).into_iter().map(Some);
    [link.name.clone(), link.database.clone()].into_iter().chain(schemas).collect()
}

impl Narrowing<'_> {
    /// Rewrites the queries of `source`, which were made from `parts`.
    pub fn apply(
        &self,
        name: &str,
        source: &mut SourceTables,
        parts: &[(BaseQuery, Option<String>)],
    ) -> Result<Cursor> {
        let mut labels: Vec<_> = parts.iter().map(|(base, _)| base.label.as_str()).collect();
        labels.dedup();
        let (column, highest, until_now) = self.look(name, source, parts)?;
        let scale = column.scale;
        let base = &parts[0].0;
        if self.repeats == Repeats::Added {
            refuse_changing_values(base)?;
        }
        let links: Vec<_> = source.links.iter().map(place_of).collect();
        let mut mark = Mark {
            source: labels[0].into(),
            selection: short_hash(&(links, &base.filter, &base.sql, &self.ignored)),
            column: column.name.clone(),
            data_type: scale.data_type,
            value: None,
            columns: source.columns.iter().map(|column| column.name.clone()).collect(),
            zone: self.job.zone,
            hashes_rows: self.repeats == Repeats::Added,
            floor: None,
        };
        let last = self.last_mark(&mut mark, parts)?;
        let parse = |value: &Option<String>| value.as_ref().and_then(|text| scale.parse(text));
        let reached = last.and_then(|last| parse(&last.value));
        let back = |value: Option<i128>| value.map(|value| scale.look_back(value, self.feed.lookback));
        if let (Some(highest), Some(least), true) = (highest, back(reached), scale.is_integer())
            && highest < least
        {
            let message = format!(
                "the highest `{}` of {} is {highest}, far below the mark {}",
                mark.column,
                mark.source,
                reached.unwrap_or(0)
            );
            let advice = "Rows that come now would never be read. If the source was restored, run `consign ledger JOB --rewind VALUE`.";
            return Err(Failure { is_retryable: false, ..Failure::new(Exit::NotReady, message).advise(advice) });
        }
        let from = back(reached).max(last.filter(|_| mark.hashes_rows).and_then(|last| parse(&last.floor)));
        let next = reached.max(until_now);
        let floor = back(next).max(from);
        mark.value = next.map(|value| scale.spell(value));
        mark.floor = floor.filter(|_| mark.hashes_rows).map(|value| scale.spell(value));

        for (query, (base, range)) in source.inputs.iter_mut().zip(parts) {
            let unset = column.is_unset();
            let within = highest.map(|to| {
                Vec::from_iter(from.map(|from| column.test(">=", from)).into_iter().chain([column.test("<=", to)]))
            });
            let wanted = within.map_or(unset.clone(), |tests| format!("{} OR {unset}", tests.join(" AND ")));
            let condition = range.as_ref().map_or(wanted.clone(), |range| format!("({range}) AND ({wanted})"));
            let mut columns = base.columns.clone();
            if mark.hashes_rows {
                let is_recent = floor.map_or("1 = 1".into(), |floor| column.test(">=", floor));
                let class = format!("CASE WHEN {unset} THEN 2 WHEN {is_recent} THEN 1 ELSE 0 END");
                columns += &format!(", {} AS consign_cursor, {class} AS consign_again", column.sql());
            }
            query.sql = base.query(&columns, Some(&condition));
        }
        let position = |name| mark.columns.iter().position(|own| own == name);
        Ok(Cursor {
            previous: self.stored.and_then(|entry| entry.mark.value.clone()),
            from: from.map(|value| scale.spell(value)),
            to: highest.map(|value| scale.spell(value)),
            hashed_before: last
                .filter(|_| mark.hashes_rows)
                .and_then(|last| last.columns.iter().map(position).collect()),
            mark,
        })
    }

    /// The cursor's column, its highest value, and the highest that is not in the future. One row with a wrong year
    /// must not move the mark past all that are still to come.
    fn look(
        &self,
        name: &str,
        source: &SourceTables,
        parts: &[(BaseQuery, Option<String>)],
    ) -> Result<(CursorColumn, Option<i128>, Option<i128>)> {
        let mut found: Option<(CursorColumn, Option<i128>, Option<i128>)> = None;
        let inputs: Vec<_> = source.inputs.iter().zip(parts).map(|(query, (base, _))| (query.link, base)).collect();
        for same_link in inputs.chunk_by(|one, next| one.0 == next.0) {
            let database = Database::open(
                &source.links[same_link[0].0],
                &super::secrets_of(self.job),
                self.job.zone,
                self.job.logical_time,
            )?;
            let connection = &mut database.retrying(|| database.reader())?;
            for ranges in same_link.chunk_by(|one, next| one.1.from == next.1.from) {
                let base = ranges[0].1;
                let column = CursorColumn::find(name, base, self.job, connection)?;
                let highest = column.highest(base, None, connection)?;
                let until_now = match column.scale.now() {
                    Some(now) if highest > Some(now) => column.highest(base, Some(now), connection)?,
                    _ => highest,
                };
                found = Some(match found {
                    None => (column, highest, until_now),
                    Some(first)
                        if column.scale.is_time()
                            && first.0.name == column.name
                            && first.0.scale.data_type == column.scale.data_type =>
                    {
                        (column, highest.max(first.1), until_now.max(first.2))
                    }
                    Some(_) => {
                        let message = format!(
                            "several tables share a cursor only if it is a time, of one type, which `{name}` is not"
                        );
                        return Err(Failure::new(Exit::Invalid, message)
                            .advise("Give each table a job, or list them in `from.tables`."));
                    }
                });
            }
        }
        Ok(found.expect("a source has a query"))
    }

    /// The mark to go on from. `None` if every row is to be read.
    fn last_mark(&self, now: &mut Mark, parts: &[(BaseQuery, Option<String>)]) -> Result<Option<&Mark>> {
        let Some(CursorEntry { mark: last, run, .. }) = self.stored.filter(|_| !self.starts_over) else {
            return Ok(None);
        };
        if parts.iter().any(|(base, _)| base.label == last.source || base.is_matched) {
            now.source.clone_from(&last.source);
        }
        let is_time = |mark: &Mark| Scale { data_type: mark.data_type, zone: mark.zone }.is_time();
        let is_same_cursor = (&last.source, &last.column, is_time(last)) == (&now.source, &now.column, is_time(now));
        let lost = last.columns.iter().find(|name| !now.columns.contains(name));
        if !now.hashes_rows {
            // Old rows have values for a new column too, although their cursor has not moved.
            let has_no_new_column = now.columns.iter().all(|name| last.columns.contains(name));
            return Ok(Some(last).filter(|_| is_same_cursor && last.selection == now.selection && has_no_new_column));
        }
        let change = match lost {
            _ if !is_same_cursor => {
                let message = format!(
                    "the ledger's mark is for `{}` of {}, but the job reads `{}` of {}",
                    last.column, last.source, now.column, now.source
                );
                return Err(Failure::new(Exit::Conflict, message)
                    .advise("To load every row anew, give the feed another `name`."));
            }
            _ if run.is_empty() => return Ok(Some(last)),
            Some(name) => format!("the column `{name}` is gone"),
            None if last.selection != now.selection => "the job's data source, filter or query has changed".into(),
            None if last.zone != now.zone => "the job's zone has changed".into(),
            None if !last.hashes_rows => "the job no longer upserts".into(),
            None => return Ok(Some(last)),
        };
        let message = format!("{change}, so the rows that the last run loaded cannot be told from new ones");
        let advice = format!(
            "Say where to go on, with `consign ledger JOB --rewind VALUE`. The mark is {}.",
            last.value.as_deref().unwrap_or("unset")
        );
        Err(Failure::new(Exit::Conflict, message).advise(advice))
    }
}

/// A row whose values differ at each reading would pass for a new version of itself, and be added again.
fn refuse_changing_values(base: &BaseQuery) -> Result<()> {
    let functions =
        ["now", "sysdate", "curdate", "rand", "random", "uuid", "gen_random_uuid", "clock_timestamp", "unix_timestamp"];
    let keywords = ["current_timestamp", "current_date", "current_time", "localtimestamp"];
    let sql = base.sql.as_ref().unwrap_or(&base.columns).to_lowercase();
    let list = sql.split_whitespace().take_while(|word| *word != "from").collect::<Vec<_>>().join(" ");
    let words: Vec<_> = list.split_inclusive(|it: char| !it.is_alphanumeric() && it != '_').collect();
    let is_call = |name: &&str| words.windows(2).any(|pair| pair[0].strip_suffix('(') == Some(*name) && pair[1] == ")");
    let is_used = |name: &&str| words.iter().any(|word| word.trim_end_matches([' ', ',', '(', ')']) == *name);
    let Some(name) = functions.into_iter().find(is_call).or(keywords.into_iter().find(is_used)) else { return Ok(()) };
    let message = format!("a column uses `{name}`, so a row that the cursor reads again would be added again");
    Err(Failure::new(Exit::Invalid, message).advise("Make it a default of the destination's column, or upsert."))
}

impl CursorColumn {
    fn find(name: &str, base: &BaseQuery, job: &Job, connection: &mut Connection) -> Result<Self> {
        let engine = connection.engine;
        let mut select = |list: &str| describe(&format!("SELECT {list} FROM {}", base.from), &base.label, connection);
        let columns = select(&engine.syntax().quote(name)).or_else(|_| select("*")).map_err(of_source)?;
        let column = selection::column(&columns, name, &base.label)?;
        // An engine that orders times by reading their text can do so in any column of text.
        let time = DataType::Timestamp { digits: 6 };
        let holds_times = matches!(column.data_type, DataType::Text { .. })
            && engine.ordered(name, time) != name
            && !engine.facts().has_documents;
        let scale = Scale { data_type: if holds_times { time } else { column.data_type }, zone: job.zone };
        if !scale.is_time() && !scale.is_integer() {
            return Err(Failure::new(
                Exit::Invalid,
                format!("the cursor {column} of {} is neither a time nor an integer", base.label),
            ));
        }
        Ok(Self { engine, name: column.name.clone(), scale })
    }

    fn sql(&self) -> String {
        self.engine.syntax().quote(&self.name)
    }

    fn test(&self, operator: &str, value: i128) -> String {
        self.engine.comparison(&self.sql(), self.scale.data_type, operator, &self.scale.spell(value))
    }

    fn day_test(&self, operator: &str, day: &str) -> String {
        self.engine.comparison(&self.sql(), DataType::Day, operator, day)
    }

    fn ordered(&self) -> String {
        self.engine.ordered(&self.sql(), self.scale.data_type)
    }

    fn is_unset(&self) -> String {
        let is_null = format!("{} IS NULL", self.ordered());
        if self.scale.is_time() {
            format!("{is_null} OR {} OR {}", self.day_test("<", FIRST_DAY), self.day_test(">", LAST_DAY))
        } else {
            is_null
        }
    }

    fn highest(&self, base: &BaseQuery, at_most: Option<i128>, connection: &mut Connection) -> Result<Option<i128>> {
        let mut tests = vec![format!("{} IS NOT NULL", self.ordered())];
        if self.scale.is_time() {
            tests = vec![self.day_test(">=", FIRST_DAY), self.day_test("<=", LAST_DAY)];
        }
        tests.extend(at_most.map(|value| self.test("<=", value)));
        let query =
            format!("{} ORDER BY {} DESC LIMIT 1", base.query(&self.sql(), Some(&tests.join(" AND "))), self.ordered());
        let Some(text) = connection.first_row(&query, &base.label)?.pop().flatten() else { return Ok(None) };
        let unusable = || {
            Failure::new(
                Exit::BadData,
                format!("the highest `{}` of {} is `{text}`, which a cursor cannot use", self.name, base.label),
            )
        };
        self.scale.parse(&text).map(Some).ok_or_else(unusable)
    }
}
