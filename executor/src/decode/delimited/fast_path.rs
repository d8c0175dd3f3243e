//! The fast path: plain records go straight from the text into a template. Any other is left to the splitter.

use consign_manifest::Escape;

use super::syntax::{LineEnd, Syntax};
use crate::convert::{BatchBuilder, Binding};
use crate::decode::header::KnownHeader;
#[cfg(feature = "columnar")]
use crate::encode::CellTemplate;
use crate::encode::template::{Field, GENERAL_PATH, LineTemplate, NULL, Page};
use crate::scan::{Needles, Stream};

pub struct FastPath<'a> {
    scanner: Scanner<'a>,
    template: Box<dyn Template + 'a>,
    fields: Vec<Field>,
    /// How many more calls in a row may find no plain record before the fast path is given up.
    tries_left: u32,
}

/// What plain records are written through.
trait Template {
    /// What each byte of a field needs, and the one byte besides quotes and control characters that may need anything.
    fn needs(&self) -> ([u8; 256], Option<u8>);

    /// The fields that are taken whatever they hold.
    fn texts(&self) -> Vec<usize>;

    /// Does the work of [`FastPath::run`].
    fn run(
        &mut self,
        scanner: &Scanner,
        text: &[u8],
        start: usize,
        fields: &mut [Field],
        batch: &mut BatchBuilder,
    ) -> usize;
}

/// Finds the fields of plain records.
struct Scanner<'a> {
    syntax: &'a Syntax,
    header: Option<&'a KnownHeader>,
    separator: u8,
    needles: Needles,
    /// What each byte of a field needs.
    needs: [u8; 256],
    /// The fields that would be trimmed, and whose form does not rule out spaces.
    trimmed: Vec<usize>,
}

const MAX_EMPTY_TRIES: u32 = 16;

impl<'a> FastPath<'a> {
    /// The fast path for records of `width` fields, if the syntax and the job allow one.
    pub fn new(
        syntax: &'a Syntax,
        header: Option<&'a KnownHeader>,
        binding: &Binding<'a>,
        width: usize,
    ) -> Option<Self> {
        let has_odd_null = syntax.null.iter().flatten().any(|&byte| byte == b'"' || (syntax.trim && byte <= b' '));
        if has_odd_null || !matches!(syntax.quote, None | Some(b'"')) || matches!(syntax.line_end, LineEnd::Exactly(_))
        {
            return None;
        }
        let separator = syntax.simple_separator.filter(|it| !b"\"\\".contains(it))?;
        let template = binding.template(width).map(|lines| Box::new(lines) as Box<dyn Template>);
        #[cfg(feature = "columnar")]
        let template = template.or_else(|| Some(Box::new(binding.cell_template(width)?)));
        let template = template?;
        let (mut needs, special) = template.needs();
        let backslash = (syntax.escape != Escape::None).then_some(b'\\');
        let needles = Needles::new([Some(separator), Some(b'"'), special, backslash]);
        if let Some(byte) = backslash {
            needs[usize::from(byte)] = GENERAL_PATH;
        }
        let trimmed = if syntax.trim { template.texts() } else { Vec::new() };
        let scanner = Scanner { syntax, header, separator, needles, needs, trimmed };
        Some(Self { scanner, template, fields: vec![Field::default(); width], tries_left: MAX_EMPTY_TRIES })
    }

    /// Adds the plain records from `start` of a text that is UTF-8, and returns where the next record starts.
    pub fn run(&mut self, text: &[u8], start: usize, batch: &mut BatchBuilder) -> usize {
        if self.tries_left == 0 {
            return start;
        }
        let next = self.template.run(&self.scanner, text, start, &mut self.fields, batch);
        self.tries_left = if next > start { MAX_EMPTY_TRIES } else { self.tries_left - 1 };
        next
    }
}

impl Template for LineTemplate {
    fn needs(&self) -> ([u8; 256], Option<u8>) {
        (self.needs, Some(self.special))
    }

    fn texts(&self) -> Vec<usize> {
        self.texts().collect()
    }

    fn run(
        &mut self,
        scanner: &Scanner,
        text: &[u8],
        start: usize,
        fields: &mut [Field],
        batch: &mut BatchBuilder,
    ) -> usize {
        scanner.run(
            text,
            start,
            fields,
            batch,
            #[inline(always)]
            |fields, out, at| self.write(text, fields, out, at),
        )
    }
}

#[cfg(feature = "columnar")]
impl Template for CellTemplate<'_> {
    /// Only a quote needs anything, since a cell holds it once where the field has it twice.
    fn needs(&self) -> ([u8; 256], Option<u8>) {
        (std::array::from_fn(|byte| if byte as u8 == b'"' { crate::encode::template::QUOTES } else { 0 }), None)
    }

    fn texts(&self) -> Vec<usize> {
        self.texts()
    }

    fn run(
        &mut self,
        scanner: &Scanner,
        text: &[u8],
        start: usize,
        fields: &mut [Field],
        batch: &mut BatchBuilder,
    ) -> usize {
        let arena = batch.arena;
        let next = scanner.run(text, start, fields, batch, |fields, out, at| self.write(text, fields, arena, out, at));
        batch.add_folders(&mut self.folders);
        next
    }
}

impl Scanner<'_> {
    /// Has `write` add one record after another, and returns where the first starts that is not plain.
    #[inline(never)]
    fn run(
        &self,
        text: &[u8],
        mut start: usize,
        fields: &mut [Field],
        batch: &mut BatchBuilder,
        mut write: impl FnMut(&[Field], &mut Page, usize) -> Option<usize>,
    ) -> usize {
        let mut hits = Stream::new(&self.needles, text, start);
        batch.add_lines(
            #[inline(always)]
            |out, at| {
                let next = self.split(text, start, &mut hits, fields)?;
                let end = write(fields, out, at)?;
                start = next;
                Some(end)
            },
        );
        start
    }

    /// Splits one plain record into `fields`, and returns where the next record starts.
    #[inline(always)]
    fn split(&self, text: &[u8], mut start: usize, hits: &mut Stream, fields: &mut [Field]) -> Option<usize> {
        let syntax = self.syntax;
        let leader = *text.get(start)?;
        let mut ending = self.separator;
        for field in fields.iter_mut() {
            if ending != self.separator {
                return None;
            }
            let mut end;
            (end, ending) = hits.next()?;
            *field = Field { start, length: end - start, needs: 0 };
            if ending != self.separator && ending != b'\n' {
                (end, ending) = self.finish_field(field, (end, ending), hits)?;
            }
            start = end + 1;
        }
        if ending != b'\n' || self.trimmed.iter().any(|&at| is_padded(text, &fields[at])) {
            return None;
        }
        if let Some(null) = syntax.null.as_deref() {
            for field in fields.iter_mut().filter(|it| it.length == null.len() && text[it.start..].starts_with(null)) {
                if syntax.quoted_is_text && text[..field.start].ends_with(b"\"") {
                    return None;
                }
                field.needs |= NULL;
            }
        }
        // Empty lines, blank rows, comments and headers are not records.
        let is_comment = syntax.comment.as_ref().is_some_and(|comment| comment[0] == leader);
        let first = &text[fields[0].start..][..fields[0].length];
        // A byte order mark starts with 0xef.
        let is_plain = first
            .first()
            .is_some_and(|&byte| byte > b' ' && (byte != 0xef || syntax.join_leftover_at(first).is_none()));
        (is_plain && !is_comment && !self.header.is_some_and(|header| header.may_start_with(first))).then_some(start)
    }

    /// Scans a field from its first special byte to the separator or the line feed after it.
    #[inline(always)]
    fn finish_field(
        &self,
        field: &mut Field,
        (mut at, mut byte): (usize, u8),
        hits: &mut Stream,
    ) -> Option<(usize, u8)> {
        let needs = |byte: u8| self.needs[usize::from(byte)];
        if byte == b'"' && at == field.start && self.syntax.quote.is_some() {
            loop {
                (at, byte) = hits.next()?;
                if byte == b'"' {
                    let closing = at;
                    (at, byte) = hits.next().filter(|(next, _)| *next == closing + 1)?;
                    if byte != b'"' {
                        field.start += 1;
                        field.length = closing - field.start;
                        break;
                    }
                }
                field.needs |= needs(byte);
            }
        } else {
            while byte != self.separator && byte != b'\n' && byte != b'\r' {
                if byte == b'"' {
                    return None;
                }
                field.needs |= needs(byte);
                (at, byte) = hits.next()?;
            }
            field.length = at - field.start;
        }
        // A backslash may hide a separator, also in a field that no column takes.
        if field.needs & GENERAL_PATH != 0 && self.syntax.escape != Escape::None {
            return None;
        }
        if byte == b'\r' { hits.next().filter(|next| *next == (at + 1, b'\n')) } else { Some((at, byte)) }
    }
}

/// Whether an unquoted field starts or ends with white space.
#[inline(always)]
fn is_padded(text: &[u8], &Field { start, length, .. }: &Field) -> bool {
    length > 0 && (text[start] <= b' ' || text[start + length - 1] <= b' ') && !text[..start].ends_with(b"\"")
}
