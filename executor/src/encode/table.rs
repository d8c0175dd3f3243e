//! Writes the rows of a table for its session. Any value that a server would silently change is rejected here.

use std::io::Write;
use std::sync::LazyLock;

use consign_database::{Column, Target, arrays, rows};
use consign_manifest::{DataType, InputFormat, Manifest, Outgoing};
use consign_value::{Decimal, Zone};
use regex::bytes::Regex;

use super::fit::{self, Fitted, Fitter, OUT_OF_RANGE};
use crate::error::{Error, Result};
use crate::value::{Arena, Rejection, Value, is_shortened};

/// Matches the dates beyond the years 1 to 9999, as servers that have them write them.
static FAR_DATE: LazyLock<Regex> = LazyLock::new(|| pattern(r"-?infinity|\d{5,}-[-+:. \d]+|\d{4}-[-+:. \d]+ BC"));
static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r"-?\d{1,3}:\d\d?(?::\d\d?(?:\.(\d+))?)?([-+][\d:]+|Z)?"));

fn pattern(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u)^(?:{pattern})$")).expect("the patterns are fixed")
}

pub struct RowWriter {
    /// The table's columns, each with the type of its incoming values if those must be rewritten first.
    columns: Vec<(Column, Option<DataType>)>,
    left_out: Vec<usize>,
    fitter: Fitter,
    zone: Zone,
}

impl RowWriter {
    /// A writer for `target`. `records` is empty if the records' columns are not known.
    pub fn new(target: &Target, records: &[Outgoing], manifest: &Manifest) -> Result<Self> {
        let reads_json = manifest.records().is_some_and(|records| matches!(records.input, Some(InputFormat::Json(_))));
        let records: Vec<_> = records.iter().enumerate().filter(|(at, _)| !target.left_out.contains(at)).collect();
        let column = |(position, column): (usize, &Column)| {
            let mut column = column.clone();
            column.accepts.null |= target.defaulted[position];
            let given = records
                .get(position)
                .map(|(_, it)| it.data_type)
                .filter(|&given| needs_rewriting(given, column.data_type));
            let given = given.or((reads_json && column.data_type == DataType::Json).then_some(DataType::Json));
            (column, given)
        };
        let output = &manifest.records().ok_or_else(|| Error::bad_manifest("a table takes records"))?.output;
        let fitter = Fitter::for_output(output, manifest.zone)?;
        Ok(Self {
            columns: target.columns.iter().enumerate().map(column).collect(),
            left_out: target.left_out.clone(),
            fitter: if target.keeps_fractions { fitter.keeping_microseconds() } else { fitter },
            zone: manifest.zone,
        })
    }

    #[inline]
    pub fn write<'a>(
        &self,
        row: &[Value<'a>],
        arena: &'a Arena,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), Rejection> {
        fit::width(row, self.columns.len() + self.left_out.len())?;
        let row = if self.left_out.is_empty() { row } else { self.kept(row, arena) };
        for (value, (column, given)) in row.iter().zip(&self.columns) {
            let start = out.len();
            let mut outcome = match given {
                None => self.cell(value, column, arena, out),
                Some(given) => rewrite(value, *given, column.data_type, arena)
                    .and_then(|value| self.cell(&value, column, arena, out)),
            };
            if outcome.is_ok() && column.accepts.check.is_some() {
                outcome = let_engine_check(column, out, start);
            }
            outcome.map_err(|problem| fit::mismatch(value, &column.name, &column.native, problem))?;
            out.push(b'\t');
        }
        out.pop();
        Ok(())
    }

    #[cold]
    fn kept<'a>(&self, row: &[Value<'a>], arena: &'a Arena) -> &'a [Value<'a>] {
        let mut kept = (0..row.len()).filter(|at| !self.left_out.contains(at));
        arena.alloc_slice_fill_with(self.columns.len(), |_| kept.next().map_or(Value::Null, |at| row[at]))
    }

    #[inline(always)]
    fn cell<'a>(&self, value: &Value<'a>, column: &Column, arena: &'a Arena, out: &mut Vec<u8>) -> Fitted<()> {
        let accepts = &column.accepts;
        match (column.data_type, value) {
            (_, Value::Null) => null(column, out)?,
            (DataType::Text { length }, _) => {
                let mut text = fit::text(value, length.filter(|_| !accepts.padding), arena)?;
                if accepts.padding {
                    let spaces = text.iter().rev().take_while(|&&byte| byte == b' ').count();
                    text = fit::text(&Value::Text(&text[..text.len() - spaces]), length, arena)?;
                }
                write_text(text, column, out)?;
            }
            (DataType::Binary, _) => write_bytes(fit::bytes(value, arena), out),
            (DataType::Untyped, _) => self.untyped(value, column, arena, out)?,
            (_, Value::Text([])) if !accepts.empty => null(column, out)?,
            (DataType::Integer { .. }, _) => {
                let number = fit::integer(value, column.data_type.bounds().unwrap_or((0, 0)), arena)?;
                match i64::try_from(number) {
                    Ok(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
                    Err(_) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
                }
            }
            (DataType::Decimal { .. } | DataType::Number | DataType::Float | DataType::Double, _) => {
                number(value, column, arena, out)?
            }
            (DataType::Boolean, _) => out.push(if self.fitter.boolean(value)? { b't' } else { b'f' }),
            (DataType::Day | DataType::Timestamp { .. } | DataType::Instant { .. }, _) => {
                match (self.date(value, column.data_type, arena, out), value) {
                    (Err(_), Value::Text(text)) if accepts.infinity && FAR_DATE.is_match(text) => {
                        out.extend_from_slice(text)
                    }
                    (written, _) => written?,
                }
            }
            (DataType::Time { digits } | DataType::Duration { digits }, _) => {
                out.extend_from_slice(self.time(value, digits, accepts.offset, arena)?)
            }
            (DataType::Array(item), _) => {
                let text = fit::text(value, None, arena)?;
                let array = str::from_utf8(text)
                    .ok()
                    .filter(|text| text.starts_with('['))
                    .and_then(|list| arrays::from_json(list, item));
                write_text(array.as_ref().map_or(text, String::as_bytes), column, out)?;
            }
            (DataType::Money { scale }, _) if let Ok(number) = fit::number(value) => {
                fit::decimal(number, 19, scale.into(), arena)?.write(scale.into(), out)
            }
            (DataType::Bits { .. }, Value::Boolean(bit)) => out.push(b'0' + u8::from(*bit)),
            (DataType::Json | DataType::Other | DataType::Bits { .. } | DataType::Money { .. }, _) => {
                write_text(fit::text(value, None, arena)?, column, out)?
            }
        }
        Ok(())
    }

    fn untyped(&self, value: &Value, column: &Column, arena: &Arena, out: &mut Vec<u8>) -> Fitted<()> {
        let data_type = match value {
            Value::Long(_) => DataType::LONG,
            Value::Double(_) => DataType::Number,
            Value::Boolean(_) => DataType::Boolean,
            Value::Date(_) => DataType::Instant { digits: 9 },
            Value::Day(_) => DataType::Day,
            Value::Json(_) => DataType::Json,
            Value::Bytes(_) => DataType::Binary,
            Value::Text(_) | Value::Null => DataType::TEXT,
        };
        out.push(rows::tag(data_type));
        match *value {
            Value::Boolean(value) => out.push(if value { b't' } else { b'f' }),
            Value::Date(_) | Value::Day(_) => self.date(value, data_type, arena, out)?,
            Value::Bytes(bytes) => write_bytes(bytes, out),
            Value::Text(text) | Value::Long(text) | Value::Double(text) | Value::Json(text) => {
                write_text(text, column, out)?
            }
            Value::Null => {}
        }
        Ok(())
    }

    #[inline]
    fn date(&self, value: &Value, data_type: DataType, arena: &Arena, out: &mut Vec<u8>) -> Fitted<()> {
        let mut text = [0; 29];
        match data_type {
            DataType::Timestamp { digits } => {
                out.extend_from_slice(self.fitter.local_time(value, digits, arena)?.write_in_full(&mut text))
            }
            DataType::Instant { digits } => {
                let (moment, offset) = self.fitter.moment(value, digits, arena)?.with_offset(self.zone);
                out.extend_from_slice(moment.write_in_full(&mut text));
                write!(out, "{offset}").ok();
            }
            _ => out.extend_from_slice(&self.fitter.day(value, arena)?.write_in_full(&mut text)[..10]),
        }
        Ok(())
    }

    fn time<'a>(&self, value: &Value<'a>, digits: u8, takes_offset: bool, arena: &'a Arena) -> Fitted<&'a [u8]> {
        let text = fit::text(&fit::trimmed(value), None, arena)?;
        // A time that was read without a date is on 1970-01-01.
        let text = if let Value::Date(_) = value { text.strip_prefix(b"1970-01-01 ").unwrap_or(text) } else { text };
        let parts = TIME.captures(text).filter(|parts| parts.get(2).is_none() || takes_offset);
        let fraction = parts.ok_or("is not a time alone, which {} needs")?.get(1);
        let Some(fraction) = fraction.filter(|fraction| fraction.len() > digits.into()) else { return Ok(text) };
        let (kept, cut) = fraction.as_bytes().split_at(digits.into());
        if cut.iter().any(|&digit| digit != b'0') {
            self.fitter.cut_fraction(value, digits, arena)?;
        }
        let kept_end = if kept.is_empty() { fraction.start() - 1 } else { fraction.start() + kept.len() };
        Ok(arena.alloc_slice_copy(&[&text[..kept_end], &text[fraction.end()..]].concat()))
    }
}

#[inline(always)]
fn null(column: &Column, out: &mut Vec<u8>) -> Fitted<()> {
    out.extend_from_slice(rows::NULL);
    if column.accepts.null { Ok(()) } else { Err("is not allowed in this column, which needs a value of {}") }
}

#[inline(always)]
fn write_text(text: &[u8], column: &Column, out: &mut Vec<u8>) -> Fitted<()> {
    if !column.accepts.nul_character && text.contains(&0) {
        return Err("has a NUL character, which {} cannot hold");
    }
    rows::escape(text, out);
    Ok(())
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(rows::HEX);
    rows::write_hex(bytes, out);
}

#[inline(always)]
fn number(value: &Value, column: &Column, arena: &Arena, out: &mut Vec<u8>) -> Fitted<()> {
    let text = fit::number(value)?;
    match column.data_type {
        _ if !fit::is_finite(text) && !column.accepts.infinity => return Err(OUT_OF_RANGE),
        DataType::Decimal { scale: 0, .. } if matches!(value, Value::Text(_)) && is_shortened(text, arena) => {
            return Err(&fit::MAY_HAVE_LOST_DIGITS);
        }
        DataType::Decimal { precision, scale }
            if !Decimal::fits_plainly(text, precision, scale) && fit::is_finite(text) =>
        {
            fit::decimal(text, precision, scale, arena)?.write(scale, out);
            return Ok(());
        }
        DataType::Float => drop(fit::float(value, arena)?),
        DataType::Double => drop(fit::double(value, arena)?),
        _ => {}
    }
    out.extend_from_slice(text);
    Ok(())
}

/// Has the engine check the cell that starts at `start` of `out`, and perhaps rewrite it.
#[inline(never)]
fn let_engine_check(column: &Column, out: &mut Vec<u8>, start: usize) -> Fitted<()> {
    let (Some(check), Some(cell)) = (&column.accepts.check, rows::unescape(&out[start..])) else { return Ok(()) };
    if let Some(spelling) = check(simdutf8::basic::from_utf8(&cell).unwrap_or_default())? {
        out.truncate(start);
        rows::escape(spelling.as_bytes(), out);
    }
    Ok(())
}

/// Whether the text of a value of one type would mean something else, or nothing, in the other.
fn needs_rewriting(given: DataType, wanted: DataType) -> bool {
    use DataType::{Array, Bits, Boolean, Decimal, Double, Float, Integer, Json, Money, Number};
    matches!(
        (given, wanted),
        (Bits { .. }, Integer { .. } | Boolean)
            | (Integer { unsigned: true, .. }, Bits { .. })
            | (Money { .. }, Decimal { .. } | Number | Double | Float | Integer { .. })
            | (Array(_), Json)
    )
}

fn rewrite<'a>(value: &Value<'a>, given: DataType, wanted: DataType, arena: &'a Arena) -> Fitted<Value<'a>> {
    let Some(text) = value.text() else { return Ok(Value::Null) };
    let kept = |text: String| &*arena.alloc_slice_copy(text.as_bytes());
    Ok(match (given, wanted) {
        (DataType::Bits { .. }, _) => Value::long(u64::from_str_radix(&text, 2).map_err(|_| OUT_OF_RANGE)?, arena),
        (DataType::Integer { bits, .. }, DataType::Bits { length }) => {
            let number: u64 = text.parse().map_err(|_| OUT_OF_RANGE)?;
            Value::Text(kept(format!("{number:0width$b}", width = length.unwrap_or(bits.into()) as usize)))
        }
        (DataType::Money { scale }, _) => {
            let digits: String = text.chars().filter(char::is_ascii_digit).collect();
            Value::Double(kept(format!("{}{digits}e-{scale}", if text.contains(['-', '(']) { "-" } else { "" })))
        }
        // A string in a JSON input stays a string, unless it holds a whole document.
        (DataType::Json, _) if matches!(value, Value::Text(_)) && !text.trim_start().starts_with(['{', '[']) => {
            Value::Json(kept(serde_json::Value::from(text).to_string()))
        }
        (DataType::Array(item), _) => arrays::to_json(&text, item).map_or(*value, |list| Value::Json(kept(list))),
        _ => *value,
    })
}
