//! The traces that are in progress on any thread, so that one can hear of a mistake that is made
//! with its handles on another.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Error;

/// Each trace in progress, with the mistake that another thread has made in it.
type Mistakes = BTreeMap<u64, Option<Error>>;

fn mistakes() -> MutexGuard<'static, Mistakes> {
    static MISTAKES: Mutex<Mistakes> = Mutex::new(BTreeMap::new());
    MISTAKES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A trace's place among those in progress, which it gives up when this is dropped.
pub(crate) struct LiveTrace(u64);

impl LiveTrace {
    pub fn begin() -> Self {
        static TRACES: AtomicU64 = AtomicU64::new(1);
        let id = TRACES.fetch_add(1, Ordering::Relaxed);
        mistakes().insert(id, None);
        Self(id)
    }

    /// A number that no other trace has, and that is not 0.
    pub fn id(&self) -> u64 {
        self.0
    }

    /// Tells trace `id` of a mistake, if it is in progress. It keeps the first that names a site,
    /// or else the first.
    pub fn report(id: u64, mistake: Error) {
        let mut mistakes = mistakes();
        let Some(kept) = mistakes.get_mut(&id) else { return };
        let says_more = |kept: &Error| kept.site().is_none() && mistake.site().is_some();
        if kept.as_ref().is_none_or(says_more) {
            *kept = Some(mistake);
        }
    }

    pub fn mistake_elsewhere(&self) -> Option<Error> {
        mistakes().get_mut(&self.0)?.take()
    }
}

impl Drop for LiveTrace {
    fn drop(&mut self) {
        mistakes().remove(&self.0);
    }
}
