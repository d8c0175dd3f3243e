//! Encodes a flat column straight from its cells, which are nearly Parquet's plain encoding already. The library's own
//! writer is slower, and is left with the tables that have nested columns.

use std::io::Write;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::super::Outcome;
use super::super::cells::copy_start;
use super::super::schema::{Column, Kind};
use super::bounds::{Bounds, array};
use super::dictionary::{Dictionary, NUMBER_SAMPLE, TEXT_SAMPLE};

const PAGE_BYTES: usize = 256 << 10;
const PAGE_ROWS: usize = 60_000;

pub struct ColumnEncoder<'a> {
    kind: &'a Kind,
    descriptor: ColumnDescPtr,
    codec: Compression,
    /// The size of a cell that is not null. `None` if it starts with its length.
    width: Option<usize>,
    /// The current page: its cells without their marks, and the positions of its nulls.
    values: Vec<u8>,
    null_rows: Vec<u32>,
    rows: usize,
    dictionary: Dictionary,
    pages: Vec<CompressedPage>,
    bounds: Bounds<'a>,
    nulls: u64,
    text_bytes: usize,
}

impl<'a> ColumnEncoder<'a> {
    pub fn new(column: &'a Column, descriptor: ColumnDescPtr, codec: Compression) -> Self {
        let (values, null_rows, rows, dictionary, pages, nulls, text_bytes) = Default::default();
        let bounds = Bounds::new(column);
        let (kind, width) = (&column.kind, column.width());
        Self { kind, descriptor, codec, width, values, null_rows, rows, dictionary, pages, bounds, nulls, text_bytes }
    }

    /// Takes one cell, and returns the bytes after it.
    #[inline(always)]
    pub fn take<'c>(&mut self, cells: &'c [u8]) -> &'c [u8] {
        let (mark, rest) = (cells[0], &cells[1..]);
        self.rows += 1;
        if mark == 0 {
            self.null_rows.push(self.rows as u32 - 1);
            return rest;
        }
        copy_start(rest, self.width.unwrap_or_else(|| text_length(rest)), &mut self.values)
    }

    pub fn is_full(&self) -> bool {
        self.values.len() >= PAGE_BYTES || self.rows >= PAGE_ROWS
    }

    pub fn end_page(&mut self) -> Outcome<()> {
        let (count, width) = (self.rows - self.null_rows.len(), self.make_plain());
        let values = std::mem::take(&mut self.values);
        let mut page = self.levels();
        let known = self.dictionary.plain.len();
        let sample = if width.is_some() { NUMBER_SAMPLE } else { TEXT_SAMPLE };
        let encoding = if matches!(self.kind, Kind::Boolean) {
            self.bounds.widen(split(&values, width));
            pack(values.iter().map(|&is| is.into()), 1, &mut page);
            Encoding::PLAIN
        } else if let Some(indexes) = self.dictionary.indexes(split(&values, width), count, sample) {
            self.bounds.widen(split(&self.dictionary.plain[known..], width));
            let bits = (usize::BITS - self.dictionary.len().saturating_sub(1).leading_zeros()).max(1);
            page.push(bits as u8);
            runs(&indexes, bits, &mut page);
            Encoding::RLE_DICTIONARY
        } else {
            self.bounds.widen(split(&values, width));
            page.extend_from_slice(&values);
            Encoding::PLAIN
        };
        self.text_bytes += values.len().saturating_sub(4 * count);
        self.nulls += self.null_rows.len() as u64;
        let (buf, num_values) = (self.compress(&page)?, std::mem::take(&mut self.rows) as u32);
        let (def_level_encoding, rep_level_encoding) = (Encoding::RLE, Encoding::RLE);
        let data =
            Page::DataPage { buf, num_values, encoding, def_level_encoding, rep_level_encoding, statistics: None };
        self.pages.push(CompressedPage::new(data, page.len()));
        self.values = values;
        self.values.clear();
        self.null_rows.clear();
        Ok(())
    }

    /// Rewrites the values that Parquet holds in another size than Arrow does, and returns their size.
    fn make_plain(&mut self) -> Option<usize> {
        let (plain, size) = match *self.kind {
            Kind::Integer { bytes: bytes @ ..4, unsigned, .. } => {
                let widened = |value: &[u8]| {
                    let mut wide = [if !unsigned && value[bytes - 1] >= 0x80 { 0xff } else { 0 }; 4];
                    wide[..bytes].copy_from_slice(value);
                    wide
                };
                (self.values.chunks(bytes).flat_map(widened).collect(), 4)
            }
            Kind::Decimal { .. } => {
                let size = self.descriptor.type_length() as usize;
                (self.values.chunks(16).flat_map(|value| value[..size].iter().rev().copied()).collect(), size)
            }
            _ => return self.width,
        };
        self.values = plain;
        Some(size)
    }

    /// The start of a page, which says which of its rows have a value.
    fn levels(&self) -> Vec<u8> {
        let mut page = vec![0; 4];
        if self.null_rows.is_empty() {
            write_number(self.rows << 1, &mut page);
            page.push(1);
        } else {
            let mut levels = vec![1; self.rows];
            self.null_rows.iter().for_each(|&row| levels[row as usize] = 0);
            runs(&levels, 1, &mut page);
        }
        let length = page.len() as u32 - 4;
        page[..4].copy_from_slice(&length.to_le_bytes());
        page
    }

    fn compress(&self, page: &[u8]) -> Outcome<Bytes> {
        Ok(Bytes::from(match self.codec {
            Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(page)?.into_boxed_slice().into(),
            Compression::ZSTD(level) => zstd::bulk::compress(page, level.compression_level())?,
            Compression::GZIP(_) => {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                gzip.write_all(page).and_then(|()| gzip.finish())?
            }
            _ => page.into(),
        }))
    }

    /// The column chunk, and what the footer says of it.
    pub fn finish(mut self) -> Outcome<(Bytes, ColumnCloseResult)> {
        if self.rows > 0 {
            self.end_page()?;
        }
        let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
        let mut out = TrackedWrite::new(Vec::new());
        let mut writer = SerializedPageWriter::new(&mut out);
        let (mut first_page, mut rows, mut plain_size) = (0, 0, 0);
        if self.dictionary.len() > 0 {
            let (buf, num_values) = (self.compress(&self.dictionary.plain)?, self.dictionary.len() as u32);
            let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
            let written = writer.write_page(CompressedPage::new(page, self.dictionary.plain.len()))?;
            (first_page, plain_size) = (written.bytes_written, written.uncompressed_size);
            encodings.push(Encoding::RLE_DICTIONARY);
        }
        for page in std::mem::take(&mut self.pages) {
            rows += u64::from(page.num_values());
            plain_size += writer.write_page(page)?.uncompressed_size;
        }
        let bytes = Bytes::from(out.into_inner()?.into_boxed_slice());
        let metadata = ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_compression(self.codec)
            .set_encodings(encodings)
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_size as i64)
            .set_dictionary_page_offset((first_page > 0).then_some(0))
            .set_data_page_offset(first_page as i64)
            .set_unencoded_byte_array_data_bytes(self.width.is_none().then_some(self.text_bytes as i64))
            .set_statistics(self.bounds.statistics(&self.descriptor, self.nulls))
            .build()?;
        let bytes_written = bytes.len() as u64;
        Ok((
            bytes,
            ColumnCloseResult {
                bytes_written,
                rows_written: rows,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            },
        ))
    }
}

/// The size of a text with the length before it.
#[inline(always)]
fn text_length(bytes: &[u8]) -> usize {
    4 + u32::from_le_bytes(array(bytes)) as usize
}

/// Each of some values in the plain encoding.
fn split(mut plain: &[u8], width: Option<usize>) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = (!plain.is_empty()).then(|| width.unwrap_or_else(|| text_length(plain)))?;
        plain.split_off(..length)
    })
}

/// Writes a number in LEB128.
fn write_number(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Writes numbers in the hybrid of repeated and packed runs. A packed run holds whole groups of eight.
fn runs(numbers: &[u32], bits: u32, out: &mut Vec<u8>) {
    for run in numbers.chunks(63 * 8) {
        if run.iter().all(|number| *number == run[0]) {
            write_number(run.len() << 1, out);
            out.extend_from_slice(&run[0].to_le_bytes()[..bits.div_ceil(8) as usize]);
        } else {
            write_number(run.len().div_ceil(8) << 1 | 1, out);
            let end = out.len() + run.len().div_ceil(8) * bits as usize;
            pack(run.iter().copied(), bits, out);
            out.resize(end, 0);
        }
    }
}

fn pack(numbers: impl Iterator<Item = u32>, bits: u32, out: &mut Vec<u8>) {
    let (mut waiting, mut count) = (0u64, 0);
    for number in numbers {
        waiting |= u64::from(number) << count;
        count += bits;
        if count >= 32 {
            out.extend_from_slice(&(waiting as u32).to_le_bytes());
            (waiting, count) = (waiting >> 32, count - 32);
        }
    }
    out.extend_from_slice(&waiting.to_le_bytes()[..count.div_ceil(8) as usize]);
}
