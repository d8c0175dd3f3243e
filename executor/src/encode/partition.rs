//! The folder that a record belongs in, such as `region=east/day=2024-03-01`.

use consign_manifest::{Partition, hive};
use consign_value::{DateWriter, Zone};

use super::date_writer;
use super::fit::{self, Fitted, Fitter};
use crate::error::{Error, Result};
use crate::value::{Arena, Rejection, Value};
use consign_manifest::names::{Names, loose};

/// The longest folder name in bytes, on file systems and on HDFS.
const LONGEST_NAME: usize = 255;

pub struct Partitioner {
    levels: Vec<Level>,
    /// The columns that stay in the files.
    pub kept: Vec<usize>,
    pub width: usize,
    fitter: Fitter,
}

struct Level {
    column: usize,
    column_name: String,
    /// The start of the folder's name: `name=`.
    start: Vec<u8>,
    dates: Option<DateWriter>,
    /// The dates are digits and hyphens, which need no escaping.
    has_plain_dates: bool,
}

impl Partitioner {
    pub fn new(partitions: &[Partition], columns: &[String], zone: Zone) -> Result<Self> {
        let names = Names::new(columns);
        let mut levels = Vec::new();
        let invalid = |problem| Error::invalid(format!("`partitionBy` does not fit: a record {problem}"));
        for Partition { column, format, name } in partitions {
            let mut start = Vec::new();
            hive::escape(name.as_bytes(), &mut start);
            start.push(b'=');
            let dates = format.as_ref().map(|format| date_writer(format, zone)).transpose()?;
            levels.push(Level {
                column: names.position(column).map_err(invalid)?,
                column_name: column.clone(),
                start,
                dates,
                has_plain_dates: matches!(
                    format.as_deref(),
                    Some("%Y-%m-%d" | "%Y%m%d" | "%Y-%m" | "%Y%m" | "%Y" | "%H")
                ),
            });
        }
        let stays = |column: &usize| levels.iter().all(|level| level.column != *column || level.dates.is_some());
        let kept: Vec<_> = (0..columns.len()).filter(stays).collect();
        let is_kept = |name: &str| kept.iter().any(|&column| loose(&columns[column]) == loose(name));
        if kept.is_empty() {
            return Err(invalid("would have no column left for the files".into()));
        } else if let Some(Partition { name, .. }) = partitions.iter().find(|partition| is_kept(&partition.name)) {
            return Err(invalid(format!(
                "would have both a folder and a column named `{name}`. Choose another name with `as`"
            )));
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
    ) -> std::result::Result<&'a [Value<'a>], Rejection> {
        fit::width(row, self.width)?;
        for level in &self.levels {
            let value = &row[level.column];
            self.add_level(level, value, arena, path, scratch).map_err(|problem| {
                let problem = problem.replace("{}", "a partition");
                Rejection::at(&level.column_name, format_args!("{} {problem}", value.excerpt()))
            })?;
        }
        Ok(arena.alloc_slice_fill_iter(self.kept.iter().map(|&column| row[column])))
    }

    /// Appends the folder's path for the fast path, which may lack the `value` of a column.
    #[cfg(feature = "columnar")]
    #[inline(always)]
    pub fn place_plain<'a>(
        &self,
        value: impl Fn(usize) -> Option<Value<'a>>,
        arena: &'a Arena,
        path: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> Option<()> {
        self.levels.iter().try_for_each(|level| self.add_level(level, &value(level.column)?, arena, path, scratch).ok())
    }

    #[inline(always)]
    fn add_level<'a>(
        &self,
        level: &Level,
        value: &Value<'a>,
        arena: &'a Arena,
        path: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> Fitted<()> {
        let start = path.len();
        path.extend_from_slice(&level.start);
        match (&level.dates, value) {
            (_, Value::Null | Value::Text([])) => hive::escape(b"", path),
            (None, _) => hive::escape(fit::text(value, None, arena)?, path),
            (Some(dates), _) if level.has_plain_dates => dates.write(self.fitter.exact_moment(value, arena)?, path),
            (Some(dates), _) => {
                scratch.clear();
                dates.write(self.fitter.exact_moment(value, arena)?, scratch);
                hive::escape(scratch, path);
            }
        }
        if path.len() - start > LONGEST_NAME {
            return Err("is too long for {}");
        }
        path.push(b'/');
        Ok(())
    }
}
