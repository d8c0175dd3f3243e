//! One spelling for each number and each time, so that equal values are equal as text.

use std::io::Write;

use chrono::{FixedOffset, NaiveDate, NaiveDateTime};

/// Writes a number with no needless sign or zero, and with an exponent only if it is far from 1.
pub fn number(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let is_negative = text.starts_with(b"-");
    let unsigned = &text[usize::from(is_negative || text.starts_with(b"+"))..];
    let (whole, rest) = split_digits(unsigned);
    let (fraction, rest) = split_digits(rest.strip_prefix(b".").unwrap_or(rest));
    let exponent: i64 = match rest {
        _ if whole.is_empty() && fraction.is_empty() => return not_finite(unsigned, is_negative, out),
        [] => 0,
        [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse::<i32>().ok()?.into(),
        _ => return None,
    };
    let all = || whole.iter().chain(fraction).copied();
    let leading = all().take_while(|&digit| digit == b'0').count();
    if leading == whole.len() + fraction.len() {
        out.push(b'0');
        return Some(());
    }
    let count = whole.len() + fraction.len() - leading - all().rev().take_while(|&digit| digit == b'0').count();
    let point = whole.len() as i64 - leading as i64 + exponent;
    if is_negative {
        out.push(b'-');
    }
    if (-40..=0).contains(&point) {
        out.extend_from_slice(b"0.");
        out.resize(out.len() + (-point) as usize, b'0');
    }
    let start = out.len();
    out.extend(all().skip(leading).take(count));
    match point {
        -40..=0 => {}
        1..=80 if (point as usize) < count => out.insert(start + point as usize, b'.'),
        1..=80 => out.resize(start + point as usize, b'0'),
        _ => write!(out, "e{}", point - count as i64).ok()?,
    }
    Some(())
}

fn not_finite(word: &[u8], is_negative: bool, out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(match (&word.to_ascii_lowercase()[..], is_negative) {
        (b"nan", _) => b"NaN",
        (b"inf" | b"infinity", false) => b"Infinity",
        (b"inf" | b"infinity", true) => b"-Infinity",
        _ => return None,
    });
    Some(())
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// Takes a number of at most nine digits off the start of `text`.
fn take_number(text: &mut &[u8]) -> Option<u32> {
    let digits;
    (digits, *text) = split_digits(text);
    (1..=9).contains(&digits.len()).then(|| digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0')))
}

fn take_after(mark: u8, text: &mut &[u8]) -> Option<u32> {
    *text = text.strip_prefix(&[mark])?;
    take_number(text)
}

/// Takes hours, and any minutes, seconds and nanoseconds.
fn take_time(text: &mut &[u8]) -> Option<[u32; 4]> {
    let hours = take_number(text)?;
    let minutes = take_after(b':', text).unwrap_or(0);
    let seconds = take_after(b':', text).unwrap_or(0);
    let before = text.len();
    let fraction = take_after(b'.', text).map_or(0, |digits| digits * 10u32.pow(10 - (before - text.len()) as u32));
    Some([hours, minutes, seconds, fraction])
}

/// Reads the whole of `text` as an offset, or as none if it is empty.
fn offset(text: &[u8]) -> Option<Option<FixedOffset>> {
    let (sign, mut rest) = match text {
        [] => return Some(None),
        b"Z" => (1, &b"0"[..]),
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let [hours @ ..24, minutes @ ..60, seconds @ ..60, 0] = take_time(&mut rest)? else { return None };
    FixedOffset::east_opt(sign * (hours * 3600 + minutes * 60 + seconds) as i32).filter(|_| rest.is_empty()).map(Some)
}

pub fn clock_and_offset(mut text: &[u8]) -> Option<(NaiveDateTime, Option<FixedOffset>)> {
    let year = take_number(&mut text)? as i32;
    let day = NaiveDate::from_ymd_opt(year, take_after(b'-', &mut text)?, take_after(b'-', &mut text)?)?;
    text = text.strip_prefix(b" ")?;
    let [hour, minute, second, nanosecond] = take_time(&mut text)?;
    Some((day.and_hms_nano_opt(hour, minute, second, nanosecond)?, offset(text)?))
}

/// Writes a time with its seconds, and with no needless zero after them.
pub fn time(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut rest = text.strip_prefix(b"-").unwrap_or(text);
    let parts @ [hours, minutes, seconds, nanoseconds] = take_time(&mut rest)?;
    let offset = offset(rest)?;
    let sign = if text.starts_with(b"-") && parts != [0; 4] { "-" } else { "" };
    let fraction = format!(".{nanoseconds:09}");
    write!(out, "{sign}{hours:02}:{minutes:02}:{seconds:02}{}", fraction.trim_end_matches('0').trim_end_matches('.'))
        .ok()?;
    offset.map_or(Some(()), |offset| write!(out, "{offset}").ok())
}
