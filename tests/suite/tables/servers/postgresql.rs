//! PostgreSQL's own traps.

use consign_tests::PASSWORD;
use consign_tests::Scratch;
use consign_tests::jobs::merged;
use consign_tests::servers::real::Product;
use consign_tests::servers::{Database, USER};
use serde_json::{Value, json};

use super::{datax, datax_export, datax_load, datax_reader, datax_writer};
use crate::tables::{DAY, copy, counts, export, load, rejected_lines, sorted_output, tolerant};

cases! {
    postgresql:
    a_cascade_from_the_users_own_schema_is_a_stop,
    another_schema_is_another_run_and_another_session_replaces_nothing,
    one_schema_is_one_run_in_any_spelling,
    the_last_search_path_of_pre_sql_names_the_table,
    a_role_with_a_table_of_the_same_name_clears_nothing,
    a_cursor_keeps_no_mark_for_another_schema,
    a_mark_keeps_the_hash_that_ledgers_hold,
    a_dry_run_sets_no_sequence,
    a_time_in_a_skipped_hour_is_read_as_the_server_reads_it,
    a_cascade_into_a_table_of_the_same_name_elsewhere_is_a_stop,
    a_skip_hides_no_row_that_a_trigger_drops,
    a_search_path_in_pre_sql_also_holds_for_the_clearing,
    rows_that_a_trigger_drops_stop_the_load,
    a_deferred_constraint_rejects_only_the_rows_that_break_it,
    a_sequence_that_runs_out_blames_no_row,
    a_sequence_is_moved_past_the_loaded_keys,
    a_wildcard_reads_a_partitioned_table_once,
    clearing_a_partition_does_not_cascade,
    empty_values_are_not_null,
    what_the_server_would_cut_is_rejected,
    money_and_arrays_reach_other_types,
    a_procedure_that_commits_runs_after_the_load,
    the_schema_of_a_url_holds_and_stays_with_the_job,
    names_that_need_care_are_explained,
    a_key_of_a_table_that_inherits_is_no_duplicate,
}

fn rows_that_a_trigger_drops_stop_the_load(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id int);
         create function drop_odd() returns trigger language plpgsql as 'begin return case when new.id % 2 = 0 then new end; end';
         create trigger drop_odd before insert on t for each row execute function drop_odd()",
    );
    scratch.put("in/a.csv", "id\n1\n2\n");
    scratch.run(&load(json!({})), &[]).exits(4).says("rows-not-stored");
    assert_eq!(database.sql("select count(*) from t"), "0\n");
    scratch.run(&load(json!({})), &["--allow", "rows-not-stored"]).succeeds();
    assert_eq!(database.sql("select * from t"), "2\n");
}

fn a_deferred_constraint_rejects_only_the_rows_that_break_it(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table u (id int primary key); insert into u values (1), (2), (3);
         create table t (id int unique deferrable initially deferred references u deferrable initially deferred)",
    );
    scratch.put("in/a.csv", "id\n1\n2\n1\n9\n3\n");
    assert_eq!(rejected_lines(scratch, load(json!({}))), [4, 5]);
    assert_eq!(database.sql("select * from t order by id"), "1\n2\n3\n");
}

fn a_sequence_that_runs_out_blames_no_row(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id smallserial, n int); select setval('t_id_seq', 32765)");
    scratch.put("in/a.csv", "n\n1\n2\n3\n");
    assert_ne!(scratch.run(&tolerant(load(json!({}))), &[]).code, Some(0));
    assert_eq!((counts(scratch)[3], &*database.sql("select count(*) from t")), (0, "0\n"));
}

fn a_sequence_is_moved_past_the_loaded_keys(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id serial primary key)");
    scratch.put("in/a.csv", "id\n1\n41\n");
    scratch.run(&load(json!({})), &[]).succeeds();
    assert_eq!(database.sql("insert into t default values returning id"), "42\n");
}

fn a_wildcard_reads_a_partitioned_table_once(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id int) partition by list (id); create table t_1 partition of t for values in (1);
         insert into t values (1)",
    );
    scratch.run(&export(json!({"tableName": "t*"})), &[]).succeeds();
    assert_eq!(scratch.text("out"), "1\n");
}

fn clearing_a_partition_does_not_cascade(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table whole (id int primary key) partition by list (id); create table t partition of whole for values in (1);
         create table u (id int references whole on delete cascade); insert into t values (1); insert into u values (1)",
    );
    scratch.put("in/a.csv", "id\n1\n");
    scratch.run(&load(json!({"beforeImportType": "shouldClearTable"})), &[]).exits(1).says("cascading-clear");
    assert_eq!(database.sql("select * from u"), "1\n");
}

fn empty_values_are_not_null(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (a bytea, b varbit, c tsvector); insert into t values ('', '', ''); create table u (like t)",
    );
    scratch.run(&copy(json!({})), &[]).succeeds();
    assert_eq!(database.sql("select * from u"), "\\x||\n");
}

fn what_the_server_would_cut_is_rejected(scratch: &Scratch, database: &Database) {
    database.sql(r#"create table t (a "char", b name, c interval day)"#);
    scratch.put("in/a.csv", format!("a,b,c\nxy,n,1 day\nx,{},1 day\nx,n,1 day 02:00\nx,n,1 day\n", "订".repeat(22)));
    assert_eq!(rejected_lines(scratch, load(json!({}))), [2, 3, 4]);
}

fn money_and_arrays_reach_other_types(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (price money, tags text[]); insert into t values (-1234.5, array['a,b', null]);
         create table u (price numeric(9,2), tags text[])",
    );
    scratch.run(&copy(json!({})), &[]).succeeds();
    assert_eq!(database.sql("select * from u"), "-1234.50|{\"a,b\",NULL}\n");
    let mut job = export(json!({"columns": [{"name": "tags"}]}));
    job["to"]["outputFormat"] = json!("JSON_FILE");
    scratch.run(&job, &[]).succeeds();
    assert_eq!(scratch.text("out"), "{\"tags\":[\"a,b\",null]}\n");
}

fn a_procedure_that_commits_runs_after_the_load(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id int); create table u (id int);
         create procedure publish() language plpgsql as 'begin insert into u select * from t; commit; end'",
    );
    scratch.put("in/a.csv", "id\n1\n");
    scratch.run(&load(json!({"postSql": "call publish()"})), &[]).succeeds();
    assert_eq!(database.sql("select * from u"), "1\n");
}

fn the_schema_of_a_url_holds_and_stays_with_the_job(scratch: &Scratch, database: &Database) {
    database.sql(
        "create schema mart; create table mart.t (id int); create table t (id int);
         insert into t values (7); insert into mart.t values (8)",
    );
    scratch.put("in/a.csv", "1\n");
    let in_mart = |job: serde_json::Value| {
        let url = database.jdbc_url();
        serde_json::from_str(&job.to_string().replace(&url, &format!("{url}?currentSchema=mart"))).unwrap()
    };
    scratch.run(&in_mart(datax_load(database, json!({"preSql": ["delete from t"]}))), &[]).succeeds();
    scratch.run(&in_mart(datax_export(datax_reader(database, json!({"table": ["t"]}), json!({})))), &[]).succeeds();
    assert_eq!(scratch.text("out"), "1\n");
    assert_eq!(database.sql(&"select * from t;".repeat(6)), "7\n".repeat(6));
}

fn names_that_need_care_are_explained(scratch: &Scratch, database: &Database) {
    database.sql(r#"create table "Trees" (id int)"#);
    let job = datax_export(datax_reader(database, json!({"table": ["Trees"]}), json!({})));
    scratch.run(&job, &[]).exits(3).says(r#"needs quotes: "Trees""#);
    scratch.put("in/a.csv", format!("{}\n1\n", "n".repeat(64)));
    scratch.run(&load(json!({"tablePreparation": "CREATE_WHEN_NOT_EXIST"})), &[]).exits(1).says("63 bytes");
}

#[test]
fn a_user_who_cannot_log_the_load_is_told_what_to_ask_for() {
    let (scratch, database) = (Scratch::new(), Database::on(Product::PostgreSql));
    let user = database.name();
    database
        .sql(&format!("create table t (id int); create user {user} password '{PASSWORD}'; grant all on t to {user}"));
    scratch.source("db", merged(database.data_source(), json!({"username": user})));
    scratch.put("in/a.csv", "id\n1\n");
    let said = scratch.run(&load(json!({})), &DAY).exits(1).says("no-load-log").err;
    database.sql(&said[said.find("CREATE TABLE").unwrap()..said.find(". If it is meant").unwrap()]);
    scratch.run(&load(json!({})), &DAY).succeeds();
    scratch.run(&load(json!({})), &DAY).exits(6);
    assert_eq!(database.sql("select * from t"), "1\n");
}

fn a_skip_hides_no_row_that_a_trigger_drops(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id int primary key); insert into t values (2);
         create function drop_one() returns trigger language plpgsql as 'begin return case when new.id <> 1 then new end; end';
         create trigger drop_one before insert on t for each row execute function drop_one()",
    );
    scratch.put("in/a.csv", "id\n2\n3\n");
    scratch.run(&load(json!({"onConflict": "skip"})), &[]).succeeds();
    assert_eq!(counts(scratch), [2, 1, 1, 0]);
    scratch.put("in/a.csv", "id\n1\n2\n");
    scratch.run(&load(json!({"onConflict": "skip"})), &[]).exits(4).says("rows-not-stored");
}

fn a_search_path_in_pre_sql_also_holds_for_the_clearing(scratch: &Scratch, database: &Database) {
    database.sql("create schema s; create table s.t (id int); create table t (id int); insert into t values (7)");
    scratch.put("in/a.csv", "id\n1\n");
    for _ in 0..2 {
        scratch
            .run(&load(json!({"beforeImportType": "shouldClearTable", "preSql": "set search_path = s"})), &[])
            .succeeds();
    }
    assert_eq!(database.sql("select * from s.t; select * from public.t"), "1\n7\n");
}

fn a_key_of_a_table_that_inherits_is_no_duplicate(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id int primary key); create table child () inherits (t);
         insert into t values (1); insert into child values (2)",
    );
    scratch.put("in/a.csv", "id\n1\n2\n3\n");
    assert_eq!(rejected_lines(scratch, load(json!({}))), [2]);
}

fn a_cascade_into_a_table_of_the_same_name_elsewhere_is_a_stop(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id int primary key); create schema archive;
         create table archive.t (id int references public.t on delete cascade);
         insert into t values (1); insert into archive.t values (1)",
    );
    scratch.put("in/a.csv", "id\n1\n");
    scratch.run(&load(json!({"beforeImportType": "shouldClearTable"})), &[]).exits(1).says("cascading-clear");
    assert_eq!(database.sql("select * from archive.t"), "1\n");
}

fn another_schema_is_another_run_and_another_session_replaces_nothing(scratch: &Scratch, database: &Database) {
    database.sql(
        "create schema a; create table a.t as select 'A' v; create schema b; create table b.t as select 'B' v;
         create table t as select 'C' v",
    );
    let appending = |parameters: &str| {
        let connection = json!({"table": ["t"], "jdbcUrl": [format!("{}?{parameters}", database.jdbc_url())]});
        let mut job = datax_export(datax_reader(database, connection, json!({})));
        job["job"]["content"][0]["writer"]["parameter"]["writeMode"] = json!("append");
        job
    };
    for parameters in ["currentSchema=a", "currentSchema=b", "currentSchema=a", "options=-capp.tenant=1"] {
        scratch.run(&appending(parameters), &DAY).succeeds();
    }
    scratch.run(&appending("options=-capp.tenant=2"), &DAY).exits(6).says("changed-rerun");
    assert_eq!(sorted_output(scratch), ["A", "B", "C"]);
}

/// A DataX job from `source`, read in a session with these statements, into `t`.
fn from_schema(database: &Database, session: &[&str], writer: Value) -> Value {
    let reader = datax_reader(database, json!({"table": ["source"]}), json!({"session": session}));
    datax(reader, datax_writer(database, writer))
}

fn one_schema_is_one_run_in_any_spelling(scratch: &Scratch, database: &Database) {
    database.sql(
        "create schema a; create table a.source as select 1 id; create table source as select 2 id;
         create table t (id int)",
    );
    let run = |session: &[&str]| scratch.run(&from_schema(database, session, json!({})), &DAY);
    run(&["set search_path to a"]).succeeds();
    for statement in [
        "SET SESSION search_path = A",
        "set schema 'a'",
        "select pg_catalog.set_config('search_path', 'a, public', false)",
    ] {
        run(&[statement]).exits(6);
    }
    run(&[&format!("set role {USER}"), "set search_path to a", "reset search_path"]).succeeds();
    run(&[&format!("SET ROLE \"{USER}\"")]).exits(6);
    run(&["set search_path to public"]).succeeds();
    run(&[]).exits(6);
    assert_eq!(database.sql("select * from t order by 1"), "1\n2\n2\n");
}

fn the_last_search_path_of_pre_sql_names_the_table(scratch: &Scratch, database: &Database) {
    database.sql(r#"create schema a; create schema "A"; create table a.t (id int); create table "A".t (id int); create table t (id int)"#);
    for (id, statements) in
        [(1, "set schema 'A'"), (2, "set search_path to A"), (3, "set schema 'a'; reset search_path")]
    {
        scratch.put("in/a.csv", format!("id\n{id}\n"));
        scratch.run(&load(json!({"preSql": statements, "beforeImportType": "shouldClearTable"})), &[]).succeeds();
    }
    assert_eq!(database.sql(r#"select * from "A".t a, a.t b, public.t c"#), "1|2|3\n");
}

fn a_role_with_a_table_of_the_same_name_clears_nothing(scratch: &Scratch, database: &Database) {
    // Roles belong to the whole server, so this one takes the name of its database.
    let role = database.sql("select current_database()").trim().to_owned();
    database.sql(&format!(
        "create role {role}; grant {role} to {USER}; create table t as select 1 id; grant all on t to {role}"
    ));
    scratch.put("in/a.csv", "2\n");
    let job = |table: &str| {
        datax_load(database, json!({"preSql": [format!("set role {role}"), format!("delete from {table}")]}))
    };
    scratch.run(&job("t"), &[]).succeeds();
    database.sql(&format!("drop table t; grant create on schema public to {role}"));
    let creating = [&format!("set role {role}"), "drop table if exists t", "create table t (id int)"];
    scratch.run(&datax_load(database, json!({"preSql": creating})), &[]).succeeds();
    database.sql(&format!(
        "create schema authorization {role}; create table {role}.t as select 3 id; grant all on {role}.t to {role}"
    ));
    scratch.run(&job("t"), &[]).exits(1).says(&format!("clear {role}.t but load public.t"));
    scratch.put("in/a.csv", "id\n4\n");
    let under_role = |table: &str| load(json!({"preSql": format!("set role {role}; delete from {table}")}));
    scratch.run(&under_role("public.t"), &[]).exits(1).says(&format!("clear public.t but load {role}.t"));
    scratch.run(&under_role("t"), &[]).succeeds();
    scratch.put("in/a.csv", "2\n");
    scratch.run(&job("public.t"), &[]).succeeds();
    assert_eq!(database.sql(&format!("select * from t, {role}.t own")), "2|4\n");
}

fn a_cursor_keeps_no_mark_for_another_schema(scratch: &Scratch, database: &Database) {
    database.sql(
        "create schema a; create table a.source as select 100000 id; create table t (id int primary key);
         create schema b; create table b.source as select unnest(array[5, 100001]) id",
    );
    for statement in ["set schema 'a'", "set schema 'b'"] {
        let job = from_schema(database, &[statement], json!({"writeMode": "update (id)"}));
        scratch.run(&merged(job, json!({"feed": {"cursor": "id"}})), &[]).succeeds();
    }
    assert_eq!(database.sql("select * from t order by 1"), "5\n100000\n100001\n");
}

fn a_mark_keeps_the_hash_that_ledgers_hold(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int primary key)");
    let job =
        json!({"from": {"link": "db", "tableName": "t"}, "to": {"outputDirectory": "out"}, "feed": {"cursor": "id"}});
    scratch.compile(&job, &[]).succeeds();
    let stored = consign_manifest::short_hash(&json!([[["db", database.name()]], null, null, []]));
    assert!(scratch.read("manifest.json").contains(&format!("\"selection\": \"{stored}\"")));
}

fn a_dry_run_sets_no_sequence(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int); create sequence s; select setval('s', 50)");
    scratch.put("in/a.csv", "id\n1\n");
    let job = load(json!({"preSql": "select setval('s', 2)", "postSql": "select setval('s', max(id)) from t"}));
    scratch.run(&load(json!({"postSql": "do $$ begin perform setval('s', 70); end $$"})), &["--dry-run"]).succeeds();
    scratch.run(&job, &["--dry-run"]).succeeds();
    assert_eq!(database.sql("select last_value from s"), "50\n");
    scratch.run(&job, &[]).succeeds();
    assert_eq!(database.sql("select last_value from s"), "1\n");
}

fn a_cascade_from_the_users_own_schema_is_a_stop(scratch: &Scratch, database: &Database) {
    database.sql(&format!(
        "create schema {USER}; create table {USER}.t (id int primary key); insert into {USER}.t values (1);
         create table public.t (id int references {USER}.t on delete cascade); insert into public.t values (1)"
    ));
    scratch.put("in/a.csv", "id\n1\n");
    scratch.run(&load(json!({"beforeImportType": "shouldClearTable"})), &[]).exits(1).says("cascading-clear");
    assert_eq!(database.sql("select * from public.t"), "1\n");
}

fn a_time_in_a_skipped_hour_is_read_as_the_server_reads_it(scratch: &Scratch, database: &Database) {
    database.sql("create table t (at timestamptz)");
    scratch.put("in/a.csv", "at\n2024-03-10 02:30:00\n");
    scratch.run(&merged(load(json!({})), json!({"timeZone": "America/New_York"})), &[]).succeeds();
    assert_eq!(database.sql("select count(*) from t where at = '2024-03-10 02:30:00 America/New_York'"), "1\n");
}
