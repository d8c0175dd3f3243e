//! Keeps a flag such as `--report` from destroying a file that the run reads.

use std::path::Path;

/// Refuses an `output` that is one of `files`, by whatever path. `role` says what they are to the run.
pub fn refuse_overwrite(
    flag: &str,
    output: &Path,
    role: &str,
    files: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<(), String> {
    let Ok(target) = output.canonicalize() else { return Ok(()) };
    if target.is_file() && files.into_iter().any(|file| file.as_ref().canonicalize().is_ok_and(|file| file == target)) {
        return Err(format!("{flag} would overwrite the {role} {}. Name another file", output.display()));
    }
    Ok(())
}
