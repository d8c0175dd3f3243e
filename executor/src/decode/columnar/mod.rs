//! Parquet and ORC, one row group or stripe at a time, and only the columns that are asked for.

mod alignment;
mod calendar;
mod cells;
mod fast_path;
mod null_text;
mod numbers;
mod orc;
mod orc_footer;
mod orc_time;
mod parquet;
mod side_by_side;
mod types;

use std::ops::Range;
use std::sync::OnceLock;

use arrow_array::RecordBatch;
use arrow_schema::Fields;
pub use calendar::Calendar;
use cells::Cells;
use consign_manifest::text::grouped;
use consign_manifest::{FieldList, Input, InputFormat};
use consign_value::Zone;

use self::fast_path::FastPath;
use super::guard::{LibraryError, guarded};
use super::{Context, Emit, names};
use crate::convert::{Batch, BatchBuilder, Binding, Key};
use crate::encode::NestedSerializer;
use crate::error::{Error, Result};
use crate::parallel::Block;
use crate::read::{Purpose, Seekable, SourceStore};
use crate::value::{Rejection, Value, describe};

/// Cells are turned into values a column at a time, for this many rows.
const BLOCK_ROWS: usize = 64;
const MAX_BATCH_BYTES: u64 = 2 << 20;

type Batches = Box<dyn Iterator<Item = std::result::Result<RecordBatch, LibraryError>> + Send>;

/// A file whose footer has been read.
trait Table {
    fn column_names(&self) -> Vec<String>;
    /// The columns, with the types that the file declares.
    fn fields(&self) -> Fields;
    fn row_count(&self) -> u64;
    /// About how many bytes these columns take in a row, where the rows are largest.
    fn row_bytes(&self, columns: &[usize]) -> u64;
    /// Whether the file's dates before October 1582 are Julian.
    fn is_hybrid(&self) -> bool;
    /// Reads the columns at these ascending positions, in at most so many `parts` that each have some of them.
    fn read(
        self: Box<Self>,
        columns: &[usize],
        batch_rows: usize,
        parts: usize,
    ) -> std::result::Result<Vec<Batches>, LibraryError>;
}

pub struct ColumnarReader<'m> {
    pub format: &'m InputFormat,
    pub zone: Zone,
    pub aligns_by_name: bool,
    pub typed_output: bool,
    pub null_text: Option<String>,
    /// The columns of the table that the files make up, if there are several.
    pub reference: OnceLock<Vec<String>>,
}

impl Block for RecordBatch {
    fn bytes(&self) -> usize {
        self.get_array_memory_size()
    }
}

impl ColumnarReader<'_> {
    /// The fields of the first input, or of the newest if a column has been added since.
    pub fn fields(&self, source: &SourceStore, inputs: &[Input]) -> Result<FieldList> {
        if inputs.len() == 1 && !self.aligns_by_name && !inputs[0].packing.is_some_and(|it| it.is_archive()) {
            return Ok(FieldList::default());
        }
        let newest = inputs.iter().skip(1).max_by_key(|input| (input.pin.modified, &input.path));
        let mut widest: Option<(String, Box<dyn Table>)> = None;
        for input in inputs.first().into_iter().chain(newest) {
            let peeked = source.read_indexed(input, Purpose::Peek, &mut |label, _, file| {
                let table = self.open(label, file, true)?;
                let rank = |names: Vec<String>| (names.len(), alignment::has_real_names(&names));
                if widest.as_ref().is_none_or(|(_, other)| rank(table.column_names()) > rank(other.column_names())) {
                    widest = Some((label.into(), table));
                }
                Err(Error::SeenEnough)
            });
            peeked.or_else(|error| if matches!(error, Error::SeenEnough) { Ok(()) } else { Err(error) })?;
        }
        let Some((label, table)) = widest else { return Ok(FieldList::default()) };
        self.reference.get_or_init(|| table.column_names());
        if self.aligns_by_name { self.fields_of(&label, &*table) } else { Ok(FieldList::default()) }
    }

    fn fields_of(&self, label: &str, table: &dyn Table) -> Result<FieldList> {
        let own = table.column_names();
        let fields = table.fields();
        let known = names::Names::new(&own);
        let names = self.selected().unwrap_or(&own).to_vec();
        let mut list = FieldList { names, ..FieldList::default() };
        if !self.typed_output {
            return Ok(list);
        }
        for (at, name) in list.names.iter().enumerate() {
            let position = if self.selected().is_some() { known.position(name) } else { Ok(at) };
            let data_type =
                fields[position.map_err(|problem| Error::bad_data(label, format!("it {problem}")))?].data_type();
            list.types.push(types::of(data_type));
            if types::is_kept_whole(data_type) {
                list.nested.insert(at, std::sync::Arc::new(data_type.clone()));
            }
        }
        Ok(list)
    }

    pub fn decode(&self, context: Context, file: &Seekable, emit: Emit) -> Result<()> {
        let label = context.label;
        let encoder = &context.conversion.encoder;
        let table = self.open(label, file, encoder.keeps_nested())?;
        let expected = table.row_count();
        if expected == 0 {
            return Ok(());
        }
        let (binding, wanted) = self.bind(context, &table.column_names())?;
        let mut columns: Vec<_> = wanted.iter().flatten().copied().collect();
        columns.sort_unstable();
        columns.dedup();
        if columns.is_empty() {
            // Constants alone still need the rows counted.
            columns.push(0);
        }
        // A column that the file lacks is read from one of nulls, which follows the others.
        let slot = |(column, output): (&Option<usize>, usize)| match column {
            Some(column) => (columns.partition_point(|other| other < column), encoder.serializer(output)),
            None => (columns.len(), None),
        };
        let slots: Vec<_> = wanted.iter().zip(context.conversion.columns_of_fields(wanted.len())).map(slot).collect();
        let by_count = (context.workers.block_bytes / 16 / columns.len()).clamp(64, 4096);
        let batch_rows =
            by_count.min((MAX_BATCH_BYTES / guarded(label, || Ok(table.row_bytes(&columns)))?.max(1)).max(1) as usize);
        let calendar = Calendar { zone: self.zone, is_hybrid: table.is_hybrid() };
        let parts = guarded(label, || table.read(&columns, batch_rows, context.workers.threads_per_file))?;
        let mut rows = 0;
        context.workers.in_order(
            |submit| side_by_side::read(label, parts, submit),
            |mut rows| {
                guarded(label, || {
                    if let Some(text) = &self.null_text {
                        rows = null_text::as_null(rows, text)?;
                    }
                    if wanted.contains(&None) {
                        rows = alignment::with_nulls(rows)?;
                    }
                    self.convert(&rows, &slots, &binding, calendar)
                })
            },
            |batch| {
                let batch = batch?;
                let first_row = rows + 1;
                rows += batch.counts.read;
                emit(label, first_row, batch)
            },
        )?;
        if rows != expected {
            return Err(Error::damaged(
                label,
                format!("it holds {} rows, but its footer says {}", grouped(rows), grouped(expected)),
            ));
        }
        Ok(())
    }

    fn selected(&self) -> Option<&[String]> {
        if let InputFormat::Parquet { select, .. } = self.format { select.as_deref() } else { None }
    }

    /// Reads a file's footer. With `keeps_nested`, lists, maps and structs will not become JSON.
    fn open(&self, label: &str, file: &Seekable, keeps_nested: bool) -> Result<Box<dyn Table>> {
        let table = guarded(label, || match self.format {
            InputFormat::Parquet { int96, .. } => parquet::open(file, *int96, keeps_nested),
            _ => orc::open(file),
        })?;
        if table.column_names() == ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]
        {
            let problem = "it belongs to a transactional (ACID) Hive table, whose rows only Hive can assemble. Export the table to plain ORC first";
            return Err(Error::bad_data(label, problem));
        }
        Ok(table)
    }

    /// The binding, and the file's column for each field that it expects. `None` for a column that the file lacks.
    pub fn bind<'a>(&self, context: Context<'a>, own: &[String]) -> Result<(Binding<'a>, Vec<Option<usize>>)> {
        let bad_data = |problem| Error::bad_data(context.label, problem);
        let reference = self.reference.get().map_or(own, Vec::as_slice);
        let known = names::Names::new(own);
        let in_reference = names::Names::new(reference);
        let position = |name: &str| match known.position(name) {
            Ok(position) => Ok(Some(position)),
            Err(_)
                if in_reference.position(name).is_ok()
                    && alignment::has_real_names(own)
                    && own.iter().all(|name| in_reference.position(name).is_ok()) =>
            {
                Ok(None)
            }
            Err(problem) => Err(format!("it {problem}")),
        };
        let takes_every_field = context.conversion.takes_every_field();
        let record = match self.selected() {
            Some(selected) => selected.iter().map(|name| position(name)).collect(),
            None => alignment::align(reference, own, takes_every_field, takes_every_field && self.aligns_by_name),
        };
        let record = || record.as_ref().map_err(|problem| bad_data(problem.clone()));
        let width = if takes_every_field { record()?.len() } else { 0 };
        let mut wanted = Vec::new();
        let binding = context.conversion.bind(context.facts, Some(width), |key| {
            wanted.push(match key {
                Key::Index(index) => {
                    let record = record()?;
                    let beyond =
                        || bad_data(format!("it has {} columns, too few for the one with index {index}", record.len()));
                    *record.get(index).ok_or_else(beyond)?
                }
                Key::Name(name) => position(name).map_err(bad_data)?,
            });
            Ok(wanted.len() - 1)
        })?;
        Ok((binding, wanted))
    }

    pub fn convert(
        &self,
        rows: &RecordBatch,
        slots: &[(usize, Option<&NestedSerializer>)],
        binding: &Binding,
        calendar: Calendar,
    ) -> std::result::Result<Batch, LibraryError> {
        let arena = binding.arena();
        let schema = rows.schema_ref();
        let columns = slots.iter().map(|&(slot, serializer)| match (rows.column(slot), schema.field(slot)) {
            (array, field) if let Some(serializer) = serializer => {
                Cells::serialized(array, field, serializer, calendar)
            }
            (array, field) if self.typed_output => Cells::with_bytes(array, field, calendar),
            (array, field) => Cells::new(array, field, calendar),
        });
        let columns = columns.collect::<std::result::Result<Vec<_>, _>>()?;
        let mut batch = BatchBuilder::new(binding, &arena);
        let width = columns.len().max(1);
        let mut table = vec![Value::Null; BLOCK_ROWS * width];
        let mut flaws = Vec::new();
        let mut add = |block: Range<usize>, batch: &mut _| {
            flaws.clear();
            for (position, cells) in columns.iter().enumerate() {
                let name = schema.field(slots[position].0).name();
                let mut flawed = |row, problem| flaws.push((row, name, problem));
                cells.fill(block.clone(), &mut table[position..], width, &arena, &mut flawed);
            }
            for (row, fields) in block.zip(table.chunks(width)) {
                let outcome = match flaws.iter().find(|(flawed, ..)| *flawed == row) {
                    Some((_, name, problem)) => Err(Rejection::of(name, format!("column `{name}` {problem}"))),
                    None => BatchBuilder::add(batch, fields),
                };
                batch.count_record(outcome, || row as u64, |out| describe(&fields[..columns.len()], out));
            }
        };
        // One row is not worth a line template.
        let mut fast_path = if rows.num_rows() > 1 { FastPath::new(&columns, binding, &arena) } else { None };
        for first in (0..rows.num_rows()).step_by(BLOCK_ROWS) {
            let mut block = first..rows.num_rows().min(first + BLOCK_ROWS);
            let mut declined = 0;
            if let Some(fast_path) = &mut fast_path {
                fast_path.format_block(block.clone(), &arena);
            }
            while let Some(plain) = &fast_path
                && !block.is_empty()
            {
                block.start += plain.run(block.clone(), &mut batch);
                if let Some(row) = block.next() {
                    add(row..row + 1, &mut batch);
                }
                declined += 1;
                if declined > BLOCK_ROWS / 2 {
                    fast_path = None;
                }
            }
            if !block.is_empty() {
                add(block, &mut batch);
            }
        }
        Ok(batch.finish())
    }
}
