//! Reading and writing with many requests in flight, so that distance does not slow a transfer.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use super::packet::{self, Answer, Field, Verb};
use super::wire::Wire;
use crate::fault::Outcome;

/// The bytes in flight.
const WINDOW: usize = 2 << 20;

pub(super) struct Transfer {
    handle: Bytes,
    /// The size of a request.
    chunk: usize,
    /// Where the next request starts, and where reading stops.
    offset: u64,
    end: u64,
    /// The id, offset and length of each request in flight.
    in_flight: VecDeque<(u32, u64, usize)>,
    /// How many reads to keep in flight. It starts low, for the sake of small files.
    depth: usize,
    unread: Bytes,
}

impl Transfer {
    pub fn new(handle: Bytes, chunk: usize, offset: u64, length: Option<u64>) -> Self {
        let end = length.map_or(u64::MAX, |length| offset.saturating_add(length));
        let depth = if length.is_some() { usize::MAX } else { 1 };
        Self { handle, chunk, offset, end, in_flight: VecDeque::new(), depth, unread: Bytes::new() }
    }

    pub fn read(&mut self, wire: &mut Wire, buffer: &mut [u8]) -> Outcome<usize> {
        if self.unread.is_empty() {
            self.unread = self.next_chunk(wire)?;
        }
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }

    fn next_chunk(&mut self, wire: &mut Wire) -> Outcome<Bytes> {
        while self.in_flight.len() < self.depth.min(WINDOW / self.chunk) && self.offset < self.end {
            let length = (self.end - self.offset).min(self.chunk as u64) as usize;
            let fields = [Field::Bytes(&self.handle), Field::U64(self.offset), Field::U32(length as u32)];
            self.in_flight.push_back((wire.send(Verb::Read, &fields)?, self.offset, length));
            self.offset += length as u64;
        }
        let Some((id, offset, length)) = self.in_flight.pop_front() else { return Ok(Bytes::new()) };
        let Some(mut reply) = wire.receive(id)?.or_end(Answer::Data)? else { return Ok(Bytes::new()) };
        let data = reply.bytes()?;
        if data.len() > length {
            return Err(packet::malformed());
        } else if data.len() < length {
            // The end of the file, or the most that this server sends. Either way the later requests leave a gap.
            self.forget_requests(wire);
            (self.offset, self.chunk, self.depth) = (offset + data.len() as u64, data.len().max(4 << 10), 1);
        } else {
            self.depth = self.depth.saturating_mul(2);
        }
        Ok(data)
    }

    pub fn write(&mut self, wire: &mut Wire, bytes: &[u8]) -> Outcome<()> {
        for piece in bytes.chunks(self.chunk) {
            while self.in_flight.front().is_some_and(|(_, oldest, _)| self.offset - oldest >= WINDOW as u64) {
                self.confirm_write(wire)?;
            }
            let fields = [Field::Bytes(&self.handle), Field::U64(self.offset), Field::Bytes(piece)];
            self.in_flight.push_back((wire.send(Verb::Write, &fields)?, self.offset, piece.len()));
            self.offset += piece.len() as u64;
        }
        Ok(())
    }

    fn confirm_write(&mut self, wire: &mut Wire) -> Outcome<()> {
        let Some((id, ..)) = self.in_flight.pop_front() else { return Ok(()) };
        wire.receive(id)?.expect(Answer::Status).map(drop)
    }

    pub fn confirm_writes(&mut self, wire: &mut Wire) -> Outcome<()> {
        (0..self.in_flight.len()).try_for_each(|_| self.confirm_write(wire))
    }

    /// Drops what is in flight, and returns the id of the request to close the file.
    pub fn close(mut self, wire: &mut Wire) -> Outcome<u32> {
        self.forget_requests(wire);
        wire.send(Verb::Close, &[Field::Bytes(&self.handle)])
    }

    fn forget_requests(&mut self, wire: &mut Wire) {
        self.in_flight.drain(..).for_each(|(id, ..)| wire.forget(id));
    }
}
