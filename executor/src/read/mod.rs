//! From an input of the manifest to plain bytes: fetched, checked and unpacked.

mod archive;
mod checksum;
mod gzip;
#[cfg(feature = "lzo")]
pub mod lzo;
mod padding;
mod replay;
mod seekable;
#[cfg(feature = "snappy")]
mod snappy;
pub mod text;

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use checksum::Md5Reader;
use consign_manifest::{Exit, Input, Marker, Packing, SourceFiles};
use consign_storage::{Kind, Secrets, Store};
use regex::bytes::Regex;
use replay::Replay;
pub use seekable::Seekable;

use crate::error::{Error, Result};
use crate::observe::Meter;
use crate::parallel::lock;

#[cfg(feature = "columnar")]
pub use seekable::Cursor;

/// The store that holds the inputs.
pub struct SourceStore {
    store: Store,
    meter: Arc<Meter>,
    choice: archive::Choice,
    /// The inputs that have been peeked at, so that they need not be opened again.
    streams: Mutex<HashMap<String, Replay>>,
    seekables: Mutex<HashMap<String, Seekable>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Peek,
    Read,
}

#[cfg(feature = "columnar")]
type IndexedVisit<'a> = dyn FnMut(&str, Option<&str>, &Seekable) -> Result<()> + 'a;
pub type Visit<'a> = &'a mut dyn FnMut(Member) -> Result<()>;

/// An unpacked input, or one file of an archive.
pub struct Member<'a> {
    /// How messages name it.
    pub label: &'a str,
    /// Its path within the archive, if it comes from one.
    pub path: Option<&'a str>,
    pub bytes: &'a mut dyn Read,
}

impl SourceStore {
    pub fn open(files: &SourceFiles, is_copy: bool, meter: Arc<Meter>) -> Result<Self> {
        let filter = files.member_filter.as_deref().map(Regex::new).transpose().map_err(Error::bad_manifest)?;
        let (store, choice) = (Store::open(&files.link, &Secrets::default())?, archive::Choice { filter, is_copy });
        Ok(Self { store, meter, choice, streams: Mutex::default(), seekables: Mutex::default() })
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
    pub fn read(&self, input: &Input, visit: Visit) -> Result<()> {
        self.unpack(input, Purpose::Read, visit).map_err(|error| self.explain(input, error))
    }

    /// As `read`, for a look at the start of an input that is to be read later.
    pub fn peek(&self, input: &Input, visit: Visit) -> Result<()> {
        self.unpack(input, Purpose::Peek, visit).map_err(|error| self.explain(input, error))
    }

    fn unpack(&self, input: &Input, purpose: Purpose, visit: Visit) -> Result<()> {
        let label = &input.path;
        if input.packing == Some(Packing::Zip) {
            return self.read_seekable(input, purpose, |file| archive::zip(label, file, &self.choice, visit));
        }
        let peeked = lock(&self.streams).remove(label).filter(|_| purpose == Purpose::Read);
        let fresh = || Result::Ok(Replay::new(self.store.read(label, Some(&input.pin))?, purpose == Purpose::Peek));
        let mut download = peeked.map_or_else(fresh, Ok)?;
        let meter = if purpose == Purpose::Read { &self.meter } else { &Meter::default() };
        let mut packed = Md5Reader::new(Metered { bytes: &mut download, meter }, input.md5.as_deref());
        let mut whole = |bytes: &mut dyn Read| visit(Member { label, path: None, bytes });
        let outcome = match input.packing {
            None | Some(Packing::Zip) => whole(&mut packed),
            Some(Packing::Gzip) => whole(&mut gzip::Decoder::new(&mut packed)),
            Some(Packing::Bzip2) => whole(&mut bzip2::read::MultiBzDecoder::new(&mut packed)),
            #[cfg(feature = "zstd")]
            Some(Packing::Zstd) => {
                whole(&mut zstd::Decoder::new(&mut packed).map_err(|error| Error::reading(label, &error))?)
            }
            #[cfg(feature = "snappy")]
            Some(Packing::Snappy) => {
                whole(&mut snappy::open(&mut packed).map_err(|error| Error::reading(label, &error))?)
            }
            #[cfg(feature = "lzo")]
            Some(Packing::Lzo) => whole(&mut lzo::Decoder::lzop(&mut packed)),
            #[cfg(feature = "lzo")]
            Some(Packing::LzoDeflate) => whole(&mut lzo::Decoder::hadoop(&mut packed)),
            Some(Packing::TarGz) => archive::tar(label, gzip::Decoder::new(&mut packed), &self.choice, visit),
            #[allow(unreachable_patterns, reason = "it depends on the features")]
            Some(other) => Err(Error::lacks(&other.name().to_lowercase())),
        };
        let outcome = outcome.and_then(|()| packed.verify(label));
        if purpose == Purpose::Peek {
            download.rewind().map_err(Error::temporary_file)?;
            lock(&self.streams).insert(label.clone(), download);
        }
        outcome
    }

    /// Like `read`, for the formats that keep their index at the end. Packed ones go through a temporary file.
    /// `visit` takes the label and the member's path too.
    #[cfg(feature = "columnar")]
    pub fn read_indexed(&self, input: &Input, purpose: Purpose, visit: &mut IndexedVisit) -> Result<()> {
        let outcome = match input.packing {
            None => self.read_seekable(input, purpose, |file| visit(&input.path, None, file)),
            Some(_) => self.unpack(input, purpose, &mut |member| {
                let scratch = crate::scratch::Scratch::new()?;
                let mut upload = scratch.store.write("/member")?;
                let size = copy(member.label, member.bytes, &mut upload, |_| Ok(()))?;
                upload.finish()?;
                let file = scratch
                    .store
                    .random_access("/member", &consign_manifest::Pin { size, modified: None, etag: None })?;
                visit(member.label, member.path, &Seekable::new(file, Arc::default()))
            }),
        };
        outcome.map_err(|error| self.explain(input, error))
    }

    fn read_seekable(
        &self,
        input: &Input,
        purpose: Purpose,
        visit: impl FnOnce(&Seekable) -> Result<()>,
    ) -> Result<()> {
        let peeked = lock(&self.seekables).remove(&input.path);
        let fresh =
            || Result::Ok(Seekable::new(self.store.random_access(&input.path, &input.pin)?, self.meter.clone()));
        let file = peeked.map_or_else(fresh, Ok)?;
        if purpose == Purpose::Peek {
            lock(&self.seekables).insert(input.path.clone(), file.clone());
        }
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
