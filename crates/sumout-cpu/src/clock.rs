//! Times regions and their instructions, when a profile is asked for.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sumout_plan::RegionTime;

use crate::program::Step;

pub struct Clock {
    pub runs: u64,
    pub elapsed: Duration,
    /// For each of the plan's instructions.
    nanoseconds: Vec<AtomicU64>,
}

impl Clock {
    pub fn charge(&self, instruction: usize, time: Duration) {
        self.nanoseconds[instruction].fetch_add(time.as_nanos() as u64, Relaxed);
    }
}

/// Appends each region's time, and leaves it a new clock if `keeps_timing`.
pub fn take_times(steps: &mut [Step], keeps_timing: bool, times: &mut Vec<RegionTime>) {
    for step in steps {
        match step {
            Step::Loop(_, body) => take_times(body, keeps_timing, times),
            Step::Region(region) => {
                let new = || {
                    Box::new(Clock {
                        runs: 0,
                        elapsed: Duration::ZERO,
                        nanoseconds: (0..region.planned).map(|_| AtomicU64::new(0)).collect(),
                    })
                };
                let new = keeps_timing.then(new);
                times.push(std::mem::replace(&mut region.clock, new).map_or_else(
                    RegionTime::default,
                    |clock| {
                        RegionTime {
                            runs: clock.runs,
                            seconds: clock.elapsed.as_secs_f64(),
                            instructions: clock
                                .nanoseconds
                                .iter()
                                .map(|time| 1e-9 * time.load(Relaxed) as f64)
                                .collect(),
                        }
                    },
                ));
            }
        }
    }
}
