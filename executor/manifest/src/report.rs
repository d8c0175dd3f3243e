use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What one run of a manifest did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Report {
    pub status: Status,
    /// Why the run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub records: Counts,
    /// The inputs that were read to their end.
    pub inputs: Vec<FileReport>,
    /// The files that were published, without markers. A shard lists the files that it staged.
    pub outputs: Vec<FileReport>,
    /// The files that were removed because this run replaces them.
    pub deleted: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Succeeded,
    #[default]
    Failed,
}

/// Every record read is written, filtered or rejected. A binary copy has no records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Counts {
    pub read: u64,
    pub written: u64,
    pub filtered: u64,
    pub rejected: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FileReport {
    pub path: String,
    pub bytes: u64,
    pub records: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.written += other.written;
        self.filtered += other.filtered;
        self.rejected += other.rejected;
    }
}
