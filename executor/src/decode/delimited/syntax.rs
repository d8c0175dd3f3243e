use consign_manifest::{Delimited, Escape, Fields};
use memchr::{memchr_iter, memmem, memrchr};

use crate::error::{Error, Result};
use crate::scan::{JOIN_LEFTOVERS, Needles};
use crate::value::Value;

/// How fields and lines are delimited.
pub struct Syntax {
    /// The field separator. If it is empty, a line is one field.
    pub separator: Vec<u8>,
    /// The separator, if it is one byte that starts nothing else.
    pub simple_separator: Option<u8>,
    pub line_end: LineEnd,
    pub quote: Option<u8>,
    pub escape: Escape,
    pub strict_quotes: bool,
    pub trim: bool,
    pub comment: Option<Vec<u8>>,
    pub skip_empty_lines: bool,
    pub null: Option<Vec<u8>>,
    pub quoted_is_text: bool,
    pub needles: Needles,
    /// Every byte of the field and line separators.
    pub separator_bytes: Vec<u8>,
}

#[derive(PartialEq)]
pub enum LineEnd {
    /// LF, CRLF or CR.
    Any,
    /// LF, with the CR that Windows puts before it.
    LineFeed,
    Exactly(Vec<u8>),
}

impl Syntax {
    pub fn new(format: &Delimited) -> Result<Self> {
        let fields = if let Fields::Separated(fields) = &format.fields { Some(fields) } else { None };
        let quote = fields.and_then(|fields| fields.quote);
        if quote.is_some_and(|quote| !quote.is_ascii()) {
            return Err(Error::bad_manifest("the input's quote must be ASCII"));
        }
        let quote = quote.map(|quote| quote as u8);
        let separator = fields.map(|fields| fields.separator.clone().into_bytes()).unwrap_or_default();
        let escape = fields.map_or(Escape::None, |fields| fields.escape);
        let line_separator = format.line_separator.as_deref().unwrap_or_default();
        let backslash = (escape != Escape::None).then_some(b'\\');
        Ok(Self {
            separator_bytes: [&separator, line_separator.as_bytes()].concat(),
            needles: Needles::new([separator.first().copied(), line_separator.bytes().next(), quote, backslash]),
            simple_separator: <[u8; 1]>::try_from(&separator[..]).ok().map(|[byte]| byte).filter(|&byte| {
                !b"\r\n".contains(&byte) && ![line_separator.bytes().next(), quote].contains(&Some(byte))
            }),
            separator,
            line_end: match line_separator {
                "" => LineEnd::Any,
                "\n" => LineEnd::LineFeed,
                other => LineEnd::Exactly(other.into()),
            },
            quote,
            escape,
            strict_quotes: fields.is_some_and(|fields| fields.strict_quotes),
            trim: fields.is_some_and(|fields| fields.trim),
            comment: format.comment.map(|comment| String::from(comment).into()),
            skip_empty_lines: format.skip_empty_lines,
            null: format.null.clone().map(Vec::from),
            quoted_is_text: format.quoted_is_text,
        })
    }

    /// The length of the byte order mark, NUL or Ctrl-Z that starts a line, unless it is part of a separator.
    #[inline(always)]
    pub fn join_leftover_at(&self, line: &[u8]) -> Option<usize> {
        line.first().filter(|first| matches!(first, 0 | 0x1a | 0xef))?;
        let leftover = JOIN_LEFTOVERS.into_iter().find(|leftover| line.starts_with(leftover))?;
        memmem::find(&self.separator_bytes, leftover).is_none().then_some(leftover.len())
    }

    #[inline(always)]
    pub fn value<'a>(&self, field: &'a [u8]) -> Value<'a> {
        if self.null.as_deref() == Some(field) { Value::Null } else { Value::Text(field) }
    }
}

impl LineEnd {
    /// The length of the line end that `rest` starts with, if it does.
    #[inline]
    pub fn starts(&self, rest: &[u8]) -> Option<usize> {
        match (self, rest) {
            (Self::Exactly(end), _) => rest.starts_with(end).then_some(end.len()),
            (_, [b'\n', ..]) | (Self::Any, [b'\r']) => Some(1),
            (_, [b'\r', b'\n', ..]) => Some(2),
            (Self::Any, [b'\r', ..]) => Some(1),
            _ => None,
        }
    }

    /// Where the second line starts, ignoring quotes.
    pub fn after_first(&self, text: &[u8]) -> Option<usize> {
        let at = match self {
            Self::Any => memchr::memchr2(b'\n', b'\r', text),
            Self::LineFeed => memchr::memchr(b'\n', text),
            Self::Exactly(end) => memmem::find(text, end),
        }?;
        Some(at + self.starts(&text[at..])?)
    }

    /// Where the last line starts, ignoring quotes.
    pub fn after_last(&self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Any => memchr::memrchr2(b'\n', b'\r', text).map(|at| at + 1),
            Self::LineFeed => memrchr(b'\n', text).map(|at| at + 1),
            Self::Exactly(end) => memmem::rfind(text, end).map(|at| at + end.len()),
        }
    }

    /// The length of a text without its final line end. `None` if it has none.
    pub fn strip_last(&self, text: &[u8]) -> Option<usize> {
        let rest = match self {
            Self::Exactly(end) => text.strip_suffix(&end[..]),
            _ => [&b"\r\n"[..], b"\n", b"\r"].into_iter().find_map(|end| text.strip_suffix(end)),
        };
        rest.map(<[u8]>::len)
    }

    pub fn count(&self, text: &[u8]) -> u64 {
        // A load counts after every record. Over so few bytes, one plain loop is quicker than starting two searches.
        if text.len() < 256 && !matches!(self, Self::Exactly(_)) {
            let add = |(feeds, returns), &byte| (feeds + u8::from(byte == b'\n'), returns | (byte == b'\r'));
            if let (feeds, false) = text.iter().fold((0, false), add) {
                return feeds.into();
            }
        }
        let line_feeds = || memchr_iter(b'\n', text).count();
        let count = match self {
            Self::Any => line_feeds() + memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n')).count(),
            Self::LineFeed => line_feeds(),
            Self::Exactly(end) => memmem::find_iter(text, end).count(),
        };
        count as u64
    }
}
