use std::collections::BTreeMap;
use std::sync::Mutex;

use consign_manifest::{Counts, FileReport, Report};

use crate::parallel::lock;

/// The state of the run as of now, from which a report can be written at any moment.
#[derive(Default)]
pub struct Tally(Mutex<State>);

#[derive(Default)]
struct State {
    parts: BTreeMap<usize, Part>,
    totals: Counts,
    phase: Phase,
}

#[derive(Default)]
struct Part {
    counts: Counts,
    inputs: Vec<FileReport>,
}

/// What a failure would mean for the destination.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    Staging,
    /// Records go straight to standard output.
    Printing,
    Publishing,
    /// A table's transaction is open.
    Loading,
    /// Statements have run that cannot be rolled back.
    Prepared,
    /// Rows are going into a table that has no transactions.
    Filling,
    /// The commit has been sent. Whether a retry can tell, or does no harm.
    Committing {
        is_safe: bool,
    },
    Committed,
}

impl Phase {
    pub fn allows_retry(self) -> bool {
        matches!(self, Self::Staging | Self::Loading | Self::Prepared | Self::Committing { .. })
    }
}

impl Tally {
    /// Replaces what is known of a part, which may have started over. Returns the job's totals.
    pub fn update(&self, part: usize, counts: Counts, inputs: &[FileReport]) -> Counts {
        let state = &mut *lock(&self.0);
        let part = state.parts.entry(part).or_default();
        let (totals, before) = (&mut state.totals, std::mem::replace(&mut part.counts, counts));
        *totals += counts;
        totals.read -= before.read;
        totals.written = totals.written.saturating_sub(before.written);
        totals.filtered -= before.filtered;
        totals.rejected -= before.rejected;
        part.inputs.truncate(inputs.len());
        part.inputs.extend_from_slice(&inputs[part.inputs.len()..]);
        *totals
    }

    /// Of the records that were counted as written, the destination has refused or skipped these.
    pub fn amend(&self, rejected: u64, filtered: u64) -> Counts {
        let totals = &mut lock(&self.0).totals;
        totals.written -= rejected + filtered;
        *totals += Counts { rejected, filtered, ..Counts::default() };
        *totals
    }

    pub fn start_over(&self) {
        let state = &mut *lock(&self.0);
        *state = State { phase: state.phase, ..State::default() };
    }

    pub fn totals(&self) -> Counts {
        lock(&self.0).totals
    }

    pub fn phase(&self) -> Phase {
        lock(&self.0).phase
    }

    pub fn enter(&self, phase: Phase) {
        lock(&self.0).phase = phase;
    }

    /// What has been read so far, with no outputs.
    pub fn report(&self) -> Report {
        let state = lock(&self.0);
        let inputs = state.parts.values().flat_map(|part| part.inputs.clone()).collect();
        Report { records: state.totals, inputs, ..Report::default() }
    }
}
