use std::path::PathBuf;

use clap::Args;
use consign_manifest::Exit;

use super::backfill;
use super::compilation::{Compilation, name_passwords};
use super::job_flags::Dates;
use crate::failure::{Failure, Result};
use crate::output::product;
use crate::resolve::destination::Need;

const EXAMPLES: &str = "\
Examples:
  consign compile orders.json --bizdate 20240301 -o plan.json
  consign compile orders.json --scheduled-at '2024-03-02 01:30:00' -p region=eu -o plan.json
  consign compile orders.json --bizdate 20240201..20240229 -o plans/";

/// Check a job, wait for its marker, list its files, and write a manifest. Changes nothing at either end
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Compile {
    #[command(flatten)]
    compilation: Compilation,
    /// Where the manifest goes; for a range of dates, a folder [default: standard output]
    #[arg(short, long, value_name = "MANIFEST")]
    output: Option<PathBuf>,
}

impl Compile {
    pub fn run(self) -> Result<()> {
        let compilation = &self.compilation;
        if let Some(Dates::Range(first, last)) = compilation.flags.bizdate {
            let folder = self.output.ok_or_else(|| Failure::new(Exit::Usage, "a range of dates needs `-o FOLDER`"))?;
            return backfill::run(compilation, first, last, &folder);
        }
        let (job, manifest) = compilation.compile(Need::Optional)?;
        match self.output.filter(|path| path != "-") {
            Some(path) => compilation.save(&manifest, &path)?,
            None => product(&manifest.to_json())?,
        }
        name_passwords(&job);
        Ok(())
    }
}
