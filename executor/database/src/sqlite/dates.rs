//! SQLite compares dates as text, so one that is spelled otherwise than Consign writes it matches no row of a load.

use consign_manifest::{DataType, OnConflict};
use consign_value::{DateForm, DateReader, Moment};

use super::file::{SqliteSession, classify};
use super::types::SYNTAX;
use super::values::in_utc_if_odd;
use crate::error::{Error, Kind, Result};
use crate::schema::Column;
use crate::target::Target;

fn is_date(column: &&Column) -> bool {
    matches!(column.data_type, DataType::Day | DataType::Timestamp { .. } | DataType::Instant { .. })
}

impl SqliteSession {
    /// Fails if an upsert would miss a row for the spelling of its key, and so add it again.
    pub fn check_date_keys(&self, target: &Target) -> Result<()> {
        if target.on_conflict == OnConflict::Reject {
            return Ok(());
        }
        let dates = DateReader::new(&[DateForm::YearFirst], self.zone).expect("this form is valid");
        let is_in_key = |column: &&Column| target.given_keys().any(|key| key.columns.contains(&column.name));
        for Column { name, data_type, .. } in target.columns.iter().filter(is_date).filter(is_in_key) {
            let query = format!("SELECT CAST({} AS text) FROM {}", SYNTAX.quote(name), SYNTAX.table(&target.name));
            let mut statement = self.connection.prepare(&query).map_err(classify)?;
            for stored in statement.query_map([], |row| row.get::<_, Option<String>>(0)).map_err(classify)? {
                let Some(stored) = stored.map_err(classify)? else { continue };
                let own = dates.read(stored.as_bytes()).map(|moment| self.spelling(moment, *data_type));
                if own.as_ref() != Some(&stored) {
                    let own = own.unwrap_or_else(|| self.spelling(Moment::EPOCH, *data_type));
                    let problem = format!(
                        "the key `{name}` of {} holds {stored:?}, but Consign writes dates as {own:?}, so a row would \
                         be added again. Rewrite the stored keys in that spelling",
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
        let is_with_t = |text: &str| matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, b't', ..]);
        for statement in self.deletes.iter().filter(|it| it.split('\'').skip(1).step_by(2).any(is_with_t)) {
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

    fn spelling(&self, moment: Moment, data_type: DataType) -> String {
        let clock = String::from_utf8_lossy(moment.write_in_full(&mut [0; 29])).into_owned();
        match data_type {
            DataType::Day => clock[..10].into(),
            DataType::Instant { .. } => {
                let instant = format!("{clock}{}", moment.instant(self.zone).offset());
                in_utc_if_odd(&instant).unwrap_or(instant)
            }
            _ => clock,
        }
    }
}
