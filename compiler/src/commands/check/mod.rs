mod discover;
mod inspect;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use consign_console as console;
use consign_manifest::Exit;

use self::inspect::{Inspected, Inspector, Kind};
use super::job_flags::{JobFlags, working_directory};
use crate::failure::{Failure, Result};
use crate::finding::{Purpose, Severity};
use crate::output::findings::{self, FileFindings, Tally};
use crate::output::product;
use crate::rules::outputs;

const EXAMPLES: &str = "\
Examples:
  consign check jobs/
  consign check jobs/ --format github --deny-warnings
  consign check orders.json -p region --allow no-error-limit

A comment `consign: allow CODE` in a job allows that code on the next line.";

/// Find the mistakes in jobs and data source files, offline
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Check {
    /// Files, or folders to search for .json, .yaml and .yml files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// How findings are printed
    #[arg(long, default_value = "human", ignore_case = true)]
    format: Format,
    /// Fail on warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// Skip named files that are not jobs, and succeed if none is one. For commit hooks
    #[arg(long)]
    skip_other_files: bool,
    #[command(flatten)]
    flags: JobFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Human,
    Json,
    Sarif,
    Github,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let inspector = Inspector {
            parameters: &self.flags.parameters(Purpose::Check)?,
            working_directory: &working_directory()?,
            asked_for: self.flags.sources.path(),
            sources: Default::default(),
        };
        let candidates = discover::candidates(&self.paths, self.skip_other_files)?;
        let mut inspected = inspector.inspect_all(&candidates)?;
        let is_named = inspected.iter().zip(&candidates).any(|(file, it)| it.is_claimed && file.kind != Kind::Other);
        let has_work = is_named || self.skip_other_files || inspected.iter().any(|file| file.kind == Kind::Job);
        inspected.retain(|file| file.kind != Kind::Other);
        let tally = Tally { checked: inspected.len(), skipped: candidates.len() - inspected.len() };
        compare_outputs(&mut inspected);
        inspected.extend(inspector.into_source_files(&inspected));

        let settle =
            |file: Inspected| FileFindings::settle(file.document, file.findings, &self.flags.allow, Purpose::Check);
        let mut files: Vec<_> = inspected.into_iter().map(settle).collect();
        files.sort_by(|one, other| one.document.path.cmp(&other.document.path));
        let count = |severity| findings::count(&files, severity);
        let fails = count(Severity::Error) > 0 || (self.deny_warnings && count(Severity::Warning) > 0);
        if !has_work && !fails {
            let skipped = consign_manifest::text::counted(tally.skipped as u64, "other file");
            return Err(Failure::new(Exit::Usage, format!("found no job to check, and skipped {skipped}"))
                .advise("In a folder, jobs are the .json, .yaml and .yml files that have a job's keys."));
        }
        self.print(&files, tally)?;
        Ok(if fails { Exit::Invalid.into() } else { ExitCode::SUCCESS })
    }

    fn print(&self, files: &[FileFindings], tally: Tally) -> Result<()> {
        let summary = findings::summary(files, tally);
        let (text, aside) = match self.format {
            Format::Human => (findings::human(files, console::is_coloured(&std::io::stdout())) + &summary, ""),
            Format::Github => (findings::github(files) + &summary, ""),
            Format::Json => (findings::json(files, tally), &*summary),
            Format::Sarif => (crate::output::sarif::sarif(files), &*summary),
        };
        product(&text)?;
        console::inform(aside);
        Ok(())
    }
}

fn compare_outputs(files: &mut [Inspected]) {
    let writers_of = |(position, file): (usize, &mut Inspected)| {
        std::mem::take(&mut file.writers).into_iter().map(move |writer| (position, writer))
    };
    let writers: Vec<_> = files.iter_mut().enumerate().flat_map(writers_of).collect();
    let destinations: Vec<_> = writers.iter().map(|(_, writer)| &writer.files).collect();
    for (one, other) in outputs::displacements(&destinations) {
        let ((position, writer), other) = (&writers[one], files[writers[other].0].document.name());
        outputs::clash(writer, &other, &mut files[*position].findings);
    }
}
