//! Rows as `COPY` and `LOAD DATA` both read them: tabs between cells, a line feed after each row, `\N` for null, and a
//! backslash before a tab, a line break or itself. Bytes are hex digits.

use std::borrow::Cow;

pub const NULL: &[u8] = b"\\N";
/// What stands before the hex digits of bytes, as it is escaped.
pub const HEX: &[u8] = b"\\\\x";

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

/// `None` for null.
pub fn unescape(cell: &[u8]) -> Option<Cow<'_, [u8]>> {
    if !cell.contains(&b'\\') {
        return Some(cell.into());
    }
    let (mut bytes, mut text) = (cell.iter().copied(), Vec::with_capacity(cell.len()));
    while let Some(byte) = bytes.next() {
        text.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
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
pub fn cells(row: &[u8]) -> impl Iterator<Item = Option<Cow<'_, [u8]>>> {
    row.strip_suffix(b"\n").unwrap_or(row).split(|&byte| byte == b'\t').map(unescape)
}

pub fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half & 0xf)];
    out.extend(bytes.iter().flat_map(|&byte| [digit(byte >> 4), digit(byte)]));
}

pub fn read_hex(digits: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_chunks::<2>() else { return None };
    let half = |digit: u8| char::from(digit).to_digit(16).map(|half| half as u8);
    pairs.iter().map(|&[high, low]| Some(half(high)? << 4 | half(low)?)).collect()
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
