use clap::Args;
use consign_console as console;

use crate::failure::Result;
use crate::finding::Rule;
use crate::output::product;
use crate::rules;

/// Explain a finding, with a wrong and a right example
#[derive(Args)]
#[command(after_help = "Examples:\n  consign explain unknown-key\n  consign explain")]
pub struct Explain {
    /// The code in the finding's brackets. Without one, every code is listed
    #[arg(value_parser = rules::named)]
    code: Option<&'static Rule>,
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let Some(Rule { code, severity, summary, why, wrong, right }) = self.code else {
            let row = |rule: &Rule| vec![rule.code.into(), rule.severity.to_string(), rule.summary.into()];
            return product(&console::table(&rules::all().map(row).collect::<Vec<_>>()));
        };
        let [wrong, right] = [wrong, right].map(|example| example.replace('\n', "\n    "));
        product(&format!("{code} ({severity})\n\n{summary}. {why}\n\nWrong:\n\n    {wrong}\n\nRight:\n\n    {right}\n"))
    }
}
