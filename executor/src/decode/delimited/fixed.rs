//! Fields that are known by their places in the line.

use bumpalo::Bump;
use consign_manifest::{Fixed, FixedField};

use super::syntax::Syntax;
use crate::charset::Charset;
use crate::value::Value;

pub fn split<'a>(
    format: &Fixed,
    (syntax, charset): (&Syntax, Charset),
    line: &'a [u8],
    arena: &'a Bump,
    fields: &mut Vec<Value<'a>>,
) -> Result<(), String> {
    // For each place, where it is in the UTF-8 line, unless it is inside a character.
    let places = (!line.is_ascii() || format.in_bytes && charset.name().starts_with("UTF-16"))
        .then(|| places(format, charset, line));
    let length = places.as_ref().map_or(line.len(), |places| places.len() - 1);
    if let Some(last) = format.fields.iter().map(|field| field.start).max().filter(|&last| last >= length) {
        let unit = if format.in_bytes { "bytes" } else { "characters" };
        return Err(format!("it has {length} {unit}, but its last column starts at {}", last + 1));
    }
    let offset = |place: usize| match &places {
        None => Ok(place.min(length)),
        Some(places) => {
            places[place.min(length)].ok_or_else(|| format!("a column's edge after byte {place} cuts a character"))
        }
    };
    fields.clear();
    for &FixedField { start, width, scale } in &format.fields {
        let text = &line[offset(start)?..offset(start.saturating_add(width))?];
        let text = if places.is_none() {
            text.trim_ascii()
        } else {
            str::from_utf8(text).map_or(text, |text| text.trim().as_bytes())
        };
        fields.push(match syntax.value(text) {
            Value::Text(text @ [_, ..]) if scale > 0 => Value::Text(with_point(text, scale, arena)?),
            value => value,
        });
    }
    Ok(())
}

fn places(format: &Fixed, charset: Charset, line: &[u8]) -> Vec<Option<usize>> {
    let (mut places, mut encoded) = (Vec::with_capacity(line.len() + 1), Vec::new());
    for (at, character) in String::from_utf8_lossy(line).char_indices() {
        encoded.clear();
        if format.in_bytes {
            charset.encode(&line[at..at + character.len_utf8()], &mut encoded).ok();
        }
        places.push(Some(at));
        places.extend(std::iter::repeat_n(None, encoded.len().saturating_sub(1)));
    }
    places.push(Some(line.len()));
    places
}

fn with_point<'a>(text: &[u8], scale: usize, arena: &'a Bump) -> Result<&'a [u8], String> {
    let digits = if let [b'-' | b'+', digits @ ..] = text { digits } else { text };
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return Err(format!("{} is not a whole number, as a field with `scale` must be", Value::Text(text).excerpt()));
    }
    let digits = String::from_utf8_lossy(digits);
    let significant = digits.trim_start_matches('0');
    let padded = format!("{significant:0>width$}", width = scale + 1);
    let (whole, fraction) = padded.split_at(padded.len() - scale);
    let sign = if text[0] == b'-' && !significant.is_empty() { "-" } else { "" };
    Ok(arena.alloc_str(&format!("{sign}{whole}.{fraction}")).as_bytes())
}
