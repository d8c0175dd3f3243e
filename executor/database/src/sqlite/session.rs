//! Statements and queries.

use crate::schema::Column;
use consign_manifest::TableName;

use consign_manifest::{DataType, TypedColumn};
use consign_value::{DateForm, DateReader, Decimal, Zone, is_double};
use rusqlite::params_from_iter;
use rusqlite::types::ValueRef;

use super::file::{SqliteSession, classify};
use super::types::typed;
use super::values::{is_json, is_time};
use crate::error::Result;
use crate::rows::{self, tag};
use crate::session::Session;

impl Session for SqliteSession {
    fn begin(&mut self) -> Result<()> {
        self.run("BEGIN IMMEDIATE")
    }

    fn commit(&mut self) -> Result<()> {
        self.run("COMMIT")
    }

    fn roll_back(&mut self) -> Result<()> {
        if self.connection.is_autocommit() { Ok(()) } else { self.run("ROLLBACK") }
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.run_for_job(statement)
    }

    fn ask(&mut self, query: &str, values: &[&str]) -> Result<Vec<Vec<String>>> {
        self.texts(query, values)
    }

    fn change(&mut self, statement: &str, values: &[&str]) -> Result<u64> {
        Ok(self.connection.execute(statement, params_from_iter(values)).map_err(classify)? as u64)
    }

    fn describe(&mut self, query: &str) -> Result<Vec<TypedColumn>> {
        let statement = self.connection.prepare(query).map_err(classify)?;
        Ok(statement.columns().map(|column| typed(column.name(), column.decl_type().unwrap_or_default())).collect())
    }

    fn stream(&mut self, query: &str, row: &mut dyn FnMut(&[u8]) -> bool) -> Result<()> {
        let columns = self.describe(query)?;
        let dates = DateReader::new(&[DateForm::YearFirst], Zone::Fixed(chrono::Offset::fix(&chrono::Utc)))
            .expect("this form is valid");
        let mut statement = self.connection.prepare(query).map_err(classify)?;
        let mut results = statement.raw_query();
        let mut text = Vec::new();
        while let Some(values) = results.next().map_err(classify)? {
            text.clear();
            for (position, column) in columns.iter().enumerate() {
                let value = values.get_ref(position).map_err(classify)?;
                if write_as(column.data_type, value, &dates, &mut text).is_none() {
                    text.extend_from_slice(rows::MISMATCH);
                    write_plainly(value, &mut text);
                }
                text.push(if position + 1 == columns.len() { b'\n' } else { b'\t' });
            }
            if !row(&text) {
                break;
            }
        }
        Ok(())
    }

    fn respell(&mut self, _: &TableName, _: &Column, values: &[String]) -> Result<Vec<String>> {
        Ok(values.iter().map(|cell| super::values::as_held(cell)).collect())
    }

    fn server(&mut self) -> Result<(String, Option<String>)> {
        Ok((rusqlite::version().into(), None))
    }
}

fn write_plainly(value: ValueRef, out: &mut Vec<u8>) {
    match value {
        ValueRef::Null => out.extend_from_slice(rows::NULL),
        ValueRef::Integer(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        ValueRef::Real(number) => rows::write_float(number, out),
        ValueRef::Text(text) => rows::escape(text, out),
        ValueRef::Blob(bytes) => {
            out.extend_from_slice(rows::HEX);
            rows::write_hex(bytes, out);
        }
    }
}

/// Writes nothing, and gives `None`, if the value is not of the type. `dates` reads in UTC.
fn write_as(data_type: DataType, value: ValueRef, dates: &DateReader, out: &mut Vec<u8>) -> Option<()> {
    use ValueRef::{Blob, Integer, Null, Real, Text};
    match (data_type, value) {
        (_, Null)
        | (DataType::Integer { .. }, Integer(_))
        | (DataType::Double | DataType::Number | DataType::Json, Integer(_) | Real(_))
        | (DataType::Text { .. }, Text(_) | Integer(_) | Real(_))
        | (DataType::Binary, Blob(_)) => write_plainly(value, out),
        (DataType::Number, Text(text)) if is_double(text) => write_plainly(value, out),
        (DataType::Json, Text(text)) if is_json(text) => write_plainly(value, out),
        (DataType::Duration { .. }, Text(text)) if is_time(text) => write_plainly(value, out),
        (DataType::Binary, Text(bytes)) => write_plainly(Blob(bytes), out),
        (DataType::Boolean, Integer(number @ (0 | 1))) => out.push(if number == 1 { b't' } else { b'f' }),
        (DataType::Decimal { precision, scale }, Integer(_) | Real(_) | Text(_)) => {
            let mut digits = Vec::new();
            write_plainly(value, &mut digits);
            let exact = |digits: &[u8]| Decimal::parse(digits, precision, scale).filter(|number| !number.was_rounded);
            // A sum of doubles is off after the 15 digits that SQLite shows, which must then reach the column's scale.
            let shown = value.as_f64().ok().filter(|number| number.abs() < 10f64.powi(15 - i32::from(scale)));
            let as_shown = || exact(format!("{:.14e}", shown?).as_bytes());
            exact(&digits).or_else(as_shown)?.write(scale, out);
        }
        (DataType::Day, Text(text)) => {
            let day = dates.read(text).filter(|day| day.is_midnight() && text.len() >= 8)?;
            out.extend_from_slice(&day.write_in_full(&mut [0; 29])[..10]);
        }
        (DataType::Timestamp { .. } | DataType::Instant { .. }, Text(text @ [_, _, b'0'..=b'9', _, _, ..])) => {
            out.extend_from_slice(dates.read(text)?.write_in_full(&mut [0; 29]));
            // With no offset, SQLite's own functions take an instant for UTC.
            let has_offset = text.iter().skip(10).any(|byte| b"Z+-".contains(byte));
            out.extend_from_slice(if has_offset || matches!(data_type, DataType::Instant { .. }) {
                b"+00"
            } else {
                b""
            });
        }
        (DataType::Untyped, _) => {
            out.push(tag(match value {
                Integer(_) => DataType::LONG,
                Real(_) => DataType::Number,
                Blob(_) => DataType::Binary,
                _ => DataType::TEXT,
            }));
            write_plainly(value, out);
        }
        _ => return None,
    }
    Some(())
}
