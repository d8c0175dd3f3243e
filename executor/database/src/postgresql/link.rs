//! One connection, through `tokio-postgres`. It drives its own socket while it is being used.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::BytesMut;
use consign_manifest::TlsMode;
use futures_util::TryStreamExt;
use futures_util::future::join;
use tokio::runtime::{self, Runtime};
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::errors::classify;
use super::settings;
use super::socket::Socket;
use crate::error::{Error, Kind, Result};
use crate::session::{Login, in_session};

/// The application name of every connection of this process, so that one can tell that it waits for another.
pub static APPLICATION: LazyLock<String> =
    LazyLock::new(|| format!("consign {}", &consign_storage::random_token()[..8]));

pub struct Link {
    client: Client,
    runtime: Runtime,
    pub writes: bool,
    /// The server's version, as `server_version` gives it.
    pub version: String,
    /// Consign's settings and those of `session`, which each transaction starts with.
    pub settings: String,
    /// The settings that the job's own statements have made.
    pub job_settings: Vec<String>,
    pub is_in_transaction: bool,
    /// Statements that travel with the next request, which saves a round trip.
    pub pending: Vec<String>,
    /// Prepared statements. They are closed with the transaction, or a pool would keep them.
    prepared: HashMap<String, Statement>,
}

/// What becomes of a request's work if it succeeds.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    Keep,
    Undo,
}

/// A value that the server reads as it would in `COPY`.
#[derive(Debug)]
pub struct Text<'a>(pub Option<&'a [u8]>);

impl ToSql for Text<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        Ok(self.0.map(|text| out.extend_from_slice(text)).map_or(IsNull::Yes, |()| IsNull::No))
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

impl Link {
    /// Connects. A link that reads sees the rows as of now, or as of another link's `snapshot`.
    pub fn open(login: &Login, snapshot: Option<&str>) -> Result<Self> {
        let mut link = login.with_tls(|with_tls| Self::log_in(login, with_tls))?;
        let session = &login.link.session;
        if !login.writes {
            link.pending.push("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".into());
            link.pending.extend(snapshot.map(|id| format!("SET TRANSACTION SNAPSHOT '{id}'")));
            link.pending.push(link.settings.clone());
            link.is_in_transaction = true;
        } else if !session.is_empty() {
            link.start();
        }
        if snapshot.is_some() {
            link.run("")?;
        }
        for statement in session {
            let local = settings::local(statement);
            link.run(local.as_ref().unwrap_or(statement)).map_err(|error| in_session(statement, error))?;
            link.settings.extend(local.map(|local| format!("; {local}")));
        }
        if !session.is_empty() {
            link.check_settings()?;
        }
        if login.writes && link.is_in_transaction {
            link.end("COMMIT")?;
        }
        Ok(link)
    }

    fn log_in(login @ Login { link, password, .. }: &Login, with_tls: bool) -> Result<Self> {
        let timeout = Duration::from_millis(link.timeout_millis);
        let mut config = Config::new();
        config.user(&link.username).application_name(&*APPLICATION);
        config.ssl_mode(match link.tls {
            _ if !with_tls => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        });
        if let Some(database) = &link.database {
            config.dbname(database);
        }
        if let Some(password) = password {
            config.password(password);
        }
        let mut tls = MakeRustlsConnect::new(consign_storage::tls_client(link.tls, link.ca_file.as_deref())?);
        let tls = MakeTlsConnect::<Socket>::make_tls_connect(&mut tls, &link.host)
            .map_err(|error| Error::new(Kind::Invalid, error))?;
        let log_in = async {
            let guarded_password = password.as_deref().filter(|_| link.tls != TlsMode::Disable);
            config.connect_raw(Socket::connect(link, guarded_password, timeout).await?, tls).await.map_err(classify)
        };
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::new(Kind::Failed, error))?;
        let connected = runtime.block_on(async { tokio::time::timeout(timeout, log_in).await });
        let (client, socket) = connected.map_err(|_| login.timed_out())??;
        let version = socket.parameter("server_version").unwrap_or_default().into();
        runtime.spawn(socket);
        Ok(Self {
            client,
            runtime,
            writes: login.writes,
            version,
            settings: settings::own(login.zone),
            job_settings: Vec::new(),
            is_in_transaction: false,
            pending: Vec::new(),
            prepared: HashMap::new(),
        })
    }

    fn check_settings(&mut self) -> Result<()> {
        let values = settings::FIXED.map(|(name, _)| format!("current_setting('{name}')"));
        let found = self.texts(&format!("SELECT {}", values.join(", ")), &[])?.concat();
        match settings::FIXED.iter().zip(&found).find(|((_, start), value)| !value.starts_with(start)) {
            Some(((name, _), value)) => Err(Login::unusable_setting(name, value)),
            None => Ok(()),
        }
    }

    pub fn major_version(&self) -> u32 {
        self.version.split(|c: char| !c.is_ascii_digit()).next().and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    /// Exports a snapshot, with which other links see the same rows.
    pub fn export_snapshot(&mut self) -> Result<String> {
        let rows =
            self.send(async |client| client.query_typed("SELECT pg_export_snapshot()", &[]).await.map_err(classify))?;
        Ok(texts_of(&rows)?.concat().concat().replace('\'', ""))
    }

    pub fn start(&mut self) {
        self.pending.extend(["BEGIN ISOLATION LEVEL READ COMMITTED".into(), self.settings.clone()]);
        self.pending.extend(self.job_settings.clone());
        self.is_in_transaction = true;
    }

    pub fn end(&mut self, statement: &str) -> Result<()> {
        self.prepared.clear();
        self.is_in_transaction = false;
        // After an error the server takes `COMMIT` for `ROLLBACK`, but refuses anything else.
        if statement == "COMMIT" {
            self.pending.push("SELECT 1".into());
        } else {
            self.pending.clear();
        }
        self.run(statement)
    }

    /// Runs statements as they are. One that fails ends the transaction.
    pub fn run(&mut self, statements: &str) -> Result<()> {
        self.pending.push(statements.into());
        let all = std::mem::take(&mut self.pending).join(";\n");
        self.runtime.block_on(self.client.batch_execute(&all)).map_err(classify)
    }

    /// Sends the pending statements, and then `work`.
    pub fn send<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        if self.pending.is_empty() {
            return self.runtime.block_on(work(&self.client));
        }
        let pending = std::mem::take(&mut self.pending).join(";\n");
        let (first, outcome) = self.runtime.block_on(join(self.client.batch_execute(&pending), work(&self.client)));
        first.map_err(classify).and(outcome)
    }

    /// Runs `work` behind a savepoint, since an error would end the transaction. Outside a transaction, it gets its
    /// own.
    pub fn guarded<T>(&mut self, then: Then, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if !self.is_in_transaction {
            self.start();
            let outcome = work(self);
            let ended = self.end(if outcome.is_ok() && then == Then::Keep { "COMMIT" } else { "ROLLBACK" });
            return outcome.and_then(|value| ended.map(|()| value));
        }
        self.pending.push("SAVEPOINT consign".into());
        let outcome = work(self);
        if outcome.is_err() || then == Then::Undo {
            self.pending.push("ROLLBACK TO consign".into());
        }
        self.pending.push("RELEASE consign".into());
        outcome
    }

    pub fn prepare(&mut self, sql: &str, is_reused: bool) -> Result<Statement> {
        if let Some(statement) = self.prepared.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.send(async |client| client.prepare(sql).await.map_err(classify))?;
        if is_reused {
            self.prepared.insert(sql.into(), statement.clone());
        }
        Ok(statement)
    }

    /// The rows of a query with `$1` and so on, and how many it changed, in one round trip.
    pub fn query(&mut self, sql: &str, values: &[&str]) -> Result<(Vec<Row>, u64)> {
        self.send(async |client| query(client, sql, values).await.map_err(classify))
    }

    pub fn texts(&mut self, sql: &str, values: &[&str]) -> Result<Vec<Vec<String>>> {
        if self.is_in_transaction {
            return texts_of(&self.guarded(Then::Keep, |link| link.query(sql, values))?.0);
        }
        // The query's own transaction goes with it, in one round trip. After an error, `COMMIT` rolls back.
        self.start();
        let outcome = self.send(async |client| {
            let (rows, ended) = join(query(client, sql, values), client.batch_execute("COMMIT")).await;
            rows.and_then(|rows| ended.map(|()| rows)).map_err(classify)
        });
        self.prepared.clear();
        self.is_in_transaction = false;
        texts_of(&outcome?.0)
    }
}

async fn query(client: &Client, sql: &str, values: &[&str]) -> Result<(Vec<Row>, u64), tokio_postgres::Error> {
    let values = values.iter().map(|value| (Text(Some(value.as_bytes())), Type::UNKNOWN));
    let mut stream = std::pin::pin!(client.query_typed_raw(sql, values).await?);
    let mut rows = Vec::new();
    while let Some(row) = stream.try_next().await? {
        rows.push(row);
    }
    Ok((rows, stream.rows_affected().unwrap_or(0)))
}

pub fn texts_of(rows: &[Row]) -> Result<Vec<Vec<String>>> {
    let texts = |row: &Row| {
        (0..row.len()).map(|at| row.try_get::<_, Option<String>>(at).map(Option::unwrap_or_default)).collect()
    };
    rows.iter().map(texts).collect::<Result<_, _>>().map_err(classify)
}
