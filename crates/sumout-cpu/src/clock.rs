//! Times a region and its instructions, when a profile is asked for.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use sumout_plan::RegionTime;

/// Takes the thread's number and the chunk's. The caller is thread 0.
pub type Job<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// How many parts some work is cut into.
#[derive(Clone, Copy)]
pub struct Division {
    /// For the threads that there are,
    pub made: usize,
    /// and if there were any number.
    pub most: usize,
}

impl Division {
    /// One that does not depend on the threads.
    pub fn fixed(parts: usize) -> Self {
        Self { made: parts, most: parts }
    }
}

/// The times of some jobs of a pool.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    elapsed: Duration,
    work: Duration,
    longest_path: Duration,
}

impl Tally {
    /// Times the chunks of `job`, which `run` hands to the threads.
    pub fn time(&mut self, division: Division, job: Job, run: impl FnOnce(Job)) {
        let [total, longest] = [0; 2].map(AtomicU64::new);
        let started: Instant = Instant::now();
        run(&|thread, chunk| {
            let started: Instant = Instant::now();
            job(thread, chunk);
            let nanoseconds: u64 = started.elapsed().as_nanos() as u64;
            total.fetch_add(nanoseconds, Relaxed);
            longest.fetch_max(nanoseconds, Relaxed);
        });
        self.elapsed += started.elapsed();
        self.work += Duration::from_nanos(total.into_inner());
        let shortened: f64 = division.made as f64 / division.most.max(division.made).max(1) as f64;
        self.longest_path += Duration::from_nanos(longest.into_inner()).mul_f64(shortened);
    }
}

pub struct Clock {
    runs: u64,
    elapsed: Duration,
    /// See [`RegionTime`].
    work: Duration,
    longest_path: Duration,
    /// For each of the plan's instructions, on all threads together.
    nanoseconds: Vec<AtomicU64>,
}

impl Clock {
    pub fn new(instructions: usize) -> Self {
        let nanoseconds = (0..instructions).map(|_| AtomicU64::new(0)).collect();
        let none = Duration::ZERO;
        Self { runs: 0, elapsed: none, work: none, longest_path: none, nanoseconds }
    }

    /// Adds `runs` that took this `time`, in which a pool ran some `jobs`, on one of `shares`.
    pub fn add_runs(&mut self, runs: usize, time: Duration, jobs: Tally, shares: Division) {
        let alone: Duration = time.saturating_sub(jobs.elapsed);
        let work: Duration = (alone + jobs.work) * shares.made as u32;
        self.runs += runs as u64;
        self.elapsed += time;
        self.work += work;
        self.longest_path += (alone + jobs.longest_path).min(work / shares.most as u32);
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
            work: self.work.as_secs_f64(),
            longest_path: self.longest_path.as_secs_f64(),
        }
    }
}
