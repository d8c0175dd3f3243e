//! The folder that a record belongs in, such as `region=east/day=2024-03-01`.

use consign_manifest::value::{DateWriter, Zone};
use consign_manifest::{Partition, hive};

use super::date_writer;
use super::fit::{self, Fitter};
use crate::error::{Error, Result};
use crate::names::Names;
use crate::value::{Arena, Refusal, Value};

/// In bytes, on file systems and on HDFS.
const LONGEST_NAME: usize = 255;

pub struct Partitioner {
    levels: Vec<Level>,
    /// The columns that stay in the files.
    pub kept: Vec<usize>,
    width: usize,
    fitter: Fitter,
}

struct Level {
    column: usize,
    column_name: String,
    /// `name=`.
    start: Vec<u8>,
    dates: Option<DateWriter>,
}

impl Partitioner {
    pub fn new(partitions: &[Partition], columns: &[String], zone: Zone) -> Result<Self> {
        let (names, mut levels) = (Names::new(columns), Vec::new());
        let misfit = |problem| Error::invalid(format!("`partitionBy` does not fit the records: {problem}"));
        for Partition { column, format, name } in partitions {
            let mut start = Vec::new();
            hive::escape(name.as_bytes(), &mut start);
            start.push(b'=');
            let dates = format.as_ref().map(|format| date_writer(format, zone)).transpose()?;
            levels.push(Level {
                column: names.position(column).map_err(misfit)?,
                column_name: column.clone(),
                start,
                dates,
            });
        }
        let stays = |column: &usize| levels.iter().all(|level| level.column != *column || level.dates.is_some());
        let kept: Vec<_> = (0..columns.len()).filter(stays).collect();
        let is_kept = |name: &str| kept.iter().any(|&column| columns[column].to_lowercase() == name.to_lowercase());
        if kept.is_empty() {
            return Err(misfit("no column is left for the files".into()));
        } else if let Some(Partition { name, .. }) = partitions.iter().find(|partition| is_kept(&partition.name)) {
            return Err(misfit(format!("`{name}` would name both a folder and a column. Choose another with `as`")));
        }
        Ok(Self { levels, kept, width: columns.len(), fitter: Fitter::new(zone)? })
    }

    /// Appends the folder's path, and returns the values that stay.
    #[inline]
    pub fn place<'a>(
        &self,
        row: &[Value<'a>],
        arena: &'a Arena,
        path: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> std::result::Result<&'a [Value<'a>], Refusal> {
        fit::width(row, self.width)?;
        for level in &self.levels {
            let (value, start) = (&row[level.column], path.len());
            let refuse = |problem| {
                Refusal::at(&level.column_name, format_args!("{} is {problem} for a partition", value.excerpt()))
            };
            let text = match (&level.dates, value) {
                (_, Value::Null | Value::Text([])) => &[][..],
                (None, _) => fit::text(value, None, arena).map_err(refuse)?,
                (Some(dates), _) => {
                    scratch.clear();
                    dates.write(self.fitter.exact_moment(value, arena).map_err(refuse)?, scratch);
                    &scratch[..]
                }
            };
            path.extend_from_slice(&level.start);
            hive::escape(text, path);
            if path.len() - start > LONGEST_NAME {
                return Err(refuse("too long"));
            }
            path.push(b'/');
        }
        Ok(arena.alloc_slice_fill_iter(self.kept.iter().map(|&column| row[column])))
    }
}
