//! Compresses an output, always as one stream: several members would be simpler, but DataX reads only the first.

use std::io::{self, Write};

use bzip2::write::BzEncoder;
use consign_manifest::Compression;
use flate2::{Compress, FlushCompress};

use crate::error::{Error, Result};
use crate::parallel::OrderedJobs;

pub enum Compressor<W: Write> {
    Plain(W),
    Gzip(Gzip<W>),
    Bzip2(BzEncoder<W>),
    #[cfg(feature = "zstd")]
    Zstd(zstd::Encoder<'static, W>),
    #[cfg(feature = "snappy")]
    Snappy(W),
}

impl<W: Write> Compressor<W> {
    pub fn new(out: W, compression: Option<Compression>, threads: usize) -> Result<Self> {
        Ok(match compression {
            None => Self::Plain(out),
            Some(Compression::Gzip) => Self::Gzip(Gzip::new(out, threads).map_err(Error::writing)?),
            Some(Compression::Bzip2) => Self::Bzip2(BzEncoder::new(out, bzip2::Compression::default())),
            #[cfg(feature = "zstd")]
            Some(Compression::Zstd) => {
                let encoder = zstd::Encoder::new(out, 0).and_then(|mut it| it.include_checksum(true).map(|()| it));
                Self::Zstd(encoder.map_err(Error::writing)?)
            }
            #[cfg(feature = "snappy")]
            Some(Compression::Snappy) => Self::Snappy(out),
            #[allow(unreachable_patterns, reason = "it depends on the features")]
            Some(other) => return Err(Error::lacks(other.name())),
        })
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(out) => out.write_all(bytes),
            Self::Gzip(out) => out.write_all(bytes),
            Self::Bzip2(out) => out.write_all(bytes),
            #[cfg(feature = "zstd")]
            Self::Zstd(out) => out.write_all(bytes),
            // Hadoop's reader has room for 256 KiB, both compressed and uncompressed.
            #[cfg(feature = "snappy")]
            Self::Snappy(out) => bytes.chunks(128 << 10).try_for_each(|block| {
                let compressed = snap::raw::Encoder::new().compress_vec(block)?;
                out.write_all(
                    [block.len(), compressed.len()].map(|length| (length as u32).to_be_bytes()).as_flattened(),
                )?;
                out.write_all(&compressed)
            }),
        }
    }

    pub fn inner(&self) -> &W {
        match self {
            Self::Plain(out) | Self::Gzip(Gzip { out, .. }) => out,
            Self::Bzip2(out) => out.get_ref(),
            #[cfg(feature = "zstd")]
            Self::Zstd(out) => out.get_ref(),
            #[cfg(feature = "snappy")]
            Self::Snappy(out) => out,
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Plain(out) => Ok(out),
            Self::Gzip(out) => out.finish(),
            Self::Bzip2(out) => out.finish(),
            #[cfg(feature = "zstd")]
            Self::Zstd(out) => out.finish(),
            #[cfg(feature = "snappy")]
            Self::Snappy(out) => Ok(out),
        }
    }
}

const BLOCK_BYTES: usize = 512 << 10;
const WINDOW_BYTES: usize = 32 << 10;
/// On tables, the usual level of 6 takes 40% longer to save 2%.
const GZIP_LEVEL: u32 = 3;

/// Deflates blocks on several threads. Each is primed with the end of the one before, and ends on a whole byte.
pub struct Gzip<W> {
    out: W,
    /// The last `known` bytes of the previous block, followed by the current block.
    block: Vec<u8>,
    known: usize,
    sum: flate2::Crc,
    deflated: OrderedJobs<io::Result<Vec<u8>>>,
}

impl<W: Write> Gzip<W> {
    fn new(mut out: W, threads: usize) -> io::Result<Self> {
        out.write_all(b"\x1f\x8b\x08\0\0\0\0\0\0\xff")?;
        // Twice as many jobs as cores keeps the cores busy while the oldest job is waited for.
        Ok(Self { out, block: Vec::new(), known: 0, sum: flate2::Crc::new(), deflated: OrderedJobs::new(2 * threads) })
    }

    fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.sum.update(bytes);
        while let Some(filling) = bytes.split_off(..BLOCK_BYTES - self.block.len()) {
            self.block.extend_from_slice(filling);
            let mut next = Vec::with_capacity(BLOCK_BYTES);
            next.extend_from_slice(&self.block[BLOCK_BYTES - WINDOW_BYTES..]);
            let block = std::mem::replace(&mut self.block, next);
            let known = std::mem::replace(&mut self.known, WINDOW_BYTES);
            if let Some(done) = self.deflated.push(move || deflate(&block, known, FlushCompress::Sync)) {
                self.out.write_all(&done?)?;
            }
        }
        self.block.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(mut self) -> io::Result<W> {
        let last = deflate(&self.block, self.known, FlushCompress::Finish);
        for done in std::iter::from_fn(|| self.deflated.pop()).chain([last]) {
            self.out.write_all(&done?)?;
        }
        self.out.write_all([self.sum.sum(), self.sum.amount()].map(u32::to_le_bytes).as_flattened())?;
        Ok(self.out)
    }
}

fn deflate(block: &[u8], known: usize, ending: FlushCompress) -> io::Result<Vec<u8>> {
    let (window, block) = block.split_at(known);
    // Even data that does not compress fits, so one call does it all.
    let mut deflater = Compress::new(flate2::Compression::new(GZIP_LEVEL), false);
    let mut out = Vec::with_capacity(block.len() * 9 / 8 + 1024);
    if known > 0 {
        deflater.set_dictionary(window)?;
    }
    deflater.compress_vec(block, &mut out, ending)?;
    assert!(deflater.total_in() == block.len() as u64 && out.len() < out.capacity(), "deflating has a bound");
    Ok(out)
}
