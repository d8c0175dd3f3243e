//! Seeded random cases.

use std::fs;

use fastrand::Rng;
use serde_json::json;

use crate::sandbox::{Sandbox, cdm, constants, echo, repository};

#[test]
fn no_damaged_job_crashes_check() {
    const SCRAPS: [&str; 20] = [
        "\"", "{", "}", "[", "]", ",", ":", "\n", "\r", "$", "${", "$[", "\\", "订", "null", "-1", "1e99", "*", "#",
        "&a ",
    ];
    let mut samples: Vec<_> = fs::read_dir(repository().join("fixtures/diagnostics"))
        .unwrap()
        .flat_map(|case| fs::read_dir(case.unwrap().path()).unwrap().map(|file| file.unwrap().path()))
        .filter(|path| path.extension().is_some_and(|extension| extension != "txt"))
        .collect();
    samples.sort();
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(7));
    let mut names = Vec::new();
    for number in 0..1500 {
        let sample = &samples[number % samples.len()];
        let mut text = fs::read_to_string(sample).unwrap();
        for _ in 0..random.usize(1..3) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..4));
            text.replace_range(start..end, random.choice(SCRAPS).unwrap());
        }
        names.push(format!("{number}.{}", sample.extension().unwrap().display()));
        sandbox.put(&names[number], text);
    }
    let arguments: Vec<_> = ["check"].into_iter().chain(names.iter().map(String::as_str)).collect();
    assert!(sandbox.consign(&arguments).exits(1).out.contains("\n1,500 files checked"));
}

#[test]
fn inside_quotes_any_value_stays_text() {
    let mut random = Rng::with_seed(11);
    let alphabet: Vec<_> = "a \"'\\{}[],:#/*=订\n\t".chars().collect();
    let values: Vec<String> =
        (0..200).map(|_| (0..random.usize(1..9)).map(|_| random.choice(&alphabet).unwrap()).collect()).collect();
    let references: Vec<_> = (0..values.len()).map(|number| format!("${{v{number}}}")).collect();
    let flags: Vec<_> = values.iter().enumerate().map(|(number, value)| format!("--param=v{number}={value}")).collect();
    let job = echo(&references.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(constants(&Sandbox::new().manifest(job, &flags.iter().map(String::as_str).collect::<Vec<_>>())), values);
}

/// Whether a wildcard's segments match the path or a folder above it, in the plainest way.
fn selects(pattern: &[&str], path: &[&str]) -> bool {
    fn fits(pattern: &[char], name: &[char]) -> bool {
        match (pattern, name) {
            (['*', rest @ ..], _) => (0..=name.len()).any(|skipped| fits(rest, &name[skipped..])),
            ([first, rest @ ..], [c, more @ ..]) => (*first == '?' || first == c) && fits(rest, more),
            _ => pattern.is_empty() && name.is_empty(),
        }
    }
    let characters = |text: &str| text.chars().collect::<Vec<_>>();
    match (pattern, path) {
        ([], _) => true,
        (["**", rest @ ..], _) => (0..path.len()).any(|skipped| selects(rest, &path[skipped..])),
        ([first, rest @ ..], [name, more @ ..]) => fits(&characters(first), &characters(name)) && selects(rest, more),
        _ => false,
    }
}

#[test]
fn skipping_folders_never_loses_a_match() {
    let mut random = Rng::with_seed(13);
    let mut path = |_| {
        let folders: String =
            (0..random.usize(..4)).map(|_| random.choice(["a/", "ab/", "订/", "{b}/"]).unwrap()).collect();
        folders + random.choice(["a.c", "订.c", "b"]).unwrap()
    };
    let files: std::collections::BTreeSet<String> = (0..120).map(&mut path).collect();
    let sandbox = Sandbox::new();
    files.iter().for_each(|file| sandbox.put(&format!("in/{file}"), ""));
    for _ in 0..60 {
        let segments = ["*", "**", "?", "a*", "*b", "?.c", "{b}", "订*"];
        let pattern: Vec<_> = (0..random.usize(1..4)).map(|_| random.choice(segments).unwrap()).collect();
        let expected = files.iter().filter(|file| selects(&pattern, &file.split('/').collect::<Vec<_>>()));
        let job =
            cdm(json!({"inputDirectory": format!("/in/{}", pattern.join("/")), "ignoreMissing": true}), json!({}));
        assert_eq!(
            sandbox.inputs(job, "path"),
            expected.map(|file| format!("/in/{file}")).collect::<Vec<_>>(),
            "{pattern:?}"
        );
    }
}
