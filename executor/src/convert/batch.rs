use consign_manifest::Counts;
use consign_manifest::text::counted;

use super::FilterResult;
use super::conversion::{Binding, BoundColumn, Conversion, ValueSource};
use crate::encode::template::Page;
use crate::encode::{Chunk, Marks};
use crate::notice::{Notice, Notices};
use crate::value::{Arena, Cast, Rejection, Sum, Value};

/// The result of converting some consecutive records.
#[derive(Default)]
pub struct Batch {
    pub chunk: Chunk,
    pub counts: Counts,
    pub rejects: Vec<Reject>,
    pub notices: Notices,
    /// The sum of the column that a trailer or a control file totals. Rejected records count too.
    pub sum: Sum,
    /// How many records the fast path wrote.
    #[cfg(test)]
    pub on_fast_path: u64,
    /// The file's header, if this is its first batch and the header differs from the first file's.
    pub header: Option<Vec<String>>,
}

pub struct Reject {
    /// The record's line, counted from the batch's first. In a file without lines, its row.
    pub line: u64,
    pub rejection: Rejection,
    pub record: Vec<u8>,
    /// How many of the batch's records were written before this one.
    pub written_before: u64,
}

/// Converts records one by one, with no allocation for each.
pub struct BatchBuilder<'a> {
    binding: &'a Binding<'a>,
    pub arena: &'a Arena,
    row: Vec<Value<'a>>,
    batch: Batch,
    first_notices: Vec<(Notice, u64, String)>,
    keeps_origins: bool,
    page: Option<Box<Page>>,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(binding: &'a Binding<'a>, arena: &'a Arena) -> Self {
        let keeps_origins = binding.conversion.encoder.marks == Marks::Origins;
        Self {
            binding,
            arena,
            row: Vec::new(),
            batch: Batch::default(),
            first_notices: Vec::new(),
            keeps_origins,
            page: None,
        }
    }

    /// Writes or filters a record, or says why it is rejected. Either way `count_record` must follow.
    #[inline]
    pub fn add(&mut self, fields: &[Value<'a>]) -> Result<(), Rejection> {
        let conversion = self.binding.conversion;
        if let Some(bound) = &self.binding.summed {
            self.add_to_sum(bound, fields);
        }
        if self.convert(fields)? == FilterResult::Filtered {
            self.batch.counts.filtered += 1;
        } else {
            conversion.encoder.write(&self.row, self.arena, &mut self.batch.chunk)?;
            self.batch.counts.written += 1;
            if conversion.encoder.marks != Marks::None {
                self.batch.chunk.ends.push(self.batch.chunk.bytes.len());
            }
        }
        Ok(())
    }

    /// Adds lines from the fast path. `next` writes one at an offset in a page and returns its end, or `None` to stop.
    /// Returns how many were added.
    #[inline(always)]
    pub fn add_lines(&mut self, mut next: impl FnMut(&mut Page, usize) -> Option<usize>) -> u64 {
        let page = self.page.get_or_insert_with(|| Box::new([0; _]));
        let mut count = 0;
        let mut filled = 0;
        let marks_ends = self.binding.conversion.encoder.marks == Marks::Ends;
        while let Some(end) = next(page, filled) {
            count += 1;
            filled = end;
            if marks_ends {
                self.batch.chunk.ends.push(self.batch.chunk.bytes.len() + end);
            }
            if filled > page.len() / 2 {
                self.batch.chunk.bytes.extend_from_slice(&page[..std::mem::take(&mut filled)]);
            }
        }
        self.batch.chunk.bytes.extend_from_slice(&page[..filled]);
        self.batch.counts.read += count;
        self.batch.counts.written += count;
        #[cfg(test)]
        {
            self.batch.on_fast_path += count;
        }
        count
    }

    /// Takes over the folders of the records that the fast path has just added.
    #[cfg(feature = "columnar")]
    pub fn add_folders(&mut self, folders: &mut Vec<u8>) {
        self.batch.chunk.folders.append(folders);
    }

    #[inline(never)]
    fn add_to_sum(&mut self, bound: &BoundColumn, fields: &[Value<'a>]) {
        let (ValueSource::Field(index), Some(cast)) = (&bound.from, bound.cast) else { return };
        let mut number = Value::Null;
        if let Some(Value::Text(text)) = fields.get(*index)
            && cast.apply(&Value::Text(text.trim_ascii()), self.arena, &mut number)
            && let Value::Double(digits) = number
        {
            self.batch.sum.add(Sum::of(digits).unwrap_or_default());
        }
    }

    /// Counts a record and keeps its rejection. Its line and its text are computed only if they are needed.
    #[inline(always)]
    pub fn count_record(
        &mut self,
        outcome: Result<(), Rejection>,
        line: impl FnOnce() -> u64,
        record: impl FnOnce(&mut Vec<u8>),
    ) {
        self.batch.counts.read += 1;
        if outcome.is_err() || self.arena.has_first_notice() || self.keeps_origins {
            self.note(outcome, line(), record);
        }
    }

    #[inline(never)]
    fn note(&mut self, outcome: Result<(), Rejection>, line: u64, write_record: impl FnOnce(&mut Vec<u8>)) {
        if self.arena.has_first_notice() {
            self.first_notices
                .extend(self.arena.take_first_notices().into_iter().map(|(notice, example)| (notice, line, example)));
        }
        let Chunk { ends, origins, .. } = &mut self.batch.chunk;
        if self.keeps_origins && origins.lines.len() < ends.len() {
            origins.push(line, write_record);
        } else if let Err(rejection) = outcome {
            let mut record = Vec::new();
            write_record(&mut record);
            self.batch.rejects.push(Reject { line, rejection, record, written_before: self.batch.counts.written });
            self.batch.counts.rejected += 1;
        }
    }

    /// Notes a line that is skipped, and is not counted as a record.
    #[cold]
    pub fn skip_line(&mut self, notice: Notice, line: impl FnOnce() -> u64, text: &[u8]) {
        self.batch.notices.add(notice, 1, line(), Value::Text(text).excerpt());
    }

    pub fn finish(mut self) -> Batch {
        for (notice, line, example) in self.first_notices {
            self.batch.notices.add(notice, self.arena.count(notice), line, example);
        }
        self.batch
    }

    #[inline]
    fn convert(&mut self, fields: &[Value<'a>]) -> Result<FilterResult, Rejection> {
        let conversion = self.binding.conversion;
        let Binding { starts_with_fields, bound_columns, .. } = self.binding;
        let first = if *starts_with_fields { fields.len() } else { 0 };
        if *starts_with_fields {
            fields.clone_into(&mut self.row);
        }
        self.row.resize(first + bound_columns.len(), Value::Null);
        for (column, bound) in self.row[first..].iter_mut().zip(bound_columns) {
            let value = match &bound.from {
                ValueSource::Field(index) => fields.get(*index).ok_or_else(|| too_short(bound, fields))?,
                ValueSource::Fixed(value) => value,
            };
            match bound.cast {
                None => *column = *value,
                Some(cast) if cast.apply(value, self.arena, column) => {}
                Some(cast) => *column = cast_trimmed(conversion, bound, cast, value, fields, self.arena)?,
            }
        }
        if conversion.has_edits || conversion.dates_as_text {
            conversion.edit(&mut self.row, self.arena)
        } else {
            Ok(FilterResult::Kept)
        }
    }
}

#[cold]
fn cast_trimmed<'a>(
    conversion: &Conversion,
    bound: &BoundColumn,
    cast: &Cast,
    value: &Value<'a>,
    fields: &[Value],
    arena: &'a Arena,
) -> Result<Value<'a>, Rejection> {
    let mut typed = Value::Null;
    match value {
        Value::Text(text)
            if conversion.trims_typed_fields && cast.apply(&Value::Text(text.trim_ascii()), arena, &mut typed) =>
        {
            Ok(typed)
        }
        _ => Err(Rejection::of(
            &bound.name,
            format!("{}: {}{}", bound.label, cast.rejection(*value), separator_hint(fields)),
        )),
    }
}

#[cold]
fn too_short(bound: &BoundColumn, fields: &[Value]) -> Rejection {
    let has = counted(fields.len() as u64, "field");
    Rejection::of(&bound.name, format!("it has {has}, too few for {}{}", bound.label, separator_hint(fields)))
}

fn separator_hint(fields: &[Value]) -> String {
    crate::value::other_separator(fields).map(|hint| format!("; {hint}")).unwrap_or_default()
}
