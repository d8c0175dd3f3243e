//! The executor stays lean, and the compiler reads no data format.

use crate::sandbox::{command, outcome, repository};

fn linked_by(package: &str, among: &[&str]) -> Vec<String> {
    let flags = ["tree", "--locked", "--edges", "normal", "--prefix", "none", "--package", package];
    let tree = outcome(command(env!("CARGO"), &repository()).args(flags)).exits(0).out;
    let names: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(names.contains(&"consign-manifest"), "{tree}");
    among.iter().filter(|name| names.contains(name)).map(|name| name.to_string()).collect()
}

#[test]
fn the_executor_links_nothing_of_the_compiler() {
    let front_end = ["consign", "serde_yaml", "jsonschema", "schemars", "miette", "globset"];
    assert_eq!(linked_by("consign-exec", &front_end), [""; 0]);
}

#[test]
fn the_compiler_links_no_columnar_or_archive_crate() {
    let formats = ["consign-exec", "parquet", "orc-rust", "arrow-array", "zip", "tar", "bzip2", "lzo"];
    assert_eq!(linked_by("consign", &formats), [""; 0]);
}
