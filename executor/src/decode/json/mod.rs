//! JSON objects, lines and arrays, streamed.

mod framer;
mod object;

use std::collections::HashMap;
use std::io::Read;

use bumpalo::Bump;
use consign_console as console;
use consign_manifest::Json;
use framer::Framer;
use object::Member;

use super::{Context, Emit, bad_line};
use crate::charset::Charset;
use crate::convert::{Batch, BatchBuilder, Binding, Key};
use crate::error::{Error, Result};
use crate::parallel::Buffer;
use crate::read::text;
use crate::value::Value;

pub struct JsonReader<'m> {
    format: &'m Json,
    charset: Charset,
}

/// Some whole records.
#[derive(Default)]
struct Piece {
    text: Buffer,
    /// The line on which each starts in the file, and where it ends in `text`.
    records: Vec<(u64, usize)>,
}

/// How the members of a record become fields.
enum Selection<'a> {
    /// The keys of the first record, with their positions.
    Keys(&'a [String], HashMap<&'a str, usize>),
    Paths(Vec<&'a str>),
}

impl<'m> JsonReader<'m> {
    pub fn new(format: &'m Json) -> Result<Self> {
        Ok(Self { format, charset: Charset::named(&format.encoding)? })
    }

    /// The keys of the first record that can be read.
    pub fn field_names(&self, label: &str, bytes: &mut dyn Read) -> Result<Option<Vec<String>>> {
        let mut names = None;
        let searched = self.framer(label, bytes)?.records(self.format, &mut |_, record| {
            let mut members = Vec::new();
            if str::from_utf8(record).is_ok_and(|record| object::parse(record, &mut members).is_ok()) {
                let mut seen = std::collections::HashSet::new();
                names = Some(
                    members
                        .into_iter()
                        .map(|(key, _)| key.into_owned())
                        .filter(|key| seen.insert(key.clone()))
                        .collect(),
                );
                return Err(Error::Stopped);
            }
            Ok(())
        });
        if names.is_some() { Ok(names) } else { searched.map(|()| None) }
    }

    pub fn decode(&self, context: Context, bytes: &mut dyn Read, emit: Emit) -> Result<()> {
        let (binding, selection) = bind(context)?;
        let Context { label, workers, .. } = context;
        workers.in_order(
            |submit| {
                let mut piece = Piece::default();
                self.framer(label, bytes)?.records(self.format, &mut |line, record| {
                    piece.text.extend_from_slice(record);
                    piece.records.push((line, piece.text.len()));
                    if piece.text.len() < workers.piece_bytes { Ok(()) } else { submit(std::mem::take(&mut piece)) }
                })?;
                submit(piece)
            },
            |piece| self.convert(label, &piece, &binding, &selection),
            |batch| emit(label, 0, batch?),
        )
    }

    fn framer<'a>(&self, label: &'a str, bytes: &'a mut dyn Read) -> Result<Framer<'a>> {
        Ok(Framer::new(label, text::open(label, bytes, self.charset)?))
    }

    fn convert(&self, label: &str, piece: &Piece, binding: &Binding, selection: &Selection) -> Result<Batch> {
        let arena = Bump::new();
        let (mut batch, mut members, mut fields) = (BatchBuilder::new(binding, &arena), Vec::new(), Vec::new());
        let mut start = 0;
        for &(line, end) in &piece.records {
            let record = &piece.text[std::mem::replace(&mut start, end)..end];
            let outcome = match simdutf8::basic::from_utf8(record).map(|record| object::parse(record, &mut members)) {
                Err(_) => Err(self.charset.misfit()),
                Ok(Err(error)) if error.is_data() => Err("it is not a JSON object".into()),
                // Broken syntax may have run several records into one, so it is not a reject.
                Ok(Err(error)) => {
                    return Err(bad_line(
                        label,
                        line,
                        format!("the record that starts here is not JSON: {error} of the record"),
                    ));
                }
                Ok(Ok(())) => selection.fields(&members, &mut fields, &arena).and_then(|()| batch.add(&fields)),
            };
            if let Err(reason) = outcome {
                batch.reject(line, reason, record);
            }
        }
        Ok(batch.finish())
    }
}

fn bind(context: Context<'_>) -> Result<(Binding<'_>, Selection<'_>)> {
    let Context { recipe, label, file_name, .. } = context;
    let (keys, mut paths) = (&recipe.field_names, Vec::new());
    let binding = recipe.bind(file_name, None, |key| {
        let beyond = |index| {
            Error::bad_data(label, format!("the first record has {} keys, too few for index {index}", keys.len()))
        };
        let path = match key {
            Key::Name(path) => path,
            Key::Index(_) if keys.is_empty() => "",
            Key::Index(index) => keys.get(index).ok_or_else(|| beyond(index))?,
        };
        if !keys.is_empty()
            && !keys
                .iter()
                .any(|key| path.strip_prefix(key).is_some_and(|rest| matches!(rest.as_bytes(), [] | [b'.', ..])))
        {
            console::warn_sparingly(format!(
                "the first JSON record has no key `{path}`; that column is null wherever it is missing"
            ));
        }
        paths.push(path);
        Ok(paths.len() - 1)
    })?;
    let all = || Selection::Keys(keys, keys.iter().map(String::as_str).zip(0..).collect());
    Ok((binding, if recipe.takes_every_field() { all() } else { Selection::Paths(paths) }))
}

impl Selection<'_> {
    fn fields<'a>(
        &self,
        members: &[Member<'a>],
        fields: &mut Vec<Value<'a>>,
        arena: &'a Bump,
    ) -> std::result::Result<(), String> {
        fields.clear();
        match self {
            Self::Paths(paths) => {
                for path in paths {
                    fields
                        .push(object::find(members, path)?.map_or(Ok(Value::Null), |text| object::value(text, arena))?);
                }
            }
            Self::Keys(keys, positions) => {
                fields.resize(keys.len(), Value::Null);
                for (usual, (key, text)) in members.iter().enumerate() {
                    let position = if keys.get(usual).is_some_and(|known| known == key) {
                        Some(&usual)
                    } else {
                        positions.get(&**key)
                    };
                    let unknown =
                        || format!("its key `{key}` is not in the first record; name the keys to read in `columns`");
                    let earlier =
                        std::mem::replace(&mut fields[*position.ok_or_else(unknown)?], object::value(text, arena)?);
                    if earlier != Value::Null {
                        return Err(object::repeated(key));
                    }
                }
            }
        }
        Ok(())
    }
}
