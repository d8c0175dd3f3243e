//! Whether commands may be sent without waiting for the replies to those before them.
//!
//! FTP does not promise that this works. Some servers would run such commands at once, and some firewalls drop them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::backend::socket::FAR;

/// How the servers greet that are known to take commands strictly in turn.
const ORDERLY: [&str; 2] = ["vsFTPd", "ProFTPD"];

/// Shared by the connections to one server.
#[derive(Clone, Default)]
pub(super) struct Haste {
    has_failed: Arc<AtomicBool>,
}

impl Haste {
    pub fn suits(greeting: &str, round_trip: Duration) -> bool {
        round_trip >= FAR && ORDERLY.iter().any(|name| greeting.contains(name))
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    pub fn give_up(&self) {
        self.has_failed.store(true, Ordering::Relaxed);
    }
}
