//! The files inside zip and tar archives.

use std::io::{self, Read, Seek, SeekFrom};

use tar::EntryType;

use super::{Member, Seekable};
use crate::error::{Error, Result};

type Visit<'a> = &'a mut dyn FnMut(Member) -> Result<()>;

pub fn zip(archive: &str, file: &Seekable, visit: Visit) -> Result<()> {
    let damaged = |error| Error::damaged(archive, error);
    let mut zip = zip::ZipArchive::new(file.reader(0, 256 << 10)).map_err(damaged)?;
    let mut last_entry = zip.central_directory_start();
    let first_entry = last_entry;
    for index in 0..zip.len() {
        let mut member = zip.by_index(index).map_err(damaged)?;
        last_entry = last_entry.max(member.central_header_start());
        if !member.is_dir() {
            let path = member_path(archive, member.name_raw())?.replace('\\', "/");
            visit_member(archive, &path, !member.is_symlink(), &mut member, visit)?;
        }
    }
    // The library keeps one member of each name, and would drop the others without a word.
    let listed = count_entries(file, first_entry, last_entry).map_err(|error| Error::reading(archive, &error))?;
    if listed > zip.len().max(1) {
        return Err(Error::bad_data(archive, "two of its members have the same name. Have it packed again"));
    }
    Ok(())
}

/// Walks a zip's central directory from one entry's offset to another's.
fn count_entries(file: &Seekable, first: u64, last: u64) -> io::Result<usize> {
    let mut directory = file.reader(0, 256 << 10);
    directory.seek(SeekFrom::Start(first))?;
    let mut count = 1;
    while directory.stream_position()? < last {
        let mut entry = [0; 46];
        directory.read_exact(&mut entry)?;
        // The lengths of the name, the extra field and the comment.
        let lengths = entry[28..34].as_chunks().0.iter().map(|&pair| i64::from(u16::from_le_bytes(pair)));
        directory.seek_relative(lengths.sum())?;
        count += 1;
    }
    Ok(count)
}

pub fn tar(archive: &str, bytes: impl Read, visit: Visit) -> Result<()> {
    let failed = |error| Error::reading(archive, &error);
    let mut tar = tar::Archive::new(bytes);
    // Reading on past the end marker finds concatenated archives, and reaches the gzip checksum.
    tar.set_ignore_zeros(true);
    for member in tar.entries().map_err(failed)? {
        let mut member = member.map_err(failed)?;
        let path = member_path(archive, &member.path_bytes())?;
        let kind = member.header().entry_type();
        if !matches!(kind, EntryType::Directory | EntryType::XGlobalHeader) {
            let is_file = matches!(kind, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse);
            visit_member(archive, &path, is_file, &mut member, visit)?;
        }
    }
    Ok(())
}

/// Archives made on Chinese Windows name their members in GBK, and do not say so.
fn member_path(archive: &str, raw: &[u8]) -> Result<String> {
    let gbk = || encoding_rs::GBK.decode_without_bom_handling_and_without_replacement(raw);
    let path = str::from_utf8(raw).ok().map(String::from).or_else(|| gbk().map(String::from));
    path.ok_or_else(|| Error::bad_data(archive, format!("the name `{}` is neither UTF-8 nor GBK", raw.escape_ascii())))
}

fn visit_member(archive: &str, path: &str, is_file: bool, bytes: &mut dyn Read, visit: Visit) -> Result<()> {
    let name = consign_storage::path::file_name(path);
    let from_macos = path.split('/').any(|part| part == "__MACOSX") || name.starts_with("._") || name == ".DS_Store";
    if from_macos || path.ends_with('/') {
        return Ok(());
    }
    let label = format!("{archive}!{path}");
    if !is_file {
        return Err(Error::bad_data(
            label,
            "this member is a link or a device. Have the archive packed with plain files",
        ));
    }
    visit(Member { label: &label, path: Some(path), bytes })
}
