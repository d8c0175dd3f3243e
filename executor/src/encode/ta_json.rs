//! ThinkingData's JSON lines.

use bumpalo::Bump;
use consign_manifest::value::{DateForm, DateReader, DateWriter, ValueType, Zone};
use consign_manifest::{TaField, TaJson, TaOrigin};

use super::date_writer;
use super::json::{JsonWriter, enclose};
use super::literal::Literal;
use crate::error::{Error, Result};
use crate::value::{Cast, Value};

pub struct TaWriter {
    values: JsonWriter,
    /// `{"#type":"track"`
    opening: Literal,
    header: Vec<Member>,
    properties: Vec<Member>,
    /// Each group as a bit for every header member in it, and its names.
    required: Vec<(u64, String)>,
    times: DateReader,
}

struct Member {
    name: String,
    key: Literal,
    from: TaOrigin,
    cast: Option<Cast>,
    /// A date that is wanted as a string is still written in the member's format.
    keeps_dates: bool,
    is_time: bool,
    dates: DateWriter,
}

impl TaWriter {
    pub fn new(format: &TaJson, zone: Zone) -> Result<Self> {
        if format.header.len() > u64::BITS as usize {
            return Err(Error::bad_manifest("TA-JSON has no such number of header fields"));
        }
        let values = JsonWriter::default();
        let member = |field: &TaField| {
            Ok(Member {
                name: field.name.clone(),
                key: values.member(&field.name),
                from: field.from.clone(),
                cast: field.value_type.as_ref().map(|value_type| Cast::new(value_type, zone)).transpose()?,
                is_time: field.name == "#time",
                keeps_dates: field.value_type == Some(ValueType::String),
                dates: date_writer(&field.date_format, zone)?,
            })
        };
        let bits = |names: &[String]| {
            format.header.iter().rfold(0, |bits, field| bits << 1 | u64::from(names.contains(&field.name)))
        };
        let mut opening = b"{\"#type\":".to_vec();
        values.string(format.record_type.as_bytes(), &mut opening);
        Ok(Self {
            opening: Literal::new(opening),
            header: format.header.iter().map(member).collect::<Result<_>>()?,
            properties: format.properties.iter().map(member).collect::<Result<_>>()?,
            required: format.required.iter().map(|names| (bits(names), names.join(" or "))).collect(),
            times: DateReader::new(&[DateForm::YearFirst], zone).map_err(Error::bad_manifest)?,
            values,
        })
    }

    #[inline]
    pub fn write<'a>(
        &'a self,
        row: &[Value<'a>],
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), String> {
        self.opening.write(out);
        let (mut present, mut typed) = (0, Value::Null);
        for (position, member) in self.header.iter().enumerate() {
            let value = member.value(row, arena, &mut typed)?;
            if !matches!(value, Value::Null | Value::Text([])) {
                present |= 1 << position;
                if member.is_time && !matches!(value, Value::Date(_) | Value::Day(_)) && !self.is_time(value) {
                    return Err(format!("`#time` is {}, which is no time; give it the type `date`", value.excerpt()));
                }
                self.write_member(member, value, out)?;
            }
        }
        if let Some((_, names)) = self.required.iter().find(|(bits, _)| bits & present == 0) {
            return Err(format!("a TA record needs a value for {names}"));
        }
        out.extend_from_slice(b",\"properties\":");
        let start = out.len();
        for member in &self.properties {
            let value = member.value(row, arena, &mut typed)?;
            if !matches!(value, Value::Null) {
                self.write_member(member, value, out)?;
            }
        }
        enclose(out, start);
        out.push(b'}');
        Ok(())
    }

    /// Whether a `#time` that was never a date still reads as one.
    fn is_time(&self, value: &Value) -> bool {
        matches!(value, Value::Text(text) if self.times.read(text).is_some())
    }

    #[inline(always)]
    fn write_member(&self, member: &Member, value: &Value, out: &mut Vec<u8>) -> std::result::Result<(), String> {
        member.key.write(out);
        self.values.value(value, Some(&member.dates), out).map_err(|reason| format!("`{}`: {reason}", member.name))
    }
}

impl Member {
    /// `typed` holds the value if it had to be made.
    #[inline(always)]
    fn value<'v, 'a>(
        &'a self,
        row: &'v [Value<'a>],
        arena: &'a Bump,
        typed: &'v mut Value<'a>,
    ) -> std::result::Result<&'v Value<'a>, String> {
        let constant;
        let value = match &self.from {
            TaOrigin::Constant(text) => {
                constant = Value::Text(text.as_bytes());
                *typed = Value::Text(text.as_bytes());
                &constant
            }
            TaOrigin::Column(index) => match row.get(*index) {
                Some(value) if self.cast.is_none() => return Ok(value),
                Some(value @ (Value::Date(_) | Value::Day(_))) if self.keeps_dates => return Ok(value),
                Some(value) => value,
                None => return Err(format!("`{}` needs the column with index {index}, of {}", self.name, row.len())),
            },
        };
        match &self.cast {
            Some(cast) if !cast.apply(value, arena, typed) => Err(format!("`{}`: {}", self.name, cast.refusal(*value))),
            _ => Ok(typed),
        }
    }
}
