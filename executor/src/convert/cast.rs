//! Gives a value the type of its column, or says why it cannot have it.

use bumpalo::Bump;
use chrono::DateTime;
use consign_manifest::value::{self, DateForm, DateReader, Moment, ValueType, Zone};

use super::Value;
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Cast {
    target: Target,
    zone: Zone,
}

#[derive(Clone)]
enum Target {
    String,
    Long,
    Double,
    Boolean,
    Date { reader: Box<DateReader>, has_pattern: bool },
}

impl Cast {
    pub fn new(value_type: &ValueType, zone: Zone) -> Result<Self> {
        let target = match value_type {
            ValueType::String => Target::String,
            ValueType::Long => Target::Long,
            ValueType::Double => Target::Double,
            ValueType::Boolean => Target::Boolean,
            ValueType::Date(forms) => Target::Date {
                reader: DateReader::new(forms, zone).map_err(Error::bad_manifest)?.into(),
                has_pattern: !forms.contains(&DateForm::YearFirst),
            },
        };
        Ok(Self { target, zone })
    }

    /// `None` if the value is not of the type.
    #[inline]
    pub fn apply<'a>(&self, value: Value<'a>, arena: &'a Bump) -> Option<Value<'a>> {
        let Value::Text(text) = value else { return self.convert(value, arena) };
        match &self.target {
            Target::String => Some(value),
            _ if text.is_empty() => Some(Value::Null),
            Target::Long if value::is_plain_long(text) => Some(Value::Long(text)),
            Target::Long => value::parse_long(text).map(|plain| Value::Long(arena.alloc_slice_copy(plain.as_bytes()))),
            Target::Double => value::is_double(text).then_some(Value::Double(text)),
            Target::Boolean => value::parse_boolean(text).map(Value::Boolean),
            Target::Date { reader, .. } => reader.read(text).map(Value::Date),
        }
    }

    /// From one type to another.
    fn convert<'a>(&self, value: Value<'a>, arena: &'a Bump) -> Option<Value<'a>> {
        match (&self.target, value) {
            (Target::String, _) => Some(value.into_text(arena)),
            (_, Value::Null)
            | (Target::Long | Target::Double, Value::Long(_))
            | (Target::Double, Value::Double(_))
            | (Target::Boolean, Value::Boolean(_)) => Some(value),
            (Target::Long, Value::Double(text)) => self.apply(Value::Text(text), arena),
            (Target::Long | Target::Double, Value::Boolean(value)) => {
                Some(Value::Long(if value { b"1" } else { b"0" }))
            }
            (Target::Long | Target::Double, Value::Date(moment) | Value::Day(moment)) => {
                Some(Value::long(self.zone.instant(moment.clock()).timestamp_millis(), arena))
            }
            (Target::Boolean, Value::Long(digits)) => Some(Value::Boolean(digits != b"0")),
            (Target::Date { .. }, Value::Date(moment) | Value::Day(moment)) => Some(Value::Date(moment)),
            (Target::Date { reader, has_pattern }, Value::Long(digits)) => match digits.len() {
                _ if *has_pattern => reader.read(digits),
                8 | 14 => reader.read(digits),
                // Probably seconds, which as milliseconds would all fall in January 1970.
                9 | 10 => None,
                _ => self.of_epoch_milliseconds(digits),
            }
            .map(Value::Date),
            _ => None,
        }
    }

    fn of_epoch_milliseconds(&self, digits: &[u8]) -> Option<Moment> {
        let instant = DateTime::from_timestamp_millis(str::from_utf8(digits).ok()?.parse().ok()?)?;
        Moment::of_instant(instant, self.zone)
    }

    /// Why `apply` gave nothing.
    #[cold]
    pub fn refusal(&self, value: Value) -> String {
        let expected = match self.target {
            Target::String => "a string",
            Target::Long => "a long",
            Target::Double => "a double",
            Target::Boolean => "a boolean (true, false, 1 or 0)",
            Target::Date { has_pattern: true, .. } => "a valid date in the column's `format`",
            Target::Date { .. } => "a valid date that starts with the year; any other form needs a `format`",
        };
        format!("{} is not {expected}", value.excerpt())
    }
}
