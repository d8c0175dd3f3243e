//! Keys that are unknown, missing, at odds with each other or idle.

use serde_json::Value as Json;

use super::{Finding, Findings};
use crate::syntax::{Member, Span};

rules! {
    UNKNOWN_KEY = Warning "unknown-key" {
        summary: "A key is not one of its section",
        why: "The vendors' engines ignore such a key, so a misspelled one silently leaves its default in force. \
              In YAML it is an error. So is one in a CDM export that is switched on, because it may change the data.",
        wrong: r#""fieldDelimeter": "|""#,
        right: r#""fieldDelimiter": "|""#,
    }
    MISSING_KEY = Error "missing-key" {
        summary: "A required key is missing or blank",
        why: "The vendors' templates leave required values as `\"\"` or `[]`. Some keys are required only beside \
              another, such as `regex` with `regexSeparator`.",
        wrong: r#""path": []"#,
        right: r#""path": ["/in/orders"]"#,
    }
    INVALID_VALUE = Error "invalid-value" {
        summary: "A value is not one that its key takes",
        why: "Numbers and booleans may be in quotes, and fixed words may be in any letter case. Anything else must \
              be as the key reference gives it.",
        wrong: r#""writeMode": "overwrite""#,
        right: r#""writeMode": "truncate""#,
    }
    CONFLICTING_KEYS = Error "conflicting-keys" {
        summary: "Two settings cannot both hold",
        why: "For example, a binary copy has no records to transform, and it cannot be appended to a file.",
        wrong: r#"reader: "fileFormat": "binary"    writer: "writeMode": "append""#,
        right: r#"reader: "fileFormat": "binary"    writer: "writeMode": "truncate""#,
    }
    NO_EFFECT = Warning "no-effect" {
        summary: "A key does nothing here",
        why: "It belongs to another format, or the switch that it depends on is off. The job runs as if it were not \
              there.",
        wrong: r#""speed": {"mbps": 12}"#,
        right: r#""speed": {"mbps": 12, "throttle": true}"#,
    }
    BROKEN_HOPS = Warning "broken-hops" {
        summary: "`order.hops` does not lead from the reader to the writer",
        why: "Consign goes by each step's `category`, but DataWorks follows the hops, which name the steps.",
        wrong: r#""hops": [{"from": "Writer", "to": "Reader"}]"#,
        right: r#""hops": [{"from": "Reader", "to": "Writer"}]"#,
    }
    UNKNOWN_PLUGIN = Error "unknown-plugin" {
        summary: "A plugin's name is misspelled, or is on the wrong side",
        why: "The name is so close to one of Consign's plugins that it is unlikely to be another engine's.",
        wrong: r#""name": "txtfilereder""#,
        right: r#""name": "txtfilereader""#,
    }
    UNSUPPORTED = Note "unsupported" {
        summary: "Consign does not run this plugin or feature",
        why: "`check` still checks the rest of the job. `compile` refuses it, because leaving the feature out would \
              change the data.",
        wrong: r#""writer": {"name": "mysqlwriter"}"#,
        right: r#""writer": {"name": "txtfilewriter"}"#,
    }
    NOT_PORTABLE = Warning "not-portable" {
        summary: "The job runs here, but the vendor's own engine would refuse it or give another result",
        why: "This matters only while the same file also runs on DataWorks or DataX. After that, pass \
              `--allow not-portable`.",
        wrong: r#""compress": "gzip", "skipHeader": true"#,
        right: "// consign: allow not-portable\n\"compress\": \"gzip\", \"skipHeader\": true",
    }
}

/// Keys that people carry over from another plugin or dialect, with what they may be called here.
const COUNTERPARTS: [&[&str]; 10] = [
    &["charset", "encoding", "encodeType"],
    &["fileType", "fileFormat", "inputFormat", "outputFormat"],
    &["delimiter", "separator", "fieldDelimiter", "fieldSeparator"],
    &["compression", "compress", "fromCompression", "toCompression"],
    &["nullFormat", "nullValue"],
    &["channel", "concurrent", "numExtractors"],
    &["truncate", "writeMode"],
    &["header", "skipHeader", "firstRowAsHeader"],
    &["path", "inputDirectory", "outputDirectory"],
    &["user", "username"],
];

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let simple = |text: &str| text.replace(['_', '-'], "").to_lowercase();
    let word = simple(word.get(..100).unwrap_or(word));
    let distances = candidates.into_iter().map(|it| (strsim::osa_distance(&word, &simple(it)), it));
    distances.min().filter(|(distance, _)| *distance <= (word.len() / 4).clamp(1, 3)).map(|(_, candidate)| candidate)
}

pub fn unknown_key<'a>(member: &Member, known: &Json, owner: &str, findings: &'a mut Findings) -> &'a mut Finding {
    let key = member.key.as_str();
    let finding = findings.add(&UNKNOWN_KEY, member.key_span, format!("`{key}` is not a key of {owner}"));
    let names = || known.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let counterparts = COUNTERPARTS.iter().filter(|group| group.contains(&key)).flat_map(|group| group.iter().copied());
    let near = counterparts.into_iter().find(|name| known.get(name).is_some()).or_else(|| nearest(key, names()));
    finding.help(match near {
        Some(near) if key.starts_with("maxRetryTime") => format!(
            "did you mean `{near}`? `maxRetryTime` is the minutes to wait for an FTP marker; \
             `maxRetryTimes` is the retries of an Azure download"
        ),
        Some(near) => match known[near].get("default").filter(|default| !default.is_object()) {
            Some(default) => format!("did you mean `{near}`? As written, it is {default}"),
            None => format!("did you mean `{near}`?"),
        },
        None if names().count() <= 8 => format!("its keys are `{}`", names().collect::<Vec<_>>().join("`, `")),
        None => "remove it, or see the key reference for what belongs here".into(),
    })
}

pub fn missing<'a>(key: &str, owner: &str, span: Span, findings: &'a mut Findings) -> &'a mut Finding {
    findings.add(&MISSING_KEY, span, format!("{owner} needs `{key}`"))
}

/// Gives a key's description as the help.
pub fn explain<'a>(finding: &'a mut Finding, schema: &Json) -> &'a mut Finding {
    finding.help = schema["description"].as_str().map(|description| description.replace('\n', " "));
    finding
}

/// Reports each of these keys that is set. `when` completes "does nothing".
pub fn no_effect(keys: &[(&str, Option<Span>)], when: &str, findings: &mut Findings) {
    for (key, span) in keys.iter().filter_map(|(key, span)| Some((key, (*span)?))) {
        findings
            .add(&NO_EFFECT, span, format!("`{key}` does nothing {when}"))
            .help("remove it, or change what it depends on");
    }
}

pub fn unsupported<'a>(what: &str, span: Span, findings: &'a mut Findings) -> &'a mut Finding {
    findings.add(&UNSUPPORTED, span, format!("Consign does not run {what}"))
}

/// Reports a plugin that is not among `known`.
pub fn foreign_plugin(name: &str, span: Span, side: &str, known: &[&str], findings: &mut Findings) {
    /// Real plugins that are one letter away from one of ours.
    const NEIGHBOURS: [&str; 4] = ["ots", "obs", "sls", "httpreader"];
    let lower = name.to_lowercase();
    let mirrored = lower.replace(if side == "reader" { "writer" } else { "reader" }, side);
    let is_near =
        |it: &&&str| mirrored == **it || strsim::osa_distance(&lower, it) <= if it.len() > 10 { 2 } else { 1 };
    match known.iter().find(is_near).filter(|_| !NEIGHBOURS.contains(&lower.as_str())) {
        Some(near) => findings
            .add(&UNKNOWN_PLUGIN, span, format!("`{name}` is not a {side}"))
            .help(format!("did you mean `{near}`?")),
        None => unsupported(&format!("the {side} `{name}`"), span, findings)
            .help(format!("its keys are not checked. The {side}s that run are `{}`", known.join("`, `"))),
    };
}

/// Reports a key, if it is set, that the vendor's engine treats otherwise.
pub fn not_portable(span: Option<Span>, message: &str, findings: &mut Findings) {
    if let Some(span) = span {
        findings
            .add(&NOT_PORTABLE, span, message)
            .help("Consign runs it as written; if nothing else does, allow `not-portable`");
    }
}
