//! Packets: three bytes of length, a sequence number, and the payload.

use std::io::{self, BufRead, BufReader, Read, Write};

use crate::error::{Error, Kind, Result};
use crate::mysql::errors;
use crate::socket::{Stream, broken};

/// A packet of this size is continued by the next.
const FULL_BYTES: usize = 0xff_ffff;
const BUFFER_BYTES: usize = 128 << 10;
const ERROR: u8 = 0xff;

pub struct Packets {
    /// `None` once it has broken or been given up, since the next reply could be to an earlier command.
    stream: Option<BufReader<Box<dyn Stream>>>,
    /// The payload that was read last, unless it lay whole in the stream's buffer.
    incoming: Vec<u8>,
    /// Otherwise its packet is still at the start of that buffer, and has this size.
    buffered_bytes: usize,
    pub sequence: u8,
}

pub fn damaged() -> Error {
    Error::new(Kind::Failed, "the server's reply does not follow MySQL's protocol. Check the port")
}

impl Packets {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream: Some(BufReader::with_capacity(BUFFER_BYTES, stream)),
            incoming: Vec::new(),
            buffered_bytes: 0,
            sequence: 0,
        }
    }

    pub fn send_command(&mut self, payload: &[u8]) -> Result<()> {
        self.sequence = 0;
        self.send(payload)
    }

    pub fn send(&mut self, payload: &[u8]) -> Result<()> {
        let stream = self.stream.as_mut().ok_or_else(given_up)?;
        write(stream.get_mut(), payload, &mut self.sequence).map_err(|error| self.give_up(broken(error)))
    }

    /// The next payload, which is never empty. An error packet is returned as the server's error.
    #[inline]
    pub fn receive(&mut self) -> Result<&[u8]> {
        let stream = self.stream.as_mut().ok_or_else(given_up)?;
        stream.consume(self.buffered_bytes);
        self.buffered_bytes = 0;
        match *stream.buffer() {
            [low, high, 0, sequence, ref rest @ ..] if usize::from(u16::from_le_bytes([low, high])) <= rest.len() => {
                self.buffered_bytes = 4 + usize::from(u16::from_le_bytes([low, high]));
                self.sequence = sequence.wrapping_add(1);
            }
            _ => read(stream, &mut self.incoming, &mut self.sequence).map_err(|error| self.give_up(broken(error)))?,
        }
        let payload = match &self.stream {
            Some(stream) if self.buffered_bytes > 0 => &stream.buffer()[4..self.buffered_bytes],
            _ => &self.incoming,
        };
        match payload.first() {
            None => Err(damaged()),
            Some(&ERROR) => Err(errors::of_packet(payload)),
            Some(_) => Ok(payload),
        }
    }

    /// Frees a large payload, so that its value is not held twice while it is converted.
    #[inline]
    pub fn release(&mut self) {
        if self.incoming.capacity() > 8 * BUFFER_BYTES {
            self.incoming = Vec::new();
        }
    }

    /// Closes the connection, and passes on the reason.
    pub fn give_up(&mut self, reason: Error) -> Error {
        self.stream = None;
        reason
    }
}

pub fn given_up() -> Error {
    Error::new(Kind::Transient, "the connection is broken")
}

fn write(stream: &mut dyn Write, payload: &[u8], sequence: &mut u8) -> io::Result<()> {
    // A payload that fills its last packet is ended by an empty one.
    let ending = payload.len().is_multiple_of(FULL_BYTES).then_some(&[][..]);
    for part in payload.chunks(FULL_BYTES).chain(ending) {
        let header = part.len() as u32 | u32::from(*sequence) << 24;
        let (start, rest) = part.split_at(part.len().min(BUFFER_BYTES));
        stream.write_all(&[&header.to_le_bytes(), start].concat())?;
        stream.write_all(rest)?;
        *sequence = sequence.wrapping_add(1);
    }
    stream.flush()
}

#[inline]
fn read(stream: &mut impl Read, payload: &mut Vec<u8>, sequence: &mut u8) -> io::Result<()> {
    let mut filled = 0;
    loop {
        let mut header = [0; 4];
        stream.read_exact(&mut header)?;
        let length = u32::from_le_bytes(header) as usize & FULL_BYTES;
        *sequence = header[3].wrapping_add(1);
        payload.resize(filled + length, 0);
        stream.read_exact(&mut payload[filled..])?;
        filled += length;
        if length < FULL_BYTES {
            return Ok(());
        }
    }
}

#[test]
fn a_payload_of_any_size_ends_where_the_next_starts() {
    let sizes = [0, 1, FULL_BYTES - 1, FULL_BYTES, FULL_BYTES + 1];
    let mut stream = Vec::new();
    for size in sizes {
        write(&mut stream, &vec![7; size], &mut 0).unwrap();
    }
    let mut rest = &stream[..];
    let mut payload = Vec::new();
    for size in sizes {
        read(&mut rest, &mut payload, &mut 0).unwrap();
        assert!(payload == vec![7; size], "{size}");
    }
    assert!(rest.is_empty());
}
