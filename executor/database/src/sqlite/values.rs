//! Which values a column keeps exactly.

use std::sync::Arc;

use chrono::{NaiveDateTime, TimeDelta};
use consign_manifest::{DataType, TypedColumn};
use consign_value::{Decimal, canonical, is_double, parse_long};
use rusqlite::types::Value;

use super::types::makes_numbers;
use crate::rows::{self, exact_double};
use crate::schema::{Accepts, Check, Column};

const TOO_MANY_DIGITS: &str =
    "has more digits than SQLite keeps in {}. Declare the column `decimal_text`, which is text";
const BECOMES_NUMBER: &str = "would become a number in {}. Declare the column `text`";

pub fn accepts(TypedColumn { data_type, native, .. }: &TypedColumn, is_nullable: bool) -> Accepts {
    let is_numeric = makes_numbers(native);
    let is_for_numbers = ["num", "dec", "money"].iter().any(|word| native.contains(word));
    let check: Option<Check> = match data_type {
        DataType::Decimal { .. } | DataType::Number if is_numeric => {
            Some(Arc::new(|text| verdict(exact_number(text).is_some(), TOO_MANY_DIGITS)))
        }
        // As text, `1.5` and `1.50` would be two keys.
        &DataType::Decimal { precision, scale } => Some(Arc::new(move |text| Ok(padded(text, precision, scale)))),
        DataType::Double => {
            Some(Arc::new(|text| verdict(!text.eq_ignore_ascii_case("nan"), "would become null in {}")))
        }
        DataType::Untyped if is_numeric => Some(Arc::new(move |cell| match rows::untag(cell.as_bytes()) {
            (DataType::Number | DataType::Integer { .. }, _) => {
                verdict(exact_number(&cell[1..]).is_some(), TOO_MANY_DIGITS)
            }
            (DataType::Text { .. }, _) if is_for_numbers && is_double(cell[1..].trim().as_bytes()) => {
                verdict(exact_number(cell[1..].trim()).is_some(), TOO_MANY_DIGITS)
            }
            (DataType::Text { .. } | DataType::Json, _) => verdict(stays_the_same(&cell[1..]), BECOMES_NUMBER),
            _ => Ok(None),
        })),
        DataType::Json => Some(Arc::new(move |text| {
            verdict(is_json(text.as_bytes()), "is not JSON, which {} needs")?;
            verdict(!is_numeric || stays_the_same(text), BECOMES_NUMBER)
        })),
        DataType::Duration { .. } => Some(Arc::new(|text| {
            verdict(is_time(text.as_bytes()), "is not a valid time, which {} needs")?;
            Ok(canonical_time(text))
        })),
        DataType::Instant { .. } => Some(Arc::new(|text| Ok(in_utc_if_odd(text)))),
        _ => None,
    };
    // `REPLACE` would put the default in place of a null.
    Accepts {
        null: is_nullable,
        nul_character: true,
        infinity: *data_type == DataType::Double,
        offset: true,
        is_respelled: *data_type == DataType::Untyped && is_numeric,
        check,
        ..Accepts::default()
    }
}

/// Gives each number one spelling in a key that holds numbers as text and has no scale. Elsewhere they keep their zeros.
pub fn spell_as_key(column: &mut Column) {
    if column.data_type == DataType::Number && !makes_numbers(&column.native) {
        column.accepts.check = Some(Arc::new(|text| Ok(canonical_number(text))));
    }
}

pub fn canonical_number(text: &str) -> Option<String> {
    let mut spelling = Vec::new();
    canonical::number(text.as_bytes(), &mut spelling)?;
    String::from_utf8(spelling).ok()
}

pub fn canonical_time(text: &str) -> Option<String> {
    let mut spelling = Vec::new();
    canonical::time(text.as_bytes(), &mut spelling)?;
    String::from_utf8(spelling).ok()
}

/// A decimal with all the places of its column.
pub fn padded(text: &str, precision: u16, scale: i16) -> Option<String> {
    let mut digits = Vec::new();
    Decimal::parse(text.as_bytes(), precision, scale)?.write(scale, &mut digits);
    String::from_utf8(digits).ok()
}

fn verdict(is_kept: bool, problem: &'static str) -> Result<Option<String>, &'static str> {
    if is_kept { Ok(None) } else { Err(problem) }
}

fn stays_the_same(text: &str) -> bool {
    !text.trim().parse::<f64>().is_ok_and(|_| text.contains(|c: char| c.is_ascii_digit()))
        || text.parse::<i64>().is_ok_and(|number| number.to_string() == text)
}

/// An integer or a double that gives the same number back.
pub fn exact_number(text: &str) -> Option<Value> {
    if let Some(whole) = parse_long(text.as_bytes()).and_then(|digits| digits.parse().ok()) {
        return Some(Value::Integer(whole));
    }
    exact_double(text).map(Value::Real)
}

pub fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<&serde_json::value::RawValue>(text).is_ok()
}

/// As in `8:30`, `-120:00:05.5` or `08:30:00+02`.
pub fn is_time(text: &[u8]) -> bool {
    let text = str::from_utf8(text).unwrap_or_default();
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (clock, offset) = unsigned.split_at(unsigned.find(['+', '-', 'Z']).unwrap_or(unsigned.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<_> = clock.split(':').collect();
    matches!(parts.len(), 2 | 3)
        && parts.iter().chain([&fraction]).all(|part| is_digits(part))
        && parts[1..].iter().all(|part| part.parse::<u8>().is_ok_and(|number| number < 60))
        && offset.bytes().skip(1).all(|byte| byte.is_ascii_digit() || byte == b':')
}

/// SQLite's functions do not read an offset with seconds, which zones had before standard time.
pub fn in_utc_if_odd(instant: &str) -> Option<String> {
    let (clock, offset) = instant.split_at_checked(instant.len().checked_sub(9)?)?;
    let sign = [('+', 1), ('-', -1)].into_iter().find(|(mark, _)| offset.starts_with(*mark))?.1;
    let seconds = offset[1..].split(':').try_fold(0, |sum, part| Some(sum * 60 + part.parse::<i64>().ok()?))?;
    let clock = NaiveDateTime::parse_from_str(clock, "%Y-%m-%d %H:%M:%S%.f").ok()?;
    Some(format!("{}+00:00", clock.checked_sub_signed(TimeDelta::seconds(sign * seconds))?))
}

/// An untyped cell as a column that makes numbers holds it.
pub fn as_held(cell: &str) -> String {
    match rows::untag(cell.as_bytes()) {
        (DataType::Text { .. }, text) if is_double(text.trim_ascii()) && text.iter().any(u8::is_ascii_digit) => {
            format!("{}{}", char::from(rows::tag(DataType::Number)), cell[1..].trim())
        }
        _ => cell.into(),
    }
}
