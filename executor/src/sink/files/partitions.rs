//! Sorts a part's records by folder, in fixed memory. Whenever that is full, each folder's records go to a temporary
//! file as one segment, which points back to the folder's last. At the end the folders' files are written in turn.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use consign_manifest::text::grouped;
use consign_manifest::{Exit, MAX_PARTITIONS};
use hashbrown::HashMap;
use hashbrown::hash_map::EntryRef;

use super::rolling::{FileContext, RollingFiles};
use crate::encode::Chunk;
use crate::error::{Error, Result};
use crate::parallel::{for_each, lock};
use crate::publish::StagedFile;
use crate::sink::{ChunkSource, PartWriter};

const CHUNK_BYTES: usize = 256 << 10;

pub struct Partitions<'a> {
    context: FileContext<'a>,
    name: String,
    folders: HashMap<Vec<u8>, Folder>,
    /// The size of the records in memory.
    buffered_bytes: usize,
    spill: Option<File>,
}

#[derive(Default)]
struct Folder {
    /// The records in memory, each after its length.
    buffered: Vec<u8>,
    /// Where the folder's last segment ends. A segment ends with the end offset of the one before, and its own length.
    spilled_to: u64,
}

pub fn too_many() -> Error {
    let most = grouped(MAX_PARTITIONS as u64);
    let problem =
        format!("the records fall into more than {most} partitions. Partition by something coarser, such as a day");
    Error::new(Exit::BadData, problem)
}

impl<'a> Partitions<'a> {
    pub fn new(context: FileContext<'a>, name: String) -> Self {
        // Once a block of this size has been freed, glibc keeps smaller ones. Otherwise each file pays for fresh pages.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20)));
        Self { context, name, folders: HashMap::new(), buffered_bytes: 0, spill: None }
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut file = self.spill.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut position = file.stream_position()?;
        let mut out = BufWriter::with_capacity(32 << 10, &file);
        for folder in self.folders.values_mut() {
            if folder.buffered.is_empty() {
                folder.buffered = Vec::new();
                continue;
            }
            let length = folder.buffered.len() as u64;
            out.write_all(&folder.buffered)?;
            // Fresh memory would cost more than the copying. A folder that has gone quiet gives its own back.
            folder.buffered.clear();
            folder.buffered.shrink_to(2 * length as usize);
            out.write_all([folder.spilled_to, length].map(u64::to_le_bytes).as_flattened())?;
            position += length + 16;
            folder.spilled_to = position;
        }
        out.into_inner()?;
        self.spill = Some(file);
        self.buffered_bytes = 0;
        Ok(())
    }

    /// Where each of a folder's segments starts, and its length, from the last to the first.
    fn segments(&self, folder: &Folder) -> io::Result<Vec<(u64, usize)>> {
        let mut segments = Vec::new();
        let mut end = folder.spilled_to;
        while let Some(file) = &self.spill
            && end > 0
        {
            let mut words = [[0; 8]; 2];
            file.read_exact_at(words.as_flattened_mut(), end - 16)?;
            let [before, length] = words.map(u64::from_le_bytes);
            segments.push((end - 16 - length, length as usize));
            end = before;
        }
        Ok(segments)
    }

    fn write_folder(&self, path: &[u8], folder: &Folder, context: FileContext<'a>) -> Result<Vec<StagedFile>> {
        let mut rolling = RollingFiles::start(context, format!("{}{}", String::from_utf8_lossy(path), self.name))?;
        let mut chunk = Chunk::default();
        let mut segment = Vec::new();
        let mut add = |mut records: &[u8]| {
            while let Some((length, rest)) = records.split_first_chunk() {
                let record;
                (record, records) = rest.split_at(u32::from_le_bytes(*length) as usize);
                chunk.bytes.extend_from_slice(record);
                chunk.ends.push(chunk.bytes.len());
                if chunk.bytes.len() >= CHUNK_BYTES {
                    let count = chunk.ends.len() as u64;
                    rolling.add(std::mem::take(&mut chunk), count)?;
                }
            }
            Ok::<_, Error>(())
        };
        for (start, length) in self.segments(folder).map_err(Error::temporary_file)?.into_iter().rev() {
            segment.resize(length, 0);
            if let Some(file) = &self.spill {
                file.read_exact_at(&mut segment, start).map_err(Error::temporary_file)?;
            }
            add(&segment)?;
        }
        add(&folder.buffered)?;
        let count = chunk.ends.len() as u64;
        rolling.add(chunk, count)?;
        rolling.close()
    }
}

impl PartWriter for Partitions<'_> {
    fn write(&mut self, chunk: Chunk, _: ChunkSource) -> Result<()> {
        if self.buffered_bytes > self.context.resources.bytes / 3 {
            self.spill().map_err(Error::temporary_file)?;
        }
        let mut start = 0;
        let mut path_start = 0;
        for (&end, path_end) in chunk.ends.iter().zip(memchr::memchr_iter(0, &chunk.folders)) {
            let path = &chunk.folders[path_start..path_end];
            let folder = match self.folders.entry_ref(path) {
                EntryRef::Occupied(known) => known.into_mut(),
                EntryRef::Vacant(new) => {
                    let mut all = lock(self.context.partitions);
                    if all.insert(path.into()) && all.len() > MAX_PARTITIONS {
                        return Err(too_many());
                    }
                    new.insert(Folder::default())
                }
            };
            folder.buffered.extend_from_slice(&((end - start) as u32).to_le_bytes());
            folder.buffered.extend_from_slice(&chunk.bytes[start..end]);
            self.buffered_bytes += 4 + end - start;
            start = end;
            path_start = path_end + 1;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<StagedFile>> {
        let folders: Vec<_> = self.folders.iter().collect();
        let files = Mutex::new(Vec::new());
        let concurrency = self.context.resources.threads.clamp(1, folders.len().max(1));
        let mut resources = self.context.resources.among(concurrency);
        resources.threads -= resources.threads.min(1);
        let context = FileContext { resources, ..self.context };
        for_each(&folders, concurrency, |(path, folder)| {
            self.write_folder(path, folder, context).map(|own| lock(&files).push(own))
        })?;
        let mut files = std::mem::take(&mut *lock(&files));
        files.sort_by_cached_key(|own| own.first().map(|file| file.target.clone()));
        Ok(files.concat())
    }
}
