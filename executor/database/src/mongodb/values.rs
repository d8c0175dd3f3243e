//! Between BSON and the text of rows, in each of the kinds that `fields` lists.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, Decimal128, RawBson, RawBsonRef as Raw, RawDocument};
use chrono::DateTime;
use consign_manifest::DataType;
use consign_value::Zone;

use super::fields::{kind_for, typed};
use crate::{instants, rows};

/// The field with this name or, if there is none, at this dotted path.
pub fn field<'d>(document: &'d RawDocument, name: &str) -> bson::error::Result<Option<Raw<'d>>> {
    let step = |value: Option<Raw<'d>>, step: &str| match (value, step.parse()) {
        (Some(Raw::Document(inner)), _) => inner.get(step),
        (Some(Raw::Array(items)), Ok(position)) => items.get(position),
        _ => Ok(None),
    };
    match document.get(name)? {
        None if name.contains('.') => name.split('.').try_fold(Some(Raw::Document(document)), step),
        found => Ok(found),
    }
}

/// The value at a dotted path. Where a name meets an array, it gives the array of what the items have.
pub fn at_path(value: Raw, path: &str) -> bson::error::Result<Option<RawBson>> {
    let (step, rest) = path.split_once('.').map_or((path, None), |(step, rest)| (step, Some(rest)));
    let inner = match (value, step.parse()) {
        (Raw::Document(inner), _) => inner.get(step)?,
        (Raw::Array(items), Ok(position)) => items.get(position)?,
        (Raw::Array(items), Err(_)) => {
            let found = items.into_iter().map(|item| at_path(item?, path)).collect::<Result<Vec<_>, _>>()?;
            return Ok(Some(RawBson::Array(found.into_iter().flatten().collect())));
        }
        _ => None,
    };
    match (inner, rest) {
        (Some(inner), Some(rest)) => at_path(inner, rest),
        _ => Ok(inner.map(RawBson::from)),
    }
}

/// The kind in which a value is read when its own type counts.
pub fn kind_of(value: Raw) -> &'static str {
    match value {
        Raw::Int32(_) | Raw::Int64(_) => "long",
        Raw::Double(_) | Raw::Decimal128(_) => "decimal",
        Raw::Boolean(_) => "bool",
        Raw::DateTime(_) => "date",
        Raw::Binary(binary) if binary.subtype != BinarySubtype::Uuid => "bytes",
        Raw::String(_) | Raw::Symbol(_) | Raw::ObjectId(_) | Raw::Binary(_) => "string",
        _ => "json",
    }
}

/// Appends a field as a cell. `None` is a field that is missing.
pub fn cell(value: Option<Raw>, kind: &str, out: &mut Vec<u8>) {
    let Some(value) = value.filter(|value| kind == "exact" || !matches!(value, Raw::Null | Raw::Undefined)) else {
        return out.extend_from_slice(rows::NULL);
    };
    let start = out.len();
    let kind = if kind == "any" || kind == "extended" {
        let own = kind_of(value);
        out.push(rows::tag(if own == "date" { DataType::Instant { digits: 9 } } else { typed("", own).data_type }));
        if kind == "extended" && own == "json" { "exact" } else { own }
    } else {
        kind
    };
    if spell(value, kind, out).is_none() {
        out.truncate(start);
        out.extend_from_slice(rows::MISMATCH);
        escaped(out, |text| json(value, false, text));
    }
}

fn escaped(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<()> {
    let mut text = Vec::new();
    write(&mut text).map(|()| rows::escape(&text, out))
}

/// `None` if the value is not of the kind.
fn spell(value: Raw, kind: &str, out: &mut Vec<u8>) -> Option<()> {
    let mut digits = itoa::Buffer::new();
    match (kind, value) {
        ("string" | "objectid", Raw::String(text) | Raw::Symbol(text)) => rows::escape(text.as_bytes(), out),
        ("string" | "objectid", Raw::ObjectId(id)) => rows::write_hex(&id.bytes(), out),
        ("string", Raw::Binary(binary)) => {
            write!(out, "{}", bson::Uuid::from_bytes(binary.bytes.try_into().ok()?)).ok()?
        }
        ("int" | "long" | "double" | "decimal", Raw::Int32(number)) => {
            out.extend_from_slice(digits.format(number).as_bytes())
        }
        ("long" | "decimal", Raw::Int64(number)) => out.extend_from_slice(digits.format(number).as_bytes()),
        ("double" | "decimal", Raw::Double(number)) => rows::write_float(number, out),
        ("decimal", Raw::Decimal128(number)) => write!(out, "{number}").ok()?,
        ("bool", Raw::Boolean(is)) => out.push(if is { b't' } else { b'f' }),
        ("date", Raw::DateTime(time)) => {
            instants::write(DateTime::from_timestamp_millis(time.timestamp_millis())?, out)?
        }
        ("bytes", Raw::Binary(binary)) => {
            out.extend_from_slice(rows::HEX);
            rows::write_hex(binary.bytes, out);
        }
        ("json" | "rest", _) => escaped(out, |text| json(value, false, text))?,
        ("exact", _) => escaped(out, |text| json(value, true, text))?,
        (_, Raw::Array(items)) => {
            let splitter = array_kind(kind)?.1;
            for (at, item) in items.into_iter().enumerate() {
                let (item, mut text) = (item.ok()?, Vec::new());
                spell(item, Some(kind_of(item)).filter(|own| *own != "bool").unwrap_or("json"), &mut text)?;
                // Such an item would come back as two.
                if !splitter.is_empty() && memchr::memmem::find(&text, splitter.as_bytes()).is_some() {
                    return None;
                }
                rows::escape(if at > 0 { splitter.as_bytes() } else { b"" }, out);
                out.extend_from_slice(&text);
            }
        }
        _ => return None,
    }
    Some(())
}

/// The kind of the items of an array, and what stands between them.
fn array_kind(kind: &str) -> Option<(&str, &str)> {
    kind.strip_prefix("array ")?.split_once(' ')
}

/// Writes plain JSON, in which ids, times and bytes are strings, or else canonical Extended JSON.
fn json(value: Raw, is_exact: bool, out: &mut Vec<u8>) -> Option<()> {
    let string = |text: &str, out: &mut Vec<u8>| serde_json::to_writer(out, text).ok();
    match value {
        Raw::Document(document) => {
            out.push(b'{');
            for (at, member) in document.iter().enumerate() {
                let (name, value) = member.ok()?;
                out.extend((at > 0).then_some(b','));
                string(name.as_str(), out)?;
                out.push(b':');
                json(value, is_exact, out)?;
            }
            out.push(b'}');
        }
        Raw::Array(items) => {
            out.push(b'[');
            for (at, item) in items.into_iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                json(item.ok()?, is_exact, out)?;
            }
            out.push(b']');
        }
        _ if is_exact => serde_json::to_writer(out, &Bson::try_from(value).ok()?.into_canonical_extjson()).ok()?,
        Raw::Null | Raw::Undefined => out.extend_from_slice(b"null"),
        Raw::Boolean(is) => write!(out, "{is}").ok()?,
        Raw::String(text) => string(text, out)?,
        Raw::DateTime(time) if let Ok(text) = time.try_to_rfc3339_string() => string(&text, out)?,
        Raw::Binary(binary) if kind_of(value) == "bytes" => string(&BASE64_STANDARD.encode(binary.bytes), out)?,
        _ if ["json", "date"].contains(&kind_of(value)) => {
            serde_json::to_writer(out, &Bson::try_from(value).ok()?.into_relaxed_extjson()).ok()?
        }
        _ => {
            let mut text = Vec::new();
            spell(value, kind_of(value), &mut text)?;
            // JSON has no NaN and no infinities.
            let is_number = kind_of(value) != "string" && text.last().is_some_and(u8::is_ascii_digit);
            if is_number { out.extend_from_slice(&text) } else { string(str::from_utf8(&text).ok()?, out)? }
        }
    }
    Some(())
}

/// Reads the text of a cell. `None` if the kind cannot hold it as it is.
pub fn parse(cell: &[u8], kind: &str, zone: Zone) -> Option<Bson> {
    let text = str::from_utf8(cell).ok()?;
    Some(match kind {
        "any" => match rows::untag(cell) {
            (DataType::LONG | DataType::Number, digits) => number(str::from_utf8(digits).ok()?)?,
            (data_type, value) => parse(value, kind_for(data_type), zone)?,
        },
        "string" => text.into(),
        "objectid" => Bson::ObjectId(text.parse().ok()?),
        "int" => Bson::Int32(text.parse().ok()?),
        "long" => Bson::Int64(text.parse().ok()?),
        "double" => Bson::Double(text.parse().ok()?),
        "decimal" => text.parse::<Decimal128>().ok()?.into(),
        "bool" => {
            Bson::Boolean(["f", "t", "false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word))? % 2 == 1)
        }
        "date" => {
            let instant = instants::read(cell, zone).filter(|it| it.timestamp_subsec_nanos() % 1_000_000 == 0)?;
            bson::DateTime::from_millis(instant.timestamp_millis()).into()
        }
        "bytes" => {
            Binary { subtype: BinarySubtype::Generic, bytes: rows::read_hex(cell).unwrap_or(cell.into()) }.into()
        }
        "exact" => serde_json::from_str(text).ok()?,
        "json" => document(serde_json::from_str(text).ok()?)?,
        _ if text.is_empty() => Bson::Array(Vec::new()),
        _ => {
            let (item, splitter) = array_kind(kind)?;
            Bson::Array(text.split(splitter).map(|text| parse(text.as_bytes(), item, zone)).collect::<Option<_>>()?)
        }
    })
}

/// The narrowest type that keeps every digit.
fn number(text: &str) -> Option<Bson> {
    let integer = text.parse().map(Bson::Int32).or_else(|_| text.parse().map(Bson::Int64)).ok();
    let is_whole = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    let double = || {
        rows::exact_double(text)
            .filter(|_| !is_whole)
            .or(text.parse().ok().filter(|it: &f64| !it.is_finite() && !text.contains(['e', 'E'])))
    };
    integer.or_else(|| double().map(Bson::Double)).or_else(|| text.parse::<Decimal128>().ok().map(Bson::from))
}

/// Converts JSON, with the digits of its numbers. An object of Extended JSON, such as `{"$oid": …}`, is that value.
fn document(json: &serde_json::value::RawValue) -> Option<Bson> {
    let text = json.get();
    match text.as_bytes().first()? {
        b'[' => serde_json::from_str::<Vec<_>>(text).ok()?.into_iter().map(document).collect(),
        b'{' => match serde_json::from_str::<crate::arrays::Members>(text).ok()?.0 {
            members if members.first().is_some_and(|(name, _)| name.starts_with('$')) => {
                serde_json::from_str(text).ok()
            }
            members if members.iter().any(|(name, _)| name.contains('\0')) => None,
            members => members
                .into_iter()
                .map(|(name, json)| Some((name, document(json)?)))
                .collect::<Option<_>>()
                .map(Bson::Document),
        },
        b'-' | b'0'..=b'9' => number(text),
        _ => serde_json::from_str(text).ok(),
    }
}
