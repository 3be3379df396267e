//! An allocator that counts. A test binary installs it with `#[global_allocator]`; the counts cover
//! the whole process, so its tests take turns through [`exclusive`].

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

static LIVE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Where [`history`] collects, with all its room allocated beforehand.
    static HISTORY: Cell<Option<ManuallyDrop<Vec<isize>>>> = const { Cell::new(None) };
    static OWN: Cell<Usage> = const { Cell::new(Usage { allocations: 0, live: 0, peak: 0 }) };
}

/// What one thread has done to the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// How often it has allocated.
    pub allocations: usize,
    /// The bytes that it has allocated, less those that it has freed.
    pub live: isize,
    /// The most that `live` has been since [`reset_peak`].
    pub peak: isize,
}

/// The system's allocator, counted.
pub struct Counting;

fn record(bytes: isize) {
    LIVE.fetch_add(bytes as usize, Relaxed);
    let Usage { allocations, live, peak } = OWN.get();
    OWN.set(Usage {
        allocations: allocations + usize::from(bytes > 0),
        live: live + bytes,
        peak: peak.max(live + bytes),
    });
    if let Some(mut history) = HISTORY.take() {
        if history.len() < history.capacity() {
            history.push(live + bytes);
        }
        HISTORY.set(Some(history));
    }
}

// SAFETY: every request goes to the system's allocator unchanged, and counting never allocates.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let start = unsafe { System.alloc(layout) };
        if !start.is_null() {
            record(layout.size() as isize);
        }
        start
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        record(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

/// The calling thread's counts.
pub fn this_thread() -> Usage {
    OWN.get()
}

/// Starts the calling thread's peak afresh.
pub fn reset_peak() {
    OWN.set(Usage { peak: OWN.get().live, ..OWN.get() });
}

/// The bytes that all threads together hold.
pub fn live_bytes() -> usize {
    LIVE.load(Relaxed)
}

/// Keeps other tests that call this waiting.
pub fn exclusive() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The calling thread's live bytes after each allocation and release during `action`.
pub fn history(action: impl FnOnce()) -> Vec<isize> {
    const ROOM: usize = 1 << 20;
    HISTORY.set(Some(ManuallyDrop::new(Vec::with_capacity(ROOM))));
    action();
    let history = ManuallyDrop::into_inner(HISTORY.take().expect("it was set above"));
    assert!(history.len() < ROOM, "the history is complete");
    history
}
