//! From a socket to a logged-in channel of the `sftp` subsystem.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use russh::client::{self, Config, GexParams, Handle, KeyboardInteractiveAuthResponse as Interactive};
use russh::keys::{Algorithm, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, ChannelMsg, MethodKind, Preferred, cipher, kex, mac};
use tokio::runtime::{Builder, Runtime};

use super::Server;
use super::host_key::{HostKeys, fingerprint, same_key_type};
use super::wire::Wire;
use crate::backend::{Fault, Outcome, socket};
use crate::probe::Steps;

/// Fastest first.
const CIPHERS: &[cipher::Name] = &[
    cipher::AES_128_GCM,
    cipher::AES_256_GCM,
    cipher::CHACHA20_POLY1305,
    cipher::AES_128_CTR,
    cipher::AES_192_CTR,
    cipher::AES_256_CTR,
    cipher::AES_128_CBC,
    cipher::AES_256_CBC,
];
/// Offered after the library's own, for older servers.
const OLDER_KEY_EXCHANGES: &[kex::Name] =
    &[kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521, kex::DH_G16_SHA512, kex::DH_G14_SHA1];
const OLDER_MACS: &[mac::Name] = &[mac::HMAC_SHA1_ETM, mac::HMAC_SHA1];

pub(super) struct KeyCheck {
    host_keys: Arc<HostKeys>,
    presented: Arc<OnceLock<PublicKey>>,
}

impl client::Handler for KeyCheck {
    type Error = russh::Error;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(self.host_keys.trusts(self.presented.get_or_init(|| key.public_key())))
    }
}

impl From<russh::Error> for Fault {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { kind, theirs, .. } => {
                Self::refused(format!("no {kind:?} algorithm in common: the server offers {}", theirs.join(", ")))
            }
            russh::Error::WrongServerSig => Self::refused(error),
            _ => Self::dropped(format!("the SSH connection broke: {error}")),
        }
    }
}

/// Runs `work` on a connection's own runtime, which makes progress only meanwhile.
pub(super) fn within<T>(runtime: &Runtime, timeout: Duration, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    runtime.block_on(async { tokio::time::timeout(timeout, work).await.map_err(|_| socket::silence(timeout))? })
}

impl Server {
    /// Also returns the fingerprint of the verified host key.
    pub(super) fn open_wire(&self, steps: &mut Steps) -> Outcome<(Wire, String)> {
        // One thread does the cipher and the caller's work, so no byte is handed between threads.
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Fault::refused)?;
        let (mut handle, key) = self.shake_hands(&runtime, steps)?;
        steps.pass(fingerprint(&key));
        steps.begin("login");
        let channel = within(&runtime, self.timeout, async {
            self.log_in(&mut handle).await?;
            start_subsystem(&handle).await
        })?;
        Ok((Wire::new(runtime, handle, channel, self.timeout), fingerprint(&key)))
    }

    /// A server has several keys and a fingerprint does not say of which type it is, so each type is tried.
    fn shake_hands(&self, runtime: &Runtime, steps: &mut Steps) -> Outcome<(Handle<KeyCheck>, PublicKey)> {
        let mut types = Preferred::DEFAULT.key.to_vec();
        types.retain(|offered| self.host_keys.accepted.get().is_none_or(|known| same_key_type(offered, known)));
        let mut refusal: Option<Fault> = None;
        steps.begin("connect");
        loop {
            let socket = socket::connect(&self.endpoint.host, self.endpoint.port, self.timeout)?;
            if refusal.is_none() {
                steps.pass(format!("{}:{}", self.endpoint.host, self.endpoint.port));
                steps.begin("host key");
            }
            let presented = Arc::new(OnceLock::new());
            let check = KeyCheck { host_keys: self.host_keys.clone(), presented: presented.clone() };
            let shaken = within(runtime, self.timeout, async {
                let socket = socket.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(socket));
                Ok(client::connect_stream(config(&types)?.into(), socket.map_err(Fault::dropped)?, check).await?)
            });
            match (shaken, presented.get()) {
                (Ok(handle), Some(key)) => {
                    self.host_keys.accepted.get_or_init(|| key.algorithm());
                    return Ok((handle, key.clone()));
                }
                (Ok(_), None) => return Err(Fault::refused("the server showed no host key")),
                (Err(_), Some(key)) if !self.host_keys.trusts(key) => {
                    let first = refusal.get_or_insert_with(|| self.host_keys.refusal(key));
                    let before = types.len();
                    types.retain(|offered| !same_key_type(offered, &key.algorithm()));
                    if types.is_empty() || types.len() == before || self.host_keys.is_empty() {
                        return Err(first.clone());
                    }
                }
                (Err(fault), _) => return Err(refusal.unwrap_or(fault)),
            }
        }
    }

    async fn log_in(&self, handle: &mut Handle<KeyCheck>) -> Outcome<()> {
        let user = &self.endpoint.username;
        let mut answer = handle.authenticate_none(user).await?;
        if let Some((key, _)) = self.private_key.as_ref().filter(|_| !answer.success()) {
            let hash = if key.algorithm().is_rsa() { handle.best_supported_rsa_hash().await?.flatten() } else { None };
            answer = handle.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.clone(), hash)).await?;
        }
        let client::AuthResult::Failure { remaining_methods: methods, .. } = answer else { return Ok(()) };
        // The password is sent one way only, so that a wrong one counts as one failed login.
        let accepted = match &self.password {
            Some(password) if methods.contains(&MethodKind::Password) => {
                handle.authenticate_password(user, password).await?.success()
            }
            Some(password) if methods.contains(&MethodKind::KeyboardInteractive) => {
                answer_prompts(handle, user, password).await?
            }
            _ => false,
        };
        if accepted {
            return Ok(());
        } else if methods.is_empty() && handle.is_closed() {
            return Err(Fault::dropped("the server hung up before the login"));
        }
        let methods: Vec<_> = methods.iter().map(<&str>::from).collect();
        Err(Fault::refused(format!("the login of {user} was refused; the server takes {}", methods.join(", "))))
    }
}

fn config(key_types: &[Algorithm]) -> Outcome<Config> {
    let standard = Preferred::DEFAULT;
    let mut config = Config::default();
    config.preferred = Preferred {
        kex: [&standard.kex, OLDER_KEY_EXCHANGES].concat().into(),
        mac: [&standard.mac, OLDER_MACS].concat().into(),
        key: key_types.to_vec().into(),
        cipher: CIPHERS.into(),
        ..standard
    };
    config.gex = GexParams::new(2048, 3072, 8192)?;
    // Both are above what a transfer keeps in flight, so neither ever holds it up.
    config.window_size = 16 << 20;
    config.channel_buffer_size = 4096;
    Ok(config)
}

/// Keyboard-interactive login, where the one question is for the password.
async fn answer_prompts(handle: &mut Handle<KeyCheck>, user: &str, password: &str) -> Outcome<bool> {
    let mut unsent = Some(password);
    let mut response = handle.authenticate_keyboard_interactive_start(user, None).await?;
    loop {
        let answers = match &response {
            Interactive::InfoRequest { prompts, .. } if prompts.is_empty() => Vec::new(),
            Interactive::InfoRequest { prompts, .. } if prompts.len() == 1 && unsent.is_some() => {
                unsent.take().into_iter().map(Into::into).collect()
            }
            _ => return Ok(matches!(response, Interactive::Success)),
        };
        response = handle.authenticate_keyboard_interactive_respond(answers).await?;
    }
}

async fn start_subsystem(handle: &Handle<KeyCheck>) -> Outcome<Channel<client::Msg>> {
    let mut channel = handle.channel_open_session().await?;
    channel.request_subsystem(true, "sftp").await?;
    loop {
        match channel.wait().await {
            Some(ChannelMsg::Success) => return Ok(channel),
            Some(ChannelMsg::Failure) => return Err(Fault::refused("the server offers SSH, but not SFTP")),
            Some(_) => {}
            None => return Err(Fault::dropped("the server hung up after the login")),
        }
    }
}
