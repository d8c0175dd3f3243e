//! CSV and other delimited text, with one file split across all cores.

mod express;
mod fixed;
mod foot;
mod head;
mod pieces;
mod splitter;
mod syntax;
mod unescape;

use std::io::Read;

use consign_console as console;
use consign_manifest::text::counted;
use consign_manifest::{Delimited, Escape, Fields, Header};
use express::Express;
use foot::{Counting, Foot};
use head::Body;
use pieces::{Piece, Pieces};
use regex::bytes::{CaptureLocations, Regex};
use splitter::{Halt, Record, Splitter};
use syntax::Syntax;

use super::totals::Counted;
use super::{Context, Emit, MAX_RECORD_BYTES, bad_line, names, strays};
use crate::charset::Charset;
use crate::convert::{Batch, BatchBuilder, Binding, Key};
use crate::error::{Error, Result};
use crate::notice::Notice;
use crate::read::text;
use crate::value::other_separator;
use crate::value::{Arena, Value};

const UNCLOSED_QUOTE: &str =
    "a quote opens here and is never closed. Fix the file, or turn quoting off if its quotes are ordinary characters";
const TOO_LONG: &str =
    "the record is above the limit of 64 MiB. Look for an unclosed quote, or check the line separator";

const TOO_WIDE: &str = "the record has more than the limit of 100,000 fields. Check the line separator";

pub struct DelimitedReader<'m> {
    format: &'m Delimited,
    syntax: Syntax,
    charset: Charset,
    regex: Option<Regex>,
    trailer: Option<Regex>,
}

/// What came of a piece, on the assumption that it starts at a record.
struct Split {
    piece: Piece,
    batch: Batch,
    /// How much of the piece was whole records, in bytes and in lines.
    length: usize,
    lines: u64,
    /// What ends the run at that point.
    damage: Option<&'static str>,
    /// The line of the first record that is nothing but separators.
    empty_row: Option<u64>,
}

impl<'m> DelimitedReader<'m> {
    pub fn new(format: &'m Delimited) -> Result<Self> {
        let whole_line = |pattern: &String| Regex::new(&format!("^(?:{pattern})$")).map_err(Error::bad_manifest);
        let regex = if let Fields::Regex(pattern) = &format.fields { Some(whole_line(pattern)?) } else { None };
        let trailer = format.trailer.as_ref().map(whole_line).transpose()?;
        Ok(Self { format, syntax: Syntax::new(format)?, charset: Charset::named(&format.encoding)?, regex, trailer })
    }

    pub fn has_names(&self) -> bool {
        self.format.header == Header::Names
    }

    pub fn field_names(&self, label: &str, bytes: &mut dyn Read) -> Result<Option<Vec<String>>> {
        Ok(self.open(label, bytes, &Foot::default(), 16 << 10)?.header)
    }

    pub fn decode(&self, context: Context, bytes: &mut dyn Read, emit: Emit) -> Result<()> {
        let (foot, mut counted) = (Foot::default(), Counted::default());
        self.decode_body(context, bytes, &foot, &mut |label, line, batch| {
            counted.add(&batch);
            emit(label, line, batch)
        })?;
        let check = |trailer| foot.check_trailer(context.label, trailer, &self.syntax.line_end, self.charset, &counted);
        self.trailer.as_ref().map_or(Ok(()), check)
    }

    /// One record by itself, in UTF-8.
    pub fn decode_one(&self, context: Context, header: &[String], record: &str) -> Result<Batch> {
        let (header, mut piece) = (self.has_names().then_some(header), Piece { last: true, ..Piece::default() });
        piece.text.extend_from_slice(record.as_bytes());
        let done = self.split(piece, &bind(context, header)?, header, usize::MAX);
        done.damage.map_or(Ok(done.batch), |damage| Err(Error::bad_data(context.label, damage)))
    }

    fn decode_body(&self, context: Context, bytes: &mut dyn Read, foot: &Foot, emit: Emit) -> Result<()> {
        let label = context.label;
        let body = self.open(label, bytes, foot, context.workers.piece_bytes)?;
        body.warn_of_misfit(self);
        let Body { mut pieces, first, mut line, header, .. } = body;
        if self.has_names() && header.is_none() {
            return Ok(());
        }
        let usual_width = header.as_ref().filter(|_| !self.has_names()).map_or(usize::MAX, Vec::len);
        let header = header.filter(|_| self.has_names());
        let binding = bind(context, header.as_deref())?;
        let split = |piece| self.split(piece, &binding, header.as_deref(), usual_width);

        // The start of a record that did not end in its piece, and its length when it was last tried.
        let (mut unfinished, mut tried) = (Piece::default(), 0);
        let (mut warned, mut own_header) = (false, header.clone().filter(|own| *own != context.recipe.field_names));
        context.workers.in_order(
            |submit| {
                let mut piece = first;
                while !piece.last {
                    submit(std::mem::take(&mut piece))?;
                    pieces.extend(&mut piece).map_err(|error| Error::reading(label, &error))?;
                }
                submit(piece)
            },
            split,
            |mut done| {
                if !unfinished.text.is_empty() {
                    unfinished.text.extend_from_slice(&done.piece.text);
                    unfinished.last = done.piece.last;
                    // Waiting until it has doubled keeps a huge record linear.
                    if !unfinished.last && unfinished.text.len() <= MAX_RECORD_BYTES.min(2 * tried) {
                        return Ok(());
                    }
                    done = split(std::mem::take(&mut unfinished));
                }
                if let Some(row) = done.empty_row.filter(|_| !std::mem::replace(&mut warned, true)) {
                    let kept = "a row with no values, as spreadsheets leave them. Such rows are kept as records, unless a CDM job sets `skipBlankRows`";
                    console::warn_sparingly(format!("{label}, line {}: {kept}", line + row));
                }
                emit(label, line, Batch { header: own_header.take(), ..done.batch })?;
                line += done.lines;
                unfinished.text.extend_from_slice(&done.piece.text[done.length..]);
                tried = unfinished.text.len();
                match done.damage.or((tried > MAX_RECORD_BYTES).then_some(TOO_LONG)) {
                    Some(damage) => Err(bad_line(label, line, damage)),
                    None => Ok(()),
                }
            },
        )
    }

    fn open<'a>(
        &'a self,
        label: &'a str,
        bytes: &'a mut dyn Read,
        foot: &'a Foot,
        piece_bytes: usize,
    ) -> Result<Body<'a>> {
        let mut text = text::open(label, Counting(bytes, foot), self.charset, &self.syntax.marks)?;
        if let lines @ 1.. = self.format.footer_lines.saturating_add(self.trailer.is_some().into()) {
            text = Box::new(foot::Body::new(text, lines, &self.syntax.line_end, foot));
        }
        Body::open(self, label, Pieces::new(text, &self.syntax, piece_bytes))
    }

    /// `usual_width` is that of a header that was skipped.
    fn split(&self, piece: Piece, binding: &Binding, header: Option<&[String]>, usual_width: usize) -> Split {
        let (arena, text) = (Arena::default(), &piece.text[..]);
        let all_utf_8 = simdutf8::basic::from_utf8(text).is_ok();
        let mut splitter = Splitter::new(&self.syntax, text, piece.last, &arena);
        let (mut batch, mut fields, mut groups) = (BatchBuilder::new(binding, &arena), Vec::new(), None);
        let (mut lines, mut counted_to, mut empty_row) = (0, 0, None);
        let mut line_at = |offset| {
            lines += self.syntax.line_end.count(&text[std::mem::replace(&mut counted_to, offset)..offset]);
            lines
        };
        // The first good record shows how wide the others should be.
        let (mut express, mut wants_express) = (None::<Express>, all_utf_8);
        let (length, damage) = loop {
            if let Some(express) = &mut express {
                splitter.skip_to(express.run(text, splitter.position(), &mut batch));
            }
            let record = match splitter.next(&mut fields) {
                Ok(record) if record.end - record.start > MAX_RECORD_BYTES => break (record.start, Some(TOO_LONG)),
                Ok(record) => record,
                Err(Halt::Exhausted) => break (splitter.position(), None),
                Err(Halt::UnclosedQuote(at)) => break (at, Some(self.unclosed(&text[at..]))),
                Err(Halt::TooWide(at)) => break (at, Some(TOO_WIDE)),
            };
            if self.format.skip_blank_rows && record.flaw.is_none() && is_blank_row(&fields) {
                continue;
            }
            let line = &text[record.start..record.end];
            let outcome = match (self.finish_fields(text, &record, all_utf_8, &arena, &mut fields, &mut groups), header)
            {
                (Err(flaw), _) => Err(flaw.into()),
                (_, Some(header)) if header.len() != fields.len() => Err(other_width(header, &fields).into()),
                _ => batch.add(&fields),
            };
            match outcome {
                Ok(())
                    if fields.len() > usual_width && fields[usual_width..].iter().any(|it| *it != Value::Text(b"")) =>
                {
                    arena.notice(Notice::WideRow, || {
                        format!("{} has {} fields", Value::Text(line).excerpt(), fields.len())
                    });
                }
                Ok(()) if empty_row.is_none() && is_empty_row(&fields) => empty_row = Some(line_at(record.start)),
                // A line of spaces is an empty line to anyone who looks at it.
                Err(_) if self.syntax.skip_empty_lines && fields.len() == 1 && line.trim_ascii().is_empty() => continue,
                _ => {}
            }
            if outcome.is_ok() && fields.len() <= usual_width && std::mem::take(&mut wants_express) {
                express = Express::new(&self.syntax, binding, fields.len());
            }
            batch.settle(outcome, || line_at(record.start), |out| out.extend_from_slice(line));
        };
        let (mut batch, lines) = (batch.finish(), line_at(length));
        let line_of = |offset| self.syntax.line_end.count(&text[..offset]);
        strays::notice(&text[..length], self.syntax.marks.contains(&0), line_of, &mut batch.notices);
        Split { piece, batch, length, lines, damage, empty_row }
    }

    /// What to say of a quote that opens `text` and is never closed.
    fn unclosed(&self, text: &[u8]) -> &'static str {
        let line = &text[..self.syntax.line_end.after_first(text).unwrap_or(text.len())];
        let has_escapes = self.syntax.escape == Escape::None && line.windows(2).any(|pair| pair == [b'\\', text[0]]);
        if has_escapes { splitter::BACKSLASH_QUOTE } else { UNCLOSED_QUOTE }
    }

    /// Checks a record that has been split, and applies the regular expression if there is one.
    #[inline]
    fn finish_fields<'a>(
        &self,
        text: &'a [u8],
        record: &Record,
        known_utf_8: bool,
        arena: &'a bumpalo::Bump,
        fields: &mut Vec<Value<'a>>,
        groups: &mut Option<CaptureLocations>,
    ) -> std::result::Result<(), String> {
        let line = &text[record.start..record.end];
        if !known_utf_8 && simdutf8::basic::from_utf8(line).is_err() {
            return Err(self.charset.misfit());
        }
        if let Some(flaw) = record.flaw {
            return Err(flaw.into());
        }
        if let Fields::Fixed(format) = &self.format.fields {
            fixed::split(format, (&self.syntax, self.charset), line, arena, fields)?;
        } else if let Some(regex) = &self.regex {
            let groups = groups.get_or_insert_with(|| regex.capture_locations());
            regex.captures_read(groups, line).ok_or("the line does not match `regex`")?;
            let group = |index| groups.get(index).map(|(start, end)| &line[start..end]);
            fields.clear();
            fields.extend((1..groups.len()).map(|index| group(index).map_or(Value::Null, |it| self.syntax.value(it))));
        }
        Ok(())
    }
}

/// With a header, a column means what it means in the first file.
pub(super) fn bind<'a>(context: Context<'a>, header: Option<&[String]>) -> Result<Binding<'a>> {
    let Context { recipe, label, facts, .. } = context;
    let known = names::Names::new(&recipe.field_names);
    let misfit = |problem: String| {
        let fields: Vec<_> = header.unwrap_or_default().iter().map(|name| Value::Text(name.as_bytes())).collect();
        Error::bad_data(label, problem + &header_hint(&fields))
    };
    let order = header.map(|header| names::align(&recipe.field_names, header)).transpose().map_err(misfit)?;
    let order = order.filter(|order| !order.is_sorted()).unwrap_or_default();
    recipe.bind(facts, (!order.is_empty()).then_some(order.len()), |key| {
        let index = match key {
            Key::Index(index) => index,
            Key::Name(name) => known.position(name).map_err(misfit)?,
        };
        Ok(order.get(index).copied().unwrap_or(index))
    })
}

#[inline]
fn is_empty_row(fields: &[Value]) -> bool {
    fields.len() > 1 && fields.iter().all(|field| matches!(field, Value::Text([])))
}

fn is_blank_row(fields: &[Value]) -> bool {
    fields.iter().all(|field| matches!(field, Value::Text(text) if text.trim_ascii().is_empty()))
}

#[cold]
fn other_width(header: &[String], fields: &[Value]) -> String {
    let names: Vec<_> = header.iter().map(|name| Value::Text(name.as_bytes())).collect();
    format!(
        "it has {}, but the header has {}{}",
        counted(fields.len() as u64, "field"),
        header.len(),
        header_hint(&names)
    )
}

/// Why a header may have come out as a single name.
fn header_hint(names: &[Value]) -> String {
    let title = "a title above the header needs `skipLines`";
    match other_separator(names) {
        Some(hint) => format!("; {hint}, and {title}"),
        None if names.len() == 1 => format!("; {title}"),
        None => String::new(),
    }
}
