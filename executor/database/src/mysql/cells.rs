//! Turns the values of the binary protocol into the text that the server would have sent.

use std::io::Write;

use chrono::{DateTime, FixedOffset};
use consign_manifest::DataType;
use mysql_common::constants::ColumnType;
use mysql_common::packets::Column;
use mysql_common::value::Value;

use super::protocol::{Sent, binary_row};
use crate::rows;

pub struct RowWriter {
    forms: Vec<Form>,
    /// The session's offset from UTC, as it is written after an instant.
    offset: String,
}

#[derive(Clone, Copy)]
enum Form {
    Bits,
    /// An instant, as the seconds since 1970.
    Epoch,
    /// A `float(7,2)`, with its decimals.
    Fixed(usize),
    Of(DataType),
}

impl RowWriter {
    /// `described` are the columns of the job's query. The query that is run may have turned some into numbers.
    pub fn new(described: &[Column], sent: &[Column], offset: FixedOffset) -> Self {
        let form = |(column, sent): (&Column, &Column)| {
            let data_type = super::types::typed(column).data_type;
            match (sent.column_type(), column.decimals(), data_type) {
                (_, _, DataType::Boolean) => Form::Of(data_type),
                (ColumnType::MYSQL_TYPE_BIT, ..) => Form::Bits,
                (own, _, DataType::Instant { .. }) if own.is_numeric_type() => Form::Epoch,
                (ColumnType::MYSQL_TYPE_FLOAT | ColumnType::MYSQL_TYPE_DOUBLE, decimals @ ..31, _) => {
                    Form::Fixed(decimals.into())
                }
                _ => Form::Of(data_type),
            }
        };
        Self { forms: described.iter().zip(sent).map(form).collect(), offset: offset.to_string() }
    }

    /// Appends a row. `None` if it is damaged.
    #[inline]
    pub fn write(&self, columns: &[Column], row: &[u8], out: &mut Vec<u8>) -> Option<()> {
        if columns.len() != self.forms.len() {
            return None;
        }
        binary_row(row, columns, |position, sent| {
            match sent {
                Sent::Bytes(bytes) => self.bytes_cell(bytes, self.forms[position], out),
                Sent::Other(value) => self.cell(&value, self.forms[position], out),
            }
            out.push(if position + 1 == columns.len() { b'\n' } else { b'\t' });
        })
    }

    #[inline(always)]
    fn cell(&self, value: &Value, form: Form, out: &mut Vec<u8>) {
        match (value, form) {
            (Value::NULL, _) => out.extend_from_slice(rows::NULL),
            (Value::Bytes(bytes), _) => self.bytes_cell(bytes, form, out),
            (_, Form::Of(DataType::Boolean)) => {
                out.push(if matches!(value, Value::Int(0) | Value::UInt(0)) { b'f' } else { b't' })
            }
            (_, Form::Epoch) => epoch(&value.as_sql(true), out),
            (Value::Int(number), _) => integer(*number, out),
            (Value::UInt(number), _) => integer(*number, out),
            (Value::Float(number), Form::Fixed(decimals)) => drop(write!(out, "{number:.decimals$}")),
            (Value::Double(number), Form::Fixed(decimals)) => drop(write!(out, "{number:.decimals$}")),
            (Value::Float(number), _) => floating(*number, f64::from(*number), out),
            (Value::Double(number), _) => floating(*number, *number, out),
            (&Value::Date(year, month, day, hour, minute, second, microsecond), _) => {
                let mut text = *b"0000-00-00 00:00:00";
                let pairs = [(year / 100) as u8, (year % 100) as u8, month, day, hour, minute, second];
                for (at, pair) in [0, 2, 5, 8, 11, 14, 17].into_iter().zip(pairs) {
                    text[at] = b'0' + pair / 10;
                    text[at + 1] = b'0' + pair % 10;
                }
                out.extend_from_slice(if matches!(form, Form::Of(DataType::Day)) { &text[..10] } else { &text });
                fraction(microsecond, out);
                if matches!(form, Form::Of(DataType::Instant { .. })) {
                    out.extend_from_slice(self.offset.as_bytes());
                }
            }
            (&Value::Time(is_negative, days, hours, minute, second, microsecond), _) => {
                let sign = if is_negative { "-" } else { "" };
                let hours = days * 24 + u32::from(hours);
                write!(out, "{sign}{hours:02}:{minute:02}:{second:02}").ok();
                fraction(microsecond, out);
            }
        }
    }

    #[inline]
    fn bytes_cell(&self, bytes: &[u8], form: Form, out: &mut Vec<u8>) {
        match form {
            Form::Of(DataType::Boolean) => out.push(if matches!(bytes, [0 | b'0']) { b'f' } else { b't' }),
            Form::Epoch => epoch(&String::from_utf8_lossy(bytes), out),
            Form::Bits => integer(bytes.iter().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte)), out),
            Form::Of(DataType::Binary) => {
                out.extend_from_slice(rows::HEX);
                rows::write_hex(bytes, out);
            }
            // MySQL 5.7 sends some results as text, whatever it has described.
            Form::Of(DataType::Instant { .. }) => out.extend(bytes.iter().chain(self.offset.as_bytes())),
            // `zerofill` pads a decimal.
            Form::Of(DataType::Decimal { .. }) => {
                let zeros = bytes.windows(2).take_while(|pair| pair[0] == b'0' && pair[1].is_ascii_digit()).count();
                out.extend_from_slice(&bytes[zeros..]);
            }
            _ => rows::escape(bytes, out),
        }
    }
}

fn epoch(text: &str, out: &mut Vec<u8>) {
    let (seconds, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    match seconds.parse().ok().filter(|&seconds| seconds > 0).and_then(|seconds| DateTime::from_timestamp(seconds, 0)) {
        Some(instant) => drop(write!(out, "{}{fraction}+00", instant.naive_utc())),
        None => out.extend_from_slice(b"0000-00-00 00:00:00"),
    }
}

fn integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn fraction(microsecond: u32, out: &mut Vec<u8>) {
    if microsecond > 0 {
        out.push(b'.');
        out.extend([100_000, 10_000, 1000, 100, 10, 1].map(|unit| b'0' + (microsecond / unit % 10) as u8));
    }
}

/// The shortest digits, with an exponent where the server uses one: `100`, `0.0000001`, `1e20`.
fn floating(number: impl std::fmt::Display + std::fmt::LowerExp, wide: f64, out: &mut Vec<u8>) {
    let is_plain = wide == 0.0 || (1e-15..1e15).contains(&wide.abs()) || (wide.abs() > 1.0 && wide.fract() != 0.0);
    if is_plain { write!(out, "{number}") } else { write!(out, "{number:e}") }.ok();
}
