//! Turns the columns of a record into the bytes of a line.

mod chunk;
#[cfg(feature = "columnar")]
mod columnar;
mod delimited;
mod fit;
mod hive;
mod json;
mod literal;
mod partition;
mod separators;
mod sql;
mod ta_json;
mod table;
pub mod template;

use std::num::NonZeroU64;
#[cfg(feature = "columnar")]
use std::sync::Arc;

use consign_manifest::{Columns, Compression, FieldList, InputFormat, Outgoing, Output, OutputFormat, Records};
use consign_value::{DateWriter, IN_FULL, Zone};

use crate::charset::Charset;
use crate::error::{Error, Result};
use crate::value::{Arena, Rejection, Value, serialized};

pub use chunk::{Chunk, Marks, Origins};
pub use table::RowWriter;

#[cfg(feature = "columnar")]
pub use {
    columnar::{Assembler, CellTemplate, CellWriter, Group, INT96_KEY, NestedSerializer},
    json::JsonWriter,
};

use self::partition::Partitioner;
use self::template::{LineTemplate, TemplateColumn};

pub struct Encoder {
    pub compression: Option<Compression>,
    pub marks: Marks,
    /// The names of the columns that go into a file. Empty if records have none.
    pub column_names: Vec<String>,
    format: Format,
    partitioner: Option<Partitioner>,
    line_separator: Vec<u8>,
    charset: Charset,
    /// What every output starts with.
    preamble: Vec<u8>,
    /// A line that follows every so many records, and the last one.
    commits: Option<(NonZeroU64, Vec<u8>)>,
}

enum Format {
    Delimited(Box<delimited::DelimitedWriter>),
    Json(Box<json::ObjectWriter>),
    TaJson(Box<ta_json::TaWriter>),
    Sql(Box<sql::InsertWriter>),
    Table(Box<RowWriter>),
    Serialized,
    Hive(Box<hive::HiveWriter>),
    #[cfg(feature = "columnar")]
    Cells(Arc<CellWriter>),
    /// Checks each record as Parquet or ORC would, and writes it as JSON.
    #[cfg(feature = "columnar")]
    CellsAsJson(Box<(CellWriter, json::ObjectWriter)>),
}

/// Where encoded records go.
#[derive(Clone, Copy, PartialEq)]
pub enum EncodeFor {
    Files,
    /// Standard output, where typed values are shown as JSON.
    Display,
}

impl Encoder {
    /// An encoder for the rows of a table. Until its columns are known there is no `writer`, and values are only
    /// serialized.
    pub fn for_table(writer: Option<RowWriter>) -> Self {
        let (format, line_separator) =
            writer.map_or((Format::Serialized, vec![]), |it| (Format::Table(it.into()), vec![b'\n']));
        let charset = Charset::UTF_8;
        Self {
            compression: None,
            marks: Marks::Origins,
            column_names: Vec::new(),
            format,
            partitioner: None,
            line_separator,
            charset,
            preamble: vec![],
            commits: None,
        }
    }

    /// An encoder that gives the cells of a Parquet or ORC output, and nothing else.
    #[cfg(feature = "columnar")]
    pub fn of_cells(cells: Arc<CellWriter>) -> Self {
        Self { format: Format::Cells(cells), marks: Marks::None, ..Self::for_table(None) }
    }

    pub fn new(records: &Records, zone: Zone, fields: &FieldList, encode_for: EncodeFor) -> Result<Self> {
        let output = &records.output;
        let mut columns = records.outgoing(fields);
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        // With no names there are no records either.
        let is_partitioned = !output.partitions.is_empty() && !names.is_empty();
        let partitioner = if is_partitioned { Some(Partitioner::new(&output.partitions, &names, zone)?) } else { None };
        if let Some(partitioner) = &partitioner {
            columns = partitioner.kept.iter().map(|&column| columns[column].clone()).collect();
        }
        let is_json = matches!((&records.columns, &records.input), (Columns::All { .. }, Some(InputFormat::Json(_))));
        let has_open_keys = is_json && !output.format.is_typed() && !is_partitioned;
        let mut encoder = Self::of_columns(output, zone, &columns, fields, has_open_keys, encode_for)?;
        if is_partitioned || output.max_file_bytes.is_some() {
            encoder.marks = Marks::Ends;
        }
        Ok(Self { partitioner, ..encoder })
    }

    /// An encoder for these columns. With `has_open_keys`, a record may have keys beyond them.
    #[cfg_attr(not(feature = "columnar"), expect(unused_variables))]
    fn of_columns(
        output: &Output,
        zone: Zone,
        columns: &[Outgoing],
        fields: &FieldList,
        has_open_keys: bool,
        encode_for: EncodeFor,
    ) -> Result<Self> {
        let column_names = &columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        let is_binary = output.format.columnar().is_some() && encode_for == EncodeFor::Files;
        let line_separator = if is_binary { b"" } else { output.line_separator.as_bytes() };
        let format = match &output.format {
            OutputFormat::Delimited(format) => {
                Format::Delimited(delimited::DelimitedWriter::new(format, line_separator, zone)?.into())
            }
            OutputFormat::Json { date_format } => Format::Json(
                json::ObjectWriter::new(column_names, date_writer(date_format, zone)?, has_open_keys)?.into(),
            ),
            OutputFormat::TaJson(format) => {
                Format::TaJson(ta_json::TaWriter::new(format, zone, column_names, has_open_keys)?.into())
            }
            OutputFormat::Sql(format) => Format::Sql(sql::InsertWriter::new(format, zone)?.into()),
            OutputFormat::HiveText(format) => {
                Format::Hive(hive::HiveWriter::new(format, fit::Fitter::for_output(output, zone)?).into())
            }
            #[cfg(feature = "columnar")]
            OutputFormat::Parquet(_) | OutputFormat::Orc(_) if is_binary => {
                Format::Cells(CellWriter::new(output, columns, fields, zone)?.into())
            }
            #[cfg(feature = "columnar")]
            OutputFormat::Parquet(_) | OutputFormat::Orc(_) => {
                let cells = CellWriter::new(output, columns, &FieldList::default(), zone)?;
                let json = json::ObjectWriter::unchecked(&cells.names(), date_writer(IN_FULL, zone)?, false);
                Format::CellsAsJson((cells, json).into())
            }
            #[cfg(not(feature = "columnar"))]
            OutputFormat::Parquet(_) | OutputFormat::Orc(_) => return Err(Error::lacks("columnar")),
            OutputFormat::Rows => {
                Format::Json(json::ObjectWriter::unchecked(column_names, date_writer(IN_FULL, zone)?, false).into())
            }
        };
        let charset = Charset::named(&output.encoding)?;
        let mut encoder = Self {
            compression: output.compression,
            marks: Marks::None,
            column_names: column_names.clone(),
            format,
            partitioner: None,
            line_separator: line_separator.into(),
            charset,
            preamble: vec![],
            commits: None,
        };
        let mut preamble = Chunk::default();
        if charset == Charset::Utf16 {
            preamble.bytes.extend(b"\xfe\xff");
        }
        if let (Some(titles), Format::Delimited(writer)) =
            (delimited::titles(&output.format, column_names), &encoder.format)
        {
            let titles: Vec<_> = titles.iter().map(|title| Value::Text(title.as_bytes())).collect();
            let mut line = Vec::new();
            writer.write_titles(&titles, &mut line, &mut preamble.scratch);
            line.extend_from_slice(line_separator);
            charset
                .encode(&line, &mut preamble.bytes)
                .map_err(|problem| Error::bad_data("the output's header", problem))?;
        }
        encoder.preamble = preamble.bytes.to_vec();
        if let OutputFormat::Sql(sql) = &output.format {
            let mut line = Vec::new();
            charset.encode(&[b"commit;", line_separator].concat(), &mut line).map_err(Error::bad_manifest)?;
            encoder.commits = Some((sql.commit_every, line));
            encoder.marks = Marks::Ends;
        }
        Ok(encoder)
    }

    /// Whether a row may end in one more value: an object of the keys that the columns lack.
    pub fn takes_extra_keys(&self) -> bool {
        matches!(self.format, Format::Json(_)) || matches!(&self.format, Format::TaJson(ta) if ta.takes_extra_keys())
    }

    /// The cell writer, if the output is Parquet or ORC.
    #[cfg(feature = "columnar")]
    pub fn cells(&self) -> Option<&Arc<CellWriter>> {
        if let Format::Cells(cells) = &self.format { Some(cells) } else { None }
    }

    #[cfg(feature = "columnar")]
    pub fn keeps_nested(&self) -> bool {
        self.cells().is_some_and(|cells| cells.keeps_nested())
    }

    /// The serializer of a column that is written as the list, map or struct that it was read as.
    #[cfg(feature = "columnar")]
    pub fn serializer(&self, column: usize) -> Option<&NestedSerializer> {
        let written =
            self.partitioner.as_ref().map_or(Some(column), |it| it.kept.iter().position(|&kept| kept == column));
        self.cells()?.serializer(written?)
    }

    /// The fast path for records with these columns, if the output has one.
    pub fn template(&self, columns: &[TemplateColumn]) -> Option<LineTemplate> {
        let is_plain = self.charset == Charset::UTF_8 && matches!(&self.line_separator[..], b"\n" | b"\r\n");
        let mut template = match &self.format {
            _ if !is_plain || self.marks != Marks::None || columns.is_empty() => None,
            Format::Delimited(writer) => writer.template(columns),
            Format::Json(writer) => writer.template(columns),
            Format::TaJson(writer) => writer.template(columns),
            _ => None,
        }?;
        template.add_bytes(&self.line_separator);
        Some(template)
    }

    /// The same for Parquet and ORC.
    #[cfg(feature = "columnar")]
    pub fn cell_template<'a>(&'a self, columns: &[TemplateColumn<'a>]) -> Option<CellTemplate<'a>> {
        CellTemplate::new(self.cells()?, self.partitioner.as_ref(), columns)
    }

    pub fn preamble(&self) -> &[u8] {
        &self.preamble
    }

    pub fn commits(&self) -> Option<(NonZeroU64, &[u8])> {
        self.commits.as_ref().map(|(every, line)| (*every, line.as_slice()))
    }

    /// Appends one line, or nothing and the reason for rejecting the record.
    #[inline]
    pub fn write<'a>(
        &'a self,
        row: &[Value<'a>],
        arena: &'a Arena,
        to: &mut Chunk,
    ) -> std::result::Result<(), Rejection> {
        let Some(partitioner) = &self.partitioner else { return self.write_line(row, arena, to) };
        let start = to.folders.len();
        let row = partitioner.place(row, arena, &mut to.folders, &mut to.scratch);
        let outcome = row.and_then(|row| self.write_line(row, arena, to));
        outcome.inspect(|()| to.folders.push(0)).inspect_err(|_| to.folders.truncate(start))
    }

    #[inline]
    fn write_line<'a>(
        &'a self,
        row: &[Value<'a>],
        arena: &'a Arena,
        to: &mut Chunk,
    ) -> std::result::Result<(), Rejection> {
        let start = to.bytes.len();
        let out = &mut *to.bytes;
        let mut outcome = match &self.format {
            Format::Delimited(writer) => writer.write(row, arena, out, &mut to.scratch),
            Format::Json(writer) => writer.write(row, out).map_err(Rejection::from),
            Format::TaJson(writer) => writer.write(row, arena, out),
            Format::Sql(writer) => writer.write(row, out, &mut to.scratch).map_err(Rejection::from),
            Format::Table(writer) => writer.write(row, arena, out),
            Format::Hive(writer) => writer.write(row, arena, out),
            #[cfg(feature = "columnar")]
            Format::Cells(writer) => writer.write(row, arena, out),
            #[cfg(feature = "columnar")]
            Format::CellsAsJson(writers) => writers
                .0
                .write(row, arena, &mut Vec::new())
                .and_then(|()| writers.1.write(row, out).map_err(Rejection::from)),
            Format::Serialized => {
                row.iter().for_each(|value| serialized::write(value, out));
                Ok(())
            }
        };
        push(out, &self.line_separator);
        if outcome.is_ok() && self.charset != Charset::UTF_8 {
            to.scratch.clear();
            to.scratch.extend(out.drain(start..));
            outcome = self.charset.encode(&to.scratch, out).map_err(Rejection::from);
        }
        outcome.inspect_err(|_| out.truncate(start))
    }
}

fn date_writer(pattern: &str, zone: Zone) -> Result<DateWriter> {
    DateWriter::new(pattern, zone).map_err(Error::bad_manifest)
}

/// Appends a separator. It is nearly always one byte, which is not worth a call to `memcpy`.
#[inline(always)]
fn push(out: &mut Vec<u8>, bytes: &[u8]) {
    match bytes {
        [] => {}
        [byte] => out.push(*byte),
        _ => out.extend_from_slice(bytes),
    }
}

/// Appends a value with nothing escaped. Null appends nothing.
#[inline(always)]
fn push_plain(value: &Value, dates: &DateWriter, out: &mut Vec<u8>) {
    match *value {
        Value::Null => {}
        Value::Text(text) | Value::Long(text) | Value::Double(text) | Value::Json(text) | Value::Bytes(text) => {
            out.extend_from_slice(text)
        }
        Value::Boolean(true) => out.extend_from_slice(b"true"),
        Value::Boolean(false) => out.extend_from_slice(b"false"),
        Value::Date(moment) => dates.write(moment, out),
        Value::Day(day) => dates.write_day(day, out),
    }
}

/// Moves what follows `start` between quotes, with `escape` before each quote in it.
fn enquote(out: &mut Vec<u8>, start: usize, quote: u8, escape: u8, scratch: &mut Vec<u8>) {
    scratch.clear();
    scratch.extend_from_slice(&out[start..]);
    if escape != quote {
        *scratch = scratch.split(|&byte| byte == escape).collect::<Vec<_>>().join([escape; 2].as_slice());
    }
    out.truncate(start);
    out.resize(start + 2 * scratch.len() + 2, quote);
    let (_, _, written) = csv_core::quote(scratch, &mut out[start + 1..], quote, escape, escape == quote);
    out.truncate(start + written + 2);
}
