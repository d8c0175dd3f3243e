use std::collections::BTreeMap;

use consign_manifest::{Allowed, Column, Columns, DataType, FieldList, Fields, InputFormat, Origin, Outgoing, Records};
use consign_value::{DateForm, DateWriter, ValueType, Zone};

use super::FilterResult;
use super::transform::Transformer;
use crate::encode::Encoder;
use crate::encode::template::{LineTemplate, TemplateColumn};
use crate::error::{Error, Result};
use crate::value::{Arena, Cast, PlainForm, Rejection, Value};

/// Everything that happens to a record after it is decoded, compiled once for the whole job.
pub struct Conversion<'m> {
    columns: Vec<(&'m Column, Cast)>,
    summed: Option<(&'m Column, Cast)>,
    /// Every field becomes a column unchanged, ahead of `columns`.
    takes_every_field: bool,
    /// The reader keeps spaces around fields, so a cast that fails is tried again without them: ` 5` is a number.
    pub(super) trims_typed_fields: bool,
    pub(super) dates_as_text: bool,
    /// Whether there are any `date_formats`, `transformers` or `binary_columns`.
    pub(super) has_edits: bool,
    /// The columns that have a date format of their own.
    date_formats: Vec<(usize, DateWriter)>,
    transformers: Vec<Transformer>,
    /// The columns whose bytes must become text, with their names.
    binary_columns: Vec<(usize, String)>,
    zone: Zone,
    pub encoder: Encoder,
    pub allowed: Allowed,
    /// The names of the fields in the first input that has any.
    pub field_names: Vec<String>,
}

/// How a column asks for a field.
#[derive(Clone, Copy)]
pub enum Key<'m> {
    Index(usize),
    Name(&'m str),
}

/// What a column can take from the input itself: its path, its member's path and its partitions.
#[derive(Clone, Copy, Default)]
pub struct InputFacts<'a> {
    pub path: &'a str,
    /// The path within an archive.
    pub member: Option<&'a str>,
    pub partitions: Option<&'a BTreeMap<String, Option<String>>>,
}

/// A conversion, bound to the fields of one file.
pub struct Binding<'r> {
    pub(super) conversion: &'r Conversion<'r>,
    /// Every field of a record, however many it has, comes before `bound_columns`.
    pub(super) starts_with_fields: bool,
    pub(super) bound_columns: Vec<BoundColumn<'r>>,
    pub(super) summed: Option<BoundColumn<'r>>,
}

pub(super) struct BoundColumn<'r> {
    pub from: ValueSource<'r>,
    pub cast: Option<&'r Cast>,
    /// `name` identifies the column in the report, and `label` in messages.
    pub name: String,
    pub label: String,
}

pub(super) enum ValueSource<'r> {
    Field(usize),
    Fixed(Value<'r>),
}

impl<'r> Binding<'r> {
    /// A new arena for the values of one batch.
    pub fn arena(&self) -> Arena {
        Arena::new(self.conversion.allowed)
    }

    /// The fast path for records of `width` text fields, if the job does nothing to them but check their types.
    pub fn template(&self, width: usize) -> Option<LineTemplate> {
        self.typed_template(&vec![Value::Text(b""); width])
    }

    /// Like `template`, for fields whose values are of the same kinds as `samples`.
    pub fn typed_template(&self, samples: &[Value]) -> Option<LineTemplate> {
        let columns = self.template_columns(samples)?;
        // A column that the output leaves out must be checked all the same.
        let template = self.conversion.encoder.template(&columns)?;
        columns.iter().all(|column| template.checks(*column)).then_some(template)
    }

    /// Like `template`, for Parquet and ORC.
    #[cfg(feature = "columnar")]
    pub fn cell_template(&self, width: usize) -> Option<crate::encode::CellTemplate<'r>> {
        self.conversion.encoder.cell_template(&self.template_columns(&vec![Value::Text(b""); width])?)
    }

    fn template_columns(&self, samples: &[Value]) -> Option<Vec<TemplateColumn<'r>>> {
        if self.conversion.has_edits || self.summed.is_some() {
            return None;
        }
        let field = |at: usize, cast| match Cast::form_after(cast, *samples.get(at)?)? {
            PlainForm::Moment if self.conversion.dates_as_text => Some(TemplateColumn::Field(at, PlainForm::Text)),
            PlainForm::Date { .. } if self.conversion.dates_as_text => None,
            form => Some(TemplateColumn::Field(at, form)),
        };
        let leading = (0..if self.starts_with_fields { samples.len() } else { 0 }).map(|at| field(at, None));
        let listed = self.bound_columns.iter().map(|bound| match bound.from {
            ValueSource::Field(at) => field(at, bound.cast),
            ValueSource::Fixed(value @ Value::Text(text))
                if Cast::form_after(bound.cast, value) == Some(PlainForm::Text) =>
            {
                Some(TemplateColumn::Constant(text))
            }
            ValueSource::Fixed(_) => None,
        });
        leading.chain(listed).collect()
    }

    /// Rejects a plain number in a date column. A sheet counts days, which the column would take for milliseconds in
    /// 1970.
    pub fn reject_day_counts(&self, cells: &[Value]) -> std::result::Result<(), Rejection> {
        for (bound, (column, _)) in self.bound_columns.iter().rev().zip(self.conversion.columns.iter().rev()) {
            if let (ValueSource::Field(index), ValueType::Date(forms)) = (&bound.from, &column.value_type)
                && let Some(cell @ Value::Long(digits)) = cells.get(*index)
                && digits.len() < "yyyyMMdd".len()
                && forms.contains(&DateForm::YearFirst)
            {
                let problem = format!("{} is a plain number. Have the cell formatted as a date", cell.excerpt());
                return Err(Rejection::of(&bound.name, format!("{}: {problem}", bound.label)));
            }
        }
        Ok(())
    }
}

impl<'m> Conversion<'m> {
    pub fn new(
        records: &'m Records,
        zone: Zone,
        allowed: Allowed,
        fields: FieldList,
        encoder: Encoder,
    ) -> Result<Self> {
        let listed = if let Columns::Listed(columns) = &records.columns { Some(columns) } else { None };
        let is_binary = |column: &Outgoing| {
            matches!(column.data_type, DataType::Binary | DataType::Untyped) && !fields.types.is_empty()
        };
        let binary_columns: Vec<_> = if records.output.format.is_typed() {
            Vec::new()
        } else {
            let columns = records.outgoing(&fields).into_iter().enumerate();
            columns.filter(|(_, it)| is_binary(it)).map(|(at, it)| (at, it.name)).collect()
        };
        let cast =
            |column: &'m Column| Ok((column, Cast::new(&column.value_type, zone)?.with_separators(column.digits)));
        let formats =
            listed.into_iter().flatten().enumerate().filter_map(|(at, it)| Some((at, it.output_format.as_ref()?)));
        let date_formats: Vec<_> = formats
            .map(|(at, format)| Ok((at, DateWriter::new(format, zone).map_err(Error::bad_manifest)?)))
            .collect::<Result<_>>()?;
        let dates_as_text = matches!(records.columns, Columns::All { dates_as_text: true, .. })
            && matches!(records.input, Some(InputFormat::Parquet { .. } | InputFormat::Orc | InputFormat::Excel(_)));
        Ok(Self {
            columns: records.columns.given().iter().map(cast).collect::<Result<_>>()?,
            summed: records.summed.as_ref().map(cast).transpose()?,
            takes_every_field: listed.is_none(),
            trims_typed_fields: matches!(&records.input, Some(InputFormat::Delimited(text))
                if !matches!(&text.fields, Fields::Separated(fields) if fields.trim)),
            has_edits: !date_formats.is_empty() || !records.transforms.is_empty() || !binary_columns.is_empty(),
            binary_columns,
            dates_as_text,
            date_formats,
            transformers: records.transforms.iter().map(|it| Transformer::new(it, zone)).collect::<Result<_>>()?,
            zone,
            encoder,
            allowed,
            field_names: fields.names,
        })
    }

    pub fn takes_every_field(&self) -> bool {
        self.takes_every_field
    }

    /// For each field that `bind` asks for, the column that it becomes.
    #[cfg(feature = "columnar")]
    pub fn columns_of_fields(&self, field_count: usize) -> Vec<usize> {
        let takes_field = |&at: &usize| matches!(self.columns[at].0.from, Origin::Index(_) | Origin::Name(_));
        if self.takes_every_field {
            (0..field_count).collect()
        } else {
            (0..self.columns.len()).filter(takes_field).collect()
        }
    }

    /// Binds the conversion to a file. `locate` says at which position the decoder will deliver a field. If the job
    /// takes every field, it asks for the first `field_count`, or with `None` for whatever each record has.
    pub fn bind<'r>(
        &'r self,
        facts: InputFacts<'r>,
        field_count: Option<usize>,
        mut locate: impl FnMut(Key<'r>) -> Result<usize>,
    ) -> Result<Binding<'r>> {
        let mut field = |key, cast| {
            let (name, label) = match key {
                Key::Name(name) => (name.into(), format!("column `{name}`")),
                Key::Index(index) => (index.to_string(), format!("the column with index {index}")),
            };
            locate(key).map(|position| BoundColumn { from: ValueSource::Field(position), cast, name, label })
        };
        let fixed = |text: Option<&'r str>, name: &str, cast| {
            let from = ValueSource::Fixed(text.map_or(Value::Null, |text| Value::Text(text.as_bytes())));
            Ok(BoundColumn { from, cast: Some(cast), name: name.into(), label: format!("the {name} column") })
        };
        let leading = 0..if self.takes_every_field { field_count.unwrap_or(0) } else { 0 };
        let mut bound_columns: Vec<_> = leading.map(|index| field(Key::Index(index), None)).collect::<Result<_>>()?;
        for (column, cast) in self.columns.iter().chain(&self.summed) {
            bound_columns.push(match &column.from {
                Origin::Index(index) => field(Key::Index(*index), Some(cast)),
                Origin::Name(name) => field(Key::Name(name), Some(cast)),
                Origin::Constant(text) => fixed(text.as_deref(), "constant", cast),
                Origin::FileName => fixed(Some(consign_storage::path::file_name(facts.path)), "file name", cast),
                Origin::MemberName => fixed(facts.member, "member name", cast),
                Origin::Partition(name) => {
                    fixed(facts.partitions.and_then(|all| all.get(name)?.as_deref()), name, cast)
                }
            }?);
        }
        let summed = if self.summed.is_some() { bound_columns.pop() } else { None };
        Ok(Binding {
            conversion: self,
            summed,
            starts_with_fields: self.takes_every_field && field_count.is_none(),
            bound_columns,
        })
    }

    /// Applies date formats and transformers to the typed columns.
    pub(super) fn edit<'a>(
        &self,
        row: &mut [Value<'a>],
        arena: &'a Arena,
    ) -> std::result::Result<FilterResult, Rejection> {
        if self.dates_as_text {
            for value in row.iter_mut().filter(|value| matches!(value, Value::Date(_) | Value::Day(_))) {
                *value = match *value {
                    Value::Date(moment) if moment.is_repeated() => {
                        let text = format!("{}{}", moment.clock(), moment.instant(self.zone).offset());
                        Value::Text(arena.alloc_slice_copy(text.as_bytes()))
                    }
                    date => date.into_text(arena),
                };
            }
        }
        for (column, dates) in &self.date_formats {
            if let Value::Date(moment) | Value::Day(moment) = row[*column] {
                let mut text = Vec::with_capacity(32);
                dates.write(moment, &mut text);
                row[*column] = Value::Text(arena.alloc_slice_copy(&text));
            }
        }
        for transformer in &self.transformers {
            if transformer.apply(row, arena)? == FilterResult::Filtered {
                return Ok(FilterResult::Filtered);
            }
        }
        for (column, name) in &self.binary_columns {
            if let Value::Bytes(_) = row[*column] {
                row[*column] = row[*column].into_text(arena);
            }
            if let Value::Bytes(_) = row[*column] {
                return Err(Rejection::at(
                    name,
                    "its bytes are not UTF-8 text. `byteEncoding: base64` writes any bytes",
                ));
            }
        }
        Ok(FilterResult::Kept)
    }
}
