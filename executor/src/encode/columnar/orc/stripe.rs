//! Turns rows of cells into the streams of one stripe.

use consign_manifest::Compression;
use orc_rust::proto::stream::Kind as Stream;
use orc_rust::proto::{self, column_encoding};
use prost::Message;

use super::encoding::{self, BLOCK_BYTES, compress};
use super::statistics::{Statistics, bounds, text_bounds};
use crate::encode::Chunk;
use crate::encode::columnar::cells::copy_start;
use crate::encode::columnar::schema::{Column, Kind};
use crate::encode::columnar::{CellWriter, Outcome};

/// 2015-01-01, from which ORC counts seconds.
const EPOCH: i64 = 1_420_070_400;

pub struct Stripe {
    pub(super) bytes: Vec<u8>,
    pub(super) footer_length: u64,
    pub(super) rows: u64,
    pub(super) statistics: Vec<Statistics>,
}

/// One column of a stripe. Its values are encoded a block at a time, while they are still in the processor's cache.
#[derive(Default)]
struct Gathered {
    width: Option<usize>,
    is_present: Vec<bool>,
    /// The bytes of the values that are not null, and not yet encoded.
    values: Vec<u8>,
    lengths: Vec<i64>,
    /// The earlier values, encoded and compressed.
    streams: Vec<(Stream, Vec<u8>)>,
    statistics: Statistics,
}

pub fn encode(cells: &CellWriter, chunks: Vec<Chunk>) -> Outcome<Stripe> {
    let mut gathered: Vec<_> =
        cells.columns.iter().map(|column| Gathered { width: column.width(), ..Gathered::default() }).collect();
    for chunk in chunks {
        let mut rest = &chunk.bytes[..];
        while !rest.is_empty() {
            for column in &mut gathered {
                rest = column.take(rest);
            }
        }
        for (gathered, column) in gathered.iter_mut().zip(&cells.columns) {
            // Booleans are packed in eights, so their stream cannot be continued.
            if gathered.values.len() >= BLOCK_BYTES && !matches!(column.kind, Kind::Boolean) {
                gathered.encode_values(column, cells.codec)?;
            }
        }
    }
    let rows = gathered[0].is_present.len() as u64;
    let direct = proto::ColumnEncoding { kind: Some(column_encoding::Kind::Direct.into()), ..Default::default() };
    let mut footer = proto::StripeFooter {
        columns: vec![direct; cells.columns.len() + 1],
        // Without a zone, readers would use their own.
        writer_timezone: Some("UTC".into()),
        ..Default::default()
    };
    let mut bytes = Vec::new();
    let mut statistics = Vec::new();
    for ((mut gathered, column), id) in gathered.into_iter().zip(&cells.columns).zip(1..) {
        gathered.encode_values(column, cells.codec)?;
        let mut streams = gathered.streams;
        if gathered.is_present.contains(&false) {
            let mut present = Vec::new();
            compress(&encoded(|out| encoding::booleans(&gathered.is_present, out)), cells.codec, &mut present)?;
            streams.insert(0, (Stream::Present, present));
        }
        for (kind, stream) in streams {
            let length = Some(stream.len() as u64);
            footer.streams.push(proto::Stream { kind: Some(kind.into()), column: Some(id), length });
            bytes.extend(stream);
        }
        statistics.push(gathered.statistics);
    }
    let footer_length = compress(&footer.encode_to_vec(), cells.codec, &mut bytes)?;
    Ok(Stripe { bytes, footer_length, rows, statistics })
}

fn encoded(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

fn signed(values: &[i64]) -> Vec<u8> {
    encoded(|out| encoding::integers(values, encoding::signed, out))
}

fn unsigned(values: &[i64]) -> Vec<u8> {
    encoded(|out| encoding::integers(values, |number, out| encoding::unsigned(number as u64, out), out))
}

impl Gathered {
    /// Takes one cell, and returns the bytes after it.
    #[inline(always)]
    fn take<'a>(&mut self, cells: &'a [u8]) -> &'a [u8] {
        self.is_present.push(cells[0] != 0);
        match self.width {
            _ if cells[0] == 0 => &cells[1..],
            Some(width) => copy_start(&cells[1..], width, &mut self.values),
            None => {
                let length = u32::from_le_bytes([cells[1], cells[2], cells[3], cells[4]]);
                self.lengths.push(length.into());
                copy_start(&cells[5..], length as usize, &mut self.values)
            }
        }
    }

    fn each<const WIDTH: usize, T>(&self, read: impl Fn([u8; WIDTH]) -> T) -> Vec<T> {
        self.values.as_chunks().0.iter().map(|bytes| read(*bytes)).collect()
    }

    fn integers(&self) -> Vec<i64> {
        match self.width {
            Some(1) => self.each(|bytes| i8::from_le_bytes(bytes).into()),
            Some(2) => self.each(|bytes| i16::from_le_bytes(bytes).into()),
            Some(4) => self.each(|bytes| i32::from_le_bytes(bytes).into()),
            _ => self.each(i64::from_le_bytes),
        }
    }

    /// Appends the values so far to the streams.
    fn encode_values(&mut self, column: &Column, codec: Option<Compression>) -> Outcome<()> {
        let (streams, statistics) = self.plain_streams(column);
        for (at, (kind, plain)) in streams.into_iter().enumerate() {
            if at == self.streams.len() {
                self.streams.push((kind, Vec::new()));
            }
            compress(&plain, codec, &mut self.streams[at].1)?;
        }
        self.statistics.merge(statistics);
        self.values.clear();
        self.lengths.clear();
        Ok(())
    }

    fn plain_streams(&self, column: &Column) -> (Vec<(Stream, Vec<u8>)>, Statistics) {
        let count = self.width.map_or(self.lengths.len(), |width| self.values.len() / width);
        let mut statistics = Statistics { count: count as u64, ..Statistics::default() };
        let mut streams = Vec::new();
        match column.kind {
            Kind::Boolean => {
                let values = self.each(|[byte]| byte != 0);
                statistics.sum = values.iter().filter(|&&value| value).count() as u64;
                streams.push((Stream::Data, encoded(|out| encoding::booleans(&values, out))));
            }
            Kind::Integer { .. } | Kind::Day | Kind::Timestamp { .. } => {
                let values = self.integers();
                statistics.integers = bounds(values.iter().copied()).map(|(low, high)| (low.into(), high.into()));
                match column.kind {
                    Kind::Integer { bytes: 1, .. } => {
                        streams.push((Stream::Data, encoded(|out| encoding::bytes(&self.values, out))))
                    }
                    Kind::Timestamp { .. } => {
                        let (seconds, fractions): (Vec<_>, Vec<_>) = values.into_iter().map(timestamp).unzip();
                        streams.extend([(Stream::Data, signed(&seconds)), (Stream::Secondary, unsigned(&fractions))]);
                    }
                    _ => streams.push((Stream::Data, signed(&values))),
                }
            }
            Kind::Float | Kind::Double => {
                let values = if self.width == Some(4) {
                    self.each(|bytes| f32::from_le_bytes(bytes).into())
                } else {
                    self.each(f64::from_le_bytes)
                };
                statistics.floats = bounds(values.iter().copied().filter(|value| !value.is_nan()));
                statistics.float_sum = values.iter().sum();
                streams.push((Stream::Data, self.values.clone()));
            }
            Kind::Decimal { scale, .. } => {
                let values = self.each(i128::from_le_bytes);
                statistics.integers = bounds(values.iter().copied());
                streams
                    .push((Stream::Data, encoded(|out| values.iter().for_each(|&value| encoding::wide(value, out)))));
                streams.push((Stream::Secondary, signed(&vec![scale.into(); count])));
            }
            _ => {
                if let Kind::Text { .. } = column.kind {
                    let mut rest = &self.values[..];
                    let texts = self.lengths.iter().filter_map(|&length| rest.split_off(..length as usize));
                    statistics.texts = bounds(texts).map(text_bounds);
                }
                statistics.sum = self.values.len() as u64;
                streams.extend([(Stream::Data, self.values.clone()), (Stream::Length, unsigned(&self.lengths))]);
            }
        }
        (streams, statistics)
    }
}

/// The seconds, and the nanoseconds with a count of the zeros at their end in the lowest three bits.
fn timestamp(microseconds: i64) -> (i64, i64) {
    let mut seconds = microseconds.div_euclid(1_000_000);
    let mut fraction = microseconds.rem_euclid(1_000_000) * 1000;
    // Java's writer rounds such seconds toward zero, and all readers undo that.
    if seconds < 0 && fraction > 999_999 {
        seconds += 1;
    }
    let mut zeros = 0;
    while fraction > 0 && fraction % 10 == 0 && zeros < 8 {
        fraction /= 10;
        zeros += 1;
    }
    (seconds - EPOCH, fraction << 3 | (zeros - 1).max(0))
}
