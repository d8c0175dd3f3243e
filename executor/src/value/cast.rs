//! Gives a value the type of its column, or says why it cannot have it.

use chrono::DateTime;
use consign_manifest::Stop;
use consign_value::{self as value, DateForm, DateReader, Decimal, Digits, Moment, ValueType, Zone};

use super::{Arena, PlainForm, Value, json};
use crate::error::{Error, Result};
use crate::notice::Notice;

#[derive(Clone)]
pub struct Cast {
    target: Target,
    zone: Zone,
    pub form: Option<PlainForm>,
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
    /// A long or a double with its own group or decimal separator.
    WithSeparators(Digits, Box<Cast>),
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
        Ok(Self { target, zone, form: PlainForm::of(value_type, zone) })
    }

    pub fn with_separators(self, digits: Option<Digits>) -> Self {
        match digits {
            Some(digits) => Self { zone: self.zone, form: None, target: Target::WithSeparators(digits, self.into()) },
            None => self,
        }
    }

    /// The plain form of a field whose values are of the kind of `sample`, if the cast leaves their text unchanged.
    pub fn form_after(cast: Option<&Self>, sample: Value) -> Option<PlainForm> {
        use Value::{Boolean, Date, Day, Double, Long};
        match (cast.map_or(&Target::Any, |cast| &cast.target), sample) {
            (_, Value::Text(_)) => cast.map_or(Some(PlainForm::Text), |cast| cast.form),
            (Target::String, Long(_) | Double(_) | Boolean(_)) => Some(PlainForm::Text),
            (_, Value::Null)
            | (Target::Any | Target::Double, Long(_) | Double(_))
            | (Target::Long, Long(_))
            | (Target::Any | Target::Boolean, Boolean(_)) => Some(PlainForm::Bare),
            (Target::Any, Date(_) | Day(_)) | (Target::Date { .. }, Date(_)) => Some(PlainForm::Moment),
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
            Target::Long => return long_of_text(text, arena).map(|it| *typed = Value::Long(it)).is_some(),
            Target::Double if value::is_double(text) => *typed = Value::Double(text),
            Target::Double => return false,
            Target::Boolean => return value::parse_boolean(text).map(|it| *typed = Value::Boolean(it)).is_some(),
            Target::Date { reader, .. } => return reader.read(text).map(|it| *typed = Value::Date(it)).is_some(),
            Target::Decimal { scale: 0, .. } if is_shortened(text, arena) => return false,
            Target::Json | Target::Decimal { .. } | Target::WithSeparators(..) => {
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
        let Target::WithSeparators(digits, cast) = &self.target else {
            return value::is_json_container(text).then(|| Value::Json(json::on_one_line(text, arena)));
        };
        let plain = arena.alloc_str(&digits.plain(str::from_utf8(text).ok()?)?).as_bytes();
        // The job has said what a point means, so `12.000` is in no doubt.
        let number = plain.strip_suffix(b".000").unwrap_or(plain);
        let mut typed = Value::Null;
        let text = if matches!(cast.target, Target::Long) && !number.is_empty() { number } else { plain };
        cast.apply(&Value::Text(text), arena, &mut typed).then_some(typed)
    }

    /// Converts a value that is not text.
    fn convert<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Option<Value<'a>> {
        match (&self.target, value) {
            (Target::Bytes, Value::Bytes(_)) => Some(value),
            (Target::String | Target::Bytes, _) => {
                Some(value.into_text(arena)).filter(|it| !matches!(it, Value::Bytes(_)))
            }
            (Target::WithSeparators(_, cast), _) => cast.convert(value, arena),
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
    pub fn rejection(&self, value: Value) -> String {
        let expected = match &self.target {
            Target::Date { reader, .. } if value.text().is_some_and(|text| reader.overflows(text.as_bytes())) => {
                return format!(
                    "{} falls beyond the years 0 to 9999 in the job's zone, {}",
                    value.excerpt(),
                    self.zone
                );
            }
            Target::WithSeparators(_, cast) => {
                return cast.rejection(value) + " in the column's spelling, whose groups are of three digits";
            }
            Target::Long | Target::Decimal { scale: 0, .. } if matches!(value, Value::Text(text) if may_have_lost_digits(text.trim_ascii())) =>
            {
                return Stop::LostDigits.explain(format_args!("{} {LOST_DIGITS}", value.excerpt()));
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

/// Formats a decimal with exactly `scale` digits after the point.
fn decimal<'a>(text: &'a [u8], precision: u16, scale: i16, arena: &'a Arena) -> Option<Value<'a>> {
    if Decimal::is_as_written(text, precision, scale) {
        return Some(Value::Double(text));
    }
    let number = Decimal::parse(text, precision, scale)?;
    let mut digits = Vec::new();
    if number.was_rounded {
        arena.notice(Notice::Rounded, || Value::Text(text).excerpt());
    }
    number.write(scale, &mut digits);
    Some((if scale > 0 { Value::Double } else { Value::Long })(arena.alloc_slice_copy(&digits)))
}

pub const LOST_DIGITS: &str = "may have lost digits, to a point that marks thousands or to a spreadsheet's exponent. Set \
    the column's `groupSeparator` or `decimalSeparator`, or have the numbers saved in full";

#[cold]
pub fn plain_long<'a>(text: &[u8], arena: &'a Arena) -> Option<&'a [u8]> {
    Some(arena.alloc_slice_copy(value::parse_long(text)?.as_bytes()))
}

/// Like `plain_long`, for a text of unknown origin that may have lost digits.
#[cold]
pub fn long_of_text<'a>(text: &[u8], arena: &'a Arena) -> Option<&'a [u8]> {
    if may_have_lost_digits(text) {
        if !arena.allowed.has(Stop::LostDigits) {
            return None;
        }
        arena.notice(Notice::DoubtfulLong, || Value::Text(text).excerpt());
    }
    plain_long(text, arena)
}

/// Whether a text is what a spreadsheet has left of a long whole number, and the job does not allow that.
#[inline]
pub fn is_shortened(text: &[u8], arena: &Arena) -> bool {
    text.iter().any(u8::is_ascii_alphabetic) && may_have_lost_digits(text) && !arena.allowed.has(Stop::LostDigits)
}

pub fn may_have_lost_digits(text: &[u8]) -> bool {
    let Some(plain) = value::parse_long(text) else { return false };
    let digits = plain.trim_start_matches(['-', '0']).len();
    let Some(exponent) = text.iter().position(|byte| byte.eq_ignore_ascii_case(&b'e')) else {
        // `12.000` is twelve thousand in much of the world.
        return text.ends_with(b".000") && (1..=3).contains(&digits);
    };
    let written = text[..exponent].iter().filter(|byte| byte.is_ascii_digit()).count();
    // A double holds 15 digits. Spreadsheets shorten from 12 digits on, and C's `%g` to 6; both write `E+`.
    let is_beyond_a_double = digits > 15 && text.contains(&b'.');
    let is_shortened = text[exponent..].contains(&b'+') && (digits >= 12 || written >= 6);
    written < digits && (is_beyond_a_double || is_shortened)
}

#[test]
fn only_a_number_that_was_shortened_is_doubted() {
    for text in ["12.000", "-999.000", "4.40306E+17", "4.40306E17", "1.2E+11", "1E+15", "1.23457e+07"] {
        assert!(may_have_lost_digits(text.as_bytes()), "{text}");
    }
    for text in ["12.00", "1234.000", "0.000", "1e3", "2.5E7", "1.0E10", "1e+05", "1e23", "1.234567E+6", "x"] {
        assert!(!may_have_lost_digits(text.as_bytes()), "{text}");
    }
}
