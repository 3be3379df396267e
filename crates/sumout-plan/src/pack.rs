//! Turns lifetimes into offsets.

use std::collections::{BTreeMap, BTreeSet};

/// Something that needs `len` elements from the first moment of its life to the last.
pub type Claim = ((usize, usize), usize);

/// Offsets at which claims that are live together never overlap, and the room that they take.
pub fn pack(claims: &[Claim]) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..claims.len()).collect();
    order.sort_by_key(|&at| (claims[at].0.0, std::cmp::Reverse(claims[at].1)));
    let mut offsets = vec![0; claims.len()];
    let mut holes = Holes::default();
    let mut live: BTreeSet<(usize, usize)> = BTreeSet::new();
    for at in order {
        let ((first, last), len) = claims[at];
        while let Some(&(_, dead)) = live.first().filter(|entry| entry.0 < first) {
            live.pop_first();
            holes.give(offsets[dead], claims[dead].1);
        }
        offsets[at] = holes.take(len);
        live.insert((last, at));
    }
    (offsets, holes.end)
}

/// Like [`pack`], with short claims kept apart, so that they cannot split the holes of long ones.
pub fn pack_in_pools(claims: &[Claim]) -> (Vec<usize>, usize) {
    const SHORT: usize = 1024;
    let (short, long): (Vec<usize>, Vec<usize>) =
        (0..claims.len()).partition(|&at| claims[at].1 < SHORT);
    let mut offsets = vec![0; claims.len()];
    let mut end = 0usize;
    for pool in [short, long] {
        let (own, len) = pack(&pool.iter().map(|&at| claims[at]).collect::<Vec<_>>());
        pool.into_iter().zip(own).for_each(|(at, offset)| offsets[at] = end.saturating_add(offset));
        end = end.saturating_add(len);
    }
    (offsets, end)
}

/// The most that is claimed at one moment.
pub(crate) fn largest_live_set(claims: impl Iterator<Item = Claim>) -> usize {
    let mut changes: BTreeMap<usize, i128> = BTreeMap::new();
    for ((first, last), len) in claims {
        *changes.entry(first).or_default() += len as i128;
        *changes.entry(last + 1).or_default() -= len as i128;
    }
    let live = changes.values().scan(0, |live: &mut i128, change| {
        *live += change;
        Some(*live)
    });
    usize::try_from(live.max().unwrap_or(0)).unwrap_or(usize::MAX)
}

/// Free stretches, merged with their neighbours.
#[derive(Default)]
struct Holes {
    by_start: BTreeMap<usize, usize>,
    by_len: BTreeSet<(usize, usize)>,
    end: usize,
}

impl Holes {
    fn remove(&mut self, start: usize) -> Option<usize> {
        let len = self.by_start.remove(&start)?;
        self.by_len.remove(&(len, start));
        Some(len)
    }

    /// Removes the hole that ends at `end`, and returns where it started.
    fn remove_before(&mut self, end: usize) -> Option<usize> {
        let (&start, _) = self
            .by_start
            .range(..end)
            .next_back()
            .filter(|(start, len)| start.saturating_add(**len) == end)?;
        self.remove(start).map(|_| start)
    }

    fn give(&mut self, start: usize, len: usize) {
        let end = start.saturating_add(len);
        let end = end.saturating_add(self.remove(end).unwrap_or(0));
        let start = self.remove_before(start).unwrap_or(start);
        if end > start {
            self.by_start.insert(start, end - start);
            self.by_len.insert((end - start, start));
        }
    }

    /// The tightest hole that fits, or else new room at the end.
    fn take(&mut self, len: usize) -> usize {
        if let Some(&(room, start)) = self.by_len.range((len, 0)..).next() {
            self.remove(start);
            self.give(start.saturating_add(len), room - len);
            return start;
        }
        let start = self.remove_before(self.end).unwrap_or(self.end);
        self.end = start.saturating_add(len);
        start
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn live_claims_never_overlap() {
        let mut rng = StdRng::seed_from_u64(0);
        for _ in 0..200 {
            let mut claim = |_| {
                let first = rng.random_range(0..30);
                ((first, first + rng.random_range(0..8)), rng.random_range(1..50))
            };
            let claims: Vec<Claim> = (0..40).map(&mut claim).collect();
            let (offsets, room) = pack(&claims);
            assert!(room >= largest_live_set(claims.iter().copied()));
            for (a, &(life_a, len_a)) in claims.iter().enumerate() {
                assert!(offsets[a] + len_a <= room);
                for (b, &(life_b, len_b)) in claims[..a].iter().enumerate() {
                    let together = life_a.0 <= life_b.1 && life_b.0 <= life_a.1;
                    let overlap =
                        offsets[a] < offsets[b] + len_b && offsets[b] < offsets[a] + len_a;
                    assert!(!(together && overlap));
                }
            }
        }
    }
}
