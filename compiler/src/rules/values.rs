//! Encodings, separators, paths and names.

use crate::pattern::Wildcards;
use consign_manifest::HIDDEN_PREFIX;
use consign_value::Zone;
use encoding_rs::Encoding;

use super::keys::{CONFLICTING_KEYS, INVALID_VALUE, unsupported};
use super::suspicious;
use crate::finding::{Findings, Safety, rules};
use crate::pattern::{SourcePath, normalize};
use crate::schema::{Key, Separator};

rules! {
    INVALID_PATH = Error "invalid-path" {
        summary: "A path or a file name cannot be used",
        why: "A path may not climb above its data source's root or hold a control character. An output has no \
              wildcards, and its name has no `/` and does not start with `.consign`.",
        wrong: r#""path": "/out", "fileName": "daily/orders""#,
        right: r#""path": "/out/daily", "fileName": "orders""#,
    }
    ESCAPED_SEPARATOR = Warning "escaped-separator" {
        summary: "A DataX writer's separator has one backslash too many",
        why: "DataX writes a backslash and a `t` for it, not a tab, and so does Consign.",
        wrong: r#""fieldDelimiter": "\\t""#,
        right: r#""fieldDelimiter": "\t""#,
    }
    PADDED_NAME = Warning "padded-name" {
        summary: "A path or a file name starts or ends with a space",
        why: "The space is part of the name, and is hard to see in a listing.",
        wrong: r#""fileName": "orders ""#,
        right: r#""fileName": "orders""#,
    }
    WINDOWS_PATH = Warning "windows-path" {
        summary: "A path starts with a drive letter",
        why: "Here it would be a relative path, inside a folder named `D:`.",
        wrong: r#""path": "D:/exports/orders""#,
        right: r#""path": "/mnt/d/exports/orders""#,
    }
}

/// Translates a Java encoding name to the one that the manifest uses.
pub fn encoding(key: &Key<String>, findings: &mut Findings) -> String {
    let Some(label) = key.known() else { return "UTF-8".into() };
    let dashed = label.trim().to_ascii_lowercase().replace('_', "-");
    let name = match dashed.replace('-', "").as_str() {
        "utf8" => Some("UTF-8"),
        "iso88591" | "88591" | "latin1" | "l1" => Some("ISO-8859-1"),
        "usascii" | "ascii" => Some("US-ASCII"),
        "utf16" | "unicode" => Some("UTF-16"),
        "utf16le" => Some("UTF-16LE"),
        "utf16be" => Some("UTF-16BE"),
        "cp936" | "ms936" | "windows936" | "euccn" => Some("GBK"),
        "cp932" | "shiftjis" => Some("Shift_JIS"),
        "cp949" | "ms949" => Some("EUC-KR"),
        "cp950" | "ms950" => Some("Big5"),
        _ => Encoding::for_label_no_replacement(dashed.as_bytes()).map(Encoding::name),
    };
    if name.is_none() && ["ibm", "cp", "x-", "utf-32"].iter().any(|start| dashed.starts_with(start)) {
        unsupported(&format!("the encoding `{label}`"), key.span, findings);
    } else if name.is_none() {
        findings
            .add(&INVALID_VALUE, key.span, format!("`{label}` is not an encoding"))
            .help("use one name, such as UTF-8, GBK, GB18030, Big5, UTF-16LE or ISO-8859-1");
    }
    name.unwrap_or("UTF-8").into()
}

pub fn zone(key: &Key<String>, findings: &mut Findings) -> Option<Zone> {
    let report = |message: &String| {
        findings.add(&INVALID_VALUE, key.span, message);
    };
    key.known()?.parse().inspect_err(report).ok()
}

/// A separator, with `\t`, `\r`, `\n`, `\u0001`, `\x01` and `\001` read as the vendors' consoles read them.
pub fn separator(key: &Key<Separator>) -> Option<String> {
    let mut rest = key.get()?.0.as_str();
    let mut out = String::new();
    while let Some(first) = rest.chars().next() {
        let (c, length) = escape_at(rest).unwrap_or((first, first.len_utf8()));
        out.push(c);
        rest = &rest[length..];
    }
    Some(out)
}

/// A separator that is used literally, with no escapes, as DataX's writers do.
pub fn literal_separator(key: &Key<Separator>, findings: &mut Findings) -> Option<String> {
    let Separator(text) = key.get()?;
    if separator(key).as_ref() != Some(text) {
        findings
            .add(&ESCAPED_SEPARATOR, key.span, format!("`{text}` is written as it stands, backslash included"))
            .help("for a control character, use a single backslash in the JSON")
            .fix(Safety::Unsafe, &text.replace('\\', r"\\"), text);
    }
    Some(text.clone())
}

fn escape_at(text: &str) -> Option<(char, usize)> {
    let code = |start: usize, end: usize, radix: u32| {
        Some((char::from_u32(u32::from_str_radix(text.get(start..end)?, radix).ok()?)?, end))
    };
    match text.strip_prefix('\\')?.chars().next()? {
        't' => Some(('\t', 2)),
        'r' => Some(('\r', 2)),
        'n' => Some(('\n', 2)),
        'u' => code(2, 6, 16),
        'x' => code(2, 4, 16),
        '0' => code(1, 4, 8),
        _ => None,
    }
}

/// One ASCII character, such as a quote.
pub fn character(name: &str, key: &Key<Separator>, findings: &mut Findings) -> Option<char> {
    let character = separator(key)?.parse().ok().filter(char::is_ascii);
    if character.is_none() && !key.is_unknown() {
        findings.add(&INVALID_VALUE, key.span, format!("`{name}` must be one ASCII character"));
    }
    character
}

/// Reports a field separator that contains the line separator or the quote, since fields could not be told apart.
pub fn distinct_separators(field: &Key<String>, line: Option<&str>, quote: Option<char>, findings: &mut Findings) {
    let Some(separator) = field.known() else { return };
    suspicious::separator(field, findings);
    let ends_line = line.map_or(separator.contains(['\r', '\n']), |line| separator.contains(line));
    if ends_line || quote.is_some_and(|quote| separator.contains(quote)) {
        let other = if ends_line { "line separator" } else { "quote character" };
        findings
            .add(&CONFLICTING_KEYS, field.span, format!("the field separator holds the {other}"))
            .help("change one of them");
    }
}

pub fn source_path(
    base: &str,
    key: &Key<String>,
    wildcards: Wildcards,
    findings: &mut Findings,
) -> Option<Key<SourcePath>> {
    checked(key, findings, |path| SourcePath::new(base, path, wildcards)).map(|path| key.with(path))
}

/// The absolute form of a path that names one file or folder.
pub fn exact_path(base: &str, key: &Key<String>, findings: &mut Findings) -> Option<String> {
    if key.known().is_some_and(|path| path.contains('*')) {
        findings.add(&INVALID_PATH, key.span, "a wildcard is not possible here").help("name one file or folder");
    }
    checked(key, findings, |path| normalize(base, path))
}

fn checked<T>(key: &Key<String>, findings: &mut Findings, resolve: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let path = key.get()?;
    if path.contains(char::is_control) {
        findings.add(&INVALID_PATH, key.span, format!("the path `{path}` holds a control character"));
        return None;
    }
    if matches!(path.as_bytes(), [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic()) {
        findings
            .add(&WINDOWS_PATH, key.span, format!("`{path}` is a Windows path"))
            .help("give the path on this system");
    }
    check_padding(key, findings);
    suspicious::path(key, findings);
    resolve(path).or_else(|| {
        findings.add(&INVALID_PATH, key.span, format!("`{path}` climbs out of its root")).help("write it without `..`");
        None
    })
}

/// Checks a file name, or a prefix or suffix of one.
pub fn file_name(key: &Key<String>, findings: &mut Findings) -> String {
    let fault = key.known().and_then(|name| match name.as_str() {
        "." | ".." => Some("is not a file's name"),
        _ if name.contains('/') => Some("holds a `/`; folders belong in the path"),
        _ if name.contains(char::is_control) => Some("holds a control character"),
        _ => name.starts_with(HIDDEN_PREFIX).then_some("starts with `.consign`, which is reserved for staging"),
    });
    check_padding(key, findings);
    suspicious::path(key, findings);
    if let Some(fault) = fault {
        findings.add(&INVALID_PATH, key.span, format!("the name `{}` {fault}", key.value()));
    }
    key.value()
}

fn check_padding(key: &Key<String>, findings: &mut Findings) {
    if let Some(name) = key.get().filter(|name| name.trim() != *name) {
        findings
            .add(&PADDED_NAME, key.span, format!("`{name}` starts or ends with a space"))
            .help("remove the space")
            .fix(Safety::Unsafe, name, name.trim());
    }
}

/// The absolute path of a local file, such as a key. `~/` is the home folder.
pub fn local_file(base: &str, path: &str) -> String {
    let home = std::env::home_dir().map(|home| home.to_string_lossy().into_owned());
    let (base, path) = home.as_deref().zip(path.strip_prefix("~/")).unwrap_or((base, path));
    normalize(base, path).unwrap_or_else(|| path.into())
}

/// Checks that `host` is only a name or an address. The message does not quote it, since a URL may hold a password.
pub fn host(key: &Key<String>, findings: &mut Findings) -> String {
    let has_port = |host: &str| host.matches(':').count() == 1;
    if key.known().is_some_and(|host| host.trim().contains(['/', '@', ' ']) || has_port(host)) {
        findings
            .add(&INVALID_VALUE, key.span, "`host` must be a name or an address alone")
            .help("the protocol, the port and the user have keys of their own");
    }
    key.value().trim().into()
}

/// Checks an `endpoint` URL. It goes into manifests, so it may not carry credentials.
pub fn service_url(key: &Key<String>, findings: &mut Findings) -> Option<String> {
    let url = key.get()?.trim().trim_end_matches('/');
    let is_sound = (url.starts_with("https://") || url.starts_with("http://")) && !url.contains(['@', '?', '#', ' ']);
    if !is_sound && !key.is_unknown() {
        findings.add(
            &INVALID_VALUE,
            key.span,
            "`endpoint` must be an http:// or https:// URL with no user and no query",
        );
    }
    Some(url.into())
}

pub fn demands_bucket_in_host(url: &str) -> bool {
    [".aliyuncs.com", ".myhuaweicloud.com"].iter().any(|host| url.ends_with(host))
}
