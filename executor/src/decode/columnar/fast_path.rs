//! The fast path: plain rows are formatted a column at a time and written through a line template. Any other row is
//! left to the general path.

use std::mem::discriminant;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type};
use bumpalo::Bump;
use consign_value::{DateWriter, IN_FULL, Zone};

use super::BLOCK_ROWS;
use super::cells::Cells;
use super::numbers::{self, Slot};
use crate::convert::{BatchBuilder, Binding};
use crate::encode::template::{Field, GENERAL_PATH, LineTemplate, NULL, QUOTES};
use crate::scan::{Needles, Stream};
use crate::value::{Value, WINDOW};

/// The start of every block's text, which boolean fields point into.
const BOOLEANS: &[u8] = b"falsetrue";
/// A block with more text than this in one column has lines that are too long for a template.
const LONGEST_TEXTS: usize = 256 << 10;
/// Marks a text, in its `needs`, whose quotes are still to be doubled.
const SINGLE_QUOTES: u8 = 0x80;
const DECLINED: Field = Field { start: 0, length: 0, needs: GENERAL_PATH };

pub struct FastPath<'c, 'a> {
    columns: &'c [Cells<'a>],
    /// A sample value from each column.
    samples: Vec<Value<'a>>,
    template: LineTemplate,
    needles: Needles,
    /// Writes dates that become text. `None` if they would need quotes.
    in_full: Option<DateWriter>,
    /// The current block: its first row, the text of its cells, and their positions, row after row.
    first_row: usize,
    text: Vec<u8>,
    fields: Vec<Field>,
}

impl<'c, 'a> FastPath<'c, 'a> {
    pub fn new(columns: &'c [Cells<'a>], binding: &Binding, arena: &'a Bump) -> Option<Self> {
        if columns.is_empty() {
            return None;
        }
        let samples: Vec<_> = columns.iter().map(|cells| cells.sample(arena)).collect::<Option<_>>()?;
        let mut template = binding.typed_template(&samples)?;
        if template.needs[usize::from(b'"')] == QUOTES {
            template.needs[usize::from(b'"')] = QUOTES | SINGLE_QUOTES;
        }
        let needles = Needles::new([Some(template.special), Some(b'"'), None, None]);
        let fields = vec![DECLINED; BLOCK_ROWS * columns.len()];
        let in_full = DateWriter::new(IN_FULL, Zone::default()).ok().filter(|_| !needles.contains(b' '));
        Some(Self { columns, samples, template, needles, in_full, first_row: 0, text: BOOLEANS.into(), fields })
    }

    /// Formats the cells of a new block of rows.
    pub fn format_block(&mut self, rows: Range<usize>, arena: &'a Bump) {
        self.first_row = rows.start;
        self.text.truncate(BOOLEANS.len());
        for position in 0..self.columns.len() {
            self.format_column(position, rows.clone(), arena);
        }
        self.text.extend([0; WINDOW]);
    }

    #[inline(never)]
    fn format_column(&mut self, position: usize, rows: Range<usize>, arena: &'a Bump) {
        let cells = &self.columns[position];
        let text = &mut self.text;
        let width = self.columns.len();
        let fields = self.fields[position..].chunks_mut(width).map(|row| &mut row[0]);
        let array = cells.array;
        if let Some(all) = array.as_primitive_opt::<Int64Type>() {
            format_numbers(&all.values()[rows.clone()], fields, text, numbers::integer, append_integer);
        } else if let Some(all) = array.as_primitive_opt::<Int32Type>() {
            let usual = |number: i32, slot: &mut _| numbers::integer(number.into(), slot);
            format_numbers(&all.values()[rows.clone()], fields, text, usual, append_integer);
        } else if let Some(all) = array.as_primitive_opt::<Float64Type>() {
            format_numbers(&all.values()[rows.clone()], fields, text, numbers::double, append_double);
        } else if let Some(all) = array.as_primitive_opt::<Decimal128Type>()
            && matches!(self.samples[position], Value::Double(_))
            && (1..=8).contains(&all.scale())
            && all.values()[rows.clone()].iter().all(|number| number.unsigned_abs() < 10u128.pow(16))
        {
            let usual = |number, slot: &mut _| numbers::decimal(number, all.scale() as usize, slot);
            format_numbers(&all.values()[rows.clone()], fields, text, usual, |_, _| DECLINED);
        } else if let Some(booleans) = cells.array.as_boolean_opt() {
            for (field, is) in fields.zip(&booleans.values().slice(rows.start, rows.len())) {
                *field = Field { start: 5 * usize::from(is), length: 5 - usize::from(is), needs: 0 };
            }
        } else if let Some((offsets, bytes)) = cells.texts {
            self.format_texts(position, &offsets[rows.start..=rows.end], bytes);
        } else {
            let mut values = [Value::Null; BLOCK_ROWS];
            let mut is_invalid = false;
            cells.fill(rows.clone(), &mut values, 1, arena, &mut |_, _| is_invalid = true);
            let kind = (!is_invalid).then(|| discriminant(&self.samples[position]));
            let dates = self.template.dates_of(position).or(self.in_full.as_ref());
            for (field, value) in fields.zip(&values) {
                let start = text.len();
                let is_plain = Some(discriminant(value)) == kind && format_value(value, dates, &self.needles, text);
                *field = Field { start, length: text.len() - start, needs: if is_plain { 0 } else { GENERAL_PATH } };
            }
        }
        if let Some(nulls) = cells.nulls.filter(|nulls| nulls.null_count() > 0) {
            for (field, row) in self.fields[position..].iter_mut().step_by(width).zip(rows) {
                field.needs = if nulls.is_null(row) { NULL } else { field.needs };
            }
        }
    }

    fn format_texts(&mut self, position: usize, offsets: &[i32], bytes: &[u8]) {
        let fields = &mut self.fields[position..];
        let width = self.columns.len();
        let first = offsets[0] as usize;
        let base = self.text.len();
        let length = offsets[offsets.len() - 1] as usize - first;
        if length > LONGEST_TEXTS {
            for row in fields.chunks_mut(width) {
                row[0] = DECLINED;
            }
            return;
        }
        for (row, ends) in fields.chunks_mut(width).zip(offsets.windows(2)) {
            row[0] = Field { start: base + ends[0] as usize - first, length: (ends[1] - ends[0]) as usize, needs: 0 };
        }
        self.text.extend_from_slice(&bytes[first..first + length]);
        // Pad the text, because the search reads only whole windows of 64 bytes.
        self.text.extend([b'0'; 64]);
        let mut own = 0;
        let mut needs_of_all = 0;
        for (at, byte) in Stream::new(&self.needles, &self.text, base).take_while(|(at, _)| *at < base + length) {
            while at >= fields[own].start + fields[own].length {
                own += width;
            }
            fields[own].needs |= self.template.needs[usize::from(byte)];
            needs_of_all |= fields[own].needs;
        }
        if needs_of_all & SINGLE_QUOTES != 0 {
            let fields = fields.iter_mut().step_by(width).take(offsets.len() - 1);
            for (field, ends) in fields.zip(offsets.windows(2)).filter(|(it, _)| it.needs & SINGLE_QUOTES != 0) {
                *field = append_with_quotes_doubled(&bytes[ends[0] as usize..ends[1] as usize], &mut self.text);
            }
        }
    }

    /// Adds plain rows of the current block from the start of `rows`, until one is not plain. Returns how many.
    #[inline(never)]
    pub fn run(&self, rows: Range<usize>, batch: &mut BatchBuilder) -> usize {
        let mut lines = self.fields.chunks_exact(self.columns.len()).skip(rows.start - self.first_row).take(rows.len());
        batch.add_lines(
            #[inline(always)]
            |out, at| self.template.write(&self.text, lines.next()?, out, at),
        ) as usize
    }
}

/// Appends a value, if it is plain.
#[inline(always)]
fn format_value(value: &Value, dates: Option<&DateWriter>, needles: &Needles, text: &mut Vec<u8>) -> bool {
    let start = text.len();
    match (*value, dates) {
        (Value::Long(digits) | Value::Double(digits), _) if digits.last().is_some_and(u8::is_ascii_digit) => {
            text.extend_from_slice(digits)
        }
        (Value::Text(bytes), _) if bytes.len() < LONGEST_TEXTS / BLOCK_ROWS && !needles.occur_in(bytes) => {
            text.extend_from_slice(bytes)
        }
        (Value::Date(moment), Some(dates)) if !moment.is_repeated() => dates.write(moment, text),
        (Value::Day(day), Some(dates)) => dates.write_day(day, text),
        _ => {}
    }
    text.len() > start
}

/// Formats each number in a slot with `usual`, or else at the end of the text with `other`.
#[inline(always)]
fn format_numbers<'f, N: Copy>(
    numbers: &[N],
    fields: impl Iterator<Item = &'f mut Field>,
    text: &mut Vec<u8>,
    usual: impl Fn(N, &mut Slot) -> Option<Range<usize>>,
    other: impl Fn(N, &mut Vec<u8>) -> Field,
) {
    let mut start = text.len();
    text.resize(start + size_of::<Slot>() * numbers.len(), 0);
    for (field, &number) in fields.zip(numbers) {
        *field = match usual(number, text[start..].first_chunk_mut().expect("each number has a slot")) {
            Some(own) => Field { start: start + own.start, length: own.end - own.start, needs: 0 },
            None => other(number, text),
        };
        start += size_of::<Slot>();
    }
}

fn append_with_quotes_doubled(cell: &[u8], text: &mut Vec<u8>) -> Field {
    let start = text.len();
    text.resize(start + 2 * cell.len(), 0);
    let room = &mut text[start..];
    let mut length = 0;
    // Each byte is written twice, and the second is kept only for a quote.
    for &byte in cell {
        room[length..length + 2].fill(byte);
        length += 1 + usize::from(byte == b'"');
    }
    text.truncate(start + length);
    Field { start, length, needs: QUOTES }
}

fn append_integer(number: impl itoa::Integer, text: &mut Vec<u8>) -> Field {
    append(itoa::Buffer::new().format(number).as_bytes(), text)
}

fn append_double(number: f64, text: &mut Vec<u8>) -> Field {
    if number.is_finite() { append(zmij::Buffer::new().format_finite(number).as_bytes(), text) } else { DECLINED }
}

#[inline(always)]
fn append(bytes: &[u8], text: &mut Vec<u8>) -> Field {
    let field = Field { start: text.len(), length: bytes.len(), needs: 0 };
    text.extend_from_slice(bytes);
    field
}
