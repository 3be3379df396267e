//! How much work a fit may spend. It is counted in numbers computed and never in seconds, so that
//! the result is the same on every machine.

use sumout_ir::{DimId, Sizes};
use sumout_model::Ranks;
use sumout_model::record::Record;
use sumout_objective::WholeLoss;
use sumout_runtime::Runtime;

/// The numbers that anyone will wait for: some seconds' worth.
const CHEAP: f64 = 1e10;
/// What it costs to run any plan at all.
const OVERHEAD: f64 = 2e3;
/// About as many steps as a fit by steps alone would take.
const USUAL_STEPS: f64 = 10_000.0;
/// The draws that are computed side by side have at most this many numbers in all.
const SIDE_BY_SIDE: f64 = 2e5;
const MOST_PAIRS_AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
pub(in crate::fit) struct Effort {
    /// That of the loss on all the rows, or on one batch of a stream.
    cost: f64,
    /// How many steps cost as much.
    steps_in_an_evaluation: f64,
    /// How many steps it takes to see all the rows.
    pub steps_in_a_pass: f64,
}

/// The first rank's `number`. Sequences may be padded to other lengths on each rank, but all must
/// come to the same decisions.
pub(super) fn alike(ranks: &Ranks, number: f64) -> f64 {
    ranks.total("planning a fit", if ranks.is_first() { number } else { 0.0 })
}

impl Effort {
    /// Every rank must call it.
    pub fn new(runtime: &Runtime, whole: &WholeLoss) -> Self {
        let sizes: Sizes = runtime.whole_sizes();
        let record: &Record = runtime.record();
        let mut given: Vec<DimId> = runtime.given_batches();
        given.retain(|&batch| record.streamed != Some(batch));
        let drawn = record.subsamples.iter().filter(|(batch, _)| !given.contains(batch));
        let ratios = drawn.map(|(&batch, own)| sizes[own.full] as f64 / sizes[batch].max(1) as f64);
        let steps_in_a_pass: f64 = ratios.fold(1.0, f64::max);
        Self {
            cost: alike(runtime.ranks(), whole.cost(&sizes)),
            steps_in_an_evaluation: if record.streamed.is_some() { 1.0 } else { steps_in_a_pass },
            steps_in_a_pass,
        }
    }

    /// How many evaluations it takes to see all the rows: one, but for a stream.
    pub fn evaluations_in_a_pass(&self) -> f64 {
        self.steps_in_a_pass / self.steps_in_an_evaluation
    }

    /// How many evaluations on all the rows cost next to nothing.
    pub fn cheap_passes(&self) -> f64 {
        CHEAP / (self.cost + OVERHEAD)
    }

    /// How many steps do.
    pub fn cheap_steps(&self) -> f64 {
        CHEAP / (self.cost / self.steps_in_an_evaluation + OVERHEAD)
    }

    /// How many evaluations on all the rows a method may take in place of steps.
    pub fn passes(&self) -> f64 {
        self.cheap_passes().max(USUAL_STEPS / self.steps_in_an_evaluation)
    }

    /// How many pairs of draws to compute side by side.
    pub fn pairs_at_once(&self) -> usize {
        ((SIDE_BY_SIDE / self.cost) as usize).clamp(1, MOST_PAIRS_AT_ONCE)
    }
}
