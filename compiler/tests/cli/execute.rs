//! How `execute` and `run` hand over. The real executor is driven by the workspace's end-to-end tests.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::sandbox::{CONSIGN, Sandbox, cdm, command, datax, outcome};

/// `consign` with a stand-in executor beside it.
fn installed(sandbox: &Sandbox, arguments: &str) -> Command {
    std::fs::hard_link(CONSIGN, sandbox.path("consign")).unwrap();
    let stand_in = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/consign-exec");
    std::os::unix::fs::symlink(stand_in, sandbox.path("consign-exec")).unwrap();
    let mut command = command(sandbox.path("consign"), &sandbox.path(""));
    command.args(arguments.split(' '));
    command
}

#[test]
fn several_manifests_all_run_and_the_first_failure_is_the_exit_code() {
    let sandbox = Sandbox::new();
    [("a.json", "0"), ("b's.json", "4"), ("c.json", "5")].iter().for_each(|(name, code)| sandbox.put(name, code));
    outcome(&mut installed(&sandbox, "execute a.json b's.json c.json --report r.json --replace"))
        .exits(4)
        .says("# compile b's.json again\n")
        .says("consign execute c.json --report=r.c.json --replace\n");
    let calls = ["a", "b's", "c"].map(|name| format!("--report=r.{name}.json --replace {name}.json\n"));
    assert_eq!(sandbox.read("calls"), calls.concat());
}

#[test]
fn a_manifest_that_is_named_like_a_flag_is_passed_as_a_path() {
    let sandbox = Sandbox::new();
    sandbox.put("--force", "0");
    outcome(&mut installed(&sandbox, "execute -- --force")).exits(0);
    assert_eq!(sandbox.read("calls"), "./--force\n");
}

#[test]
fn a_signal_stops_the_executor_and_the_rest() {
    let sandbox = Sandbox::new();
    [("a.json", "wait"), ("b.json", "0")].iter().for_each(|(name, code)| sandbox.put(name, code));
    let mut execute = installed(&sandbox, "execute a.json b.json");
    let mut child = execute.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert!(sandbox.read("calls").ends_with(" a.json\nstopped\n"));
}

#[test]
fn run_passes_the_manifest_and_the_inline_password_apart() {
    let writer = json!({
        "protocol": "ftp", "host": "127.0.0.1", "username": "etl", "password": "hunter2",
        "path": "/", "fileName": "o", "writeMode": "append",
    });
    let sandbox = Sandbox::with(&["in/a"]);
    sandbox.put("job", datax(("txtfilereader", json!({"path": "in"})), ("ftpwriter", writer)).to_string());
    outcome(&mut installed(&sandbox, "run job --threads 2 --quiet")).exits(0);
    assert_eq!(sandbox.read("calls"), "--threads=2 --quiet -\nCONSIGN_PASSWORD_ETL_127_0_0_1_21=hunter2\n");
    assert!(sandbox.read("received").contains("/in/a") && !sandbox.read("received").contains("hunter2"));
}

#[test]
fn a_run_that_fails_to_compile_still_reports() {
    let sandbox = Sandbox::new();
    sandbox.put("job", cdm(json!({}), json!({})).to_string());
    sandbox.consign(&["run", "job", "--report", "report.json"]).exits(3).says("does not exist");
    let report: Value = serde_json::from_str(&sandbox.read("report.json")).unwrap();
    assert_eq!((&report["status"], &report["records"]["read"]), (&json!("failed"), &json!(0)));
    assert!(report["error"].as_str().unwrap().contains("/in does not exist"));
}
