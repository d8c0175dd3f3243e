//! Finds the rows that a server rejects, in few statements.

use crate::error::{Error, Result, rejection_of};
use crate::rows::Rows;

/// The rows of a write that were not stored.
#[derive(Default)]
pub struct Written {
    /// The rejected rows, each with its position, in ascending order.
    pub rejected: Vec<(usize, Error)>,
    /// The number of rows that were skipped because their keys existed.
    pub skipped: u64,
    /// The number of rows that the server accepted without an error, but did not count as stored.
    pub lost: u64,
}

impl Written {
    /// The outcome of a statement that should have stored all of `rows`.
    pub(crate) fn of(rows: Rows, stored: u64) -> Self {
        Self { lost: (rows.len() as u64).saturating_sub(stored), ..Self::default() }
    }

    /// Adds what became of the rows from position `start` on.
    pub(crate) fn merge(&mut self, start: usize, other: Self) {
        self.rejected.extend(other.rejected.into_iter().map(|(row, error)| (start + row, error)));
        self.skipped += other.skipped;
        self.lost += other.lost;
    }

    pub(crate) fn exceeds(&self, most_rejected: u64) -> bool {
        self.rejected.len() as u64 > most_rejected
    }
}

const MAX_BYTES: usize = 1 << 20;

pub(crate) struct Search {
    /// The most rows in one statement.
    most_rows: usize,
    /// How many rows are tried at once. It follows the distance between rejected rows.
    window: usize,
}

impl Search {
    pub fn new(most_rows: usize) -> Self {
        Self { most_rows: most_rows.max(1), window: most_rows.max(1) }
    }

    /// Writes the rows in order, and halves any run that is rejected until it is one row. `write` stores all of its
    /// rows or none. The search ends once more than `most_rejected` are found.
    pub fn by_halves(
        &mut self,
        rows: Rows,
        most_rejected: u64,
        mut write: impl FnMut(Rows) -> Result<Written>,
    ) -> Result<Written> {
        let mut written = Written::default();
        let mut at = 0;
        // A rejected row is known to lie before this position.
        let mut suspects_end = 0;
        while at < rows.len() && !written.exceeds(most_rejected) {
            let is_searching = at < suspects_end;
            let wanted = if is_searching { (suspects_end - at) / 2 } else { self.window.min(rows.len() - at) };
            // Powers of two need few prepared statements.
            let size = rows.slice(at..rows.len()).first_power_of_two(wanted.min(self.most_rows), MAX_BYTES).len();
            match rejection_of(write(rows.slice(at..at + size)))? {
                Ok(own) => {
                    written.merge(at, own);
                    at += size;
                    if !is_searching {
                        self.window = self.most_rows.min(self.window + self.window / 4 + 1);
                    }
                }
                Err(rejection) if size == 1 => {
                    written.rejected.push((at, rejection));
                    at += 1;
                    suspects_end = 0;
                }
                Err(_) => {
                    suspects_end = at + size;
                    if !is_searching {
                        self.window = (self.window.min(self.most_rows) * 3 / 4).max(1);
                    }
                }
            }
        }
        Ok(written)
    }

    /// Searches on a server whose errors name the row. `rehearse` keeps nothing. Returns the rows that are probably
    /// rejected: that is sure only once all the others are taken together. `None` if an error names no row.
    pub fn by_named_rows(
        &mut self,
        rows: Rows,
        most_rejected: u64,
        mut rehearse: impl FnMut(Rows) -> Result<()>,
    ) -> Result<Option<Written>> {
        let mut found = Written::default();
        let mut at = 0;
        while at < rows.len() && !found.exceeds(most_rejected) {
            let end = rows.len().min(at + self.window);
            match rejection_of(rehearse(rows.slice(at..end)))? {
                Ok(()) => {
                    at = end;
                    self.window = rows.len().min(self.window + self.window / 2 + 1);
                }
                Err(rejection) => {
                    let Some(row) = rejection.row.filter(|row| at + row < end) else { return Ok(None) };
                    found.rejected.push((at + row, rejection));
                    at += row + 1;
                    self.window = (self.window * 3 + (row + 1) * 2).div_ceil(4);
                }
            }
        }
        Ok(Some(found))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::error::Kind;

    /// A table with a unique key, which takes no value that starts with `x`.
    #[derive(Clone, Default)]
    struct Fake(HashSet<Vec<u8>>);

    impl Fake {
        fn insert(&mut self, rows: Rows) -> Result<Written> {
            let mut after = self.clone();
            match rows.iter().position(|row| row[0] == b'x' || !after.0.insert(row.into())) {
                Some(row) => Err(Error { row: Some(row), ..Error::new(Kind::Rejected, "no") }),
                None => {
                    *self = after;
                    Ok(Written::default())
                }
            }
        }
    }

    fn positions(written: &Written) -> Vec<usize> {
        written.rejected.iter().map(|(row, _)| *row).collect()
    }

    fn random_rows(seed: u64, keys: u32) -> (Vec<u8>, Vec<usize>) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = Vec::new();
        let mut ends = Vec::new();
        for _ in 0..300 {
            text.extend(format!("{}{}\n", if random.u8(..30) == 0 { "x" } else { "" }, random.u32(..keys)).bytes());
            ends.push(text.len());
        }
        (text, ends)
    }

    #[test]
    fn halving_gives_the_outcome_of_writing_one_by_one() {
        for seed in 0..20 {
            let (text, ends) = random_rows(seed, 2000);
            let rows = Rows::new(&text, &ends);
            let [mut halved, mut singly] = [Fake::default(), Fake::default()];
            let found = Search::new(64).by_halves(rows, u64::MAX, |rows| halved.insert(rows)).unwrap();
            let expected: Vec<_> = (0..300).filter(|&at| singly.insert(rows.slice(at..at + 1)).is_err()).collect();
            assert!(!expected.is_empty());
            assert_eq!((positions(&found), halved.0), (expected, singly.0));
        }
    }

    #[test]
    fn both_searches_end_at_the_limit() {
        let (text, ends) = random_rows(1, u32::MAX);
        let rows = Rows::new(&text, &ends);
        let first_three: Vec<_> = (0..300).filter(|&at| rows.slice(at..at + 1).bytes()[0] == b'x').take(3).collect();
        let mut table = Fake::default();
        let named = Search::new(64).by_named_rows(rows, 2, |rows| table.clone().insert(rows).map(drop));
        assert_eq!(positions(&named.unwrap().unwrap()), first_three);
        assert_eq!(positions(&Search::new(64).by_halves(rows, 2, |rows| table.insert(rows)).unwrap()), first_three);
    }
}
