//! What another run may do between two commands of this one.

use std::fs;

use consign_tests::jobs::merged;
use consign_tests::servers::ftp::{Action, FtpServer, Options};
use serde_json::{Value, json};

use crate::sweep::{Destination, Folder};
use crate::{CONFLICT, feed, rows};

fn through(link: &'static str) -> Value {
    merged(feed(json!({"once": true})), json!({"to": Folder(link).keys()}))
}

/// A server reads the names and then looks at each, so a file that is renamed meanwhile is listed under neither.
#[test]
fn a_rival_that_one_listing_misses_is_found() {
    let (scratch, server) = FtpServer::with_scratch(Options::default());
    scratch.put("in/a", "1\n");
    scratch.consign(&["compile", scratch.job(&through("disk")), "-o", "rival.json"]).succeeds();
    scratch.compile(&through("ftp"), &[]).succeeds();
    let (mut rival, mut is_missed) = (Some(scratch.command("consign-exec", &["rival.json"])), false);
    server.script(move |command| {
        if let Some(mut rival) = rival.take_if(|_| command.verb == "STOR" && command.argument.ends_with(".claim")) {
            is_missed = rival.output().unwrap().status.success();
        }
        if command.verb == "MLSD" && std::mem::take(&mut is_missed) { Action::List(b"") } else { Action::Obey }
    });
    scratch.execute(&[]).exits(CONFLICT);
    assert_eq!(rows(&scratch), ["1"]);
}

#[test]
fn a_folder_that_comes_or_goes_while_it_is_listed_is_no_failure() {
    for comes in [true, false] {
        let (scratch, server) = FtpServer::with_scratch(Options::default());
        let (store, mut folder) = (server.site.store(), Some(scratch.path("busy")));
        (!comes).then(|| fs::create_dir(scratch.path("busy")).unwrap());
        server.script(move |command| {
            if let Some(folder) = folder.take_if(|_| command.verb == "MLSD") {
                if comes { fs::create_dir(folder) } else { fs::remove_dir(folder) }.unwrap();
            }
            Action::Obey
        });
        assert_eq!(store.list("/busy").unwrap().is_some(), comes);
    }
}
