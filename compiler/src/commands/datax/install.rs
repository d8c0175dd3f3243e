//! Makes a folder that a scheduler can take for DataX's home.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use consign_console as console;
use consign_manifest::Exit;

use crate::failure::{Failure, Result};

/// The file is a link into `drivers/`, so that the crate's package gets a copy.
const SCRIPT: &str = include_str!("datax.py");

pub fn write(home: &Path) -> Result<()> {
    let script = home.join("bin/datax.py");
    if fs::read(&script).is_ok_and(|text| !String::from_utf8_lossy(&text).contains("`consign datax`")) {
        let message = format!("{} is not Consign's, and is needed to switch back", script.display());
        return Err(Failure::new(Exit::Conflict, message).advise("Install in a new folder."));
    }
    write_files(home, &script).map_err(|error| Failure::file(Exit::Storage, "write in", home, error))?;
    console::info(format!("wrote {}. Give the scheduler {} as DATAX_HOME", script.display(), home.display()));
    Ok(())
}

fn write_files(home: &Path, script: &Path) -> io::Result<()> {
    fs::create_dir_all(home.join("bin"))?;
    fs::create_dir_all(home.join("conf"))?;
    consign_storage::replace_file(script, SCRIPT.as_bytes())?;
    fs::set_permissions(script, Permissions::from_mode(0o755))?;
    let link = home.join("bin/consign");
    if link.is_symlink() {
        fs::remove_file(&link)?;
    }
    if link.exists() { Ok(()) } else { symlink(std::env::current_exe()?, link) }
}
