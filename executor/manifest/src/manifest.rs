use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset};

use crate::{
    Allowed, Cursor, Destination, Feed, LedgerUse, OnConflict, Records, Source, Stop, TransferId, manifest_types,
    migration,
};
use consign_value::Zone;

/// The manifest format that this build writes, and the newest that it runs.
pub const VERSION: u32 = 2;

manifest_types! {
    /// One transfer, with every decision made.
    pub struct Manifest {
        /// The version of the manifest format.
        pub version: u32,
        /// The job's name.
        pub name: String,
        /// The time that the run stands for.
        pub logical_time: DateTime<FixedOffset>,
        /// The zone of every date that carries no offset.
        pub zone: Zone,
        /// The parameters that the job used, for the reader's information. None that feeds a secret is here.
        pub parameters: BTreeMap<String, String>,
        /// Twelve hex digits that stay the same when the same run is compiled again.
        pub run_id: String,
        /// The run id and eight more hex digits. The names of the outputs contain it.
        pub transfer_id: TransferId,
        /// The id that the first releases gave this run, if it differs. Output published under that id belongs to this
        /// run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub earlier_run_id: Option<String>,
        /// The codes of the safety checks that the job turns off with `allow`.
        #[serde(default, skip_serializing_if = "crate::is_unused")]
        pub allow: Vec<String>,
        /// What is read.
        pub source: Source,
        /// What is done with the data.
        pub work: Work,
        /// Where the result goes.
        pub destination: Destination,
        /// The limits on concurrency and rate.
        pub speed: Speed,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub feed: Option<Feed>,
    }

    pub enum Work {
        /// Decode records, convert them and encode them again.
        Records(Box<Records>),
        /// Copy bytes, each input to its `target`.
        Copy,
    }

    pub struct Speed {
        /// The most files in flight at once.
        pub concurrency: usize,
        /// The most bytes a second, for the whole job.
        pub bytes_per_second: Option<u64>,
        /// The most records a second, for the whole job.
        pub records_per_second: Option<u64>,
        /// One pause in the course of the run.
        pub pause: Option<Pause>,
    }

    pub struct Pause {
        pub after_records: u64,
        pub seconds: u64,
    }
}

impl Manifest {
    pub fn allowed(&self) -> Allowed {
        Allowed::of(&self.allow)
    }

    pub fn allows(&self, stop: Stop) -> bool {
        self.allowed().has(stop)
    }

    pub fn ledger(&self) -> Option<&LedgerUse> {
        self.feed.as_ref()?.ledger.as_ref()
    }

    pub fn cursor(&self) -> Option<&Cursor> {
        self.ledger()?.cursor.as_deref()
    }

    /// Whether the job makes its table, and fills it from a source that is the same in every run.
    pub fn owns_created_table(&self) -> bool {
        matches!(&self.destination, Destination::Table(load) if load.create.is_some() && load.on_conflict == OnConflict::Reject)
            && self.parameters.is_empty()
            && self.feed.is_none()
    }

    /// How records are converted. `None` in a binary copy.
    pub fn records(&self) -> Option<&Records> {
        if let Work::Records(records) = &self.work { Some(records) } else { None }
    }
    /// Reads a manifest, or says why it cannot be run.
    pub fn parse(json: &str) -> Result<Self, String> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: u64,
        }
        let json = json.trim_start_matches('\u{feff}');
        let damaged = |error| format!("not a manifest, or a damaged one: {error}. `consign compile` writes manifests");
        let Versioned { version } = serde_json::from_str(json).map_err(damaged)?;
        if version == 1 {
            let mut manifest = serde_json::from_str(json).map_err(damaged)?;
            migration::from_version_1(&mut manifest);
            // As text, since reading a tree as well would double the code that reads a manifest.
            return serde_json::from_str(&manifest.to_string()).map_err(damaged);
        }
        if version != u64::from(VERSION) {
            return Err(format!(
                "manifest format version {version} is unknown; this build runs versions up to {VERSION}. \
                 Upgrade Consign, or compile the job again"
            ));
        }
        serde_json::from_str(json).map_err(damaged)
    }

    /// Pretty-printed with sorted keys, so that equal manifests are equal bytes.
    pub fn to_json(&self) -> String {
        let mut tree = serde_json::to_value(self).expect("every key of a manifest is a string");
        tree.sort_all_objects();
        format!("{tree:#}\n")
    }
}
