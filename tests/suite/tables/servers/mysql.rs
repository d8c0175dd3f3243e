//! MySQL's own traps.

use consign_tests::Scratch;
use consign_tests::jobs::merged;
use consign_tests::servers::Database;
use consign_tests::servers::real::Product;
use serde_json::json;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use super::{datax_export, datax_load, datax_reader};
use crate::tables::{DAY, copy, counts, export, load, rejected_lines, sorted_output, tolerant};

cases! {
    mysql:
    spaces_are_not_cut_from_a_text_in_a_wide_character_set,
    a_deadlock_among_pipelined_inserts_commits_none_of_the_later_ones,
    many_statements_give_the_outcome_of_one_row_after_another,
    sql_on_a_table_without_transactions_is_kept_out_of_a_dry_run,
    a_seed_row_after_truncate_gets_the_first_number,
    a_timestamp_in_any_table_of_a_query_needs_the_zone,
    a_bad_row_costs_no_other_with_checks_off,
    null_does_not_become_zero_or_now,
    what_has_no_transactions_gets_each_row_once,
    a_skipped_row_fires_no_update_trigger,
    what_pre_sql_sets_does_not_reach_the_rows_of_a_vendor_job,
    zero_asks_for_a_number_only_in_a_vendor_job,
    a_zone_in_session_holds_and_a_character_set_is_refused,
    bits_from_an_expression_keep_their_value,
    only_a_date_of_all_zeros_is_null,
    a_long_group_concat_is_whole,
}

fn a_bad_row_costs_no_other_with_checks_off(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int primary key)");
    scratch.put("in/a.csv", (0..5000).map(|id| format!("{}\n", if id == 3000 { 0 } else { id })).collect::<String>());
    let mut job = datax_load(database, json!({"session": ["set unique_checks = 0", "set foreign_key_checks = 0"]}));
    job["job"]["setting"]["errorLimit"] = json!({"record": 1});
    scratch.run(&job, &[]).succeeds();
    assert_eq!((counts(scratch), &*database.sql("select count(*) from t")), ([5000, 4999, 0, 1], "4999\n"));
}

fn null_does_not_become_zero_or_now(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (n int not null, paid timestamp not null default '2020-01-01');
         create trigger idle before update on t for each row set new.n = new.n",
    );
    scratch.put("in/a.csv", "n,paid\n,2024-01-01\n1,\n2,2024-01-01\n");
    assert_eq!(rejected_lines(scratch, load(json!({}))), [2, 3]);
    assert_eq!(database.sql("select n from t"), "2\n");
}

fn what_has_no_transactions_gets_each_row_once(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table plain (id int unique) engine=MyISAM; create view t as select * from plain;
         create table audit (id int) engine=MyISAM; create table u (id int unique);
         create trigger noted after insert on u for each row insert into audit values (new.id)",
    );
    scratch.put("in/a.csv", "id\n1\n2\n1\n3\n");
    for (table, filled) in [("t", "plain"), ("u", "audit")] {
        assert_eq!(rejected_lines(scratch, load(json!({"tableName": table}))), [4]);
        assert_eq!(database.sql(&format!("select * from {filled} order by id")), "1\n2\n3\n");
    }
}

fn a_skipped_row_fires_no_update_trigger(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id int primary key, version int); insert into t values (1, 1);
         create trigger bump before update on t for each row set new.version = old.version + 1",
    );
    scratch.put("in/a.csv", "1,1\n");
    scratch.run(&datax_load(database, json!({"writeMode": "insert ignore"})), &[]).succeeds();
    assert_eq!(database.sql("select * from t"), "1|1\n");
}

fn what_pre_sql_sets_does_not_reach_the_rows_of_a_vendor_job(scratch: &Scratch, database: &Database) {
    let other = format!("{}_other", database.name());
    database.sql(&format!(
        "create database {other}; create table {other}.t (id int); create table u (id int primary key); insert into u values (1);
         create table t (id int, foreign key (id) references u (id)); create table done (n int)"
    ));
    scratch.put("in/a.csv", "1\n2\n");
    let before = ["set foreign_key_checks = 0", "set autocommit = 0", &format!("use {other}")];
    let mut job =
        datax_load(database, json!({"preSql": before, "postSql": ["analyze table t", "insert into done values (5)"]}));
    job["job"]["setting"]["errorLimit"] = json!({"record": 1});
    scratch.run(&job, &[]).succeeds();
    assert_eq!(database.sql(&format!("select * from t; select * from {other}.t; select * from done")), "1\n5\n");
}

fn zero_asks_for_a_number_only_in_a_vendor_job(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int auto_increment primary key, n int); create table u like t");
    scratch.put("in/a.csv", "0,1\n0,2\n");
    let job = datax_load(database, json!({"writeMode": "replace"}));
    scratch.run(&job, &DAY).succeeds();
    scratch.run(&job, &DAY).exits(6);
    assert_eq!(database.sql("select * from t"), "1|1\n2|2\n");
    scratch.put("in/a.csv", "id,n\n0,1\n");
    scratch.run(&load(json!({"tableName": "u"})), &[]).succeeds();
    assert_eq!(database.sql("select * from u"), "0|1\n");
}

fn a_zone_in_session_holds_and_a_character_set_is_refused(scratch: &Scratch, database: &Database) {
    let job = |setting: &str| {
        let query = json!({"querySql": ["select cast(from_unixtime(0) as char)"]});
        datax_export(datax_reader(database, query, json!({"session": [setting]})))
    };
    scratch.run(&job("set time_zone = '+03:00'"), &[]).succeeds();
    assert_eq!(scratch.text("out"), "1970-01-01 03:00:00\n");
    scratch.run(&job("set names latin1"), &[]).exits(1).says("`session` sets");
}

fn bits_from_an_expression_keep_their_value(scratch: &Scratch, database: &Database) {
    database.sql("create table t (flag bit(1)); insert into t values (1), (0)");
    scratch.run(&export(json!({"sql": "select coalesce(flag, flag) from t", "tableName": null})), &[]).succeeds();
    assert_eq!(scratch.text("out"), "true\nfalse\n");
}

fn only_a_date_of_all_zeros_is_null(scratch: &Scratch, database: &Database) {
    database.sql("set sql_mode = ''; create table t (day date); insert into t values ('0000-00-00'), ('1987-00-15')");
    scratch.run(&export(json!({})), &[]).succeeds();
    assert!(scratch.text("out").ends_with("\n1987-00-15\n"));
}

fn a_long_group_concat_is_whole(scratch: &Scratch, database: &Database) {
    database.sql("create table t (v text); insert into t values (repeat('a', 900)), (repeat('b', 900))");
    scratch
        .run(&export(json!({"sql": "select group_concat(v separator '') from t", "tableName": null})), &[])
        .succeeds();
    assert_eq!(scratch.text("out").len(), 1801);
}

#[test]
fn invisible_columns_are_copied_and_an_invisible_key_is_not() {
    let (scratch, database) = (Scratch::new(), Database::on(Product::MySql));
    scratch.source("db", database.data_source());
    database.sql(
        "set sql_generate_invisible_primary_key = on; create table t (n int, secret int invisible); create table u like t;
         insert into t (n, secret) values (1, 2)",
    );
    scratch.run(&copy(json!({})), &[]).succeeds();
    assert_eq!(database.sql("select n, secret from u"), "1|2\n");
    scratch.put("in/a.csv", "5\n");
    scratch.run(&datax_load(&database, json!({})), &[]).succeeds();
    assert_eq!(database.sql("select * from t"), "1\n5\n");
}

#[test]
fn the_limits_of_a_server_cut_no_export() {
    let (scratch, database) = (Scratch::new(), Database::on_own_server(Product::MariaDb));
    scratch.source("db", database.data_source());
    database.sql(
        "create table t (v longtext); insert into t values ('a'), ('b'), (repeat('c', 100000));
         set global sql_select_limit = 2, max_allowed_packet = 16384",
    );
    scratch.run(&export(json!({})), &[]).succeeds();
    assert_eq!(scratch.text("out").len(), 100_005);
}

fn sql_on_a_table_without_transactions_is_kept_out_of_a_dry_run(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int unique); create table log (id int) engine=MyISAM");
    scratch.put("in/a.csv", "id\n1\n1\n");
    let job = load(json!({"preSql": "insert into log values (1)"}));
    scratch.run(&tolerant(job.clone()), &["--dry-run"]).succeeds().says("log cannot be rolled back");
    assert_eq!(rejected_lines(scratch, job), [3]);
    assert_eq!(database.sql("select * from t; select * from log"), "1\n1\n");
}

fn a_seed_row_after_truncate_gets_the_first_number(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int auto_increment primary key); insert into t values (70)");
    scratch.put("in/a.csv", "id\n5\n");
    scratch.run(&load(json!({"preSql": ["truncate table t", "insert into t values ()"]})), &[]).succeeds();
    assert_eq!(database.sql("select * from t"), "1\n5\n");
}

fn a_timestamp_in_any_table_of_a_query_needs_the_zone(scratch: &Scratch, database: &Database) {
    database.sql("create table u (n int); create table t (at timestamp null)");
    for query in ["select n from u, t where at >= '2024-01-16'", "select date(at) from t"] {
        let job = merged(export(json!({"sql": query, "tableName": null})), json!({"timeZone": "Europe/Berlin"}));
        scratch.run(&job, &["--bizdate", "20240701"]).exits(1).says("unknown-zone");
    }
}

fn a_deadlock_among_pipelined_inserts_commits_none_of_the_later_ones(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id int primary key); create table other (id int primary key); insert into other values (0)",
    );
    scratch.put("in/a.csv", (1..=40_000).fold("id\n".to_owned(), |text, id| text + &format!("{id}\n")));
    scratch.source("db", merged(database.data_source(), json!({"retries": 0})));
    // The server rolls back the smaller transaction, which is the load's.
    let many: Vec<_> = (1..=100_000).map(|id| format!("({id})")).collect();
    let waits = "select count(*) from information_schema.processlist where info like 'INSERT INTO%' and db = database() and time >= 2";
    let mut rival = database.server().client(database.name()).stdin(Stdio::piped()).spawn().unwrap();
    let mut script = rival.stdin.take().unwrap();
    let holds = format!(
        "begin; insert into other values {}; insert into t values (30000); do get_lock(database(), 0);",
        many.join(",")
    );
    writeln!(script, "{holds}").unwrap();
    let wait_for = |query: &str| {
        let is_true = (0..1200).any(|_| {
            std::thread::sleep(Duration::from_millis(50));
            database.sql(query) == "1\n"
        });
        assert!(is_true, "{query}");
    };
    wait_for("select is_used_lock(database()) is not null");
    let ran = std::thread::scope(|threads| {
        let run = threads.spawn(|| scratch.run(&load(json!({"onConflict": "update"})), &[]));
        wait_for(waits);
        writeln!(script, "insert into t values (1); rollback;").unwrap();
        drop(script);
        run.join().unwrap()
    });
    rival.wait().unwrap();
    // A server that is installed without its messages gives only the number.
    let ran = ran.exits(5);
    assert!(ran.err.contains("Deadlock") || ran.err.contains("1213"), "{}", ran.err);
    assert_eq!(database.sql("select count(*) from t"), "0\n");
}

fn many_statements_give_the_outcome_of_one_row_after_another(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int primary key, n int not null)");
    let row = |n: u32| if n == 150_000 { "7,\n".into() } else { format!("{},{n}\n", n % 1000) };
    scratch.put("in/a.csv", "id,n\n".to_owned() + &(0..200_000).map(row).collect::<String>());
    assert_eq!(rejected_lines(scratch, load(json!({"onConflict": "update"}))), [150_002]);
    assert_eq!(database.sql("select count(*), min(n), max(n) from t"), "1000|199000|199999\n");
}

#[test]
fn a_lock_wait_is_not_repeated_for_each_statement_on_its_way() {
    let (scratch, database) = (Scratch::new(), &Database::on_own_server(Product::MariaDb));
    database.sql("create table t (id int primary key, a int, b int, c int); insert into t (id) values (0)");
    scratch.put("in/a.csv", (1..=40_000).map(|id| format!("{id},1,1,1\n")).collect::<String>());
    let mut rival = database.server().client(database.name()).spawn().unwrap();
    // This locks the gap after the last row too.
    writeln!(rival.stdin.as_ref().unwrap(), "begin; update t set a = 9; select 'locked';").unwrap();
    BufReader::new(rival.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let waits = || database.sql("show global status like 'Innodb_row_lock_waits'");
    let count = |line: String| line.trim().rsplit('|').next().unwrap().parse::<u64>().unwrap();
    let before = count(waits());
    let job = datax_load(database, json!({"writeMode": "update", "session": ["set innodb_lock_wait_timeout = 1"]}));
    scratch.run(&job, &[]).exits(5);
    rival.wait().unwrap();
    // Each of the four attempts has 48 statements on their way.
    assert!(count(waits()) - before < 48);
}

#[test]
fn a_server_with_room_for_few_prepared_statements_is_loaded() {
    let database = Database::on_own_server(Product::MySql);
    database.sql("create table t (id int); set global max_prepared_stmt_count = 3");
    let scratch = Scratch::new();
    scratch.source("db", database.data_source());
    scratch.put("in/a.csv", (1..=1023).fold("id\n".to_owned(), |text, id| text + &format!("{id}\n")));
    scratch.run(&load(json!({})), &[]).succeeds();
    assert_eq!(database.sql("select count(*), sum(id) from t"), "1023|523776\n");
}

fn spaces_are_not_cut_from_a_text_in_a_wide_character_set(scratch: &Scratch, database: &Database) {
    database.sql("create table t (v tinytext charset utf16)");
    scratch.put("in/a.csv", format!("v\n{0}  \n{0} \n", "x".repeat(126)));
    assert_eq!(rejected_lines(scratch, load(json!({}))), [2]);
    assert_eq!(database.sql("select char_length(v) from t"), "127\n");
}

/// Gives a server the rules of New York for 2024.
const ZONE_TABLES: &str = "
    insert into mysql.time_zone values (1, 'N'); insert into mysql.time_zone_name values ('America/New_York', 1);
    insert into mysql.time_zone_transition_type values (1, 0, -18000, 0, 'EST'), (1, 1, -14400, 1, 'EDT');
    insert into mysql.time_zone_transition values (1, 1699164000, 0), (1, 1710054000, 1), (1, 1730613600, 0)";

#[test]
fn a_timestamp_in_the_repeated_hour_is_read_exactly_or_not_at_all() {
    for product in [Product::MySql, Product::MySql57, Product::MariaDb] {
        let (scratch, database) = (Scratch::new(), Database::on_own_server(product));
        scratch.source("db", database.data_source());
        database.sql(ZONE_TABLES);
        database.sql(
            "create table t (id int primary key, at timestamp(3) null); set time_zone = '+00:00';
             insert into t values (1, '2024-11-03 05:30:00'), (2, '2024-11-03 06:30:00'), (3, '2024-11-03 07:30:00');
             create database other; create view other.t as select * from t",
        );
        let run = |from| scratch.run(&merged(export(from), json!({"timeZone": "America/New_York"})), &[]);
        let query = |sql: &str| json!({"sql": sql, "tableName": null});
        let exact = ["1,2024-11-03 01:30:00", "2,2024-11-03 01:30:00-05:00", "3,2024-11-03 02:30:00"];
        for from in [
            json!({}),
            json!({"partitionColumn": "id"}),
            query(
                "select distinct trim(leading '0' from a.id) n, b.at x from t a left join t b on a.id = b.id order by 2, 1",
            ),
            query("select id, at from t where 'other' <> ''"),
            query("select id, at from t where id in (select id from t) group by id, at"),
        ] {
            run(from).succeeds();
            assert_eq!(sorted_output(&scratch), exact);
        }
        for sql in
            ["select * from other.t", "select * from (select * from t) t", "select id, max(at) from t group by id"]
        {
            let ran = run(query(sql));
            if matches!(product, Product::MariaDb) {
                ran.succeeds();
                assert_eq!(sorted_output(&scratch), exact);
            } else {
                ran.exits(1).says("2024-11-03 01:30:00, which the clocks show twice");
            }
        }
        for sql in ["select * from t order by id limit 1", "(select * from t order by id limit 1)"] {
            run(query(sql)).succeeds();
            assert_eq!(sorted_output(&scratch), exact[..1]);
        }
        let sorted_again = query("(select * from t order by id desc limit 1) order by id");
        scratch.run(&merged(export(sorted_again.clone()), json!({"timeZone": "-05:00"})), &[]).succeeds();
        assert_eq!(sorted_output(&scratch), [exact[2]]);
        if matches!(product, Product::MySql57) {
            run(sorted_again).exits(1).says("from a query in parentheses");
            run(query("select * from (select * from t order by id desc limit 1) as q order by id")).succeeds();
        } else {
            run(sorted_again).succeeds();
        }
        assert_eq!(sorted_output(&scratch), [exact[2]]);
        database.sql("set time_zone = '+00:00'; insert into t values (4, '2024-12-01 05:00:00')");
        run(query("select sum(id), at from t where id > 2 group by at with rollup")).succeeds();
        assert_eq!(sorted_output(&scratch), [exact[2], "4,2024-12-01 00:00:00", "7,"]);
        run(query("select * from other.t where id = 3")).succeeds();
        assert_eq!(sorted_output(&scratch), [exact[2]]);
    }
}
