//! The cells of an Arrow array as values.

use std::iter::StepBy;
use std::ops::Range;
use std::slice::IterMut;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};
use arrow_buffer::NullBuffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, TimeUnit};
use bumpalo::Bump;
use chrono::NaiveTime;

use super::calendar::{Calendar, REFORM};
use crate::encode::{JsonWriter, NestedSerializer};
use crate::value::Value;

/// A value, or what is wrong with it.
type Cell<'a> = Result<Value<'a>, &'static str>;
type Getter<'a> = Box<dyn Get<'a> + 'a>;
/// A callback that takes a row and what is wrong with its cell.
type OnInvalid<'f> = &'f mut dyn FnMut(usize, &'static str);

/// A function from a row to its cell. As a trait it has a loop of its own, with no dynamic call for each cell.
trait Get<'a> {
    fn get(&self, row: usize, arena: &'a Bump) -> Cell<'a>;

    fn fill(
        &self,
        nulls: Option<&NullBuffer>,
        rows: Range<usize>,
        to: StepBy<IterMut<Value<'a>>>,
        arena: &'a Bump,
        on_invalid: OnInvalid,
    ) {
        for (row, value) in rows.zip(to) {
            *value = Value::Null;
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                match self.get(row, arena) {
                    Ok(cell) => *value = cell,
                    Err(problem) => on_invalid(row, problem),
                }
            }
        }
    }
}

impl<'a, F: Fn(usize, &'a Bump) -> Cell<'a>> Get<'a> for F {
    #[inline(always)]
    fn get(&self, row: usize, arena: &'a Bump) -> Cell<'a> {
        self(row, arena)
    }
}

fn getter<'a>(get: impl Fn(usize, &'a Bump) -> Cell<'a> + 'a) -> Getter<'a> {
    Box::new(get)
}

const WIDE_TIMESTAMP: &str = "consign:timestamp";
const INSTANT: &str = "instant";
const UUID: &str = "consign:uuid";
const OUT_OF_RANGE: &str = "holds a date that lies outside the years 0 to 9999, at least in the job's zone";

/// A timestamp as a decimal number of seconds, which has room for every year and every nanosecond.
pub fn wide_timestamp(field: &Field) -> Field {
    let is_instant = matches!(field.data_type(), DataType::Timestamp(_, Some(_)));
    let kind = if is_instant { INSTANT } else { "" };
    field
        .clone()
        .with_data_type(DataType::Decimal128(38, 9))
        .with_metadata([(WIDE_TIMESTAMP.into(), kind.into())].into())
}

/// Marks 16 bytes as a UUID.
pub fn uuid(field: &Field) -> Field {
    field.clone().with_metadata([(UUID.into(), String::new())].into())
}

pub fn is_uuid(field: &Field) -> bool {
    field.metadata().contains_key(UUID)
}

pub fn is_wide_timestamp(field: &Field) -> bool {
    field.metadata().contains_key(WIDE_TIMESTAMP)
}

/// The offsets and the UTF-8 bytes of an array of texts.
type Texts<'a> = (&'a [i32], &'a [u8]);

pub struct Cells<'a> {
    pub array: &'a dyn Array,
    pub texts: Option<Texts<'a>>,
    pub nulls: Option<&'a NullBuffer>,
    getter: Getter<'a>,
}

impl<'a> Cells<'a> {
    pub fn new(array: &'a dyn Array, field: &Field, calendar: Calendar) -> Result<Self, String> {
        let texts = texts(array);
        let getter = match array.data_type() {
            _ if let Some((offsets, bytes)) = texts => {
                getter(move |row, _| Ok(Value::Text(&bytes[offsets[row] as usize..offsets[row + 1] as usize])))
            }
            DataType::Decimal128(..) if is_wide_timestamp(field) => {
                let is_instant = field.metadata()[WIDE_TIMESTAMP] == INSTANT;
                primitive::<Decimal128Type>(array, move |nanoseconds, _| {
                    let seconds = nanoseconds.div_euclid(1_000_000_000).try_into().map_err(|_| OUT_OF_RANGE)?;
                    calendar
                        .moment(seconds, nanoseconds.rem_euclid(1_000_000_000) as u32, is_instant)
                        .map(Value::Date)
                        .ok_or(OUT_OF_RANGE)
                })
            }
            DataType::FixedSizeBinary(16) if is_uuid(field) => {
                let array = array.as_fixed_size_binary();
                getter(move |row, arena| {
                    let hex: String = array.value(row).iter().map(|byte| format!("{byte:02x}")).collect();
                    let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
                    Ok(Value::Text(arena.alloc_str(&groups.join("-")).as_bytes()))
                })
            }
            data_type if data_type.is_nested() => nested(array, calendar)?,
            _ => scalar(array, calendar)
                .ok_or_else(|| format!("column `{}` is of the unsupported type {}", field.name(), array.data_type()))?,
        };
        Ok(Self { array, texts, nulls: array.nulls(), getter })
    }

    /// Like `new`, for an output that accepts bytes which are not text.
    pub fn with_bytes(array: &'a dyn Array, field: &Field, calendar: Calendar) -> Result<Self, String> {
        let either = |bytes| Ok(text(bytes).unwrap_or(Value::Bytes(bytes)));
        let getter = match (array.as_binary_opt::<i32>(), array.as_fixed_size_binary_opt()) {
            (Some(array), _) => getter(move |row, _| either(array.value(row))),
            (_, Some(array)) if !is_uuid(field) => getter(move |row, _| either(array.value(row))),
            _ => return Self::new(array, field, calendar),
        };
        Ok(Self { array, texts: None, nulls: array.nulls(), getter })
    }

    /// Serializes lists, maps and structs to bytes, which the output deserializes again.
    pub fn serialized(
        array: &'a ArrayRef,
        field: &Field,
        serializer: &NestedSerializer,
        calendar: Calendar,
    ) -> Result<Self, String> {
        if calendar.is_hybrid && holds_julian_dates(&array.to_data()) {
            return Err(format!(
                "column `{}` has nested dates of the Julian calendar; give it `type: string`",
                field.name()
            ));
        }
        let rows = serializer.serialize(array).map_err(|problem| format!("column `{}` {problem}", field.name()))?;
        Ok(Self {
            array,
            texts: None,
            nulls: None,
            getter: getter(move |row, arena| Ok(Value::Bytes(arena.alloc_slice_copy(rows.row(row).data())))),
        })
    }

    /// Puts the values of these rows at every `step`th place of `table`.
    pub fn fill(
        &self,
        rows: Range<usize>,
        table: &mut [Value<'a>],
        step: usize,
        arena: &'a Bump,
        on_invalid: OnInvalid,
    ) {
        self.getter.fill(self.nulls, rows, table.iter_mut().step_by(step), arena, on_invalid);
    }

    /// The first value that is not null, unless it is invalid or the column is nested.
    pub fn sample(&self, arena: &'a Bump) -> Option<Value<'a>> {
        let row = self.nulls.map_or(Some(0), |nulls| nulls.valid_indices().next());
        let is_flat = !self.array.data_type().is_nested() && !self.array.is_empty();
        if !is_flat {
            return None;
        }
        row.map_or(Some(Value::Null), |row| self.get(row, arena).ok())
    }

    fn get(&self, row: usize, arena: &'a Bump) -> Cell<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) { Ok(Value::Null) } else { self.getter.get(row, arena) }
    }
}

fn texts(array: &dyn Array) -> Option<Texts<'_>> {
    if let Some(array) = array.as_string_opt::<i32>() {
        return Some((array.value_offsets(), array.value_data()));
    }
    let array = array.as_binary_opt::<i32>()?;
    let offsets = array.value_offsets();
    let all = simdutf8::basic::from_utf8(array.value_data()).ok()?;
    offsets.iter().all(|&at| all.is_char_boundary(at as usize)).then_some((offsets, all.as_bytes()))
}

fn holds_julian_dates(data: &ArrayData) -> bool {
    match data.data_type() {
        DataType::Date32 => data.buffer::<i32>(0).iter().any(|&days| i64::from(days) * 86_400 < REFORM),
        DataType::Timestamp(TimeUnit::Microsecond, _) => data.buffer::<i64>(0).iter().any(|it| it / 1_000_000 < REFORM),
        DataType::Timestamp(TimeUnit::Millisecond, _) => data.buffer::<i64>(0).iter().any(|it| it / 1000 < REFORM),
        _ => data.child_data().iter().any(holds_julian_dates),
    }
}

fn scalar<'a>(array: &'a dyn Array, calendar: Calendar) -> Option<Getter<'a>> {
    fn long<'a, T: ArrowPrimitiveType<Native: itoa::Integer>>(array: &'a dyn Array) -> Getter<'a> {
        primitive::<T>(array, |number, arena| Ok(Value::long(number, arena)))
    }
    Some(match *array.data_type() {
        DataType::Null => getter(|_, _| Ok(Value::Null)),
        DataType::Boolean => {
            let array = array.as_boolean();
            getter(move |row, _| Ok(Value::Boolean(array.value(row))))
        }
        DataType::Int8 => long::<Int8Type>(array),
        DataType::Int16 => long::<Int16Type>(array),
        DataType::Int32 => long::<Int32Type>(array),
        DataType::Int64 => long::<Int64Type>(array),
        DataType::UInt8 => long::<UInt8Type>(array),
        DataType::UInt16 => long::<UInt16Type>(array),
        DataType::UInt32 => long::<UInt32Type>(array),
        DataType::UInt64 => long::<UInt64Type>(array),
        DataType::Float16 => primitive::<Float16Type>(array, |number, arena| Ok(float(number.to_f32(), arena))),
        DataType::Float32 => primitive::<Float32Type>(array, |number, arena| Ok(float(number, arena))),
        DataType::Float64 => primitive::<Float64Type>(array, |number, arena| Ok(float(number, arena))),
        DataType::Decimal128(_, scale) => primitive::<Decimal128Type>(array, move |number, arena| {
            Ok(decimal(itoa::Buffer::new().format(number), scale, arena))
        }),
        DataType::Decimal256(_, scale) => {
            primitive::<Decimal256Type>(array, move |number, arena| Ok(decimal(&number.to_string(), scale, arena)))
        }
        DataType::Binary => {
            let array = array.as_binary::<i32>();
            getter(move |row, _| text(array.value(row)))
        }
        DataType::FixedSizeBinary(_) => {
            let array = array.as_fixed_size_binary();
            getter(move |row, _| text(array.value(row)))
        }
        DataType::Date32 => primitive::<Date32Type>(array, move |days, _| {
            calendar.moment(i64::from(days) * 86_400, 0, false).map(Value::Day).ok_or(OUT_OF_RANGE)
        }),
        DataType::Timestamp(unit, ref its_zone) => {
            let calendar = (calendar, its_zone.is_some());
            match unit {
                TimeUnit::Second => timestamps::<TimestampSecondType, 1>(array, calendar),
                TimeUnit::Millisecond => timestamps::<TimestampMillisecondType, 1_000>(array, calendar),
                TimeUnit::Microsecond => timestamps::<TimestampMicrosecondType, 1_000_000>(array, calendar),
                TimeUnit::Nanosecond => timestamps::<TimestampNanosecondType, 1_000_000_000>(array, calendar),
            }
        }
        DataType::Time32(TimeUnit::Millisecond) => times::<Time32MillisecondType>(array),
        DataType::Time64(TimeUnit::Microsecond) => times::<Time64MicrosecondType>(array),
        DataType::Time64(TimeUnit::Nanosecond) => times::<Time64NanosecondType>(array),
        _ => return None,
    })
}

fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    value: impl Fn(T::Native, &'a Bump) -> Cell<'a> + 'a,
) -> Getter<'a> {
    let numbers: &[T::Native] = array.as_primitive::<T>().values();
    getter(
        #[inline(always)]
        move |row, arena| value(numbers[row], arena),
    )
}

/// Formats a float with the fewest digits that read back as the same number.
#[inline(always)]
fn float(number: impl zmij::Float, arena: &Bump) -> Value<'_> {
    Value::Double(match zmij::Buffer::new().format(number) {
        "inf" => b"Infinity",
        "-inf" => b"-Infinity",
        digits => arena.alloc_slice_copy(digits.as_bytes()),
    })
}

fn text(bytes: &[u8]) -> Cell<'_> {
    simdutf8::basic::from_utf8(bytes).map(|_| Value::Text(bytes)).map_err(|_| "holds bytes that are not UTF-8")
}

fn decimal<'a>(unscaled: &str, scale: i8, arena: &'a Bump) -> Value<'a> {
    let (sign, digits) = unscaled.as_bytes().split_at(usize::from(unscaled.starts_with('-')));
    let Ok(scale @ 1..) = usize::try_from(scale) else {
        return Value::Long(arena.alloc_slice_copy(unscaled.as_bytes()));
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    let point = sign.len() + whole.len().max(1);
    let text = arena.alloc_slice_fill_copy(point + 1 + scale, b'0');
    text[..sign.len()].copy_from_slice(sign);
    text[point - whole.len()..point].copy_from_slice(whole);
    text[point] = b'.';
    text[point + 1 + scale - fraction.len()..].copy_from_slice(fraction);
    Value::Double(text)
}

fn timestamps<'a, T: ArrowPrimitiveType<Native = i64>, const PER_SECOND: i64>(
    array: &'a dyn Array,
    (calendar, is_instant): (Calendar, bool),
) -> Getter<'a> {
    primitive::<T>(
        array,
        #[inline(always)]
        move |ticks, _| {
            let nanosecond = (ticks.rem_euclid(PER_SECOND) * (1_000_000_000 / PER_SECOND)) as u32;
            calendar.moment(ticks.div_euclid(PER_SECOND), nanosecond, is_instant).map(Value::Date).ok_or(OUT_OF_RANGE)
        },
    )
}

fn times<'a, T: ArrowTemporalType>(array: &'a dyn Array) -> Getter<'a>
where
    i64: From<T::Native>,
{
    let array = array.as_primitive::<T>();
    getter(move |row, arena| {
        let time: NaiveTime = array.value_as_time(row).ok_or("holds an invalid time of day")?;
        Ok(Value::Text(bumpalo::format!(in arena, "{}", time).into_bump_str().as_bytes()))
    })
}

/// Lists, maps and structs become JSON text; a union is whichever value it holds.
fn nested<'a>(array: &'a dyn Array, calendar: Calendar) -> Result<Getter<'a>, String> {
    let child = |array: &'a dyn Array, field: &Field| Cells::new(array, field, calendar);
    let json = JsonWriter::default();
    let range = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    Ok(match array.data_type() {
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let items = child(list.values(), item)?;
            getter(move |row, arena| {
                container(
                    *b"[]",
                    range(list.value_offsets(), row).map(|item| Ok((None, items.get(item, arena)?))),
                    &json,
                    arena,
                )
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let keys = child(map.keys(), &map.entries().fields()[0])?;
            let values = child(map.values(), &map.entries().fields()[1])?;
            getter(move |row, arena| {
                let entry = |entry| Ok((Some(keys.get(entry, arena)?), values.get(entry, arena)?));
                container(*b"{}", range(map.value_offsets(), row).map(entry), &json, arena)
            })
        }
        DataType::Struct(fields) => {
            let members = array
                .as_struct()
                .columns()
                .iter()
                .zip(fields)
                .map(|(member, field)| child(member, field))
                .collect::<Result<Vec<_>, _>>()?;
            getter(move |row, arena| {
                let names = fields.iter().map(|field| Some(Value::Text(field.name().as_bytes())));
                container(
                    *b"{}",
                    names.zip(&members).map(|(name, cells)| Ok((name, cells.get(row, arena)?))),
                    &json,
                    arena,
                )
            })
        }
        DataType::Union(fields, _) => {
            let union = array.as_union();
            let choices = fields.iter().map(|(id, field)| Ok((id, child(union.child(id), field)?)));
            let choices = choices.collect::<Result<std::collections::HashMap<_, _>, String>>()?;
            getter(move |row, arena| choices[&union.type_id(row)].get(union.value_offset(row), arena))
        }
        other => return Err(format!("a column is of the unsupported type {other}")),
    })
}

fn container<'a>(
    [opening, closing]: [u8; 2],
    entries: impl Iterator<Item = Result<(Option<Value<'a>>, Value<'a>), &'static str>>,
    json: &JsonWriter,
    arena: &'a Bump,
) -> Cell<'a> {
    let mut text = vec![opening];
    for entry in entries {
        let (key, value) = entry?;
        if text.len() > 1 {
            text.push(b',');
        }
        if let Some(key) = key {
            text.extend(json.key(&key.text().unwrap_or("null".into())));
        }
        json.value(&value, None, &mut text)
            .map_err(|_| "holds a nested NaN or infinity, which JSON has no number for")?;
    }
    text.push(closing);
    Ok(Value::Json(arena.alloc_slice_copy(&text)))
}
