//! The hashes that name a run and a transfer. They are in the names of outputs, so they never change for a given job.

use sha2::{Digest, Sha256};

use crate::value::{DateForm, ValueType};
use crate::{Columns, InputFormat, Manifest, OutputFormat, Records, TransferId, Work};

impl Manifest {
    pub fn transfer_id(&self) -> TransferId {
        let mut hashed = self.clone();
        if let Work::Records(records) = &mut hashed.work {
            leave_out_leniencies(records);
        }
        let mut hasher = Sha256::new();
        serde_json::to_writer(&mut hasher, &hashed).expect("every key of a manifest is a string");
        TransferId { run: self.run_id.clone(), content: format!("{:.8x}", hasher.finalize()) }
    }

    /// The value for `run_id`: a hash of whatever identifies the run.
    pub fn run_id_of(identity: &impl serde::Serialize) -> String {
        format!("{:.12x}", Sha256::digest(serde_json::to_vec(identity).expect("an identity is plain data")))
    }
}

/// These only widen what a run takes, and jobs from before they existed get them unasked.
fn leave_out_leniencies(Records { input, columns, output, .. }: &mut Records) {
    if let Some(InputFormat::Json(json)) = input {
        json.lines = false;
    }
    let mut types = Vec::new();
    if let Columns::Listed(columns) = columns {
        types.extend(columns.iter_mut().map(|column| &mut column.value_type));
    }
    if let OutputFormat::TaJson(ta) = &mut output.format {
        types.extend(ta.header.iter_mut().chain(&mut ta.properties).flat_map(|field| &mut field.value_type));
    }
    for value_type in types {
        let ValueType::Date(forms) = value_type else { continue };
        for form in forms {
            if let DateForm::AnyYear { pattern, .. } = form {
                *form = DateForm::Pattern(std::mem::take(pattern));
            }
        }
    }
}
