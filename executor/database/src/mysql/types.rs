//! MySQL's types in Consign's terms.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, FixedOffset};
use consign_manifest::{DataType, TypedColumn};
use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::packets::Column;

use crate::rows::exact_double;
use crate::schema::{Accepts, Check};

const BINARY_CHARACTER_SET: u16 = 63;

/// The type of a result's column, by way of the declaration that it could have.
pub fn typed(column: &Column) -> TypedColumn {
    use ColumnType::*;
    let length = column.column_length();
    let digits = column.decimals();
    let is_unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let integer = |name: &str| format!("{name}{}", if is_unsigned { " unsigned" } else { "" });
    let time = |name: &str| format!("{name}({})", digits.min(6));
    let native = match column.column_type() {
        MYSQL_TYPE_TINY => integer("tinyint"),
        MYSQL_TYPE_SHORT => integer("smallint"),
        MYSQL_TYPE_INT24 => integer("mediumint"),
        MYSQL_TYPE_LONG => integer("int"),
        MYSQL_TYPE_LONGLONG => integer("bigint"),
        MYSQL_TYPE_YEAR => "year".into(),
        MYSQL_TYPE_BIT => format!("bit({length})"),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length counts the sign and the point.
            let precision = length.saturating_sub(u32::from(!is_unsigned) + u32::from(digits > 0));
            format!("decimal({},{digits})", precision.max(digits.into()).max(1))
        }
        MYSQL_TYPE_FLOAT => "float".into(),
        MYSQL_TYPE_DOUBLE => "double".into(),
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => "date".into(),
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => time("time"),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => time("datetime"),
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => time("timestamp"),
        MYSQL_TYPE_JSON => "json".into(),
        MYSQL_TYPE_NULL => "text".into(),
        _ if column.character_set() == BINARY_CHARACTER_SET => "blob".into(),
        MYSQL_TYPE_VARCHAR | MYSQL_TYPE_VAR_STRING | MYSQL_TYPE_STRING => format!("varchar({})", length / 4),
        _ => "text".into(),
    };
    let mut typed = declared(&column.name_str(), native);
    // The length is that of the longest label, and labels get added.
    if column.flags().intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG)
        && matches!(typed.data_type, DataType::Text { .. })
    {
        typed.data_type = DataType::TEXT;
    }
    typed
}

/// The type of a column with a declaration such as `decimal(8,2) unsigned`.
pub fn declared(name: &str, native: String) -> TypedColumn {
    let mut words = native.split(['(', ',', ')', ' ']);
    let base = words.next().unwrap_or_default();
    let sizes: Vec<u32> = words.map_while(|word| word.parse().ok()).collect();
    let integer = |bits| DataType::Integer { bits, unsigned: native.contains("unsigned") };
    let digits = sizes.first().map_or(0, |&digits| digits as u8);
    let data_type = match (base, &sizes[..]) {
        ("tinyint", _) => integer(8),
        ("smallint" | "year", _) => integer(16),
        ("mediumint", _) => integer(24),
        ("int", _) => integer(32),
        ("bigint", _) => integer(64),
        ("bit", [1]) => DataType::Boolean,
        ("bit", _) => DataType::Integer { bits: digits, unsigned: true },
        ("decimal" | "float" | "double", &[precision, scale]) => {
            DataType::Decimal { precision: precision as u16, scale: scale as i16 }
        }
        ("float", _) => DataType::Float,
        ("double", _) => DataType::Double,
        ("char" | "varchar", &[length]) => DataType::Text { length: Some(length) },
        ("tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set", _) => DataType::TEXT,
        ("date", _) => DataType::Day,
        ("time", _) => DataType::Duration { digits },
        ("datetime", _) => DataType::Timestamp { digits },
        ("timestamp", _) => DataType::Instant { digits },
        ("json", _) => DataType::Json,
        ("uuid" | "inet4" | "inet6", _) => DataType::Other,
        // Blobs, and geometry in the server's own form.
        _ => DataType::Binary,
    };
    TypedColumn { name: name.into(), data_type, native }
}

/// What a column accepts. `offset` is the UTC offset that rows are loaded at.
pub fn accepts(column: &TypedColumn, collation: &str, is_nullable: bool, offset: FixedOffset) -> Accepts {
    let native = column.native.clone();
    let base = native.split(['(', ' ']).next().unwrap_or_default();
    let check: Option<Check> = match (base, column.data_type) {
        (_, DataType::Boolean) => Some(Arc::new(|text| Ok(Some(if text == "t" { "1" } else { "0" }.into())))),
        (_, DataType::Instant { .. }) => Some(Arc::new(move |text| at_offset(text, offset))),
        (_, DataType::Json) => Some(Arc::new(json)),
        // The shortest spelling of the largest float is above it, as a double.
        (_, DataType::Float) => Some(Arc::new(|text| {
            let is_large = text.len() > 30 || text.contains(['e', 'E']);
            Ok(is_large.then(|| text.parse::<f32>().ok()).flatten().map(|number| format!("{:e}", f64::from(number))))
        })),
        ("year", _) => Some(Arc::new(year)),
        ("enum" | "set", _) => {
            let labels = native.clone();
            Some(Arc::new(move |text| label(text, &labels)))
        }
        // Spaces beyond its end would go without a warning.
        ("tinytext" | "text", _) => {
            let most = if base == "text" { 65_535 } else { 255 };
            let bytes = most_bytes(collation);
            Some(Arc::new(move |text| {
                let is_too_long = text.ends_with(' ') && text.chars().map(bytes).sum::<usize>() > most;
                if is_too_long { Err("is too long for {}") } else { Ok(None) }
            }))
        }
        _ => None,
    };
    Accepts {
        // Null would become the present time.
        null: is_nullable || base != "timestamp",
        nul_character: true,
        padding: base == "char",
        is_respelled: ["enum", "set", "binary"].contains(&base) || column.data_type == DataType::Other,
        check,
        ..Accepts::default()
    }
}

/// The most bytes that a character takes in a collation's character set.
fn most_bytes(collation: &str) -> fn(char) -> usize {
    match collation.split('_').next().unwrap_or_default() {
        "utf32" => |_| 4,
        "utf16" | "utf16le" | "ucs2" => |character| 2 * character.len_utf16(),
        "gb18030" | "ujis" | "eucjpms" => |character| if character.is_ascii() { 1 } else { 4 },
        _ => char::len_utf8,
    }
}

fn at_offset(text: &str, offset: FixedOffset) -> Result<Option<String>, &'static str> {
    let instant = DateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f%:z").map_err(|_| "is out of range for {}")?;
    Ok(Some(instant.with_timezone(&offset).naive_local().to_string()))
}

/// Checks the numbers in JSON, which the server keeps as integers of 64 bits or as doubles.
fn json(text: &str) -> Result<Option<String>, &'static str> {
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut numbers = text.split(|c: char| {
        is_in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_in_string || !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    });
    let is_kept = |number: &str| {
        number.len() <= 15
            || number.parse::<i64>().is_ok()
            || number.parse::<u64>().is_ok()
            || exact_double(number).is_some()
    };
    if numbers.all(is_kept) { Ok(None) } else { Err("has a number with more digits than {} keeps") }
}

/// Checks a `year`, since the server would turn 24 into 2024.
fn year(text: &str) -> Result<Option<String>, &'static str> {
    match text.parse() {
        Ok(0) => Ok(Some("0000".into())),
        Ok(1901..=2155) => Ok(None),
        _ => Err("is out of range for {}"),
    }
}

/// Checks an `enum` or `set` value, since the server would take a number for a position among the labels.
fn label(text: &str, declaration: &str) -> Result<Option<String>, &'static str> {
    let is_position = text.trim().parse::<i64>().is_ok() && !declaration.contains(&format!("'{text}'"));
    if is_position { Err("is not a label of {}") } else { Ok(None) }
}

/// A value as an `enum`, a `set` or a `binary` holds it. `None` if it names a label that the column lacks.
pub fn as_held(text: &str, declaration: &str) -> Option<String> {
    let (base, rest) = declaration.split_once('(')?;
    let inside = rest.rsplit_once(')')?.0;
    if base == "binary" {
        return Some(format!("{text:0<width$}", width = r"\x".len() + 2 * inside.parse::<usize>().ok()?));
    }
    let labels = labels(inside);
    let position = |wanted: &str| {
        let wanted = wanted.trim_end_matches(' ');
        let in_any_case = || labels.iter().position(|label| label.to_lowercase() == wanted.to_lowercase());
        labels.iter().position(|label| label == wanted).or_else(in_any_case)
    };
    let members = if base == "enum" { vec![text] } else { text.split_terminator(',').collect() };
    let positions: BTreeSet<_> = members.into_iter().map(position).collect::<Option<_>>()?;
    Some(positions.into_iter().map(|at| labels[at].as_str()).collect::<Vec<_>>().join(","))
}

/// The labels in a list such as `'a','it''s'`.
fn labels(list: &str) -> Vec<String> {
    let mut labels = vec![String::new()];
    let mut characters = list.chars().skip(1);
    while let Some(character) = characters.next() {
        let last = labels.len() - 1;
        match (character, if "'\\".contains(character) { characters.next() } else { None }) {
            ('\'', Some(',')) => labels.extend(characters.next().map(|_| String::new())),
            ('\'', None) => {}
            ('\\', Some('n')) => labels[last].push('\n'),
            ('\\', Some('r')) => labels[last].push('\r'),
            ('\\', Some('0')) => labels[last].push('\0'),
            (character, escaped) => labels[last].push(escaped.unwrap_or(character)),
        }
    }
    labels
}
