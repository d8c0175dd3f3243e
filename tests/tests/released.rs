//! What a released version wrote must keep working: its jobs, its manifests, and what it left at a destination.
//!
//! Everything in `fixtures/released/version-1` but the jobs and the inputs was written by the binaries of that version.

use std::fs;
use std::path::Path;
use std::process::Command;

use consign_manifest::Manifest;
use consign_tests::{Files, Scratch};

const INPUTS_MODIFIED: u64 = 1_709_251_200;

fn version_one() -> Scratch {
    let scratch = Scratch::new();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("fixtures/released/version-1/.");
    assert!(Command::new("cp").arg("-r").arg(fixtures).arg(scratch.root()).status().unwrap().success());
    scratch.files("in").keys().for_each(|name| scratch.set_modified(&format!("in/{name}"), INPUTS_MODIFIED));
    scratch
}

fn transfer_id(json: &str) -> String {
    Manifest::parse(json).unwrap().transfer_id().to_string()
}

fn execute(scratch: &Scratch, name: &str, flags: &[&str]) -> Files {
    let ran = scratch.consign(&[&["execute", &format!("manifests/{name}.json")], flags].concat()).succeeds();
    let mut files = scratch.files("out");
    files.extend((!ran.out.is_empty()).then(|| ("standard-output".into(), ran.out.into())));
    files
}

#[test]
fn every_job_compiles_to_the_same_transfer() {
    let scratch = version_one();
    let jobs = scratch.files("jobs");
    assert_eq!(jobs.len(), scratch.files("manifests").len());
    for job in jobs.keys() {
        let flags = ["--datasources", "datasources.yaml", "--bizdate", "20240301"];
        let now = scratch.consign(&[&["compile", &format!("jobs/{job}")], &flags[..]].concat()).succeeds().out;
        let then = scratch.read(&format!("manifests/{}.json", job.split_once('.').unwrap().0));
        assert_eq!(transfer_id(&now), transfer_id(&then), "{job} now compiles to\n{now}");
    }
}

/// A manifest for a server is only read, since it names a port.
#[test]
fn every_manifest_gives_the_same_names_and_bytes() {
    let scratch = version_one();
    let ids = scratch.json("transfer-ids.json");
    for file in scratch.files("manifests").keys() {
        let name = file.strip_suffix(".json").unwrap();
        match ids[name].as_str() {
            Some(id) => assert_eq!(transfer_id(&scratch.read(&format!("manifests/{file}"))), id, "{name}"),
            None => assert_eq!(execute(&scratch, name, &[]), scratch.files(&format!("outputs/{name}")), "{name}"),
        }
        fs::remove_dir_all(scratch.path("out")).ok();
    }
}

#[test]
fn an_unfinished_commit_is_finished_without_the_source() {
    let scratch = version_one();
    fs::rename(scratch.path("interrupted/commit"), scratch.path("out")).unwrap();
    fs::remove_dir_all(scratch.path("in")).unwrap();
    assert_eq!(execute(&scratch, "two-parts", &[]), scratch.files("outputs/two-parts"));
}

#[test]
fn a_staged_shard_is_committed() {
    let scratch = version_one();
    fs::rename(scratch.path("interrupted/staging"), scratch.path("out")).unwrap();
    execute(&scratch, "two-parts", &["--shard", "1/2"]);
    assert_eq!(execute(&scratch, "two-parts", &["--commit"]), scratch.files("outputs/two-parts"));
}
