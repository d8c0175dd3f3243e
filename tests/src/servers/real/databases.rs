use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::{Process, fetched, own_ids, packaged};
use crate::servers::{Certificate, HOST, USER};
use crate::{PASSWORD, Scratch, wait_until};

/// A server with the database `shop`, a password for `etl`, and a certificate for `localhost`.
pub struct Database {
    /// The `type` of its data source.
    pub kind: &'static str,
    pub ca_file: PathBuf,
    process: Process,
    _disk: Scratch,
}

impl Database {
    pub fn port(&self) -> u16 {
        self.process.port
    }

    pub fn is_postgresql(&self) -> bool {
        self.kind == "postgresql"
    }

    pub fn data_source(&self) -> Value {
        json!({"type": self.kind, "host": HOST, "port": self.port(), "database": "shop", "username": USER,
               "password": {"env": "PASSWORD"}})
    }

    /// Through the server's own client: a line for each row, `|` between cells, and `NULL`.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.try_sql(statements).unwrap_or_else(|error| panic!("{statements}: {error}"))
    }

    fn try_sql(&self, statements: &str) -> Result<String, String> {
        let port = self.port();
        let mut client;
        if self.is_postgresql() {
            client = Command::new(fetched("postgresql/env/bin/psql"));
            client.args(["-XAtq", "-Pnull=NULL", "-h", HOST, &format!("-p{port}"), "-U", USER, "shop", "-c"]);
        } else {
            client = Command::new(fetched("mysql/env/bin/mysql"));
            client.args(["--no-defaults", "--default-character-set=utf8mb4", "-NB", "--raw", "-h", HOST]);
            client.args([&format!("-P{port}"), "-u", USER, "shop", "-e"]);
        }
        client.env_clear().envs([("PGPASSWORD", PASSWORD), ("MYSQL_PWD", PASSWORD), ("PGCLIENTENCODING", "UTF8")]);
        let output = client.arg(statements).output().unwrap();
        let [rows, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        if output.status.success() { Ok(rows.replace('\t', "|")) } else { Err(error) }
    }

    fn ready(kind: &'static str, process: Process, disk: Scratch) -> Self {
        let database = Self { kind, ca_file: disk.path("server/cert.pem"), process, _disk: disk };
        wait_until("the database answers", || database.try_sql("select 1").is_ok());
        database
    }
}

/// Returns the paths of the certificate and its key.
fn certify(disk: &Scratch) -> [String; 2] {
    let certificate = Certificate::plain("localhost");

    let files = [disk.put("server/cert.pem", &certificate.pem), disk.put("server/key.pem", &certificate.key_pem)];
    fs::set_permissions(&files[1], Permissions::from_mode(0o600)).unwrap();
    files.map(|path| path.display().to_string())
}

fn prepare(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// With SCRAM passwords, in a zone that no job has.
pub fn postgresql() -> Database {
    let disk = Scratch::new();
    let ([certificate, key], data) = (certify(&disk), disk.path("data"));
    let program = |name: &str| {
        let path = fetched(&format!("postgresql/env/bin/{name}"));
        // It will not run as root, and in a user namespace it sees itself as nobody.
        let mut command = Command::new(if own_ids(&disk).0 == 0 { Path::new("unshare") } else { &path });
        if own_ids(&disk).0 == 0 {
            command.args(["--map-user=65534", "--map-group=65534"]).arg(&path);
        }
        command.env("PGDATA", &data);
        command
    };
    let password = format!("--pwfile={}", disk.put("server/password", PASSWORD).display());
    prepare(program("initdb").args(["-U", USER, "-Ascram-sha-256", &password, "-EUTF8", "--locale=C", "--no-sync"]));
    let create = fs::File::open(disk.put("server/create.sql", "create database shop\n")).unwrap();
    prepare(program("postgres").args(["--single", "postgres"]).stdin(create));
    let process = Process::start(&disk, |port| {
        let mut command = program("postgres");
        command.args([format!("-h{HOST}"), format!("-p{port}"), format!("--ssl_cert_file={certificate}")]);
        command.args([&format!("--ssl_key_file={key}"), "--ssl=on", "--unix_socket_directories=", "--fsync=off"]);
        command.args(["--timezone=America/Denver", "--shared_memory_type=mmap", "--dynamic_shared_memory_type=mmap"]);
        command
    });
    Database::ready("postgresql", process, disk)
}

/// MySQL 8 as it is shipped: `caching_sha2_password`, and no `local_infile`.
pub fn mysql() -> Database {
    let disk = Scratch::new();
    let server = || {
        let mut command = Command::new(fetched("mysql/env/bin/mysqld"));
        command.args(common_flags(&disk)).args(["--mysqlx=OFF", "--character-set-server=utf8mb4"]);
        command
    };
    prepare(server().arg("--initialize-insecure"));
    Database::ready("mysql", serve(server, &disk), disk)
}

/// With `local_infile`, and a `sql_mode` that would cut and clamp values.
pub fn mariadb() -> Database {
    let (disk, debian) = (Scratch::new(), fetched("debian"));
    let base = format!("--basedir={}", debian.join("usr").display());
    let mut install = packaged(&debian, "usr/bin/mariadb-install-db");
    install.env("PATH", "/usr/bin:/bin").args(common_flags(&disk));
    prepare(install.args([&base, "--force", "--skip-test-db", "--auth-root-authentication-method=normal"]));
    let server = || {
        let mut command = packaged(&debian, "usr/sbin/mariadbd");
        command.args(common_flags(&disk)).args([&base, "--sql-mode=", "--character-set-server=utf8mb4"]);
        command
    };
    Database::ready("mysql", serve(server, &disk), disk)
}

fn common_flags(disk: &Scratch) -> Vec<String> {
    let mut flags = vec!["--no-defaults".into(), format!("--datadir={}", disk.path("data").display())];
    flags.extend(["--skip-log-bin", "--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0"].map(String::from));
    flags.extend((own_ids(disk).0 == 0).then(|| "--user=root".into()));
    flags
}

fn serve(server: impl Fn() -> Command, disk: &Scratch) -> Process {
    let [certificate, key] = certify(disk);
    let users = format!(
        "create user if not exists {USER} identified by '{PASSWORD}';\ngrant all on *.* to {USER};\n\
         create database if not exists shop character set utf8mb4;\n"
    );
    let users = format!("--init-file={}", disk.put("server/users.sql", users).display());
    Process::start(disk, |port| {
        let mut command = server();
        command.args([format!("--bind-address={HOST}"), format!("--port={port}"), format!("--ssl-cert={certificate}")]);
        command.args([&format!("--ssl-key={key}"), &users, "--socket=socket", "--default-time-zone=-07:00"]);
        command
    })
}
