//! The connection of an engine whose protocol Consign speaks itself.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use consign_manifest::DatabaseLink;
use rustls::{ClientConnection, StreamOwned};
use socket2::{SockRef, TcpKeepalive};

use crate::error::{Error, Kind, Result};

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// Connects. Reads time out until the caller, once it has logged in, lifts the socket's limit.
pub fn connect(address: impl ToSocketAddrs, link: &DatabaseLink) -> io::Result<TcpStream> {
    let timeout = Duration::from_millis(link.timeout_millis);
    let mut socket = Err(io::ErrorKind::NotFound.into());
    for address in address.to_socket_addrs()? {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = socket?;
    let keepalive = TcpKeepalive::new().with_time(timeout.clamp(Duration::from_secs(1), Duration::from_secs(3600)));
    SockRef::from(&socket).set_tcp_keepalive(&keepalive.with_interval(Duration::from_secs(10)).with_retries(3))?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    Ok(socket)
}

/// Starts TLS. Returns the stream and its cipher.
pub fn secure(mut socket: TcpStream, host: &str, link: &DatabaseLink) -> Result<(Box<dyn Stream>, Option<String>)> {
    let refused = |error: &dyn std::fmt::Display| Error::new(Kind::Tls, format!("TLS failed: {error}"));
    let settings = Arc::new(consign_storage::tls_client(link.tls, link.ca_file.as_deref())?);
    let name = host.trim_matches(['[', ']']).to_owned().try_into().map_err(|error| refused(&error))?;
    let mut tls = ClientConnection::new(settings, name).map_err(|error| refused(&error))?;
    tls.complete_io(&mut socket).map_err(|error| refused(&error))?;
    let cipher = tls.negotiated_cipher_suite().map(|suite| format!("{:?}", suite.suite()));
    Ok((Box::new(StreamOwned::new(tls, socket)), cipher))
}

pub fn broken(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::new(Kind::Transient, "the server closed the connection"),
        io::ErrorKind::WouldBlock => Error::new(Kind::Transient, "the server did not answer within `timeoutSeconds`"),
        _ => Error::new(Kind::Transient, error),
    }
}
