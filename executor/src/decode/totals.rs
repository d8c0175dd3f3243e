//! Holds a file to what its trailer or its control file says.

use consign_manifest::Totals;
use consign_manifest::text::grouped;

use crate::convert::Batch;
use crate::error::{Error, Result};
use crate::value::Sum;

#[derive(Default)]
pub struct Counted {
    records: u64,
    sum: Sum,
}

impl Counted {
    pub fn add(&mut self, batch: &Batch) {
        self.records += batch.counts.read;
        self.sum.add(batch.sum);
    }

    /// `witness` is what gave the totals.
    pub fn check(&self, label: &str, witness: &str, said: &Totals) -> Result<()> {
        if let Some(records) = said.records.filter(|&records| records != self.records) {
            return Err(differs(label, witness, &format!("{} records", grouped(records)), &grouped(self.records)));
        }
        match &said.sum {
            Some(sum) if !self.sum.is_known() || Sum::of(sum.as_bytes()) != Some(self.sum) => {
                Err(differs(label, witness, &format!("a sum of {sum}"), &self.sum.to_string()))
            }
            _ => Ok(()),
        }
    }
}

pub fn differs(label: &str, witness: &str, said: &str, found: &str) -> Error {
    Error::bad_data(label, format!("its {witness} says {said}, but it has {found}. Have the file sent again"))
}
