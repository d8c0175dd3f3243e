//! FTPS: which certificates are trusted, and which version of TLS is spoken.

use std::net::TcpStream;
use std::sync::Arc;

use consign_manifest::Tls;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, version};
use suppaftp::{FtpError, FtpResult, RustlsConnector, RustlsFtpStream};

use crate::backend::crypto_provider;
use crate::error::{Error, Kind, Result};
use crate::fault::Fault;

const NO_COMMON_VERSION: &str = "the server and Consign have no version of TLS in common";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    /// TLS 1.2. Servers demand that each data connection resume the session, and under 1.3 uploads run out of tickets.
    Preferred,
    /// TLS 1.3, for servers that speak nothing else.
    Newest,
}

pub(super) struct Trust(Arc<Verifier>);

#[derive(Debug)]
struct Verifier {
    standard: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl Trust {
    pub fn new(tls: &Tls) -> Result<Self> {
        let origin = tls.ca_file.as_ref().map_or("the system's certificates".into(), |file| format!("caFile {file}"));
        let unusable =
            |error: &dyn std::error::Error| Error::new(Kind::Invalid, format!("cannot use {origin}: {error}"));
        let trusted = match &tls.ca_file {
            Some(file) => CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|e| unusable(&e))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let standard = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider().into()).build();
        Ok(Self(Arc::new(Verifier { standard: standard.map_err(|error| unusable(&error))?, trusted })))
    }

    pub fn secure(
        &self,
        socket: TcpStream,
        host: &str,
        implicit: bool,
        version: Version,
    ) -> FtpResult<RustlsFtpStream> {
        let version = if version == Version::Preferred { &version::TLS12 } else { &version::TLS13 };
        // A configuration holds the sessions to resume, so each control connection needs its own.
        let config = ClientConfig::builder_with_provider(crypto_provider().into())
            .with_protocol_versions(&[version])
            .map_err(|error| FtpError::SecureError(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(self.0.clone())
            .with_no_client_auth();
        let (connector, host) = (RustlsConnector::from(Arc::new(config)), host.trim_matches(['[', ']']));
        if implicit {
            RustlsFtpStream::connect_secure_implicit_with_stream(socket, connector, host)
        } else {
            RustlsFtpStream::connect_with_stream(socket)?.into_secure(connector, host)
        }
    }
}

pub(super) fn fault(error: &rustls::Error) -> Fault {
    use rustls::AlertDescription::{HandshakeFailure, ProtocolVersion};
    match error {
        rustls::Error::InvalidCertificate(problem) => Fault::refused(format!(
            "the server's certificate is not trusted: {problem}; check the host name, and name its issuer in caFile"
        )),
        rustls::Error::AlertReceived(ProtocolVersion | HandshakeFailure) | rustls::Error::PeerIncompatible(_) => {
            Fault::refused(format!("{NO_COMMON_VERSION}, or no cipher: {error}"))
        }
        rustls::Error::InvalidMessage(_) => {
            Fault::dropped(format!("TLS failed: {error}; check `implicit` and the port"))
        }
        _ => Fault::dropped(format!("TLS failed: {error}")),
    }
}

pub(super) fn wants_other_version(fault: &Fault) -> bool {
    fault.reason.starts_with(NO_COMMON_VERSION)
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    /// Also takes a trusted certificate that the server presents as its own. OpenSSL marks a self-signed one as an
    /// authority, which the standard check objects to once it has found the dates in order.
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        match self.standard.verify_server_cert(own, chain, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(problem)))
                if matches!(problem.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
            {
                if !self.trusted.contains(own) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.standard.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.standard.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}
