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
            ValueType::String | ValueType::Bytes => Target::String,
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

    /// Sets `typed`, unless the value is not of the type. Returning it would cost a copy that stalls the processor.
    #[inline(always)]
    pub fn apply<'a>(&self, value: &Value<'a>, arena: &'a Bump, typed: &mut Value<'a>) -> bool {
        let Value::Text(text) = *value else { return self.convert(*value, arena).map(|it| *typed = it).is_some() };
        match &self.target {
            Target::String => *typed = Value::Text(text),
            _ if text.is_empty() => *typed = Value::Null,
            Target::Long if value::is_plain_long(text) => *typed = Value::Long(text),
            Target::Long => return plain_long(text, arena).map(|it| *typed = Value::Long(it)).is_some(),
            Target::Double if value::is_double(text) => *typed = Value::Double(text),
            Target::Double => return false,
            Target::Boolean => return value::parse_boolean(text).map(|it| *typed = Value::Boolean(it)).is_some(),
            Target::Date { reader, .. } => return reader.read(text).map(|it| *typed = Value::Date(it)).is_some(),
        }
        true
    }

    /// From one type to another.
    fn convert<'a>(&self, value: Value<'a>, arena: &'a Bump) -> Option<Value<'a>> {
        match (&self.target, value) {
            (Target::String, _) => Some(value.into_text(arena)),
            (_, Value::Null)
            | (Target::Long | Target::Double, Value::Long(_))
            | (Target::Double, Value::Double(_))
            | (Target::Boolean, Value::Boolean(_)) => Some(value),
            (Target::Long, Value::Double(text)) => plain_long(text, arena).map(Value::Long),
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

    /// Why `apply` failed.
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

#[cold]
fn plain_long<'a>(text: &[u8], arena: &'a Bump) -> Option<&'a [u8]> {
    value::parse_long(text).map(|plain| &*arena.alloc_slice_copy(plain.as_bytes()))
}
