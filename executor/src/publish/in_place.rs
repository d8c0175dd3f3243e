//! Publishing to a server that forbids renaming: the output is staged on local disk, and uploaded under its own names.

use consign_manifest::{Exit, Report};
use consign_storage::Kind;

use super::journal::Journal;
use super::{Publisher, StagedFile, Staging};
use crate::error::{Error, Result};

pub fn publish(publisher: &Publisher, staging: &Staging, journal: Journal) -> Result<Report> {
    publisher.store.create_folders(&publisher.destination.folder)?;
    journal.bring_new_files(publisher, |file| deliver(publisher, staging, file))?;
    journal.retire_old_files(publisher)?;
    Ok(journal.report)
}

/// The partner may take a file away as soon as it is complete, so one that may have arrived is never sent blindly.
fn deliver(publisher: &Publisher, staging: &Staging, file: &StagedFile) -> Result<()> {
    let (store, target) = (publisher.store.at_most_once(), publisher.path(&file.target));
    let send = || {
        let (mut staged, mut upload) = (staging.store.read(&staging.path(&file.name), None)?, store.write(&target)?);
        crate::read::copy(&file.name, &mut staged, &mut upload, |_| Ok(()))?;
        Result::Ok(upload.finish()?)
    };
    let before = store.stat(&target)?.map(|entry| entry.pin);
    let mut retries = store.link().retry.times;
    let sent = loop {
        match store.retrying(send) {
            Err(Error::Storage(error)) if error.kind() == Kind::Unconfirmed => {
                if store.stat(&target)?.is_none() {
                    let advice =
                        "It is not there now, but may have arrived and been taken. Find out before sending it again";
                    break Err(Error::Failed(Exit::Storage, format!("{error}. {advice}")));
                }
                let Some(left) = retries.checked_sub(1) else { break Err(error.into()) };
                retries = left;
            }
            sent => break sent,
        }
    };
    // A file that this run cut short is removed, but not an old one that it never reached.
    if sent.is_err() && store.once().stat(&target).is_ok_and(|now| now.map(|entry| entry.pin) != before) {
        store.once().remove(&target).ok();
    }
    sent
}
