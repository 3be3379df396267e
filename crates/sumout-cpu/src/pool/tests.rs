use std::panic::panic_any;

use super::*;

fn pool(threads: usize) -> Pool {
    let mut pool = Pool::default();
    pool.resize(threads);
    assert_eq!(pool.threads(), threads);
    pool
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        thread::sleep(SPIN_TIME);
    }
}

/// Runs one chunk on each of `threads` threads at the same time, and returns the panic if any.
fn on_each_thread(pool: &mut Pool, threads: usize, job: Job) -> thread::Result<()> {
    let arrived = AtomicUsize::new(0);
    catch_unwind(AssertUnwindSafe(|| {
        pool.run(threads, threads, &|thread, chunk| {
            arrived.fetch_add(1, SeqCst);
            wait_until("each thread has a chunk", || arrived.load(SeqCst) == threads);
            job(thread, chunk);
        })
    }))
}

fn assert_all_threads_work(pool: &mut Pool) {
    let threads = pool.threads();
    let seen = AtomicUsize::new(0);
    let job = |thread: usize, _| {
        seen.fetch_or(1 << thread, Relaxed);
    };
    on_each_thread(pool, threads, &job).unwrap();
    assert_eq!(seen.into_inner(), (1 << threads) - 1);
}

#[test]
fn every_chunk_runs_once_whether_workers_spin_or_sleep() {
    let mut pool = pool(4);
    for round in 0..2000 {
        let runs: Vec<AtomicUsize> = (0..round % 65).map(|_| AtomicUsize::new(0)).collect();
        pool.run(4, runs.len(), &|_, chunk| {
            runs[chunk].fetch_add(1, Relaxed);
        });
        assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
        if round % 200 == 0 {
            thread::sleep(2 * SPIN_TIME);
        }
    }
}

#[test]
fn a_job_keeps_to_its_own_threads_in_a_larger_pool() {
    let mut pool = pool(4);
    for round in 0..20_000 {
        let threads = [4, 2, 3, 1][round % 4];
        let runs = AtomicUsize::new(0);
        pool.run(threads, MOST_CHUNKS, &|thread, _| {
            assert!(thread < threads);
            runs.fetch_add(1, Relaxed);
        });
        assert_eq!(runs.into_inner(), MOST_CHUNKS);
    }
}

#[test]
fn a_chunk_that_a_late_thread_claims_goes_back() {
    let mut pool = pool(2);
    let shared = pool.shared.clone();
    let runs = AtomicUsize::new(0);
    pool.run(2, MOST_CHUNKS, &|thread, _| {
        assert!(thread < 2);
        // As thread 5 would, had it seen the job before this one and then been delayed.
        shared.run_chunks(5);
        runs.fetch_add(1, Relaxed);
    });
    assert_eq!(runs.into_inner(), MOST_CHUNKS);
}

#[test]
fn a_panic_reaches_the_caller_only_after_every_thread_has_left_the_job() {
    let mut pool = pool(3);
    // A bit for each thread that panics: the caller, a worker, both workers, and so on.
    for panicking in 1..8usize {
        let finished = AtomicUsize::new(0);
        let first = AtomicUsize::new(usize::MAX);
        let outcome = on_each_thread(&mut pool, 3, &|thread, chunk| {
            if panicking >> thread & 1 == 1 {
                first.fetch_min(chunk, Relaxed);
                panic_any(chunk);
            }
            wait_until("a thread panics", || first.load(Relaxed) != usize::MAX);
            thread::sleep(Duration::from_millis(30));
            finished.fetch_add(1, Relaxed);
        });
        assert_eq!(finished.load(Relaxed), 3 - panicking.count_ones() as usize);
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&first.into_inner()));
        assert_all_threads_work(&mut pool);
    }
}

#[test]
fn the_same_panic_arrives_on_any_number_of_threads() {
    for threads in 1..=4 {
        let mut pool = pool(threads);
        let job = |_, chunk: usize| assert!(chunk % 10 != 7, "chunk {chunk}");
        let outcome = catch_unwind(AssertUnwindSafe(|| pool.run(threads, MOST_CHUNKS, &job)));
        assert_eq!(outcome.unwrap_err().downcast_ref::<String>().unwrap(), "chunk 7");
    }
}

#[test]
fn a_payload_that_panics_when_dropped_harms_no_worker() {
    struct PanicsWhenDropped;

    impl Drop for PanicsWhenDropped {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }

    let mut pool = pool(2);
    let outcome = on_each_thread(&mut pool, 2, &|_, chunk| match chunk {
        0 => panic!("first"),
        _ => panic_any(PanicsWhenDropped),
    });
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"dropped"));
    assert_all_threads_work(&mut pool);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn workers_flush_denormals_before_and_after_a_panic() {
    let mut pool = pool(3);
    for _ in 0..2 {
        let flushing = AtomicUsize::new(0);
        let outcome = on_each_thread(&mut pool, 3, &|thread, _| {
            flushing.fetch_or(usize::from(crate::denormals::are_flushed()) << thread, Relaxed);
            panic!("on purpose");
        });
        assert!(outcome.is_err());
        assert_eq!(flushing.into_inner(), 0b110, "the caller sets its own mode");
    }
}

#[test]
fn it_grows_and_shrinks_and_leaves_no_thread_behind() {
    let mut pool = Pool::default();
    let shared = Arc::downgrade(&pool.shared);
    for threads in [1, 3, 5, 2, 4, 1, 3] {
        pool.resize(threads);
        assert_eq!(shared.strong_count(), threads, "each live thread holds one reference");
        assert_all_threads_work(&mut pool);
    }
    drop(pool);
    assert_eq!(shared.strong_count(), 0);
}

#[test]
fn idle_workers_go_to_sleep_and_a_small_job_leaves_most_asleep() {
    let mut pool = pool(5);
    let shared = pool.shared.clone();
    let sleepers = || shared.sleepers.load(SeqCst);
    // Two chunks on all threads, and then many chunks on two threads.
    for (threads, chunks) in [(5, 2), (2, MOST_CHUNKS)] {
        wait_until("all workers sleep", || sleepers() == 4);
        // A worker is counted just before it parks.
        thread::sleep(Duration::from_millis(50));
        let seen = AtomicUsize::new(0);
        let fewest = AtomicUsize::new(4);
        pool.run(threads, chunks, &|thread, _| {
            seen.fetch_or(1 << thread, SeqCst);
            let start = Instant::now();
            while seen.load(SeqCst).count_ones() < 2 || start.elapsed() < SPIN_TIME {
                assert!(start.elapsed() < Duration::from_secs(60), "no worker woke");
                fewest.fetch_min(sleepers(), Relaxed);
            }
            fewest.fetch_min(sleepers(), Relaxed);
        });
        assert_eq!(seen.into_inner(), 0b11);
        assert_eq!(fewest.into_inner(), 3);
    }
    assert_all_threads_work(&mut pool);
    wait_until("all workers sleep again", || sleepers() == 4);
}
