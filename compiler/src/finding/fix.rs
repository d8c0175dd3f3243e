//! A change to a file's text that removes a finding.

use super::Span;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Safety {
    /// The job compiles to the same manifest afterwards.
    Safe,
    Unsafe,
}

/// Rules see values and not the file, so a fix names the words to replace, and not where they stand.
#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    pub safety: Safety,
    /// Empty: `new` goes in front of the finding.
    pub old: String,
    pub new: String,
}

pub struct Edit<'a> {
    pub span: Span,
    pub text: &'a str,
    pub safety: Safety,
}

impl Fix {
    /// There is none if the file spells the words in another way, as with an escape or a parameter.
    pub(super) fn within(&self, span: Span, text: &str) -> Option<Edit<'_>> {
        let start = span.start + text.get(span.start..span.end)?.find(&self.old)?;
        Some(Edit { span: Span { start, end: start + self.old.len() }, text: &self.new, safety: self.safety })
    }

    pub fn title(&self) -> String {
        match self.old.as_str() {
            "" => format!("Add `{}`", self.new),
            old => format!("Replace `{old}` with `{}`", self.new),
        }
    }
}

/// The text after the edits, and how many were made. One that touches an earlier one is left out.
pub fn apply(text: &str, mut edits: Vec<Edit>) -> (String, usize) {
    edits.sort_by_key(|edit| edit.span);
    let (mut out, mut done, mut made) = (String::new(), 0, 0);
    for edit in edits {
        if made == 0 || edit.span.start > done {
            out.extend([&text[done..edit.span.start], edit.text]);
            (done, made) = (edit.span.end, made + 1);
        }
    }
    (out + &text[done..], made)
}
