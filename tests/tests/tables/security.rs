use consign_tests::Scratch;
use consign_tests::jobs::merged;
use consign_tests::servers::Certificate;
use consign_tests::servers::real::Database;
use serde_json::json;

use crate::Case;

pub const CASES: &[Case] = &[only_the_right_certificate_and_password_log_in];

fn only_the_right_certificate_and_password_log_in(scratch: &Scratch, database: &Database) {
    let stranger = scratch.put("stranger.pem", Certificate::plain("localhost").pem);
    let wrong = scratch.put("wrong", "not-it");
    for (settings, is_accepted) in [
        (json!({"tls": "disable"}), true),
        (json!({"tls": "require"}), true),
        (json!({"tls": "verify", "host": "localhost", "caFile": database.ca_file}), true),
        (json!({"tls": "verify", "host": "localhost", "caFile": stranger}), false),
        (json!({"tls": "verify", "caFile": database.ca_file}), false),
        (json!({"password": {"file": wrong}}), false),
    ] {
        scratch.source("db", merged(database.data_source(), settings));
        scratch.consign(&["probe", "db"]).exits(if is_accepted { 0 } else { 5 });
    }
}
