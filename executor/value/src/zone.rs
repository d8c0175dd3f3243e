use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, FixedOffset, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::region::Region;

/// An offset such as `+08:00`, or a zone name such as `Asia/Shanghai`. It is never taken from the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String", into = "String")]
pub enum Zone {
    Fixed(FixedOffset),
    Named(&'static Region),
}

impl Zone {
    /// An instant as this zone's clocks show it.
    #[inline]
    pub fn at(self, instant: DateTime<Utc>) -> DateTime<FixedOffset> {
        match self {
            Self::Fixed(offset) => instant.with_timezone(&offset),
            Self::Named(zone) => instant.with_timezone(&zone.offset_at(instant)),
        }
    }

    /// The instant at which this zone's clocks show `clock`: the earlier of two, and in a skipped hour the one
    /// that the old offset gives.
    #[inline]
    pub fn instant(self, clock: NaiveDateTime) -> DateTime<FixedOffset> {
        self.occurrence(clock, false)
    }

    #[inline]
    pub(crate) fn occurrence(self, clock: NaiveDateTime, is_later: bool) -> DateTime<FixedOffset> {
        self.at(clock.checked_sub_offset(self.offset_of(clock, is_later)).unwrap_or(clock).and_utc())
    }

    /// Whether `clock` is in the hour that comes twice.
    pub fn shows_twice(self, clock: NaiveDateTime) -> bool {
        self.offset_of(clock, false) != self.offset_of(clock, true)
    }

    /// The offset by which `clock` is read. In a skipped hour, that is not the offset of its instant.
    #[inline]
    pub(crate) fn offset_of(self, clock: NaiveDateTime, is_later: bool) -> FixedOffset {
        match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => zone.offsets_of(clock)[usize::from(is_later)],
        }
    }
}

/// The default zone is +08:00, as in DataX.
impl Default for Zone {
    fn default() -> Self {
        Self::Fixed(FixedOffset::east_opt(8 * 3600).expect("eight hours is an offset"))
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = || Region::named(text.trim()).map(Self::Named);
        parse_offset(&text.trim().to_ascii_uppercase()).map(Self::Fixed).or_else(named).ok_or_else(|| {
            format!("`{text}` is not a time zone; give an offset such as +08:00 or a name such as Asia/Shanghai")
        })
    }
}

/// Parses `Z`, `+08:00`, `+0800` or `+8`, alone or after `GMT` or `UTC`.
pub(crate) fn parse_offset(text: &str) -> Option<FixedOffset> {
    if matches!(text, "Z" | "GMT" | "UTC") {
        return FixedOffset::east_opt(0);
    }
    let text = text.strip_prefix("GMT").or(text.strip_prefix("UTC")).unwrap_or(text);
    let (sign, digits) =
        text.strip_prefix('+').map(|rest| (1, rest)).or(text.strip_prefix('-').map(|rest| (-1, rest)))?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(halves) => halves,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let number = |text: &str| text.parse::<u8>().ok().filter(|&n| n < 60 && !text.starts_with('+')).map(i32::from);
    FixedOffset::east_opt(sign * (number(hours)? * 3600 + number(minutes)? * 60))
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(offset) => offset.fmt(f),
            Self::Named(zone) => zone.name.fmt(f),
        }
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}
