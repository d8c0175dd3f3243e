//! Gives a value the type of its column, or says why it cannot have it.

use chrono::DateTime;
use consign_manifest::value::{self, DateForm, DateReader, Decimal, Digits, Moment, ValueType, Zone};

use super::{Arena, Shape, Value, json};
use crate::error::{Error, Result};
use crate::notice::Notice;

#[derive(Clone)]
pub struct Cast {
    target: Target,
    zone: Zone,
    pub shape: Option<Shape>,
}

#[derive(Clone)]
enum Target {
    String,
    Bytes,
    Long,
    Double,
    Decimal {
        precision: u16,
        scale: i16,
    },
    Boolean,
    Date {
        reader: Box<DateReader>,
        has_pattern: bool,
    },
    Any,
    Json,
    /// A long or a double in another spelling.
    Spelled(Digits, Box<Cast>),
}

impl Cast {
    pub fn new(value_type: &ValueType, zone: Zone) -> Result<Self> {
        let target = match value_type {
            ValueType::String => Target::String,
            ValueType::Bytes => Target::Bytes,
            ValueType::Any => Target::Any,
            ValueType::Json => Target::Json,
            ValueType::Long => Target::Long,
            ValueType::Double => Target::Double,
            &ValueType::Decimal { precision, scale } => Target::Decimal { precision, scale },
            ValueType::Boolean => Target::Boolean,
            ValueType::Date(forms) => Target::Date {
                reader: DateReader::new(forms, zone).map_err(Error::bad_manifest)?.into(),
                has_pattern: !forms.contains(&DateForm::YearFirst),
            },
        };
        Ok(Self { target, zone, shape: Shape::of(value_type, zone) })
    }

    pub fn spelled(self, digits: Option<Digits>) -> Self {
        match digits {
            Some(digits) => Self { zone: self.zone, shape: None, target: Target::Spelled(digits, self.into()) },
            None => self,
        }
    }

    /// The shape of a field whose values are of the kind of `sample`, if they are spelled the same after the cast.
    pub fn shape_after(cast: Option<&Self>, sample: Value) -> Option<Shape> {
        use Value::{Boolean, Date, Day, Double, Long};
        match (cast.map_or(&Target::Any, |cast| &cast.target), sample) {
            (_, Value::Text(_)) => cast.map_or(Some(Shape::Text), |cast| cast.shape),
            (Target::String, Long(_) | Double(_) | Boolean(_)) => Some(Shape::Text),
            (_, Value::Null)
            | (Target::Any | Target::Double, Long(_) | Double(_))
            | (Target::Long, Long(_))
            | (Target::Any | Target::Boolean, Boolean(_)) => Some(Shape::Bare),
            (Target::Any, Date(_) | Day(_)) | (Target::Date { .. }, Date(_)) => Some(Shape::Moment),
            _ => None,
        }
    }

    /// Sets `typed`, unless the value is not of the type. Returning it would cost a copy that stalls the processor.
    #[inline(always)]
    pub fn apply<'a>(&self, value: &Value<'a>, arena: &'a Arena, typed: &mut Value<'a>) -> bool {
        let Value::Text(text) = *value else { return self.convert(*value, arena).map(|it| *typed = it).is_some() };
        match &self.target {
            Target::String | Target::Bytes | Target::Any => *typed = Value::Text(text),
            _ if text.is_empty() => *typed = Value::Null,
            Target::Long if value::is_plain_long(text) => *typed = Value::Long(text),
            Target::Long => return plain_long(text, arena).map(|it| *typed = Value::Long(it)).is_some(),
            Target::Double if value::is_double(text) => *typed = Value::Double(text),
            Target::Double => return false,
            Target::Boolean => return value::parse_boolean(text).map(|it| *typed = Value::Boolean(it)).is_some(),
            Target::Date { reader, .. } => return reader.read(text).map(|it| *typed = Value::Date(it)).is_some(),
            Target::Json | Target::Decimal { .. } | Target::Spelled(..) => {
                return self.read_unusual(text, arena).map(|it| *typed = it).is_some();
            }
        }
        true
    }

    #[inline(never)]
    fn read_unusual<'a>(&self, text: &'a [u8], arena: &'a Arena) -> Option<Value<'a>> {
        if let Target::Decimal { precision, scale } = self.target {
            return decimal(text, precision, scale, arena);
        }
        let Target::Spelled(digits, cast) = &self.target else {
            return value::is_json_container(text).then(|| Value::Json(json::on_one_line(text, arena)));
        };
        let plain = arena.alloc_str(&digits.plain(str::from_utf8(text).ok()?)?).as_bytes();
        let mut typed = Value::Null;
        cast.apply(&Value::Text(plain), arena, &mut typed).then_some(typed)
    }

    /// From one type to another.
    fn convert<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Option<Value<'a>> {
        match (&self.target, value) {
            (Target::Bytes, Value::Bytes(_)) => Some(value),
            (Target::String | Target::Bytes, _) => {
                Some(value.into_text(arena)).filter(|it| !matches!(it, Value::Bytes(_)))
            }
            (Target::Spelled(_, cast), _) => cast.convert(value, arena),
            (Target::Decimal { .. }, Value::Long(text) | Value::Double(text)) => self.read_unusual(text, arena),
            (Target::Date { reader, has_pattern: true }, Value::Double(text)) => reader.read(text).map(Value::Date),
            (_, Value::Null)
            | (Target::Any, _)
            | (Target::Json, Value::Json(_))
            | (Target::Long | Target::Double, Value::Long(_))
            | (Target::Double, Value::Double(_))
            | (Target::Boolean, Value::Boolean(_)) => Some(value),
            (Target::Long, Value::Double(text)) => plain_long(text, arena).map(Value::Long),
            (Target::Long | Target::Double, Value::Boolean(value)) => {
                Some(Value::Long(if value { b"1" } else { b"0" }))
            }
            (Target::Long | Target::Double, Value::Date(moment) | Value::Day(moment)) => {
                Some(Value::long(moment.instant(self.zone).timestamp_millis(), arena))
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
        let expected = match &self.target {
            Target::Date { reader, .. } if value.text().is_some_and(|text| reader.overflows(text.as_bytes())) => {
                return format!(
                    "{} falls beyond the years 0 to 9999 in the job's zone, {}",
                    value.excerpt(),
                    self.zone
                );
            }
            Target::Spelled(_, cast) => {
                return cast.refusal(value) + " in the column's spelling, whose groups are of three digits";
            }
            Target::Decimal { precision, scale } => &format!("a number that fits decimal({precision},{scale})"),
            Target::Json => "a JSON list or object",
            Target::String | Target::Bytes | Target::Any => "UTF-8 text",
            Target::Long => "a long",
            Target::Double => "a double",
            Target::Boolean => "a boolean (true, false, 1 or 0)",
            Target::Date { has_pattern: true, .. } => "a valid date in the column's `format`",
            Target::Date { .. } => "a valid date that starts with the year; any other form needs a `format`",
        };
        format!("{} is not {expected}", value.excerpt())
    }
}

/// With exactly `scale` digits after the point.
fn decimal<'a>(text: &'a [u8], precision: u16, scale: i16, arena: &'a Arena) -> Option<Value<'a>> {
    let has_scale = text.iter().rev().nth(scale as usize) == Some(&b'.');
    let is_plain = !matches!(text, [b'0', b'0'..=b'9', ..] | [b'-', b'0', ..]);
    if has_scale && is_plain && scale > 0 && Decimal::fits_plainly(text, precision, scale) {
        return Some(Value::Double(text));
    }
    let (number, mut digits) = (Decimal::parse(text, precision, scale)?, Vec::new());
    if number.was_rounded {
        arena.notice(Notice::Rounded, || Value::Text(text).excerpt());
    }
    number.write(scale, &mut digits);
    Some((if scale > 0 { Value::Double } else { Value::Long })(arena.alloc_slice_copy(&digits)))
}

#[cold]
pub fn plain_long<'a>(text: &[u8], arena: &'a Arena) -> Option<&'a [u8]> {
    let plain = value::parse_long(text)?;
    let has_exponent = text.iter().any(|byte| byte.eq_ignore_ascii_case(&b'e'));
    let is_shortened = has_exponent && text[1..].iter().any(|byte| b".+".contains(byte));
    // `12.000` is twelve thousand in much of the world.
    if is_shortened || (text.ends_with(b".000") && (1..=3).contains(&plain.trim_start_matches(['-', '0']).len())) {
        arena.notice(Notice::DoubtfulLong, || format!("{} is read as {plain}", Value::Text(text).excerpt()));
    }
    Some(arena.alloc_slice_copy(plain.as_bytes()))
}
