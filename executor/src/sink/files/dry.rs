//! In a dry run, only the names that a part would have are kept.

use std::collections::HashSet;

use consign_manifest::MAX_PARTITIONS;

use crate::encode::Chunk;
use crate::error::Result;
use crate::publish::StagedFile;
use crate::sink::{PartWriter, Stretch};

pub struct Nowhere {
    name: String,
    folders: HashSet<Vec<u8>>,
}

impl Nowhere {
    pub fn new(name: String, is_partitioned: bool) -> Self {
        Self { name, folders: (!is_partitioned).then(Vec::new).into_iter().collect() }
    }
}

impl PartWriter for Nowhere {
    fn write(&mut self, chunk: Chunk, _: Stretch) -> Result<()> {
        self.folders.extend(chunk.folders.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(Vec::from));
        if self.folders.len() > MAX_PARTITIONS { Err(super::partitions::too_many()) } else { Ok(()) }
    }

    fn finish(self: Box<Self>) -> Result<Vec<StagedFile>> {
        let target = |folder: &Vec<u8>| format!("{}{}", String::from_utf8_lossy(folder), self.name);
        Ok(self
            .folders
            .iter()
            .map(|folder| StagedFile { name: String::new(), target: target(folder), bytes: 0, records: 0 })
            .collect())
    }
}
