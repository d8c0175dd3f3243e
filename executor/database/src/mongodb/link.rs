//! One connection, which carries commands as OP_MSG. The official driver would bring a second TLS library, in C.

use std::io::{Read, Write};

use bson::{Bson, Document, RawBsonRef, RawDocument, RawDocumentBuf, doc};
use consign_manifest::TableName;

use super::scram;
use crate::error::{Error, Kind, Result};
use crate::session::Login;
use crate::socket::{self, Stream, broken};

const OP_MSG: u32 = 2013;
/// The length of a message's header, its flags, and the kind of its first section.
const HEADER_BYTES: usize = 21;
const MAX_MESSAGE_BYTES: usize = 48_000_000;
/// The version of the protocol that MongoDB 4.4 speaks.
const OLDEST_PROTOCOL: i32 = 9;
pub const DUPLICATE_KEY: i32 = 11_000;

pub struct Link {
    /// `None` once it has broken, since the next reply could be to an earlier command.
    stream: Option<Box<dyn Stream>>,
    pub login: Login,
    pub cipher: Option<String>,
}

pub fn damaged(error: bson::error::Error) -> Error {
    Error::new(Kind::Failed, format!("a document cannot be read or written: {error}"))
}

impl Link {
    /// Connects to the primary. A session that only reads takes a secondary if no primary answers.
    pub fn open(login: &Login) -> Result<Self> {
        let link = &login.link;
        let mut addresses = [vec![format!("{}:{}", link.host, link.port)], link.other_hosts.clone()].concat();
        let (mut failure, mut secondary, mut at) = (None, None, 0);
        while let Some(address) = addresses.get(at) {
            at += 1;
            match login.with_tls(|with_tls| Self::greet(login, address, with_tls)) {
                Ok((own, hello)) if hello.get_bool("ismaster").unwrap_or(false) => return own.logged_in(&hello),
                Ok((own, hello)) => {
                    addresses
                        .extend(hello.get_str("primary").map(String::from).ok().filter(|it| !addresses.contains(it)));
                    secondary = secondary.or(hello.get_bool("secondary").unwrap_or(false).then_some((own, hello)));
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        match secondary.filter(|_| !login.writes) {
            Some((own, hello)) => own.logged_in(&hello),
            None => Err(failure.unwrap_or_else(|| Error::new(Kind::Transient, "the replica set has no primary"))),
        }
    }

    fn greet(login: &Login, address: &str, with_tls: bool) -> Result<(Self, Document)> {
        let socket = socket::connect(address, &login.link).map_err(broken)?;
        let handle = socket.try_clone().map_err(broken)?;
        let (stream, cipher): (Box<dyn Stream>, _) = if with_tls {
            socket::secure(socket, address.rsplit_once(':').map_or(address, |(host, _)| host), &login.link)?
        } else {
            (Box::new(socket), None)
        };
        let mut own = Self { stream: Some(stream), login: login.clone(), cipher };
        let user = format!("{}.{}", own.auth_database(), login.link.username);
        let hello = own.run(
            "admin",
            doc! {"isMaster": 1, "saslSupportedMechs": user, "client": {
            "driver": {"name": "consign", "version": env!("CARGO_PKG_VERSION")}, "os": {"type": std::env::consts::OS}}},
        )?;
        if hello.get_i32("maxWireVersion").unwrap_or(0) < OLDEST_PROTOCOL {
            return Err(Error::new(Kind::Failed, "the server is older than MongoDB 4.4"));
        }
        // A command may take any time.
        handle.set_read_timeout(None).map_err(broken)?;
        Ok((own, hello))
    }

    fn auth_database(&self) -> String {
        self.login.link.auth_database.clone().or(self.login.link.database.clone()).unwrap_or("admin".into())
    }

    fn logged_in(mut self, hello: &Document) -> Result<Self> {
        let (user, database) = (self.login.link.username.clone(), self.auth_database());
        if let Some(password) = self.login.password.clone().filter(|it| !it.is_empty() && !user.is_empty()) {
            let has_sha_256 =
                hello.get_array("saslSupportedMechs").map_or(true, |all| all.contains(&"SCRAM-SHA-256".into()));
            scram::log_in(&user, &password, has_sha_256, |command| self.run(&database, command))?;
        }
        Ok(self)
    }

    /// The database of a collection.
    pub fn database(&self, schema: Option<&str>) -> Result<String> {
        let name = schema.or(self.login.link.database.as_deref());
        name.map(String::from).ok_or_else(|| Error::new(Kind::Invalid, "the data source names no `database`"))
    }

    pub fn run(&mut self, database: &str, command: Document) -> Result<Document> {
        Document::try_from(&*self.call(database, command)?).map_err(damaged)
    }

    /// Runs a command on a collection, which `verb` names.
    pub fn on(&mut self, name: &TableName, verb: &str, arguments: Document) -> Result<Document> {
        let mut command = doc! {verb: &name.name};
        command.extend(arguments);
        self.run(&self.database(name.schema.as_deref())?, command)
    }

    fn call(&mut self, database: &str, mut command: Document) -> Result<RawDocumentBuf> {
        command.extend(doc! {"$db": database});
        if !self.login.writes && !command.contains_key("getMore") {
            command.insert("$readPreference", doc! {"mode": "primaryPreferred"});
        }
        let mut message = vec![0; HEADER_BYTES];
        command.to_writer(&mut message).map_err(damaged)?;
        let length = message.len() as u32;
        message[..4].copy_from_slice(&length.to_le_bytes());
        message[12..16].copy_from_slice(&OP_MSG.to_le_bytes());
        let mut stream = self.stream.take().ok_or_else(|| Error::new(Kind::Transient, "the connection is broken"))?;
        let mut header = [0; HEADER_BYTES];
        stream
            .write_all(&message)
            .and_then(|()| stream.flush())
            .and_then(|()| stream.read_exact(&mut header))
            .map_err(broken)?;
        let length = u32::from_le_bytes([header[0], header[1], header[2], header[3]]) as usize;
        if !(HEADER_BYTES..MAX_MESSAGE_BYTES).contains(&length) || header[12..16] != OP_MSG.to_le_bytes() {
            return Err(Error::new(Kind::Failed, "this is not the port of a MongoDB server"));
        }
        let mut body = vec![0; length - HEADER_BYTES];
        stream.read_exact(&mut body).map_err(broken)?;
        self.stream = Some(stream);
        // The first flag says that a checksum follows.
        body.truncate(body.len().saturating_sub(4 * usize::from(header[16] & 1)));
        let reply = RawDocumentBuf::from_bytes(body).map_err(damaged)?;
        let is_ok = matches!(reply.get("ok"), Ok(Some(RawBsonRef::Double(1.0) | RawBsonRef::Int32(1))));
        match reply.get_document("writeConcernError").ok().or((!is_ok).then_some(&*reply)) {
            Some(failure) => Err(said(&Document::try_from(failure).map_err(damaged)?)),
            None => Ok(reply),
        }
    }

    /// Hands over each document of a command's cursor, until `visit` returns false.
    pub fn each(
        &mut self,
        database: &str,
        command: Document,
        visit: &mut dyn FnMut(&RawDocument) -> Result<bool>,
    ) -> Result<()> {
        let (mut reply, mut batch) = (self.call(database, command)?, "firstBatch");
        loop {
            let cursor = reply.get_document("cursor").map_err(damaged)?;
            for document in cursor.get_array(batch).map_err(damaged)? {
                if let RawBsonRef::Document(document) = document.map_err(damaged)?
                    && !visit(document)?
                {
                    return Ok(());
                }
            }
            let (id, namespace) = (cursor.get_i64("id").map_err(damaged)?, cursor.get_str("ns").map_err(damaged)?);
            if id == 0 {
                return Ok(());
            }
            let collection = namespace.split_once('.').map_or(namespace, |(_, name)| name).to_owned();
            (reply, batch) = (
                self.call(database, doc! {"getMore": id, "collection": collection, "batchSize": 10_000})?,
                "nextBatch",
            );
        }
    }

    /// All the documents of a command on a collection.
    pub fn all(&mut self, name: &TableName, verb: &str, arguments: Document) -> Result<Vec<Document>> {
        let mut command =
            doc! {verb: if verb == "listCollections" { Bson::Int32(1) } else { name.name.as_str().into() }};
        command.extend(arguments);
        let mut found = Vec::new();
        self.each(&self.database(name.schema.as_deref())?, command, &mut |document| {
            found.push(document.try_into().map_err(damaged)?);
            Ok(true)
        })?;
        Ok(found)
    }
}

/// The error of a command, or of one of its writes.
pub fn said(failure: &Document) -> Error {
    let code = failure.get_i32("code").unwrap_or(0);
    let kind = match code {
        13 | 18 => Kind::Denied,
        26 => Kind::NoTable,
        2 | 9 | 14 | 73 | 168 => Kind::Invalid,
        121 | DUPLICATE_KEY => Kind::Rejected,
        6 | 7 | 43 | 64 | 89 | 91 | 134 | 175 | 189 | 237 | 262 | 9001 | 10_107 | 11_600..=11_602 | 13_435 | 13_436 => {
            Kind::Transient
        }
        _ => Kind::Failed,
    };
    Error { code: code as u16, ..Error::new(kind, failure.get_str("errmsg").unwrap_or("the server gave no reason")) }
}
