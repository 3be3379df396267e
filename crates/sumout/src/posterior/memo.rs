//! The marginals that were computed last. One pass gives those of all the sites in a sum, so asking
//! for each of them in turn takes time in proportion to their number, and not to its square.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::array::Array;

/// What an answer depends on.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    /// That of the runtime.
    pub revision: u64,
    pub draws: usize,
}

#[derive(Default)]
struct Contents {
    stamp: Stamp,
    marginals: FxHashMap<String, Array>,
}

/// A fit shares it with each of its posteriors.
#[derive(Clone, Default)]
pub struct Memo(Arc<Mutex<Contents>>);

impl Memo {
    /// The most numbers that it holds.
    pub const CAPACITY: usize = 1 << 14;

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, stamp: Stamp, site: &str) -> Option<Array> {
        let contents = self.contents();
        contents.marginals.get(site).filter(|_| contents.stamp == stamp).cloned()
    }

    pub fn set(&self, stamp: Stamp, marginals: FxHashMap<String, Array>) {
        *self.contents() = Contents { stamp, marginals };
    }
}
