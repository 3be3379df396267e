//! Threads for compilers. They last as long as the process, since wgpu and the system's allocator
//! each keep something for every thread that they have seen.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use rayon::iter::{ParallelBridge, ParallelIterator};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::driver::Outcome;

/// Compilers recurse deeply on long kernels.
const STACK_BYTES: usize = 64 << 20;

static POOL: LazyLock<Outcome<ThreadPool>> = LazyLock::new(|| {
    ThreadPoolBuilder::new().stack_size(STACK_BYTES).build().map_err(|cause| cause.to_string())
});

/// What `work` makes of each of `jobs`, in any order. They start in their own.
pub fn on_all_cores<Job: Send, Done: Send>(
    jobs: Vec<Job>,
    work: impl Fn(Job) -> Outcome<Done> + Sync,
) -> Outcome<Vec<Done>> {
    let pool: &ThreadPool = POOL.as_ref().map_err(String::clone)?;
    let all = || pool.install(|| jobs.into_iter().par_bridge().map(&work).collect());
    catch_unwind(AssertUnwindSafe(all)).unwrap_or_else(|_| Err("its compiler has panicked".into()))
}
