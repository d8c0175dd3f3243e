//! SQLite compares dates, times and `decimal_text` as text, so one that is spelled otherwise than Consign writes it matches no
//! row of a load.

use consign_manifest::{DataType, OnConflict};
use consign_value::{DateForm, DateReader, Moment};

use super::file::{SqliteSession, classify};
use super::types::{SYNTAX, makes_numbers};
use super::values::{canonical_number, canonical_time, in_utc_if_odd, padded};
use crate::error::{Error, Kind, Result};
use crate::schema::Column;
use crate::target::Target;

/// Whether a column holds dates or numbers as text.
pub fn is_text(column: &&Column) -> bool {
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

    pub fn dates(&self) -> DateReader {
        DateReader::new(&[DateForm::YearFirst], self.zone).expect("this form is valid")
    }

    pub fn spelling(&self, moment: Moment, data_type: DataType) -> String {
        let clock = |moment: Moment| String::from_utf8_lossy(moment.write_in_full(&mut [0; 29])).into_owned();
        match data_type {
            DataType::Day => clock(moment)[..10].into(),
            DataType::Duration { .. } => clock(moment)[11..].into(),
            DataType::Instant { .. } => {
                let (moment, offset) = moment.with_offset(self.zone);
                let instant = format!("{}{offset}", clock(moment));
                in_utc_if_odd(&instant).unwrap_or(instant)
            }
            _ => clock(moment),
        }
    }
}
