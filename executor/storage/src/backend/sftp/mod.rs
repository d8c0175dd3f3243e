//! SFTP: russh carries the bytes, and version 3 of the protocol is spoken here.

mod host_key;
mod known_hosts;
mod login;
mod packet;
mod session;
mod ssh;
mod transfer;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use consign_manifest::SftpEndpoint;
use russh::keys::{self, PrivateKey};

use self::host_key::HostKeys;
use self::session::SftpSession;
use self::wire::Wire;
use super::{Backend, Session};
use crate::backend::names::Names;
use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::fault::Outcome;
use crate::secrets::{Secrets, unusable};
use crate::steps::Steps;

pub(super) struct Server {
    endpoint: SftpEndpoint,
    password: Option<String>,
    /// The key, and the text that it was read from.
    private_key: Option<(Arc<PrivateKey>, String)>,
    host_keys: Arc<HostKeys>,
    names: Names,
    timeout: Duration,
}

impl Server {
    pub fn new(endpoint: &SftpEndpoint, secrets: &Secrets, timeout: Duration) -> Result<Self> {
        let passphrase = secrets.reveal_optional(endpoint.passphrase.as_ref())?;
        let read_key = |secret| {
            let text = secrets.reveal(secret)?;
            let problem = match keys::decode_secret_key(&text, passphrase.as_deref().filter(|text| !text.is_empty())) {
                Ok(key) => return Ok((Arc::new(key), text)),
                Err(keys::Error::KeyIsEncrypted) => "holds an encrypted key; set the data source's passphrase",
                Err(_) if text.contains("DEK-Info:") => {
                    "holds a PEM key with a wrong passphrase or an old cipher; `ssh-keygen -p -f FILE` rewrites it"
                }
                Err(_) if passphrase.is_some() => "holds no private key that the passphrase opens",
                Err(_) => "holds no private key in the OpenSSH, PEM or PuTTY format",
            };
            Err(unusable(secret, problem))
        };
        Ok(Self {
            endpoint: endpoint.clone(),
            password: secrets.reveal_optional(endpoint.password.as_ref())?,
            private_key: endpoint.private_key.as_ref().map(read_key).transpose()?,
            host_keys: Arc::new(HostKeys::new(endpoint)),
            names: Names::new(endpoint.name_encoding.as_deref().unwrap_or("UTF-8"))?,
            timeout,
        })
    }
}

impl Backend for Server {
    fn server(&self) -> String {
        format!("{}:{}", self.endpoint.host.to_lowercase(), self.endpoint.port)
    }

    fn credentials(&self) -> Vec<&str> {
        self.password.iter().chain(self.private_key.iter().map(|(_, text)| text)).map(String::as_str).collect()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { has_host_key: true, ..Capabilities::FILE_SERVER }
    }

    fn connect(&self, steps: &mut Steps) -> Outcome<Box<dyn Session>> {
        let (connection, fingerprint) = self.open_channel(steps)?;
        let session = SftpSession::new(Wire::new(connection, self.timeout), fingerprint, self.names)?;
        steps.pass(format!("as {}", self.endpoint.username));
        Ok(Box::new(session))
    }
}
