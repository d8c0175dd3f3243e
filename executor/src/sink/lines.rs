//! One file of lines: its header, its records, and its compression.

use std::io::Write;

use consign_manifest::Compression;

use super::compress::Compressor;
use crate::encode::{Chunk, Encoder};
use crate::error::{Error, Result};

pub struct Lines<'a, W: Write> {
    out: Compressor<W>,
    encoder: &'a Encoder,
    records: u64,
}

impl<'a, W: Write> Lines<'a, W> {
    pub fn start(out: W, encoder: &'a Encoder, compression: Option<Compression>, threads: usize) -> Result<Self> {
        let mut lines = Self { out: Compressor::new(out, compression, threads)?, encoder, records: 0 };
        lines.put(encoder.preamble()).map(|()| lines)
    }

    pub fn write(&mut self, chunk: &Chunk, records: u64) -> Result<()> {
        let mut start = 0;
        if let Some((every, line)) = self.encoder.commits() {
            for (&end, _) in chunk.ends.iter().zip(self.records + 1..).filter(|(_, count)| *count % every == 0) {
                self.put(&chunk.bytes[std::mem::replace(&mut start, end)..end])?;
                self.put(line)?;
            }
        }
        self.records += records;
        self.put(&chunk.bytes[start..])
    }

    pub fn inner(&self) -> &W {
        self.out.inner()
    }

    pub fn finish(mut self) -> Result<W> {
        if let Some((_, line)) = self.encoder.commits() {
            self.put(line)?;
        }
        self.out.finish().map_err(Error::writing)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).map_err(Error::writing)
    }
}
