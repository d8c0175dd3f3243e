//! PostgreSQL's types in Consign's terms.

use std::sync::Arc;

use consign_manifest::{DataType, Item, TypedColumn};

use crate::schema::{Accepts, Check};

/// A type as the catalog or a result names it. A domain has been resolved to its base.
pub struct Type<'a> {
    pub schema: &'a str,
    pub name: &'a str,
    pub modifier: i32,
    /// The type of the items, if this is an array.
    pub item: Option<&'a str>,
    /// The digits after the point of `money`, which follow the server's locale.
    pub money_scale: u8,
}

impl Type<'_> {
    pub fn column(&self, column: &str) -> TypedColumn {
        let name = self.name;
        let data_type = self.data_type();
        let native = match data_type {
            _ if self.schema != "pg_catalog" => format!("{}.{name}", self.schema),
            DataType::Decimal { precision, scale } => format!("{name}({precision},{scale})"),
            DataType::Text { length: Some(length) } => format!("{name}({length})"),
            _ => name.into(),
        };
        TypedColumn { name: column.into(), data_type, native }
    }

    fn data_type(&self) -> DataType {
        // A length, or a precision and a scale, are stored with four added.
        let size = u32::try_from(self.modifier - 4).ok();
        let digits = u8::try_from(self.modifier).unwrap_or(6);
        let integer = |bits| DataType::Integer { bits, unsigned: false };
        match self.item.filter(|_| self.name.starts_with('_')) {
            Some("int2" | "int4" | "int8" | "oid" | "numeric" | "float4" | "float8") => {
                return DataType::Array(Item::Number);
            }
            Some("bool") => return DataType::Array(Item::Boolean),
            Some("json" | "jsonb") => return DataType::Array(Item::Json),
            // The items of a `box` array have `;` between them.
            Some("box") | None => {}
            Some(_) => return DataType::Array(Item::Text),
        }
        match self.name {
            "citext" => DataType::TEXT,
            _ if self.schema != "pg_catalog" => DataType::Other,
            "bool" => DataType::Boolean,
            "int2" => integer(16),
            "int4" => integer(32),
            "int8" => integer(64),
            "oid" => DataType::Integer { bits: 32, unsigned: true },
            "numeric" => size.map_or(DataType::Number, |size| DataType::Decimal {
                precision: (size >> 16) as u16,
                scale: ((size & 0x7ff) ^ 0x400) as i16 - 0x400,
            }),
            "money" => DataType::Money { scale: self.money_scale },
            "float4" => DataType::Float,
            "float8" => DataType::Double,
            "varchar" | "bpchar" => DataType::Text { length: size },
            "text" | "unknown" => DataType::TEXT,
            "name" => DataType::Text { length: Some(63) },
            "bytea" => DataType::Binary,
            "bit" => DataType::Bits { length: u32::try_from(self.modifier).ok() },
            "varbit" => DataType::Bits { length: None },
            "date" => DataType::Day,
            "time" | "timetz" => DataType::Time { digits },
            "timestamp" => DataType::Timestamp { digits },
            "timestamptz" => DataType::Instant { digits },
            "json" | "jsonb" => DataType::Json,
            _ => DataType::Other,
        }
    }

    pub fn accepts(&self) -> Accepts {
        Accepts {
            null: true,
            empty: ["varbit", "tsvector", "tsquery", "char", "xml", "hstore", "ltree"].contains(&self.name),
            nul_character: false,
            infinity: true,
            offset: self.name == "timetz",
            padding: self.name == "bpchar",
            has_one_null: false,
            is_respelled: self.name == "timetz"
                || matches!(
                    self.data_type(),
                    DataType::Other | DataType::Array(_) | DataType::Money { .. } | DataType::Bits { .. }
                ),
            check: match self.name {
                "name" => Some(checking(|text| text.len() <= 63)),
                // One byte, which may be written as an octal escape.
                "char" => Some(checking(|text| text.len() <= 1 || (text.len() == 4 && text.starts_with('\\')))),
                _ => None,
            },
        }
    }
}

/// A length check, for a type to which the server would silently cut a longer value.
fn checking(fits: fn(&str) -> bool) -> Check {
    Arc::new(move |text| if fits(text) { Ok(None) } else { Err("is too long for {}") })
}

/// A float with the fewest digits that give it back, as servers from version 12 on write it.
pub fn shortest_float(text: &str, data_type: DataType) -> Option<String> {
    let (plain, scientific, most_digits) = if data_type == DataType::Float {
        text.parse::<f32>().ok().map(|number| (number.to_string(), format!("{number:e}"), 6))?
    } else {
        text.parse::<f64>().ok().map(|number| (number.to_string(), format!("{number:e}"), 15))?
    };
    let (digits, exponent) = scientific.split_once('e')?;
    let exponent: i32 = exponent.parse().ok()?;
    Some(if (-4..most_digits).contains(&exponent) { plain } else { format!("{digits}e{exponent:+03}") })
}
