use chrono::Utc;
use clap::Args;
use consign_console as console;
use consign_database::{Database, Kind};
use consign_manifest::text::counted;
use consign_manifest::value::Zone;
use consign_manifest::{DatabaseLink, Exit, Link, TableName, TlsMode};
use consign_storage::{Secrets, Store};

use super::compilation::{load_sources, stop_on_errors};
use super::job_flags::SourcesFlag;
use crate::dialect::datasources::{DataSource, FILE_NAME};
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
    /// The folder to list, or the table to describe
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
        let steps = match sources.get(&self.name) {
            Ok(Some(DataSource::Store(link))) => store_steps(link, &self.folder)?,
            Ok(Some(DataSource::Database(link))) => database_steps(link, self.folder.trim_matches('/'))?,
            Ok(None) => return Err(unknown),
            Err(help) => return Err(unknown.advise(help)),
        };
        let row = |(step, outcome): &Step| match outcome {
            Ok(finding) => vec![step.to_string(), "ok".into(), finding.clone()],
            Err(failure) => vec![step.to_string(), "failed".into(), failure.message.clone()],
        };
        product(&console::table(&steps.iter().map(row).collect::<Vec<_>>()))?;
        match steps.into_iter().find_map(|(step, outcome)| Some((step, outcome.err()?))) {
            Some((step, Failure { exit, message, .. })) => {
                Err(Failure::new(exit, format!("`{}` fails at {step}: {message}", self.name)))
            }
            None => Ok(()),
        }
    }
}

type Step = (&'static str, Result<String>);

fn store_steps(link: &Link, folder: &str) -> Result<Vec<Step>> {
    let folder = normalize("/", folder).ok_or_else(|| Failure::new(Exit::Usage, "the folder is above the root"))?;
    let steps = Store::open(link, &Secrets::default())?.probe(&folder);
    Ok(steps.into_iter().map(|step| (step.name, step.outcome.map_err(Failure::from))).collect())
}

/// With no `table`, the tables are counted.
fn database_steps(link: &DatabaseLink, table: &str) -> Result<Vec<Step>> {
    let zone = Zone::default();
    let mut steps = vec![("connect", Ok(format!("{}:{}", link.host, link.port)))];
    let mut connection = match Database::open(link, &Secrets::default(), zone, zone.at(Utc::now()))?.reader(None) {
        Ok(connection) => connection,
        Err(error) if error.kind == Kind::Transient => return Ok(vec![("connect", Err(error.into()))]),
        Err(error) => {
            steps.push((if error.kind == Kind::Tls { "TLS" } else { "login" }, Err(error.into())));
            return Ok(steps);
        }
    };
    let (version, cipher) = connection.facts()?;
    let checked = if link.tls == TlsMode::Verify { "verified" } else { "not verified" };
    steps.push(("TLS", Ok(cipher.map_or("none".into(), |cipher| format!("{cipher}, certificate {checked}")))));
    steps.push(("login", Ok(format!("as {}, version {version}", link.username))));
    let (schema, name) = table.rsplit_once('.').map_or((None, table), |(schema, name)| (Some(schema.into()), name));
    let table = TableName { schema, name: name.into() };
    let listed = match name {
        "" => connection.tables_beside(&table).map(|names| counted(names.len() as u64, "table")),
        _ => connection
            .shape(&table)
            .and_then(|shape| shape.ok_or_else(|| connection.no_table(&table)))
            .map(|shape| shape.columns.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")),
    };
    steps.push(("listing", listed.map_err(Failure::from)));
    Ok(steps)
}
