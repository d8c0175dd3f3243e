//! Snappy streams: its own framing, or Hadoop's blocks.

use std::io::{self, BufRead, BufReader, Cursor, Read};

const FRAMED: &[u8] = b"\xff\x06\0\0sNaPpY";
const LARGEST_BLOCK: usize = 64 << 20;

pub fn open<'a>(mut packed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    packed.by_ref().take(FRAMED.len() as u64).read_to_end(&mut start)?;
    let (is_framed, packed) = (start == FRAMED, BufReader::with_capacity(64 << 10, Cursor::new(start).chain(packed)));
    Ok(if is_framed {
        Box::new(snap::read::FrameDecoder::new(packed))
    } else {
        Box::new(Blocks { packed, owed: 0, plain: Cursor::default() })
    })
}

/// Each block is its plain length, and then pieces that each start with their packed length.
struct Blocks<R> {
    packed: R,
    /// What the block has yet to give.
    owed: usize,
    plain: Cursor<Vec<u8>>,
}

impl<R: BufRead> Blocks<R> {
    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.packed.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    fn next_piece(&mut self) -> io::Result<()> {
        let damaged = || io::Error::other("it is neither framed Snappy nor in Hadoop's blocks of at most 64 MiB");
        let mut piece = vec![0; Some(self.length()?).filter(|&length| length <= LARGEST_BLOCK).ok_or_else(damaged)?];
        self.packed.read_exact(&mut piece)?;
        let length = Some(snap::raw::decompress_len(&piece)?).filter(|&length| length <= LARGEST_BLOCK);
        self.owed = length.and_then(|length| self.owed.checked_sub(length)).ok_or_else(damaged)?;
        self.plain = Cursor::new(snap::raw::Decoder::new().decompress_vec(&piece)?);
        Ok(())
    }
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.plain.fill_buf()?.is_empty() {
            match self.owed {
                0 if self.packed.fill_buf()?.is_empty() => return Ok(0),
                0 => self.owed = self.length()?,
                _ => self.next_piece()?,
            }
        }
        self.plain.read(buffer)
    }
}
