//! Draws from weights that many rows share, in time logarithmic in the number of weights.
//!
//! Each row halves a run of positions until one is left, and takes either half by its share of the
//! run's weight. The shares are tables over the positions, made once for all rows:
//!
//! ```text
//! weights      1    0    2    5
//! runs of 2    1    2    7    5      each run starts at its own position
//! from 0       to 2 with chance 7 / 8;  from there to 3 with chance 5 / 7
//! ```
//!
//! Unlike a search in a running total, this never rounds a small weight away or picks one of 0.

use sumout_ir::Dims;

use super::Noise;
use crate::require::EXACT_IN_F32;
use crate::tracer::attempt;
use crate::{Dim, Value};

/// With fewer weights, or fewer rows that share them, noise for every weight is as quick.
const WORTH_HALVING: f64 = 64.0;

/// Whether `weights` are many, and shared by many elements of `noise`.
pub(super) fn is_worth_halving(weights: Value, dim: Dim, noise: &Noise) -> bool {
    let is_worth = attempt(|tracer| {
        let sharing = Dims::from(&tracer.order(&noise.dims)?[..]);
        let graph = &tracer.record.graph;
        let sharing = sharing.without(&graph[tracer.entry(weights)?.node].dims);
        let values = graph.typical_count(&[tracer.dim(dim)?]);
        Ok((WORTH_HALVING..EXACT_IN_F32 as f64).contains(&values)
            && graph.typical_count(&sharing) >= WORTH_HALVING)
    });
    is_worth == Some(true)
}

/// A position along `dim`, with a chance in proportion to its weight.
pub(super) fn draw_by_halving(weights: Value, dim: Dim, noise: &Noise) -> Value {
    let most = dim.fixed_size().unwrap_or(EXACT_IN_F32);
    let halves: Vec<f64> =
        (0..most.next_power_of_two().ilog2()).map(|level| f64::from(1 << level)).collect();
    let mut runs = weights;
    let mut shares: Vec<Value> = Vec::new();
    for &half in &halves {
        let upper = runs.shifted(dim, half.into(), dim);
        let both = runs + upper;
        shares.push(runs.eq(0.0).select(1.0, upper / both));
        runs = both;
    }

    // A draw takes one ordinary stream however it is made.
    let mut first_uniform = Some(noise.uniform());
    let mut start = Value::from(0.0);
    for (&half, share) in halves.iter().zip(shares).rev() {
        let uniform = first_uniform.take().unwrap_or_else(|| noise.spare().uniform());
        start += half * uniform.lt(share.look_up(dim, start.clamped_to(dim)));
    }
    start.clamped_to(dim)
}
