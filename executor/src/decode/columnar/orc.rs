use std::io::{self, BufReader};

use arrow_schema::{DataType, Field, Schema};
use orc_rust::ArrowReaderBuilder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;
use orc_rust::schema::TimestampPrecision;

use super::cells::wide_timestamp;
use super::{Batches, Damage, Table};
use crate::read::{Cursor, Seekable};

pub fn open(file: &Seekable) -> Result<Box<dyn Table>, Damage> {
    if file.range(0, 3)? != b"ORC" {
        return Err("it does not start as an ORC file does".into());
    }
    Ok(Box::new(ArrowReaderBuilder::try_new(file.clone())?))
}

impl Table for ArrowReaderBuilder<Seekable> {
    fn column_names(&self) -> Vec<String> {
        self.file_metadata().root_data_type().children().iter().map(|column| column.name().into()).collect()
    }

    fn row_count(&self) -> u64 {
        let footer = self.file_metadata();
        let in_stripes =
            footer.stripe_metadatas().iter().fold(0u64, |rows, it| rows.saturating_add(it.number_of_rows()));
        footer.number_of_rows().max(in_stripes)
    }

    fn read(self: Box<Self>, columns: &[usize], batch_rows: usize) -> Result<Batches, Damage> {
        let root = self.file_metadata().root_data_type();
        let projection =
            ProjectionMask::roots(root, columns.iter().map(|&at| root.children()[at].data_type().column_index()));
        // Nanoseconds would end in the year 2262.
        let builder = self.with_projection(projection).with_timestamp_precision(TimestampPrecision::Microsecond);
        let widen = |field: &Field| match field.data_type() {
            DataType::Timestamp(_, None) => wide_timestamp(field),
            _ => field.clone(),
        };
        let fields: Vec<_> = builder.schema().fields().iter().map(|field| widen(field)).collect();
        let schema = std::sync::Arc::new(Schema::new(fields));
        let batches = builder.with_schema(schema.clone()).with_batch_size(batch_rows).build();
        // The library's batches drop the fields' metadata.
        Ok(Box::new(batches.map(move |batch| {
            let batch = batch?;
            let fields = batch.schema_ref().fields().iter().zip(schema.fields());
            let fields: Vec<_> =
                fields.map(|(got, asked)| Field::clone(got).with_metadata(asked.metadata().clone())).collect();
            Ok(arrow_array::RecordBatch::try_new(Schema::new(fields).into(), batch.columns().to_vec())?)
        })))
    }
}

impl ChunkReader for Seekable {
    type T = BufReader<Cursor>;

    fn len(&self) -> u64 {
        self.size()
    }

    fn get_read(&self, start: u64) -> io::Result<Self::T> {
        Ok(self.reader(start, 64 << 10))
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<bytes::Bytes> {
        Ok(self.range(start, length)?.into())
    }
}
