//! The processes of a job, which sum numbers together and share their errors.
//!
//! They meet in *rounds*. A round is one all-reduce, as long as the one before unless that has
//! announced another length. So a rank that has failed or is leaving can join whichever round the
//! others are in, and none waits for ever.
//!
//! ```text
//! rank 0   [0, 0, tag | loss, gradient]
//! rank 1   [1, 0, 0   | 0,    0       ]    it has failed
//! total    [1, ..                     ]    all then gather their reports, and choose one error
//! ```

mod report;
mod rounds;
#[cfg(test)]
mod tests;

use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use self::rounds::{Call, Rounds};
use crate::Result;

/// What carries numbers between the ranks.
pub trait Transport: Debug + Send + RefUnwindSafe {
    /// Sets `totals` to the sums of every rank's `own`, with the same bits on all.
    fn sum(&self, own: &[f64], totals: &mut [f64]);

    /// Every rank's `own`.
    fn gather(&self, own: &[u8]) -> Vec<Vec<u8>>;
}

/// Where a process stands in its job.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    /// Its number.
    pub rank: usize,
    /// How many others there are,
    pub others: usize,
    /// and whether any is on its machine.
    pub has_neighbours: bool,
}

/// A process's handle on its job. The default is alone, and all its calls return at once.
///
/// All ranks must make the same calls. After a failure those do nothing and give NaN, until
/// [`Ranks::settle`] has returned the error.
#[derive(Clone, Debug, Default)]
pub struct Ranks {
    place: Place,
    rounds: Option<Arc<Mutex<Rounds>>>,
}

impl PartialEq for Ranks {
    fn eq(&self, other: &Self) -> bool {
        self.place == other.place
    }
}

impl Ranks {
    /// Once its last clone is dropped, it waits for the others to leave too.
    pub fn new(place: Place, transport: Box<dyn Transport>) -> Self {
        let rounds = Rounds::new(place.others + 1, transport);
        Self { place, rounds: Some(Arc::new(Mutex::new(rounds))) }
    }

    fn rounds(&self) -> Option<MutexGuard<'_, Rounds>> {
        Some(self.rounds.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Where it stands.
    pub fn place(&self) -> Place {
        self.place
    }

    /// Whether it belongs to no job.
    pub fn is_alone(&self) -> bool {
        self.rounds.is_none()
    }

    /// Whether it is rank 0.
    pub fn is_first(&self) -> bool {
        self.place.rank == 0
    }

    /// Replaces `numbers` by their sums over the ranks. `purpose` follows "is" in an error.
    pub fn sum(&self, purpose: &'static str, numbers: &mut [f64]) {
        self.sum_if_alike(purpose, 0, numbers);
    }

    /// The same, but it fails unless all have this `checksum` of their global parameters.
    pub fn sum_if_alike(&self, purpose: &'static str, checksum: u32, numbers: &mut [f64]) {
        if let Some(mut rounds) = self.rounds() {
            rounds.sum(Call { purpose, len: numbers.len(), checksum }, numbers);
        }
    }

    /// The sum of one number.
    pub fn total(&self, purpose: &'static str, own: f64) -> f64 {
        let mut numbers: [f64; 1] = [own];
        self.sum(purpose, &mut numbers);
        numbers[0]
    }

    /// Whether any rank has this `flag`, or has failed.
    pub fn any(&self, purpose: &'static str, flag: bool) -> bool {
        self.total(purpose, flag.into()) != 0.0
    }

    /// Every rank's `own`.
    pub fn gather(&self, purpose: &'static str, own: Value) -> Result<Vec<Value>> {
        self.sum(purpose, &mut []);
        self.check()?;
        Ok(match self.rounds() {
            Some(rounds) => rounds.gather(&own),
            None => vec![own],
        })
    }

    /// Refuses to go on after a failure.
    pub fn check(&self) -> Result<()> {
        self.rounds().and_then(|rounds| rounds.failure.clone()).map_or(Ok(()), Err)
    }

    /// Ends a call that all ranks make. An error becomes the same on all, at the latest in their
    /// next call. Success costs nothing.
    pub fn settle<T>(&self, outcome: Result<T>) -> Result<T> {
        let Some(mut rounds) = self.rounds() else { return outcome };
        if let Err(error) = &outcome
            && !error.is_shared()
        {
            rounds.fail(error);
        }
        rounds.failure.take().map_or(outcome, Err)
    }

    /// Like [`Ranks::settle`], but none succeeds unless all do.
    pub fn agree<T>(&self, purpose: &'static str, outcome: Result<T>) -> Result<T> {
        if outcome.is_ok() {
            self.sum(purpose, &mut []);
        }
        self.settle(outcome)
    }
}
