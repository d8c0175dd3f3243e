//! FTP and FTPS.

mod control;
mod listing;
mod lookup;
mod names;
mod reply;
mod session;
mod tls;

use std::time::Duration;

use consign_manifest::FtpEndpoint;

use self::control::Control;
use self::names::Names;
use self::session::FtpSession;
use self::tls::{Trust, Version};
use super::{Backend, Session, socket};
use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::fault::{Class, Fault, Outcome};
use crate::secrets::{Secrets, unusable};
use crate::steps::Steps;

#[cfg(feature = "fuzzing")]
pub use listing::fuzz_listing;

pub(super) struct Server {
    endpoint: FtpEndpoint,
    password: String,
    names: Names,
    trust: Option<Trust>,
    timeout: Duration,
}

impl Server {
    pub fn new(endpoint: &FtpEndpoint, secrets: &Secrets, timeout: Duration) -> Result<Self> {
        let password = secrets.reveal_optional(endpoint.password.as_ref())?.unwrap_or_default();
        if let Some(secret) = endpoint.password.as_ref().filter(|_| password.contains(['\r', '\n'])) {
            return Err(unusable(secret, "holds a line break, which an FTP password cannot have"));
        }
        let trust = endpoint.tls.as_ref().map(Trust::new).transpose()?;
        Ok(Self { endpoint: endpoint.clone(), password, names: Names::new(&endpoint.name_encoding)?, trust, timeout })
    }

    fn greet(&self, version: Version, steps: &mut Steps) -> Outcome<Control> {
        let FtpEndpoint { host, port, tls, active, .. } = &self.endpoint;
        steps.begin("connect");
        let socket = socket::connect(host, *port, self.timeout)?;
        let fault = |error| reply::fault(error, self.timeout);
        let stream = match &self.trust {
            None => {
                let stream = suppaftp::RustlsFtpStream::connect_with_stream(socket).map_err(fault)?;
                steps.pass(format!("{host}:{port} says {}", stream.get_welcome_msg().unwrap_or_default().trim()));
                stream
            }
            Some(trust) => {
                if version == Version::Preferred {
                    steps.pass(format!("{host}:{port}"));
                }
                steps.begin("certificate");
                let implicit = tls.as_ref().is_some_and(|tls| tls.implicit);
                trust.secure(socket, host, implicit, version).map_err(fault)?
            }
        };
        Ok(Control::new(stream, self.names, *active, self.timeout))
    }

    fn log_in(&self, control: &mut Control) -> Outcome<()> {
        let mut reply = control.ask(&format!("USER {}", self.endpoint.username))?;
        if reply.code == 331 {
            reply = control.ask_secretly("PASS", &self.password)?;
        }
        match reply.code {
            200..300 => Ok(()),
            _ if reply.is_crowded() => Err(Fault::dropped(reply)),
            _ => Err(Fault::refused(format!("the login of {} was refused: {reply}", self.endpoint.username))),
        }
    }
}

impl Backend for Server {
    fn server(&self) -> String {
        format!("{}:{}", self.endpoint.host.to_lowercase(), self.endpoint.port)
    }

    fn credentials(&self) -> Vec<&str> {
        vec![&self.password]
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::FILE_SERVER
    }

    fn connect(&self, steps: &mut Steps) -> Outcome<Box<dyn Session>> {
        let mut control = match self.greet(Version::Preferred, steps) {
            Err(fault) if fault.class == Class::Refused && tls::wants_other_version(&fault) => {
                self.greet(Version::Newest, steps)
            }
            greeted => greeted,
        }?;
        if self.trust.is_some() {
            steps.pass(format!("valid for {}", self.endpoint.host));
        }
        steps.begin("login");
        self.log_in(&mut control)?;
        if self.endpoint.tls.as_ref().is_some_and(|tls| tls.implicit) {
            control.demand("PBSZ 0")?;
            control.demand("PROT P")?;
        }
        let session = FtpSession::new(control)?;
        steps.pass(format!("as {}", self.endpoint.username));
        Ok(Box::new(session))
    }
}
