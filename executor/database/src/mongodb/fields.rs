//! The kinds in which a field is read or written. A column's `native` names one.
//!
//! | Kind | Is |
//! |---|---|
//! | `any` | Whatever the document has, with its own type |
//! | `extended` | The same, but a subdocument or an array is in canonical Extended JSON, for a field of the kind `json` |
//! | `exact` | Every value in canonical Extended JSON, for a copy into another collection |
//! | `rest` | The fields that no other column takes, as JSON |
//! | `array ITEM SPLITTER` | An array's items, joined |
//! | `string`, `objectid`, `int`, `long`, `double`, `decimal`, `date`, `bool`, `bytes`, `json` | A value of that type |

use consign_manifest::{DataType, TypedColumn};

use crate::engine::Syntax;
use crate::schema::{Accepts, Column};

pub const SYNTAX: Syntax = Syntax {
    name_quote: '`',
    folds_names: false,
    has_backticks: true,
    has_square_brackets: false,
    has_backslash_escapes: true,
    has_hash_comments: false,
    has_dollar_quotes: false,
    has_hex_strings: false,
    text_type: "string",
    reserved_words: "",
};

/// The kind that keeps values of this type.
pub fn kind_for(data_type: DataType) -> &'static str {
    match data_type {
        DataType::Untyped => "any",
        DataType::Boolean => "bool",
        DataType::Integer { bits: ..32, .. } | DataType::Integer { bits: 32, unsigned: false } => "int",
        DataType::Integer { bits: 64, unsigned: true } => "decimal",
        DataType::Integer { .. } => "long",
        DataType::Decimal { .. } | DataType::Number | DataType::Money { .. } => "decimal",
        DataType::Float | DataType::Double => "double",
        DataType::Binary => "bytes",
        DataType::Day | DataType::Timestamp { .. } | DataType::Instant { .. } => "date",
        DataType::Json | DataType::Array(_) => "json",
        _ => "string",
    }
}

pub fn typed(name: &str, kind: &str) -> TypedColumn {
    let data_type = match kind {
        "any" | "extended" => DataType::Untyped,
        "bool" => DataType::Boolean,
        "int" => DataType::Integer { bits: 32, unsigned: false },
        "long" => DataType::LONG,
        "decimal" => DataType::Number,
        "double" => DataType::Double,
        "bytes" => DataType::Binary,
        "date" => DataType::Instant { digits: 3 },
        "json" | "exact" | "rest" => DataType::Json,
        _ => DataType::TEXT,
    };
    TypedColumn { name: name.into(), data_type, native: kind.into() }
}

pub fn field_for(column: TypedColumn) -> Column {
    let kind = if column.native.is_empty() { kind_for(column.data_type) } else { &column.native };
    let is_respelled = !["string", "int", "long", "bool", "bytes", "date"].contains(&kind);
    Column {
        accepts: Accepts {
            null: true,
            nul_character: true,
            infinity: kind != "date",
            has_one_null: ["json", "any"].contains(&kind),
            is_respelled,
            ..Accepts::default()
        },
        ..Column::plain(typed(&column.name, kind))
    }
}
