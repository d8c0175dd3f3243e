use clap::Args;
use consign_console as console;
use consign_manifest::Exit;
use consign_storage::{Secrets, Store};

use super::compilation::{load_sources, stop_on_errors};
use super::job_flags::SourcesFlag;
use crate::dialect::datasources::FILE_NAME;
use crate::failure::{Failure, Result};
use crate::finding::Purpose;
use crate::output::product;
use crate::pattern::normalize;

const EXAMPLES: &str = "\
Examples:
  consign probe partner
  consign probe partner /out/orders --datasources jobs/datasources.yaml

Without --datasources or $CONSIGN_DATASOURCES, the file is datasources.yaml in the working directory.";

/// Try a data source step by step: connect, host key or certificate, login, listing. Writes nothing
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Probe {
    /// The data source's name
    name: String,
    /// The folder to list
    #[arg(default_value = "/")]
    folder: String,
    #[command(flatten)]
    sources: SourcesFlag,
}

impl Probe {
    pub fn run(self) -> Result<()> {
        let path = self.sources.path().unwrap_or(FILE_NAME.into());
        let (sources, findings) = load_sources(&path, &[], Purpose::Compile)?;
        stop_on_errors(&[findings], true)?;
        let unknown =
            Failure::new(Exit::Invalid, format!("`{}` is not a data source in {}", self.name, path.display()));
        let link = match sources.get(&self.name) {
            Ok(link) => link.ok_or(unknown)?,
            Err(help) => return Err(unknown.advise(help)),
        };
        let folder =
            normalize("/", &self.folder).ok_or_else(|| Failure::new(Exit::Usage, "the folder is above the root"))?;
        let steps = Store::open(link, &Secrets::default())?.probe(&folder);
        let row = |step: &consign_storage::ProbeStep| match &step.outcome {
            Ok(finding) => vec![step.name.into(), "ok".into(), finding.clone()],
            Err(error) => vec![step.name.into(), "failed".into(), error.to_string()],
        };
        product(&console::table(&steps.iter().map(row).collect::<Vec<_>>()))?;
        match steps.into_iter().find_map(|step| Some((step.name, step.outcome.err()?))) {
            Some((step, error)) => Err(Failure::new(error.exit(), format!("`{}` fails at {step}: {error}", self.name))),
            None => Ok(()),
        }
    }
}
