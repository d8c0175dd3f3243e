//! What every dialect lowers to: a transfer whose keys are all interpreted, and whose files are not listed yet.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, FixedOffset};
use consign_manifest::value::Zone;
use consign_manifest::{DestinationFiles, Endpoint, Generated, Link, Packing, Speed, Work};

use crate::finding::Span;
use crate::pattern::{Matcher, SourcePath};
use crate::schema::Key;

pub struct Job {
    pub name: String,
    pub zone: Zone,
    pub logical_time: DateTime<FixedOffset>,
    /// The parameters that it used, except any that fed a secret.
    pub parameters: BTreeMap<String, String>,
    /// The secrets that it holds inline, by the environment variables that stand for them in a manifest.
    pub passwords: BTreeMap<String, String>,
    pub transfer: Transfer,
}

pub struct Transfer {
    pub reader: Reader,
    pub work: Work,
    pub writer: Writer,
    pub speed: Speed,
}

pub enum Reader {
    Files(Box<FileReader>),
    Generated(Generated),
    /// Reported as wrong, or as something that Consign does not run.
    Unusable,
}

pub enum Writer {
    Files(Box<FileWriter>),
    StandardOutput,
    Discard,
    /// Reported as wrong, or as something that Consign does not run.
    Unusable,
}

pub struct FileReader {
    pub link: Link,
    pub paths: Vec<Key<SourcePath>>,
    pub options: Selection,
}

/// Which of the files under a reader's paths are taken, and when.
#[derive(Default)]
pub struct Selection {
    pub marker: Option<MarkerWait>,
    pub folder_filter: Option<Matcher>,
    pub file_filter: Option<Matcher>,
    pub member_filter: Option<Matcher>,
    /// Inclusive.
    pub modified_from: Option<DateTime<FixedOffset>>,
    /// Exclusive.
    pub modified_before: Option<DateTime<FixedOffset>>,
    pub packing: Option<Packing>,
    /// Only files whose names end in this are unpacked.
    pub packed_suffix: Option<String>,
    pub md5_suffix: Option<String>,
    pub allow_empty: bool,
    /// The most levels of folders that the job expects, the named one included.
    pub max_depth: Option<usize>,
    /// The job's own engine lets `*` cross folders.
    pub star_crossed_folders: bool,
}

pub struct MarkerWait {
    /// An absolute path, or one relative to each source folder.
    pub path: String,
    /// The source is ready when the marker is gone.
    pub until_gone: bool,
    pub patience: Duration,
}

pub struct FileWriter {
    pub files: DestinationFiles,
    /// Where the job names its output. Unset if `check` cannot tell what the name will be.
    pub named_at: Option<Span>,
}

impl Transfer {
    pub fn file_reader(&self) -> Option<&FileReader> {
        if let Reader::Files(reader) = &self.reader { Some(reader) } else { None }
    }

    pub fn file_writer(&self) -> Option<&FileWriter> {
        if let Writer::Files(writer) = &self.writer { Some(writer) } else { None }
    }
}

/// A name for a path that is the same through every link that leads to it, whatever its name or its secrets.
pub fn address(link: &Link, path: &str) -> String {
    let store = match &link.endpoint {
        Endpoint::Local(local) => local.root.trim_end_matches('/').into(),
        Endpoint::Ftp(ftp) => format!("ftp:{}@{}:{}", ftp.username, ftp.host.to_lowercase(), ftp.port),
        Endpoint::Sftp(sftp) => format!("sftp:{}@{}:{}", sftp.username, sftp.host.to_lowercase(), sftp.port),
        Endpoint::AzureBlob(azure) => format!("{}/{}", azure.url, azure.container),
        Endpoint::S3(s3) => format!("{}/{}", s3.url, s3.bucket),
    };
    format!("{store}{}", path.trim_end_matches('/'))
}
