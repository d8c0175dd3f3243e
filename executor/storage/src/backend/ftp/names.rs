//! The encoding of file names on the wire.

use std::io;

use encoding_rs::{Encoding, UTF_8};

use crate::dialogue::say;
use crate::error::{Error, Kind, Result};
use crate::fault::{Fault, Outcome};

#[derive(Clone, Copy, Debug)]
pub(super) struct Names(&'static Encoding);

impl Names {
    pub fn new(label: &str) -> Result<Self> {
        let encoding = Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_ascii_compatible());
        let unknown = || Error::new(Kind::Invalid, format!("nameEncoding \"{label}\" is no encoding for FTP names"));
        encoding.map(Self).ok_or_else(unknown)
    }

    pub fn is_utf8(self) -> bool {
        self.0 == UTF_8
    }

    /// A line of a listing. A name that is not decoded exactly could not be fetched.
    pub fn decode_line(self, line: &[u8]) -> Outcome<String> {
        self.0.decode_without_bom_handling_and_without_replacement(line).map(Into::into).ok_or_else(|| {
            Fault::refused(format!(
                "a name is not {}; set nameEncoding on the data source to the server's, such as GBK: {}",
                self.0.name(),
                line.escape_ascii()
            ))
        })
    }
}

impl suppaftp::Encoding for Names {
    fn decode(&self, bytes: &[u8]) -> String {
        self.0.decode_without_bom_handling(bytes).0.into()
    }

    /// Every command passes through here, those that the library sends by itself too.
    fn encode(&self, command: &str) -> io::Result<Vec<u8>> {
        say(format_args!("> {}", if command.starts_with("PASS ") { "PASS ***" } else { command.trim_end() }));
        match self.0.encode(command) {
            (bytes, _, false) => Ok(bytes.into()),
            _ => {
                let problem = format!("it has a character that the nameEncoding {} lacks", self.0.name());
                Err(io::Error::new(io::ErrorKind::InvalidInput, problem))
            }
        }
    }
}
