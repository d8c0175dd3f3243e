//! SQLite compares dates and `decimal_text` as text, so one that is spelled otherwise than Consign writes it matches no
//! row of a load.

use consign_manifest::{DataType, OnConflict};
use consign_value::{DateForm, DateReader, Moment};

use super::comparisons::{Comparison, comparisons};
use super::file::{SqliteSession, classify};
use super::types::{SYNTAX, makes_numbers};
use super::values::{in_utc_if_odd, padded};
use crate::error::{Error, Kind, Result};
use crate::schema::Column;
use crate::target::Target;

/// Whether a column holds dates or numbers as text.
fn is_text(column: &&Column) -> bool {
    match column.data_type {
        DataType::Day | DataType::Timestamp { .. } | DataType::Instant { .. } => true,
        DataType::Decimal { .. } => !makes_numbers(&column.native),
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

    /// Fails if the job has deleted rows by a comparison that comes out otherwise as text. A rerun would not find the
    /// rows that it now loads.
    pub fn check_deletes(&self, target: &Target) -> Result<()> {
        for Column { name, data_type, .. } in target.columns.iter().filter(is_text) {
            for comparison in self.deletes.iter().flat_map(|it| comparisons(it, &target.name.name, name)) {
                let better = match *data_type {
                    DataType::Decimal { precision, scale } => better_decimal(&comparison, name, precision, scale),
                    _ => self.better_date(&comparison, *data_type),
                };
                if let Some(better) = better {
                    let problem = format!(
                        "the job deletes rows by comparing `{name}` with {}, but SQLite compares them as text, so a \
                         rerun could add its rows again. Write {better}",
                        comparison.constant
                    );
                    return Err(Error::new(Kind::Invalid, problem));
                }
            }
        }
        Ok(())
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

/// What to write instead, unless a decimal is tested for being one that is spelled as it is stored.
fn better_decimal(comparison: &Comparison, column: &str, precision: u16, scale: i16) -> Option<String> {
    let own = padded(comparison.constant.trim_matches('\''), precision, scale)?;
    if !comparison.is_equality() {
        return Some(format!("CAST({column} AS real) in place of the column"));
    }
    // A number without quotes loses its last zeros, and all but 15 digits unless it is a small integer.
    let is_stored_so =
        comparison.constant == format!("'{own}'") || (comparison.constant == own && own.parse::<i64>().is_ok());
    if is_stored_so { None } else { Some(format!("the number as '{own}'")) }
}
