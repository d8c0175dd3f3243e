use consign_tests::Scratch;
use consign_tests::servers::real::Database;
use serde_json::{Value, json};

use crate::{Case, counts, load, tolerant};

pub const CASES: &[Case] = &[
    each_refused_row_is_named_and_the_others_are_loaded,
    nothing_is_cut_or_clamped,
    a_failed_load_leaves_the_table_as_it_was,
    a_retry_adds_nothing,
    conflicts_update_or_skip,
    a_missing_table_is_made_or_named,
    what_cannot_be_rolled_back_waits_for_the_source,
    deferred_constraints_and_tables_without_transactions_name_their_rows,
];

fn rejected_lines(scratch: &Scratch) -> Vec<u64> {
    let line = |text: &str| serde_json::from_str::<Value>(text).unwrap()["line"].as_u64().unwrap();
    let mut lines: Vec<_> = scratch.read("rejects.jsonl").lines().map(line).collect();
    lines.sort();
    lines
}

fn each_refused_row_is_named_and_the_others_are_loaded(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int primary key, n int not null, check (n >= 0))");
    let (mut random, mut text, mut refused, mut sum) =
        (fastrand::Rng::with_seed(7), "id,n\n0,0\n".to_owned(), vec![], 0);
    for id in 1..6000 {
        let bad = ["0,1".into(), format!("{id},-1"), format!("{id},")].into_iter().nth(random.usize(..400));
        if bad.is_some() {
            refused.push(id + 2)
        } else {
            sum += id
        }
        text += &format!("{}\n", bad.unwrap_or(format!("{id},{id}")));
    }
    scratch.put("in/a.csv", text);
    scratch.run(&tolerant(load(json!({}))), &["--rejects", "rejects.jsonl"]).succeeds();
    assert_eq!(rejected_lines(scratch), refused);
    assert_eq!(database.sql("select count(*), sum(n) from t"), format!("{}|{sum}\n", 6000 - refused.len()));
}

fn nothing_is_cut_or_clamped(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id smallint, name varchar(3), amount decimal(4,2), day date)");
    let rows = "1,订单'\\,1,\n40000,a,1,\n1.5,a,1,\n2,a,100,\n3,a,1,2024-02-30\n4,订'\\,1.239,2024-02-29\n";
    scratch.put("in/a.csv", format!("ID,name,amount,day\n{rows}"));
    scratch.run(&tolerant(load(json!({}))), &["--rejects", "rejects.jsonl"]).succeeds().says("rounded");
    assert_eq!(rejected_lines(scratch), [2, 3, 4, 5, 6]);
    assert_eq!(database.sql("select * from t"), "4|订'\\|1.24|2024-02-29\n");
}

fn a_failed_load_leaves_the_table_as_it_was(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int); insert into t values (7)");
    let clearing = json!({"beforeImportType": "shouldClearTable"});
    scratch.put("in/a.csv", "id\n1\nx\n");
    scratch.run(&load(clearing.clone()), &[]).exits(4);
    scratch.put("in/a.csv", "id\n1\n");
    scratch.run(&load(json!({"preSql": "delete from t", "postSql": "delete from nowhere"})), &[]).exits(1);
    assert_eq!(database.sql("select * from t"), "7\n");
    scratch.run(&load(clearing), &[]).succeeds();
    assert_eq!(database.sql("select * from t"), "1\n");
}

fn a_retry_adds_nothing(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int)");
    scratch.put("in/a.csv", "id\n1\n");
    scratch.run(&load(json!({})), &[]).succeeds();
    scratch.run(&load(json!({})), &[]).exits(6).says("--force");
    assert_eq!(database.sql("select * from t"), "1\n");
    scratch.run(&load(json!({})), &["--force"]).succeeds();
    assert_eq!(database.sql("select * from t"), "1\n1\n");
}

fn conflicts_update_or_skip(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int primary key, name text); insert into t values (1, 'old')");
    scratch.put("in/a.csv", "name,id\na,1\nb,2\nc,2\n");
    scratch.run(&load(json!({"onConflict": "skip"})), &[]).succeeds();
    assert_eq!((counts(scratch), &*database.sql("select * from t order by id")), ([3, 1, 2, 0], "1|old\n2|b\n"));
    scratch.run(&load(json!({"onConflict": "update"})), &[]).succeeds();
    assert_eq!(database.sql("select * from t order by id"), "1|a\n2|c\n");
}

fn a_missing_table_is_made_or_named(scratch: &Scratch, database: &Database) {
    scratch.put("in/a.csv", "id,\"a\"\"; b`\"\n1,x\n");
    scratch.run(&load(json!({})), &[]).exits(1).says("table");
    scratch.run(&load(json!({"tablePreparation": "CREATE_WHEN_NOT_EXIST"})), &[]).succeeds();
    assert_eq!(database.sql("select * from t"), "1|x\n");
}

fn what_cannot_be_rolled_back_waits_for_the_source(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int); insert into t values (7)");
    scratch.put("in/a.csv", "id\n1\nx\n");
    scratch.run(&load(json!({"preSql": "truncate table t"})), &[]).exits(4);
    assert_eq!(database.sql("select * from t"), "7\n");
    scratch.run(&tolerant(load(json!({"preSql": "truncate table t"}))), &[]).succeeds();
    assert_eq!(database.sql("select * from t"), "1\n");
}

fn deferred_constraints_and_tables_without_transactions_name_their_rows(scratch: &Scratch, database: &Database) {
    database.sql(if database.is_postgresql() {
        "create table t (id int unique deferrable initially deferred)"
    } else {
        "create table t (id int unique) engine=MyISAM"
    });
    scratch.put("in/a.csv", "id\n1\n2\n1\n3\n");
    scratch.run(&tolerant(load(json!({}))), &["--rejects", "rejects.jsonl"]).succeeds();
    assert_eq!((rejected_lines(scratch), &*database.sql("select * from t order by id")), (vec![4], "1\n2\n3\n"));
}
