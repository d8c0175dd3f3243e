//! What can be wrong with a job. Each file holds some rules, their explanations and their checks.

/// Declares the rules of one file, and the list `RULES` of them.
macro_rules! rules {
    ($($name:ident = $severity:ident $code:literal { $($field:ident: $text:expr,)* })*) => {
        $(pub static $name: super::Rule =
            super::Rule { code: $code, severity: super::Severity::$severity, $($field: $text,)* };)*
        pub(super) static RULES: &[&super::Rule] = &[$(&$name),*];
    };
}

mod allow;
pub mod columns;
pub mod dates;
mod finding;
pub mod keys;
pub mod outputs;
pub mod parameters;
pub mod patterns;
pub mod risk;
pub mod syntax;
pub mod ta;
pub mod values;

pub use finding::{Finding, Findings, Purpose, Severity};

#[derive(Debug)]
pub struct Rule {
    pub code: &'static str,
    /// What `check` usually reports it as.
    pub severity: Severity,
    pub summary: &'static str,
    pub why: &'static str,
    pub wrong: &'static str,
    pub right: &'static str,
}

pub fn all() -> impl Iterator<Item = &'static Rule> {
    let groups = [
        syntax::RULES,
        keys::RULES,
        values::RULES,
        columns::RULES,
        ta::RULES,
        dates::RULES,
        patterns::RULES,
        parameters::RULES,
        risk::RULES,
        outputs::RULES,
    ];
    groups.into_iter().flatten().copied()
}

pub fn named(code: &str) -> Result<&'static Rule, String> {
    all().find(|rule| rule.code.eq_ignore_ascii_case(code)).ok_or_else(|| {
        match keys::nearest(code, all().map(|rule| rule.code)) {
            Some(near) => format!("no rule has this code; did you mean `{near}`?"),
            None => "no rule has this code; `consign explain` lists them".into(),
        }
    })
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
    }
}
