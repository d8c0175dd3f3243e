use consign_manifest::value::Zone;
use consign_manifest::{Column, Columns, Fields, InputFormat, Origin, Records};

use super::transform::Transformer;
use crate::encode::Encoder;
use crate::error::Result;
use crate::value::{Cast, Value};

/// Everything that happens to a record after it is decoded, compiled once for the whole job.
pub struct Recipe<'m> {
    /// Unset: every field, as it is.
    columns: Option<Vec<(&'m Column, Cast)>>,
    pub(super) dates_as_text: bool,
    /// Spaces were kept around the fields, but they do not make ` 5` any less a number.
    pub(super) trims_typed_fields: bool,
    pub(super) transformers: Vec<Transformer>,
    pub encoder: Encoder,
    /// The names of the fields in the first input that has any.
    pub field_names: Vec<String>,
    /// Whether batches note where each record ends.
    pub(super) marks_records: bool,
}

/// How a column asks for a field.
#[derive(Clone, Copy)]
pub enum Key<'m> {
    Index(usize),
    Name(&'m str),
}

/// A recipe, fitted to the fields of one file.
pub struct Binding<'r> {
    pub(super) recipe: &'r Recipe<'r>,
    /// Unset: the fields are the columns.
    pub(super) picks: Option<Vec<Pick<'r>>>,
}

pub(super) struct Pick<'r> {
    pub from: Place<'r>,
    pub cast: Option<&'r Cast>,
    /// How a message names the column.
    pub label: String,
}

pub(super) enum Place<'r> {
    Field(usize),
    Fixed(Value<'r>),
}

impl<'m> Recipe<'m> {
    pub fn new(records: &'m Records, zone: Zone, field_names: Vec<String>, marks_records: bool) -> Result<Self> {
        let (columns, column_names) = match &records.columns {
            Columns::All { .. } => (None, field_names.clone()),
            Columns::Listed(columns) => {
                let casts = columns.iter().map(|column| Ok((column, Cast::new(&column.value_type, zone)?)));
                let names = columns.iter().enumerate().map(|(at, column)| output_name(column, at, &field_names));
                (Some(casts.collect::<Result<_>>()?), names.collect())
            }
        };
        let encoder = Encoder::new(&records.output, zone, &column_names)?;
        Ok(Self {
            columns,
            dates_as_text: matches!(records.columns, Columns::All { dates_as_text: true })
                && matches!(records.input, Some(InputFormat::Parquet { .. } | InputFormat::Orc)),
            trims_typed_fields: matches!(&records.input, Some(InputFormat::Delimited(text))
                if !matches!(&text.fields, Fields::Separated(fields) if fields.trim)),
            transformers: records.transforms.iter().map(|it| Transformer::new(it, zone)).collect::<Result<_>>()?,
            marks_records: marks_records || encoder.commits().is_some(),
            encoder,
            field_names,
        })
    }

    pub fn takes_every_field(&self) -> bool {
        self.columns.is_none()
    }

    /// `locate` says at which position the decoder will deliver a field. If the recipe takes every field, it asks for
    /// the first `field_count`, or with `None` for whatever each record has.
    pub fn bind<'r>(
        &'r self,
        file_name: &'r str,
        field_count: Option<usize>,
        mut locate: impl FnMut(Key<'r>) -> Result<usize>,
    ) -> Result<Binding<'r>> {
        let mut field = |key| {
            let label = match key {
                Key::Name(name) => format!("column `{name}`"),
                Key::Index(index) => format!("the column with index {index}"),
            };
            locate(key).map(|position| (Place::Field(position), label))
        };
        let picks: Vec<_> = match (&self.columns, field_count) {
            (None, None) => return Ok(Binding { recipe: self, picks: None }),
            (None, Some(count)) => (0..count)
                .map(|index| field(Key::Index(index)).map(|(from, label)| Pick { from, cast: None, label }))
                .collect::<Result<_>>()?,
            (Some(columns), _) => columns
                .iter()
                .map(|(column, cast)| {
                    let (from, label) = match &column.from {
                        Origin::Index(index) => field(Key::Index(*index))?,
                        Origin::Name(name) => field(Key::Name(name))?,
                        Origin::Constant(text) => (
                            Place::Fixed(text.as_ref().map_or(Value::Null, |text| Value::Text(text.as_bytes()))),
                            "a constant column".into(),
                        ),
                        Origin::FileName => {
                            (Place::Fixed(Value::Text(file_name.as_bytes())), "the file name column".into())
                        }
                    };
                    Ok(Pick { from, cast: Some(cast), label })
                })
                .collect::<Result<_>>()?,
        };
        Ok(Binding { recipe: self, picks: Some(picks) })
    }
}

fn output_name(column: &Column, position: usize, field_names: &[String]) -> String {
    let own = match &column.from {
        Origin::Name(name) => Some(name.as_str()),
        Origin::Index(index) => field_names.get(*index).map(String::as_str),
        Origin::FileName => Some("fileName"),
        Origin::Constant(_) => None,
    };
    column.name.as_deref().or(own).map_or_else(|| format!("column{}", position + 1), String::from)
}
