//! Makes one part of a binary copy.

use consign_manifest::{Destination, FileReport, Source};

use super::Run;
use super::parts::Part;
use crate::error::{Error, Result};
use crate::publish::{Receipt, StagedUpload, Staging, is_safe_target};
use crate::read::{self, SourceStore};

pub fn copy_part(run: &Run, source: &SourceStore, staging: &Staging, part: &Part) -> Result<Receipt> {
    let input = &run.inputs()[part.number];
    let base = input.target.as_deref().unwrap_or_default();
    let (mut files, mut whole) = (Vec::new(), None);
    source.read(input, &mut |member| {
        let target = member.path.map_or(Ok(base.into()), |path| member_target(member.label, base, path))?;
        if member.path.is_some() && is_input(run, &target) {
            return Err(Error::bad_data(
                member.label,
                "this member would replace one of the job's inputs. Unpack elsewhere",
            ));
        }
        let mut upload = StagedUpload::start(staging, target)?;
        read::copy(member.label, member.bytes, &mut upload, |_| run.go_on())?;
        match member.path {
            Some(_) => files.extend(upload.finish(0)?),
            None => whole = Some(upload),
        }
        Ok(())
    })?;
    if let Some(upload) = whole {
        files = upload.finish(0)?;
    }
    let inputs = vec![FileReport { path: input.path.clone(), bytes: input.pin.size, records: 0 }];
    Ok(Receipt { part: part.number, inputs, files, ..Receipt::default() })
}

fn member_target(label: &str, folder: &str, path: &str) -> Result<String> {
    let names: Vec<_> = folder.split('/').chain(path.split('/')).filter(|name| !matches!(*name, "" | ".")).collect();
    Some(names.join("/")).filter(|target| is_safe_target(target) && !path.starts_with('/')).ok_or_else(|| {
        Error::bad_data(
            label,
            "this member's path leads outside the destination, or to a reserved name. Have the archive packed again",
        )
    })
}

/// The compiler has checked every target but those of members, which it cannot see.
fn is_input(run: &Run, target: &str) -> bool {
    let (Source::Files(from), Destination::Files(to)) = (&run.manifest.source, &run.manifest.destination) else {
        return false;
    };
    let path = consign_storage::path::join(&to.folder, target);
    from.link.endpoint == to.link.endpoint && from.inputs.binary_search_by(|input| input.path.cmp(&path)).is_ok()
}
