//! SQLite does not enforce declared types, so Consign gives them their usual meanings and checks values both ways.

use consign_manifest::{DataType, TypedColumn};

use crate::engine::Syntax;

pub const SYNTAX: Syntax = Syntax {
    name_quote: '"',
    folds_names: false,
    has_backticks: true,
    has_square_brackets: true,
    has_backslash_escapes: false,
    has_hash_comments: false,
    has_dollar_quotes: false,
    has_hex_strings: true,
    text_type: "text",
    reserved_words: "index limit",
};

/// The `native` of a column that has no declared type.
pub const NO_TYPE: &str = "none";

/// The type of a column. The `declaration` of an expression is empty.
pub fn typed(name: &str, declaration: &str) -> TypedColumn {
    let native = declaration.to_ascii_lowercase();
    let base = native.split('(').next().unwrap_or_default().trim();
    let sizes: Vec<u32> = native.split(['(', ',', ')']).skip(1).map_while(|size| size.trim().parse().ok()).collect();
    let has = |words: &[&str]| words.iter().any(|word| base.contains(word));
    let digits = sizes.first().map_or(6, |&digits| digits.min(9) as u8);
    let data_type = match (base.trim_end_matches("_text"), &sizes[..]) {
        ("boolean" | "bool", _) => DataType::Boolean,
        ("decimal" | "numeric", &[precision, scale]) => {
            DataType::Decimal { precision: precision as u16, scale: scale as i16 }
        }
        ("decimal" | "numeric", &[precision]) => DataType::Decimal { precision: precision as u16, scale: 0 },
        ("decimal" | "numeric", _) => DataType::Number,
        ("date", _) => DataType::Day,
        ("time", _) => DataType::Duration { digits },
        ("timestamptz" | "datetimeoffset", _) => DataType::Instant { digits },
        _ if base.starts_with("timestamp") && native.ends_with("with time zone") => DataType::Instant { digits },
        ("datetime" | "datetime2" | "smalldatetime" | "timestamp" | "timestamp without time zone", _) => {
            DataType::Timestamp { digits }
        }
        ("json", _) => DataType::Json,
        // From here on, these are the rules by which SQLite itself chooses an affinity.
        _ if has(&["int"]) => DataType::LONG,
        _ if has(&["char", "clob", "text"]) => DataType::Text { length: sizes.first().copied() },
        _ if has(&["blob"]) => DataType::Binary,
        _ if has(&["real", "floa", "doub"]) => DataType::Double,
        _ => DataType::Untyped,
    };
    TypedColumn { name: name.into(), data_type, native: if native.is_empty() { NO_TYPE.into() } else { native } }
}

/// Whether the column's affinity turns a text that looks like a number into one.
pub fn makes_numbers(native: &str) -> bool {
    native != NO_TYPE
        && (native.contains("int") || !["char", "clob", "text", "blob"].iter().any(|it| native.contains(it)))
}

/// The declaration for a type. Numbers stay numbers, so that conditions compare them rightly, unless they may have
/// more digits than SQLite's 15.
pub fn declared(data_type: DataType) -> String {
    match data_type {
        DataType::Boolean => "boolean",
        DataType::Integer { bits: 64, unsigned: true } => "decimal_text(20,0)",
        DataType::Integer { .. } => "integer",
        DataType::Decimal { precision: precision @ ..=18, scale: 0 } => return format!("decimal({precision},0)"),
        DataType::Decimal { precision: precision @ 16.., scale: scale @ 0.. } => {
            return format!("decimal_text({precision},{scale})");
        }
        DataType::Decimal { precision, scale: scale @ 0.. } => return format!("decimal({precision},{scale})"),
        DataType::Decimal { .. } | DataType::Number | DataType::Money { .. } => "decimal_text",
        DataType::Float | DataType::Double => "real",
        DataType::Text { length: Some(length) } => return format!("varchar({length})"),
        DataType::Binary => "blob",
        DataType::Day => "date",
        DataType::Time { .. } | DataType::Duration { .. } => "time",
        DataType::Timestamp { .. } => "datetime",
        DataType::Instant { .. } => "timestamptz",
        DataType::Json | DataType::Array(_) => "json_text",
        DataType::Text { .. } | DataType::Bits { .. } | DataType::Other | DataType::Untyped => "text",
    }
    .into()
}
