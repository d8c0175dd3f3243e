//! What only a database in a file has.

use consign_tests::Scratch;
use consign_tests::jobs::{dataworks, merged};
use consign_tests::servers::Database;
use serde_json::json;

use crate::tables::{copy, export, load, rejected_lines, tolerant};

cases! {
    sqlite:
    an_upsert_stops_at_a_key_in_another_spelling,
    a_delete_by_a_time_in_another_spelling_is_refused,
    a_decimal_as_text_is_one_key_in_any_spelling,
    a_delete_by_a_decimal_in_another_spelling_is_refused,
    a_time_or_a_number_as_text_is_one_key_in_any_spelling,
    a_delete_through_a_function_that_means_something_else_is_refused,
    a_time_in_a_skipped_hour_is_a_key_of_its_own,
    a_double_is_not_rounded_before_the_scale_of_its_decimal,
    a_quoted_default_is_copied_to_a_new_table,
    numbers_are_kept_exactly_or_rejected,
    numbers_as_text_are_not_cut_into_ranges,
    times_and_json_are_checked_both_ways,
    truncate_reaches_no_other_table_and_resets_the_counter,
    loads_take_turns_around_statements_that_commit,
    triggers_keep_their_conflict_clauses_and_hide_no_lost_row,
    a_fixed_reject_is_parsed_strictly,
    a_dry_run_sees_a_broken_deferred_key,
    a_value_that_is_not_of_its_declared_type_is_rejected,
    a_column_with_no_type_keeps_the_type_of_each_value,
    rows_that_a_trigger_ignores_stop_the_load,
    it_stands_in_for_the_database_of_a_vendor_job,
}

fn a_value_that_is_not_of_its_declared_type_is_rejected(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id integer, day date); insert into t values (1, '2024-03-01'), ('one', null), (3, 'soon')",
    );
    assert_eq!(rejected_lines(scratch, export(json!({}))), [2, 3]);
    assert_eq!(scratch.text("out"), "1,2024-03-01\n");
}

fn a_column_with_no_type_keeps_the_type_of_each_value(scratch: &Scratch, database: &Database) {
    database.sql("create table t (v); insert into t values (1), (1.5), ('007'), (x'00ff'), (null)");
    scratch.run(&copy(json!({"tablePreparation": "CREATE_WHEN_NOT_EXIST"})), &[]).succeeds();
    assert_eq!(database.sql("select quote(v) from u"), "1\n1.5\n'007'\nX'00FF'\nNULL\n");
}

fn rows_that_a_trigger_ignores_stop_the_load(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int); create trigger odd before insert on t when new.id = 1 begin select raise(ignore); end");
    scratch.put("in/a.csv", "id\n1\n2\n");
    scratch.run(&load(json!({})), &[]).exits(4).says("rows-not-stored");
    assert_eq!(database.sql("select count(*) from t"), "0\n");
}

fn it_stands_in_for_the_database_of_a_vendor_job(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id integer primary key, name text); insert into t values (9, 'old')");
    scratch.put("in/a.csv", "0,z\n1,a\n");
    let mut job = dataworks(json!({}), json!({}));
    job["steps"][1]["stepType"] = json!("mysql");
    job["steps"][1]["parameter"] = json!({"datasource": "db", "table": "`t`", "column": ["id", "name"], "writeMode": "replace", "preSql": ["truncate\ttable\n@table"]});
    scratch.run(&job, &[]).succeeds();
    assert_eq!(database.sql("select * from t"), "0|z\n1|a\n");
}

#[test]
fn a_missing_file_is_made_only_by_a_load_that_makes_its_table() {
    let scratch = Scratch::new();
    scratch.source("db", json!({"type": "sqlite", "path": "new.db"}));
    scratch.put("in/a.csv", "id\n1\n");
    let making = load(json!({"tablePreparation": "CREATE_WHEN_NOT_EXIST"}));
    scratch.run(&export(json!({})), &[]).exits(3);
    scratch.run(&load(json!({})), &[]).exits(1);
    scratch.run(&making, &["--dry-run"]).succeeds();
    scratch.put("making.yaml", making.to_string());
    scratch.consign(&["probe", "making.yaml"]).succeeds();
    assert!(!scratch.path("new.db").exists());
    scratch.run(&merged(making, json!({"feed": {"once": true, "settleSeconds": 0}})), &[]).succeeds();
    scratch.run(&export(json!({})), &[]).succeeds();
    assert_eq!(scratch.text("out"), "1\n");
}

fn numbers_are_kept_exactly_or_rejected(scratch: &Scratch, database: &Database) {
    database.sql("create table t (a decimal(20,2), b money, c any)");
    scratch.put(
        "in/a.csv",
        "a,b,c\n123456789012345000.00,19.90,x\n1,12345678901234567.89,x\n1,1,007\n123456789012345678.91,1,x\n",
    );
    assert_eq!(rejected_lines(scratch, load(json!({}))), [3, 4, 5]);
    assert_eq!(database.sql("select * from t"), "123456789012345000|19.9|x\n");
    database.sql("update t set a = 0.1 + 0.2");
    scratch.run(&export(json!({})), &[]).succeeds();
    assert_eq!(scratch.text("out"), "0.30,19.9,x\n");
}

fn numbers_as_text_are_not_cut_into_ranges(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id decimal_text(20,0)); insert into t values ('1'), ('10'), ('25'), ('3')");
    scratch.run(&export(json!({"partitionColumn": "id"})), &[]).exits(1).says("cannot be split");
}

fn times_and_json_are_checked_both_ways(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (at time, doc json); insert into t values ('9.30 am', null), ('12:30:45.123456789', null)",
    );
    assert_eq!(rejected_lines(scratch, export(json!({}))), [1]);
    assert_eq!(scratch.text("out"), "12:30:45.123456789,\n");
    scratch.put("in/a.csv", "at,doc\n99:99:99,{}\n08:00,{oops\n08:00,{}\n");
    assert_eq!(rejected_lines(scratch, load(json!({}))), [2, 3]);
}

fn truncate_reaches_no_other_table_and_resets_the_counter(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (id integer primary key autoincrement, n int); insert into t values (50, 0);
         create table u (id int references t on delete cascade); insert into u values (50)",
    );
    scratch.put("in/a.csv", "n\n1\n");
    scratch.run(&load(json!({"preSql": "truncate table t"})), &[]).exits(1).says("other tables");
    assert_eq!(database.sql("select * from u"), "50\n");
    scratch.run(&load(json!({"preSql": "truncate t restart identity cascade"})), &[]).succeeds();
    assert_eq!(database.sql("select * from t"), "1|1\n");
}

fn loads_take_turns_around_statements_that_commit(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int)");
    scratch.put("in/a.csv", "id\n1\n");
    scratch.compile(&load(json!({"preSql": ["delete from [t]", "vacuum"]})), &[]).succeeds();
    for _ in 0..5 {
        let runs = [(); 3].map(|()| scratch.command("consign-exec", &["manifest.json"]).spawn().unwrap());
        for run in runs {
            consign_tests::Ran::from(run.wait_with_output().unwrap()).succeeds();
        }
        assert_eq!(database.sql("select * from t"), "1\n");
    }
}

fn triggers_keep_their_conflict_clauses_and_hide_no_lost_row(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table u (city text unique); create view t as select * from u;
         create trigger add_city instead of insert on t when new.city <> 'x' begin insert into u values (new.city); end;
         create table visits (city text, conflict_id int);
         create trigger seen after insert on visits begin insert or ignore into u values (new.city); end",
    );
    scratch.put("in/a.csv", "city\nx\nx\n");
    scratch.run(&load(json!({})), &[]).exits(4).says("rows-not-stored");
    scratch.run(&load(json!({"tableName": "visits"})), &[]).succeeds();
    assert_eq!(database.sql("select count(*) from visits"), "2\n");
}

fn a_fixed_reject_is_parsed_strictly(scratch: &Scratch, database: &Database) {
    database.sql(
        "create table t (day date, flag boolean, note); insert into t values ('soon', 1, 'hello');
         create table u (day date, flag boolean, note)",
    );
    let job = tolerant(copy(json!({})));
    scratch.run(&job, &["--rejects", "rejects"]).succeeds();
    assert!(scratch.read("rejects").contains(r"soon\tt\thello"));
    for day in ["2O24-01-01", "2024-01-01"] {
        scratch.put("fixed", scratch.read("rejects").replace(r"soon\tt\thello", &format!(r"{day}\ttrue\tseattle")));
        scratch.run(&job, &["--from-rejects", "fixed"]).succeeds();
    }
    assert_eq!(database.sql("select * from u"), "2024-01-01|1|seattle\n");
}

fn a_dry_run_sees_a_broken_deferred_key(scratch: &Scratch, database: &Database) {
    database
        .sql("create table u (id int primary key); create table t (id int references u deferrable initially deferred)");
    scratch.put("in/a.csv", "id\n1\n");
    scratch.run(&load(json!({})), &["--dry-run"]).exits(4);
}

fn an_upsert_stops_at_a_key_in_another_spelling(scratch: &Scratch, database: &Database) {
    let upsert = load(json!({"onConflict": "update"}));
    scratch.put("in/a.csv", "k,v\n2024-03-01T00:00:00,new\n");
    for (kind, other, own) in [
        ("datetime", "2024-03-01T00:00:00", "2024-03-01 00:00:00"),
        ("datetime2", "2024-03-01 00:00:00.000000", "2024-03-01 00:00:00"),
        ("date", "2024-03-01 00:00:00", "2024-03-01"),
        ("timestamp with time zone", "2024-02-29 16:00:00+00:00", "2024-03-01 00:00:00+08:00"),
    ] {
        database.sql(&format!(
            "drop table if exists t; create table t (k {kind} not null primary key, v text); insert into t values ('{other}', 'old')"
        ));
        scratch.run(&upsert, &[]).exits(1).says(own);
        database.sql(&format!("update t set k = '{own}'"));
        scratch.run(&upsert, &[]).succeeds();
        assert_eq!(database.sql("select * from t"), format!("{own}|new\n"));
    }
}

fn a_delete_by_a_time_in_another_spelling_is_refused(scratch: &Scratch, database: &Database) {
    let job = |condition: &str| load(json!({"beforeImportType": "whereClause", "whereClause": condition}));
    scratch.put("in/a.csv", "k\n2024-03-01T00:00:00\n");
    let unsound = [
        "k >= '2024-03-01T00:00:00'",
        "k = '20240301'",
        "k = 20240301",
        "'2024/03/01' <= k",
        "k = ('20240301')",
        "k >= date('20240301')",
    ];
    let sound = [
        "k >= '2024-03-01' and k < '2024-03-02'",
        "k like '2024-03-01%' and 'k = 20240301' <> ''",
        "datetime(k) < datetime('2024-03-02T00:00:00+08:00')",
        "k >= date('2024-03-01') and not exists (select 1 from t u where u.k = '20240301')",
    ];
    for (kind, own, other) in [
        ("date", "2024-03-01", "k >= '2024-03-01 00:00:00'"),
        ("datetime", "2024-03-01 00:00:00", "k in ('2024-03-01 09:00:00', '2024-03-01')"),
        ("timestamptz", "2024-03-01 00:00:00+08:00", "k between '2024-02-01' and '2024-03-01 00:00:00'"),
    ] {
        database.sql(&format!("drop table if exists t; create table t (k {kind})"));
        for condition in unsound.into_iter().chain([other]) {
            scratch.run(&job(condition), &[]).exits(1).says(&format!("as '{own}'"));
        }
        scratch.run(&job("k like '20240301%'"), &[]).exits(1).says("Write a pattern for");
        let exact = format!("k = '{own}'");
        for condition in sound.into_iter().chain([exact.as_str()]) {
            scratch.run(&job(condition), &[]).succeeds();
        }
        assert_eq!(database.sql("select * from t"), format!("{own}\n"));
    }
}

fn a_decimal_as_text_is_one_key_in_any_spelling(scratch: &Scratch, database: &Database) {
    database.sql("create table t (k decimal_text(30,2) primary key, v text)");
    scratch.put("in/a.csv", "k,v\n1.5,old\n1.50,new\n");
    scratch.run(&load(json!({"onConflict": "update"})), &[]).succeeds();
    assert_eq!(database.sql("select * from t"), "1.50|new\n");
    database.sql("update t set k = '1.5'");
    scratch.run(&load(json!({"onConflict": "update"})), &[]).exits(1).says("\"1.50\"");
}

fn a_delete_by_a_decimal_in_another_spelling_is_refused(scratch: &Scratch, database: &Database) {
    database.sql("create table t (k decimal_text(30,2))");
    scratch.put("in/a.csv", "k\n1.5\n");
    let job = |condition: &str| load(json!({"beforeImportType": "whereClause", "whereClause": condition}));
    for condition in ["k = 1.5", "k=1.50", "\"K\" in ('1.00', '1.5')", "1.5 = k"] {
        scratch.run(&job(condition), &[]).exits(1).says("'1.50'");
    }
    for condition in ["k >= '1.00'", "coalesce(k, 0) = 0", "k = 1.505"] {
        scratch.run(&job(condition), &[]).exits(1).says("CAST(k AS real)");
    }
    for condition in ["k = '1.50'", "k = '1.50'", "cast(k as real) = 1.5"] {
        scratch.run(&job(condition), &[]).succeeds();
    }
    assert_eq!(database.sql("select * from t"), "1.50\n");
}

fn a_time_or_a_number_as_text_is_one_key_in_any_spelling(scratch: &Scratch, database: &Database) {
    let upsert = load(json!({"onConflict": "update"}));
    let clearing = |condition: String| load(json!({"beforeImportType": "whereClause", "whereClause": condition}));
    for (kind, one, other, own) in
        [("time", "8:30", "08:30:00.000", "08:30:00"), ("decimal_text", "1.50", "15e-1", "1.5")]
    {
        database.sql(&format!("drop table if exists t; create table t (k {kind} primary key, v decimal_text)"));
        scratch.put("in/a.csv", format!("k,v\n{one},1.0\n{other},2.0\n"));
        scratch.run(&upsert, &[]).succeeds();
        assert_eq!(database.sql("select * from t"), format!("{own}|2.0\n"));
        scratch.run(&clearing(format!("k = '{one}'")), &[]).exits(1).says(&format!("as '{own}'"));
        scratch.run(&clearing("v = '2'".into()), &[]).exits(1).says("CAST(v AS real)");
        database.sql(&format!("update t set k = '{one}'"));
        scratch.run(&upsert, &["--force"]).exits(1).says(&format!("as \"{own}\""));
    }
}

fn a_delete_through_a_function_that_means_something_else_is_refused(scratch: &Scratch, database: &Database) {
    database.sql("create table t (at timestamptz, local datetime, date date, clock time); create table u (date text)");
    database.sql("create table days (iso date, compact text); insert into days values (null, null), ('2024-03-01', '2024-03-01'), ('2024-03-01', '20240301')");
    database.sql("insert into t values ('2024-04-01 00:30:00+08:00', '2024-04-01 00:30:00', '2024-04-01', '00:30:00')");
    scratch.put("in/a.csv", "at,local,date,clock\n2024-03-01 01:00:00,2024-03-01 01:00:00,2024-03-01,1:00\n");
    let job = |key: &str, condition: &str| load(json!({key: format!("delete from t as x where {condition}")}));
    let in_utc = "substr(at, 1, 19)";
    for (condition, advice) in [
        ("date(at) = '2024-03-01' and at >= '2024-01-01 00:00:00+08:00'", in_utc),
        ("strftime('%Y%m%d', x.at) = '20240301'", in_utc),
        ("date(at, 'start of month') = '2024-03-01'", in_utc),
        ("datetime(at) >= '2024-03-01 00:00:00'", in_utc),
        ("unixepoch(at) >= unixepoch('2024-03-01')", in_utc),
        ("date(substr(at, 1, 19)) = '20240301'", "as '2024-03-01'"),
        ("'2024-03-01' = datetime(x.local)", "as '2024-03-01 00:00:00'"),
        ("time(local) = '1:00'", "as '01:00:00'"),
        ("clock <= '01:00'", "as '01:00:00'"),
        ("date >= cast('2024-03-01' as date)", "as '2024-03-01'"),
        ("date not in ('20240401') -- keep April", "as '2024-04-01'"),
        ("date not between '20240302' and '20240405'", "as '2024-03-02'"),
        ("date = datetime('2024-03-01')", "as '2024-03-01'"),
        ("date >= '202403'", "such as '2024-11-22'"),
        ("date >= date('2024-03-01') - 7", "no cast or sum"),
        ("date = date('20240301', '-7 days')", "makes null of that"),
        ("date < '2024/03/01 12:00:00'", "as '2024-03-01 12:00:00'"),
        ("date in (select compact from days)", "such as '2024-11-22'"),
        ("date in (select date(at) from t)", in_utc),
        ("date >= (select max(compact) from days)", "such as '2024-11-22'"),
        ("exists (select 1 from days d where d.compact = x.date)", "such as '2024-11-22'"),
        ("(date, 1) in (select compact, 1 from days)", "such as '2024-11-22'"),
        ("(1, date) = (1, '20240301')", "as '2024-03-01'"),
        ("date is not distinct from '20240301'", "as '2024-03-01'"),
        ("case when 1 = 1 then date end >= '20240301'", "as '2024-03-01'"),
        ("local = date", "such as"),
        ("date = date()", "date('now', '+8 hours')"),
        ("date >= date('now', 'start of month', '+8 hours')", "date('now', '+8 hours')"),
        ("date(at, '+8 hours') = date('now')", "date('now', '+8 hours')"),
        ("datetime(at) < datetime('now', '+8 hours', '-1 day')", "do not shift `now`"),
        ("exists (select 1 from u where local = '20240301')", "as '2024-03-01 00:00:00'"),
        ("date = current_date", "date('now', '+8 hours')"),
        ("at >= datetime('now', '-1 hour')", "date('now', '+8 hours')"),
        ("strftime('%Y%m%d%H', at) = '2024030101'", in_utc),
        ("date < '2024-03-01' + 1", "no cast or sum"),
        ("current_date - date > 7", "no cast or sum"),
        ("cast(local as date) = '2024-03-01'", "`date(local)`"),
        ("strftime('%Y%m%d', local) = 20240301", "such as '20241122'"),
        ("unixepoch(at) < strftime('%s', 'now')", "a number with a number"),
    ] {
        for key in ["preSql", "postSql"] {
            scratch.run(&job(key, condition), &[]).exits(1).says(advice);
        }
    }
    for condition in [
        "date(substr(at, 1, 19)) = '2024-03-01'",
        "date(at, '+8 hours') = '2024-03-01'",
        "unixepoch(at) between 1709222400 and 1709308799",
        "julianday('2024-03-20 00:00:00Z') - julianday(at) > 1 or at is null",
        "date(local) = '2024-03-01'",
        "strftime('%Y%m', local) in ('202402', '202403')",
        "local >= '2024-03' and local < date('2024-03-01', '+1 month')",
        "clock >= '01:00' and clock < '02:00'",
        "date in (select '2024-03-01' as date)",
        "rowid in (select t.rowid from t, days where t.date = days.iso)",
        "rowid in (select t.rowid from t join days on t.date = days.iso left join u on 1)",
        "(date, 1) in (values ('2024-03-01', 1), ('2024-03-02', 1))",
        "date = '2024-03-01' or clock in (select clock from t group by 1 having count(at) > 1 and min(at) <> max(at))",
        "date = (select min(date) from t) and local >= date",
        "exists (select 1 from days d join days e on d.iso = e.iso where e.iso = x.date)",
        "(date, 1) in (select iso, 1 from days) or date > (select max(date) from u)",
        "date in (select s.iso from (select iso from days) s where s.iso = x.date)",
        "date = '2024-03-01' or date = date('now', '+8 hours') or datetime(at) >= datetime('now', '-1 hour')",
        "date = '2024-03-01' or date >= date('now', '-1 day', '+08:00', 'start of month')",
        "date = '2024-03-01' or exists (select 1 from u where date = '20240301')",
    ] {
        scratch.run(&job("preSql", condition), &[]).succeeds();
        assert_eq!(database.sql("select date from t order by 1"), "2024-03-01\n2024-04-01\n", "{condition}");
    }
    let unseen = "with c as (select '20240301' d) delete from t where date = (select d from c)";
    scratch.run(&load(json!({"preSql": unseen})), &[]).exits(1).says("a subquery of its own");
    let other = "delete from u where date = '20240301' and exists (select 1 from t)";
    scratch.run(&load(json!({"preSql": format!("delete from t; {other}")})), &[]).succeeds();
    scratch.run(&merged(job("preSql", "date(at) = '2024-03-01'"), json!({"timeZone": "UTC"})), &[]).succeeds();
}

fn a_time_in_a_skipped_hour_is_a_key_of_its_own(scratch: &Scratch, database: &Database) {
    database.sql("create table t (k timestamptz primary key)");
    scratch.put("in/a.csv", "k\n2024-03-10 02:30:00\n2024-03-10 01:30:00\n");
    let job = merged(load(json!({"onConflict": "update"})), json!({"timeZone": "America/New_York"}));
    for _ in 0..2 {
        scratch.run(&job, &[]).succeeds();
    }
    assert_eq!(database.sql("select time(k) from t order by 1"), "06:30:00\n07:30:00\n");
}

fn a_double_is_not_rounded_before_the_scale_of_its_decimal(scratch: &Scratch, database: &Database) {
    database.sql("create table t (a decimal(18,2)); insert into t values (12345678901234.567), (12345678901234.56)");
    assert_eq!(rejected_lines(scratch, export(json!({}))), [1]);
    assert_eq!(scratch.text("out"), "12345678901234.56\n");
}

fn a_quoted_default_is_copied_to_a_new_table(scratch: &Scratch, database: &Database) {
    database.sql("create table t (id int, a boolean default '1', b boolean default 'true', c boolean default '0')");
    scratch.run(&copy(json!({"tablePreparation": "CREATE_WHEN_NOT_EXIST"})), &[]).succeeds();
    assert_eq!(database.sql("insert into u (id) values (7); select * from u"), "7|1|1|0\n");
}
