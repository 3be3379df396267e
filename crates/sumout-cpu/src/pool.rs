//! Workers that join a region within a microsecond. They spin between the regions of a running fit
//! and sleep once it rests. The caller takes chunks too, so a worker that the system has not
//! scheduled delays nobody.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::denormals::Flushed;

/// How long a worker waits for more before it sleeps.
const PATIENCE: Duration = Duration::from_micros(300);
/// How often a waiting thread looks before it offers its core to others.
const SPINS: usize = 200;

/// Takes the thread's number and the chunk's.
type Job<'a> = &'a (dyn Fn(usize, usize) + Sync);

#[derive(Default)]
struct Shared {
    /// A bit for each chunk that nobody has claimed.
    unclaimed: AtomicU64,
    unfinished: AtomicUsize,
    job: AtomicPtr<()>,
    /// The chunks for each thread, which tells a thread where to start looking: it then gets the
    /// same chunks at each step, and finds their data in its own cache.
    share: AtomicUsize,
    sleepers: AtomicUsize,
    closing: AtomicBool,
}

impl Shared {
    /// Runs chunks until none is unclaimed.
    fn help(&self, thread: usize) {
        let mut unclaimed = self.unclaimed.load(Relaxed);
        while unclaimed != 0 {
            let home = (thread * self.share.load(Relaxed) % 64) as u32;
            let chunk = (unclaimed.rotate_right(home).trailing_zeros() + home) % 64;
            let before = self.unclaimed.fetch_and(!(1 << chunk), Acquire);
            unclaimed = before & !(1 << chunk);
            if before != unclaimed {
                // SAFETY: `Pool::run` stored the job before it offered this chunk, and keeps it alive
                // until the chunk is counted as finished.
                let job = unsafe { *self.job.load(Relaxed).cast::<Job>() };
                job(thread, chunk as usize);
                self.unfinished.fetch_sub(1, Release);
            }
        }
    }

    fn work(&self, thread: usize) {
        let _flushed = Flushed::new();
        let has_work = || self.unclaimed.load(SeqCst) != 0 || self.closing.load(SeqCst);
        while !self.closing.load(Relaxed) {
            self.help(thread);
            let idle_since = Instant::now();
            while !spin_until(has_work) {
                thread::yield_now();
                if idle_since.elapsed() > PATIENCE {
                    self.sleepers.fetch_add(1, SeqCst);
                    if !has_work() {
                        thread::park();
                    }
                    self.sleepers.fetch_sub(1, SeqCst);
                    break;
                }
            }
        }
    }
}

/// Returns whether `condition` came true within a few microseconds.
fn spin_until(condition: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| {
        std::hint::spin_loop();
        condition()
    })
}

pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    /// `threads` includes the caller. If the system refuses a thread, the others do its part.
    pub fn new(threads: usize) -> Self {
        let shared = Arc::<Shared>::default();
        let spawn = |thread: usize| {
            let shared = shared.clone();
            thread::Builder::new().name("sumout".into()).spawn(move || shared.work(thread)).ok()
        };
        Self { workers: (1..threads).map_while(spawn).collect(), shared }
    }

    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Runs `job`, which must not panic, once for each of at most 64 chunks.
    pub fn run(&mut self, chunks: usize, job: Job) {
        let threads = self.threads();
        if chunks < 2 || threads < 2 {
            return (0..chunks).for_each(|chunk| job(0, chunk));
        }
        let shared = &*self.shared;
        shared.job.store((&raw const job).cast_mut().cast(), Relaxed);
        shared.share.store(chunks.div_ceil(threads), Relaxed);
        shared.unfinished.store(chunks, Relaxed);
        shared
            .unclaimed
            .store(u64::MAX >> 64usize.checked_sub(chunks).expect("a bit for each chunk"), SeqCst);
        if shared.sleepers.load(SeqCst) > 0 {
            self.workers.iter().take(chunks - 1).for_each(|worker| worker.thread().unpark());
        }
        shared.help(0);
        while !spin_until(|| shared.unfinished.load(Acquire) == 0) {
            thread::yield_now();
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.closing.store(true, SeqCst);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            worker.join().expect("workers do not panic");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chunk_runs_once_whether_workers_spin_or_sleep() {
        let mut pool = Pool::new(4);
        for round in 0..2000 {
            let runs: Vec<AtomicUsize> = (0..round % 65).map(|_| AtomicUsize::new(0)).collect();
            pool.run(runs.len(), &|_, chunk| {
                runs[chunk].fetch_add(1, Relaxed);
            });
            assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
            if round % 200 == 0 {
                thread::sleep(2 * PATIENCE);
            }
        }
    }
}
