use consign_tests::jobs::{cdm, merged};
use serde_json::json;

use crate::*;

fn job(from: Value) -> Value {
    cdm(merged(json!({"inputFormat": "JSON_FILE"}), from), json!({"outputFormat": "JSON_FILE"}))
}

#[test]
fn values_pass_through_unchanged() {
    let content = "\u{feff}{\r\n \"n\": 1.50, \"big\": 9007199254740993,\r\n \"o\": {\"a b\": [ 1, \"\\\" \" ]}\r\n}{\"o\":\"\\u4e1c\\n\"}";
    assert_eq!(
        converted(content, &job(json!({}))),
        "{\"n\":1.50,\"big\":9007199254740993,\"o\":{\"a b\":[1,\"\\\" \"]}}\n{\"n\":null,\"big\":null,\"o\":\"东\\n\"}\n"
    );
}

#[test]
fn a_reference_node_leads_to_the_records() {
    let columns = json!([{"name": "user.id", "type": "long", "as": "id"}]);
    let job = job(json!({"jsonReferenceNode": "data.list", "columns": columns}));
    let content = r#"{"list":[0],"data":{"x":"]}","list":[{"user":{"id":"7"}},{"user.id":8},{}]},"n":3}"#;
    assert_eq!(converted(content, &job), "{\"id\":7}\n{\"id\":8}\n{\"id\":null}\n");
    refused(r#"{"data":{"items":[]}}"#, &job).says("no key `list`");
}

#[test]
fn a_long_array_keeps_its_order() {
    let rows: Vec<_> = (0..50_000).map(|n| format!("{{\"n\":{n}}}")).collect();
    assert!(
        converted(format!("[{}]", rows.join(",\n")), &job(json!({"jsonType": "JSON_ARRAY"}))) == rows.join("\n") + "\n"
    );
}

#[test]
fn nothing_is_dropped_quietly() {
    refused("{\"a\":1}\n{\"a\":2,\"b\":3}\n", &job(json!({}))).says("line 2").says("`b`");
    refused("{\"a\":1,\"a\":2}", &job(json!({}))).says("twice");
    refused("{\"a\":1}\n{\"a\":2\n{\"a\":3}\n", &job(json!({}))).says("line 2");
    refused("[{\"a\":1}]", &job(json!({}))).says("JSON_ARRAY");
    refused("[{\"a\":1},", &job(json!({"jsonType": "JSON_ARRAY"}))).says("cut short");
    refused("[{\"a\":1},2]", &job(json!({"jsonType": "JSON_ARRAY"}))).says("not a JSON object");
}
