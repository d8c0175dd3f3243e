//! SARIF 2.1.0, which code-scanning services read.

use serde_json::json;

use super::findings::{FileFindings, Located, located, with_help};
use crate::finding::Rule;
use crate::rules;

pub fn sarif(files: &[FileFindings]) -> String {
    let rule = |rule: &Rule| {
        json!({
            "id": rule.code,
            "shortDescription": message(rule.summary),
            "fullDescription": message(rule.why),
            "help": message(&format!("Wrong: {}\nRight: {}", rule.wrong, rule.right)),
            "defaultConfiguration": {"level": rule.severity.to_string()},
        })
    };
    let region = |start: (usize, usize), end: (usize, usize)| json!({"startLine": start.0, "startColumn": start.1, "endLine": end.0, "endColumn": end.1});
    let result = |Located { finding, file, start, end, edit, .. }| {
        let artifact = json!({"uri": uri(&file)});
        let mut result = json!({
            "ruleId": finding.rule.code,
            "level": finding.severity.to_string(),
            "message": message(&with_help(finding)),
            "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region(start, end)}}],
        });
        if let Some(edit) = edit {
            let replacement =
                json!({"deletedRegion": region(edit.start, edit.end), "insertedContent": {"text": edit.text}});
            result["fixes"] = json!([{
                "description": message(&edit.title),
                "artifactChanges": [{"artifactLocation": artifact, "replacements": [replacement]}],
                "properties": {"safe": edit.is_safe},
            }]);
        }
        result
    };
    let rules: Vec<_> = rules::all().map(rule).collect();
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "consign", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": located(files).map(result).collect::<Vec<_>>(),
        }],
    });
    format!("{log:#}\n")
}

/// In SARIF's messages, a single brace starts a placeholder.
fn message(text: &str) -> serde_json::Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn uri(path: &str) -> String {
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let encoded: String = path.bytes().map(encode).collect();
    if path.starts_with('/') { format!("file://{encoded}") } else { encoded }
}
