//! Refuses a `DELETE` that would take other rows here than on a server, or miss those that the job loads.
//!
//! SQLite has no type for dates, and finds no fault with any expression on them. So it is asked what each side of a
//! comparison gives, and the two must be of one kind.

use std::collections::HashSet;

use chrono::Utc;
use consign_manifest::DataType;
use consign_value::Moment;
use rusqlite::types::Value;
use rusqlite::{Statement, params_from_iter};

use super::comparisons::{Comparison, comparisons, unquoted};
use super::file::SqliteSession;
use super::spelling::is_text;
use super::types::typed;
use super::values::{canonical_number, canonical_time, padded};
use crate::error::{Error, Kind, Result};
use crate::schema::{Column, Table};
use crate::target::Target;

/// How many spellings of a bound are remembered, so that each is judged only once.
const MOST_SPELLINGS: usize = 1000;
const DAY: i64 = 86_400;
const CLOCK: DataType = DataType::Timestamp { digits: 0 };
const TIME: DataType = DataType::Duration { digits: 0 };

impl SqliteSession {
    pub fn check_delete(&self, statement: &str, Target { name, table, .. }: &Target) -> Result<()> {
        for column in table.columns.iter().filter(is_text) {
            let has_column = |other: &str| {
                let query = "SELECT 1 FROM pragma_table_xinfo(?) WHERE name = ? COLLATE NOCASE";
                self.texts(query, &[other, &column.name]).is_ok_and(|rows| !rows.is_empty())
            };
            for comparison in comparisons(statement, &name.name, &column.name, has_column) {
                if let Some(advice) = self.better(&comparison, column, table) {
                    let problem = format!(
                        "the job deletes rows by comparing `{}` with `{}`, which in SQLite may take other rows than on a \
                         server. {advice}",
                        comparison.subject.replace("?1", &column.name),
                        comparison.bound
                    );
                    return Err(Error::new(Kind::Invalid, problem));
                }
            }
        }
        Ok(())
    }

    /// A query for an expression's values. `None` if it cannot be worked out alone or from one of the tables.
    fn prepare(&self, comparison: &Comparison, expression: &str) -> Option<Statement<'_>> {
        let all_rows = expression.starts_with('(').then(|| format!("SELECT * FROM {expression}"));
        let from_tables = comparison.sources.iter().map(|source| format!("SELECT {expression} FROM {source}"));
        let mut queries = all_rows.into_iter().chain([format!("SELECT {expression}")]).chain(from_tables);
        queries.find_map(|query| self.connection.prepare(&query).ok())
    }

    fn evaluate(&self, comparison: &Comparison, expression: &str, column: Option<&str>) -> Option<Value> {
        self.prepare(comparison, expression)?.query_row(params_from_iter(column), |row| row.get(0)).ok()
    }

    /// The subject's value for a row that holds this moment.
    fn subject_at(&self, comparison: &Comparison, seconds: i64, data_type: DataType) -> Option<Value> {
        self.evaluate(
            comparison,
            &comparison.subject,
            Some(&self.spelling(Moment::from_seconds(seconds, 0)?, data_type)),
        )
    }

    /// What to write instead, if the comparison is not sound for a value of its bound.
    fn better(&self, comparison: &Comparison, column: &Column, table: &Table) -> Option<String> {
        let sides = self.prepare(comparison, &comparison.subject).zip(self.prepare(comparison, &comparison.bound));
        let Some((_, mut bounds)) = sides else {
            return Some("Compare the column with a constant, a table's column or a subquery of its own".into());
        };
        let is_constant = bounds.expanded_sql()? == format!("SELECT {}", comparison.bound);
        let may_be_null = !is_constant || comparison.mentions(&["null", "case"]);
        let mut seen = HashSet::new();
        let mut bounds = bounds.query_map([], |row| row.get::<_, Value>(0)).ok()?.map_while(|value| value.ok());
        bounds.find_map(|bound| {
            let spelling = if let Value::Text(text) = &bound { shape(text) } else { bound.data_type().to_string() };
            let is_new = !seen.contains(&spelling) && (bound != Value::Null || !may_be_null);
            if seen.len() < MOST_SPELLINGS {
                seen.insert(spelling);
            }
            is_new.then(|| self.better_for(comparison, bound, column, table))?
        })
    }

    /// A column of instants that the bound gives in UTC, where that is not the job's zone.
    fn converted_column(&self, comparison: &Comparison) -> Option<String> {
        let query = "SELECT c.name, c.type FROM pragma_table_list t, pragma_table_xinfo(t.name) c WHERE t.name = ? COLLATE NOCASE";
        let tables = comparison.sources.iter().filter_map(|source| self.texts(query, &[unquoted(source)]).ok());
        let is_instant = |row: &Vec<String>| matches!(typed(&row[0], &row[1]).data_type, DataType::Instant { .. });
        let column = tables.flatten().find(|row| is_instant(row) && comparison.converts(&row[0]))?;
        (self.zone.at(Utc::now()).offset().local_minus_utc() != 0).then(|| column[0].clone())
    }

    fn better_for(&self, comparison: &Comparison, bound: Value, column: &Column, table: &Table) -> Option<String> {
        let Column { name, data_type, .. } = column;
        if matches!(data_type, DataType::Decimal { .. } | DataType::Number) {
            let stays_text =
                self.evaluate(comparison, &comparison.subject, Some("1.50"))? == Value::Text("1.50".into());
            return better_decimal(comparison, &bound, column, table).filter(|_| stays_text);
        }
        let sample = Moment::new([2024, 11, 22, 14, 35, 46], 0)?;
        let subject = self.subject_at(comparison, sample.seconds(), *data_type)?;
        // A cast or a sum reads a text only as far as it is a number.
        let first_number = if matches!(data_type, DataType::Duration { .. }) { "14" } else { "2024" };
        if !matches!(subject, Value::Text(_))
            && self.evaluate(comparison, &comparison.subject, Some(first_number))? == subject
        {
            return Some(format!("Compare `date({name})` or the column itself, with no cast or sum"));
        }
        let midnight = Moment::new([2024, 7, 1, 0, 0, 0], 0)?;
        let shows_clock = self.shows_clock(comparison, midnight, *data_type);
        let is_shifted = matches!(data_type, DataType::Instant { .. }) && self.is_in_utc(comparison, *data_type)?;
        let shifted =
            if is_shifted { Some(name.clone()) } else { self.converted_column(comparison).filter(|_| shows_clock) };
        if let Some(name) = shifted {
            return Some(format!("Its functions work in UTC, so give them `substr({name}, 1, 19)`, on either side"));
        }
        if let Some(advice) = self.better_now(comparison, shows_clock) {
            return Some(advice);
        }
        match (&subject, &bound) {
            (_, Value::Null) if comparison.constants().count() > 1 => {
                Some("It makes null of that. Give a date as '2024-03-01', and a modifier as '-7 days'".into())
            }
            (Value::Text(subject), _) => self.better_bound(comparison, subject, &bound, *data_type),
            (_, Value::Integer(_) | Value::Real(_)) => None,
            _ => Some("Compare a number with a number".into()),
        }
    }

    /// Whether the subject shifts an instant out of the job's zone, while the bound is meant in it.
    fn is_in_utc(&self, comparison: &Comparison, data_type: DataType) -> Option<bool> {
        let has_offset = |text: &str| text.split_once(':').is_some_and(|(_, rest)| rest.contains(['+', '-', 'Z']));
        let counts_from_epoch = comparison.mentions(&["unixepoch", "julianday", "'%s'"]);
        let is_local = |text: &str| {
            let is_date = text.contains(['-', ':']) || !counts_from_epoch;
            text.starts_with(|c: char| c.is_ascii_digit()) && is_date && !has_offset(text)
        };
        // Some zones agree with UTC for half the year.
        for month in [1, 7] {
            let midnight = Moment::new([2024, month, 1, 0, 0, 0], 0)?;
            let at = |step: i64| self.subject_at(comparison, midnight.seconds() + step, data_type);
            let turns_at_another_hour = at(-1) == at(0) && at(-DAY) != at(DAY);
            let shows_clock = self.shows_clock(comparison, midnight, data_type);
            if turns_at_another_hour || (!shows_clock && comparison.constants().any(is_local)) {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Whether the subject goes by the wall clock of the job's zone, at this moment.
    fn shows_clock(&self, comparison: &Comparison, moment: Moment, data_type: DataType) -> bool {
        let value = self.subject_at(comparison, moment.seconds(), data_type);
        !matches!(data_type, DataType::Instant { .. })
            || value == self.subject_at(comparison, moment.seconds(), CLOCK)
            || matches!(value, Some(Value::Text(text)) if self.spelling(moment, data_type).contains(&text))
    }

    /// What to write instead, unless `now` is moved into the job's zone just if the subject `shows_clock`.
    fn better_now(&self, comparison: &Comparison, shows_clock: bool) -> Option<String> {
        let offset = self.zone.at(Utc::now()).offset().local_minus_utc();
        let shift = format!("'{:+} hours'", f64::from(offset) / 3600.0);
        let is_shifted = |modifiers: &Vec<&str>| {
            let has = |modifier: &str, words: &[&str]| words.iter().any(|word| modifier.to_lowercase().contains(word));
            // Modifiers apply in order, so a shift after the start of a day comes too late.
            let early = modifiers.iter().take_while(|it| !has(it, &["start", "weekday"]));
            let shifts: Vec<_> = early.filter(|it| !has(it, &["day", "month", "year"])).copied().collect();
            (0..=shifts.len()).any(|count| {
                let arguments = [&["'now'"], &shifts[..count]].concat().join(", ");
                self.evaluate(comparison, &format!("datetime({arguments}) = datetime('now', {shift})"), None)
                    == Some(Value::Integer(1))
            })
        };
        let nows = comparison.nows();
        if shows_clock && !nows.iter().all(is_shifted) {
            Some(format!("Its `now` is in UTC, so use a parameter, or start as in `date('now', {shift})`"))
        } else if !shows_clock && offset > 0 && nows.iter().any(is_shifted) {
            Some("Both sides are in UTC there, so do not shift `now`".into())
        } else {
            None
        }
    }

    /// What to write instead, unless the bound compares rightly with texts such as `subject`.
    fn better_bound(&self, comparison: &Comparison, subject: &str, bound: &Value, own: DataType) -> Option<String> {
        let is_spelled_so = |kind: &DataType| shape(&self.spelling(Moment::EPOCH, *kind)) == shape(subject);
        let kind = if comparison.is_of_bare_column() {
            Some(own)
        } else {
            [DataType::Day, CLOCK, TIME].into_iter().find(is_spelled_so)
        };
        let is_time = matches!(kind, Some(DataType::Duration { .. }));
        let is_sound = match bound {
            Value::Text(text) if text.is_empty() => true,
            Value::Text(text) if comparison.is_pattern() => {
                let start = text.split(['%', '_', '*', '?', '[']).next().unwrap_or_default();
                let start = shape(start.get(..subject.len()).unwrap_or(start));
                return (!shape(subject).starts_with(&start)).then(|| format!("Write a pattern for {subject:?}"));
            }
            // The column would make a number of `'20240301'`.
            Value::Text(text) if comparison.is_of_bare_column() && text.parse::<f64>().is_ok() => false,
            Value::Text(text) if is_time => canonical_time(text).is_some_and(|time| {
                time.starts_with(text) && comparison.holds(time.cmp(text)) == comparison.holds(time.cmp(&time))
            }),
            Value::Text(text) if let Some((kind, given)) = kind.zip(self.dates().read(text.as_bytes())) => {
                self.compares_as_text(comparison, text, given, kind)
            }
            Value::Text(text) if comparison.is_equality() => shape(subject) == shape(text),
            Value::Text(text) => shape(subject).starts_with(&shape(text)),
            _ => false,
        };
        if is_sound {
            return None;
        }
        let spelled = |text: &str| match kind? {
            _ if is_time => canonical_time(text),
            kind => {
                let given = self.dates().read(text.as_bytes())?;
                Some(self.spelling(given, if kind == DataType::Day && !given.is_midnight() { CLOCK } else { kind }))
            }
        };
        let is_constant = comparison.constants().count() == 1;
        Some(match comparison.constants().find_map(spelled).filter(|_| is_constant) {
            Some(own) => format!("Write the value as '{own}'"),
            None => format!("Give a text such as '{subject}', with no cast or sum"),
        })
    }

    /// Whether the dates around a bound compare with it as text just as they do as dates.
    fn compares_as_text(&self, comparison: &Comparison, text: &str, given: Moment, kind: DataType) -> bool {
        [-DAY, -1, 0, 1, DAY].into_iter().all(|step| {
            let seconds = given.seconds() + step;
            let near = match kind {
                DataType::Day => Moment::from_seconds(seconds - seconds.rem_euclid(DAY), 0),
                _ => Moment::from_seconds(seconds, given.nanosecond()),
            };
            near.is_none_or(|near| {
                let as_text = self.spelling(near, kind).as_str().cmp(text);
                comparison.holds(as_text) == comparison.holds(near.clock().cmp(&given.clock()))
            })
        })
    }
}

/// A text with every digit made the same.
fn shape(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "0")
}

/// What to write instead, unless a decimal is tested for being one that is spelled as it is stored.
fn better_decimal(comparison: &Comparison, bound: &Value, column: &Column, table: &Table) -> Option<String> {
    let text = match bound {
        _ if comparison.is_pattern() => return None,
        Value::Text(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => number.to_string(),
        Value::Null | Value::Blob(_) => return None,
    };
    let (own, has_one_spelling) = match column.data_type {
        DataType::Decimal { precision, scale } => (padded(&text, precision, scale)?, true),
        _ => (canonical_number(&text)?, table.unique_keys().any(|key| key.columns.contains(&column.name))),
    };
    let is_rounded = canonical_number(&own) != canonical_number(&text);
    if !comparison.is_of_bare_column() || !comparison.is_equality() || !has_one_spelling || is_rounded {
        return Some(format!("Write CAST({} AS real) in place of the column", column.name));
    }
    // A number without quotes loses its last zeros, and all but 15 digits unless it is a small integer.
    let is_stored_so = text == own && !matches!(bound, Value::Real(_));
    if is_stored_so { None } else { Some(format!("Write the value as '{own}'")) }
}
