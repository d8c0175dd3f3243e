//! The keys of a database.

use consign_manifest::{DatabaseLink, Engine, TlsMode};

use super::common::{Common, Reader, SecretKeys};
use crate::rules::{keys, values};
use crate::schema::{Key, choices, sections};
use crate::syntax::Node;

sections! {
    #[schemars(title = "a database", extend("required" = ["host", "username"]))]
    pub struct DatabaseKeys {
        /// The server's name or address.
        host: Key<String>,
        /// Unset: 3306 for MySQL, and 5432 for PostgreSQL.
        #[schemars(extend("minimum" = 1))]
        port: Key<u16>,
        /// The database that tables are looked for in.
        database: Key<String>,
        /// The user to log in as.
        username: Key<String>,
        /// Where the user's password is.
        password: Key<SecretKeys>,
        /// `prefer` and `require` take any certificate. `verify` checks it, and the host's name. Unset: `prefer`, or
        /// `verify` with `caFile`.
        tls: Key<Tls>,
        /// A PEM file of the certificates to trust, relative to this file.
        ca_file: Key<String>,
        #[serde(flatten)]
        common: Common,
    }
}

choices! {
    #[serde(rename_all = "lowercase")]
    enum Tls {
        Disable,
        Prefer,
        Require,
        Verify,
    }
}

pub fn lower(reader: &mut Reader, node: &mut Node, name: &str, engine: Engine) -> DatabaseLink {
    let keys: DatabaseKeys = reader.read(node);
    let tls = match keys.tls.get() {
        None if keys.ca_file.is_set() => TlsMode::Verify,
        None | Some(Tls::Prefer) => TlsMode::Prefer,
        Some(Tls::Disable) => TlsMode::Disable,
        Some(Tls::Require) => TlsMode::Require,
        Some(Tls::Verify) => TlsMode::Verify,
    };
    if tls != TlsMode::Verify {
        keys::no_effect(&[("caFile", keys.ca_file.place())], "unless `tls` is `verify`", reader.findings);
    }
    DatabaseLink {
        name: Some(name.into()),
        engine,
        host: values::host(&keys.host, reader.findings),
        port: keys.port.into_inner().unwrap_or(engine.default_port()),
        database: keys.database.into_inner(),
        username: keys.username.value(),
        password: reader.secret(&keys.password),
        tls,
        ca_file: keys.ca_file.get().map(|file| values::local_file(reader.folder, file)),
        session: Vec::new(),
        max_connections: keys.common.max_connections(),
        timeout_millis: keys.common.timeout_millis(),
        retry: keys.common.retry(),
    }
}
