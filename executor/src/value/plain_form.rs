//! The plain form of each type: text that a conversion would leave unchanged. It is checked a vector at a time.

use consign_value::{DateReader, Moment, ValueType, Zone};
use wide::u8x16;

/// How many bytes from a value's start are looked at, whatever its length.
pub const WINDOW: usize = 32;
/// The length of `2013-11-22 14:35:46`.
pub(super) const CLOCK_LENGTH: usize = 19;

#[derive(Clone, Copy, PartialEq)]
// A tag of its own is quicker to match than one hidden in a `bool`.
#[repr(u8)]
pub enum PlainForm {
    Text,
    Long,
    Double,
    /// A number with exactly `scale` digits after its point, and at most `whole` before it.
    Decimal {
        whole: u8,
        scale: u8,
    },
    Boolean,
    /// A date. `day` says whether its column reads `2013-11-22`, and `clock` whether it reads `2013-11-22 14:35:46`.
    Date {
        day: bool,
        clock: bool,
        /// Bit `n` says whether the column reads a point and `n` digits after the seconds.
        fractions: u16,
    },
    /// A number or a boolean that the decoder formatted itself, so it needs no check.
    Bare,
    /// A date that the decoder formatted itself, in the template's format.
    Moment,
}

impl PlainForm {
    /// The dates that a column with no format reads.
    #[cfg(feature = "columnar")]
    pub const ANY_DATE: Self = Self::Date { day: true, clock: true, fractions: 0b11_1111_1110 };

    pub fn of(value_type: &ValueType, zone: Zone) -> Option<Self> {
        match value_type {
            ValueType::String | ValueType::Any => Some(Self::Text),
            ValueType::Long => Some(Self::Long),
            ValueType::Double => Some(Self::Double),
            ValueType::Boolean => Some(Self::Boolean),
            ValueType::Date(forms) => {
                let first = DateReader::new(forms.get(..1)?, zone).ok()?;
                let reads = |text: &[u8], fields, nanosecond| first.read(text) == Moment::new(fields, nanosecond);
                let text = b"2013-11-22 14:35:46.123456789";
                let fields = [2013, 11, 22, 14, 35, 46];
                let reads_fraction = |&digits: &usize| {
                    let unit = 10u32.pow(9 - digits as u32);
                    reads(&text[..CLOCK_LENGTH + 1 + digits], fields, 123_456_789 / unit * unit)
                };
                Some(Self::Date {
                    day: reads(&text[..10], [2013, 11, 22, 0, 0, 0], 0),
                    clock: reads(&text[..CLOCK_LENGTH], fields, 0),
                    fractions: (1..=9).filter(reads_fraction).map(|digits| 1 << digits).sum(),
                })
            }
            &ValueType::Decimal { precision, scale: scale @ 1..=16 } => {
                Some(Self::Decimal { whole: precision.saturating_sub(scale as u16).min(18) as u8, scale: scale as u8 })
            }
            ValueType::Bytes | ValueType::Json | ValueType::Decimal { .. } => None,
        }
    }

    /// Whether the first `length` bytes, at least one, have this form. If not, they may still be of the type.
    #[inline(always)]
    pub fn fits(&self, window: &[u8; WINDOW], length: usize) -> bool {
        match *self {
            Self::Text | Self::Bare | Self::Moment => true,
            Self::Long => point(window, length) == Some(length),
            Self::Double => point(window, length).is_some(),
            Self::Decimal { whole, scale } => point(window, length).is_some_and(|point| {
                let sign = usize::from(window[0] == b'-');
                // A negative zero loses its sign.
                let may_be_zero = sign == 1 && window[1] == b'0';
                point + 1 + usize::from(scale) == length && point - sign <= whole.into() && !may_be_zero
            }),
            // There is no branch here, since true and false cannot be predicted.
            Self::Boolean => (length == 4) & window.starts_with(b"true") | (length == 5) & window.starts_with(b"false"),
            Self::Date { day, clock, .. } => {
                let pair = |at: usize| u16::from_be_bytes([window[at], window[at + 1]]);
                let within = |at: usize, first: &[u8; 2], last: &[u8; 2]| {
                    (u16::from_be_bytes(*first)..=u16::from_be_bytes(*last)).contains(&pair(at))
                };
                let in_range = between(window, 0, b"1000-00-00 00:00", b"8999-19-39 29:59")
                    | between(window, 3, b"0-00-00 00:00:00", b"9-19-39 29:59:59") << 3;
                let is_spelled = match length {
                    10 => day && in_range & 0x3ff == 0x3ff,
                    CLOCK_LENGTH => clock && in_range == 0x7_ffff && within(11, b"00", b"23"),
                    _ => false,
                };
                is_spelled && within(5, b"01", b"12") && (within(8, b"01", b"28") || ends_month(window))
            }
        }
    }
}

/// Where a plain number has its point, or its length if it is whole. `None` for any other text.
#[inline(always)]
pub(super) fn point(window: &[u8; WINDOW], length: usize) -> Option<usize> {
    if length > 18 {
        return None;
    }
    // The first byte after the number counts as a non-digit, and its sign as a digit.
    let sign = usize::from(window[0] == b'-');
    let others = !digits(window, length) & !(sign as u32) | 1 << length;
    let point = others.trailing_zeros() as usize;
    let has_no_zero_in_front = window[sign] != b'0' || (point == sign + 1 && (sign == 0 || point < length));
    let has_fraction = || {
        let end = (others & (others - 1)).trailing_zeros() as usize;
        window[point % WINDOW] == b'.' && end == length && point + 1 < end
    };
    (point > sign && has_no_zero_in_front && (point == length || has_fraction())).then_some(point)
}

/// A bit for each of sixteen bytes from `start` that lies between its two bounds.
#[inline(always)]
fn between(window: &[u8; WINDOW], start: usize, least: &[u8; 16], most: &[u8; 16]) -> u32 {
    let bytes = u8x16::from_array(*window[start..].first_chunk().expect("within the window"));
    bytes.max(u8x16::from_array(*least)).min(u8x16::from_array(*most)).simd_eq(bytes).to_bitmask()
}

#[inline(always)]
pub(super) fn digits(window: &[u8; WINDOW], length: usize) -> u32 {
    let from = |start| between(window, start, &[b'0'; 16], &[b'9'; 16]) << start;
    if length > 16 { from(0) | from(16) } else { from(0) }
}

/// Whether the date is one of the days after the 28th. The leap day is left to the general path.
#[inline]
fn ends_month(window: &[u8; WINDOW]) -> bool {
    const DAYS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let number = |at: usize| (window[at] - b'0') * 10 + window[at + 1] - b'0';
    (29..=DAYS[usize::from(number(5))]).contains(&number(8))
}
