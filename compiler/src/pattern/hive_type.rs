//! The names of Hive's types.

use consign_manifest::DataType;

pub const NAMES: [&str; 14] = [
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal(10,2)",
    "boolean",
    "string",
    "varchar",
    "char",
    "date",
    "timestamp",
    "binary",
];

pub fn parse(text: &str) -> Option<DataType> {
    let text = text.to_ascii_lowercase().replace(char::is_whitespace, "");
    let (name, numbers) = match text.split_once('(') {
        Some((name, rest)) => {
            (name, rest.strip_suffix(')')?.split(',').map(|it| it.parse().ok()).collect::<Option<Vec<u16>>>()?)
        }
        None => (text.as_str(), Vec::new()),
    };
    let integer = |bits| DataType::Integer { bits, unsigned: false };
    Some(match (name, &numbers[..]) {
        ("tinyint", []) => integer(8),
        ("smallint", []) => integer(16),
        ("int" | "integer", []) => integer(32),
        ("bigint" | "long", []) => integer(64),
        ("float", []) => DataType::Float,
        ("double", []) => DataType::Double,
        ("decimal", &[precision @ 1..=38]) => DataType::Decimal { precision, scale: 0 },
        ("decimal", &[precision @ 1..=38, scale]) if scale <= precision => {
            DataType::Decimal { precision, scale: scale as i16 }
        }
        ("boolean", []) => DataType::Boolean,
        ("string" | "varchar" | "char", []) => DataType::TEXT,
        ("varchar" | "char", &[length @ 1..=u16::MAX]) => DataType::Text { length: Some(length.into()) },
        ("date", []) => DataType::Day,
        ("timestamp", []) => DataType::Timestamp { digits: 9 },
        ("binary" | "bytes", []) => DataType::Binary,
        _ => return None,
    })
}
