//! Turns lifetimes into offsets, for buffers in an arena and for tiles in scratch.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

/// Claims of fewer elements have a pool of their own.
const SHORT_CLAIM: usize = 1024;

/// A stretch of moments, such as the regions of a plan, that includes both its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first moment.
    pub first: usize,
    /// The last moment.
    pub last: usize,
}

impl Span {
    /// One moment alone.
    pub fn at(moment: usize) -> Self {
        Self { first: moment, last: moment }
    }
}

/// A need for memory.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// When it is needed.
    pub life: Span,
    /// How many elements.
    pub len: usize,
}

/// Offsets at which claims that are live together never overlap, and the room that they take.
pub fn pack(claims: &[Claim]) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..claims.len()).collect();
    order.sort_by_key(|&at| (claims[at].life.first, Reverse(claims[at].len)));
    let mut offsets: Vec<usize> = vec![0; claims.len()];
    let mut packing = Packing::default();
    for at in order {
        offsets[at] = packing.place(claims[at]);
    }
    (offsets, packing.room())
}

/// Places claims one by one, in the order of their first moments.
#[derive(Default)]
pub(crate) struct Packing {
    holes: Holes,
    /// The last moment, the offset and the length of each live claim.
    live: BinaryHeap<Reverse<[usize; 3]>>,
}

impl Packing {
    /// The offset of `claim`.
    pub fn place(&mut self, Claim { life, len }: Claim) -> usize {
        while let Some(&Reverse([last, offset, dead_len])) = self.live.peek()
            && last < life.first
        {
            self.live.pop();
            self.holes.give(offset, dead_len);
        }
        let offset = self.holes.take(len);
        self.live.push(Reverse([life.last, offset, len]));
        offset
    }

    /// The room that the claims so far take.
    pub fn room(&self) -> usize {
        self.holes.end
    }
}

/// Like [`pack`], with short claims kept apart, so that they cannot split the holes of long ones.
pub fn pack_in_pools(claims: &[Claim]) -> (Vec<usize>, usize) {
    let (short, long): (Vec<usize>, Vec<usize>) =
        (0..claims.len()).partition(|&at| claims[at].len < SHORT_CLAIM);
    let mut offsets: Vec<usize> = vec![0; claims.len()];
    let mut end: usize = 0;
    for pool in [short, long] {
        let pooled: Vec<Claim> = pool.iter().map(|&at| claims[at]).collect();
        let (offsets_in_pool, len) = pack(&pooled);
        for (at, offset) in pool.into_iter().zip(offsets_in_pool) {
            offsets[at] = end.saturating_add(offset);
        }
        end = end.saturating_add(len);
    }
    (offsets, end)
}

/// The most that is claimed at one moment.
pub(crate) fn largest_live_set(claims: impl Iterator<Item = Claim>) -> usize {
    let mut changes: BTreeMap<usize, i128> = BTreeMap::new();
    for Claim { life, len } in claims {
        *changes.entry(life.first).or_default() += len as i128;
        *changes.entry(life.last + 1).or_default() -= len as i128;
    }
    let mut live: i128 = 0;
    let mut most: i128 = 0;
    for change in changes.into_values() {
        live += change;
        most = most.max(live);
    }
    usize::try_from(most).unwrap_or(usize::MAX)
}

/// Free stretches, merged with their neighbours.
#[derive(Default)]
struct Holes {
    /// The length of the hole at each start.
    by_start: BTreeMap<usize, usize>,
    /// The length and the start of each hole.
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
        let (&start, &len) = self.by_start.range(..end).next_back()?;
        if start.saturating_add(len) != end {
            return None;
        }
        self.remove(start);
        Some(start)
    }

    fn give(&mut self, start: usize, len: usize) {
        let end = start.saturating_add(len);
        let hole_after = self.remove(end);
        let end = end.saturating_add(hole_after.unwrap_or(0));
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
                let life = Span { first, last: first + rng.random_range(0..8) };
                Claim { life, len: rng.random_range(1..50) }
            };
            let claims: Vec<Claim> = (0..40).map(&mut claim).collect();
            let (offsets, room) = pack(&claims);
            assert!(room >= largest_live_set(claims.iter().copied()));
            for (a, &Claim { life: life_a, len: len_a }) in claims.iter().enumerate() {
                assert!(offsets[a] + len_a <= room);
                for (b, &Claim { life: life_b, len: len_b }) in claims[..a].iter().enumerate() {
                    let together = life_a.first <= life_b.last && life_b.first <= life_a.last;
                    let overlap =
                        offsets[a] < offsets[b] + len_b && offsets[b] < offsets[a] + len_a;
                    assert!(!(together && overlap));
                }
            }
        }
    }
}
