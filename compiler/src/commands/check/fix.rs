//! Applies the fixes of a file's findings, or shows them.

use std::io::Write;
use std::path::Path;

use consign_manifest::Exit;
use consign_manifest::text::printable;

use super::inspect::{Inspector, Kind};
use crate::failure::{Failure, Result};
use crate::finding::{Safety, fix};
use crate::syntax::{Document, secret_spans};

/// One fix may bring another mistake to light, or have to wait for one at the same place.
const MOST_PASSES: usize = 100;

pub struct Fixed {
    before: Document,
    after: String,
    pub count: usize,
}

impl Fixed {
    pub fn of(inspector: &Inspector, before: Document, is_claimed: bool, with_unsafe: bool) -> Result<Self> {
        let mut fixed = Self { after: before.text.clone(), before, count: 0 };
        for _ in 0..if fixed.before.is_whole() { MOST_PASSES } else { 0 } {
            let file = inspector.inspect(Document::new(&fixed.before.path, fixed.after.as_bytes()), is_claimed)?;
            let findings = if file.kind == Kind::Other { Vec::new() } else { file.settle().findings };
            let edits = findings.iter().filter_map(|finding| finding.edit(&fixed.after));
            let (text, made) =
                fix::apply(&fixed.after, edits.filter(|it| with_unsafe || it.safety == Safety::Safe).collect());
            if made == 0 {
                break;
            }
            (fixed.after, fixed.count) = (text, fixed.count + made);
        }
        Ok(fixed)
    }

    /// The file is replaced whole or not at all, and keeps its permissions and the links to it.
    pub fn save(&self) -> Result<()> {
        let replace = || {
            let path = self.before.path.canonicalize()?;
            let permissions = std::fs::File::options().append(true).open(&path)?.metadata()?.permissions();
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("/")))?;
            file.write_all(&self.before.encode(&self.after))?;
            file.as_file().set_permissions(permissions)?;
            std::io::Result::Ok(file.persist(&path)?)
        };
        replace().map(drop).map_err(|error| Failure::file(Exit::Storage, "write", &self.before.path, error))
    }

    pub fn diff(&self) -> String {
        let (before, after, name) = (concealed(&self.before.text), concealed(&self.after), self.before.name());
        let diff = similar::TextDiff::from_lines(&before, &after).unified_diff().header(&name, &name).to_string();
        let shown = |piece: &str| {
            let text = piece.trim_end_matches(['\t', '\r', '\n']);
            format!("{}{}", printable(text), &piece[text.len()..])
        };
        diff.split_inclusive(['\t', '\n']).map(shown).collect()
    }
}

/// Lines keep their numbers.
fn concealed(text: &str) -> String {
    let secrets = secret_spans(text);
    let is_hidden = |at: usize| secrets.iter().any(|secret| (secret.start..secret.end).contains(&at));
    let shown = |(at, c): (usize, char)| match &text[at..at + c.len_utf8()] {
        plain if !is_hidden(at) || c == '\r' || c == '\n' => plain,
        _ if at > 0 && is_hidden(at - 1) => "",
        _ => "********",
    };
    text.char_indices().map(shown).collect()
}
