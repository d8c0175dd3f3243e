//! The units of work that are staged, retried and shared out whole.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::str::FromStr;

use consign_manifest::{Layout, part_name};

use super::Run;

pub struct Part {
    pub number: usize,
    /// The inputs, or the channels, that it is made of.
    pub pieces: Range<usize>,
    /// The name of its output. Unset for an archive that is copied: its members name the outputs.
    pub target: Option<String>,
}

pub fn parts(run: &Run, layout: &Layout) -> Vec<Part> {
    let count = run.manifest.source.pieces();
    let part = |number: usize, target| Part { number, pieces: number..number + 1, target };
    match layout {
        Layout::Single { .. } if count == 0 => Vec::new(),
        Layout::Single { name } => vec![Part { number: 0, pieces: 0..count, target: Some(name.clone()) }],
        Layout::Parts { prefix, suffix } => (0..count)
            .map(|number| part(number, Some(part_name(prefix, suffix, &run.transfer, number, count))))
            .collect(),
        Layout::Tree => (run.inputs().iter().enumerate())
            .map(|(number, input)| {
                part(number, input.target.clone().filter(|_| !input.packing.is_some_and(|it| it.is_archive())))
            })
            .collect(),
    }
}

/// Share `index` of `count`.
#[derive(Clone, Copy)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    pub fn count(shard: Option<Self>) -> usize {
        shard.map_or(1, |shard| shard.count)
    }

    /// Whether each part is this shard's. The largest part goes to the shard with the least so far, and so on.
    pub fn owns(self, sizes: &[u64]) -> Vec<bool> {
        let mut largest_first: Vec<usize> = (0..sizes.len()).collect();
        largest_first.sort_by_key(|&part| Reverse(sizes[part]));
        let mut loads: BinaryHeap<_> = (0..self.count.min(sizes.len())).map(|shard| Reverse((0u64, shard))).collect();
        let mut owned = vec![false; sizes.len()];
        for part in largest_first {
            let Some(mut lightest) = loads.peek_mut() else { break };
            let Reverse((load, shard)) = &mut *lightest;
            // Empty files are work too.
            *load = load.saturating_add(sizes[part]).saturating_add(1);
            owned[part] = *shard == self.index;
        }
        owned
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let (index, count) =
            numbers.filter(|(index, count)| index < count).ok_or("give I/N with I from 0 to N-1, such as 0/4")?;
        Ok(Self { index, count })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_divide_the_bytes_evenly_and_leave_nothing_out() {
        let sizes = [10, 0, 70, 20, 30, 10, 0];
        let shares = [0, 1].map(|index| Shard { index, count: 2 }.owns(&sizes));
        assert!(shares[0].iter().zip(&shares[1]).all(|(first, second)| first != second));
        let bytes =
            shares.map(|owned| sizes.iter().zip(owned).filter(|(_, owned)| *owned).map(|(size, _)| size).sum::<u64>());
        assert_eq!(bytes, [70, 70]);
    }
}
