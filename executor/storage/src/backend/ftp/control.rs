//! The control connection: commands, replies, and opening and closing data connections.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use suppaftp::{DataStream, Encoding, FtpError, FtpResult, Mode, RustlsFtpStream, Status, TlsStream, TransferStream};

use super::names::Names;
use super::reply::{self, Reply};
use crate::backend::socket::{self, BRIEFLY};
use crate::dialogue::say;
use crate::fault::{Fault, Outcome};

/// The library does not export the type of its TLS stream.
trait HasTls {
    type Tls;
}

impl<T: TlsStream> HasTls for suppaftp::ImplFtpStream<T> {
    type Tls = T;
}

type Tls = <RustlsFtpStream as HasTls>::Tls;

pub(super) struct Control {
    stream: RustlsFtpStream,
    data: Option<TransferStream<Tls>>,
    pub names: Names,
    timeout: Duration,
    /// Set while EPSV is in use and has not yet led to a connection.
    epsv_unproven: Arc<AtomicBool>,
}

impl Control {
    pub fn new(stream: RustlsFtpStream, names: Names, active: bool, timeout: Duration) -> Self {
        say(format_args!("< {}", Reply::new(stream.get_welcome_msg().unwrap_or_default())));
        let epsv_unproven = Arc::new(AtomicBool::new(!active));
        let unproven = epsv_unproven.clone();
        let mut stream = stream.passive_stream_builder(move |address| {
            say(format_args!("data connection to {address}"));
            let socket = socket::dial(address, timeout).map_err(FtpError::ConnectionError)?;
            unproven.store(false, Ordering::Relaxed);
            Ok(socket)
        });
        stream.set_encoding(names);
        // The address in a PASV reply is often a private one, and is never to be trusted.
        stream.set_passive_nat_workaround(true);
        stream.set_mode(Mode::ExtendedPassive);
        let stream = if active { stream.active_mode(timeout) } else { stream };
        Self { stream, data: None, names, timeout, epsv_unproven }
    }

    /// Any reply but 421, with which the server hangs up.
    pub fn ask(&mut self, command: &str) -> Outcome<Reply> {
        let reply = self.exchange(command)?;
        heard(reply)
    }

    /// As `ask`, where the reply might echo the secret.
    pub fn ask_secretly(&mut self, verb: &str, secret: &str) -> Outcome<Reply> {
        let mut reply = self.exchange(&format!("{verb} {secret}"))?;
        if !secret.is_empty() && reply.value().contains(secret) {
            reply.text = format!("{} {}", reply.code, reply.value().replace(secret, "***"));
        }
        heard(reply)
    }

    pub fn demand(&mut self, command: &str) -> Outcome<()> {
        let reply = self.ask(command)?;
        if reply.is_success() { Ok(()) } else { Err(reply.into_fault()) }
    }

    fn exchange(&mut self, command: &str) -> Outcome<Reply> {
        one_line(command)?;
        // With no code expected, every reply comes back as an error that holds its whole text.
        let response = self.stream.custom_command(command, &[]);
        Ok(self.refusal(response)?.err().unwrap_or_else(|| Reply::new("")))
    }

    /// Sets a reply that the library did not expect apart from a broken link.
    fn refusal<T>(&self, result: FtpResult<T>) -> Outcome<Result<T, Reply>> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(FtpError::UnexpectedResponse(response)) => Ok(Err(Reply::new(&self.names.decode(&response.body)))),
            Err(error) => Err(reply::fault(error, self.timeout)),
        }
    }

    /// Opens a data connection for `command`, from `offset` on. Returns the reply if the server refuses.
    pub fn open_data(&mut self, command: &str, offset: usize) -> Outcome<Option<Reply>> {
        one_line(command)?;
        let resumed = self.stream.resume_transfer(offset);
        let opening = [Status::AboutToSend, Status::AlreadyOpen];
        let opened = resumed.and_then(|()| self.stream.custom_data_command(command, &opening));
        if opened.is_err() && self.epsv_unproven.swap(false, Ordering::Relaxed) {
            self.stream.set_mode(Mode::Passive);
            return self.open_data(command, offset);
        }
        match self.refusal(opened)? {
            Ok((response, data)) => {
                say(format_args!("< {}", Reply::new(&self.names.decode(&response.body))));
                let prepared = socket::prepare(self.data.insert(data).get_ref().get_ref(), self.timeout);
                prepared.map(|()| None).map_err(|error| reply::link_fault(&error, self.timeout))
            }
            Err(reply) => heard(reply).map(Some),
        }
    }

    pub fn read_data(&mut self, buffer: &mut [u8]) -> Outcome<usize> {
        match self.data.as_mut().ok_or_else(Fault::no_transfer)?.read(buffer) {
            Ok(count) => Ok(count),
            Err(error) if error.kind() == ErrorKind::Interrupted => self.read_data(buffer),
            // Many servers close without ending TLS. The final reply says whether all was sent.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
            Err(error) => Err(self.explain(&error)),
        }
    }

    pub fn write_data(&mut self, bytes: &[u8]) -> Outcome<()> {
        let data = self.data.as_mut().ok_or_else(Fault::no_transfer)?;
        data.write_all(bytes).map_err(|error| self.explain(&error))
    }

    /// Closing a socket that has unread TLS records would reset it, and the server could lose the end of the file.
    pub fn finish_upload(&mut self) -> Outcome<()> {
        let data = self.data.as_mut().ok_or_else(Fault::no_transfer)?.get_mut();
        if let DataStream::Ssl(_) = data {
            if let Err(error) = data.flush().and_then(|()| close_our_side(data)) {
                return Err(self.explain(&error));
            }
            // However the server ends its side, its final reply is what counts.
            io::copy(data, &mut io::sink()).ok();
        }
        self.finish_data()
    }

    /// Closes the data connection and checks the final reply.
    pub fn finish_data(&mut self) -> Outcome<()> {
        let finished = self.data.take().ok_or_else(Fault::no_transfer)?.finish();
        match self.refusal(finished)? {
            Ok(()) => {
                say("< 226");
                Ok(())
            }
            Err(reply) => Err(heard(reply)?.into_fault()),
        }
    }

    /// As `finish_data` after a download, but with the text of the final reply, which the library would discard.
    ///
    /// Each NOOP reads one reply and leaves one owed, so the library's own last read takes that of a NOOP.
    pub fn finish_data_verbatim(&mut self) -> Outcome<Reply> {
        let data = self.data.as_mut().ok_or_else(Fault::no_transfer)?.get_mut();
        // The server may hold its reply until this side has closed. If it is gone already, the reply says why.
        close_our_side(data).ok();
        let started = Instant::now();
        let last = loop {
            let reply = self.ask("NOOP")?;
            if reply.code != 200 && !reply.is_unsupported() {
                break reply;
            } else if started.elapsed() > self.timeout {
                return Err(socket::silence(self.timeout));
            }
            std::thread::sleep(started.elapsed().min(BRIEFLY));
        };
        let noop = self.data.take().ok_or_else(Fault::no_transfer)?.finish();
        self.refusal(noop).map(|_| last)
    }

    /// The server's reason for a broken data connection, such as a full disk, is on the control connection.
    fn explain(&mut self, error: &io::Error) -> Fault {
        let broken = Fault::dropped(reply::link_fault(error, self.timeout));
        match self.abandon_data() {
            Some(Ok(Err(reply))) if !socket::is_timeout(error) => heard(reply).map_or(broken, Reply::into_fault),
            _ => broken,
        }
    }

    fn abandon_data(&mut self) -> Option<Outcome<Result<(), Reply>>> {
        let data = self.data.take()?;
        data.get_ref().get_ref().shutdown(Shutdown::Both).ok();
        self.wait_at_most(BRIEFLY);
        let finished = data.finish();
        self.wait_at_most(self.timeout);
        Some(self.refusal(finished))
    }

    /// Ends any transfer, and tells whether commands and replies are still in step.
    pub fn settle(&mut self) -> bool {
        self.abandon_data().is_none_or(|ended| ended.is_ok() && self.ask_briefly("NOOP") == Some(200))
    }

    pub fn ask_briefly(&mut self, command: &str) -> Option<u16> {
        self.wait_at_most(BRIEFLY);
        let reply = self.ask(command);
        self.wait_at_most(self.timeout);
        reply.ok().map(|reply| reply.code)
    }

    fn wait_at_most(&self, timeout: Duration) {
        // This fails only on a dead socket, which the next command reports.
        self.stream.get_ref().set_read_timeout(Some(timeout)).ok();
    }
}

impl Drop for Control {
    /// Left alone, an open transfer would wait for its final reply.
    fn drop(&mut self) {
        if self.data.is_some() {
            self.stream.get_ref().shutdown(Shutdown::Both).ok();
            self.abandon_data();
        }
    }
}

fn close_our_side(data: &mut DataStream<Tls>) -> io::Result<()> {
    if let DataStream::Ssl(tls) = data {
        tls.mut_ref().conn.send_close_notify();
        tls.mut_ref().flush()?;
    }
    data.get_ref().shutdown(Shutdown::Write)
}

fn heard(reply: Reply) -> Outcome<Reply> {
    say(format_args!("< {reply}"));
    if reply.code == 421 { Err(Fault::dropped(reply)) } else { Ok(reply) }
}

fn one_line(command: &str) -> Outcome<()> {
    match command.contains(['\r', '\n', '\0']) {
        true => Err(Fault::refused("FTP cannot carry a name with a line break or a NUL")),
        false => Ok(()),
    }
}
