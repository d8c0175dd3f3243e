//! Replaces the references in a whole tree. It works on values, never on the file's text, so that no value can
//! change the job's structure from inside quotes.

use crate::finding::{Findings, Span};
use crate::parameters::{Context, Fault, Scope, reference_at};
use crate::pattern::java_date::{Direction, JavaPattern};
use crate::rules::{dates, keys, parameters, slips};
use crate::syntax::{Document, Node, Provenance, Value, is_secret_key, parse_json};

const MOST_FAULTS_IN_A_VALUE: usize = 20;
const SQL_KEYS: [&str; 9] =
    ["sql", "querysql", "where", "whereclause", "presql", "postsql", "session", "column", "splitpk"];

pub fn substitute(root: &mut Node, document: &Document, scope: &mut Scope, findings: &mut Findings) {
    if ["$", "{{", "#{", "%("].iter().any(|sign| document.text.contains(sign)) {
        Substitution { document, scope, findings }.node(root, Context::Job);
    }
}

struct Substitution<'a, 'p> {
    document: &'a Document,
    scope: &'a mut Scope<'p>,
    findings: &'a mut Findings,
}

impl Substitution<'_, '_> {
    fn node(&mut self, node: &mut Node, context: Context) {
        for (key, child) in node.children_mut() {
            let context = match key {
                _ if context == Context::Secret || key.is_some_and(is_secret_key) => Context::Secret,
                Some(key) if SQL_KEYS.iter().any(|it| it.eq_ignore_ascii_case(key)) => Context::Sql,
                Some(_) => Context::Job,
                None => context,
            };
            self.node(child, context);
        }
        self.replace(node, context);
        if let Some(text) = node.text().filter(|_| context == Context::Sql && node.provenance != Provenance::Open) {
            slips::sql(text, node.span, self.findings);
        }
    }

    fn replace(&mut self, node: &mut Node, context: Context) {
        let Some(text) = node.text().filter(|text| text.contains('$')) else { return };
        let expansion = self.scope.expand(text, context);
        for pattern in &expansion.patterns {
            if let Ok(parsed) = JavaPattern::parse(pattern) {
                dates::check_letters(pattern, &parsed, Direction::Writing, node.span, self.findings);
            }
        }
        for (offset, fault) in expansion.faults.iter().take(MOST_FAULTS_IN_A_VALUE) {
            let span = self.span_within(node.span, text, *offset);
            parameters::report(fault, span, self.scope.names(), self.findings);
        }
        if expansion.faults.iter().any(|(_, fault)| !matches!(fault, Fault::Empty(_))) {
            node.provenance = Provenance::Open;
        } else if !expansion.insertions.is_empty() {
            node.provenance = Provenance::Substituted;
        }
        let unquoted = matches!(node.value, Value::Unquoted(_));
        node.value = Value::Text(expansion.text);
        if !unquoted || self.document.is_yaml() {
            self.scope.insertions.insert(node.span, expansion.insertions);
        }
        if unquoted {
            self.reparse(node);
        }
    }

    /// Where the reference at `offset` of a value stands in the file, if escapes do not hide that.
    fn span_within(&self, value: Span, text: &str, offset: usize) -> Span {
        let reference = reference_at(&text[offset..]);
        let found = self.document.text.get(value.start..value.end).and_then(|written| written.find(reference));
        found.map_or(value, |at| Span { start: value.start + at, end: value.start + at + reference.len() })
    }

    /// Outside quotes a value is JSON. In YAML it is text already, unless it is a list or an object.
    fn reparse(&mut self, node: &mut Node) {
        let yaml = self.document.is_yaml();
        let text = node.text().unwrap_or_default();
        let parsed = parse_json(text, &mut Findings::default()).filter(|it| !matches!(it.value, Value::Unquoted(_)));
        match parsed {
            _ if node.provenance == Provenance::Open && !yaml => node.discard(),
            Some(mut parsed) if !yaml || matches!(parsed.value, Value::List(_) | Value::Map(_)) => {
                parsed.relocate(node.span, Provenance::Substituted);
                *node = parsed;
            }
            // A date such as `07` is a number to everyone but JSON.
            _ if yaml || text.bytes().all(|digit| digit.is_ascii_digit()) => {}
            _ if node.provenance == Provenance::Written => {
                let fault = Fault::Unknown(text.trim_start_matches('$').into());
                parameters::report(&fault, node.span, self.scope.names(), self.findings);
                node.discard();
            }
            _ => {
                self.findings
                    .add(
                        &keys::INVALID_VALUE,
                        node.span,
                        "this parameter stands outside quotes, and its value is not JSON",
                    )
                    .help("put it in quotes to use it as text");
                node.discard();
            }
        }
    }
}
