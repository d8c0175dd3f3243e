use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::error::{Error, Result};

/// Whatever a format library has to say.
pub type Damage = Box<dyn std::error::Error + Send + Sync>;

/// The format libraries panic on some damaged files. That is bad data like any other, and is reported as such.
pub fn guarded<T>(label: &str, read: impl FnOnce() -> std::result::Result<T, Damage>) -> Result<T> {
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
    outcome
        .unwrap_or_else(|_| Err("its structure makes no sense".into()))
        .map_err(|damage| Error::damaged(label, damage))
}
