//! The distinct values of a column chunk, for as long as they are few enough to be worth it.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

const MAX_BYTES: usize = 1 << 20;
/// A column whose first so many values nearly all differ is written plainly. A text gains more from a dictionary than
/// a number, and so gets the longer trial.
pub const NUMBER_SAMPLE: usize = 1000;
pub const TEXT_SAMPLE: usize = 8000;

#[derive(Default)]
pub struct Dictionary {
    /// The entries in the plain encoding.
    pub plain: Vec<u8>,
    /// Each entry's index, and where it starts and ends in `plain`.
    entries: HashTable<[u32; 3]>,
    hasher: DefaultHashBuilder,
    count: usize,
    is_closed: bool,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.count
    }

    /// The index of each of a page's `count` values. `None` if the page is better written plainly, as every later one
    /// then is.
    pub fn indexes<'v>(
        &mut self,
        values: impl Iterator<Item = &'v [u8]>,
        count: usize,
        sample: usize,
    ) -> Option<Vec<u32>> {
        if self.is_closed || count == 0 {
            return None;
        }
        let Self { plain, entries, hasher, .. } = self;
        let known = plain.len();
        let mut indexes = Vec::with_capacity(count);
        if entries.is_empty() {
            *entries = HashTable::with_capacity(sample.min(count));
        }
        for value in values {
            let hash = hasher.hash_one(value);
            let found = entries
                .find(hash, |&[_, start, end]| is_same(&plain[start as usize..end as usize], value))
                .map(|entry| entry[0]);
            let index = entries.len() as u32;
            indexes.push(found.unwrap_or(index));
            if found.is_some() {
                continue;
            }
            let is_varied =
                indexes.len() >= sample.min(count) && (entries.len() + 1 - self.count) * 100 >= indexes.len() * 97;
            if is_varied || plain.len() + value.len() > MAX_BYTES {
                plain.truncate(known);
                (*entries, self.is_closed) = (HashTable::new(), true);
                return None;
            }
            plain.extend_from_slice(value);
            let entry = [index, (plain.len() - value.len()) as u32, plain.len() as u32];
            entries
                .insert_unique(hash, entry, |&[_, start, end]| hasher.hash_one(&plain[start as usize..end as usize]));
        }
        self.count = entries.len();
        Some(indexes)
    }
}

/// Compares short values as two words, which may overlap. That is much cheaper than a call to `memcmp`.
#[inline(always)]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    fn has_same_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        one.first_chunk::<N>() == other.first_chunk() && one.last_chunk::<N>() == other.last_chunk()
    }
    match one.len() {
        length if length != other.len() => false,
        4..8 => has_same_ends::<4>(one, other),
        8..16 => has_same_ends::<8>(one, other),
        16..=32 => has_same_ends::<16>(one, other),
        _ => one == other,
    }
}

#[test]
fn values_that_differ_in_any_byte_are_told_apart() {
    for length in 0..40 {
        let value = vec![7; length];
        assert!(is_same(&value, &value) && !is_same(&value, &vec![7; length + 1]));
        for at in 0..length {
            let mut other = value.clone();
            other[at] = 8;
            assert!(!is_same(&value, &other), "byte {at} of {length}");
        }
    }
}
