//! The rows of a minibatch that is drawn: a stretch of one shuffle after another.

use sumout_ir::InputId;
use sumout_ir::random::Key;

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
