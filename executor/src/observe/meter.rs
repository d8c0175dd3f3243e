use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::parallel::lock;

/// Counts the bytes read, and holds them to the job's rate.
#[derive(Default)]
pub struct Meter {
    pub bytes: AtomicU64,
    pub throttle: Throttle,
}

impl Meter {
    pub fn count(&self, bytes: usize) {
        self.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        self.throttle.pass(bytes as u64);
    }
}

/// Holds every thread together to one rate. The default has no limit.
#[derive(Default)]
pub struct Throttle {
    per_second: Option<f64>,
    /// When everything passed so far will have been paid for.
    paid_until: Mutex<Option<Instant>>,
}

impl Throttle {
    /// `sharers` is the number of processes that the rate is divided among.
    pub fn new(per_second: Option<u64>, sharers: usize) -> Self {
        Self { per_second: per_second.map(|rate| rate.max(1) as f64 / sharers as f64), ..Self::default() }
    }

    pub fn pass(&self, amount: u64) {
        let Some(rate) = self.per_second else { return };
        // Time spent working counts toward the wait, but idling earns no long burst.
        let now = Instant::now();
        let earliest = now.checked_sub(Duration::from_millis(100)).unwrap_or(now);
        let due = {
            let mut paid_until = lock(&self.paid_until);
            let start = paid_until.map_or(now, |paid| paid.max(earliest));
            *paid_until.insert(start + Duration::from_secs_f64(amount as f64 / rate))
        };
        sleep(due.saturating_duration_since(now));
    }
}
