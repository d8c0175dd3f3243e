//! The data source file: named connections, with references to their secrets.

mod kinds;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use consign_manifest::text::nearest;
use consign_manifest::{Endpoint, Link};
use serde_json::{Value as Json, json};

use self::kinds::KINDS;
use crate::finding::{Findings, Span};
use crate::rules::risk;
use crate::schema::{self, Anything, Key, Strictness, editor, sections};
use crate::syntax::{Document, Member, Node, Value};

/// The name that the file has beside a job.
pub const FILE_NAME: &str = "datasources.yaml";

sections! {
    #[schemars(title = "a data source file", extend("required" = ["datasources"]))]
    struct FileKeys {
        /// Each data source, under the name that jobs call it.
        #[schemars(extend("type" = "object"))]
        _datasources: Key<Anything>,
        /// The JSON Schema for editors.
        #[serde(rename = "$schema")]
        _schema: Key<Anything>,
    }
}

pub struct DataSources {
    file: String,
    /// Unset if the file cannot be parsed. A definition that is invalid has a name and no link.
    links: Option<BTreeMap<String, Option<Link>>>,
    consulted: AtomicBool,
}

impl DataSources {
    /// Whether a parsed file is one of these. Grafana's has a list under the same key.
    pub fn is_one(root: &Node) -> bool {
        root.get("datasources").is_some_and(Node::is_map)
    }

    /// The file that a job's data sources are in: the one that was asked for, else the one beside the job.
    pub fn locate(asked_for: Option<&Path>, job: &Path) -> Option<PathBuf> {
        asked_for.map(Path::to_owned).or_else(|| Some(job.with_file_name(FILE_NAME)).filter(|path| path.is_file()))
    }

    pub fn load(document: &Document, findings: &mut Findings) -> Self {
        let folder = std::path::absolute(&document.path).unwrap_or_default();
        let folder = folder.parent().unwrap_or(Path::new("/")).to_string_lossy();
        let links = document.parse(findings).and_then(|mut root| {
            schema::read::<FileKeys>(&mut root, Strictness::Own, findings);
            let Value::Map(members) = &mut root.at_mut("/datasources")?.value else { return None };
            let define = |member: &mut Member| {
                let link = kinds::lower(&mut member.node, &folder, findings);
                (member.key.clone(), link.map(|link| Link { name: Some(member.key.clone()), ..link }))
            };
            Some(members.iter_mut().map(define).collect())
        });
        Self { file: document.name(), links, consulted: AtomicBool::new(false) }
    }

    pub fn was_consulted(&self) -> bool {
        self.consulted.load(Ordering::Relaxed)
    }

    /// The link of this name, or a report at `span` of why a step of this type cannot use it.
    pub fn find(&self, name: &str, span: Span, step_type: Option<&str>, findings: &mut Findings) -> Option<Link> {
        self.consulted.store(true, Ordering::Relaxed);
        let link = match self.get(name) {
            Ok(link) => link?,
            Err(help) => {
                let message = format!("`{name}` is not a data source in {}", self.file);
                findings.add(&risk::UNKNOWN_DATASOURCE, span, message).help(help);
                return None;
            }
        };
        let served_by = match link.endpoint {
            Endpoint::Local(_) => step_type,
            Endpoint::Ftp(_) | Endpoint::Sftp(_) => Some("ftp"),
            Endpoint::AzureBlob(_) => Some("azureblob"),
            Endpoint::S3(_) => Some("oss"),
        };
        if let Some((step_type, served_by)) = step_type.zip(served_by).filter(|(one, other)| one != other) {
            findings
                .add(&risk::DATASOURCE_TYPE, span, format!("`{name}` is not a data source for an `{step_type}` step"))
                .help(format!("use an `{served_by}` step, or another data source"));
        }
        Some(link.clone())
    }

    /// The link of this name, if its definition is valid. The error says which names there are.
    pub fn get(&self, name: &str) -> Result<Option<&Link>, String> {
        let Some(links) = &self.links else { return Ok(None) };
        let names = || links.keys().map(String::as_str);
        links.get(name).map(Option::as_ref).ok_or_else(|| match nearest(name, names()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if links.is_empty() => "the file defines none".into(),
            None => format!("the file defines `{}`", names().take(20).collect::<Vec<_>>().join("`, `")),
        })
    }
}

pub fn schema() -> Json {
    let mut schema = editor::of::<FileKeys>();
    let narrow = |kind: &kinds::Kind| {
        let mut keys = (kind.schema)();
        keys["title"] = kind.name.into();
        editor::when("type", kind.name, keys)
    };
    let mut source = editor::of::<kinds::Typed>();
    source["additionalProperties"] = true.into();
    source["allOf"] = KINDS.iter().map(narrow).collect();
    source["description"] = json!("A data source. Its `type` decides which other keys it has.");
    schema["properties"]["datasources"]["additionalProperties"] = source;
    editor::document(schema, "Consign data sources")
}
