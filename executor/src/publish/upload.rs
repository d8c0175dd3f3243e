use std::io::{self, Write};

use consign_storage::{Upload, path};
use md5::{Digest, Md5};

use super::{StagedFile, Staging};
use crate::error::Result;

/// An output on its way into the staging folder.
pub struct StagedUpload<'a> {
    staging: &'a Staging,
    upload: Upload,
    file: StagedFile,
    md5: Option<Md5>,
    /// The bytes that it was given, before any encryption.
    size: u64,
    #[cfg(feature = "openpgp")]
    sealer: Option<super::seal::Sealer>,
}

impl<'a> StagedUpload<'a> {
    pub fn start(staging: &'a Staging, target: String) -> Result<Self> {
        let file = StagedFile { name: staging.fresh_name(""), target, bytes: 0, records: 0 };
        let upload = staging.store.write(&staging.path(&file.name))?;
        Ok(Self {
            staging,
            upload,
            file,
            md5: staging.md5_files.then(Md5::new),
            size: 0,
            #[cfg(feature = "openpgp")]
            sealer: staging.recipient.clone().map(super::seal::Sealer::start),
        })
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.bytes += bytes.len() as u64;
        self.md5.iter_mut().for_each(|md5| md5.update(bytes));
        self.upload.write_all(bytes)
    }

    /// So far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The file, and its `.md5` file if the job wants one. The source must have been read to its end by now, or a
    /// server that allows one connection would have none to spare.
    #[cfg_attr(not(feature = "openpgp"), expect(unused_mut))]
    pub fn finish(mut self, records: u64) -> Result<Vec<StagedFile>> {
        #[cfg(feature = "openpgp")]
        if let Some(sealer) = self.sealer.take() {
            self.put(&sealer.finish()?).map_err(crate::error::Error::writing)?;
        }
        self.upload.finish()?;
        let mut files = vec![StagedFile { records, ..self.file }];
        if let Some(md5) = self.md5 {
            let (staging, target) = (self.staging, &files[0].target);
            let line = format!("{:x}  {}\n", md5.finalize(), path::file_name(target));
            let name = staging.fresh_name("");
            staging.store.put(&staging.path(&name), line.as_bytes())?;
            files.push(StagedFile { name, target: format!("{target}.md5"), bytes: line.len() as u64, records: 0 });
        }
        Ok(files)
    }
}

impl Write for StagedUpload<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.size += bytes.len() as u64;
        #[cfg(feature = "openpgp")]
        if let Some(sealed) = self.sealer.as_mut().map(|sealer| sealer.seal(bytes)) {
            return self.put(&sealed).map(|()| bytes.len());
        }
        self.put(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.upload.flush()
    }
}
