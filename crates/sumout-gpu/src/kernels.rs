//! The kernels that a card has compiled, which all its executors share.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use sumout_ssa::Program;

use crate::driver::Outcome;
use crate::parallel::on_all_cores;
use crate::source::{Fingerprint, Kernel, keep_sources};

/// Kernels that no plan uses stay, for the next fit of their model, up to this many.
const MOST_IDLE: usize = 128;

pub struct Kernels<T>(Mutex<Known<T>>);

struct Known<T> {
    /// Each with the number of the last request for it.
    compiled: FxHashMap<Fingerprint, (Arc<T>, u64)>,
    requests: u64,
}

impl<T> Known<T> {
    fn forget_oldest(&mut self) {
        let idle = self.compiled.iter().filter(|(_, (own, _))| Arc::strong_count(own) == 1);
        let mut idle: Vec<(u64, Fingerprint)> = idle.map(|(&key, own)| (own.1, key)).collect();
        idle.sort_unstable();
        for (_, key) in idle.iter().rev().skip(MOST_IDLE) {
            self.compiled.remove(key);
        }
    }
}

impl<T> Default for Kernels<T> {
    fn default() -> Self {
        Self(Mutex::new(Known { compiled: FxHashMap::default(), requests: 0 }))
    }
}

impl<T: Send> Kernels<T> {
    fn known(&self) -> MutexGuard<'_, Known<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The kernel of each program. Only those that are not known go to `compile`.
    pub fn get(
        &self,
        programs: Vec<Program>,
        compile: impl Fn(&Kernel) -> Outcome<T> + Sync,
    ) -> Outcome<Vec<Arc<T>>> {
        keep_sources(&programs)?;
        let kernels: Vec<Kernel> = programs.into_iter().map(Kernel::new).collect();
        let mut found: FxHashMap<Fingerprint, Arc<T>> = FxHashMap::default();
        let mut missing: BTreeMap<Fingerprint, &Kernel> = BTreeMap::new();
        for kernel in &kernels {
            match self.known().compiled.get(&kernel.fingerprint) {
                Some((own, _)) => drop(found.insert(kernel.fingerprint, own.clone())),
                None => drop(missing.insert(kernel.fingerprint, kernel)),
            }
        }
        let mut missing: Vec<&Kernel> = missing.into_values().collect();
        missing.sort_by_key(|kernel| Reverse(kernel.program.values.len()));
        let compiled = on_all_cores(missing, |kernel| Ok((kernel.fingerprint, compile(kernel)?)))?;
        found.extend(compiled.into_iter().map(|(key, own)| (key, Arc::new(own))));

        let mut known: MutexGuard<Known<T>> = self.known();
        known.requests += 1;
        let request: u64 = known.requests;
        known.compiled.extend(found.iter().map(|(&key, own)| (key, (own.clone(), request))));
        known.forget_oldest();
        Ok(kernels.iter().map(|kernel| found[&kernel.fingerprint].clone()).collect())
    }
}
