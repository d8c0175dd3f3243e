//! SARIF 2.1.0, which code-scanning services read.

use serde_json::json;

use super::findings::{FileFindings, Located, located, with_help};
use crate::finding::Rule;
use crate::rules;

pub fn sarif(files: &[FileFindings]) -> String {
    let rule = |rule: &Rule| {
        json!({
            "id": rule.code,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.why},
            "help": {"text": format!("Wrong: {}\nRight: {}", rule.wrong, rule.right)},
            "defaultConfiguration": {"level": rule.severity.to_string()},
        })
    };
    let result = |Located { finding, file, start, end }| {
        let region = json!({"startLine": start.0, "startColumn": start.1, "endLine": end.0, "endColumn": end.1});
        json!({
            "ruleId": finding.rule.code,
            "level": finding.severity.to_string(),
            "message": {"text": with_help(finding)},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri(&file)}, "region": region}}],
        })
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

fn uri(path: &str) -> String {
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let encoded: String = path.bytes().map(encode).collect();
    if path.starts_with('/') { format!("file://{encoded}") } else { encoded }
}
