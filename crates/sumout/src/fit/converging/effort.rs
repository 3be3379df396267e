//! How much work a fit may spend. It is counted in numbers computed and never in seconds, so that
//! the result is the same on every machine.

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
    /// That of the loss on all the rows.
    cost: f64,
    /// How many steps it takes to see as many rows.
    pub steps_in_a_pass: f64,
}

impl Effort {
    pub fn new(runtime: &Runtime, whole: &WholeLoss) -> Self {
        let sizes = runtime.sizes();
        let given = runtime.given_batches();
        let drawn = runtime.record().subsamples.iter().filter(|(batch, _)| !given.contains(batch));
        let ratios = drawn.map(|(&batch, own)| sizes[own.full] as f64 / sizes[batch].max(1) as f64);
        Self { cost: whole.cost(sizes), steps_in_a_pass: ratios.fold(1.0, f64::max) }
    }

    /// How many evaluations on all the rows cost next to nothing.
    pub fn cheap_passes(&self) -> f64 {
        CHEAP / (self.cost + OVERHEAD)
    }

    /// How many steps do.
    pub fn cheap_steps(&self) -> f64 {
        CHEAP / (self.cost / self.steps_in_a_pass + OVERHEAD)
    }

    /// How many evaluations on all the rows a method may take in place of steps.
    pub fn passes(&self) -> f64 {
        self.cheap_passes().max(USUAL_STEPS / self.steps_in_a_pass)
    }

    /// How many pairs of draws to compute side by side.
    pub fn pairs_at_once(&self) -> usize {
        ((SIDE_BY_SIDE / self.cost) as usize).clamp(1, MOST_PAIRS_AT_ONCE)
    }
}
