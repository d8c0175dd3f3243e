/// Whether a file is one that systems and tools leave beside data. A job that reads records passes over those.
pub fn is_litter(name: &str, size: u64) -> bool {
    let name = name.to_ascii_lowercase();
    [".ds_store", "thumbs.db", "desktop.ini"].contains(&name.as_str())
        || ["._", "~$", ".~lock."].iter().any(|start| name.starts_with(start))
        || [".filepart", ".crdownload"].iter().any(|end| name.ends_with(end))
        || (name.starts_with('.') && name.ends_with(".crc"))
        || (name == "_success" && size == 0)
}
