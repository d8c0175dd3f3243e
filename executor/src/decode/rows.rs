//! Reads the rows that a database sends.

use consign_manifest::names::Names;
use std::borrow::Cow;
use std::sync::LazyLock;

use chrono::FixedOffset;
use consign_database::{arrays, rows};
use consign_manifest::{Counts, DataType, TypedColumn};
use consign_value::{Moment, Zone, is_double, is_plain_long, parse_boolean, parse_long};
use memchr::memmem::Finder;
use regex::bytes::Regex;

use super::Context;
use crate::convert::{Batch, BatchBuilder, Binding, Key, Reject};
use crate::error::{Error, Result};
use crate::notice::Notice;
use crate::scan::{Hits, Needles};
use crate::value::{Arena, Rejection, Value, json};

pub struct RowReader<'a> {
    binding: Binding<'a>,
    columns: &'a [TypedColumn],
    zone: Zone,
    /// The output takes JSON as it is, and not as a string.
    nests_json: bool,
    has_untyped: bool,
    needles: Needles,
}

impl<'a> RowReader<'a> {
    pub fn new(context: Context<'a>, columns: &'a [TypedColumn], zone: Zone, nests_json: bool) -> Result<Self> {
        let names = Names::new(&context.conversion.field_names);
        let binding = context.conversion.bind(context.facts, None, |key| match key {
            Key::Index(index) => Ok(index),
            Key::Name(name) => {
                names.position(name).map_err(|problem| Error::invalid(format!("{} {problem}", context.label)))
            }
        })?;
        let has_untyped = columns.iter().any(|column| column.data_type == DataType::Untyped);
        Ok(Self {
            binding,
            columns,
            zone,
            nests_json,
            has_untyped,
            needles: Needles::new([Some(b'\\'), None, None, None]),
        })
    }

    /// Converts a text of whole rows.
    pub fn convert(&self, text: &[u8]) -> Batch {
        let arena = self.binding.arena();
        let is_utf_8 = simdutf8::basic::from_utf8(text).is_ok();
        let mut batch = BatchBuilder::new(&self.binding, &arena);
        let mut hits = Hits::new(&self.needles, text);
        let mut fields = Vec::new();
        let mut start = 0;
        let mut number = 0;
        while start < text.len() {
            fields.clear();
            let mut cell = start;
            let mut at = start;
            let mut is_escaped = false;
            let mut mismatch = None;
            let end = loop {
                let hit = hits.next(at);
                at = hit + 1;
                match text.get(hit) {
                    Some(b'\\') => is_escaped = true,
                    ending @ (Some(b'\t' | b'\n') | None) => {
                        let data_type = self.columns.get(fields.len()).map_or(DataType::Other, |it| it.data_type);
                        if is_escaped && text[cell..hit].starts_with(rows::MISMATCH) {
                            mismatch = self.mismatch(fields.len(), &text[cell + rows::MISMATCH.len()..hit]);
                        }
                        fields.push(self.value(&text[cell..hit], is_escaped, data_type, &arena));
                        if ending != Some(&b'\t') {
                            break hit;
                        }
                        cell = at;
                        is_escaped = false;
                    }
                    Some(_) => {}
                }
            };
            let row = &text[start..end];
            let outcome = match mismatch {
                Some(rejection) => Err(rejection),
                None if is_utf_8 || str::from_utf8(row).is_ok() => batch.add(&fields),
                None => Err("the server sent text that is not UTF-8".into()),
            };
            batch.count_record(outcome, || number, |out| self.write_record(row, out));
            start = end + 1;
            number += 1;
        }
        batch.finish()
    }

    /// Writes a row for a rejects file, without the marks that only Consign understands.
    fn write_record(&self, row: &[u8], out: &mut Vec<u8>) {
        static MISMATCH: LazyLock<Finder> = LazyLock::new(|| Finder::new(rows::MISMATCH));
        if !self.has_untyped && MISMATCH.find(row).is_none() {
            return out.extend_from_slice(row);
        }
        for (cell, column) in row.split(|&byte| byte == b'\t').zip(self.columns) {
            let is_tagged = column.data_type == DataType::Untyped && cell != rows::NULL;
            out.extend_from_slice(if is_tagged {
                rows::untag(cell).1
            } else {
                cell.strip_prefix(rows::MISMATCH).unwrap_or(cell)
            });
            out.push(b'\t');
        }
        out.pop();
    }

    /// Converts a record of a rejects file. A person has edited it, so no value is taken on trust.
    pub fn convert_edited(&self, record: &str) -> Batch {
        let cells: Vec<_> = record.split('\t').collect();
        if cells.len() != self.columns.len() || record.contains('\n') {
            let rejection =
                format!("it must be one line of {} values, with a tab between them", self.columns.len()).into();
            let rejects = vec![Reject { line: 0, rejection, record: record.into(), written_before: 0 }];
            return Batch { rejects, counts: Counts { read: 1, rejected: 1, ..Counts::default() }, ..Batch::default() };
        }
        let checked = |(cell, column): (&&str, &TypedColumn)| match edited_cell(cell, column.data_type) {
            Some(cell) => cell.into_bytes(),
            None => [rows::MISMATCH, cell.as_bytes()].concat(),
        };
        let mut row = cells.iter().zip(self.columns).map(checked).collect::<Vec<_>>().join(&b'\t');
        row.push(b'\n');
        self.convert(&row)
    }

    #[cold]
    fn mismatch(&self, position: usize, value: &[u8]) -> Option<Rejection> {
        let TypedColumn { name, native, .. } = self.columns.get(position)?;
        Some(Rejection::at(
            name,
            format_args!("{} is not of the column's declared type, {native}", Value::Text(value).excerpt()),
        ))
    }

    #[inline(always)]
    fn value<'t>(&self, cell: &'t [u8], is_escaped: bool, data_type: DataType, arena: &'t Arena) -> Value<'t> {
        if let (DataType::Binary, Some(digits)) = (data_type, cell.strip_prefix(rows::HEX)) {
            return Value::Bytes(arena.alloc_slice_fill_iter(rows::hex_bytes(digits)));
        }
        let text = if is_escaped {
            match rows::unescape(cell) {
                None => return Value::Null,
                Some(Cow::Borrowed(text)) => text,
                Some(Cow::Owned(text)) => arena.alloc_slice_copy(&text),
            }
        } else {
            cell
        };
        let (data_type, text) = if data_type == DataType::Untyped { rows::untag(text) } else { (data_type, text) };
        match data_type {
            DataType::Integer { .. } => Value::Long(text),
            DataType::Decimal { .. } | DataType::Number | DataType::Float | DataType::Double => Value::Double(text),
            DataType::Boolean => Value::Boolean(matches!(text, b"t" | b"1")),
            DataType::Day | DataType::Timestamp { .. } | DataType::Instant { .. } => match self.moment(text) {
                Some(day) if data_type == DataType::Day => Value::Day(day),
                Some(moment) => Value::Date(moment),
                None => unparsed_date(text, arena),
            },
            DataType::Time { .. } | DataType::Duration { .. } => Value::Text(time(text, arena)),
            DataType::Binary => {
                let bytes = rows::read_hex(text);
                Value::Bytes(bytes.map_or(text, |bytes| arena.alloc_slice_copy(&bytes)))
            }
            DataType::Json if self.nests_json => Value::Json(json::on_one_line(text, arena)),
            DataType::Array(item) if self.nests_json => {
                let list = arrays::to_json(&String::from_utf8_lossy(text), item);
                list.map_or(Value::Text(text), |list| {
                    Value::Json(json::on_one_line(arena.alloc_slice_copy(list.as_bytes()), arena))
                })
            }
            _ => Value::Text(text),
        }
    }

    /// Parses `2024-01-02`, and perhaps ` 03:04:05`, `.678` and an offset such as `+08` or `+08:05:43`.
    #[inline(always)]
    fn moment(&self, text: &[u8]) -> Option<Moment> {
        let pair = |text: &[u8], at: usize| u16::from(text[at] & 0xf) * 10 + u16::from(text[at + 1] & 0xf);
        let date = text.first_chunk::<10>().filter(|date| date[4] == b'-')?;
        let [year, month, day] = [pair(date, 0) * 100 + pair(date, 2), pair(date, 5), pair(date, 8)];
        let Some((time, rest)) = text[10..].split_first_chunk::<9>() else {
            return Moment::new([year, month, day, 0, 0, 0], 0).filter(|_| text.len() == 10);
        };
        let fields = [year, month, day, pair(time, 1), pair(time, 4), pair(time, 7)];
        let rest = rest.strip_prefix(b".").unwrap_or(rest);
        let (fraction, offset) = rest.split_at(rest.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count());
        let nanosecond = fraction.iter().fold(0, |number, digit| number * 10 + u32::from(digit & 0xf));
        let moment = Moment::new(fields, nanosecond * 10u32.pow(9 - fraction.len() as u32))?;
        let (sign, offset) = match offset {
            [] => return Some(moment),
            [sign @ (b'+' | b'-'), offset @ ..] if !offset.ends_with(b"BC") && offset.len() % 3 == 2 => (sign, offset),
            _ => return None,
        };
        let seconds: i32 =
            offset.chunks(3).zip([3600, 60, 1]).map(|(part, unit)| i32::from(pair(part, 0)) * unit).sum();
        match FixedOffset::east_opt(if *sign == b'-' { -seconds } else { seconds })? {
            offset if self.zone == Zone::Fixed(offset) => Some(moment),
            offset => Moment::of_instant(moment.clock().checked_sub_offset(offset)?.and_utc(), self.zone),
        }
    }
}

/// The spelling that a server would have sent. `None` if the cell is not a value of the type.
fn edited_cell(cell: &str, data_type: DataType) -> Option<String> {
    static DATE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^(-?infinity|\d{4,}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,9})?([+-]\d\d(:\d\d){0,2})?)?( BC)?)$";
        Regex::new(&format!("(?-u){pattern}")).expect("the pattern is fixed")
    });
    let Some(text) = rows::unescape(cell.as_bytes()) else { return Some(cell.into()) };
    let is_valid = match data_type {
        DataType::Integer { .. } => return parse_long(&text),
        DataType::Boolean => {
            return parse_boolean(&text)
                .or((cell == "t" || cell == "f").then_some(cell == "t"))
                .map(|it| if it { "t" } else { "f" }.into());
        }
        DataType::Untyped => {
            let own_type = if is_plain_long(&text) {
                DataType::LONG
            } else if cell.contains('.') && cell.parse::<f64>().is_ok_and(|it| it.to_string() == cell) {
                DataType::Number
            } else if rows::read_hex(&text).is_some() {
                DataType::Binary
            } else {
                DataType::TEXT
            };
            return Some(format!("{}{cell}", char::from(rows::tag(own_type))));
        }
        DataType::Decimal { .. } | DataType::Number | DataType::Float | DataType::Double => is_double(&text),
        DataType::Day => DATE.is_match(&text) && !cell.contains(':'),
        DataType::Timestamp { .. } | DataType::Instant { .. } => DATE.is_match(&text),
        DataType::Binary => rows::read_hex(&text).is_some(),
        DataType::Json => serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok(),
        _ => true,
    };
    is_valid.then(|| cell.into())
}

/// Handles a date that cannot be parsed. One of nothing but zeros is null, and any other stays the server's text.
#[cold]
fn unparsed_date<'t>(text: &'t [u8], arena: &Arena) -> Value<'t> {
    if !text.starts_with(b"0000-00-00") || text.iter().take(19).any(|byte| (b'1'..=b'9').contains(byte)) {
        return Value::Text(text);
    }
    arena.notice(Notice::ZeroDate, || Value::Text(text).excerpt());
    Value::Null
}

/// Pads a time's fraction to three, six or nine digits, as dates have.
fn time<'t>(text: &'t [u8], arena: &'t Arena) -> &'t [u8] {
    let Some(point) = text.iter().position(|&byte| byte == b'.') else { return text };
    let digits = text[point + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (fraction, offset) = text[point + 1..].split_at(digits);
    let mut fraction = fraction.to_vec();
    fraction.resize(if digits > 6 { 9 } else { 6 }, b'0');
    arena.alloc_slice_copy(&[&text[..=point], fraction.strip_suffix(b"000").unwrap_or(&fraction), offset].concat())
}
