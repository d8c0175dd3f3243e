//! One field of a record, and how it is given a type.

mod arena;
mod cast;
mod hint;
pub mod json;
mod plain_form;
#[cfg(feature = "columnar")]
mod plain_moment;
#[cfg(feature = "columnar")]
mod plain_number;
mod rejection;
pub mod serialized;
mod sum;

use std::borrow::Cow;

pub use arena::Arena;
use bumpalo::Bump;
pub use cast::{Cast, LOST_DIGITS, is_shortened, long_of_text, may_have_lost_digits, plain_long};
pub use hint::other_separator;
pub use plain_form::{PlainForm, WINDOW};
#[cfg(feature = "columnar")]
pub use plain_moment::plain_moment;
#[cfg(feature = "columnar")]
pub use plain_number::{POWERS_OF_TEN, PlainNumber};
pub use rejection::{Reason, Rejection};
pub use sum::Sum;

/// The most fields in a record. The list of them takes many times the memory of their text.
pub const MAX_FIELDS: usize = 100_000;
use consign_value::Moment;

/// One field. Texts are valid UTF-8, and borrow from the block being read or from its arena.
#[derive(Clone, Copy, Debug, PartialEq)]
// With a tag of one word every variant is whole words, which halves the cost of moving one.
#[repr(u64)]
pub enum Value<'a> {
    Null,
    Text(&'a [u8]),
    /// A whole number, with no plus sign or leading zero.
    Long(&'a [u8]),
    /// A number, as it was written.
    Double(&'a [u8]),
    Boolean(bool),
    Date(Moment),
    /// A date that has no time of day.
    Day(Moment),
    /// An object or an array, on one line.
    Json(&'a [u8]),
    /// Bytes that need not be UTF-8. Only an output that has types takes them.
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn long(number: impl itoa::Integer, arena: &'a Bump) -> Self {
        Self::Long(arena.alloc_slice_copy(itoa::Buffer::new().format(number).as_bytes()))
    }

    /// The value as text, with nothing left out. Null has none.
    pub fn text(self) -> Option<Cow<'a, str>> {
        Some(match self {
            Self::Null => return None,
            Self::Text(text) | Self::Long(text) | Self::Double(text) | Self::Json(text) => {
                String::from_utf8_lossy(text)
            }
            Self::Bytes(bytes) => {
                let mut digits = b"\\x".to_vec();
                consign_database::rows::write_hex(bytes, &mut digits);
                String::from_utf8_lossy(&digits).into_owned().into()
            }
            Self::Boolean(value) => boolean_text(value).into(),
            Self::Date(moment) => moment.clock().to_string().into(),
            Self::Day(moment) => moment.clock().date().to_string().into(),
        })
    }

    /// Converts the value to a `Text`. Null stays null, and bytes that are not UTF-8 stay bytes.
    #[inline(always)]
    pub fn into_text(self, arena: &'a Bump) -> Self {
        match self {
            Self::Bytes(text) if str::from_utf8(text).is_ok() => Self::Text(text),
            Self::Null | Self::Bytes(_) => self,
            Self::Text(text) | Self::Long(text) | Self::Double(text) | Self::Json(text) => Self::Text(text),
            Self::Boolean(value) => Self::Text(boolean_text(value).as_bytes()),
            Self::Date(moment) => Self::Text(moment.write_in_full(arena.alloc([0; 29]))),
            Self::Day(moment) => Self::Text(&moment.write_in_full(arena.alloc([0; 29]))[..10]),
        }
    }

    /// The value for a message: in backticks, and cut if it is long.
    pub fn excerpt(self) -> String {
        let text = self.text().unwrap_or("null".into());
        match text.char_indices().nth(60) {
            Some((cut, _)) => format!("`{}…`", &text[..cut]),
            None => format!("`{text}`"),
        }
    }
}

/// Writes the fields as a JSON list, for a record that has no text of its own.
pub fn describe(fields: &[Value], out: &mut Vec<u8>) {
    out.push(b'[');
    for (position, field) in fields.iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        let is_json = |text| serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
        match *field {
            Value::Long(text) | Value::Double(text) | Value::Json(text) if is_json(text) => out.extend_from_slice(text),
            Value::Boolean(value) => out.extend_from_slice(boolean_text(value).as_bytes()),
            _ => serde_json::to_writer(&mut *out, &field.text()).expect("writing to memory cannot fail"),
        }
    }
    out.push(b']');
}

fn boolean_text(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}
