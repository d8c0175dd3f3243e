//! A record as binary cells. Each is a 0 for null, or a 1 and the value as Arrow holds it.

use chrono::{NaiveTime, Timelike};
use consign_manifest::{Compression, FieldList, Int96, Outgoing, Output, OutputFormat};
use consign_value::{Decimal, Moment, Zone};

use super::NestedSerializer;
use super::schema::{self, Column, Kind};
use crate::encode::fit::{self, Fitted, Fitter, OUT_OF_RANGE};
use crate::error::{Error, Result};
use crate::notice::Notice;
use crate::value::{Arena, Rejection, Value};

/// The Julian day number of 1970-01-01.
pub(super) const JULIAN_1970: i64 = 2_440_588;

pub struct CellWriter {
    pub(super) columns: Vec<Column>,
    pub(super) is_orc: bool,
    pub(super) codec: Option<Compression>,
    fitter: Fitter,
    pub(super) zone: Zone,
}

impl CellWriter {
    pub fn new(output: &Output, outgoing: &[Outgoing], fields: &FieldList, zone: Zone) -> Result<Self> {
        let is_orc = matches!(output.format, OutputFormat::Orc(_));
        let columnar = output.format.columnar().expect("the caller has matched the format");
        if columnar.codec == Some(Compression::Bzip2) || is_orc && columnar.int96.is_some() {
            return Err(Error::bad_manifest("the output's format does not support this codec or type"));
        }
        let columns = schema::columns(columnar, is_orc, outgoing, fields)?;
        Ok(Self { columns, is_orc, codec: columnar.codec, fitter: Fitter::for_output(output, zone)?, zone })
    }

    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.declared.name.clone()).collect()
    }

    pub fn keeps_nested(&self) -> bool {
        (0..self.columns.len()).any(|column| self.serializer(column).is_some())
    }

    pub fn serializer(&self, column: usize) -> Option<&NestedSerializer> {
        if let Kind::Nested(serializer) = &self.columns.get(column)?.kind { Some(serializer) } else { None }
    }

    #[inline]
    pub fn write<'a>(
        &self,
        row: &[Value<'a>],
        arena: &'a Arena,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), Rejection> {
        fit::width(row, self.columns.len())?;
        for (value, Column { declared, kind }) in row.iter().zip(&self.columns) {
            let is_null = fit::is_null(value, declared.data_type);
            out.push(u8::from(!is_null));
            if !is_null {
                self.cell(value, kind, arena, out)
                    .map_err(|problem| fit::mismatch(value, &declared.name, &declared.native, problem))?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn cell<'a>(&self, value: &Value<'a>, kind: &Kind, arena: &'a Arena, out: &mut Vec<u8>) -> Fitted<()> {
        let counted = |bytes: &[u8], out: &mut Vec<u8>| {
            out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
            out.extend_from_slice(bytes);
        };
        match *kind {
            Kind::Boolean => out.push(self.fitter.boolean(value)?.into()),
            Kind::Integer { bytes, bounds, .. } => {
                out.extend_from_slice(&(fit::integer(value, bounds, arena)? as u64).to_le_bytes());
                out.truncate(out.len() - 8 + bytes);
            }
            Kind::Float => out.extend_from_slice(&fit::float(value, arena)?.to_le_bytes()),
            Kind::Double => out.extend_from_slice(&fit::double(value, arena)?.to_le_bytes()),
            Kind::Decimal { precision, scale } => {
                out.extend_from_slice(
                    &unscaled(fit::number(value)?, precision.into(), scale.into(), arena)?.to_le_bytes(),
                );
            }
            Kind::Text { length } => counted(fit::text(value, length, arena)?, out),
            Kind::Nested(ref serializer) if !matches!(value, Value::Bytes(_)) => {
                let rows = serializer.serialize_json(fit::bytes(value, arena));
                counted(rows.ok_or("has an item that Parquet cannot hold")?.row(0).data(), out);
            }
            Kind::Binary | Kind::Nested(_) => counted(fit::bytes(value, arena), out),
            Kind::Day => out.extend_from_slice(&self.fitter.day(value, arena)?.days().to_le_bytes()),
            Kind::Time { digits } => out.extend_from_slice(&time_of_day(value, digits, arena)?.to_le_bytes()),
            Kind::Timestamp { digits, is_instant } => {
                let moment = self.moment(value, digits, is_instant, arena)?;
                let seconds = self.seconds(moment, is_instant);
                let fraction = moment.nanosecond();
                if self.is_orc && seconds == -1 && fraction >= 1_000_000 {
                    return Err("is in the last second before 1970, which ORC would read a second later");
                }
                let [unit, per_second] = match digits {
                    3 => [1_000_000, 1000],
                    6 => [1000, 1_000_000],
                    _ => [1, 1_000_000_000],
                };
                let ticks = i128::from(seconds) * i128::from(per_second) + i128::from(fraction / unit);
                out.extend_from_slice(&i64::try_from(ticks).map_err(|_| OUT_OF_RANGE)?.to_le_bytes());
            }
            Kind::Int96(holds) => {
                let moment = self.moment(value, 9, holds == Int96::Instant, arena)?;
                let seconds = self.seconds(moment, holds == Int96::Instant);
                let of_day = seconds.rem_euclid(86_400) * 1_000_000_000 + i64::from(moment.nanosecond());
                out.extend_from_slice(&of_day.to_le_bytes());
                out.extend_from_slice(&((seconds.div_euclid(86_400) + JULIAN_1970) as u32).to_le_bytes());
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn moment(&self, value: &Value, digits: u8, is_instant: bool, arena: &Arena) -> Fitted<Moment> {
        if is_instant { self.fitter.moment(value, digits, arena) } else { self.fitter.local_time(value, digits, arena) }
    }

    #[inline(always)]
    fn seconds(&self, moment: Moment, is_instant: bool) -> i64 {
        match self.zone {
            _ if !is_instant => moment.seconds(),
            Zone::Fixed(offset) => moment.seconds() - i64::from(offset.local_minus_utc()),
            Zone::Named(_) => moment.instant(self.zone).timestamp(),
        }
    }
}

/// Appends the first `length` bytes of some cells, and returns the others.
#[inline(always)]
pub(super) fn copy_start<'c>(cells: &'c [u8], length: usize, out: &mut Vec<u8>) -> &'c [u8] {
    // Copying a fixed number of bytes, and dropping some again, is cheaper than a call to `memcpy`.
    let end = out.len() + length;
    match (cells.first_chunk::<48>(), length) {
        (Some(window), ..=48) => out.extend_from_slice(window),
        _ => out.extend_from_slice(&cells[..length]),
    }
    out.truncate(end);
    &cells[length..]
}

#[inline]
fn unscaled(text: &[u8], precision: u16, scale: i16, arena: &Arena) -> Fitted<i128> {
    let whole = |text: &[u8]| {
        let digits = text.iter().filter(|byte| byte.is_ascii_digit()).map(|digit| digit - b'0');
        match text.len() {
            ..19 => digits.fold(0, |sum, digit| sum * 10 + i64::from(digit)).into(),
            _ => digits.fold(0, |sum, digit| sum * 10 + i128::from(digit)),
        }
    };
    let (size, is_negative) = if Decimal::fits_plainly(text, precision, scale) {
        let places = text.iter().rev().position(|&byte| byte == b'.').unwrap_or(0);
        (whole(text) * 10i128.pow(scale as u32 - places as u32), text[0] == b'-')
    } else {
        fit::decimal(text, precision, scale, arena).map(|number| (whole(&number.digits), number.is_negative))?
    };
    Ok(if is_negative { -size } else { size })
}

fn time_of_day(value: &Value, digits: u8, arena: &Arena) -> Fitted<i64> {
    let time: NaiveTime =
        value.text().and_then(|text| text.trim().parse().ok()).ok_or("is not a time of day, which {} needs")?;
    let unit = 10i64.pow(9 - u32::from(digits));
    if i64::from(time.nanosecond()) % unit != 0 {
        arena.notice(Notice::Rounded, || value.excerpt());
    }
    Ok((i64::from(time.num_seconds_from_midnight()) * 1_000_000_000 + i64::from(time.nanosecond())) / unit)
}
