//! Reads a job's two ends from its tree, whatever their plugins: for the mistakes in its SQL, and for its lineage.
//!
//! Nothing here decides what a run does, so whatever is not understood is left alone.

mod clearing;
mod end;
mod fit;
mod footprint;
mod mistakes;
mod range;
mod sql_text;

use self::end::End;
use self::sql_text::Texts;
use crate::dialect::{Context, Dialect};
use crate::finding::Findings;
use crate::job::Footprint;
use crate::parameters::Scope;
use crate::syntax::{Document, Node};

/// `root` is one job, whose parameters have been substituted.
pub fn job(
    root: &Node,
    dialect: Dialect,
    document: &Document,
    scope: &Scope,
    context: &Context,
    findings: &mut Findings,
) -> Footprint {
    let texts = Texts { document, scope };
    let [reader, writer] = End::both(root, dialect, context).map(|end| end.map(|end| end.with_sql(texts)));
    for end in reader.iter().chain(&writer) {
        mistakes::check(end, findings);
    }
    if let Some(reader) = &reader {
        range::check_conditions(reader, findings);
    }
    if let Some((reader, writer)) = reader.as_ref().zip(writer.as_ref()) {
        // A script may add columns.
        if !document.text.contains("dx_groovy") {
            fit::check(reader, writer, findings);
        }
        clearing::check(reader, writer, findings);
    }
    footprint::of(reader.as_ref(), writer.as_ref(), texts, context)
}
