//! Parquet and ORC. Workers write records as rows of binary `cells`, so that they can be cut and sorted like lines.
//! Some megabytes of them then become one row group or stripe, on a thread of their own.

mod arrays;
mod cells;
mod describe;
mod orc;
mod parquet;
mod schema;
mod template;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, Field};
pub use cells::CellWriter;
pub use parquet::INT96_KEY;
pub use template::CellTemplate;

use super::Chunk;
use crate::error::{Error, Result};

/// Any error from a format library.
type LibraryError = Box<dyn std::error::Error + Send + Sync>;
type Outcome<T> = std::result::Result<T, LibraryError>;

/// Turns the values of a nested column into bytes, and back.
pub struct NestedSerializer {
    data_type: DataType,
    converter: RowConverter,
}

/// A row group or a stripe.
pub enum Group {
    Parquet(parquet::RowGroup),
    Orc(orc::Stripe),
}

/// Puts groups together. The bytes that its calls return are, in their order, the file.
pub enum Assembler {
    Parquet(Box<parquet::ParquetFile>),
    Orc(orc::OrcFile),
}

impl NestedSerializer {
    fn new(data_type: &DataType) -> Outcome<Self> {
        Ok(Self {
            data_type: data_type.clone(),
            converter: RowConverter::new(vec![SortField::new(data_type.clone())])?,
        })
    }

    pub fn serialize(&self, array: &ArrayRef) -> std::result::Result<Rows, String> {
        if !array.data_type().equals_datatype(&self.data_type)
            || member_names(array.data_type()) != member_names(&self.data_type)
        {
            return Err(format!("is a {}, but in the first file it is a {}", array.data_type(), self.data_type));
        }
        self.converter.convert_columns(std::slice::from_ref(array)).map_err(|error| error.to_string())
    }

    fn serialize_json(&self, json: &[u8]) -> Option<Rows> {
        let reader = arrow_json::ReaderBuilder::new_with_field(Field::new("", self.data_type.clone(), true));
        let mut decoder = reader.with_batch_size(1).build_decoder().ok()?;
        decoder.decode(json).ok()?;
        self.converter.convert_columns(decoder.flush().ok()??.columns()).ok()
    }

    fn deserialize<'a>(&self, rows: impl Iterator<Item = &'a [u8]>) -> Outcome<ArrayRef> {
        let parser = self.converter.parser();
        Ok(self.converter.convert_rows(rows.map(|bytes| parser.parse(bytes)))?.remove(0))
    }
}

/// The member names of the structs in a type. The names that writers give to the items of lists and maps mean nothing.
fn member_names(data_type: &DataType) -> Vec<String> {
    match data_type {
        DataType::List(item) => member_names(item.data_type()),
        DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
            pair.iter().flat_map(|half| member_names(half.data_type())).collect()
        }
        DataType::Struct(members) => members
            .iter()
            .flat_map(|it| [vec![it.name().to_lowercase()], member_names(it.data_type())].concat())
            .collect(),
        _ => Vec::new(),
    }
}

impl Group {
    pub fn encode(cells: &CellWriter, chunks: Vec<Chunk>) -> Result<Self> {
        let group = if cells.is_orc {
            orc::encode(cells, chunks).map(Self::Orc)
        } else {
            parquet::encode(cells, chunks).map(Self::Parquet)
        };
        group.map_err(unwritable)
    }
}

impl Assembler {
    pub fn new(cells: &Arc<CellWriter>) -> Result<Self> {
        Ok(if cells.is_orc {
            Self::Orc(orc::OrcFile::new(cells.clone()))
        } else {
            Self::Parquet(parquet::ParquetFile::new(cells).map_err(unwritable)?.into())
        })
    }

    pub fn append(&mut self, group: Group) -> Result<Vec<u8>> {
        match (self, group) {
            (Self::Parquet(file), Group::Parquet(group)) => file.append(group).map_err(unwritable),
            (Self::Orc(file), Group::Orc(stripe)) => Ok(file.append(stripe)),
            _ => unreachable!("both come from one writer"),
        }
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Parquet(file) => file.finish().map_err(unwritable),
            Self::Orc(file) => file.finish().map_err(unwritable),
        }
    }
}

fn unwritable(error: LibraryError) -> Error {
    Error::bad_data("the output cannot be encoded", error)
}
