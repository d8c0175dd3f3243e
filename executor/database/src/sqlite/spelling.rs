//! SQLite compares dates and `decimal_text` as text, so one that is spelled otherwise than Consign writes it matches no
//! row of a load.

use consign_manifest::{DataType, OnConflict};
use consign_value::{DateForm, DateReader, Moment};
use regex::Regex;

use super::file::{SqliteSession, classify};
use super::types::{SYNTAX, makes_numbers};
use super::values::{in_utc_if_odd, padded};
use crate::error::{Error, Kind, Result};
use crate::schema::Column;
use crate::target::Target;

fn is_date(column: &&Column) -> bool {
    matches!(column.data_type, DataType::Day | DataType::Timestamp { .. } | DataType::Instant { .. })
}

fn is_decimal_text(column: &&Column) -> bool {
    matches!(column.data_type, DataType::Decimal { .. }) && !makes_numbers(&column.native)
}

impl SqliteSession {
    /// Fails if an upsert would miss a row for the spelling of its key, and so add it again.
    pub fn check_keys(&self, target: &Target) -> Result<()> {
        if target.on_conflict == OnConflict::Reject {
            return Ok(());
        }
        let dates = DateReader::new(&[DateForm::YearFirst], self.zone).expect("this form is valid");
        let is_in_key = |column: &&Column| target.given_keys().any(|key| key.columns.contains(&column.name));
        let is_text = |column: &&Column| is_date(column) || is_decimal_text(column);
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

    /// Fails if the job has deleted rows by a time with a `T`. A rerun would not find the rows that it now loads.
    pub fn check_date_conditions(&self, target: &Target) -> Result<()> {
        for statement in self.deletes.iter().filter(|statement| has_time_with_t(statement)) {
            let code = statement.split('\'').step_by(2);
            let words: Vec<_> = code.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
            let is_named = |column: &&Column| words.contains(&column.name.to_lowercase().as_str());
            if let Some(Column { name, .. }) = target.columns.iter().filter(is_date).find(is_named) {
                let problem = format!(
                    "the job deletes rows by a time with a `T`, but Consign writes `{name}` with a space, so a rerun \
                     would add its rows again. Write the time as '2024-03-01 09:00:00'"
                );
                return Err(Error::new(Kind::Invalid, problem));
            }
        }
        Ok(())
    }

    /// Fails if the job has deleted rows by a decimal that lacks its column's places, for the same reason.
    pub fn check_decimal_conditions(&self, target: &Target) -> Result<()> {
        for Column { name, data_type, .. } in target.columns.iter().filter(is_decimal_text) {
            let DataType::Decimal { precision, scale: scale @ 1.. } = *data_type else { continue };
            let column = regex::escape(&name.to_lowercase());
            let comparison =
                format!(r#"(?:^|[\s.("`\[]){column}["`\]]?\s*(?:[=<>!]+|between|in\s*\()\s*('?-?[0-9.]+'?)"#);
            let comparison = Regex::new(&comparison).expect("the name is escaped");
            for found in self.deletes.iter().flat_map(|statement| comparison.captures_iter(statement)) {
                let given = &found[1];
                let Some(own) = padded(given.trim_matches('\''), precision, scale) else { continue };
                if given != format!("'{own}'") {
                    let problem = format!(
                        "the job deletes rows by {given}, but `{name}` holds that number as the text '{own}', so a \
                         rerun would add its rows again. Write it so, or compare CAST({name} AS real)"
                    );
                    return Err(Error::new(Kind::Invalid, problem));
                }
            }
        }
        Ok(())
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

/// Whether a statement in lower case has a time with a `T` that none of SQLite's date functions rewrites.
fn has_time_with_t(statement: &str) -> bool {
    let pieces: Vec<_> = statement.split('\'').collect();
    pieces.as_chunks().0.iter().any(|[code, text]| {
        let code = code.replace(char::is_whitespace, "");
        let is_rewritten = ["date(", "time(", "julianday(", "unixepoch("].iter().any(|call| code.ends_with(call));
        !is_rewritten && matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, b't', ..])
    })
}
