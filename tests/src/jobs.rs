//! Small jobs from `/in` to `/out`, to which a test adds the keys that it is about.

use serde_json::{Value, json};

/// `base` with the keys of `changes` added or replaced.
pub fn merged(mut base: Value, changes: Value) -> Value {
    if let (Some(base), Value::Object(changes)) = (base.as_object_mut(), changes) {
        base.extend(changes);
    }
    base
}

/// A DataWorks job on the data source `disk`. It turns `,` into `|`, truncates `o*`, and tolerates no bad record.
pub fn dataworks(reader: Value, writer: Value) -> Value {
    let read = json!({"datasource": "disk", "path": ["/in"], "column": ["*"], "fieldDelimiter": ","});
    let write =
        json!({"datasource": "disk", "path": "/out", "fileName": "o", "writeMode": "truncate", "fieldDelimiter": "|"});
    json!({
        "type": "job",
        "version": "2.0",
        "steps": [
            {"stepType": "ftp", "parameter": merged(read, reader), "name": "Reader", "category": "reader"},
            {"stepType": "ftp", "parameter": merged(write, writer), "name": "Writer", "category": "writer"},
        ],
        "setting": {"errorLimit": {"record": "0"}, "speed": {"concurrent": 1}},
        "order": {"hops": [{"from": "Reader", "to": "Writer"}]},
    })
}

/// A CDM-style job on the data source `disk`, with every default.
pub fn cdm(from: Value, to: Value) -> Value {
    json!({
        "from": merged(json!({"link": "disk", "inputDirectory": "/in"}), from),
        "to": merged(json!({"link": "disk", "outputDirectory": "/out"}), to),
    })
}
