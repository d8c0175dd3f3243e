//! SQLite compares dates, times and `decimal_text` as text, so one that is spelled otherwise than Consign writes it matches no
//! row of a load.

use chrono::{Offset, TimeDelta, Utc};
use consign_manifest::{DataType, OnConflict};
use consign_value::{DateForm, DateReader, Moment};

use super::comparisons::{Comparison, Tokens, Use};
use super::file::{SqliteSession, classify};
use super::types::{SYNTAX, makes_numbers};
use super::values::{canonical_number, canonical_time, in_utc_if_odd, padded};
use crate::error::{Error, Kind, Result};
use crate::schema::{Column, Table};
use crate::target::Target;

/// Whether a column holds dates or numbers as text.
fn is_text(column: &&Column) -> bool {
    match column.data_type {
        DataType::Day | DataType::Timestamp { .. } | DataType::Instant { .. } | DataType::Duration { .. } => true,
        DataType::Decimal { .. } | DataType::Number => !makes_numbers(&column.native),
        _ => false,
    }
}

impl SqliteSession {
    /// Fails if an upsert would miss a row for the spelling of its key, and so add it again.
    pub fn check_keys(&self, target: &Target) -> Result<()> {
        if target.on_conflict == OnConflict::Reject {
            return Ok(());
        }
        let dates = self.dates();
        let is_in_key = |column: &&Column| target.given_keys().any(|key| key.columns.contains(&column.name));
        for Column { name, data_type, .. } in target.columns.iter().filter(is_text).filter(is_in_key) {
            let query = format!("SELECT CAST({} AS text) FROM {}", SYNTAX.quote(name), SYNTAX.table(&target.name));
            let mut statement = self.connection.prepare(&query).map_err(classify)?;
            for stored in statement.query_map([], |row| row.get::<_, Option<String>>(0)).map_err(classify)? {
                let Some(stored) = stored.map_err(classify)? else { continue };
                let own = match *data_type {
                    DataType::Decimal { precision, scale } => {
                        padded(&stored, precision, scale).unwrap_or(stored.clone())
                    }
                    DataType::Number => canonical_number(&stored).unwrap_or(stored.clone()),
                    DataType::Duration { .. } => canonical_time(&stored).unwrap_or(stored.clone()),
                    _ => self.spelling(dates.read(stored.as_bytes()).unwrap_or(Moment::EPOCH), *data_type),
                };
                if own != stored {
                    let problem = format!(
                        "the key `{name}` of {} holds {stored:?}, but Consign writes such a value as {own:?}, so a row \
                         would be added again. Rewrite the stored keys in that spelling",
                        target.name
                    );
                    return Err(Error::new(Kind::Invalid, problem));
                }
            }
        }
        Ok(())
    }

    /// Fails if the job has deleted rows by a condition that means something else here than on a server. It may have
    /// taken other rows, and a rerun would not find those that the job now loads.
    pub fn check_deletes(&self, target: &Target) -> Result<()> {
        for statement in &self.deletes {
            if let Some(problem) = self.misreading(&Tokens::of(statement, &target.name.name), target) {
                return Err(Error::new(Kind::Invalid, format!("the job deletes rows by {problem}")));
            }
        }
        Ok(())
    }

    fn misreading(&self, delete: &Tokens, target: &Target) -> Option<String> {
        if let Some(name) = delete.date_cast() {
            return Some(format!(
                "a `CAST` to `{name}`, which in SQLite keeps only the first number. Leave the cast out"
            ));
        }
        let is_in_utc = self.is_in_utc() || delete.strings().any(has_offset);
        for column @ Column { name, data_type, .. } in target.table.columns.iter().filter(is_text) {
            for Use { function, comparisons } in delete.uses(name) {
                let data_type = match (function.as_deref(), *data_type) {
                    (Some(function), DataType::Instant { .. }) if !is_in_utc => {
                        return Some(format!(
                            "`{function}` of `{name}`, which SQLite gives in UTC, not in the job's zone. Write \
                             `substr({name}, 1, 19)` in place of the column"
                        ));
                    }
                    (None, own) => own,
                    (Some("date"), _) => DataType::Day,
                    (Some("datetime"), _) => DataType::Timestamp { digits: 0 },
                    (Some("time"), _) => DataType::Duration { digits: 0 },
                    (Some(_), _) => continue,
                };
                for comparison in &comparisons {
                    if let Some(better) = self.better(comparison, column, data_type, &target.table) {
                        return Some(format!(
                            "comparing `{name}` with {}, but SQLite compares them as text, so a rerun could add its \
                             rows again. Write {better}",
                            comparison.constant
                        ));
                    }
                }
            }
        }
        None
    }

    /// What to write instead of a comparison that comes out otherwise as text.
    fn better(&self, comparison: &Comparison, column: &Column, data_type: DataType, table: &Table) -> Option<String> {
        let text = comparison.constant.trim_matches('\'');
        let is_in_key = || table.unique_keys().any(|key| key.columns.contains(&column.name));
        match data_type {
            DataType::Decimal { precision, scale } => {
                better_decimal(comparison, &column.name, Some(padded(text, precision, scale)?))
            }
            DataType::Number => {
                better_decimal(comparison, &column.name, is_in_key().then_some(canonical_number(text)?))
            }
            DataType::Duration { .. } => {
                canonical_time(text).filter(|own| own != text).map(|own| format!("the time as '{own}'"))
            }
            _ => self.better_date(comparison, data_type),
        }
    }

    /// What to write instead, if the dates around a constant compare otherwise as text.
    fn better_date(&self, comparison: &Comparison, data_type: DataType) -> Option<String> {
        let text = comparison.constant.trim_matches('\'');
        if comparison.is_like() {
            let lacks_hyphen = text.bytes().take_while(u8::is_ascii_digit).count() > 4;
            return lacks_hyphen.then(|| "the pattern as '2024-03-01%'".into());
        }
        let given = self.dates().read(text.as_bytes())?;
        let is_same_as_text = |step: i64| {
            let seconds = given.seconds() + step;
            let near = match data_type {
                DataType::Day => Moment::from_seconds(seconds - seconds.rem_euclid(86_400), 0),
                _ => Moment::from_seconds(seconds, given.nanosecond()),
            };
            near.is_none_or(|near| {
                let as_text = self.spelling(near, data_type).as_str().cmp(text);
                comparison.holds(as_text) == comparison.holds(near.clock().cmp(&given.clock()))
            })
        };
        // SQLite would make a number of `20240301`.
        let is_sound = text.contains('-') && [-86_400, -1, 0, 1, 86_400].into_iter().all(is_same_as_text);
        if is_sound { None } else { Some(format!("the date as '{}'", self.spelling(given, data_type))) }
    }

    fn is_in_utc(&self) -> bool {
        let winter_and_summer = [0, 183].map(|days| Utc::now() + TimeDelta::days(days));
        winter_and_summer.iter().all(|&instant| *self.zone.at(instant).offset() == Utc.fix())
    }

    fn dates(&self) -> DateReader {
        DateReader::new(&[DateForm::YearFirst], self.zone).expect("this form is valid")
    }

    fn spelling(&self, moment: Moment, data_type: DataType) -> String {
        let clock = |moment: Moment| String::from_utf8_lossy(moment.write_in_full(&mut [0; 29])).into_owned();
        match data_type {
            DataType::Day => clock(moment)[..10].into(),
            DataType::Instant { .. } => {
                let (moment, offset) = moment.with_offset(self.zone);
                let instant = format!("{}{offset}", clock(moment));
                in_utc_if_odd(&instant).unwrap_or(instant)
            }
            _ => clock(moment),
        }
    }
}

/// Whether a text is a time that ends in its offset.
fn has_offset(text: &str) -> bool {
    text.split_once(':').is_some_and(|(_, rest)| rest.contains(['+', '-', 'Z']))
}

/// What to write instead, unless a decimal is tested for being one that is spelled as it is stored. `own` is that
/// spelling, if the column has only one.
fn better_decimal(comparison: &Comparison, column: &str, own: Option<String>) -> Option<String> {
    let Some(own) = own.filter(|_| comparison.is_equality()) else {
        return Some(format!("CAST({column} AS real) in place of the column"));
    };
    // A number without quotes loses its last zeros, and all but 15 digits unless it is a small integer.
    let is_stored_so =
        comparison.constant == format!("'{own}'") || (comparison.constant == own && own.parse::<i64>().is_ok());
    if is_stored_so { None } else { Some(format!("the number as '{own}'")) }
}
