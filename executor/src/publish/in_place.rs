//! Publishing to a server that forbids renaming: the output is staged on local disk, and uploaded under its own names.

use consign_manifest::Report;

use super::commit::Commit;
use super::{Publisher, Staging};
use crate::error::Result;

pub fn publish(publisher: &Publisher, staging: &Staging, commit: Commit) -> Result<Report> {
    let store = &publisher.store;
    store.create_folders(&publisher.destination.folder)?;
    commit.swap_files(publisher, |file| {
        let target = publisher.path(&file.target);
        let before = store.stat(&target)?.map(|entry| entry.pin);
        let uploaded = store.retrying(|| {
            let (mut staged, mut upload) =
                (staging.store.read(&staging.path(&file.name), None)?, store.write(&target)?);
            crate::read::copy(&file.name, &mut staged, &mut upload, |_| Ok(()))?;
            Ok(upload.finish()?)
        });
        // A file that this run cut short is removed, but not an old one that it never reached.
        if uploaded.is_err() && store.once().stat(&target).is_ok_and(|now| now.map(|entry| entry.pin) != before) {
            store.once().remove(&target).ok();
        }
        uploaded
    })?;
    Ok(commit.report)
}
