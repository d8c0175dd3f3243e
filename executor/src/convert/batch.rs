use bumpalo::Bump;
use consign_manifest::Counts;
use consign_manifest::text::counted;

use super::Fate;
use super::recipe::{Binding, Pick, Place, Recipe};
use crate::encode::Chunk;
use crate::value::{Cast, Value};

/// The outcome of a run of consecutive records.
#[derive(Default)]
pub struct Batch {
    pub chunk: Chunk,
    pub counts: Counts,
    pub rejects: Vec<Reject>,
}

pub struct Reject {
    /// Counted from the batch's first line. In a file without lines, from its first row.
    pub line: u64,
    pub reason: String,
    pub record: String,
    /// How many of the batch's records were written before it.
    pub written_before: u64,
}

/// Converts records one by one, with no allocation for each.
pub struct BatchBuilder<'a> {
    binding: &'a Binding<'a>,
    arena: &'a Bump,
    row: Vec<Value<'a>>,
    batch: Batch,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(binding: &'a Binding<'a>, arena: &'a Bump) -> Self {
        Self { binding, arena, row: Vec::new(), batch: Batch::default() }
    }

    /// Writes or filters the record. Otherwise the caller, who knows where it stands, passes the reason to `reject`.
    #[inline]
    pub fn add(&mut self, fields: &[Value<'a>]) -> Result<(), String> {
        let recipe = self.binding.recipe;
        if self.convert(fields)? == Fate::Filtered {
            self.batch.counts.filtered += 1;
        } else {
            recipe.encoder.write(&self.row, self.arena, &mut self.batch.chunk)?;
            self.batch.counts.written += 1;
            if recipe.marks_records {
                self.batch.chunk.ends.push(self.batch.chunk.bytes.len());
            }
        }
        self.batch.counts.read += 1;
        Ok(())
    }

    #[cold]
    pub fn reject(&mut self, line: u64, reason: String, record: &[u8]) {
        let record = String::from_utf8_lossy(record).into_owned();
        self.batch.rejects.push(Reject { line, reason, record, written_before: self.batch.counts.written });
        self.batch.counts.read += 1;
        self.batch.counts.rejected += 1;
    }

    pub fn finish(self) -> Batch {
        self.batch
    }

    #[inline]
    fn convert(&mut self, fields: &[Value<'a>]) -> Result<Fate, String> {
        let recipe = self.binding.recipe;
        match &self.binding.picks {
            None => fields.clone_into(&mut self.row),
            Some(picks) => {
                self.row.resize(picks.len(), Value::Null);
                for (column, pick) in self.row.iter_mut().zip(picks) {
                    let value = match &pick.from {
                        Place::Field(index) => fields.get(*index).ok_or_else(|| too_short(pick, fields))?,
                        Place::Fixed(value) => value,
                    };
                    match pick.cast {
                        None => *column = *value,
                        Some(cast) if cast.apply(value, self.arena, column) => {}
                        Some(cast) => *column = cast_trimmed(recipe, pick, cast, value, fields, self.arena)?,
                    }
                }
            }
        }
        if recipe.dates_as_text {
            for value in self.row.iter_mut().filter(|value| matches!(value, Value::Date(_) | Value::Day(_))) {
                *value = value.into_text(self.arena);
            }
        }
        for transformer in &recipe.transformers {
            if transformer.apply(&mut self.row, self.arena)? == Fate::Filtered {
                return Ok(Fate::Filtered);
            }
        }
        Ok(Fate::Kept)
    }
}

#[cold]
fn cast_trimmed<'a>(
    recipe: &Recipe,
    pick: &Pick,
    cast: &Cast,
    value: &Value<'a>,
    fields: &[Value],
    arena: &'a Bump,
) -> Result<Value<'a>, String> {
    let mut typed = Value::Null;
    match value {
        Value::Text(text)
            if recipe.trims_typed_fields && cast.apply(&Value::Text(text.trim_ascii()), arena, &mut typed) =>
        {
            Ok(typed)
        }
        _ => Err(format!("{}: {}{}", pick.label, cast.refusal(*value), separator_hint(fields))),
    }
}

#[cold]
fn too_short(pick: &Pick, fields: &[Value]) -> String {
    format!("it has {}, too few for {}{}", counted(fields.len() as u64, "field"), pick.label, separator_hint(fields))
}

fn separator_hint(fields: &[Value]) -> String {
    super::other_separator(fields).map(|hint| format!("; {hint}")).unwrap_or_default()
}
