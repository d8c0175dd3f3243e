use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use consign_console as console;
use consign_database::{Column, Connection, Database, Kind, facts};
use consign_manifest::text::counted;
use consign_manifest::{DatabaseLink, Exit, Link, Report, TableName, TlsMode, TypedColumn};
use consign_storage::{EntryKind, Secrets, Store};

use super::compilation::{JobChoice, load_sources, stop_on_errors};
use super::job_flags::JobFlags;
use super::many_jobs::{self, OneOfMany};
use super::series::JobsFlag;
use crate::dialect::datasources::DataSource;
use crate::failure::{Failure, Result};
use crate::finding::Purpose;
use crate::job::{Reader, Rows, TableWriter};
use crate::output::print_output;
use crate::pattern::{normalize, sql};
use crate::resolve::secrets_of;

const EXAMPLES: &str = "\
Examples:
  consign probe partner
  consign probe partner /out/orders --datasources jobs/datasources.yaml
  consign probe orders.json --bizdate 20240301
  consign probe jobs/ --bizdate 20240301 --jobs 8

Without --datasources or $CONSIGN_DATASOURCES, the file is the nearest datasources.yaml, from the working directory up.";

/// Try a data source, or both ends of a job, step by step: connect, host key or certificate, login, listing. Writes nothing
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Probe {
    /// A data source's name, a job's file, or a folder of jobs
    name: String,
    /// For a data source, the folder to list or the table to describe [default: /]. Else more jobs
    more: Vec<String>,
    /// Which job of a CDM export to take
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    #[command(flatten)]
    flags: JobFlags,
    #[command(flatten)]
    jobs: JobsFlag,
    #[command(flatten)]
    one_of_many: OneOfMany,
}

impl Probe {
    pub fn run(self) -> Result<ExitCode> {
        if let OneOfMany { only: Some(file), outcome: Some(report) } = self.one_of_many {
            let outcome = probe_job(&JobChoice { file, job: self.job, tables: Vec::new(), flags: self.flags });
            let error = outcome.as_ref().err().map(|failure| failure.message.clone());
            std::fs::write(report, serde_json::json!(Report { error, ..Report::default() }).to_string()).ok();
            return outcome.map(|()| ExitCode::SUCCESS);
        }
        let file = Path::new(&self.name);
        let path = self.flags.sources.path_from_here();
        let is_a_name = || {
            load_sources(&path, &Default::default(), Purpose::Compile)
                .is_ok_and(|(sources, _)| sources.get(&self.name).is_ok())
        };
        if file.exists() && !is_a_name() {
            if file.is_dir() || !self.more.is_empty() {
                let paths: Vec<_> = [&self.name].into_iter().chain(&self.more).map(PathBuf::from).collect();
                return many_jobs::try_each(&paths, self.job.as_deref(), self.jobs, &Default::default());
            }
            let choice = JobChoice { file: file.into(), job: self.job, tables: Vec::new(), flags: self.flags };
            return probe_job(&choice).map(|()| ExitCode::SUCCESS);
        }
        let folder = match &self.more[..] {
            [] => "/",
            [folder] => folder,
            _ => return Err(Failure::new(Exit::Usage, "a data source is probed at one folder or table")),
        };
        let (sources, findings) = load_sources(&path, &Default::default(), Purpose::Compile)?;
        stop_on_errors(&[findings], true)?;
        let unknown =
            Failure::new(Exit::Invalid, format!("`{}` is not a data source in {}", self.name, path.display()));
        let steps = match sources.get(&self.name) {
            Ok(Some(DataSource::Store(link))) => store_steps(link, folder, &Secrets::default())?,
            Ok(Some(DataSource::Database(link))) => database_steps(
                link,
                Some(folder.trim_matches('/')).filter(|it| !it.is_empty()).map(TableName::dotted),
                &Secrets::default(),
            )?,
            Ok(None) => return Err(unknown),
            Err(help) => return Err(unknown.advise(help)),
        };
        show(&self.name, steps).map(|()| ExitCode::SUCCESS)
    }
}

fn probe_job(choice: &JobChoice) -> Result<()> {
    let job = choice.load(&choice.flags.parameters(Purpose::Compile)?, true)?;
    let secrets = secrets_of(&job);
    let mut ends = Vec::new();
    // A folder may not exist yet, so probe its nearest existing parent.
    let store = |link: &Link, path: &str| {
        let store = Store::open(link, &secrets)?.once();
        let mut above =
            std::iter::successors(Some(path), |path| (*path != "/").then(|| consign_storage::path::parent(path)));
        let is_folder =
            |path: &&str| store.stat(path).map_or(true, |found| found.is_some_and(|it| it.kind == EntryKind::Folder));
        store_steps(link, above.find(is_folder).unwrap_or("/"), &secrets)
    };
    // To list the fields of a collection, the server would read it all.
    let names_table = |link: &DatabaseLink| job.tables.is_none() && !facts(link.engine).has_documents;
    match &job.transfer.reader {
        Reader::Files(reader) => ends.extend(
            reader
                .paths
                .iter()
                .filter_map(|path| path.get())
                .take(1)
                .map(|path| ("source", store(&reader.link, &path.fixed))),
        ),
        Reader::Tables(reader) => {
            for (link, rows) in reader.sources.iter().flat_map(|it| it.links.iter().map(|link| (link, it.rows.first())))
            {
                let table = match rows.filter(|_| names_table(link)) {
                    Some(Rows::Table { table, .. }) => sql::table_name(table, link.engine),
                    _ => None,
                };
                ends.push(("source", database_steps(link, table, &secrets)));
            }
        }
        Reader::Generated(_) | Reader::Unusable => {}
    }
    ends.extend(
        job.transfer.file_writer().map(|writer| ("destination", store(&writer.files.link, &writer.files.folder))),
    );
    ends.extend(job.transfer.table_writer().map(|TableWriter { load, .. }| {
        let must_exist = load.create.is_none() && !load.statements.reshapes && names_table(&load.link);
        if let Some(file) = load.link.file().filter(|file| load.create.is_some() && !Path::new(file).exists()) {
            return ("destination", Ok(vec![("connect", Ok(format!("{file}, which the load will create")))]));
        }
        ("destination", database_steps(&load.link, load.tables.first().filter(|_| must_exist).cloned(), &secrets))
    }));
    let shown = |(end, steps): (&str, Result<Vec<Step>>)| {
        print_output(&format!("{end}\n"))?;
        show(end, steps.unwrap_or_else(|failure| vec![("settings", Err(failure))]))
    };
    ends.into_iter().map(shown).collect::<Vec<_>>().into_iter().collect()
}

fn show(name: &str, steps: Vec<Step>) -> Result<()> {
    let row = |(step, outcome): &Step| match outcome {
        Ok(finding) => vec![step.to_string(), "ok".into(), finding.clone()],
        Err(failure) => vec![step.to_string(), "failed".into(), failure.message.clone()],
    };
    print_output(&console::table(&steps.iter().map(row).collect::<Vec<_>>()))?;
    match steps.into_iter().find_map(|(step, outcome)| Some((step, outcome.err()?))) {
        Some((step, Failure { exit, message, .. })) => {
            Err(Failure::new(exit, format!("`{name}` fails at {step}: {message}")))
        }
        None => Ok(()),
    }
}

type Step = (&'static str, Result<String>);

fn store_steps(link: &Link, folder: &str, secrets: &Secrets) -> Result<Vec<Step>> {
    let folder = normalize("/", folder).ok_or_else(|| Failure::new(Exit::Usage, "the folder is above the root"))?;
    let steps = Store::open(link, secrets)?.probe(&folder);
    Ok(steps.into_iter().map(|step| (step.name, step.outcome.map_err(Failure::from))).collect())
}

/// Probes a database, and describes `table`. With no `table`, it counts the tables.
fn database_steps(link: &DatabaseLink, table: Option<TableName>, secrets: &Secrets) -> Result<Vec<Step>> {
    let address = link.file().map_or(format!("{}:{}", link.host, link.port), String::from);
    let mut steps = vec![("connect", Ok(address))];
    let mut connection = match Database::open_in_any_zone(link, secrets)?.reader() {
        Ok(connection) => connection,
        Err(error) if error.kind == Kind::Transient || link.file().is_some() => {
            return Ok(vec![("connect", Err(error.into()))]);
        }
        Err(error) => {
            steps.push((if error.kind == Kind::Tls { "TLS" } else { "login" }, Err(error.into())));
            return Ok(steps);
        }
    };
    let (version, cipher) = connection.server()?;
    if link.file().is_some() {
        steps.push(("open", Ok(format!("with version {version}"))));
    } else {
        let checked = if link.tls == TlsMode::Verify { "verified" } else { "not verified" };
        steps.push(("TLS", Ok(cipher.map_or("none".into(), |cipher| format!("{cipher}, certificate {checked}")))));
        steps.push(("login", Ok(format!("as {}, version {version}", link.username))));
    }
    let listed = match table {
        Some(table) if !table.name.is_empty() => columns(&table, &mut connection)
            .map(|columns| columns.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")),
        table => {
            connection.tables(table.and_then(|it| it.schema).as_deref()).map(|all| counted(all.len() as u64, "table"))
        }
    };
    steps.push(("listing", listed.map_err(Failure::from)));
    Ok(steps)
}

fn columns(name: &TableName, connection: &mut Connection) -> consign_database::Result<Vec<TypedColumn>> {
    let table = connection.existing_table(name)?;
    if table.field_for.is_some() {
        return connection.describe(&format!("SELECT * FROM {}", connection.engine.syntax().table(name)), &name.name);
    }
    Ok(table.columns.iter().map(Column::typed).collect())
}
