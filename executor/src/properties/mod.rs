//! What must hold for any bytes at all. The fuzz targets and the seeded tests both drive these checks.

#[cfg(all(test, feature = "columnar"))]
mod columns;
#[cfg(test)]
mod fast_paths;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

use consign_manifest::*;
use consign_value::{DateForm, DateReader, DateWriter, Zone};

use crate::convert::{Batch, Conversion};
use crate::decode::Context;
use crate::decode::delimited::DelimitedReader;
use crate::decode::json::JsonReader;
use crate::encode::{Chunk, Encoder};
use crate::parallel::Workers;
use crate::read::lzo;
use consign_manifest::FieldList;

/// Everything that can be seen of converting one file.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    output: Vec<u8>,
    counts: Counts,
    rejects: Vec<(u64, String)>,
    error: Option<String>,
    #[cfg(test)]
    on_fast_path: Ignored,
}

/// A count that is ignored when two outcomes are compared.
#[cfg(test)]
#[derive(Debug, Default)]
struct Ignored(u64);

#[cfg(test)]
impl PartialEq for Ignored {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Outcome {
    fn add(&mut self, line: u64, batch: Batch) {
        let Chunk { bytes, ends, folders, .. } = &batch.chunk;
        let mut start = 0;
        for (&end, folder) in ends.iter().zip(folders.split_inclusive(|&byte| byte == 0)) {
            self.output.extend([folder, &bytes[start..end]].concat());
            start = end;
        }
        self.output.extend_from_slice(&bytes[start..]);
        self.counts += batch.counts;
        #[cfg(test)]
        {
            self.on_fast_path.0 += batch.on_fast_path;
        }
        self.rejects.extend(batch.rejects.into_iter().map(|reject| (line + reject.line, reject.rejection.0.text)));
    }
}

/// Checks delimited text. The first bytes choose the dialect and the block size, which must not change the outcome.
pub fn delimited(data: &[u8]) {
    let [first, second, size, text @ ..] = data else { return };
    same_at_any_block_size(InputFormat::Delimited(dialect(*first, *second)), text, *size);
}

pub fn json(data: &[u8]) {
    let [choice, size, text @ ..] = data else { return };
    let reference = ["a", "b"].map(String::from)[..usize::from(choice % 3)].to_vec();
    same_at_any_block_size(
        InputFormat::Json(Json {
            encoding: "UTF-8".into(),
            array: choice & 4 != 0,
            lines: choice & 12 == 8 && reference.is_empty(),
            reference,
        }),
        text,
        *size,
    );
}

pub fn lzo(data: &[u8]) {
    for decoder in [lzo::Decoder::lzop(data), lzo::Decoder::hadoop(data)] {
        io::copy(&mut decoder.take(1 << 20), &mut io::sink()).ok();
    }
}

/// Checks a pattern on the first line and a date on the second. A date that is read must survive the full form.
pub fn dates(data: &[u8]) {
    let Some((pattern, text)) = str::from_utf8(data).ok().and_then(|data| data.split_once('\n')) else { return };
    let zone = "America/Sao_Paulo".parse().expect("a known zone");
    let reader = DateReader::new(&[DateForm::Pattern(pattern.into()), DateForm::YearFirst], zone);
    let Some(moment) = reader.ok().and_then(|it| it.read(text.as_bytes())) else { return };
    if let Ok(writer) = DateWriter::new(pattern, zone) {
        writer.write(moment, &mut Vec::new());
    }

    let mut full = Vec::new();
    DateWriter::new("%Y-%m-%dT%H:%M:%S%.9f", zone).expect("a valid pattern").write(moment, &mut full);
    let again = DateReader::new(&[DateForm::YearFirst], zone).expect("a valid form").read(&full);
    assert_eq!(again.map(|it| it.clock()), Some(moment.clock()), "{pattern}: {text}");
}

fn dialect(first: u8, second: u8) -> Delimited {
    let bit = |number: u8| second >> number & 1 == 1;
    let choice = |shift: u8| usize::from(first >> shift & 3);
    Delimited {
        footer_lines: 0,
        trailer: None,
        encoding: if bit(0) { "GBK" } else { "UTF-8" }.into(),
        fields: Fields::Separated(Separated {
            separator: [",", "||", "\t", ";;,"][choice(0)].into(),
            quote: (!bit(1)).then_some('"'),
            escape: [Escape::None, Escape::None, Escape::Literal, Escape::Sequences][choice(2)],
            strict_quotes: bit(2),
            trim: bit(3),
        }),
        line_separator: [None, Some("\n"), Some(";;"), Some("\r\n")][choice(4)].map(String::from),
        skip_lines: bit(4).into(),
        header: [Header::None, Header::None, Header::Skip, Header::Names][choice(6)],
        skip_empty_lines: !bit(5),
        blank_rows: BlankRows::Keep,
        quoted_is_text: bit(7) && bit(0),
        comment: bit(6).then_some('#'),
        null: bit(7).then(|| "\\N".into()),
    }
}

fn same_at_any_block_size(format: InputFormat, text: &[u8], size: u8) {
    let records = job(format, json_lines());
    let whole = convert(&records, text, Workers::serial(), text.len() + 1);
    let blocks = convert(&records, text, Workers::serial(), usize::from(size % 16) + 1);
    // Each written record is one line of the output, and each rejected one is listed.
    let written = memchr::memchr_iter(b'\n', &whole.output).count() as u64;
    let rejected = whole.rejects.len() as u64;
    assert_eq!(whole.counts, Counts { read: written + rejected, written, filtered: 0, rejected });
    assert!(str::from_utf8(&whole.output).is_ok());
    if whole.error.is_none() {
        assert_eq!(whole, blocks, "{:?} of `{}`", records.input, text.escape_ascii());
    } else {
        assert!(blocks.error.is_some(), "{whole:?}: {:?} of `{}`", records.input, text.escape_ascii());
    }
}

fn json_lines() -> Output {
    let format = OutputFormat::Json { date_format: "%F".into() };
    Output::plain(format)
}

fn job(input: InputFormat, output: Output) -> Records {
    let columns = Columns::all(false);
    let error_limit = ErrorLimit { records: None, share: None };
    Records::new(Some(input), columns, output, error_limit)
}

fn convert(records: &Records, text: &[u8], mut workers: Workers, block_bytes: usize) -> Outcome {
    workers.block_bytes = block_bytes;
    let mut outcome = Outcome::default();
    let sink = &mut |_: &str, line: u64, batch: Batch| {
        outcome.add(line, batch);
        Ok(())
    };
    let conversion = |names: Option<Vec<String>>| {
        let fields = FieldList { names: names.unwrap_or_default(), ..FieldList::default() };
        let encoder = Encoder::new(records, Zone::default(), &fields, crate::encode::EncodeFor::Files)?;
        Conversion::new(records, Zone::default(), Allowed::default(), fields, encoder)
    };
    let mut run = || match &records.input {
        Some(InputFormat::Delimited(format)) => {
            let reader = DelimitedReader::new(format, Allowed::default())?;
            let conversion = conversion(reader.field_names("file", &mut &*text)?.filter(|_| reader.has_names()))?;
            reader.decode(
                Context { conversion: &conversion, workers: &workers, label: "file", facts: Default::default() },
                &mut &*text,
                sink,
            )
        }
        Some(InputFormat::Json(format)) => {
            let reader = JsonReader::new(format, Allowed::default())?;
            let conversion = conversion(reader.field_names("file", &mut &*text)?)?;
            reader.decode(
                Context { conversion: &conversion, workers: &workers, label: "file", facts: Default::default() },
                &mut &*text,
                sink,
            )
        }
        _ => unreachable!("only text formats are checked here"),
    };
    outcome.error = run().err().map(|error| error.to_string());
    outcome
}
