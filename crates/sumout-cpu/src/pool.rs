//! An executor's threads, which share the chunks of one job at a time.
//!
//! A step may take less time than waking a thread does, so workers spin between jobs and sleep only
//! when none has come for a while. The caller takes chunks too, so a worker that the system has not
//! scheduled delays nobody.
//!
//! A job borrows from the caller's stack. So [`Pool::run`] neither returns nor unwinds until every
//! chunk has finished: a panic is caught on the thread where it happens, and resumed afterwards.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use sumout_plan::MOST_CHUNKS;

use crate::clock::{Division, Job, Tally};
use crate::denormals::Flushed;

// A job has at most one chunk for each bit of `Shared::unclaimed`.
const _: () = assert!(MOST_CHUNKS == u64::BITS as usize);

/// How long a worker waits for another job before it sleeps.
const SPIN_TIME: Duration = Duration::from_micros(300);
/// How often a waiting thread polls before it offers its core to others.
const SPINS: usize = 200;

/// Part number `part` of `len` things in `parts`.
pub fn share(len: usize, parts: usize, part: usize) -> Range<usize> {
    part * len / parts..(part + 1) * len / parts
}

struct Panic {
    chunk: usize,
    payload: Box<dyn Any + Send>,
}

/// What the caller and the workers share. All but `panics` lies in one cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Shared {
    /// A bit for each chunk that nobody has claimed.
    unclaimed: AtomicU64,
    unfinished: AtomicUsize,
    job: AtomicPtr<()>,
    /// Only threads with a lower number than this may run the job.
    job_threads: AtomicUsize,
    /// The chunks for each thread, which tells a thread where to start looking: it then gets the
    /// same chunks at each step, and finds their data in its own cache.
    share: AtomicUsize,
    sleepers: AtomicUsize,
    /// A worker exits once its number is not below this.
    pool_threads: AtomicUsize,
    has_panicked: AtomicBool,
    panics: Mutex<Vec<Panic>>,
}

impl Shared {
    fn panics(&self) -> MutexGuard<'_, Vec<Panic>> {
        self.panics.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs chunks until none is unclaimed. It never unwinds.
    fn run_chunks(&self, thread: usize) {
        let mut unclaimed = self.unclaimed.load(Relaxed);
        while unclaimed != 0 {
            let first_choice = (thread * self.share.load(Relaxed) % MOST_CHUNKS) as u32;
            let distance = unclaimed.rotate_right(first_choice).trailing_zeros();
            let chunk = (first_choice + distance) as usize % MOST_CHUNKS;
            let bit = 1 << chunk;
            let before = self.unclaimed.fetch_and(!bit, Acquire);
            unclaimed = before & !bit;
            if before & bit == 0 {
                continue;
            }
            // The job may have changed since this thread saw work, but cannot now that it holds a
            // chunk. If the new job is for fewer threads, the chunk goes back.
            if thread >= self.job_threads.load(Relaxed) {
                self.unclaimed.fetch_or(bit, Release);
                return;
            }
            // SAFETY: `Pool::run` stored the job before it offered this chunk, and neither returns
            // nor unwinds until the chunk is counted as finished, below.
            let job = unsafe { *self.job.load(Relaxed).cast::<Job>() };
            // The caller resumes the panic, so nothing goes on as if the chunk had succeeded.
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| job(thread, chunk))) {
                self.panics().push(Panic { chunk, payload });
                self.has_panicked.store(true, Relaxed);
            }
            self.unfinished.fetch_sub(1, Release);
        }
    }

    fn has_chunks_for(&self, thread: usize) -> bool {
        self.unclaimed.load(SeqCst) != 0 && thread < self.job_threads.load(Relaxed)
    }

    fn must_exit(&self, thread: usize) -> bool {
        thread >= self.pool_threads.load(SeqCst)
    }

    /// A worker's whole life.
    fn work(&self, thread: usize) {
        while !self.must_exit(thread) {
            if self.has_chunks_for(thread) {
                let _flushed = Flushed::new();
                self.run_chunks(thread);
            }
            self.wait_for_work(thread);
        }
    }

    /// Spins, and then sleeps. It may return with nothing to do.
    fn wait_for_work(&self, thread: usize) {
        let is_needed = || self.has_chunks_for(thread) || self.must_exit(thread);
        let idle_since = Instant::now();
        while !spin_until(is_needed) {
            thread::yield_now();
            if idle_since.elapsed() > SPIN_TIME {
                // Counted before the last look, so that a later job sees a sleeper to wake.
                self.sleepers.fetch_add(1, SeqCst);
                if !is_needed() {
                    thread::park();
                }
                self.sleepers.fetch_sub(1, SeqCst);
                return;
            }
        }
    }

    /// Resumes the panic that one thread alone would have met first, and drops the others.
    #[cold]
    fn resume_panic(&self) -> ! {
        self.has_panicked.store(false, Relaxed);
        let panics = std::mem::take(&mut *self.panics());
        let first = panics.into_iter().min_by_key(|panic| panic.chunk);
        resume_unwind(first.expect("a chunk panicked").payload)
    }
}

/// Returns whether `condition` came true within a few microseconds.
fn spin_until(condition: impl Fn() -> bool) -> bool {
    for _ in 0..SPINS {
        std::hint::spin_loop();
        if condition() {
            return true;
        }
    }
    false
}

/// It starts with no workers.
#[derive(Default)]
pub struct Pool {
    shared: Arc<Shared>,
    /// Thread 1 and those after it.
    workers: Vec<JoinHandle<()>>,
    /// While this is set, it times its jobs.
    pub tally: Option<Tally>,
}

impl Pool {
    /// Starts or stops workers until there are `threads`, the caller included. If the system
    /// refuses a thread, the others do its part.
    pub fn resize(&mut self, threads: usize) {
        self.shared.pool_threads.store(threads, SeqCst);
        let kept = self.workers.len().min(threads.saturating_sub(1));
        for worker in self.workers.drain(kept..) {
            worker.thread().unpark();
            worker.join().expect("workers catch their jobs' panics");
        }
        for thread in self.threads()..threads {
            let shared = self.shared.clone();
            let builder = thread::Builder::new().name("sumout".into());
            let Ok(worker) = builder.spawn(move || shared.work(thread)) else { return };
            self.workers.push(worker);
        }
    }

    /// How many there are, the caller included.
    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Runs `job` once for each of at most [`MOST_CHUNKS`], on threads numbered below `threads`.
    ///
    /// # Panics
    /// With the payload of the first chunk that panicked, once no thread is left in `job`. The pool
    /// stays usable.
    pub fn run(&mut self, threads: usize, chunks: usize, job: Job) {
        self.run_divided(threads, Division::fixed(chunks), job);
    }

    /// The same for a job that would have more chunks if there were more threads.
    pub fn run_divided(&mut self, threads: usize, division: Division, job: Job) {
        let Some(mut tally) = self.tally.take() else {
            return self.run_chunks(threads, division.made, job);
        };
        tally.time(division, job, |timed| self.run_chunks(threads, division.made, timed));
        self.tally = Some(tally);
    }

    fn run_chunks(&mut self, threads: usize, chunks: usize, job: Job) {
        let threads = threads.min(self.threads());
        if chunks < 2 || threads < 2 {
            for chunk in 0..chunks {
                job(0, chunk);
            }
            return;
        }
        assert!(chunks <= MOST_CHUNKS, "a bit for each chunk");
        let shared = &*self.shared;
        shared.job.store((&raw const job).cast_mut().cast(), Relaxed);
        shared.job_threads.store(threads, Relaxed);
        shared.share.store(chunks.div_ceil(threads), Relaxed);
        shared.unfinished.store(chunks, Relaxed);
        // From this store to the end of the loop below, nothing may unwind.
        shared.unclaimed.store(u64::MAX >> (MOST_CHUNKS - chunks), SeqCst);
        if shared.sleepers.load(SeqCst) > 0 {
            for worker in self.workers.iter().take(chunks.min(threads) - 1) {
                worker.thread().unpark();
            }
        }
        // It looks for chunks more than once because a worker may give one back.
        loop {
            shared.run_chunks(0);
            if spin_until(|| shared.unfinished.load(Acquire) == 0) {
                break;
            }
            thread::yield_now();
        }
        if shared.has_panicked.load(Relaxed) {
            shared.resume_panic();
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.resize(1);
    }
}

#[cfg(test)]
mod tests;
