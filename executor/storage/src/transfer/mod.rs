//! Moving the bytes of one file, the same way on every store.

mod download;
mod random_access;
mod upload;
mod version;

pub use download::Download;
pub use random_access::RandomAccess;
pub use upload::Upload;

use crate::fault::Fault;

fn temp_file_fault(error: std::io::Error) -> Fault {
    let folder = std::env::temp_dir();
    Fault::refused(format!("a temporary file in {} failed: {error}; TMPDIR names another folder", folder.display()))
}
