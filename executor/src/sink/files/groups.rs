//! A Parquet or ORC file, whose row groups are encoded side by side.

use std::io::Write;
use std::sync::Arc;

use super::share::Share;
use crate::encode::{Assembler, CellWriter, Chunk, Group};
use crate::error::{Error, Result};
use crate::parallel::Ahead;
use crate::publish::StagedUpload;

const LARGEST_GROUP: usize = 24 << 20;

pub struct Groups<'a> {
    out: StagedUpload<'a>,
    cells: Arc<CellWriter>,
    assembler: Assembler,
    chunks: Vec<Chunk>,
    group_bytes: usize,
    /// Each with the size of its cells.
    encoded: Ahead<(usize, Result<Group>)>,
    /// The bytes of cells: in `chunks`, in all, and in the groups that are written.
    gathered: usize,
    taken: u64,
    written: u64,
}

impl<'a> Groups<'a> {
    pub fn start(out: StagedUpload<'a>, cells: &Arc<CellWriter>, share: Share) -> Result<Self> {
        Ok(Self {
            out,
            cells: cells.clone(),
            assembler: Assembler::new(cells)?,
            chunks: Vec::new(),
            group_bytes: (share.bytes / (share.threads + 1)).min(LARGEST_GROUP),
            encoded: Ahead::new(share.threads),
            gathered: 0,
            taken: 0,
            written: 0,
        })
    }

    pub fn write(&mut self, mut chunk: Chunk) -> Result<()> {
        if chunk.bytes.is_empty() {
            return Ok(());
        }
        (self.gathered, self.taken) = (self.gathered + chunk.bytes.len(), self.taken + chunk.bytes.len() as u64);
        // What is held must not be mostly spare room.
        chunk.ends = Vec::new();
        if chunk.bytes.capacity() > chunk.bytes.len() * 5 / 4 {
            chunk.bytes.shrink_to_fit();
        }
        self.chunks.push(chunk);
        if self.gathered < self.group_bytes {
            return Ok(());
        }
        let (cells, chunks, size) =
            (self.cells.clone(), std::mem::take(&mut self.chunks), std::mem::take(&mut self.gathered));
        self.encoded.push(move || (size, Group::encode(&cells, chunks))).map_or(Ok(()), |done| self.append(done))
    }

    fn append(&mut self, (size, group): (usize, Result<Group>)) -> Result<()> {
        self.written += size as u64;
        self.out.write_all(&self.assembler.append(group?)?).map_err(Error::writing)
    }

    pub fn size(&self) -> u64 {
        (self.out.size() as f64 * self.taken as f64 / self.written.max(1) as f64) as u64
    }

    pub fn finish(mut self) -> Result<StagedUpload<'a>> {
        let last = (!self.chunks.is_empty()).then(|| Group::encode(&self.cells, std::mem::take(&mut self.chunks)));
        while let Some(done) = self.encoded.pop() {
            self.append(done)?;
        }
        last.map_or(Ok(()), |group| self.append((self.gathered, group)))?;
        self.out.write_all(&self.assembler.finish()?).map_err(Error::writing)?;
        Ok(self.out)
    }
}
