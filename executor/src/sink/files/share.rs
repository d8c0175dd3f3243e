/// For all the records of a run that wait to be sorted or encoded together.
const MEMORY: usize = 48 << 20;
const LEAST_MEMORY: usize = 4 << 20;

/// What one part, or one file, may use of the machine.
#[derive(Clone, Copy)]
pub struct Share {
    /// Beside the one that writes.
    pub threads: usize,
    pub bytes: usize,
}

impl Share {
    pub fn whole(threads: usize) -> Self {
        Self { threads, bytes: MEMORY.max(threads * 2 * LEAST_MEMORY) }
    }

    /// That of each of several at once.
    pub fn among(self, count: usize) -> Self {
        Self { threads: self.threads / count.max(1), bytes: (self.bytes / count.max(1)).max(LEAST_MEMORY) }
    }
}
