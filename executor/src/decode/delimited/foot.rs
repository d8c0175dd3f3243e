//! What stands below the records of a file: footer lines and a trailer.

use std::cell::{Cell, RefCell};
use std::io::{self, Cursor, Read};

use consign_manifest::Totals;
use consign_manifest::text::grouped;
use regex::bytes::Regex;

use super::syntax::LineEnd;
use crate::charset::Charset;
use crate::decode::totals::{Counted, differs};
use crate::error::{Error, Result};
use crate::value::Value;

const LONGEST_FOOT: usize = 256 << 10;

/// What is found out on the way through a file.
#[derive(Default)]
pub struct Foot {
    /// Before they are made UTF-8.
    bytes: Cell<u64>,
    /// The last line that is not empty, and all after it.
    last: RefCell<Vec<u8>>,
}

pub struct Counting<'a>(pub &'a mut dyn Read, pub &'a Foot);

/// Stays far enough behind its text to leave out the last lines.
pub struct Body<'a> {
    text: Box<dyn Read + 'a>,
    held: Cursor<Vec<u8>>,
    has_ended: bool,
    lines: u64,
    line_end: &'a LineEnd,
    foot: &'a Foot,
}

impl Read for Counting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.bytes.update(|bytes| bytes + count as u64))
    }
}

impl<'a> Body<'a> {
    pub fn new(text: Box<dyn Read + 'a>, lines: u64, line_end: &'a LineEnd, foot: &'a Foot) -> Self {
        Self { text, held: Cursor::default(), has_ended: false, lines, line_end, foot }
    }

    fn cut_foot(&mut self, is_whole_file: bool) -> io::Result<()> {
        let text = self.held.get_mut();
        let without_end = |text: &[u8]| self.line_end.strip_last(text).unwrap_or(text.len());
        let mut end = text.len();
        while let shorter = without_end(text[..end].trim_ascii_end())
            && shorter < end
        {
            end = shorter;
        }
        for line in 0..self.lines {
            let start = self.line_end.after_last(&text[..end]);
            if start.is_none() && !is_whole_file {
                return Err(io::Error::other("its footer is longer than the limit of 256 KiB"));
            }
            let cut = text.split_off(start.unwrap_or(0));
            if line == 0 {
                *self.foot.last.borrow_mut() = cut;
            }
            end = without_end(text);
            if start.is_none() {
                break;
            }
        }
        Ok(())
    }
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let given = self.held.position() as usize;
        if !self.has_ended && self.held.get_ref().len() - given <= LONGEST_FOOT {
            self.held.get_mut().drain(..given);
            self.held.set_position(0);
            self.has_ended =
                self.text.by_ref().take(2 * LONGEST_FOOT as u64).read_to_end(self.held.get_mut())? < 2 * LONGEST_FOOT;
            if self.has_ended {
                self.cut_foot(given == 0)?;
            }
        }
        let left = self.held.get_ref().len() - self.held.position() as usize;
        self.held.by_ref().take(if self.has_ended { left } else { left - LONGEST_FOOT } as u64).read(buffer)
    }
}

impl Foot {
    pub fn check_trailer(
        &self,
        label: &str,
        trailer: &Regex,
        line_end: &LineEnd,
        charset: Charset,
        counted: &Counted,
    ) -> Result<()> {
        let last = self.last.borrow();
        let line = &last
            [..line_end.after_first(&last).and_then(|end| line_end.strip_last(&last[..end])).unwrap_or(last.len())];
        let Some(groups) = trailer.captures(line).or_else(|| trailer.captures(line.trim_ascii_end())) else {
            let problem =
                format!("its last line, {}, is no trailer. The file may be cut short", Value::Text(line).excerpt());
            return Err(Error::bad_data(label, problem));
        };
        let totals = Totals::of(|name| str::from_utf8(groups.name(name)?.as_bytes()).ok());
        let totals = totals.map_err(|text| Error::bad_data(label, format!("`{text}` in its trailer is no count")))?;
        // Senders count the whole file, or what stands above the trailer.
        let (whole, mut own) = (self.bytes.get(), Vec::new());
        charset.encode(&last, &mut own).ok();
        match totals.bytes.filter(|&bytes| bytes != whole && bytes + own.len() as u64 != whole) {
            Some(bytes) => Err(differs(label, "trailer", &format!("{} bytes", grouped(bytes)), &grouped(whole))),
            None => counted.check(label, "trailer", &totals),
        }
    }
}
