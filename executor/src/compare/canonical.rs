//! One spelling for each value of a type. A canonical row is such cells, laid out as the [`rows`] of a database.

use std::collections::BTreeMap;

use chrono::FixedOffset;
use consign_database::rows;
use consign_manifest::DataType;
use consign_value::canonical::{clock_and_offset, number, time};
use consign_value::{Moment, Zone};
use serde_json::value::RawValue;

/// JSON that is nested deeper is compared as text.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub struct Speller {
    pub zone: Zone,
    /// The offset of an instant that names none.
    pub offset: FixedOffset,
}

impl Speller {
    /// Appends a cell in its one spelling. A cell that is not of the type stays as it is, and so equals only itself.
    #[inline]
    pub fn write(&self, cell: &[u8], data_type: DataType, out: &mut Vec<u8>) {
        let written = match data_type {
            _ if cell == rows::NULL => None,
            DataType::Integer { .. } | DataType::Decimal { .. } | DataType::Number => number(cell, out),
            DataType::Float => fast_float2::parse::<f32, _>(cell).ok().and_then(|it| float(it, out)),
            DataType::Double => fast_float2::parse::<f64, _>(cell).ok().and_then(|it| float(it, out)),
            DataType::Boolean => boolean(cell).map(|it| out.extend_from_slice(if it { b"true" } else { b"false" })),
            DataType::Timestamp { .. } => self.timestamp(cell, false, out),
            DataType::Instant { .. } => self.timestamp(cell, true, out),
            DataType::Time { .. } | DataType::Duration { .. } => time(cell, out),
            DataType::Json => rows::unescape(cell).and_then(|text| json(str::from_utf8(&text).ok()?, out)),
            DataType::Untyped => untyped(cell, out),
            // A server may escape more characters than it must.
            _ if cell.contains(&b'\\') => rows::unescape(cell).map(|text| rows::escape(&text, out)),
            _ => None,
        };
        if written.is_none() {
            out.extend_from_slice(cell);
        }
    }

    fn timestamp(&self, text: &[u8], is_instant: bool, out: &mut Vec<u8>) -> Option<()> {
        if text.len() == "2024-03-01 08:30:00".len() && !is_instant {
            return None;
        }
        let (clock, offset) = clock_and_offset(text)?;
        let utc = || clock.checked_sub_offset(offset.unwrap_or(self.offset));
        let moment = match offset {
            _ if is_instant => Moment::from_clock(utc()?)?,
            Some(_) => Moment::of_instant(utc()?.and_utc(), self.zone)?,
            None => Moment::from_clock(clock)?,
        };
        out.extend_from_slice(moment.write_in_full(&mut [0; 29]));
        if is_instant {
            out.push(b'Z');
        }
        Some(())
    }
}

/// Ends a row whose cells each end in a tab.
pub fn end_row(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

/// The cells of a canonical row without its line feed, still escaped.
pub fn cells(row: &[u8]) -> impl Iterator<Item = &[u8]> {
    row.split(|&byte| byte == b'\t')
}

/// The rows of a text, each without its line feed.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

fn boolean(text: &[u8]) -> Option<bool> {
    match text {
        b"t" | b"f" => Some(text == b"t"),
        _ => consign_value::parse_boolean(text),
    }
}

fn float(value: impl zmij::Float, out: &mut Vec<u8>) -> Option<()> {
    number(zmij::Buffer::new().format(value).as_bytes(), out)
}

/// A column with no type holds numbers, bytes and texts. It holds a boolean as a number, and a date as a text.
fn untyped(cell: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match rows::untag(cell) {
        (DataType::Boolean, value) => out.push(b'0' + u8::from(value == b"t")),
        (DataType::Integer { .. } | DataType::Number, value) => number(value, out)?,
        (_, value) => out.extend_from_slice(value),
    }
    Some(())
}

/// Appends JSON as a cell: with sorted keys, no spaces, and one spelling for each number and string.
pub fn json(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let mut plain = Vec::with_capacity(text.len());
    json_value(serde_json::from_str(text).ok()?, 0, &mut plain)?;
    rows::escape(&plain, out);
    Some(())
}

fn json_value(value: &RawValue, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let text = value.get();
    match text.as_bytes().first()? {
        b'{' if depth < MAX_DEPTH => {
            out.push(b'{');
            for (position, (key, member)) in
                serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()?.iter().enumerate()
            {
                out.extend_from_slice(if position > 0 { b"," } else { b"" });
                serde_json::to_writer(&mut *out, key).ok()?;
                out.push(b':');
                json_value(member, depth + 1, out)?;
            }
            out.push(b'}');
        }
        b'[' if depth < MAX_DEPTH => {
            out.push(b'[');
            for (position, item) in serde_json::from_str::<Vec<&RawValue>>(text).ok()?.iter().enumerate() {
                out.extend_from_slice(if position > 0 { b"," } else { b"" });
                json_value(item, depth + 1, out)?;
            }
            out.push(b']');
        }
        b'"' if text.contains('\\') => serde_json::to_writer(out, &serde_json::from_str::<String>(text).ok()?).ok()?,
        b'-' | b'0'..=b'9' => number(text.as_bytes(), out)?,
        _ => out.extend_from_slice(text.as_bytes()),
    }
    Some(())
}

#[test]
fn equal_values_get_one_spelling_and_others_keep_theirs() {
    let speller = Speller { zone: Zone::default(), offset: FixedOffset::east_opt(3600).unwrap() };
    let instant = DataType::Instant { digits: 6 };
    let cases: [(DataType, &[&str], &str); 12] = [
        (DataType::Number, &["1.50", "+01.5", "15e-1", ".15E+1"], "1.5"),
        (DataType::Number, &["100", "1e2", "100.00"], "100"),
        (DataType::Number, &["-0.0", "0e9"], "0"),
        (DataType::Number, &["-0.0012", "-12e-4"], "-0.0012"),
        (DataType::Number, &["1.5e300", "150e298"], "15e299"),
        (DataType::Number, &["1x"], "1x"),
        (DataType::Float, &["0.1", "0.10000000149"], "0.1"),
        (DataType::Double, &["-inf", "-Infinity"], "-Infinity"),
        (instant, &["2024-03-01 08:00:00.50+08", "2024-03-01 01:00:00.5"], "2024-03-01 00:00:00.500Z"),
        (DataType::Timestamp { digits: 6 }, &["2024-03-01 08:00:00.0", "2024-03-01 08:00:00"], "2024-03-01 08:00:00"),
        (DataType::Duration { digits: 6 }, &["-8:30", "-08:30:00.000"], "-08:30:00"),
        (DataType::Json, &[r#"{"b": [1.0, "\\u0041"], "a": null}"#], r#"{"a":null,"b":[1,"A"]}"#),
    ];
    for (data_type, spellings, canonical) in cases {
        for spelling in spellings {
            let mut out = Vec::new();
            speller.write(spelling.as_bytes(), data_type, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), canonical, "{spelling}");
        }
    }
}
