//! The project file: what holds for all the jobs in its folder and below it.

use std::path::{Path, PathBuf};

use crate::dialect::Dialect;
use crate::dialect::datasources::nearest_file;
use crate::finding::Findings;
use crate::parameters::Parameters;
use crate::rules::{self, Policy, keys};
use crate::schema::{self, Key, Strictness, editor, sections};
use crate::syntax::{Document, Node};

pub const FILE_NAME: &str = "consign.yaml";

sections! {
    #[schemars(title = "a project file")]
    struct ProjectKeys {
        /// The codes that are not reported.
        allow: Key<Vec<Key<String>>>,
        /// The codes that are errors.
        deny: Key<Vec<Key<String>>>,
        /// The names of the parameters that the scheduler supplies.
        parameters: Key<Vec<Key<String>>>,
    }
}

#[derive(Default)]
pub struct Project {
    pub policy: Policy,
    declared: Vec<String>,
}

impl Project {
    pub fn locate(job: &Path) -> Option<PathBuf> {
        nearest_file(job, FILE_NAME)
    }

    pub fn load(document: &Document, findings: &mut Findings) -> Self {
        // A job may have the name too, and a file may hold only comments.
        let is_blank = document.text.lines().all(|line| line.trim().is_empty() || line.trim().starts_with('#'));
        let root = if is_blank { None } else { document.parse(findings) };
        let Some(mut root) = root.filter(|root: &Node| Dialect::evident(root).is_none()) else {
            return Self::default();
        };
        let keys: ProjectKeys = schema::read(&mut root, Strictness::Own, findings);
        let mut rule = |code: &Key<String>| {
            let report = |problem: &String| {
                findings.add(&keys::INVALID_VALUE, code.span, problem);
            };
            rules::named(code.get()?).inspect_err(report).ok()
        };
        let [allow, deny] = [&keys.allow, &keys.deny].map(|codes| codes.items().iter().filter_map(&mut rule).collect());
        let declared = keys.parameters.items().iter().filter_map(Key::get).cloned().collect();
        Self { policy: Policy { allow, deny }, declared }
    }

    /// `given`, and the names that the project declares.
    pub fn parameters(&self, given: &Parameters) -> Parameters {
        let declared = self.declared.iter().map(|name| (name.clone(), None));
        Parameters { values: declared.chain(given.values.clone()).collect(), ..given.clone() }
    }
}

pub fn schema() -> serde_json::Value {
    let mut schema = editor::of::<ProjectKeys>();
    for list in ["allow", "deny"] {
        schema["properties"][list]["items"]["examples"] = rules::all().map(|rule| rule.code).collect();
    }
    editor::document(schema, "Consign project")
}
