//! The greeting, TLS and the password.

use std::collections::HashMap;

use mysql_common::constants::CapabilityFlags as Flags;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;

use super::packets::{Packets, damaged};
use crate::error::{Error, Kind, Result};
use crate::session::Login;
use crate::socket::{self, broken};

/// The protocol's own limit. The server sends rows of any size, whatever it takes.
const LARGEST_ROW: u32 = 1 << 30;
const UTF8MB4: u8 = 45;

const WANTED: Flags = Flags::CLIENT_PROTOCOL_41
    .union(Flags::CLIENT_SECURE_CONNECTION)
    .union(Flags::CLIENT_LONG_PASSWORD)
    .union(Flags::CLIENT_LONG_FLAG)
    .union(Flags::CLIENT_TRANSACTIONS)
    .union(Flags::CLIENT_LOCAL_FILES)
    .union(Flags::CLIENT_MULTI_STATEMENTS)
    .union(Flags::CLIENT_MULTI_RESULTS)
    .union(Flags::CLIENT_PS_MULTI_RESULTS)
    .union(Flags::CLIENT_PLUGIN_AUTH);

/// Logs in. Returns the connection, and the number that the greeting has given it.
pub fn log_in(Login { link, password, .. }: &Login, with_tls: bool) -> Result<(Packets, u32)> {
    let socket = socket::connect((link.host.trim_matches(['[', ']']), link.port), link).map_err(broken)?;
    let mut packets = Packets::new(Box::new(socket.try_clone().map_err(broken)?));
    let greeting = packets.receive()?.to_vec();
    let greeting: HandshakePacket = ParseBuf(&greeting).parse(()).map_err(|_| damaged())?;
    let database = link.database.as_deref().filter(|name| !name.is_empty());
    let mut flags = greeting.capabilities() & WANTED;
    flags.set(Flags::CLIENT_CONNECT_WITH_DB, database.is_some());
    flags.set(Flags::CLIENT_SSL, with_tls);
    flags |= greeting.capabilities() & Flags::CLIENT_CONNECT_ATTRS;
    if greeting.protocol_version() != 10 || !flags.contains(Flags::CLIENT_PROTOCOL_41) {
        return Err(damaged());
    }
    if with_tls {
        if !greeting.capabilities().contains(Flags::CLIENT_SSL) {
            return Err(Error::new(Kind::Tls, "the server does not offer TLS"));
        }
        packets.send(&serialized(&SslRequest::new(flags, LARGEST_ROW, UTF8MB4)))?;
        let sequence = packets.sequence;
        packets = Packets::new(socket::secure(socket.try_clone().map_err(broken)?, &link.host, link)?.0);
        packets.sequence = sequence;
    }

    let plugin = greeting.auth_plugin().filter(|plugin| *plugin == AuthPlugin::CachingSha2Password);
    let plugin = plugin.unwrap_or(AuthPlugin::MysqlNativePassword);
    let password = password.as_deref().unwrap_or_default();
    let attributes = HashMap::from([("program_name".into(), "consign".into())]);
    packets.send(&serialized(&HandshakeResponse::new(
        Some(proof(&plugin, password, &greeting.nonce())),
        // The version only chooses between utf8mb4 and the older utf8.
        (5, 5, 3),
        Some(link.username.as_bytes()),
        database.map(str::as_bytes),
        Some(plugin),
        flags,
        flags.contains(Flags::CLIENT_CONNECT_ATTRS).then_some(attributes),
        LARGEST_ROW,
    )))?;
    authenticate(&mut packets, password, greeting.nonce(), with_tls)?;
    // A statement may take any time.
    socket.set_read_timeout(None).map_err(broken)?;
    Ok((packets, greeting.connection_id()))
}

/// Answers the server until it accepts or refuses the user.
fn authenticate(packets: &mut Packets, password: &str, mut nonce: Vec<u8>, has_tls: bool) -> Result<()> {
    // The longest exchange has a change of plugin, a request for the password, and the verdict.
    for _ in 0..3 {
        match packets.receive()? {
            [0x00, ..] => return Ok(()),
            // The server has the password in its cache, and its verdict follows.
            [0x01, 0x03] => {}
            [0x01, 0x04] if has_tls => packets.send(&[password.as_bytes(), b"\0"].concat())?,
            [0x01, 0x04] => send_encrypted(packets, password, &nonce)?,
            [0xfe, request @ ..] => {
                let mut parts = request.splitn(2, |&byte| byte == 0);
                let plugin = AuthPlugin::from_bytes(parts.next().unwrap_or_default());
                let length = match plugin {
                    AuthPlugin::CachingSha2Password | AuthPlugin::MysqlNativePassword => 20,
                    AuthPlugin::Ed25519 => 32,
                    _ if request.is_empty() => return Err(unknown_plugin(b"mysql_old_password")),
                    _ => return Err(unknown_plugin(plugin.as_bytes())),
                };
                nonce = parts.next().and_then(|rest| rest.get(..length)).ok_or_else(damaged)?.into();
                let proof = proof(&plugin, password, &nonce);
                packets.send(&proof)?;
            }
            _ => break,
        }
    }
    Err(damaged())
}

fn proof(plugin: &AuthPlugin, password: &str, nonce: &[u8]) -> Vec<u8> {
    plugin.gen_data(Some(password), nonce).map(|proof| proof.to_vec()).unwrap_or_default()
}

/// Sends the password under the server's RSA key, as `caching_sha2_password` asks where there is no TLS.
fn send_encrypted(packets: &mut Packets, password: &str, nonce: &[u8]) -> Result<()> {
    /// What a key of 2,048 bits can encrypt.
    const MOST_BYTES: usize = 213;
    if password.len() > MOST_BYTES {
        return Err(Error::new(Kind::Invalid, format!("a password of over {MOST_BYTES} bytes needs TLS")));
    }
    packets.send(&[0x02])?;
    let key = packets.receive()?[1..].to_vec();
    // The library would panic on anything but such a key.
    if !SubjectPublicKeyInfoDer::from_pem_slice(&key).is_ok_and(|key| key.len() > 256) {
        return Err(Error::new(
            Kind::Failed,
            "the server has no RSA key of 2,048 bits to send the password with. Use TLS",
        ));
    }
    let mixed: Vec<_> = password.bytes().chain([0]).zip(nonce.iter().cycle()).map(|(byte, salt)| byte ^ salt).collect();
    packets.send(&mysql_common::crypto::encrypt(&mixed, &key))
}

fn unknown_plugin(name: &[u8]) -> Error {
    let name = String::from_utf8_lossy(name);
    let problem =
        format!("Consign cannot use {name}. Give the user caching_sha2_password, mysql_native_password or ed25519");
    Error::new(Kind::Invalid, problem)
}

fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut payload = Vec::new();
    packet.serialize(&mut payload);
    payload
}
