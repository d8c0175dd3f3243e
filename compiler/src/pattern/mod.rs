//! The small languages inside a job's values.

pub mod java_date;
mod matcher;
pub mod parquet_schema;
mod source_path;

pub use matcher::{Matcher, split_list};
pub use source_path::{SourcePath, normalize};
