//! A run whose records go to standard output or nowhere, which includes every preview.

use std::io::{self, IsTerminal, Write};

use consign_manifest::text::printable;
use consign_manifest::{Destination, Work};

use super::records::Pipeline;
use super::{Run, limit};
use crate::error::{Error, Result};
use crate::observe::{Done, Phase, with_progress};

pub fn run(run: &Run) -> Result<Done> {
    let preview = run.options.preview;
    let done = || Done { verb: if preview.is_some() { "previewed" } else { "done" }, report: run.tally.report() };
    let Work::Records(records) = &run.manifest.work else { return preview_copy(run).map(|()| done()) };
    run.rejects.begin()?;
    let source = run.open_source()?;
    let pipeline = Pipeline::new(run, records, source.as_ref(), 1)?;
    let discarded = run.manifest.destination == Destination::Discard && preview.is_none();
    let out: Box<dyn Write + Send> = if discarded { Box::new(io::sink()) } else { Box::new(io::stdout()) };
    if !discarded {
        run.tally.enter(Phase::Printing);
    }
    let pieces = 0..run.manifest.source.pieces();
    let total_bytes = run.bytes_of(pieces.clone());
    let write = || pipeline.write_part(0, pieces, out);
    // A bar would be drawn across the records.
    let shares_the_terminal = !discarded && io::stdout().is_terminal();
    let (receipt, mut out) =
        if shares_the_terminal { write() } else { with_progress(run.tally, &run.meter, total_bytes, write) }?;
    out.flush().map_err(Error::writing)?;
    if preview.is_none() {
        limit::check_total(&records.error_limit, receipt.counts, receipt.unescaped)?;
    }
    Ok(done())
}

/// A copy has no records, so its preview names the first files.
fn preview_copy(run: &Run) -> Result<()> {
    let Destination::Files(destination) = &run.manifest.destination else { return Ok(()) };
    for input in run.inputs().iter().take(run.options.preview.unwrap_or(0) as usize) {
        let target = consign_storage::path::join(&destination.folder, input.target.as_deref().unwrap_or_default());
        let line = format!("{} -> {}", input.path, destination.link.locate(&target));
        writeln!(io::stdout(), "{}", printable(&line)).map_err(Error::writing)?;
    }
    Ok(())
}
