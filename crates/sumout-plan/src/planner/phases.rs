//! The rewrites of a finished graph that come before any plan. The evaluator runs without them, and
//! so checks them.

use sumout_ir::{
    Dims, Graph, NodeId, Precision, Shifted, lower_compounds, separate_data_terms, shift_lags,
};

use crate::plan::{Shapes, Split};
use crate::schedule::hoist::WORTH_KEEPING;

/// A lag's lookup computes its positions as numbers, of which f32 holds this many exactly.
const LONGEST_SHIFT: usize = 1 << f32::MANTISSA_DIGITS;

/// The roots of each phase, in the operations that executors have.
#[derive(Clone, Debug, Default)]
pub(super) struct Phases {
    /// With lookups in place of lags.
    usual: Vec<Vec<NodeId>>,
    /// The dimensions that have lags.
    times: Dims,
    /// With the lags still carries, if there are any. A lookup needs all the steps at once, so only
    /// these can take one of `times` in pieces.
    carried: Vec<Vec<NodeId>>,
}

impl Phases {
    pub fn new(graph: &mut Graph, given: &[Vec<NodeId>], precision: Precision) -> Self {
        let lower = |graph: &mut Graph, roots: &[NodeId]| -> Vec<Vec<NodeId>> {
            let separated: Vec<NodeId> = separate_data_terms(graph, roots, WORTH_KEEPING);
            let mut lowered = lower_compounds(graph, &separated, precision).into_iter();
            given.iter().map(|phase| lowered.by_ref().take(phase.len()).collect()).collect()
        };
        let all: Vec<NodeId> = given.concat();
        let carried: Vec<Vec<NodeId>> = lower(graph, &all);
        match shift_lags(graph, &all) {
            Some(Shifted { roots, times }) => Self { usual: lower(graph, &roots), times, carried },
            None => Self { usual: carried, ..Self::default() },
        }
    }

    /// Those to plan at `shapes` with `splits`.
    pub fn for_plan(&self, shapes: &Shapes, splits: &[Split]) -> &[Vec<NodeId>] {
        let cuts_a_lag: bool = splits.iter().any(|split| self.times.has(split.dim));
        let is_too_long: bool =
            self.times.iter().any(|&time| shapes.capacity[time] > LONGEST_SHIFT);
        if cuts_a_lag || is_too_long { &self.carried } else { &self.usual }
    }
}
