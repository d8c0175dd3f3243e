use std::collections::VecDeque;
use std::io::{self, Read};

/// A longer run is taken for data.
const LONGEST_PADDING: usize = 16 << 20;

/// Drops the NULs and the Ctrl-Z with which old systems end a file.
pub struct Unpadded<R> {
    text: R,
    fillers: Vec<u8>,
    /// Fillers that may turn out to be the end.
    held: Vec<u8>,
    /// Those that did not, and what followed them.
    released: VecDeque<u8>,
}

impl<R: Read> Unpadded<R> {
    pub fn new(text: R, separators: &[u8]) -> Self {
        let fillers = [0, 0x1a].into_iter().filter(|filler| !separators.contains(filler)).collect();
        Self { text, fillers, held: Vec::new(), released: VecDeque::new() }
    }
}

impl<R: Read> Read for Unpadded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.released.is_empty() {
            let count = self.text.read(buffer)?;
            let data = buffer[..count].iter().rposition(|byte| !self.fillers.contains(byte)).map_or(0, |last| last + 1);
            let is_in_order = self.held.is_empty();
            if !is_in_order && (data > 0 || self.held.len() > LONGEST_PADDING) {
                self.released.extend(self.held.drain(..).chain(buffer[..data].iter().copied()));
            }
            self.held.extend_from_slice(&buffer[data..count]);
            if count == 0 || (is_in_order && data > 0) {
                return Ok(data);
            }
        }
        self.released.read(buffer)
    }
}

#[test]
fn only_the_end_is_dropped_however_the_text_arrives() {
    for cut in 0..9 {
        let (first, second) = b"a\0\0b\x1ac\0\x1a\0".split_at(cut);
        assert_eq!(io::read_to_string(Unpadded::new(first.chain(second), b",")).unwrap(), "a\0\0b\x1ac");
    }
}
