//! Times a region and its instructions, when a profile is asked for.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sumout_plan::RegionTime;

pub struct Clock {
    runs: u64,
    elapsed: Duration,
    /// For each of the plan's instructions, on all threads together.
    nanoseconds: Vec<AtomicU64>,
}

impl Clock {
    pub fn new(instructions: usize) -> Self {
        let nanoseconds = (0..instructions).map(|_| AtomicU64::new(0)).collect();
        Self { runs: 0, elapsed: Duration::ZERO, nanoseconds }
    }

    pub fn add_runs(&mut self, runs: usize, time: Duration) {
        self.runs += runs as u64;
        self.elapsed += time;
    }

    pub fn charge(&self, instruction: usize, time: Duration) {
        self.nanoseconds[instruction].fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// Generated code interleaves its instructions, so they share its time by their costs.
    pub fn share(&self, costs: impl Iterator<Item = (usize, usize)> + Clone, time: Duration) {
        let all: f64 = costs.clone().map(|(_, cost)| cost as f64).sum();
        for (instruction, cost) in costs {
            self.charge(instruction, time.mul_f64(cost as f64 / all.max(1.0)));
        }
    }

    pub fn time(&self) -> RegionTime {
        let seconds = |time: &AtomicU64| 1e-9 * time.load(Relaxed) as f64;
        RegionTime {
            runs: self.runs,
            seconds: self.elapsed.as_secs_f64(),
            instructions: self.nanoseconds.iter().map(seconds).collect(),
        }
    }
}
