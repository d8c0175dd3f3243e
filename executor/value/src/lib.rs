//! What a text means as a long, a double, a boolean or a date.
//!
//! The executor converts fields with this, and the compiler checks constants with it, so the two cannot disagree.

pub mod canonical;
mod date_reader;
mod date_writer;
mod decimal;
mod digits;
mod layout;
mod moment;
mod pattern;
mod region;
mod scalar;
mod zone;

pub use date_reader::DateReader;
pub use date_writer::{DateWriter, IN_FULL};
pub use decimal::Decimal;
pub use digits::Digits;
pub use moment::Moment;
pub use scalar::{is_double, is_json_container, is_plain_long, parse_boolean, parse_long};
pub use zone::Zone;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum ValueType {
    String,
    /// The UTF-8 bytes of a text.
    Bytes,
    Long,
    Double,
    /// A decimal number. It is rounded to its scale, and never loses whole digits.
    Decimal {
        precision: u16,
        scale: i16,
    },
    Boolean,
    /// A date, read in the first of these forms that fits.
    Date(Vec<DateForm>),
    /// Whatever type the input gives the value.
    Any,
    /// A JSON list or object, or the text of one.
    Json,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum DateForm {
    /// Any form that starts with a four-digit year, or a time alone.
    YearFirst,
    /// A pattern in `strftime` notation. Fields that it lacks are those of 1970-01-01 00:00:00.
    Pattern(String),
    /// A pattern whose year has two digits, which mean a year of the century that begins with `firstYear`.
    ShortYear {
        pattern: String,
        #[serde(rename = "firstYear")]
        first_year: i32,
    },
    /// A pattern whose year has four digits, or two as in `shortYear`.
    AnyYear {
        pattern: String,
        #[serde(rename = "firstYear")]
        first_year: i32,
    },
    /// Seconds since 1970, with or without a fraction.
    EpochSeconds,
    EpochMillis,
}

impl DateForm {
    /// Whether the form has no time of day.
    pub fn is_day(&self) -> bool {
        let (Self::Pattern(pattern) | Self::ShortYear { pattern, .. } | Self::AnyYear { pattern, .. }) = self else {
            return false;
        };
        let mut fields = pattern.split("%%").flat_map(|part| part.split('%').skip(1));
        fields
            .all(|field| field.trim_start_matches('-').starts_with(['Y', 'y', 'm', 'b', 'B', 'd', 'j', 'a', 'A', 'u']))
    }
}

impl ValueType {
    /// Whether a field with this text would be accepted. An empty one is null, which every type takes.
    pub fn accepts(&self, text: &str) -> bool {
        let text = text.as_bytes();
        text.is_empty()
            || match self {
                Self::String | Self::Bytes | Self::Any => true,
                Self::Json => is_json_container(text),
                Self::Long => parse_long(text).is_some(),
                Self::Double => is_double(text),
                Self::Decimal { precision, scale } => Decimal::parse(text, *precision, *scale).is_some(),
                Self::Boolean => parse_boolean(text).is_some(),
                Self::Date(forms) => DateReader::new(forms, Zone::default()).is_ok_and(|it| it.read(text).is_some()),
            }
    }
}
