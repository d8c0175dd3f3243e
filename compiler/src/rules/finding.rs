use std::collections::BTreeSet;
use std::fmt;

use super::{Rule, allow, keys, outputs, parameters, syntax};
use crate::syntax::{Lines, Span};

/// The most that are shown for one file.
const MOST_FINDINGS: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// What a job is read for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Check,
    Compile,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub rule: &'static Rule,
    pub severity: Severity,
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
}

/// The findings of one file.
#[derive(Clone, Default)]
pub struct Findings(Vec<Finding>);

impl Finding {
    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help = Some(help.into());
        self
    }

    /// No allowance lets a job run that cannot, or passes a file that was not read.
    fn may_be_allowed(&self, purpose: Purpose) -> bool {
        match purpose {
            Purpose::Check => ![&syntax::SYNTAX_ERROR, &syntax::FILE_LIMIT].contains(&self.rule),
            Purpose::Compile => self.severity != Severity::Error || *self.rule == keys::UNKNOWN_KEY,
        }
    }
}

impl Findings {
    pub fn add(&mut self, rule: &'static Rule, span: Span, message: impl Into<String>) -> &mut Finding {
        self.0.push_mut(Finding { rule, severity: rule.severity, span, message: message.into(), help: None })
    }

    /// What is left to show, in the order of the text, after `allowed` and the comments in `text` have had their say.
    pub fn settle(self, text: &str, allowed: &[&Rule], purpose: Purpose) -> Vec<Finding> {
        let mut findings = self.0;
        if purpose == Purpose::Compile {
            // The compiler lists the source, so it need not guess which inputs an output covers.
            let guesses = findings.iter_mut().filter(|finding| *finding.rule == outputs::TRUNCATES_INPUT);
            guesses.for_each(|finding| finding.severity = Severity::Warning);
            let blocks =
                |finding: &&mut Finding| [&keys::UNSUPPORTED, &parameters::UNKNOWN_PARAMETER].contains(&finding.rule);
            findings.iter_mut().filter(blocks).for_each(|finding| finding.severity = Severity::Error);
        }
        // That a wrong value would also do nothing is not worth saying.
        let wrong: BTreeSet<_> =
            findings.iter().filter(|it| *it.rule == keys::INVALID_VALUE).map(|it| it.span).collect();
        findings.retain(|finding| *finding.rule != keys::NO_EFFECT || !wrong.contains(&finding.span));
        let lines = (!findings.is_empty() && text.contains("allow")).then(|| Lines::of(text));
        findings.retain(|finding| {
            let by_comment = || lines.as_ref().is_some_and(|lines| allow::by_comment(finding, lines));
            !(finding.may_be_allowed(purpose) && (allowed.contains(&finding.rule) || by_comment()))
        });
        // The gravest are kept, so that the outcome is that of the whole list.
        findings.sort_by_key(|finding| (finding.severity, finding.span.start));
        findings.truncate(MOST_FINDINGS);
        for finding in &mut findings {
            finding.help.get_or_insert_with(|| format!("see `consign explain {}`", finding.rule.code));
        }
        findings.sort_by_key(|finding| (finding.span.start, finding.severity, finding.rule.code));
        findings.dedup();
        findings
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}
