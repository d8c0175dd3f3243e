//! One JSON object as its members, with numbers left as they were written.

use std::borrow::Cow;
use std::fmt;

use bumpalo::Bump;
use consign_manifest::value::is_plain_long;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::value::Value;

/// A key, and the text of its value.
pub type Member<'a> = (Cow<'a, str>, &'a str);

/// Replaces `members`.
pub fn parse<'a>(object: &'a str, members: &mut Vec<Member<'a>>) -> serde_json::Result<()> {
    members.clear();
    let mut parser = serde_json::Deserializer::from_str(object);
    parser.deserialize_map(Collect(members))?;
    parser.end()
}

struct Collect<'v, 'a>(&'v mut Vec<Member<'a>>);

impl<'a> Visitor<'a> for Collect<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        #[derive(serde::Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        while let Some((Key(key), value)) = map.next_entry::<Key, &RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(())
    }
}

/// The text at a dotted path. A key that itself has dots is found too.
pub fn find<'a>(members: &[Member<'a>], path: &str) -> Result<Option<&'a str>, String> {
    let mut exact = members.iter().filter(|(key, _)| key == path);
    if let Some((_, text)) = exact.next() {
        return exact.next().map_or(Ok(Some(text)), |_| Err(repeated(path)));
    }
    let inside = |(key, text): &Member<'a>| Some((path.strip_prefix(&**key)?.strip_prefix('.')?, *text));
    for (rest, object) in members.iter().filter_map(inside).filter(|(_, text)| text.starts_with('{')) {
        let mut inner = Vec::new();
        parse(object, &mut inner).map_err(|error| error.to_string())?;
        if let Some(text) = find(&inner, rest)? {
            return Ok(Some(text));
        }
    }
    Ok(None)
}

pub fn repeated(key: &str) -> String {
    format!("it has the key `{key}` twice")
}

/// The value of a text that is known to be JSON.
pub fn value<'a>(text: &'a str, arena: &'a Bump) -> Result<Value<'a>, String> {
    Ok(match text.as_bytes() {
        b"null" => Value::Null,
        b"true" => Value::Boolean(true),
        b"false" => Value::Boolean(false),
        [b'"', inside @ .., b'"'] if !inside.contains(&b'\\') => Value::Text(inside),
        [b'"', ..] => {
            let unescaped: String =
                serde_json::from_str(text).map_err(|_| "a string holds half of a surrogate pair")?;
            Value::Text(arena.alloc_slice_copy(unescaped.as_bytes()))
        }
        nested @ [b'{' | b'[', ..] => Value::Json(on_one_line(nested, arena)),
        number if is_plain_long(number) => Value::Long(number),
        number => Value::Double(number),
    })
}

/// Without the white space between its tokens.
fn on_one_line<'a>(json: &[u8], arena: &'a Bump) -> &'a [u8] {
    let (mut in_string, mut escaped) = (false, false);
    let mut compact = bumpalo::collections::Vec::with_capacity_in(json.len(), arena);
    compact.extend(json.iter().copied().filter(|&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || !byte.is_ascii_whitespace()
    }));
    compact.into_bump_slice()
}
