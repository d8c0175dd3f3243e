//! Every fuzz target in one binary, since linking takes longer than choosing. `PARSER` names the one to run.

#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("listing") => consign_storage::fuzz_listing,
    Ok("delimited") => consign_exec::properties::delimited,
    Ok("json") => consign_exec::properties::json,
    Ok("lzo") => consign_exec::properties::lzo,
    Ok("dates") => consign_exec::properties::dates,
    Ok("date-pattern") => consign::fuzzing::date_pattern,
    Ok("parameters") => consign::fuzzing::parameters,
    Ok("job") => consign::fuzzing::job,
    other => panic!("PARSER names no target: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| PARSER(data));
