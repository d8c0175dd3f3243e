//! CDM-style YAML, and CDM's JSON exports, which are first brought to the same shape.

mod column;
mod export;
mod parsing;
mod selection;
mod to;

use consign_manifest::{Columns, ErrorLimit, Records, Speed, Work};
pub use export::unpack as unpack_export;
use serde_json::Value as Json;

use self::parsing::ParsingKeys;
use self::selection::SelectionKeys;
use self::to::ToKeys;
use super::lowering::{Lowering, Place, bytes_per_second};
use crate::job::{Reader, Transfer};
use crate::rules::values;
use crate::schema::{Anything, Key, Separator, editor, sections};
use crate::syntax::Node;

sections! {
    #[schemars(title = "a CDM job", extend("required" = ["from"]))]
    struct JobKeys {
        /// The job's name. Unset: its file's name, without the extension.
        name: Key<String>,
        /// The zone of dates, of the time filter and of the logical time, as an offset or a name.
        #[schemars(extend("default" = "+08:00"))]
        time_zone: Key<String>,
        /// What is read.
        from: Key<FromKeys>,
        /// What is written. Unset: CSV on standard output.
        #[schemars(extend("default" = {}))]
        to: Key<ToKeys>,
        /// The speed and the error limit.
        #[schemars(extend("default" = {}))]
        settings: Key<Settings>,
        /// The JSON Schema for editors.
        #[serde(rename = "$schema")]
        _schema: Key<Anything>,
    }

    #[schemars(extend("required" = ["inputDirectory"]))]
    struct FromKeys {
        /// The name of a data source in `datasources.yaml`. Unset: the local disk.
        link: Key<String>,
        #[serde(flatten)]
        selection: SelectionKeys,
        #[serde(flatten)]
        parsing: ParsingKeys,
    }

    struct Settings {
        /// The most files in flight at once.
        #[schemars(extend("default" = 4, "minimum" = 1, "maximum" = 1024))]
        num_extractors: Key<u64>,
        /// The most records that may be rejected, in the whole job.
        #[schemars(extend("default" = 0))]
        max_error_records: Key<u64>,
        /// The most megabytes a second, for the whole job. Unset: no limit.
        #[schemars(extend("minimum" = 0))]
        mbps: Key<f64>,
    }
}

pub fn lower(root: &mut Node, lowering: &mut Lowering) -> Transfer {
    let job: JobKeys = lowering.read(root);
    values::zone(&job.time_zone, lowering.findings);
    if let Some(name) = job.name.get() {
        lowering.name = name.clone();
    }
    let settings = job.settings.value();
    let reader = job.from.get().map_or(Reader::Unusable, |from| {
        let place = place(&from.link, lowering);
        let (paths, options) = from.selection.lower(&place, lowering);
        lowering.file_reader(place, &paths, options)
    });
    let from = job.from.value().parsing;
    let (writer, output) = ToKeys::lower(&job.to, &job.name, &from, lowering);
    let work = match (from.lower(lowering), output) {
        (Some((input, listed)), Some(output)) => Work::Records(Box::new(Records {
            input: Some(input),
            columns: listed
                .map_or(Columns::All { dates_as_text: !job.to.value().date_format.is_set() }, Columns::Listed),
            transforms: Vec::new(),
            output,
            error_limit: ErrorLimit { records: Some(settings.max_error_records.value()), share: None },
        })),
        _ => Work::Copy,
    };
    let (concurrency, bytes_per_second) = (settings.num_extractors.value() as usize, bytes_per_second(&settings.mbps));
    Transfer {
        reader,
        work,
        writer,
        speed: Speed { concurrency, bytes_per_second, records_per_second: None, pause: None },
    }
}

fn place(link: &Key<String>, lowering: &mut Lowering) -> Place {
    if link.is_set() { lowering.data_source(link, None) } else { lowering.local_disk() }
}

/// A separator, which the console also takes in URL escapes such as `%09` or `%0d%0a`.
fn separator(key: &Key<Separator>) -> Key<String> {
    let Some(text) = values::separator(key) else { return Key::default() };
    let unescape = |code: &str| u8::from_str_radix(code, 16).ok().filter(|byte| code.len() == 2 && byte.is_ascii());
    let unescaped =
        text.strip_prefix('%').and_then(|codes| codes.split('%').map(|it| unescape(it).map(char::from)).collect());
    key.with(unescaped.unwrap_or(text))
}

pub fn schema() -> Json {
    editor::document(editor::of::<JobKeys>(), "CDM-style job")
}
