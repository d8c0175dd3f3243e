//! The values of a statement, and those of a row.

use std::borrow::Cow;

use consign_value::Moment;
use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::io::{BufMutExt, ParseBuf};
use mysql_common::packets::Column;
use mysql_common::proto::MyDeserialize;
use mysql_common::value::{BinValue, Value, ValueDeserializer};

pub enum Parameter<'a> {
    Null,
    Text(Cow<'a, [u8]>),
    /// The digits of a decimal.
    Decimal(Cow<'a, [u8]>),
    Signed(i64),
    Unsigned(u64),
    DateTime(Moment),
}

/// A value of a binary row.
pub enum Sent<'a> {
    Bytes(&'a [u8]),
    /// Null, a number, a date or a time.
    Other(Value),
}

/// Appends the end of `COM_STMT_EXECUTE`: which parameters are null, their types, and the others' values.
pub fn write_parameters(parameters: &[Parameter], out: &mut Vec<u8>) {
    if parameters.is_empty() {
        return;
    }
    for group in parameters.chunks(8) {
        out.push(group.iter().rfold(0, |bits, parameter| bits << 1 | u8::from(matches!(parameter, Parameter::Null))));
    }
    out.push(1);
    for parameter in parameters {
        out.extend(match parameter {
            Parameter::Null => [ColumnType::MYSQL_TYPE_NULL as u8, 0],
            Parameter::Text(_) => [ColumnType::MYSQL_TYPE_VAR_STRING as u8, 0],
            Parameter::Decimal(_) => [ColumnType::MYSQL_TYPE_NEWDECIMAL as u8, 0],
            Parameter::DateTime(..) => [ColumnType::MYSQL_TYPE_DATETIME as u8, 0],
            Parameter::Signed(_) => [ColumnType::MYSQL_TYPE_LONGLONG as u8, 0],
            Parameter::Unsigned(_) => [ColumnType::MYSQL_TYPE_LONGLONG as u8, 0x80],
        });
    }
    for parameter in parameters {
        match parameter {
            Parameter::Null => {}
            Parameter::Text(text) | Parameter::Decimal(text) => out.put_lenenc_str(text),
            Parameter::Signed(number) => out.extend(number.to_le_bytes()),
            Parameter::DateTime(moment) => {
                let [year, rest @ ..] = moment.fields();
                // The length of what follows.
                out.push(11);
                out.extend(year.to_le_bytes());
                out.extend(rest.map(|field| field as u8));
                out.extend((moment.nanosecond() / 1000).to_le_bytes());
            }
            Parameter::Unsigned(number) => out.extend(number.to_le_bytes()),
        }
    }
}

/// The values of a row of a plain query. `None` if the row is damaged.
pub fn text_row(row: &[u8]) -> Option<Vec<Option<&[u8]>>> {
    const NULL: u8 = 0xfb;
    let mut rest = ParseBuf(row);
    let mut values = Vec::new();
    while let Some(&first) = rest.0.first() {
        if first == NULL {
            rest.skip(1);
            values.push(None);
        } else {
            values.push(Some(rest.checked_eat_lenenc_str()?));
        }
    }
    Some(values)
}

/// Hands over each value of a row of a prepared statement, with its position. `None` if the row is damaged.
#[inline]
pub fn binary_row<'a>(row: &'a [u8], columns: &[Column], mut visit: impl FnMut(usize, Sent<'a>)) -> Option<()> {
    use ColumnType::*;
    // The first two bits stand for no column.
    let (nulls, rest) = row.get(1..)?.split_at_checked((columns.len() + 2).div_ceil(8))?;
    let mut rest = ParseBuf(rest);
    for (position, column) in columns.iter().enumerate() {
        let value = match column.column_type() {
            _ if nulls[(position + 2) / 8] >> ((position + 2) % 8) & 1 == 1 => Sent::Other(Value::NULL),
            MYSQL_TYPE_LONGLONG if !column.flags().contains(ColumnFlags::UNSIGNED_FLAG) => {
                Sent::Other(Value::Int(rest.checked_eat_i64_le()?))
            }
            fixed @ (MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
            | MYSQL_TYPE_LONGLONG | MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE | MYSQL_TYPE_DATE
            | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIME | MYSQL_TYPE_NULL) => {
                Sent::Other(ValueDeserializer::<BinValue>::deserialize((fixed, column.flags()), &mut rest).ok()?.0)
            }
            _ => Sent::Bytes(rest.checked_eat_lenenc_str()?),
        };
        visit(position, value);
    }
    rest.is_empty().then_some(())
}
