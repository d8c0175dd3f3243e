//! Rows that go to the server together, each with its origin.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::time::Duration;

use crate::encode::{Chunk, Origins, RowWriter};
use crate::error::Result;
use crate::notice::Notices;
use crate::observe::RejectNote;
use crate::publish::StagedFile;
use crate::sink::{ChunkSource, Execution, Part, PartWriter};
use crate::value::{Arena, Reason, serialized};

/// The size of a full block: enough to make a statement's round trips negligible, yet small enough to hold two.
const FULL_BYTES: usize = 3 << 19;

/// The size of a full block for a server that is this far away.
pub fn block_bytes(round_trip: Duration) -> usize {
    (round_trip.as_millis() as usize * (900 << 10)).clamp(FULL_BYTES, 12 * FULL_BYTES)
}

#[derive(Default)]
pub struct RowBlock {
    /// A position among the destination's tables.
    pub table: usize,
    pub rows: Vec<u8>,
    pub ends: Vec<usize>,
    pub origins: Origins,
    /// The source files of the rows, each with the position of its first row.
    pub files: Vec<(usize, String)>,
    /// It is one chunk, whose records are too large to copy.
    pub is_large: bool,
}

impl RowBlock {
    pub fn add(&mut self, chunk: &Chunk, from: ChunkSource) {
        if self.files.last().is_none_or(|(_, file)| file != from.file) {
            self.files.push((self.ends.len(), from.file.into()));
        }
        let own = &mut self.origins;
        let new = &chunk.origins;
        self.ends.extend(chunk.ends.iter().map(|end| self.rows.len() + end));
        self.rows.extend_from_slice(&chunk.bytes);
        own.lines.extend(new.lines.iter().map(|line| from.first_line + line));
        own.text_ends.extend(new.text_ends.iter().map(|end| own.texts.len() + end));
        own.texts.extend_from_slice(&new.texts);
    }

    /// Takes over a chunk's memory, for one that is too large to copy.
    fn of(mut chunk: Chunk, table: usize, from: ChunkSource) -> Self {
        chunk.origins.lines.iter_mut().for_each(|line| *line += from.first_line);
        let rows = std::mem::take(&mut *chunk.bytes);
        Self {
            table,
            rows,
            ends: chunk.ends,
            origins: chunk.origins,
            files: vec![(0, from.file.into())],
            is_large: true,
        }
    }

    fn bytes(&self) -> usize {
        self.rows.len().max(self.origins.texts.len())
    }

    pub fn clear(&mut self) {
        let Self { rows, ends, origins: Origins { lines, texts, text_ends }, files, .. } = self;
        [rows, texts].into_iter().for_each(Vec::clear);
        [ends, text_ends].into_iter().for_each(Vec::clear);
        lines.clear();
        files.clear();
    }

    pub fn row(&self, row: usize) -> &[u8] {
        &self.rows[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    pub fn file(&self, row: usize) -> &str {
        &self.files[self.files.partition_point(|(first, _)| *first <= row) - 1].1
    }

    /// Encodes serialized values as the rows of a table that is now known. Returns those rows and the rejects.
    pub fn encode_with(
        &self,
        writer: &RowWriter,
        execution: &Execution,
        notices: &mut Notices,
    ) -> (Self, Vec<(RejectNote, Vec<u8>)>) {
        let mut block = Self { table: self.table, ..Self::default() };
        let mut rejects = Vec::new();
        for row in 0..self.ends.len() {
            let arena = Arena::new(execution.manifest.allowed());
            let start = block.rows.len();
            if let Err(rejection) =
                writer.write(&serialized::read(self.row(row)).collect::<Vec<_>>(), &arena, &mut block.rows)
            {
                block.rows.truncate(start);
                rejects.push(self.reject(row, *rejection.0));
                continue;
            }
            let file = self.file(row);
            let line = self.origins.lines[row];
            for (notice, example) in arena.take_first_notices() {
                let mut own = Notices::default();
                own.add(notice, arena.count(notice), 0, example);
                notices.merge(own.placed(file, execution.fixes.line_at(line)));
            }
            if block.files.last().is_none_or(|(_, last)| last != file) {
                block.files.push((block.ends.len(), file.into()));
            }
            block.rows.push(b'\n');
            block.ends.push(block.rows.len());
            block.origins.push(line, |out| out.extend_from_slice(self.origins.text(row)));
        }
        (block, rejects)
    }

    pub fn reject(&self, row: usize, Reason { column, text }: Reason) -> (RejectNote, Vec<u8>) {
        let note =
            RejectNote { file: self.file(row).into(), line: self.origins.lines[row], column, reason: text, id: None };
        (note, self.origins.text(row).into())
    }
}

/// Gathers the chunks of one part into blocks, and hands each to `accept`, which returns any block to be filled again.
pub struct BlockWriter<F> {
    block: RowBlock,
    full_bytes: usize,
    /// The size at which this block is sent. The first ones are small, so that the server starts early.
    due_bytes: usize,
    accept: F,
}

impl<F: FnMut(RowBlock) -> Result<RowBlock>> BlockWriter<F> {
    pub fn new(part: &Part, full_bytes: usize, accept: F) -> Self {
        Self {
            block: RowBlock { table: part.number, ..RowBlock::default() },
            full_bytes,
            due_bytes: full_bytes / 6,
            accept,
        }
    }

    fn flush(&mut self) -> Result<()> {
        let table = self.block.table;
        if !self.block.ends.is_empty() {
            self.block = (self.accept)(std::mem::take(&mut self.block))?;
        }
        self.block.clear();
        self.block.table = table;
        self.due_bytes = self.full_bytes.min(self.due_bytes * 3);
        Ok(())
    }
}

impl<F: FnMut(RowBlock) -> Result<RowBlock> + Send> PartWriter for BlockWriter<F> {
    fn write(&mut self, chunk: Chunk, from: ChunkSource) -> Result<()> {
        if chunk.bytes.len() > 4 * FULL_BYTES {
            self.flush()?;
            return (self.accept)(RowBlock::of(chunk, self.block.table, from)).map(drop);
        }
        self.block.add(&chunk, from);
        if self.block.bytes() >= self.due_bytes { self.flush() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<StagedFile>> {
        self.flush().map(|()| Vec::new())
    }
}

/// Blocks that wait in a temporary file.
pub struct Spool(File);

impl Spool {
    pub fn new() -> io::Result<Self> {
        tempfile::tempfile().map(Self)
    }

    pub fn keep(&mut self, block: &RowBlock) -> io::Result<()> {
        let RowBlock { table, rows, ends, origins: Origins { lines, texts, text_ends }, files, .. } = block;
        let index = serde_json::to_vec(&(table, ends, lines, text_ends, files))?;
        [&index[..], b"\n", rows, texts].iter().try_for_each(|bytes| self.0.write_all(bytes))
    }

    pub fn blocks(&mut self) -> io::Result<impl Iterator<Item = io::Result<RowBlock>>> {
        self.0.rewind()?;
        let mut file = BufReader::new(&self.0);
        let mut next = move || {
            let mut index = Vec::new();
            if file.read_until(b'\n', &mut index)? == 0 {
                return Ok(None);
            }
            let (table, ends, lines, text_ends, files): (_, Vec<_>, _, Vec<_>, _) = serde_json::from_slice(&index)?;
            let [mut rows, mut texts] = [&ends, &text_ends].map(|ends| vec![0; ends.last().copied().unwrap_or(0)]);
            file.read_exact(&mut rows)?;
            file.read_exact(&mut texts)?;
            Ok(Some(RowBlock {
                table,
                rows,
                ends,
                origins: Origins { lines, texts, text_ends },
                files,
                is_large: false,
            }))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}
