//! HDFS, through `hdfs-native`. A name service fails over inside the library.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

use bytes::{Buf, Bytes};
use chrono::DateTime;
use consign_manifest::{HdfsEndpoint, Kerberos, Pin};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};

use super::runtime::runtime;
use super::{Backend, Session, socket};
use crate::capabilities::{Capabilities, NameLimit};
use crate::entry::Entry;
use crate::fault::{Class, Fault, Outcome};
use crate::path;
use crate::steps::Steps;

/// The exceptions of a NameNode that is not ready yet, or not the active one.
const TRANSIENT: [&str; 4] =
    ["StandbyException", "RetriableException", "SafeModeException", "NotReplicatedYetException"];

pub(super) struct Cluster {
    endpoint: HdfsEndpoint,
    timeout: Duration,
    /// The client that has logged in with Kerberos. Later sessions share it, since the ticket may have expired by then.
    logged_in: Mutex<Option<Client>>,
}

struct HdfsSession {
    client: Client,
    options: WriteOptions,
    umask: u32,
    timeout: Duration,
    body: Option<BoxStream<'static, hdfs_native::Result<Bytes>>>,
    unread: Bytes,
    writer: Option<FileWriter>,
}

impl Cluster {
    pub fn new(endpoint: &HdfsEndpoint, timeout: Duration) -> Self {
        Self { endpoint: endpoint.clone(), timeout, logged_in: Mutex::default() }
    }

    fn builder(&self, uses_kerberos: bool) -> Outcome<ClientBuilder> {
        let mut settings = self.endpoint.config.clone();
        // Each NameNode is tried once. Further rounds follow the link's retry policy.
        let name_nodes = settings.keys().filter(|key| key.starts_with("dfs.namenode.rpc-address.")).count();
        settings.insert("dfs.client.failover.max.attempts".into(), name_nodes.saturating_sub(1).to_string());
        if uses_kerberos {
            settings.insert("hadoop.security.authentication".into(), "kerberos".into());
        }
        let builder =
            ClientBuilder::new().with_url(&self.endpoint.url).with_config(settings).with_config_dir("/dev/null");
        Ok(builder.with_io_runtime(runtime()?.handle().clone()))
    }

    fn greet(&self, client: Client) -> Outcome<Client> {
        wait(self.timeout, client.get_file_info("/")).map(|_| client)
    }

    fn simple_client(&self) -> Outcome<Client> {
        let client = self.builder(false)?.with_user(&self.endpoint.user).build().map_err(Fault::refused)?;
        match self.greet(client) {
            // A NameNode that wants Kerberos hangs up, and the library drops its reason.
            Err(fault) if fault.reason.contains("listener disconnected") && self.wants_kerberos()? => {
                Err(Fault::refused(
                    "the cluster asks for a Kerberos login, and the job has none. Set `haveKerberos`, or `kerberos` in the data source",
                ))
            }
            outcome => outcome,
        }
    }

    /// Starts a login that has no ticket, which gets as far as looking for one only if the server offers Kerberos.
    fn wants_kerberos(&self) -> Outcome<bool> {
        let builder = self.builder(true)?.with_kerberos_principal("nobody@NOWHERE").with_kerberos_cache("MEMORY:empty");
        let outcome = self.greet(builder.build().map_err(Fault::refused)?);
        Ok(outcome.is_err_and(|fault| fault.reason.contains("Kerberos")))
    }

    fn kerberos_client(&self, Kerberos { principal, keytab }: &Kerberos) -> Outcome<Client> {
        let mut logged_in = self.logged_in.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(Ok(client)) = logged_in.clone().map(|client| self.greet(client)) {
            return Ok(client);
        }
        // A user's name would mean acting for that user as a proxy.
        let mut builder = self.builder(true)?;
        if let Some(principal) = principal {
            builder = builder.with_kerberos_principal(principal);
        }
        if let Some(keytab) = keytab {
            std::fs::File::open(keytab)
                .map_err(|error| Fault::refused(format!("the Kerberos keytab {keytab} cannot be read: {error}")))?;
            builder = builder.with_kerberos_keytab(keytab);
        }
        Ok(logged_in.insert(self.greet(builder.build().map_err(Fault::refused)?)?).clone())
    }
}

impl Backend for Cluster {
    fn server(&self) -> String {
        self.endpoint.url.clone()
    }

    fn credentials(&self) -> Vec<&str> {
        Vec::new()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            longest_name: NameLimit::Bytes(255),
            reads_ranges: true,
            knows_open_files: true,
            ..Capabilities::FILE_SERVER
        }
    }

    fn connect(&self, steps: &mut Steps) -> Outcome<Box<dyn Session>> {
        let HdfsEndpoint { url, user, config, kerberos } = &self.endpoint;
        steps.begin("connect");
        let (client, user) = match kerberos {
            Some(login) => {
                (self.kerberos_client(login)?, login.principal.as_deref().unwrap_or("the ticket cache's principal"))
            }
            None => (self.simple_client()?, user.as_str()),
        };
        let umask = config
            .get("fs.permissions.umask-mode")
            .and_then(|digits| u32::from_str_radix(digits, 8).ok())
            .unwrap_or(0o022);
        let options = WriteOptions {
            overwrite: true,
            create_parent: false,
            replication: config.get("dfs.replication").and_then(|count| count.parse().ok()),
            block_size: config.get("dfs.blocksize").and_then(|bytes| bytes.parse().ok()),
            permission: 0o666 & !umask,
        };
        let timeout = self.timeout;
        let session = HdfsSession { client, options, umask, timeout, body: None, unread: Bytes::new(), writer: None };
        steps.pass(format!("{url}, as {user}"));
        Ok(Box::new(session))
    }
}

fn wait<T>(timeout: Duration, call: impl Future<Output = hdfs_native::Result<T>>) -> Outcome<T> {
    let outcome = runtime()?.block_on(async { tokio::time::timeout(timeout, call).await });
    outcome.map_err(|_| socket::timed_out(timeout))?.map_err(classify)
}

/// Pauses after each step of closing a file. Otherwise the library asks the NameNode to complete it just before the
/// DataNode has reported its last block, and then sleeps for half a second.
async fn unhurried<T>(closing: impl Future<Output = T>) -> T {
    let mut closing = pin!(closing);
    loop {
        let mut has_waited = false;
        let step = poll_fn(|context| match std::mem::replace(&mut has_waited, true) {
            false => closing.as_mut().poll(context).map(Some),
            true => Poll::Ready(None),
        });
        match step.await {
            Some(outcome) => return outcome,
            None => tokio::time::sleep(Duration::from_millis(5)).await,
        }
    }
}

fn classify(error: HdfsError) -> Fault {
    let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
    match error {
        HdfsError::FileNotFound(_) => Fault::missing("there is no such file"),
        HdfsError::GSSAPIError(_, _, message) | HdfsError::SASLError(message) => {
            let problem = format!("the Kerberos login failed: {}", first_line(&message));
            if message.contains("Cannot contact any KDC") {
                Fault::dropped(problem)
            } else {
                Fault::refused(problem + ". Check the principal and its keytab, or run `kinit`")
            }
        }
        HdfsError::OperationFailed(message) if message.contains("libgssapi") => {
            Fault::refused("Kerberos needs libgssapi_krb5.so.2. Install libgssapi-krb5-2 or krb5-libs")
        }
        HdfsError::AlreadyExists(message) => Fault::refused(first_line(&message)),
        HdfsError::RPCError(exception, message) | HdfsError::FatalRPCError(exception, message) => {
            let name = exception.rsplit('.').next().unwrap_or_default();
            let class = match name {
                "FileNotFoundException" | "ParentNotDirectoryException" => Class::Missing,
                // Hadoop 2 says this of a path that leads through a file.
                "AccessControlException" if message.contains("not a directory") => Class::Missing,
                _ if TRANSIENT.contains(&name) => Class::Dropped,
                _ => Class::Refused,
            };
            Fault::new(class, format!("{name}: {}", first_line(&message)))
        }
        HdfsError::IOError(_)
        | HdfsError::DataTransferError(_)
        | HdfsError::ChecksumError
        | HdfsError::OperationFailed(_)
        | HdfsError::InternalError(_) => Fault::dropped(error),
        error => Fault::refused(error),
    }
}

fn entry(status: &FileStatus) -> Entry {
    let name = path::file_name(&status.path);
    let modified = DateTime::from_timestamp_millis(status.modification_time as i64);
    let pin = Pin { size: status.length as u64, modified, etag: None };
    if status.isdir { Entry { pin, ..Entry::folder(name) } } else { Entry::file(name, pin) }
}

fn unless_missing<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    outcome.map(Some).or_else(|fault| if fault.is_missing() { Ok(None) } else { Err(fault) })
}

impl Session for HdfsSession {
    fn list(&mut self, folder: &str) -> Outcome<Option<Vec<Entry>>> {
        let listing = self.client.list_status_iter(folder, false);
        let mut entries = Vec::new();
        loop {
            match unless_missing(wait(self.timeout, async { listing.next().await.transpose() }))? {
                Some(None) => return Ok(Some(entries)),
                Some(Some(status)) if status.path != folder.trim_end_matches('/') => entries.push(entry(&status)),
                // A file lists as itself.
                _ => return Ok(None),
            }
        }
    }

    fn stat(&mut self, path: &str) -> Outcome<Option<Entry>> {
        Ok(unless_missing(wait(self.timeout, self.client.get_file_info(path)))?.as_ref().map(entry))
    }

    /// The library hides that a file is under construction. But the NameNode charges such a file's last block to the
    /// quota in full, and that of a closed file only as far as it is filled.
    fn is_open(&mut self, path: &str) -> Outcome<bool> {
        let Some(status) = unless_missing(wait(self.timeout, self.client.get_file_info(path)))? else {
            return Ok(false);
        };
        let Some(summary) = unless_missing(wait(self.timeout, self.client.get_content_summary(path)))? else {
            return Ok(false);
        };
        let charged = summary.space_consumed / u64::from(status.replication.unwrap_or(1).max(1));
        let block = status.blocksize.unwrap_or(0);
        Ok(charged > summary.length && charged <= summary.length + block && charged.is_multiple_of(block))
    }

    fn start_read(&mut self, path: &str, offset: u64, length: Option<u64>) -> Outcome<()> {
        let file = wait(self.timeout, self.client.read(path))?;
        let start = (offset as usize).min(file.file_length());
        let length = length.map_or(usize::MAX, |length| length as usize).min(file.file_length() - start);
        let _runtime = runtime()?.enter();
        self.body = Some(file.read_range_stream(start, length).boxed());
        self.unread = Bytes::new();
        Ok(())
    }

    fn read(&mut self, buffer: &mut [u8]) -> Outcome<usize> {
        while self.unread.is_empty() {
            let body = self.body.as_mut().ok_or_else(Fault::no_transfer)?;
            let Some(bytes) = wait(self.timeout, body.try_next())? else { return Ok(0) };
            self.unread = bytes;
        }
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }

    fn start_write(&mut self, path: &str) -> Outcome<()> {
        self.writer = Some(wait(self.timeout, self.client.create(path, &self.options))?);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Outcome<()> {
        let writer = self.writer.as_mut().ok_or_else(Fault::no_transfer)?;
        wait(self.timeout, writer.write_bytes(Bytes::copy_from_slice(bytes))).map(drop)
    }

    fn finish_write(&mut self) -> Outcome<()> {
        wait(self.timeout, unhurried(self.writer.take().ok_or_else(Fault::no_transfer)?.close()))
    }

    fn reset(&mut self) -> bool {
        self.body = None;
        self.writer = None;
        true
    }

    fn rename(&mut self, from: &str, to: &str) -> Outcome<()> {
        if from == to {
            return self.stat(from)?.map(drop).ok_or_else(|| Fault::missing("there is no such file"));
        }
        wait(self.timeout, self.client.rename(from, to, true))
    }

    fn remove(&mut self, path: &str) -> Outcome<()> {
        wait(self.timeout, self.client.delete(path, false)).map(drop)
    }

    fn create_folder(&mut self, folder: &str) -> Outcome<()> {
        wait(self.timeout, self.client.mkdirs(folder, 0o777 & !self.umask, true))
    }

    fn remove_folder(&mut self, folder: &str) -> Outcome<()> {
        self.remove(folder)
    }
}
