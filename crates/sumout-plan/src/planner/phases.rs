//! The rewrites of a finished graph that come before any plan. The evaluator runs without them, and
//! so checks them.

use sumout_ir::{
    Dims, Graph, MatrixKernels, NodeId, Precision, Shifted, lower_compounds, lower_matrices,
    separate_data_terms, shift_lags, solve_affine,
};

use crate::plan::{Shapes, Split, Target, TargetKind};
use crate::schedule::hoist::WORTH_KEEPING;

/// A lag's lookup computes its positions as numbers, of which f32 holds this many exactly.
const LONGEST_SHIFT: usize = 1 << f32::MANTISSA_DIGITS;

/// At worst, a thread of a GPU's scan turns this often for each step of an affine recurrence: twice
/// over its own stretch, and once more if it must take all the steps alone.
const AFFINE_TURNS: usize = 3;
/// The operations of a step that it takes alone.
const AFFINE_OPERATIONS: usize = 12;

/// The roots of each phase, in the operations that executors have.
#[derive(Clone, Debug, Default)]
pub(super) struct Phases {
    /// With lookups in place of lags, and for a fused target with affine recurrences as single
    /// operations.
    usual: Vec<Vec<NodeId>>,
    /// The dimensions that have either.
    times: Dims,
    /// Those that have the latter.
    affine_times: Dims,
    /// The most steps of an affine recurrence. On a GPU, one thread may have to take them all.
    longest_affine: usize,
    /// With those still carries, if there are any. The others need all the steps at once, so only
    /// these can take one of `times` in pieces.
    carried: Vec<Vec<NodeId>>,
}

impl Phases {
    pub fn new(graph: &mut Graph, given: &[Vec<NodeId>], target: &Target) -> Self {
        let precision: Precision = target.precision;
        let is_on_cpu: bool = matches!(target.kind, TargetKind::Cpu { .. });
        let kernels = if is_on_cpu { MatrixKernels::Present } else { MatrixKernels::Absent };
        let in_phases = |roots: Vec<NodeId>| -> Vec<Vec<NodeId>> {
            let mut roots = roots.into_iter();
            given.iter().map(|phase| roots.by_ref().take(phase.len()).collect()).collect()
        };
        let lower = |graph: &mut Graph, roots: &[NodeId]| {
            let separated: Vec<NodeId> = separate_data_terms(graph, roots, WORTH_KEEPING);
            let basic: Vec<NodeId> = lower_compounds(graph, &separated, precision);
            in_phases(lower_matrices(graph, &basic, kernels))
        };
        let all: Vec<NodeId> = given.concat();
        let carried: Vec<Vec<NodeId>> = lower(graph, &all);
        let (mut usual, mut times) = match shift_lags(graph, &all) {
            Some(Shifted { roots, times }) => (lower(graph, &roots), times),
            None => (carried.clone(), Dims::default()),
        };
        // On a GPU each row gets a workgroup, until a thread for each would do as well.
        let enough_rows: usize = target.hardware().map_or(0, |gpu| gpu.groups);
        let mut affine_times = Dims::default();
        if target.is_fused()
            && let Some(solved) = solve_affine(graph, &usual.concat(), precision, enough_rows)
        {
            usual = in_phases(solved.roots);
            times.absorb(&solved.times);
            affine_times = solved.times;
        }
        let longest_affine: usize = target.hardware().map_or(usize::MAX, |gpu| {
            (gpu.most_turns / AFFINE_TURNS).min(gpu.longest_launch / AFFINE_OPERATIONS)
        });
        let carried = if times.is_empty() { Vec::new() } else { carried };
        Self { usual, times, affine_times, longest_affine, carried }
    }

    /// Those to plan at `shapes` with `splits`.
    pub fn for_plan(&self, shapes: &Shapes, splits: &[Split]) -> &[Vec<NodeId>] {
        let cuts_a_time: bool = splits.iter().any(|split| self.times.has(split.dim));
        let exceed =
            |times: &Dims, most: usize| times.iter().any(|&time| shapes.capacity[time] > most);
        let is_too_long: bool =
            exceed(&self.times, LONGEST_SHIFT) || exceed(&self.affine_times, self.longest_affine);
        if cuts_a_time || is_too_long { &self.carried } else { &self.usual }
    }
}
