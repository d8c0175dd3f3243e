use serde_json::json;

use crate::sandbox::{Sandbox, constants, datax, echo};

#[track_caller]
fn assert_values(flags: &[&str], cases: &[(&str, &str)]) {
    let (references, expected): (Vec<_>, Vec<_>) = cases.iter().copied().unzip();
    assert_eq!(constants(&Sandbox::new().manifest(echo(&references), flags)), expected);
}

#[test]
fn built_ins_and_expressions_follow_the_logical_time() {
    assert_values(
        &["--scheduled-at", "2024-03-31 00:10:05"],
        &[
            ("${bizdate} ${bdp.system.bizdate} ${gmtdate} ${bizmonth}", "20240330 20240330 20240331 202402"),
            ("${cyctime}", "20240331001005"),
            ("${yyyy-mm-dd-7*2}", "2024-03-16"),
            ("${yyyymm-3}01", "20231201"),
            ("${yy+1}", "25"),
            ("$[yyyy-mm-dd/hh24:mi:ss-1-15/24/60]", "2024-03-29/23:55:05"),
            ("$[hh]", "12"),
            ("$[yyyyMMdd]", "20240331"),
            ("$[add_months(yyyymmdd,-1)]", "20240229"),
            ("${dateformat(yyyy/M/d HH:mm, -1, MONTH)}", "2024/2/29 00:10"),
            ("${dateformat(MMM d, yyyy)}", "Mar 31, 2024"),
            ("${timestamp(-5, SECOND)}", "1711815000000"),
            ("${timestamp(dateformat(yyyyMMdd,-1,DAY))}", "1711728000000"),
        ],
    );
}

#[test]
fn hours_are_elapsed_time_and_days_keep_the_clock() {
    let flags = ["--scheduled-at", "2024-03-31 03:00:00", "--timezone", "Europe/Berlin"];
    assert_values(&flags, &[("$[hh24-1/24]", "01"), ("$[ddhh24-1]", "3003")]);
}

#[test]
fn the_zone_is_the_flags_then_the_jobs_and_never_the_hosts() {
    let mut job = echo(&["x"]);
    let time = |job: &_, flags: &[&str]| Sandbox::new().manifest(job, flags)["logicalTime"].clone();
    assert_eq!(time(&job, &["-p", "bizdate=20240301"]), "2024-03-02T00:00:00+08:00");
    assert_eq!(time(&job, &["--scheduled-at", "2024-03-01T16:00:00Z"]), "2024-03-02T00:00:00+08:00");
    job["common"] = json!({"column": {"timeZone": "GMT+9"}});
    assert_eq!(time(&job, &["--bizdate", "20240301"]), "2024-03-02T00:00:00+09:00");
    assert_eq!(time(&job, &["--bizdate", "20240301", "--timezone", "-05:00"]), "2024-03-02T00:00:00-05:00");
}

#[test]
fn each_way_of_passing_values_keeps_them_whole() {
    let node = "c=$bizdate d=${dateformat(yyyy MM)} e='p q'";
    let flags =
        ["-p", "-Da=1 -Dab='x -Dy' -Db=u v", "--params", node, "-p", r#"q=a", "b\ =c"#, "--bizdate", "20240301"];
    assert_values(
        &flags,
        &[
            ("$a|$ab|${b}|$abc", "1|x -Dy|u v|$abc"),
            ("${c}|${d}|${e}", "20240301|2024 03|p q"),
            ("<${q}>", r#"<a", "b\ =c>"#),
            ("$gmtdate costs $5", "$gmtdate costs $5"),
        ],
    );
}

#[test]
fn outside_quotes_a_value_is_json() {
    let reader = json!({"column": "@columns", "sliceRecordCount": "@count"});
    let job = datax(("streamreader", reader), ("streamwriter", json!({}))).to_string();
    let job = job.replace(r#""@columns""#, "${columns}").replace(r#""@count""#, "$count");
    let manifest = Sandbox::new().manifest(&job, &["-p", r#"columns=[{"value": 1.50}]"#, "-p", "count=7"]);
    assert_eq!(constants(&manifest), ["1.50"]);
    assert_eq!(manifest["source"]["generated"]["recordsPerChannel"], 7);
    Sandbox::new().compile(&job, &["-p", "columns=[]", "-p", r#"count=1, "x": 2"#]).exits(1).says("not JSON");
}

#[test]
fn an_unset_name_stops_compile_at_its_place() {
    let job = "from:\n  inputDirectory: /in/${dt}/${hh}\n";
    Sandbox::new().compile(job, &["-p", "dt=1"]).exits(1).says("job:2:29").says("`hh`");
    Sandbox::new().compile(job, &["-p", "dt=1", "-p", "hh"]).exits(2).says("not of the form NAME=VALUE");
}

#[test]
fn flags_that_disagree_on_the_date_are_refused() {
    Sandbox::new()
        .compile(echo(&["x"]), &["--bizdate", "20240301", "--scheduled-at", "2024-03-01 01:00:00"])
        .exits(2)
        .says("give different business dates");
    Sandbox::new().compile(echo(&["x"]), &["--bizdate", "20240230"]).exits(2).says("`20240230` is not a date");
}

#[test]
fn a_parameter_that_feeds_a_password_stays_out_of_the_manifest() {
    let writer = json!({
        "protocol": "ftp", "host": "127.0.0.1", "port": 2121, "username": "etl.eu", "password": "${pw}",
        "path": "/${region}", "fileName": "o", "writeMode": "append",
    });
    let job = datax(("txtfilereader", json!({"path": "in"})), ("ftpwriter", writer));
    let done = Sandbox::with(&["in/a"]).compile(job, &["-p", "pw=hunter2${x", "-p", "region=eu"]).exits(0);
    assert!(!done.out.contains("hunter2") && !done.err.contains("hunter2"));
    let manifest = done.says("CONSIGN_PASSWORD_ETL_EU_127_0_0_1_2121").json();
    assert_eq!(manifest["parameters"], json!({"region": "eu"}));
}
