//! Everything that a person or a CI system reads.

pub mod findings;
pub mod glance;
pub mod human;
pub mod plan;
pub mod sarif;
mod snippet;

use std::io::{self, Write};

use consign_manifest::Exit;

use crate::failure::{Failure, Result};

/// Writes a command's product to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn product(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(Exit::Storage, format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}
