//! The text that Hive reads by default: typed values, with nothing quoted or escaped.

use base64::prelude::{BASE64_STANDARD, Engine};
use consign_manifest::value::Zone;
use consign_manifest::{DataType, HiveText, TypedColumn};

use super::fit::{self, Fitted, Fitter};
use crate::error::Result;
use crate::scan::Needles;
use crate::value::{Arena, Refusal, Value};

pub struct HiveWriter {
    format: HiveText,
    needles: Needles,
    fitter: Fitter,
}

impl HiveWriter {
    pub fn new(format: &HiveText, zone: Zone) -> Result<Self> {
        let needles = Needles::new([format.separator.bytes().next(), None, None, None]);
        Ok(Self { format: format.clone(), needles, fitter: Fitter::new(zone)? })
    }

    #[inline]
    pub fn write<'a>(
        &self,
        row: &[Value<'a>],
        arena: &'a Arena,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), Refusal> {
        let HiveText { separator, null, columns } = &self.format;
        fit::width(row, columns.len())?;
        for (value, column) in row.iter().zip(columns) {
            let (start, is_null) = (out.len(), fit::is_null(value, column.data_type));
            if is_null {
                out.extend_from_slice(null.as_bytes());
            } else {
                self.cell(value, column.data_type, arena, out)
                    .map_err(|problem| fit::misfit(value, column, problem))?;
            }
            let is_suspect = !is_null && self.needles.occur_in(&out[start..]);
            super::push(out, separator.as_bytes());
            if is_suspect && self.would_split(&out[start..]) {
                return Err(would_shift(value, column));
            }
        }
        out.truncate(out.len().saturating_sub(separator.len()));
        Ok(())
    }

    /// `text` is a value and the separator after it.
    fn would_split(&self, text: &[u8]) -> bool {
        let separator = self.format.separator.as_bytes();
        let length = text.len() - separator.len();
        memchr::memchr2(b'\n', b'\r', &text[..length]).is_some()
            || memchr::memmem::find(text, separator) != Some(length)
    }

    #[inline(always)]
    fn cell<'a>(&self, value: &Value<'a>, data_type: DataType, arena: &'a Arena, out: &mut Vec<u8>) -> Fitted<()> {
        let mut date = [0; 29];
        match data_type {
            DataType::Integer { .. } => {
                let number = fit::integer(value, data_type.bounds().unwrap_or((0, 0)), arena)?;
                out.extend_from_slice(itoa::Buffer::new().format(number as i64).as_bytes());
            }
            DataType::Decimal { precision, scale } => {
                fit::decimal(fit::number(value)?, precision, scale, arena)?.write(scale, out)
            }
            DataType::Float | DataType::Double => {
                let number = if data_type == DataType::Float { fit::float(value)?.into() } else { fit::double(value)? };
                // Java reads these three in one spelling only.
                out.extend_from_slice(match number {
                    f64::INFINITY => b"Infinity",
                    f64::NEG_INFINITY => b"-Infinity",
                    _ if number.is_nan() => b"NaN",
                    _ => fit::number(value)?,
                });
            }
            DataType::Boolean => out.extend_from_slice(if fit::boolean(value)? { b"true" } else { b"false" }),
            DataType::Day => out.extend_from_slice(&self.fitter.day(value, arena)?.write_in_full(&mut date)[..10]),
            DataType::Timestamp { digits } | DataType::Instant { digits } => {
                out.extend_from_slice(self.fitter.moment(value, digits, arena)?.write_in_full(&mut date));
            }
            DataType::Binary => out.extend_from_slice(BASE64_STANDARD.encode(fit::bytes(value, arena)).as_bytes()),
            DataType::Text { length } => out.extend_from_slice(fit::text(value, length, arena)?),
            _ => out.extend_from_slice(fit::text(value, None, arena)?),
        }
        Ok(())
    }
}

#[cold]
fn would_shift(value: &Value, column: &TypedColumn) -> Refusal {
    let problem = "holds the delimiter or a line break, which Hive would read as other columns or rows. Write ORC or \
                   Parquet, or change it with `dx_replace`";
    Refusal::at(&column.name, format_args!("{} {problem}", value.excerpt()))
}
