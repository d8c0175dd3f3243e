use consign_manifest::Engine;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Word,
    /// A string, or a name in quotes.
    Quoted,
    Comment,
    /// The full-width one too, which DataX takes at the end of a condition.
    Semicolon,
    /// Any other character.
    Mark,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    /// False if the text ends inside it.
    pub is_closed: bool,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }
}

pub fn tokens(text: &str, engine: Engine) -> impl Iterator<Item = Token<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let rest = text[at..].trim_start();
        let (start, (kind, length)) = (text.len() - rest.len(), first_token(rest, engine)?);
        at = start + length.unwrap_or(rest.len());
        Some(Token { kind, text: &text[start..at], start, is_closed: length.is_some() })
    })
}

/// A token that is never closed has no length.
fn first_token(text: &str, engine: Engine) -> Option<(Kind, Option<usize>)> {
    let (first, is_mysql) = (text.chars().next()?, engine == Engine::MySql);
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let line = || (Kind::Comment, Some(text.find('\n').unwrap_or(text.len())));
    Some(match text.as_bytes() {
        [b'-', b'-', next, ..] if is_mysql && !next.is_ascii_whitespace() => (Kind::Mark, Some(1)),
        [b'-', b'-', ..] => line(),
        [b'#', ..] if is_mysql => line(),
        // MySQL runs what is inside these.
        [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] if is_mysql => (Kind::Mark, Some(2)),
        [b'/', b'*', ..] => (Kind::Comment, block_comment(text.as_bytes(), !is_mysql)),
        [b'\'' | b'"', ..] => (Kind::Quoted, quoted(text.as_bytes(), is_mysql)),
        [b'`', ..] if is_mysql => (Kind::Quoted, quoted(text.as_bytes(), false)),
        [b'e' | b'E', b'\'', ..] if !is_mysql => (Kind::Quoted, quoted(&text.as_bytes()[1..], true).map(|it| it + 1)),
        [b'$', ..] if !is_mysql && let Some(tag) = dollar_tag(text) => {
            (Kind::Quoted, text[tag.len()..].find(tag).map(|inside| inside + 2 * tag.len()))
        }
        _ if matches!(first, ';' | '；') => (Kind::Semicolon, Some(first.len_utf8())),
        _ if is_letter(first) => (Kind::Word, Some(text.find(|c| !is_letter(c) && c != '$').unwrap_or(text.len()))),
        _ => (Kind::Mark, Some(first.len_utf8())),
    })
}

fn quoted(text: &[u8], has_escapes: bool) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match (*text.get(at)?, text.get(at + 1)) {
            (b'\\', _) if has_escapes => 2,
            (quote, Some(&next)) if quote == text[0] && next == quote => 2,
            (quote, _) if quote == text[0] => return Some(at + 1),
            _ => 1,
        };
    }
}

fn block_comment(text: &[u8], nests: bool) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match text.get(at..at + 2)? {
            b"*/" => (at + 2, depth - 1),
            b"/*" if nests => (at + 2, depth + 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

/// `$$` or `$body$`.
fn dollar_tag(text: &str) -> Option<&str> {
    let name = &text[1..][..text[1..].find(|c: char| !c.is_alphanumeric() && c != '_')?];
    let is_tag = text[1 + name.len()..].starts_with('$') && !name.starts_with(|c: char| c.is_ascii_digit());
    is_tag.then(|| &text[..name.len() + 2])
}
