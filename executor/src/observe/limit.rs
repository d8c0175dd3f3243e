//! The error limit.

use consign_console as console;
use consign_manifest::text::{counted, grouped};
use consign_manifest::{Counts, ErrorLimit, Exit};

use crate::error::{Error, Result};

/// The part of the limit that can be judged before everything is read.
pub fn check_so_far(limit: &ErrorLimit, counts: Counts) -> Result<()> {
    match limit.records {
        Some(most) if counts.rejected > most => Err(exceeded(counts, &format!("the job allows {}", grouped(most)))),
        _ => Ok(()),
    }
}

pub fn check_total(limit: &ErrorLimit, counts: Counts) -> Result<()> {
    check_so_far(limit, counts)?;
    if let Some(share) = limit.share.filter(|&share| counts.rejected as f64 / counts.read as f64 > share) {
        return Err(exceeded(counts, &format!("the job allows a share of {share}")));
    }
    if is_unlimited(limit) && counts.rejected > 0 && counts.rejected == counts.read {
        return Err(exceeded(counts, "that is every one"));
    }
    Ok(())
}

/// Warns of what the limit lets through.
pub fn warn(limit: &ErrorLimit, counts: Counts, unescaped: u64) {
    if counts.rejected > 0 {
        let why = if is_unlimited(limit) {
            "The job has no error limit, so it goes on"
        } else {
            "That is within the job's error limit"
        };
        console::warn(&format!("{} and left out of the output. {why}; --rejects FILE lists them", rejected(counts)));
    }
    if unescaped > 0 {
        let values = counted(unescaped, "value");
        console::warn(&format!(
            "{values} with a delimiter or a line break went into plain text, which escapes nothing. \
             Write CSV to keep the columns apart"
        ));
    }
}

fn is_unlimited(limit: &ErrorLimit) -> bool {
    limit.records.is_none() && limit.share.is_none()
}

fn exceeded(counts: Counts, verdict: &str) -> Error {
    Error::Failed(
        Exit::BadData,
        format!("{}, and {verdict}. Fix the data or the job; --rejects FILE lists them", rejected(counts)),
    )
}

fn rejected(counts: Counts) -> String {
    let verb = if counts.rejected == 1 { "was" } else { "were" };
    format!("{} of the {} read {verb} rejected", grouped(counts.rejected), counted(counts.read, "record"))
}
