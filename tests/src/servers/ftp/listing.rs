use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use chrono::{DateTime, Utc};

pub(super) fn modified(metadata: &Metadata, format: &str) -> String {
    DateTime::<Utc>::from(metadata.modified().unwrap()).format(format).to_string()
}

/// The facts of MLSD and MLST. As on some real servers, a link shows as its target unless it is broken.
pub(super) fn facts(path: &Path) -> io::Result<String> {
    let metadata = fs::metadata(path).or_else(|_| fs::symlink_metadata(path))?;
    let kind = [(metadata.is_dir(), "dir"), (metadata.is_file(), "file")].into_iter().find(|(is, _)| *is);
    let (kind, time) = (kind.map_or("OS.unix=symlink", |(_, kind)| kind), modified(&metadata, "%Y%m%d%H%M%S"));
    Ok(format!("type={kind};size={};modify={time};unique={:x}; ", metadata.len(), metadata.ino()))
}

/// The columns of `ls -l`, with no time of day.
fn columns(path: &Path) -> io::Result<String> {
    let metadata = fs::symlink_metadata(path)?;
    let kind = [(metadata.is_dir(), 'd'), (metadata.is_symlink(), 'l')].into_iter().find(|(is, _)| *is);
    let (kind, date) = (kind.map_or('-', |(_, kind)| kind), modified(&metadata, "%b %d  %Y"));
    Ok(format!("{kind}rw-r--r--   1 etl  etl {:>8} {date} ", metadata.len()))
}

pub(super) fn list(folder: &Path, as_facts: bool, with_dotfiles: bool) -> io::Result<Vec<u8>> {
    let mut listing = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        let name = entry.file_name();
        if (with_dotfiles || !name.as_bytes().starts_with(b"."))
            && let Ok(prefix) = if as_facts { facts(&entry.path()) } else { columns(&entry.path()) }
        {
            listing.extend([prefix.as_bytes(), name.as_bytes(), b"\r\n"].concat());
        }
    }
    Ok(listing)
}
