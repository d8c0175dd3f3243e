//! Standard error, for both binaries: messages, progress and tables.
//!
//! Every line is made printable here, since most of them quote a file or a server.

mod messages;
mod progress;
mod style;
mod table;

pub use messages::*;
pub use progress::{Bar, Waiting};
pub use style::{Tone, is_coloured, paint};
pub use table::table;
