use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::error::{Error, Result};

#[cfg(panic = "abort")]
compile_error!("the features `columnar` and `excel` need a profile that unwinds, such as `dist`");

/// Any error from a format library.
pub type LibraryError = Box<dyn std::error::Error + Send + Sync>;

/// Runs `read`, and reports an error or a panic as bad data. The format libraries panic on some damaged files.
pub fn guarded<T>(label: &str, read: impl FnOnce() -> std::result::Result<T, LibraryError>) -> Result<T> {
    thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !GUARDED.get() {
                report(panic);
            }
        }));
    });
    GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    GUARDED.set(false);
    outcome.unwrap_or_else(|_| Err("its structure is invalid".into())).map_err(|error| Error::damaged(label, error))
}
