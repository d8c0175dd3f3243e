use parquet::column::page::{Page, PageReader};
use parquet::file::serialized_reader::SerializedPageReader;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{Decimal128Array, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use consign_manifest::Int96;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Encoding, LogicalType, Type};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Node, TypePtr};

use super::cells::{is_uuid, uuid, wide_timestamp};
use super::{Batches, LibraryError, Table};
use crate::encode::INT96_KEY;
use crate::read::{Cursor, Seekable};

struct ParquetTable {
    file: Seekable,
    metadata: ArrowReaderMetadata,
    /// Whether each column is a string, though it is read as bytes.
    strings: Vec<bool>,
    /// Whether an INT96 is an instant, as for Spark and Hive. Other writers store a local time.
    int96_is_instant: bool,
    is_hybrid: bool,
}

pub fn open(file: &Seekable, int96: Option<Int96>, keeps_nested: bool) -> Result<Box<dyn Table>, LibraryError> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(file)?;
    let about = footer.file_metadata();
    let metadata_value = |key: &str| {
        Some(about.key_value_metadata()?.iter().find(|it| it.key == key)?.value.as_deref().unwrap_or_default())
    };
    let int96_is_instant = match (metadata_value(INT96_KEY), int96) {
        (Some(own), _) => own == "instant",
        (None, Some(int96)) => int96 == Int96::Instant,
        (None, None) => about.created_by().is_some_and(|writer| writer.starts_with("parquet-mr version")),
    };
    let is_string =
        |node: &TypePtr| matches!(node.get_basic_info().converted_type(), ConvertedType::UTF8 | ConvertedType::ENUM);
    let strings = about.schema().get_fields().iter().map(is_string).collect();
    let is_hybrid = metadata_value("org.apache.spark.legacyDateTime").is_some()
        || metadata_value("org.apache.spark.version").is_some_and(|version| version.starts_with("2."))
        || metadata_value("writer.date.proleptic") == Some("false");
    let schema = SchemaDescriptor::new(strings_as_bytes(
        &about.schema_descr().root_schema_ptr(),
        if keeps_nested { 1 } else { usize::MAX },
    )?);
    // This also drops any Arrow schema that the writer left, which would turn plain columns into other kinds.
    let about = FileMetaData::new(about.version(), about.num_rows(), None, None, schema.into(), None);
    let footer = ParquetMetaData::new(about, footer.into_builder().take_row_groups());
    let metadata = ArrowReaderMetadata::try_new(footer.into(), ArrowReaderOptions::new())?;
    Ok(Box::new(ParquetTable { file: file.clone(), metadata, strings, int96_is_instant, is_hybrid }))
}

/// Retypes strings as bytes. The library fails a whole file for one invalid string, where only its record is bad.
fn strings_as_bytes(node: &TypePtr, levels: usize) -> parquet::errors::Result<TypePtr> {
    let basic_info = node.get_basic_info();
    Ok(match &**node {
        Node::GroupType { .. } if levels == 0 => node.clone(),
        Node::GroupType { fields, .. } => {
            let fields = fields.iter().map(|field| strings_as_bytes(field, levels - 1)).collect::<Result<_, _>>()?;
            Node::GroupType { basic_info: basic_info.clone(), fields }.into()
        }
        _ if basic_info.converted_type() == ConvertedType::UTF8 => {
            let bytes = Node::primitive_type_builder(node.name(), Type::BYTE_ARRAY);
            bytes.with_repetition(basic_info.repetition()).build()?.into()
        }
        _ => node.clone(),
    })
}

impl Table for ParquetTable {
    fn column_names(&self) -> Vec<String> {
        self.metadata.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn fields(&self) -> Fields {
        let mut leaves = self.metadata.parquet_schema().columns().iter();
        let declared = |(field, &is_string): (&FieldRef, _)| match self.refine(field, &mut leaves) {
            field if is_uuid(&field) || is_string && !field.data_type().is_nested() => {
                Field::clone(&field).with_data_type(DataType::Utf8).into()
            }
            field => field,
        };
        self.metadata.schema().fields().iter().zip(&self.strings).map(declared).collect()
    }

    fn row_count(&self) -> u64 {
        let footer = self.metadata.metadata();
        let in_groups = footer.row_groups().iter().fold(0i64, |rows, group| rows.saturating_add(group.num_rows()));
        footer.file_metadata().num_rows().max(in_groups) as u64
    }

    fn row_bytes(&self, columns: &[usize]) -> u64 {
        let schema = self.metadata.parquet_schema();
        let groups = self.metadata.metadata().row_groups();
        let of_group = |(number, group): (usize, &RowGroupMetaData)| {
            let rows = group.num_rows().max(1) as u64;
            let chunks = group.columns().iter().enumerate();
            let chunks = chunks.filter(|(leaf, _)| columns.binary_search(&schema.get_column_root_idx(*leaf)).is_ok());
            let size = |(_, chunk): (_, &ColumnChunkMetaData)| match chunk.unencoded_byte_array_data_bytes() {
                Some(bytes) => bytes.unsigned_abs() / rows,
                // A dictionary holds a value once, however many rows have it.
                None if number == 0 => {
                    (chunk.uncompressed_size().unsigned_abs() / rows).max(self.longest_entry(chunk).unwrap_or(0))
                }
                None => chunk.uncompressed_size().unsigned_abs() / rows,
            };
            chunks.map(size).fold(0, u64::saturating_add)
        };
        groups.iter().enumerate().map(of_group).max().unwrap_or(0)
    }

    fn is_hybrid(&self) -> bool {
        self.is_hybrid
    }

    fn read(self: Box<Self>, columns: &[usize], batch_rows: usize, parts: usize) -> Result<Vec<Batches>, LibraryError> {
        columns.chunks(columns.len().div_ceil(parts)).map(|some| self.batches(some, batch_rows)).collect()
    }
}

impl ParquetTable {
    /// In nanoseconds an INT96 wraps outside the years 1677 to 2262, and in microseconds it loses digits. So it is
    /// read both ways, and the two are put together.
    fn batches(&self, columns: &[usize], batch_rows: usize) -> Result<Batches, LibraryError> {
        let parquet_schema = self.metadata.parquet_schema();
        let mut leaves = parquet_schema.columns().iter();
        let fields = self.metadata.schema().fields();
        let coarse_fields: Vec<_> = fields.iter().map(|field| self.refine(field, &mut leaves)).collect();
        let is_int96 = |&column: &usize| {
            fields[column] != coarse_fields[column] && matches!(fields[column].data_type(), DataType::Timestamp(..))
        };
        let int96: Vec<usize> = columns.iter().copied().filter(is_int96).collect();
        let slots: Vec<_> = int96.iter().map(|column| columns.partition_point(|other| other < column)).collect();

        let coarse = if coarse_fields[..] == fields[..] {
            self.metadata.clone()
        } else {
            let options = ArrowReaderOptions::new().with_schema(Schema::new(coarse_fields).into());
            ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)?
        };
        let coarse = self.reader(coarse, columns, batch_rows)?;
        if int96.is_empty() {
            return Ok(Box::new(coarse.map(|batch| Ok(batch?))));
        }
        let fine = self.reader(self.metadata.clone(), &int96, batch_rows)?;
        Ok(Box::new(coarse.zip(fine).map(move |(coarse, fine)| join_int96(&coarse?, &fine?, &slots))))
    }

    /// The length of the longest text in a column's dictionary, if it has one.
    fn longest_entry(&self, chunk: &ColumnChunkMetaData) -> Option<u64> {
        let is_indexed = |it: Encoding| matches!(it, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
        if chunk.column_type() != Type::BYTE_ARRAY || !chunk.encodings().any(is_indexed) {
            return None;
        }
        let page = SerializedPageReader::new(self.file.clone().into(), chunk, 0, None).ok()?.get_next_page().ok()??;
        let Page::DictionaryPage { buf, .. } = page else { return None };
        let mut rest = &buf[..];
        let lengths = std::iter::from_fn(|| {
            let (length, after) = rest.split_first_chunk()?;
            let length = u32::from_le_bytes(*length);
            rest = after.get(length as usize..)?;
            Some(length.into())
        });
        lengths.max()
    }

    fn reader(
        &self,
        metadata: ArrowReaderMetadata,
        columns: &[usize],
        rows: usize,
    ) -> Result<ParquetRecordBatchReader, LibraryError> {
        let projection = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), metadata);
        Ok(builder.with_projection(projection).with_batch_size(rows).build()?)
    }

    /// Retypes an INT96 as microseconds, and marks a UUID. `leaves` are the file's leaf columns, from this field's
    /// first on.
    fn refine<'a>(&self, field: &FieldRef, leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Struct(fields) => {
                DataType::Struct(fields.iter().map(|field| self.refine(field, leaves)).collect())
            }
            DataType::List(item) => DataType::List(self.refine(item, leaves)),
            DataType::Map(entry, sorted) => DataType::Map(self.refine(entry, leaves), *sorted),
            _ => match leaves.next() {
                Some(leaf) if leaf.physical_type() == Type::INT96 => {
                    DataType::Timestamp(TimeUnit::Microsecond, self.int96_is_instant.then(|| "UTC".into()))
                }
                Some(leaf) if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => return uuid(field).into(),
                _ => return field.clone(),
            },
        };
        Arc::new(Field::clone(field).with_data_type(data_type))
    }
}

fn join_int96(coarse: &RecordBatch, fine: &RecordBatch, slots: &[usize]) -> Result<RecordBatch, LibraryError> {
    let mut fields = coarse.schema_ref().fields().to_vec();
    let mut columns = coarse.columns().to_vec();
    for (&slot, wrapped) in slots.iter().zip(fine.columns()) {
        let wrapped = wrapped.as_primitive::<TimestampNanosecondType>().values();
        let microseconds = columns[slot].as_primitive::<TimestampMicrosecondType>().iter();
        let whole = |(micro, wrapped): (Option<i64>, &i64)| {
            micro.map(|micro| i128::from(micro) * 1000 + i128::from(wrapped.wrapping_sub(micro.wrapping_mul(1000))))
        };
        fields[slot] = wide_timestamp(&fields[slot]).into();
        let nanoseconds: Decimal128Array = microseconds.zip(wrapped).map(whole).collect();
        columns[slot] = Arc::new(nanoseconds.with_data_type(fields[slot].data_type().clone()));
    }
    Ok(RecordBatch::try_new(Schema::new(fields).into(), columns)?)
}

impl Length for Seekable {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Seekable {
    type T = Cursor;

    /// Opens a small reader. Only page headers are read this way.
    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.reader(start, 4096))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<bytes::Bytes> {
        Ok(self.range(start, length as u64)?.into())
    }
}
