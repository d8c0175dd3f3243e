//! Replaces the references in a whole tree. It works on values, never on the file's text, so that no value can
//! change the job's structure from inside quotes.

use crate::finding::{Findings, Span};
use crate::parameters::{Context, ReferenceError, Scope, reference_at};
use crate::pattern::java_date::{Direction, JavaPattern};
use crate::rules::{dates, keys, parameters, risk, suspicious};
use crate::syntax::{Document, Node, Provenance, Value, is_secret_key, parse_json, secret_spans};

const MOST_ERRORS_IN_A_VALUE: usize = 20;
const SQL_KEYS: [&str; 9] =
    ["sql", "querysql", "where", "whereclause", "presql", "postsql", "session", "column", "splitpk"];
/// The keys that choose what is read, written or cleared. The first string lists paths, which `rules::values` checks.
const NAME_KEYS: [&str; 2] = [
    "path object inputdirectory outputdirectory filename markerfile markdonefilename moveto ledger",
    "filefilter pathfilter memberfilter table tablename schemaname sheet",
];

/// The keys for which a value that is only `$name` cannot be meant as it stands.
const NEVER_BARE: &str = "jdbcurl defaultfs table querysql column where presql postsql splitpk host port channel record \
                          percentage byte batchsize writemode filetype encoding compress";

fn is_among(key: Option<&str>, keys: &str) -> bool {
    key.is_some_and(|key| keys.split_whitespace().any(|it| it.eq_ignore_ascii_case(key)))
}

pub fn substitute(
    root: &mut Node,
    document: &Document,
    scope: &mut Scope,
    allows_secrets: bool,
    findings: &mut Findings,
) {
    if ["$", "{{", "#{", "%("].iter().any(|sign| document.text.contains(sign)) {
        Substitution { document, scope, allows_secrets, findings }.node(root, None, Context::Job);
    }
}

/// The offset and the name of a bare `$name` that must be a parameter: a whole value, or a part of a server's address.
fn unset_name<'t>(text: &'t str, key: Option<&str>) -> Option<(usize, &'t str)> {
    let offset = text.find('$').filter(|_| is_among(key, NEVER_BARE))?;
    let reference = reference_at(&text[offset..]);
    let is_in_address =
        is_among(key, "jdbcurl defaultfs") && !text[..offset].contains(['?', ';']) && !text.contains('@');
    let is_name = reference[1..].starts_with(|it: char| it.is_ascii_alphabetic());
    (is_name && (reference == text.trim() || is_in_address)).then(|| (offset, &reference[1..]))
}

struct Substitution<'a, 'p> {
    document: &'a Document,
    scope: &'a mut Scope<'p>,
    allows_secrets: bool,
    findings: &'a mut Findings,
}

impl Substitution<'_, '_> {
    /// Substitutes in `node` and its descendants. `own_key` is the node's key, or the key of the list that it is in.
    fn node(&mut self, node: &mut Node, own_key: Option<&str>, context: Context) {
        for (key, child) in node.children_mut() {
            let context = match key {
                _ if context == Context::Secret || key.is_some_and(is_secret_key) => Context::Secret,
                Some(key) if SQL_KEYS.iter().any(|it| it.eq_ignore_ascii_case(key)) => Context::Sql,
                Some(_) => Context::Job,
                None => context,
            };
            self.node(child, key.or(own_key), context);
        }
        self.replace(node, own_key, context);
        match node.text().filter(|_| node.provenance != Provenance::Unknown) {
            // In a filter of documents, `$` starts an operator.
            Some(text) if text.trim_start().starts_with('{') && !text.trim_start().starts_with("{{") => {}
            Some(text) if context == Context::Sql => suspicious::sql(text, node.span, self.findings),
            Some(text) if is_among(own_key, NAME_KEYS[1]) => suspicious::name(text, node.span, self.findings),
            _ => {}
        }
    }

    fn replace(&mut self, node: &mut Node, key: Option<&str>, context: Context) {
        let Some(text) = node.text().filter(|text| text.contains('$')) else { return };
        let mut expansion = self.scope.expand(text, context);
        if let Some((offset, name)) = unset_name(&expansion.text, key).filter(|_| expansion.errors.is_empty()) {
            self.scope.required.insert(name.into());
            let offset = text.find(&expansion.text[offset..offset + 1 + name.len()]);
            expansion.errors.extend(offset.map(|offset| (offset, ReferenceError::Unknown(name.into()))));
        }
        for pattern in &expansion.patterns {
            if let Ok(parsed) = JavaPattern::parse(pattern) {
                dates::check_letters(pattern, &parsed, Direction::Writing, node.span, self.findings);
            }
        }
        let selects = context == Context::Sql || NAME_KEYS.iter().any(|keys| is_among(key, keys));
        let widens = selects && !(text.trim().starts_with('$') && reference_at(text.trim()) == text.trim());
        // A JDBC URL may hold a password, so it is checked later, once it has been parsed.
        let is_shown = context != Context::Secret && !is_among(key, "jdbcurl");
        let exposed = expansion.insertions.iter().find(|it| is_shown && self.scope.is_from_environment(&it.name));
        if let Some(secret) = exposed {
            risk::secret_in_manifest(&secret.name, node.span, self.findings);
        }
        for (offset, fault) in expansion.errors.iter().take(MOST_ERRORS_IN_A_VALUE) {
            let span = self.span_within(node.span, text, *offset);
            parameters::report(fault, widens, span, self.scope.names(), self.findings);
        }
        if exposed.is_some() && !self.allows_secrets {
            // Discard the value, so that no later message can quote the secret.
            return node.discard();
        } else if expansion.errors.iter().any(|(_, fault)| !matches!(fault, ReferenceError::Empty(_))) {
            node.provenance = Provenance::Unknown;
        } else if !expansion.insertions.is_empty() {
            node.provenance = Provenance::Substituted;
        }
        let unquoted = matches!(node.value, Value::Unquoted(_));
        // A value that is parsed as JSON may bring keys of its own, and a password among them.
        if unquoted && !secret_spans(&expansion.text).is_empty() {
            expansion.insertions.iter().for_each(|insertion| self.scope.mark_secret(&insertion.name));
        }
        node.value = Value::Text(expansion.text);
        if !unquoted || self.document.is_yaml() {
            self.scope.insertions.insert(node.span, expansion.insertions);
        }
        if unquoted {
            self.reparse(node);
        }
    }

    /// The span in the file of the reference at `offset` in a value, or of the whole value if escapes hide the
    /// reference.
    fn span_within(&self, value: Span, text: &str, offset: usize) -> Span {
        let reference = reference_at(&text[offset..]);
        let found = self.document.text.get(value.start..value.end).and_then(|written| written.find(reference));
        found.map_or(value, |at| Span { start: value.start + at, end: value.start + at + reference.len() })
    }

    /// Parses an unquoted parameter's value as JSON. In YAML it stays text, unless it is a list or an object.
    fn reparse(&mut self, node: &mut Node) {
        let yaml = self.document.is_yaml();
        let text = node.text().unwrap_or_default();
        let parsed = parse_json(text, &mut Findings::default()).filter(|it| !matches!(it.value, Value::Unquoted(_)));
        match parsed {
            _ if node.provenance == Provenance::Unknown && !yaml => node.discard(),
            Some(mut parsed) if !yaml || matches!(parsed.value, Value::List(_) | Value::Map(_)) => {
                parsed.relocate(node.span, Provenance::Substituted);
                *node = parsed;
            }
            // Accept digits such as `07`, which JSON does not allow as a number.
            _ if yaml || text.bytes().all(|digit| digit.is_ascii_digit()) => {}
            _ if node.provenance == Provenance::Written => {
                let fault = ReferenceError::Unknown(text.trim_start_matches('$').into());
                parameters::report(&fault, false, node.span, self.scope.names(), self.findings);
                node.discard();
            }
            _ => {
                self.findings
                    .add(&keys::INVALID_VALUE, node.span, "this parameter is outside quotes, and its value is not JSON")
                    .help("put it in quotes to use it as text");
                node.discard();
            }
        }
    }
}
