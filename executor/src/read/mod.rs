//! From an input of the manifest to plain bytes: fetched, checked and unpacked.

mod archive;
mod checksum;
mod gzip;
pub mod lzo;
mod seekable;
pub mod text;

use std::io::{self, Read, Write};
use std::sync::Arc;

use checksum::Md5Reader;
use consign_manifest::{Exit, Input, Marker, Packing};
use consign_storage::{Kind, Store};
pub use seekable::Seekable;

use crate::error::{Error, Result};
use crate::observe::Meter;

#[cfg(feature = "columnar")]
pub use seekable::Cursor;

/// The store that holds the inputs.
pub struct SourceStore {
    store: Store,
    meter: Arc<Meter>,
}

/// An unpacked input, or one file of an archive.
pub struct Member<'a> {
    /// How messages name it.
    pub label: &'a str,
    /// Its path within the archive, if it comes from one.
    pub path: Option<&'a str>,
    pub bytes: &'a mut dyn Read,
}

impl SourceStore {
    pub fn new(store: Store, meter: Arc<Meter>) -> Self {
        Self { store, meter }
    }

    pub fn check_markers(&self, markers: &[Marker]) -> Result<()> {
        for marker in markers {
            let (path, wanted, problem) = match marker {
                Marker::Present(path) => (path, true, "is gone"),
                Marker::Absent(path) => (path, false, "is back"),
            };
            if self.store.stat(path)?.is_some() != wanted {
                let marker = self.store.link().locate(path);
                let message = format!("the source is not ready: its marker {marker} {problem}. Compile the job again");
                return Err(Error::Failed(Exit::NotReady, message));
            }
        }
        Ok(())
    }

    /// Visits each member of an input. On success the whole input has been read, and was the pinned version.
    pub fn read(&self, input: &Input, visit: &mut dyn FnMut(Member) -> Result<()>) -> Result<()> {
        self.unpack(input, visit).map_err(|error| self.explain(input, error))
    }

    fn unpack(&self, input: &Input, visit: &mut dyn FnMut(Member) -> Result<()>) -> Result<()> {
        let label = &input.path;
        if input.packing == Some(Packing::Zip) {
            return self.read_seekable(input, |file| archive::zip(label, file, visit));
        }
        let download = Metered { bytes: self.store.read(label, Some(&input.pin))?, meter: &self.meter };
        let mut packed = Md5Reader::new(download, input.md5.as_deref());
        let mut whole = |bytes: &mut dyn Read| visit(Member { label, path: None, bytes });
        match input.packing {
            None | Some(Packing::Zip) => whole(&mut packed),
            Some(Packing::Gzip) => whole(&mut gzip::Decoder::new(&mut packed)),
            Some(Packing::Bzip2) => whole(&mut bzip2::read::MultiBzDecoder::new(&mut packed)),
            Some(Packing::Lzo) => whole(&mut lzo::Decoder::lzop(&mut packed)),
            Some(Packing::LzoDeflate) => whole(&mut lzo::Decoder::hadoop(&mut packed)),
            Some(Packing::TarGz) => archive::tar(label, gzip::Decoder::new(&mut packed), visit),
        }?;
        packed.verify(label)
    }

    /// Like `read`, for the formats that keep their index at the end. Packed ones go through a temporary file.
    #[cfg(feature = "columnar")]
    pub fn read_indexed(&self, input: &Input, visit: &mut dyn FnMut(&str, &Seekable) -> Result<()>) -> Result<()> {
        if input.packing.is_none() {
            return self
                .read_seekable(input, |file| visit(&input.path, file))
                .map_err(|error| self.explain(input, error));
        }
        self.read(input, &mut |member| {
            let scratch = crate::scratch::Scratch::new()?;
            let mut upload = scratch.store.write("/member")?;
            let size = copy(member.label, member.bytes, &mut upload, |_| Ok(()))?;
            upload.finish()?;
            let file =
                scratch.store.random_access("/member", &consign_manifest::Pin { size, modified: None, etag: None })?;
            visit(member.label, &Seekable::new(file, Arc::default()))
        })
    }

    fn read_seekable(&self, input: &Input, visit: impl FnOnce(&Seekable) -> Result<()>) -> Result<()> {
        let file = Seekable::new(self.store.random_access(&input.path, &input.pin)?, self.meter.clone());
        let outcome = (|| {
            if input.md5.is_some() {
                Md5Reader::new(file.reader(0, 1 << 20), input.md5.as_deref()).verify(&input.path)?;
            }
            visit(&file)
        })();
        file.finish(outcome)
    }

    /// A file that was replaced after it was compiled often looks damaged first.
    fn explain(&self, input: &Input, error: Error) -> Error {
        match (error.exit() == Exit::BadData).then(|| self.store.once().verify(&input.path, &input.pin)) {
            Some(Err(change)) if change.kind() == Kind::Changed => change.into(),
            _ => error,
        }
    }
}

/// Copies to the end, telling a failed read from a failed write. `on_block` may stop it.
pub fn copy(
    label: &str,
    from: &mut dyn Read,
    to: &mut dyn Write,
    on_block: impl Fn(usize) -> Result<()>,
) -> Result<u64> {
    // Starting small keeps thousands of small files cheap.
    let (mut block, mut total) = (vec![0; 16 << 10], 0);
    loop {
        let count = from.read(&mut block).map_err(|error| Error::reading(label, &error))?;
        if count == 0 {
            return Ok(total);
        }
        to.write_all(&block[..count]).map_err(Error::writing)?;
        on_block(count)?;
        total += count as u64;
        if count == block.len() {
            block.resize(256 << 10, 0);
        }
    }
}

struct Metered<'a, R> {
    bytes: R,
    meter: &'a Meter,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).inspect(|&count| self.meter.count(count))
    }
}
