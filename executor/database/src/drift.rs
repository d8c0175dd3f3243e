//! Where the columns of the records and of their table have drifted apart.

use consign_manifest::{DataType, DestinationTable, Matching, OnNewColumn, Outgoing, TableName};

use crate::schema::Table;

fn is_by_name(load: &DestinationTable, records: &[Outgoing]) -> bool {
    load.matching == Matching::Names && !records.is_empty() && records.iter().all(|column| column.is_named)
}

/// The positions of the records' columns that the table lacks, if the load adds or ignores such columns.
pub fn new_columns(load: &DestinationTable, table: &Table, records: &[Outgoing]) -> Vec<usize> {
    let names = table.names();
    let new: Vec<_> = (0..records.len()).filter(|&at| names.position(&records[at].name).is_err()).collect();
    // Records that share no column with the table are meant for another, or were split wrongly.
    let is_allowed = load.on_new_column != OnNewColumn::Fail && is_by_name(load, records) && new.len() < records.len();
    if is_allowed { new } else { Vec::new() }
}

/// Whether a column would round numbers of the `source` type. No engine's limit for decimal places is below 30.
fn rounds(source: DataType, column: DataType) -> bool {
    match (source, column) {
        (DataType::Decimal { scale, .. }, DataType::Decimal { scale: kept, .. }) => scale.min(30) > kept,
        types => types == (DataType::Double, DataType::Float),
    }
}

/// Says which column would be left without values, or would round them, if the table must mirror its source.
pub fn lost_column(load: &DestinationTable, name: &TableName, table: &Table, records: &[Outgoing]) -> Option<String> {
    if !load.needs_every_column || !is_by_name(load, records) {
        return None;
    }
    let names = table.names();
    for record in records.iter().filter(|record| record.field.is_some()) {
        if let Ok(at) = names.position(&record.name)
            && rounds(record.data_type, table.columns[at].data_type)
        {
            let column = table.columns[at].typed();
            return Some(format!("the source has more digits than the column {column} of {name} keeps. Widen it"));
        }
    }
    let given: Vec<_> = records.iter().filter_map(|column| names.position(&column.name).ok()).collect();
    let (_, lost) = table.columns.iter().enumerate().find(|(at, column)| {
        !given.contains(at) && column.default.is_none() && !column.has_counter && !column.is_generated
    })?;
    Some(format!(
        "the source has no column `{}`, so the rows of {name} would hold null there. Drop it, or give it a default",
        lost.name
    ))
}
