use orc_rust::statistics::TypeStatistics;
use orc_rust::stripe::StripeMetadata;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_schema::{DataType, FieldRef, Fields, Schema};
use orc_rust::ArrowReaderBuilder;
use orc_rust::projection::ProjectionMask;
use orc_rust::schema::TimestampPrecision;

use super::cells::{is_wide_timestamp, wide_timestamp};
use super::orc_footer::OrcFile;
use super::{Batches, LibraryError, Table, orc_time};
use crate::read::Seekable;

pub fn open(file: &Seekable) -> Result<Box<dyn Table>, LibraryError> {
    if file.range(0, 3)? != b"ORC" {
        return Err("it does not start with the ORC signature".into());
    }
    let file = OrcFile::open(file)?;
    let is_hybrid = file.is_hybrid;
    // Nanoseconds would end in the year 2262.
    let builder = ArrowReaderBuilder::try_new(file)?.with_timestamp_precision(TimestampPrecision::Microsecond);
    Ok(Box::new(OrcTable { is_hybrid, builder }))
}

struct OrcTable {
    builder: ArrowReaderBuilder<OrcFile>,
    is_hybrid: bool,
}

impl Table for OrcTable {
    fn is_hybrid(&self) -> bool {
        self.is_hybrid
    }

    fn column_names(&self) -> Vec<String> {
        self.builder.file_metadata().root_data_type().children().iter().map(|column| column.name().into()).collect()
    }

    fn fields(&self) -> Fields {
        self.builder.schema().fields().clone()
    }

    fn row_count(&self) -> u64 {
        let footer = self.builder.file_metadata();
        let in_stripes =
            footer.stripe_metadatas().iter().fold(0u64, |rows, it| rows.saturating_add(it.number_of_rows()));
        footer.number_of_rows().max(in_stripes)
    }

    fn row_bytes(&self, columns: &[usize]) -> u64 {
        let footer = self.builder.file_metadata();
        let children = footer.root_data_type().children();
        let ids: Vec<_> = columns.iter().flat_map(|&at| children[at].data_type().all_indices()).collect();
        let of_stripe = |stripe: &StripeMetadata| {
            let size = |&id: &usize| match stripe.column_statistics().get(id)?.type_statistics()? {
                TypeStatistics::String { sum, .. } | TypeStatistics::Binary { sum } => Some(sum.unsigned_abs()),
                _ => None,
            };
            // With no statistics, only the compressed size is known.
            ids.iter().filter_map(size).fold(0, u64::saturating_add).max(stripe.data_length())
                / stripe.number_of_rows().max(1)
        };
        footer.stripe_metadatas().iter().map(of_stripe).max().unwrap_or(0)
    }

    fn read(self: Box<Self>, columns: &[usize], batch_rows: usize, _: usize) -> Result<Vec<Batches>, LibraryError> {
        let root = self.builder.file_metadata().root_data_type();
        let statistics = self.builder.file_metadata().column_file_statistics();
        let ids: Vec<_> = columns.iter().map(|&at| root.children()[at].data_type().column_index()).collect();
        let spans: Vec<_> = ids.iter().map(|&id| statistics.get(id).and_then(orc_time::span_before_1970)).collect();
        let projection = ProjectionMask::roots(root, ids);
        let builder = self.builder.with_projection(projection);
        let widen = |field: &FieldRef| match field.data_type() {
            DataType::Timestamp(_, None) => wide_timestamp(field).into(),
            _ => field.clone(),
        };
        let schema = Arc::new(Schema::new(builder.schema().fields().iter().map(widen).collect::<Vec<_>>()));
        let batches = builder.with_schema(schema.clone()).with_batch_size(batch_rows).build();
        Ok(vec![Box::new(batches.map(move |batch| restore(&batch?, &schema, &spans)))])
    }
}

/// Marks the wide timestamps again, since the library's batches drop the fields' metadata, and repairs them.
fn restore(
    batch: &RecordBatch,
    asked: &Schema,
    spans: &[Option<RangeInclusive<i128>>],
) -> Result<RecordBatch, LibraryError> {
    let mut fields = batch.schema_ref().fields().to_vec();
    let mut columns = batch.columns().to_vec();
    for (slot, field) in asked.fields().iter().enumerate().filter(|(_, field)| is_wide_timestamp(field)) {
        fields[slot] = wide_timestamp(&fields[slot]).into();
        if let Some(span) = &spans[slot] {
            let unclear =
                || format!("column `{}` has nanoseconds before 1970, which cannot be read reliably", field.name());
            let times = columns[slot].as_primitive::<Decimal128Type>();
            let times =
                times.try_unary::<_, Decimal128Type, _>(|time| orc_time::repair(time, span).ok_or_else(unclear))?;
            columns[slot] = Arc::new(times.with_data_type(field.data_type().clone()));
        }
    }
    Ok(RecordBatch::try_new(Schema::new(fields).into(), columns)?)
}
