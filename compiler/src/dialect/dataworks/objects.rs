//! The Azure Blob and OSS steps.

use consign_manifest::Retry;

use super::ftp::Connection;
use crate::dialect::lowering::{Lowering, Place};
use crate::dialect::plugins::reading::{Format, ReadKeys};
use crate::dialect::plugins::writing::{Naming, WriteKeys};
use crate::dialect::plugins::{Content, Reading, Writing};
use crate::finding::Span;
use crate::job::Selection;
use crate::rules::keys;
use crate::schema::{Anything, Key, choices, sections};
use crate::syntax::Node;

sections! {
    #[schemars(title = "the Azure Blob reader", extend("required" = ["datasource", "fileFormat"]))]
    pub struct AzureReaderKeys {
        /// How often a failed download is tried again.
        #[schemars(extend("default" = 0, "maximum" = 10_000))]
        max_retry_times: Key<u64>,
        /// The seconds between those tries.
        #[schemars(extend("default" = 5, "maximum" = 86_400))]
        retry_interval_seconds: Key<u64>,
        #[serde(flatten)]
        objects: Objects,
    }

    #[schemars(title = "the OSS reader", extend("required" = ["datasource"]))]
    pub struct OssReaderKeys {
        /// Succeeds when there is nothing to read.
        #[schemars(extend("default" = false))]
        success_on_no_object: Key<bool>,
        #[serde(flatten)]
        objects: Objects,
    }

    struct Objects {
        /// The objects or folders to read, in any format but Parquet and ORC. `*` and `?` match within a name.
        object: Key<Vec<Key<String>>>,
        /// The Parquet or ORC objects to read. `*` and `?` match within a name.
        path: Key<Vec<Key<String>>>,
        #[serde(flatten)]
        connection: Connection,
        #[serde(flatten)]
        format: ReadKeys,
    }

    #[schemars(title = "the object writer", extend("required" = ["datasource", "writeMode"]))]
    pub struct WriterKeys {
        /// The folder and the start of each object's name, such as `out/orders`. In a binary copy, the folder.
        object: Key<String>,
        /// With `fileName`, the folder, in place of `object`.
        path: Key<String>,
        /// With `path`, the start of each object's name.
        file_name: Key<String>,
        /// Writes one object, named exactly `object`.
        #[schemars(extend("default" = false))]
        write_single_object: Key<bool>,
        /// Whether `header` is written.
        #[schemars(extend("default" = true))]
        write_header: Key<bool>,
        /// Not used: there is one object for each input, whatever its size.
        #[schemars(extend("default" = 100_000))]
        max_file_size: Key<u64>,
        /// Not used: an input with no records always gives an empty object.
        #[schemars(extend("default" = true))]
        generate_empty_file: Key<bool>,
        /// What `truncate` removes in a binary copy. Consign runs `objectMatch`: only the objects that it writes.
        #[schemars(extend("default" = "objectMatch"))]
        truncate_mode: Key<TruncateMode>,
        /// `copy` keeps the source's names, which Consign does in a binary copy.
        sync_mode: Key<String>,
        /// For Parquet and ORC output, which Consign does not run.
        _oss_block_size: Key<Anything>,
        /// For Parquet output, which Consign does not run.
        _parquet_schema: Key<Anything>,
        #[serde(flatten)]
        connection: Connection,
        #[serde(flatten)]
        format: WriteKeys,
    }
}

choices! {
    #[serde(rename_all = "camelCase")]
    enum TruncateMode {
        ObjectMatch,
        Prefix,
    }
}

pub fn read_azure(node: &mut Node, lowering: &mut Lowering) -> Reading {
    let keys: AzureReaderKeys = lowering.read(node);
    let mut place = keys.objects.connection.place("azureblob", lowering);
    let (times, delay_millis) = (keys.max_retry_times.value() as u32, keys.retry_interval_seconds.value() * 1000);
    place.link.retry = Retry { times, delay_millis, growth: 1 };
    keys.objects.lower(place, Selection::default(), node.span, lowering)
}

pub fn read_oss(node: &mut Node, lowering: &mut Lowering) -> Reading {
    let keys: OssReaderKeys = lowering.read(node);
    let options = Selection { allow_empty: keys.success_on_no_object.is(true), ..Selection::default() };
    keys.objects.lower(keys.objects.connection.place("oss", lowering), options, node.span, lowering)
}

impl Objects {
    fn lower(&self, place: Place, options: Selection, span: Span, lowering: &mut Lowering) -> Reading {
        let either = matches!(self.format.file_format.get(), None | Some(Format::Binary));
        let mut choices = [("object", &self.object), ("path", &self.path)];
        if self.format.is_columnar() || (either && self.path.is_set() && !self.object.is_set()) {
            choices.reverse();
        }
        let [(name, paths), (other_name, other)] = choices;
        if paths.is_set() {
            keys::no_effect(&[(other_name, other.place())], "with this `fileFormat`", lowering.findings);
        } else {
            keys::missing(name, "this `fileFormat`", other.place().unwrap_or(paths.blank_or(span)), lowering.findings)
                .help("`path` names Parquet and ORC files, and `object` names all others");
        }
        self.format.lower(place, paths.items(), options, lowering)
    }
}

pub fn write_azure(node: &mut Node, content: &Content, lowering: &mut Lowering) -> Writing {
    keys::not_portable(Some(node.span), "DataWorks only reads from Azure Blob", lowering.findings);
    write(node, "azureblob", content, lowering)
}

pub fn write_oss(node: &mut Node, content: &Content, lowering: &mut Lowering) -> Writing {
    write(node, "oss", content, lowering)
}

fn write(node: &mut Node, step_type: &str, content: &Content, lowering: &mut Lowering) -> Writing {
    let mut keys: WriterKeys = lowering.read(node);
    let is_copy = matches!(content, Content::Bytes);
    keys.check(is_copy, lowering);
    if keys.write_header.is(false) {
        keys::no_effect(&[("header", keys.format.header.place())], "while `writeHeader` is false", lowering.findings);
        keys.format.header = Key::default();
    }
    let (folder, name) = match keys.object.get() {
        Some(_) if is_copy => (keys.object.clone(), keys.object.clone()),
        Some(object) => {
            let (folder, name) = object.rsplit_once('/').unwrap_or(("", object));
            if name.is_empty() && keys.write_single_object.is(true) {
                lowering.conflict(keys.object.span, "a single object needs a name", "end `object` in one, not in `/`");
            }
            (keys.object.with(format!("/{folder}")), keys.object.with(name.into()))
        }
        None if keys.path.is_set() => (keys.path.clone(), keys.file_name.clone()),
        None => {
            if !keys.object.is_set() {
                keys::missing("object", "the writer", keys.object.blank_or(node.span), lowering.findings)
                    .help("each object's name starts with it");
            }
            (Key::default(), Key::open(node.span))
        }
    };
    let naming = Naming { folder: &folder, name: &name, single: keys.write_single_object.is(true), span: node.span };
    keys.format.lower(keys.connection.place(step_type, lowering), naming, content, lowering)
}

impl WriterKeys {
    fn check(&self, is_copy: bool, lowering: &mut Lowering) {
        let findings = &mut *lowering.findings;
        if is_copy && self.truncate_mode.is(TruncateMode::Prefix) {
            keys::unsupported("a copy that removes objects it does not write", self.truncate_mode.span, findings);
        }
        if !is_copy && self.sync_mode.get().is_some_and(|mode| mode.eq_ignore_ascii_case("copy")) {
            keys::unsupported("`syncMode: copy` for records", self.sync_mode.span, findings);
        }
        let idle =
            [("maxFileSize", self.max_file_size.place()), ("generateEmptyFile", self.generate_empty_file.place())];
        keys::no_effect(&idle, "in Consign, which writes one object for each input", findings);
        if self.object.is_set() {
            keys::no_effect(
                &[("path", self.path.place()), ("fileName", self.file_name.place())],
                "beside `object`",
                findings,
            );
        }
    }
}
