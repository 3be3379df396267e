//! The numbers that say what each chain does.

use std::ops::RangeInclusive;

use sumout_ir::random::Key;
use sumout_model::{ErrorKind, Result, new_error};

const MOST_CHAINS: usize = 1024;
const MOST_DEPTH: usize = 30;
const MOST_DRAWS: usize = u32::MAX as usize;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub chains: usize,
    pub tune: usize,
    pub draws: usize,
    pub max_depth: usize,
    pub target_accept: f64,
    pub seed: u64,
    /// Whether the mass matrix is low-rank, if the user has said.
    pub low_rank: Option<bool>,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            chains: 4,
            tune: 1000,
            draws: 1000,
            max_depth: 10,
            target_accept: 0.8,
            seed: 0,
            low_rank: None,
        }
    }
}

fn check_count(name: &str, count: usize, range: RangeInclusive<usize>) -> Result<()> {
    if range.contains(&count) {
        return Ok(());
    }
    let message =
        format!("`{name}` is {count}, but must be from {} to {}", range.start(), range.end());
    new_error(ErrorKind::InvalidSetting, message).fail()
}

impl Schedule {
    pub fn check(&self) -> Result<()> {
        check_count("chains", self.chains, 1..=MOST_CHAINS)?;
        check_count("tune", self.tune, 0..=MOST_DRAWS)?;
        check_count("draws", self.draws, 1..=MOST_DRAWS)?;
        check_count("max_depth", self.max_depth, 1..=MOST_DEPTH)?;
        let rate = self.target_accept;
        if rate > 0.0 && rate < 1.0 {
            return Ok(());
        }
        let message = format!("`target_accept` is {rate}, but must be between 0 and 1");
        new_error(ErrorKind::InvalidSetting, message).fail()
    }

    /// The draws that each chain makes, those of tuning included.
    pub fn iterations(&self) -> usize {
        self.tune + self.draws
    }

    /// What every random number of chain number `chain` follows from.
    pub fn seed_of(&self, chain: usize) -> u64 {
        let [low, high] = Key::new(self.seed, chain as u64).bits(0);
        u64::from(high) << 32 | u64::from(low)
    }
}
