//! The ranks that `mpirun` has started. Without the feature `mpi`, there is only this process.

#![allow(dead_code)]

use std::fmt::Display;
use std::ops::Range;
use std::process::ExitCode;

use sumout::prelude::*;

#[cfg(feature = "mpi")]
pub struct Job(sumout::Cluster);

#[cfg(feature = "mpi")]
impl Job {
    fn join() -> sumout::Result<Self> {
        sumout::Cluster::join().map(Self)
    }

    pub fn is_first(&self) -> bool {
        self.0.rank() == 0
    }

    pub fn share(&self, rows: usize) -> Range<usize> {
        self.0.share(rows)
    }

    pub fn shard<'a>(&self, plate: &str, data: Data<'a>) -> Data<'a> {
        self.0.shard(plate, data)
    }

    pub fn sum(&self, numbers: &mut [f64]) -> sumout::Result<()> {
        self.0.sum(numbers)
    }

    /// The ranks of one machine each take a card, counting from the one that is `named`.
    pub fn device(&self, named: Device) -> Device {
        match named {
            Device::Cuda(first) => Device::Cuda(first + self.0.rank_on_machine()),
            Device::BurnCuda(first) => Device::BurnCuda(first + self.0.rank_on_machine()),
            other => other,
        }
    }
}

#[cfg(not(feature = "mpi"))]
pub struct Job;

#[cfg(not(feature = "mpi"))]
impl Job {
    fn join() -> sumout::Result<Self> {
        Ok(Self)
    }

    pub fn is_first(&self) -> bool {
        true
    }

    pub fn share(&self, rows: usize) -> Range<usize> {
        0..rows
    }

    pub fn shard<'a>(&self, _: &str, data: Data<'a>) -> Data<'a> {
        data
    }

    pub fn sum(&self, _: &mut [f64]) -> sumout::Result<()> {
        Ok(())
    }

    pub fn device(&self, named: Device) -> Device {
        named
    }
}

impl Job {
    /// Runs `work` on every rank. All get the same error, so only the first prints it.
    pub fn run<E: Display>(work: impl FnOnce(&Job) -> Result<(), E>) -> ExitCode {
        let job: Job = Self::join().expect("it is joined only here");
        let Err(error) = work(&job) else { return ExitCode::SUCCESS };
        if job.is_first() {
            eprintln!("error: {error}");
        }
        ExitCode::FAILURE
    }

    /// Prints a line, on the first rank alone.
    pub fn say(&self, line: impl Display) {
        if self.is_first() {
            println!("{line}");
        }
    }
}
