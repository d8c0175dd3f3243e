//! The sinks of `consign verify`. They write nothing: they read the destination back, and print how it differs.

mod files;
mod table;
mod verification;

use consign_console::VerifyFlags;
use consign_database::CAN_CONNECT;
use consign_manifest::Destination;

use self::verification::Verification;
use super::{Execution, Sink};
use crate::error::{Error, Result};
use crate::observe::Phase;

pub fn open<'a>(execution: &'a Execution, flags: &'a VerifyFlags) -> Result<Box<dyn Sink + 'a>> {
    let verification = Verification { execution, flags };
    execution.tally.enter(Phase::Comparing);
    Ok(match &execution.manifest.destination {
        Destination::Files(folder) => Box::new(files::FolderCheck::open(verification, folder)?),
        Destination::Table(load) if !CAN_CONNECT => return Err(Error::lacks(&load.link.engine.to_string())),
        Destination::Table(load) => Box::new(table::TableCheck::open(verification, load)?),
        Destination::StandardOutput | Destination::Discard => unreachable!("the manifest was validated"),
    })
}
