//! Rows as they travel between a session and the executor, in both directions.
//!
//! A tab stands between cells, and a line feed after each row. `\N` is null. A backslash stands before itself, and in
//! `\t`, `\n` and `\r`. Text is UTF-8. Each type has one spelling:
//!
//! | Type | Spelling |
//! |---|---|
//! | Numbers | `-12`, `1.50`, `1e+20`, `NaN`, `-Infinity` |
//! | Boolean | `t`, `f` |
//! | Binary | `\x` and hex digits |
//! | Day, timestamp | `2024-03-01`, `2024-03-01 08:30:00.5`. One that Consign has no calendar for is the server's text |
//! | Instant | A timestamp and an offset, such as `+08`, `+08:00` or `+08:05:43` |
//! | Time, duration | `08:30:00.5`, `-507:48:27` |
//! | Array | `{1,NULL,"a b"}`; see [`arrays`](crate::arrays) |
//! | Untyped | One of the letters of [`tag`], and then the value in that type's spelling |
//! | Any other | The server's text |
//!
//! A cell that starts with [`MISMATCH`] holds a value that is not of its column's type, and rejects its row.

use std::borrow::Cow;
use std::ops::Range;

use consign_manifest::DataType;

pub const MISMATCH: &[u8] = b"\\!";
pub const NULL: &[u8] = b"\\N";
/// What stands before the hex digits of bytes, as it is escaped.
pub const HEX: &[u8] = b"\\\\x";

/// A value as unescaped text, or null.
pub type Cell<'a> = Option<Cow<'a, [u8]>>;

/// The types that a value of an untyped column can have, by the letter before it.
const TAGS: [(u8, DataType); 8] = [
    (b's', DataType::TEXT),
    (b'i', DataType::LONG),
    (b'n', DataType::Number),
    (b'b', DataType::Boolean),
    (b'x', DataType::Binary),
    (b'd', DataType::Day),
    (b't', DataType::Instant { digits: 9 }),
    (b'j', DataType::Json),
];

pub fn tag(data_type: DataType) -> u8 {
    TAGS.iter().find(|(_, tagged)| *tagged == data_type).map_or(b's', |(letter, _)| *letter)
}

/// The type and the value in a cell of an untyped column.
pub fn untag(cell: &[u8]) -> (DataType, &[u8]) {
    let found = cell.split_first().and_then(|(first, value)| Some((TAGS.iter().find(|it| it.0 == *first)?.1, value)));
    found.unwrap_or((DataType::TEXT, cell))
}

/// Consecutive whole rows.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    text: &'a [u8],
    start: usize,
    ends: &'a [usize],
}

impl<'a> Rows<'a> {
    /// Wraps a text of rows. `ends` says where each row ends.
    pub fn new(text: &'a [u8], ends: &'a [usize]) -> Self {
        Self { text, start: 0, ends }
    }

    pub fn len(self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(self) -> bool {
        self.ends.is_empty()
    }

    pub fn bytes(self) -> &'a [u8] {
        &self.text[self.start..self.ends.last().copied().unwrap_or(self.start)]
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        let start = rows.start.checked_sub(1).map_or(self.start, |before| self.ends[before]);
        Self { text: self.text, start, ends: &self.ends[rows] }
    }

    /// The first rows, as many as a power of two: at least one, and otherwise within both limits.
    pub fn first_power_of_two(self, most_rows: usize, most_bytes: usize) -> Self {
        let mut count = 1 << most_rows.min(self.len()).max(1).ilog2();
        while count > 1 && self.slice(0..count).bytes().len() > most_bytes {
            count /= 2;
        }
        self.slice(0..count)
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len()).map(move |row| self.slice(row..row + 1).bytes())
    }

    /// The text and the ends of all but the rows at these positions, which ascend.
    pub fn without(self, positions: impl Iterator<Item = usize>) -> (Vec<u8>, Vec<usize>) {
        let mut positions = positions.peekable();
        let mut text = Vec::with_capacity(self.bytes().len());
        let mut ends = Vec::with_capacity(self.len());
        for (position, row) in self.iter().enumerate() {
            if positions.next_if_eq(&position).is_none() {
                text.extend_from_slice(row);
                ends.push(text.len());
            }
        }
        (text, ends)
    }

    /// Whether any row has one of these `values`, as they are escaped, in a column that `is_watched`.
    pub fn has_any(self, values: &[&[u8]], is_watched: &[bool]) -> bool {
        let Some(last) = is_watched.iter().rposition(|&is| is) else { return false };
        let has_value = |row: &[u8]| {
            let cells = row[..row.len() - 1].split(|&byte| byte == b'\t');
            cells.zip(&is_watched[..=last]).any(|(cell, &is_watched)| is_watched && values.contains(&cell))
        };
        values.iter().any(|value| memchr::memmem::find(self.bytes(), value).is_some()) && self.iter().any(has_value)
    }
}

#[inline]
pub fn escape(text: &[u8], out: &mut Vec<u8>) {
    // With no early exit, this becomes a few vector instructions.
    if !text.iter().fold(false, |found, &byte| found | (byte < 0x0e) | (byte == b'\\')) {
        return out.extend_from_slice(text);
    }
    for &byte in text {
        match byte {
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\\' => out.extend_from_slice(b"\\\\"),
            _ => out.push(byte),
        }
    }
}

/// Unescapes a cell. `None` for null.
pub fn unescape(cell: &[u8]) -> Cell<'_> {
    if !cell.contains(&b'\\') {
        return Some(cell.into());
    }
    let mut bytes = cell.iter().copied();
    let mut text = Vec::with_capacity(cell.len());
    while let Some(byte) = bytes.next() {
        let escaped = if byte == b'\\' { bytes.next() } else { None };
        text.push(match escaped {
            None => byte,
            Some(b'N') if cell == NULL => return None,
            Some(b'b') => 0x08,
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'v') => 0x0b,
            Some(b'f') => 0x0c,
            Some(b'r') => b'\r',
            Some(other) => other,
        });
    }
    Some(text.into())
}

/// The cells of a row, with or without its line feed.
pub fn cells(row: &[u8]) -> impl Iterator<Item = Cell<'_>> {
    row.strip_suffix(b"\n").unwrap_or(row).split(|&byte| byte == b'\t').map(unescape)
}

/// Writes a float in the fewest digits that give it back.
pub fn write_float<F: Into<f64> + Copy + std::fmt::Display + std::fmt::LowerExp>(number: F, out: &mut Vec<u8>) {
    use std::io::Write;
    match number.into() {
        f64::INFINITY => out.extend_from_slice(b"Infinity"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Infinity"),
        wide if wide == 0.0 || (1e-15..1e15).contains(&wide.abs()) => drop(write!(out, "{number}")),
        _ => drop(write!(out, "{number:e}")),
    }
}

pub fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half & 0xf)];
    out.extend(bytes.iter().flat_map(|&byte| [digit(byte >> 4), digit(byte)]));
}

/// The bytes of hex digits that a session has sent.
pub fn hex_bytes(digits: &[u8]) -> impl ExactSizeIterator<Item = u8> {
    let half = |digit: u8| (digit & 0xf) + 9 * (digit >> 6);
    digits.as_chunks().0.iter().map(move |&[high, low]| half(high) << 4 | half(low))
}

/// The bytes of a binary value that has been unescaped.
pub fn read_hex(value: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = value.strip_prefix(b"\\x")?.as_chunks::<2>() else { return None };
    let half = |digit: u8| char::from(digit).to_digit(16).map(|half| half as u8);
    pairs.iter().map(|&[high, low]| Some(half(high)? << 4 | half(low)?)).collect()
}

/// The double that gives the same number back, if there is one.
pub fn exact_double(text: &str) -> Option<f64> {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default().replace(|c: char| !c.is_ascii_digit(), "");
        mantissa.trim_matches('0').to_owned()
    };
    text.parse::<f64>().ok().filter(|number| !number.is_nan() && digits(&format!("{number:e}")) == digits(text))
}

#[test]
fn every_byte_survives_a_row() {
    let texts = [Vec::from_iter(0..=255), b"\\N".into(), Vec::new()];
    let mut row = Vec::new();
    for text in &texts {
        escape(text, &mut row);
        row.push(b'\t');
    }
    row.extend_from_slice(b"\\N\n");
    assert!(cells(&row).map(|cell| cell.map(Vec::from)).eq(texts.map(Some).into_iter().chain([None])));
}
