use consign_tests::Scratch;
use consign_tests::jobs::merged;
use consign_tests::servers::real::Database;
use serde_json::{Value, json};

use crate::Case;

pub const CASES: &[Case] = &[
    every_digit_microsecond_and_byte_reaches_another_table,
    ranges_read_each_row_once,
    changed_columns_stop_the_run,
    no_rows_replace_the_old_output,
    a_parameter_stays_text,
];

pub fn export(from: Value) -> Value {
    json!({"from": merged(json!({"link": "db", "tableName": "t"}), from),
           "to": {"link": "disk", "outputDirectory": "/out", "writeMode": "truncate"}})
}

fn every_digit_microsecond_and_byte_reaches_another_table(scratch: &Scratch, database: &Database) {
    let (types, values, shown) = if database.is_postgresql() {
        (
            "a timestamp, b timestamptz, c bytea, d float8, e uuid, f int[], g jsonb, h boolean",
            "'0001-01-01 00:00:00.000001', '2024-11-03 01:30:00-06', '\\x00ff5c0a', 'NaN', gen_random_uuid(), '{1,NULL}', \
             '{\"a\": \"\\t\"}', true",
            "*",
        )
    } else {
        (
            "a datetime(6), b timestamp(6) null, c blob, d float, e bigint unsigned, f bit(9), g time(6), h year",
            "'1000-01-01 00:00:00.000001', '2024-11-03 01:30:00', x'00ff5c0a', 1.2345678, 18446744073709551615, b'100000001', \
             '-838:59:58.5', 2155",
            "id, amount, note, a, b, hex(c), d + 0e0, e, f + 0, g, h",
        )
    };
    let columns = format!("(id bigint, amount decimal(38,10), note text, {types})");
    database.sql(&format!(
        "create table t {columns}; create table u {columns}; insert into t (id) values (1); insert into t values \
         (-9223372036854775808, 1234567890123456789012345678.0123456789, '订😀\t\n', {values})"
    ));
    scratch.run(&merged(export(json!({})), json!({"to": {"link": "db", "tableName": "u"}})), &[]).succeeds();
    let [original, copy] = ["t", "u"].map(|table| database.sql(&format!("select {shown} from {table} order by id")));
    assert_eq!(copy, original);
}

fn ranges_read_each_row_once(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int, n int); insert into t values (null, 1), (10, 2), (20, 3), (90, 4)");
    let job = merged(
        export(json!({"partitionColumn": "id", "columns": [{"name": "n"}]})),
        json!({"settings": {"numExtractors": 3}}),
    );
    scratch.compile(&job, &[]).succeeds();
    database.sql("insert into t values (-5, 5), (1000, 6)");
    scratch.execute(&[]).succeeds();
    let mut rows: Vec<_> = scratch.text("out").lines().map(String::from).collect();
    rows.sort();
    assert_eq!(rows, ["1", "2", "3", "4", "5", "6"]);
    assert!(scratch.published("out").len() > 1);
}

fn changed_columns_stop_the_run(scratch: &Scratch, database: &Database) {
    scratch.compile(&export(json!({})), &[]).exits(3);
    database.sql("create table t (id int)");
    scratch.compile(&export(json!({})), &[]).succeeds();
    database.sql("drop table t; create table t (id text)");
    scratch.execute(&[]).exits(3);
    assert!(scratch.files("out").is_empty());
}

fn no_rows_replace_the_old_output(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int); insert into t values (1)");
    scratch.run(&export(json!({})), &["--bizdate", "20240301"]).succeeds();
    assert_eq!(scratch.text("out"), "1\n");
    database.sql("delete from t");
    scratch.run(&export(json!({})), &["--bizdate", "20240301"]).succeeds();
    assert_eq!((scratch.published("out").len(), &*scratch.text("out")), (1, ""));
}

fn a_parameter_stays_text(scratch: &Scratch, database: &Database) {
    database.sql("create table t (name text); insert into t values ('a'), ('b')");
    let job = export(json!({"whereClause": "name = '${name}'"}));
    scratch.run(&job, &["-p", "name=a' or ''='"]).exits(1);
    scratch.run(&job, &["-p", "name=b"]).succeeds();
    assert_eq!(scratch.text("out"), "b\n");
}
