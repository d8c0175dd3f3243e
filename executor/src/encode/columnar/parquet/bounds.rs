//! The least and the greatest value of a column chunk, by which readers skip it.

use parquet::basic::Type;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use super::super::schema::{Column, Kind};

/// A longer text is not worth noting.
const MAX_BYTES: usize = 256;

pub struct Bounds<'a> {
    column: &'a Column,
    /// Both values in the plain encoding, or none while there has been no value.
    values: Vec<Vec<u8>>,
    /// NaN is outside any bounds, so a reader that trusted them would miss its row.
    has_nan: bool,
}

#[inline(always)]
pub fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("a value has its column's size")
}

impl<'a> Bounds<'a> {
    pub fn new(column: &'a Column) -> Self {
        Self { column, values: Vec::new(), has_nan: false }
    }

    pub fn widen<'v>(&mut self, values: impl Iterator<Item = &'v [u8]>) {
        let own = self.of(values);
        self.values = self.of(own.iter().chain(&self.values).map(Vec::as_slice));
        self.has_nan = self.values.iter().any(|bound| match self.column.kind {
            Kind::Float => f32::from_le_bytes(array(bound)).is_nan(),
            Kind::Double => f64::from_le_bytes(array(bound)).is_nan(),
            _ => false,
        });
    }

    fn of<'v>(&self, values: impl Iterator<Item = &'v [u8]>) -> Vec<Vec<u8>> {
        let is_wide = self.column.width() == Some(8);
        match self.column.kind {
            Kind::Int96(_) | Kind::Nested(_) => Vec::new(),
            Kind::Text { .. } | Kind::Binary => extremes(values, |text| (first_bytes(&text[4..]), &text[4..])),
            Kind::Boolean => extremes(values, |is| is[0]),
            Kind::Decimal { .. } => extremes(values, |number| (first_bytes(number) as i64, number)),
            Kind::Float => extremes(values, |it| total_order(f32::from_le_bytes(array(it)).into())),
            Kind::Double => extremes(values, |it| total_order(f64::from_le_bytes(array(it)))),
            Kind::Integer { unsigned: true, .. } if is_wide => extremes(values, |it| u64::from_le_bytes(array(it))),
            Kind::Integer { unsigned: true, .. } => extremes(values, |it| u32::from_le_bytes(array(it))),
            _ if is_wide => extremes(values, |it| i64::from_le_bytes(array(it))),
            _ => extremes(values, |it| i32::from_le_bytes(array(it))),
        }
    }

    pub fn statistics(&self, descriptor: &ColumnDescriptor, nulls: u64) -> Statistics {
        let is_signed = descriptor.sort_order().is_signed();
        let (single, double) = (|it: &[u8]| f32::from_le_bytes(array(it)), |it: &[u8]| f64::from_le_bytes(array(it)));
        match descriptor.physical_type() {
            Type::BOOLEAN => Statistics::Boolean(self.read(nulls, is_signed, |it, _| it == [1])),
            Type::INT32 => Statistics::Int32(self.read(nulls, is_signed, |it, _| i32::from_le_bytes(array(it)))),
            Type::INT64 => Statistics::Int64(self.read(nulls, is_signed, |it, _| i64::from_le_bytes(array(it)))),
            Type::INT96 => Statistics::int96(None, None, None, Some(nulls), false),
            // The format asks for -0 as the least zero, and +0 as the greatest.
            Type::FLOAT => {
                Statistics::Float(self.read(nulls, is_signed, |it, is_least| {
                    if is_least { -(0.0 - single(it)) } else { single(it) + 0.0 }
                }))
            }
            Type::DOUBLE => {
                Statistics::Double(self.read(nulls, is_signed, |it, is_least| {
                    if is_least { -(0.0 - double(it)) } else { double(it) + 0.0 }
                }))
            }
            Type::BYTE_ARRAY => Statistics::ByteArray(self.read(nulls, is_signed, |it, _| it[4..].to_vec().into())),
            Type::FIXED_LEN_BYTE_ARRAY => {
                Statistics::FixedLenByteArray(self.read(nulls, is_signed, |it, _| it.to_vec().into()))
            }
        }
    }

    /// `value` reads a bound, and is told whether it is the least. Older readers know only bounds that are signed.
    fn read<T>(&self, nulls: u64, is_signed: bool, value: impl Fn(&[u8], bool) -> T) -> ValueStatistics<T> {
        let is_useful = !self.has_nan && self.values.iter().all(|bound| bound.len() <= MAX_BYTES);
        let [least, greatest] =
            [0, 1].map(|end| self.values.get(end).filter(|_| is_useful).map(|it| value(it, end == 0)));
        ValueStatistics::new(least, greatest, None, Some(nulls), false).with_backwards_compatible_min_max(is_signed)
    }
}

/// The first eight bytes as a number in the same order, which spares most calls to `memcmp`.
#[inline(always)]
fn first_bytes(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => bytes.iter().rfold(0, |number, &byte| number >> 8 | u64::from(byte) << 56),
    }
}

/// A key that orders numbers, and puts NaN at one of the ends.
fn total_order(number: f64) -> i64 {
    let bits = number.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// The least and the greatest value by `key`.
fn extremes<'v, K: PartialOrd + Copy>(
    values: impl Iterator<Item = &'v [u8]>,
    key: impl Fn(&'v [u8]) -> K,
) -> Vec<Vec<u8>> {
    let mut keyed = values.map(|value| (key(value), value));
    let Some(first) = keyed.next() else { return Vec::new() };
    let (mut least, mut greatest) = (first, first);
    for next in keyed {
        if next.0 < least.0 {
            least = next;
        } else if next.0 > greatest.0 {
            greatest = next;
        }
    }
    vec![least.1.into(), greatest.1.into()]
}
