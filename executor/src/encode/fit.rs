//! Fits a value to the type of a column, in a table or a typed file. Nothing is cut or clamped, and rounding is
//! counted.

use std::ops::Range;
use std::sync::LazyLock;

use consign_manifest::text::counted;
use consign_manifest::{DataType, Output, Stop};
use consign_value::{self as value, DateForm, Decimal, Moment, ValueType, Zone};

use crate::error::Result;
use crate::notice::Notice;
use crate::value::{Arena, Cast, LOST_DIGITS, Rejection, Value, long_of_text, may_have_lost_digits, plain_long};

/// The value, or what is wrong with it, as in `is too long for {}`. `{}` stands for the type.
pub type Fitted<T> = std::result::Result<T, &'static str>;

/// The sizes at which a double has neither lost a whole digit nor become zero.
pub const USUAL_DOUBLES: Range<f64> = f64::MIN_POSITIVE..1e15;
pub const OUT_OF_RANGE: &str = "is out of range for {}";
const NOT_A_NUMBER: &str = "is not a number, which {} needs";
static INEXACT: LazyLock<String> = LazyLock::new(|| {
    Stop::LostDigits
        .explain("is a whole number with more digits than {} keeps. Make the column a decimal or an integer")
});
static REPEATED_HOUR: LazyLock<String> = LazyLock::new(|| {
    Stop::RepeatedHour
        .explain("is in the hour that comes twice, which {} cannot tell from the first. Set the job's zone to UTC")
});
static NARROW_COLUMN: LazyLock<String> = LazyLock::new(|| {
    Stop::LostColumn.explain("has a finer fraction of a second than {} keeps. Widen the column, as the source's is")
});
pub static MAY_HAVE_LOST_DIGITS: LazyLock<String> = LazyLock::new(|| Stop::LostDigits.explain(LOST_DIGITS));

pub struct Fitter {
    dates: Cast,
    any_number_is_boolean: bool,
    /// A column with fewer digits of a second than this must not cut a fraction.
    needed_digits: u8,
}

impl Fitter {
    pub fn new(zone: Zone) -> Result<Self> {
        let dates = Cast::new(&ValueType::Date(vec![DateForm::YearFirst]), zone)?;
        Ok(Self { dates, any_number_is_boolean: false, needed_digits: 0 })
    }

    pub fn for_output(output: &Output, zone: Zone) -> Result<Self> {
        Ok(Self { any_number_is_boolean: output.any_number_is_boolean, ..Self::new(zone)? })
    }

    /// For a table that mirrors its source. Every SQL engine can widen a column to microseconds.
    pub fn keeping_microseconds(self) -> Self {
        Self { needed_digits: 6, ..self }
    }

    /// Counts a fraction of a second that a column of so many `digits` cuts, or rejects it.
    #[cold]
    pub fn cut_fraction(&self, value: &Value, digits: u8, arena: &Arena) -> Fitted<()> {
        if digits < self.needed_digits {
            return Err(&NARROW_COLUMN);
        }
        arena.notice(Notice::CutFraction, || value.excerpt());
        Ok(())
    }

    #[inline]
    pub fn boolean(&self, value: &Value) -> Fitted<bool> {
        match value {
            Value::Long(digits) if self.any_number_is_boolean => Ok(*digits != b"0"),
            _ => boolean(value),
        }
    }

    /// Fits a date and time. `digits` is the number of decimal places of a second that the column keeps.
    #[inline]
    pub fn moment(&self, value: &Value, digits: u8, arena: &Arena) -> Fitted<Moment> {
        let moment = self.exact_moment(value, arena)?;
        if moment.nanosecond() == 0 || moment.nanosecond().is_multiple_of(10u32.pow(9 - u32::from(digits.min(9)))) {
            return Ok(moment);
        }
        self.cut_fraction(value, digits, arena)?;
        // Rounding up could move it into the next day.
        Ok(moment.truncated(digits))
    }

    /// The same for a column that holds only what the clocks show.
    #[inline]
    pub fn local_time(&self, value: &Value, digits: u8, arena: &Arena) -> Fitted<Moment> {
        let moment = self.moment(value, digits, arena)?;
        if moment.is_repeated() && !arena.allowed.has(Stop::RepeatedHour) { Err(&REPEATED_HOUR) } else { Ok(moment) }
    }

    #[inline]
    pub fn day(&self, value: &Value, arena: &Arena) -> Fitted<Moment> {
        Some(self.exact_moment(value, arena)?)
            .filter(|day| day.is_midnight())
            .ok_or("has a time of day, which {} would cut off")
    }

    #[inline]
    pub fn exact_moment(&self, value: &Value, arena: &Arena) -> Fitted<Moment> {
        if let Value::Date(moment) | Value::Day(moment) = value {
            return Ok(*moment);
        }
        let value = trimmed(value);
        let mut typed = Value::Null;
        // A time alone would be taken for one of 1970.
        let is_time = matches!(value, Value::Text([_, b':', ..] | [_, _, b':', ..]));
        match (!is_time && self.dates.apply(&value, arena, &mut typed), typed) {
            (true, Value::Date(moment)) => Ok(moment),
            _ => Err("is not a valid date that starts with the year, which {} needs. Any other form needs a `format`"),
        }
    }
}

#[inline(always)]
pub fn trimmed<'a>(value: &Value<'a>) -> Value<'a> {
    if let Value::Text(text) = value { Value::Text(text.trim_ascii()) } else { *value }
}

/// The digits of a number, a text or a boolean.
#[inline(always)]
fn digits<'a>(value: &Value<'a>) -> Fitted<&'a [u8]> {
    match trimmed(value) {
        Value::Text(text) | Value::Long(text) | Value::Double(text) => Ok(text),
        Value::Boolean(value) => Ok(if value { b"1" } else { b"0" }),
        _ => Err(NOT_A_NUMBER),
    }
}

#[inline]
pub fn integer(value: &Value, (least, greatest): (i128, i128), arena: &Arena) -> Fitted<i128> {
    let text = digits(value)?;
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let mut is_plain = (1..19).contains(&unsigned.len());
    let mut size = 0u64;
    for digit in unsigned.iter().take(18).map(|byte| byte.wrapping_sub(b'0')) {
        is_plain &= digit < 10;
        size = size.wrapping_mul(10).wrapping_add(digit.into());
    }
    let number = match is_plain {
        true if unsigned.len() < text.len() => -i128::from(size),
        true => size.into(),
        false => unusual_integer(value, text, greatest, arena)?,
    };
    Some(number).filter(|number| (least..=greatest).contains(number)).ok_or(OUT_OF_RANGE)
}

#[cold]
fn unusual_integer(value: &Value, text: &[u8], greatest: i128, arena: &Arena) -> Fitted<i128> {
    let plain = if let Value::Text(_) = value { long_of_text(text, arena) } else { plain_long(text, arena) };
    match (plain, value::parse_boolean(text)) {
        (None, _) if may_have_lost_digits(text) => Err(&MAY_HAVE_LOST_DIGITS),
        (Some(plain), _) => String::from_utf8_lossy(plain).parse().map_err(|_| OUT_OF_RANGE),
        // Some databases keep booleans in their smallest integers.
        (None, Some(value)) if greatest <= 255 => Ok(value.into()),
        _ => Err("is not a whole number, which {} needs"),
    }
}

/// The text of any number, `NaN` and the infinities among them.
#[inline]
pub fn number<'a>(value: &Value<'a>) -> Fitted<&'a [u8]> {
    digits(value).ok().filter(|text| !matches!(value, Value::Text(_)) || value::is_double(text)).ok_or(NOT_A_NUMBER)
}

#[inline]
pub fn is_finite(number: &[u8]) -> bool {
    !number.last().is_some_and(u8::is_ascii_alphabetic)
}

#[inline]
pub fn double(value: &Value, arena: &Arena) -> Fitted<f64> {
    let text = number(value)?;
    let number: f64 = fast_float2::parse(text).map_err(|_| OUT_OF_RANGE)?;
    if !USUAL_DOUBLES.contains(&number.abs()) {
        check_extreme(text, number, &number, arena)?;
    }
    Ok(number)
}

#[inline]
pub fn float(value: &Value, arena: &Arena) -> Fitted<f32> {
    let text = number(value)?;
    let number: f32 = fast_float2::parse(text).map_err(|_| OUT_OF_RANGE)?;
    if !(f32::MIN_POSITIVE..1e7).contains(&number.abs()) {
        check_extreme(text, number.into(), &number, arena)?;
    }
    Ok(number)
}

/// Checks a very large or very small number. `number` is `text` parsed as a float, and `shortest` prints it back.
#[inline(never)]
fn check_extreme(text: &[u8], number: f64, shortest: &dyn std::fmt::Display, arena: &Arena) -> Fitted<()> {
    let is_zero =
        || text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e')).all(|byte| !b"123456789".contains(byte));
    if (number.is_infinite() && is_finite(text)) || (number == 0.0 && !is_zero()) {
        return Err(OUT_OF_RANGE);
    }
    // An exponent shows that the number came from a float already.
    if number == 0.0 || text.iter().any(u8::is_ascii_alphabetic) {
        return Ok(());
    }
    match value::parse_long(text) {
        Some(whole) if whole != shortest.to_string() && whole != format!("{number:.0}") => {
            if !arena.allowed.has(Stop::LostDigits) {
                return Err(&INEXACT);
            }
            arena.notice(Notice::Rounded, || Value::Text(text).excerpt());
            Ok(())
        }
        _ => Ok(()),
    }
}

pub fn decimal(number: &[u8], precision: u16, scale: i16, arena: &Arena) -> Fitted<Decimal> {
    let decimal = Decimal::parse(number, precision, scale).ok_or(OUT_OF_RANGE)?;
    if decimal.was_rounded {
        arena.notice(Notice::Rounded, || Value::Text(number).excerpt());
    }
    Ok(decimal)
}

#[inline]
fn boolean(value: &Value) -> Fitted<bool> {
    let among = |text: &[u8], words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    let word = |text| {
        let is_true = among(text, ["t", "y", "yes", "on"]);
        (is_true || among(text, ["f", "n", "no", "off"])).then_some(is_true)
    };
    digits(value)
        .ok()
        .and_then(|text| value::parse_boolean(text).or_else(|| word(text)))
        .ok_or("is not a boolean, which {} needs")
}

/// Fits a value to valid UTF-8 of at most `length` characters.
#[inline]
pub fn text<'a>(value: &Value<'a>, length: Option<u32>, arena: &'a Arena) -> Fitted<&'a [u8]> {
    let Value::Text(text) = value.into_text(arena) else { return Err("is not UTF-8 text, which {} needs") };
    let characters = || text.iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
    if length.is_some_and(|length| text.len() > length as usize && characters() > length as usize) {
        Err("is too long for {}")
    } else {
        Ok(text)
    }
}

#[inline]
pub fn bytes<'a>(value: &Value<'a>, arena: &'a Arena) -> &'a [u8] {
    if let Value::Bytes(bytes) = value { bytes } else { text(value, None, arena).unwrap_or_default() }
}

/// Whether a value is written as null. An empty text is, in a column that cannot hold it.
#[inline(always)]
pub fn is_null(value: &Value, data_type: DataType) -> bool {
    match value {
        Value::Text([]) => !matches!(
            data_type,
            DataType::Text { .. } | DataType::Binary | DataType::Bits { .. } | DataType::Other | DataType::Untyped
        ),
        value => matches!(value, Value::Null),
    }
}

#[inline(always)]
pub fn width(row: &[Value], columns: usize) -> std::result::Result<(), Rejection> {
    if row.len() == columns { Ok(()) } else { Err(other_width(row, columns)) }
}

#[cold]
fn other_width(row: &[Value], columns: usize) -> Rejection {
    let hint = crate::value::other_separator(row).map(|hint| format!("; {hint}")).unwrap_or_default();
    let given = counted(row.len() as u64, "value");
    let taken = counted(columns as u64, "column");
    format!("it has {given}, but the destination has {taken}{hint}").into()
}

#[cold]
pub fn mismatch(value: &Value, column: &str, native: &str, problem: &str) -> Rejection {
    let reason = format!("{} {}", value.excerpt(), problem.replace("{}", &format!("the type {native}")));
    Rejection::at(column, reason)
}
