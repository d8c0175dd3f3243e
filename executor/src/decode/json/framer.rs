//! Finds where each record of a JSON text starts and ends, in flat memory. Records are parsed elsewhere, in parallel.

use std::io::{BufRead, BufReader, Read};

use consign_manifest::Json;

use crate::decode::{MAX_RECORD_BYTES, bad_line};
use crate::error::{Error, Result};

/// Takes the line on which a record starts, and its text.
type Frame<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

pub struct Framer<'a> {
    label: &'a str,
    bytes: BufReader<Box<dyn Read + 'a>>,
    line: u64,
    value: Vec<u8>,
}

impl<'a> Framer<'a> {
    pub fn new(label: &'a str, bytes: Box<dyn Read + 'a>) -> Self {
        Self { label, bytes: BufReader::with_capacity(64 << 10, bytes), line: 1, value: Vec::new() }
    }

    pub fn records(mut self, format: &Json, emit: Frame) -> Result<()> {
        while let Some(first) = self.peek()? {
            match (first, format.array) {
                (b'[', true) => self.each_item(b']', |this| this.document(&format.reference, emit))?,
                (b'{', false) => self.document(&format.reference, emit)?,
                (b'[', false) => return Err(self.error("this is a JSON array; set `jsonType: JSON_ARRAY`")),
                (b'{', true) => {
                    return Err(self
                        .error("this is a JSON object; set `jsonType: JSON_OBJECT`, and perhaps `jsonReferenceNode`"));
                }
                _ => return Err(self.unexpected("a JSON object or array", first)),
            }
        }
        Ok(())
    }

    /// A record, or with a reference an object that has records somewhere inside.
    fn document(&mut self, reference: &[String], emit: Frame) -> Result<()> {
        let Some((wanted, deeper)) = reference.split_first() else { return self.record(emit) };
        let (line, mut found) = (self.line, false);
        if self.require_more()? == b'{' {
            self.each_item(b'}', |this| {
                if this.key()? != *wanted {
                    return this.scan_value(false);
                }
                found = true;
                match (deeper, this.require_more()?) {
                    ([], b'[') => this.each_item(b']', |this| this.record(emit)),
                    ([], b'n') => this.scan_value(false),
                    _ => this.document(deeper, emit),
                }
            })?;
        }
        let missing =
            || bad_line(self.label, line, format!("this value has no key `{wanted}`; check `jsonReferenceNode`"));
        found.then_some(()).ok_or_else(missing)
    }

    fn record(&mut self, emit: Frame) -> Result<()> {
        self.require_more()?;
        let line = self.line;
        self.scan_value(true)?;
        emit(line, &self.value)
    }

    /// Calls `item` at each element or member of the array or object that starts here.
    fn each_item(&mut self, closing: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.bytes.consume(1);
        while self.require_more()? != closing {
            item(self)?;
            match self.require_more()? {
                b',' => self.bytes.consume(1),
                byte if byte == closing => {}
                byte => return Err(self.unexpected("a comma", byte)),
            }
        }
        self.bytes.consume(1);
        Ok(())
    }

    fn key(&mut self) -> Result<String> {
        self.scan_value(true)?;
        let key =
            serde_json::from_slice(&self.value).map_err(|_| self.error("a key in double quotes must stand here"))?;
        match self.require_more()? {
            b':' => self.bytes.consume(1),
            byte => return Err(self.unexpected("a colon", byte)),
        }
        Ok(key)
    }

    /// Passes over one value by its brackets and quotes alone. With `keep`, its text is left in `self.value`.
    fn scan_value(&mut self, keep: bool) -> Result<()> {
        let first = self.require_more()?;
        if matches!(first, b',' | b':' | b']' | b'}') {
            return Err(self.unexpected("a value", first));
        }
        let (label, first_line, mut scanner) = (self.label, self.line, Scanner::default());
        let damaged = |problem| bad_line(label, first_line, problem);
        self.value.clear();
        loop {
            let window = self.bytes.fill_buf().map_err(|error| Error::reading(label, &error))?;
            if window.is_empty() {
                return Err(damaged("the value that starts here is cut short"));
            }
            let end = scanner.end_in(window, &mut self.line).map_err(damaged)?;
            let length = end.unwrap_or(window.len());
            if keep {
                self.value.extend_from_slice(&window[..length]);
            }
            self.bytes.consume(length);
            if self.value.len() > MAX_RECORD_BYTES {
                return Err(damaged(
                    "the record is above the limit of 64 MiB. If it holds the records, set `jsonReferenceNode`",
                ));
            }
            if end.is_some() {
                return Ok(());
            }
        }
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match *self.bytes.fill_buf().map_err(|error| Error::reading(self.label, &error))? {
                [] => return Ok(None),
                [byte, ..] if !byte.is_ascii_whitespace() => return Ok(Some(byte)),
                [byte, ..] => self.line += u64::from(byte == b'\n'),
            }
            self.bytes.consume(1);
        }
    }

    fn require_more(&mut self) -> Result<u8> {
        self.peek()?.ok_or_else(|| self.error("the JSON is cut short"))
    }

    fn unexpected(&self, wanted: &str, found: u8) -> Error {
        self.error(format!(
            "{wanted} must stand here, not `{}`. Check the job's format and encoding",
            found.escape_ascii()
        ))
    }

    fn error(&self, problem: impl std::fmt::Display) -> Error {
        bad_line(self.label, self.line, problem)
    }
}

#[derive(Default)]
struct Scanner {
    depth: u64,
    in_string: bool,
    escaped: bool,
}

impl Scanner {
    /// Where the value ends, if it does so in this window.
    fn end_in(&mut self, window: &[u8], line: &mut u64) -> std::result::Result<Option<usize>, &'static str> {
        for (at, &byte) in window.iter().enumerate() {
            match (self.in_string, byte) {
                (true, b'\n') => return Err("a string in the value that starts here is not closed on its line"),
                (true, _) if self.escaped => self.escaped = false,
                (true, b'\\') => self.escaped = true,
                (true, b'"') if self.depth == 0 => return Ok(Some(at + 1)),
                (_, b'"') => self.in_string = !self.in_string,
                (true, _) => {}
                (false, b'{' | b'[') => self.depth += 1,
                (false, b'}' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n') if self.depth == 0 => return Ok(Some(at)),
                (false, b'}' | b']') if self.depth == 1 => return Ok(Some(at + 1)),
                (false, b'}' | b']') => self.depth -= 1,
                (false, _) => *line += u64::from(byte == b'\n'),
            }
        }
        Ok(None)
    }
}
