//! The rows of a minibatch that is drawn: a stretch of one shuffle after another.

use std::ops::Range;

use sumout_ir::InputId;
use sumout_ir::random::Key;

/// So many rows go through the network side by side, since each alone would wait on its lookups.
const TOGETHER: usize = 64;

/// One step's rows. Each shuffle is a Feistel network over the next even power of two, repeated
/// until it lands inside, so it takes no memory and no time to set up.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle {
    /// The input that takes the rows.
    pub indices: InputId,
    /// The input that takes, for each place in the batch, the first that has the same row.
    pub firsts: InputId,
    /// How many rows there are.
    pub len: usize,
    /// How many the batch has. If that is just all of them, they come in order.
    pub size: usize,
    /// The number of the shuffle in which it starts.
    pub epoch: u64,
    /// Where it starts there.
    pub start: usize,
    /// The fit's seed.
    pub seed: u64,
    /// The random stream of this minibatch.
    pub stream: u32,
}

impl Shuffle {
    /// The rounds of the network.
    pub const ROUNDS: usize = 6;

    /// The bits in each half of a position.
    pub fn half_bits(&self) -> u32 {
        self.len.next_power_of_two().ilog2().div_ceil(2).max(2)
    }

    /// The key of the shuffle that comes so many `later` than the first.
    pub fn key(&self, later: usize) -> Key {
        Key::new(self.seed, self.epoch.wrapping_add(later as u64)).stream(self.stream)
    }

    /// Whether some row may come twice.
    pub fn may_repeat(&self) -> bool {
        self.size != self.len && self.start + self.size > self.len
    }

    /// Gives `take` the [row](Self::row) at each place in turn, several times sooner.
    pub fn for_each_row(&self, rounds: &mut Rounds, mut take: impl FnMut(usize)) {
        if self.size == self.len {
            return (0..self.size).for_each(take);
        }
        let end: usize = self.start + self.size;
        for later in 0..end.div_ceil(self.len) {
            rounds.tabulate(self.key(later), self.half_bits());
            let before: usize = later * self.len;
            let own: Range<usize> = self.start.saturating_sub(before)..(end - before).min(self.len);
            for first in own.clone().step_by(TOGETHER) {
                let mut rows: [u32; TOGETHER] = std::array::from_fn(|at| (first + at) as u32);
                let rows: &mut [u32] = &mut rows[..TOGETHER.min(own.end - first)];
                rounds.walk(rows, self.len);
                rows.iter().for_each(|&row| take(row as usize));
            }
        }
    }

    /// The row at `place` in the batch.
    pub fn row(&self, place: usize) -> usize {
        if self.size == self.len {
            return place;
        }
        let drawn: usize = self.start + place;
        let key: Key = self.key(drawn / self.len);
        let half: u32 = self.half_bits();
        let mask: u64 = (1 << half) - 1;
        let mut at: u64 = (drawn % self.len) as u64;
        loop {
            let mut left: u64 = at >> half;
            let mut right: u64 = at & mask;
            for round in 0..Self::ROUNDS as u64 {
                left ^= u64::from(key.bits(round << 32 | right)[0]) & mask;
                std::mem::swap(&mut left, &mut right);
            }
            at = left << half | right;
            if at < self.len as u64 {
                return at as usize;
            }
        }
    }
}

/// The round functions of one shuffle as tables, which last for all its batches. Each has about as
/// many cells as the square root of the rows.
#[derive(Clone, Debug, Default)]
pub struct Rounds {
    key: Key,
    half_bits: u32,
    tables: Vec<u16>,
}

impl Rounds {
    fn tabulate(&mut self, key: Key, half_bits: u32) {
        if (self.key, self.half_bits) == (key, half_bits) {
            return;
        }
        self.key = key;
        self.half_bits = half_bits;
        let mask: u64 = (1 << half_bits) - 1;
        let cell =
            |at: u64| (u64::from(key.bits(at >> half_bits << 32 | at & mask)[0]) & mask) as u16;
        self.tables.clear();
        self.tables.extend((0..(Shuffle::ROUNDS as u64) << half_bits).map(cell));
    }

    fn permute(&self, position: u32) -> u32 {
        let mut left: u32 = position >> self.half_bits;
        let mut right: u32 = position & ((1 << self.half_bits) - 1);
        for round in 0..Shuffle::ROUNDS {
            left ^= u32::from(self.tables[round << self.half_bits | right as usize]);
            std::mem::swap(&mut left, &mut right);
        }
        left << self.half_bits | right
    }

    /// Permutes each of `positions` until it is below `len`.
    fn walk(&self, positions: &mut [u32], len: usize) {
        let mut outside: [usize; TOGETHER] = std::array::from_fn(|at| at);
        let mut count: usize = positions.len();
        while count > 0 {
            // No branch depends on a position, since none could be foreseen.
            for number in 0..std::mem::take(&mut count) {
                let at: usize = outside[number];
                positions[at] = self.permute(positions[at]);
                outside[count] = at;
                count += usize::from(positions[at] as usize >= len);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use sumout_ir::{Graph, Role, Ty};

    use super::*;

    #[test]
    fn tables_give_the_rows_of_the_network() {
        let (indices, _) = Graph::default().add_input("rows", &[], Ty::Index, Role::Data);
        let mut rounds = Rounds::default();
        let cases =
            [(1, 3, 0), (5, 5, 0), (7, 30, 6), (300, 100, 250), (70_000, 200, 9), (1 << 31, 70, 5)];
        for ((len, size, start), epoch) in cases.into_iter().flat_map(|own| [(own, 4), (own, 5)]) {
            let shuffle =
                Shuffle { indices, firsts: indices, len, size, epoch, start, seed: 3, stream: 9 };
            let mut rows = Vec::new();
            shuffle.for_each_row(&mut rounds, |row| rows.push(row));
            assert_eq!(rows, Vec::from_iter((0..size).map(|place| shuffle.row(place))));
            rows.sort_unstable();
            assert!(shuffle.may_repeat() || rows.windows(2).all(|pair| pair[0] != pair[1]));
        }
    }
}
