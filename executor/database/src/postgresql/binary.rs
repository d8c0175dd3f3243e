//! Rows in the binary format of `COPY`, which spares the server's one core the parsing.

use chrono::{DateTime, Datelike, Offset, Utc};
use consign_value::Zone;

use crate::schema::Column;
use crate::{instants, rows};

pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = b"\xff\xff";
/// The server counts from the start of 2000.
const EPOCH_SECONDS: i64 = 946_684_800;
const EPOCH_DAYS: i32 = 10_957;

#[derive(Clone, Copy)]
pub enum Format {
    Integer(usize),
    Float,
    Double,
    Numeric,
    Boolean,
    Text,
    Jsonb,
    Bytes,
    Day,
    Time,
    Timestamp,
    Uuid,
}

/// `None` if a column is of another type.
pub fn formats(columns: &[Column]) -> Option<Vec<Format>> {
    let format = |column: &Column| {
        Some(match column.native.split('(').next()? {
            "int2" => Format::Integer(2),
            "int4" => Format::Integer(4),
            "int8" => Format::Integer(8),
            "float4" => Format::Float,
            "float8" => Format::Double,
            "numeric" => Format::Numeric,
            "bool" => Format::Boolean,
            "text" | "varchar" | "bpchar" | "json" => Format::Text,
            "jsonb" => Format::Jsonb,
            "bytea" => Format::Bytes,
            "date" => Format::Day,
            "time" => Format::Time,
            "timestamp" | "timestamptz" => Format::Timestamp,
            "uuid" => Format::Uuid,
            _ => return None,
        })
    };
    columns.iter().map(format).collect()
}

/// Appends a row. `None` if a value has an unusual spelling, which is then left to the server.
#[inline]
pub fn row(row: &[u8], formats: &[Format], out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(&(formats.len() as u16).to_be_bytes());
    let mut ends = memchr::memchr_iter(b'\t', row).chain([row.len() - 1]);
    let mut at = 0;
    let has_escapes = memchr::memchr(b'\\', row).is_some();
    for &format in formats {
        let end = ends.next()?;
        let cell = &row[at..end];
        at = end + 1;
        let start = out.len() + 4;
        out.extend_from_slice(&(-1i32).to_be_bytes());
        if !has_escapes || cell != rows::NULL {
            value(cell, format, has_escapes, out)?;
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }
    Some(())
}

#[inline(always)]
fn value(cell: &[u8], format: Format, has_escapes: bool, out: &mut Vec<u8>) -> Option<()> {
    let text = || str::from_utf8(cell).ok();
    match format {
        Format::Integer(2) => out.extend_from_slice(&i16::try_from(integer(cell)?).ok()?.to_be_bytes()),
        Format::Integer(4) => out.extend_from_slice(&i32::try_from(integer(cell)?).ok()?.to_be_bytes()),
        Format::Integer(_) => out.extend_from_slice(&integer(cell)?.to_be_bytes()),
        Format::Float => {
            out.extend_from_slice(&text()?.parse::<f32>().ok().filter(|it| is_usual((*it).into(), cell))?.to_be_bytes())
        }
        Format::Double => {
            out.extend_from_slice(&text()?.parse::<f64>().ok().filter(|it| is_usual(*it, cell))?.to_be_bytes())
        }
        Format::Numeric => numeric(cell, out)?,
        Format::Boolean => out.push(u8::from(cell == b"t")),
        Format::Text if !has_escapes => out.extend_from_slice(cell),
        Format::Text => out.extend_from_slice(&rows::unescape(cell)?),
        Format::Jsonb => out.extend([1].iter().chain(&*rows::unescape(cell)?)),
        Format::Bytes => out.extend(rows::hex_bytes(cell.strip_prefix(rows::HEX)?)),
        Format::Day => {
            let day = instants::read_day(cell).filter(|day| cell.len() == 10 && day.year() > 0)?;
            out.extend_from_slice(&(day.to_epoch_days() - EPOCH_DAYS).to_be_bytes());
        }
        Format::Time => out.extend_from_slice(&microseconds(&[b"2000-01-01 ", cell].concat())?.to_be_bytes()),
        Format::Timestamp => out.extend_from_slice(&microseconds(cell)?.to_be_bytes()),
        Format::Uuid => uuid(cell, out)?,
    }
    Some(())
}

#[inline(always)]
fn integer(cell: &[u8]) -> Option<i64> {
    let (sign, digits) = cell.strip_prefix(b"-").map_or((1, cell), |digits| (-1, digits));
    let add = |number: i64, digit: &u8| {
        number.checked_mul(10)?.checked_add(sign * i64::from(char::from(*digit).to_digit(10)?))
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

fn uuid(cell: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let cell: &[u8; 36] = cell.try_into().ok()?;
    let mut digits = [0; 32];
    for (hyphens, group) in [0..8, 9..13, 14..18, 19..23, 24..36].into_iter().enumerate() {
        digits[group.start - hyphens..group.end - hyphens].copy_from_slice(&cell[group]);
    }
    // With no early exit, this becomes a few vector instructions.
    let is_hex = digits.iter().fold(true, |is_hex, digit| is_hex & digit.is_ascii_hexdigit());
    out.extend(rows::hex_bytes(&digits));
    (is_hex && [8, 13, 18, 23].iter().all(|&at| cell[at] == b'-')).then_some(())
}

/// The server refuses a number that has become zero or infinite on its way to a float.
fn is_usual(number: f64, text: &[u8]) -> bool {
    number.is_normal() || (number == 0.0 && !text.iter().any(|digit| (b'1'..=b'9').contains(digit)))
}

#[inline(always)]
fn microseconds(text: &[u8]) -> Option<i64> {
    if let Some(moment) = instants::read_timestamp(text) {
        return Some((moment.seconds() - EPOCH_SECONDS) * 1_000_000 + i64::from(moment.nanosecond() / 1000));
    }
    let instant: DateTime<Utc> = instants::read(text, Zone::Fixed(Utc.fix()))?;
    let whole = (instant.timestamp() - EPOCH_SECONDS) * 1_000_000 + i64::from(instant.timestamp_subsec_micros());
    (instant.timestamp_subsec_nanos().is_multiple_of(1000) && !text.starts_with(b"0000")).then_some(whole)
}

/// Writes a decimal in base 10,000, whose digits are counted from the point.
#[inline(always)]
fn numeric(cell: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (sign, digits) = cell.strip_prefix(b"-").map_or((0u16, cell), |digits| (0x4000, digits));
    let (whole, fraction) =
        digits.iter().position(|&byte| byte == b'.').map_or((digits, &[][..]), |at| (&digits[..at], &digits[at + 1..]));
    if whole.is_empty() || digits.len() > 1000 || !whole.iter().chain(fraction).all(u8::is_ascii_digit) {
        return None;
    }
    let [before, after] = [whole, fraction].map(|part| part.len().div_ceil(4) as u16);
    out.extend_from_slice(
        [before + after, before - 1, sign, fraction.len() as u16].map(u16::to_be_bytes).as_flattened(),
    );
    let number = |digits: &[u8]| digits.iter().fold(0u16, |number, digit| number * 10 + u16::from(digit - b'0'));
    whole.rchunks(4).rev().for_each(|digits| out.extend_from_slice(&number(digits).to_be_bytes()));
    for digits in fraction.chunks(4) {
        out.extend_from_slice(&(number(digits) * 10u16.pow(4 - digits.len() as u32)).to_be_bytes());
    }
    Some(())
}
