//! Findings for people, for programs and for GitHub's log.

use consign_console::{self as console, Tone};
use consign_manifest::text::{counted, printable};
use serde_json::json;

use super::snippet::Snippets;
use crate::finding::{Finding, Findings, Lines, Purpose, Rule, Severity};
use crate::rules;
use crate::syntax::Document;

pub struct FileFindings {
    pub document: Document,
    pub findings: Vec<Finding>,
}

/// A finding with its place as lines and columns.
pub(super) struct Located<'a> {
    pub finding: &'a Finding,
    pub file: String,
    pub start: (usize, usize),
    pub end: (usize, usize),
}

/// What `check` looked at.
#[derive(Clone, Copy)]
pub struct Tally {
    pub checked: usize,
    pub skipped: usize,
}

impl FileFindings {
    pub fn settle(document: Document, findings: Findings, allowed: &[&Rule], purpose: Purpose) -> Self {
        Self { findings: rules::settle(findings, &document.text, allowed, purpose), document }
    }
}

pub fn count(files: &[FileFindings], severity: Severity) -> usize {
    files.iter().flat_map(|file| &file.findings).filter(|finding| finding.severity == severity).count()
}

fn with_findings(files: &[FileFindings]) -> impl Iterator<Item = &FileFindings> {
    files.iter().filter(|file| !file.findings.is_empty())
}

pub(super) fn located(files: &[FileFindings]) -> impl Iterator<Item = Located<'_>> {
    with_findings(files).flat_map(|FileFindings { document, findings }| {
        let lines = Lines::of(&document.text);
        findings.iter().map(move |finding| Located {
            finding,
            file: document.name(),
            start: lines.position(finding.span.start),
            end: lines.position(finding.span.end),
        })
    })
}

pub fn human(files: &[FileFindings], coloured: bool) -> String {
    let mut out = String::new();
    for FileFindings { document, findings } in with_findings(files) {
        let snippets = Snippets::of(document, coloured);
        for finding in findings {
            let label = console::paint(
                &format!("{}[{}]", finding.severity, finding.rule.code),
                tone(finding.severity),
                coloured,
            );
            out += &format!("{label}: {}\n", printable(&finding.message));
            out += &snippets.render(finding);
            if let Some(help) = &finding.help {
                out += &format!("  help: {}\n", printable(help));
            }
            out.push('\n');
        }
    }
    out
}

/// As events of a JSON log.
pub fn log(files: &[FileFindings]) {
    for Located { finding, file, start: (line, column), .. } in located(files) {
        let level = if finding.severity == Severity::Note { "info".into() } else { finding.severity.to_string() };
        let fields =
            json!({"code": finding.rule.code, "help": finding.help, "file": file, "line": line, "column": column});
        console::event(&level, &finding.message, fields, String::new);
    }
}

fn tone(severity: Severity) -> Tone {
    match severity {
        Severity::Error => Tone::Error,
        Severity::Warning => Tone::Warning,
        Severity::Note => Tone::Note,
    }
}

pub fn summary(files: &[FileFindings], Tally { checked, skipped }: Tally) -> String {
    let counts =
        [Severity::Error, Severity::Warning, Severity::Note].map(|severity| (count(files, severity), severity));
    let found: Vec<_> =
        counts.iter().filter(|it| it.0 > 0).map(|(n, it)| counted(*n as u64, &it.to_string())).collect();
    let found = if found.is_empty() { "nothing found".into() } else { found.join(", ") };
    format!("{} checked, {skipped} skipped: {found}\n", counted(checked as u64, "file"))
}

pub fn json(files: &[FileFindings], Tally { checked, skipped }: Tally) -> String {
    let entry = |Located { finding, file, start, end }| {
        json!({
            "code": finding.rule.code, "severity": finding.severity.to_string(),
            "message": finding.message, "help": finding.help,
            "file": file, "line": start.0, "column": start.1, "endLine": end.0, "endColumn": end.1,
        })
    };
    let diagnostics: Vec<_> = located(files).map(entry).collect();
    format!("{:#}\n", json!({"diagnostics": diagnostics, "filesChecked": checked, "filesSkipped": skipped}))
}

/// Workflow commands, which GitHub shows as annotations.
pub fn github(files: &[FileFindings]) -> String {
    let data = |text: &str| printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")).into_owned();
    let command = |Located { finding, file, start: (line, column), .. }| {
        let level = if finding.severity == Severity::Note { "notice".into() } else { finding.severity.to_string() };
        let file = data(&file).replace(':', "%3A").replace(',', "%2C");
        let (code, message) = (finding.rule.code, data(&with_help(finding)));
        format!("::{level} file={file},line={line},col={column},title={code}::{message}\n")
    };
    located(files).map(command).collect()
}

pub(super) fn with_help(finding: &Finding) -> String {
    finding.help.as_ref().map_or_else(|| finding.message.clone(), |help| format!("{}\nhelp: {help}", finding.message))
}
