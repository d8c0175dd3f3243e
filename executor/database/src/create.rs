//! The statement that makes a table for a job's records.

use consign_manifest::{DataType, DestinationTable, Engine, Matching, Outgoing, Source, TableName};

use crate::error::{Error, Kind, Result};

/// MySQL counts four bytes for each character of a `varchar` towards 65,535 for a row.
const MYSQL_ROW_CHARACTERS: u32 = 2000;

pub fn create_table(
    load: &DestinationTable,
    table: &TableName,
    columns: &[Outgoing],
    source: &Source,
) -> Result<String> {
    let engine = load.link.engine;
    let names: Vec<_> = match &load.matching {
        Matching::Listed(names) => names.clone(),
        _ => columns.iter().filter(|column| column.is_named).map(|column| column.name.clone()).collect(),
    };
    if names.is_empty() || (names.len() != columns.len() && !columns.is_empty()) {
        let problem =
            format!("the table {table} cannot be made, since not every column has a name. Name each with `as`");
        return Err(Error::new(Kind::Invalid, problem));
    }
    let same_engine = match source {
        Source::Tables(tables) if tables.links.iter().all(|link| link.engine == engine) => &tables.columns[..],
        _ => &[],
    };
    let mut room = MYSQL_ROW_CHARACTERS;
    let mut define = |(position, name): (usize, &String)| {
        let (data_type, field) = columns.get(position).map_or((DataType::TEXT, None), |it| (it.data_type, it.field));
        let native = field.and_then(|field| same_engine.get(field)).map(|column| column.native.as_str());
        let is_key = load.key.iter().any(|key| key.eq_ignore_ascii_case(name));
        let definition = match engine {
            Engine::PostgreSql => in_postgresql(data_type, native),
            Engine::MySql => in_mysql(data_type, native.is_some(), is_key, &mut room),
        };
        format!("{} {definition}", engine.quote(name))
    };
    let mut parts: Vec<_> = names.iter().enumerate().map(&mut define).collect();
    let spelled = |key: &String| engine.quote(names.iter().find(|name| name.eq_ignore_ascii_case(key)).unwrap_or(key));
    if !load.key.is_empty() {
        parts.push(format!("PRIMARY KEY ({})", load.key.iter().map(spelled).collect::<Vec<_>>().join(", ")));
    }
    let options = if engine == Engine::MySql { " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4" } else { "" };
    Ok(format!("CREATE TABLE IF NOT EXISTS {} ({}){options}", engine.table(table), parts.join(", ")))
}

/// The bits of the smallest signed type that holds an integer.
fn signed_bits(bits: u8, unsigned: bool) -> u8 {
    bits + u8::from(unsigned)
}

fn in_postgresql(data_type: DataType, native: Option<&str>) -> String {
    // A type that a user defined has its schema in its name, and may be missing at the destination.
    let built_in = native.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    match (data_type, built_in) {
        (DataType::Other, Some("bit")) => "varbit",
        (DataType::Other, Some("char" | "_bit" | "_char")) => "text",
        (DataType::Other | DataType::Json | DataType::Time { .. }, Some(name)) => name,
        (DataType::Boolean, _) => "boolean",
        (DataType::Integer { bits, unsigned }, _) => match signed_bits(bits, unsigned) {
            ..=16 => "smallint",
            17..=32 => "integer",
            33..=64 => "bigint",
            _ => "numeric(20)",
        },
        (DataType::Decimal { precision, scale }, _) => return format!("numeric({precision},{scale})"),
        (DataType::Number, _) => "numeric",
        (DataType::Float, _) => "real",
        (DataType::Double, _) => "double precision",
        (DataType::Text { length: Some(length @ 1..=10_485_760) }, _) => return format!("varchar({length})"),
        (DataType::Text { .. } | DataType::Other, _) => "text",
        (DataType::Binary, _) => "bytea",
        (DataType::Day, _) => "date",
        (DataType::Time { .. }, _) => "time",
        (DataType::Timestamp { .. }, _) => "timestamp",
        (DataType::Instant { .. }, _) => "timestamptz",
        (DataType::Json, _) => "json",
    }
    .into()
}

fn in_mysql(data_type: DataType, is_from_mysql: bool, is_key: bool, room: &mut u32) -> String {
    match data_type {
        DataType::Boolean => "boolean",
        DataType::Integer { bits, unsigned } => {
            let sizes = [(8, "tinyint"), (16, "smallint"), (32, "int")];
            let name = sizes.iter().find(|(most, _)| bits <= *most).map_or("bigint", |(_, name)| name);
            return format!("{name}{}", if unsigned { " unsigned" } else { "" });
        }
        DataType::Decimal { precision: precision @ ..=65, scale: scale @ 0..=30 } if scale as u16 <= precision => {
            return format!("decimal({precision},{scale})");
        }
        DataType::Decimal { .. } | DataType::Number => "decimal(65,30)",
        DataType::Float => "float",
        DataType::Double => "double",
        DataType::Text { length: Some(length @ ..=768) } if is_key => {
            return format!("varchar({length}) COLLATE utf8mb4_bin");
        }
        DataType::Text { .. } | DataType::Other if is_key => "varchar(255) COLLATE utf8mb4_bin",
        DataType::Text { length: Some(length) } if length <= *room => {
            *room -= length;
            return format!("varchar({length})");
        }
        DataType::Text { .. } | DataType::Other => "longtext",
        DataType::Binary if is_key => "varbinary(255)",
        DataType::Binary => "longblob",
        DataType::Day => "date",
        DataType::Time { digits } => return format!("time({})", digits.min(6)),
        // A `timestamp` holds only the years 1970 to 2038.
        DataType::Instant { digits } if is_from_mysql => return format!("timestamp({digits}) NULL"),
        DataType::Timestamp { digits } | DataType::Instant { digits } => return format!("datetime({})", digits.min(6)),
        DataType::Json => "json",
    }
    .into()
}
