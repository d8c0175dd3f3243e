//! The text that Hive reads by default: typed values, with nothing quoted or escaped.

use std::fmt::LowerExp;

use base64::prelude::{BASE64_STANDARD, Engine};
use consign_manifest::{DataType, HiveText};
use consign_value::Decimal;

use super::fit::{self, Fitted, Fitter};
use super::separators::Separators;
use crate::scan::Needles;
use crate::value::{Arena, Rejection, Value};

pub struct HiveWriter {
    format: HiveText,
    needles: Needles,
    separators: Separators,
    fitter: Fitter,
}

impl HiveWriter {
    pub fn new(format: &HiveText, fitter: Fitter) -> Self {
        let needles = Needles::new([format.separator.bytes().next(), None, None, None]);
        let separators = Separators::new(&format.separator, b"\n", format.separators_in_values);
        Self { format: format.clone(), needles, separators, fitter }
    }

    #[inline]
    pub fn write<'a>(
        &self,
        row: &[Value<'a>],
        arena: &'a Arena,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), Rejection> {
        let HiveText { separator, null, columns, .. } = &self.format;
        fit::width(row, columns.len())?;
        for (value, column) in row.iter().zip(columns) {
            let start = out.len();
            let is_null = fit::is_null(value, column.data_type);
            if is_null {
                out.extend_from_slice(null.as_bytes());
            } else {
                self.cell(value, column.data_type, arena, out)
                    .map_err(|problem| fit::mismatch(value, &column.name, &column.native, problem))?;
            }
            // Hive splits at the separator even in a table of one column.
            if !is_null && self.needles.occur_in(&out[start..]) {
                self.separators
                    .fix(out, start, false, arena)
                    .map_err(|problem| Rejection::at(&column.name, problem))?;
            }
            super::push(out, separator.as_bytes());
        }
        out.truncate(out.len().saturating_sub(separator.len()));
        Ok(())
    }

    #[inline(always)]
    fn cell<'a>(&self, value: &Value<'a>, data_type: DataType, arena: &'a Arena, out: &mut Vec<u8>) -> Fitted<()> {
        let mut date = [0; 29];
        match data_type {
            DataType::Integer { .. } => {
                let number = fit::integer(value, data_type.bounds().unwrap_or((0, 0)), arena)?;
                out.extend_from_slice(itoa::Buffer::new().format(number as i64).as_bytes());
            }
            DataType::Decimal { precision, scale } => match fit::number(value)? {
                number if Decimal::is_as_written(number, precision, scale) => out.extend_from_slice(number),
                number => fit::decimal(number, precision, scale, arena)?.write(scale, out),
            },
            DataType::Float => write_as_java(fit::float(value, arena)?, out),
            DataType::Double => write_as_java(fit::double(value, arena)?, out),
            DataType::Boolean => out.extend_from_slice(if self.fitter.boolean(value)? { b"true" } else { b"false" }),
            DataType::Day => out.extend_from_slice(&self.fitter.day(value, arena)?.write_in_full(&mut date)[..10]),
            DataType::Timestamp { digits } | DataType::Instant { digits } => {
                out.extend_from_slice(self.fitter.local_time(value, digits, arena)?.write_in_full(&mut date));
            }
            DataType::Binary => out.extend_from_slice(BASE64_STANDARD.encode(fit::bytes(value, arena)).as_bytes()),
            DataType::Text { length } => out.extend_from_slice(fit::text(value, length, arena)?),
            _ => out.extend_from_slice(fit::text(value, None, arena)?),
        }
        Ok(())
    }
}

/// Spells a float as Java does: `1500.0`, and `1.5E7` from ten million on or below a thousandth.
fn write_as_java<F: zmij::Float + LowerExp + Into<f64> + Copy>(number: F, out: &mut Vec<u8>) {
    let size = number.into().abs();
    if size == 0.0 || (1e-3..1e7).contains(&size) {
        return out.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes());
    }
    let scientific = format!("{number:e}").replace("inf", "Infinity");
    out.extend_from_slice(scientific.replace('e', if scientific.contains('.') { "E" } else { ".0E" }).as_bytes());
}

#[test]
fn floats_are_spelled_as_in_java() {
    let numbers = [1.0, -0.0, 1500.25, 9_999_999.0, 25e6, 1e7, 0.001, 0.000_12, f64::NEG_INFINITY, f64::NAN];
    let mut out = Vec::new();
    for number in numbers {
        write_as_java(number, &mut out);
        out.push(b' ');
    }
    for number in [0.001f32, 9_999_999.0, 0.1] {
        write_as_java(number, &mut out);
        out.push(b' ');
    }
    assert_eq!(out, b"1.0 -0.0 1500.25 9999999.0 2.5E7 1.0E7 0.001 1.2E-4 -Infinity NaN 0.001 9999999.0 0.1 ");
}
