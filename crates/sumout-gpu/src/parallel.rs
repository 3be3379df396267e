//! Threads for compilers.

use std::num::NonZero;
use std::sync::{Mutex, PoisonError};
use std::thread;

use crate::driver::Outcome;

/// Compilers recurse deeply on long kernels.
const COMPILER_STACK_BYTES: usize = 64 << 20;

/// What `work` makes of each of `jobs`, in any order. The last job starts first.
pub fn on_all_cores<Job: Send, Done: Send>(
    jobs: Vec<Job>,
    work: impl Fn(Job) -> Outcome<Done> + Sync,
) -> Outcome<Vec<Done>> {
    let threads: usize = thread::available_parallelism().map_or(1, NonZero::get).min(jobs.len());
    let waiting: Mutex<Vec<Job>> = Mutex::new(jobs);
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).pop();
    let share = || std::iter::from_fn(next).map(&work).collect::<Outcome<Vec<Done>>>();
    thread::scope(|scope| {
        let spawn = |_| {
            let builder: thread::Builder = thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
            builder.spawn_scoped(scope, share).map_err(|cause| cause.to_string())
        };
        let workers: Vec<_> = (0..threads).map(spawn).collect::<Outcome<_>>()?;
        // Each is joined, since the scope would pass on the panic of one that is not.
        let shares: Vec<_> = workers.into_iter().map(|worker| worker.join()).collect();
        let mut all: Vec<Done> = Vec::new();
        for share in shares {
            all.extend(share.map_err(|_| "its compiler has panicked")??);
        }
        Ok(all)
    })
}
