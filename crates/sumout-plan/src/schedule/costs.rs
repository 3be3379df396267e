//! Estimates of what operations cost.

use sumout_ir::{Binary, DimId, Dims, Op, Unary};

use crate::tasks::{Scope, Strided, TaskId, Tasks};

/// A matrix product has at least this many rows, columns and terms.
const SHORTEST_SIDE: usize = 6;
/// With a side of at most this, a product takes about as long to move its numbers as to multiply.
const THIN_SIDE: usize = 16;
/// The two shorter sides of a matrix product span more than this many elements.
const SMALLEST_FACE: usize = 1024;
/// The same on a GPU, where a thread has registers for no more sums than this.
const SMALLEST_FACE_ON_GPU: usize = 192;
/// The same for a sum that is slow in tiles.
const SMALLEST_FACE_IF_SLOW: usize = 64;
/// Such a product has at least this many multiplications, which repay a region of its own.
const LEAST_SLOW_WORK: usize = 1 << 18;

/// The cost of one element, in simple operations.
pub(crate) fn cost(op: Option<&Op>) -> usize {
    match op {
        Some(Op::Unary(Unary::Exp | Unary::Log1pOfFraction | Unary::Sqrt)) => 4,
        Some(Op::Binary(Binary::Div)) => 4,
        Some(Op::Unary(Unary::Log | Unary::Log1p | Unary::Tanh | Unary::Sigmoid)) => 8,
        Some(Op::Gather(_) | Op::Scatter { .. }) => 12,
        Some(Op::Random(..)) => 40,
        _ => 1,
    }
}

/// Whether `task` is a contraction that reuses its factors enough to run as a matrix product, when
/// it is taken one position of `stepped` at a time. A matrix operation is made of such products.
pub(crate) fn is_product(
    tasks: &Tasks,
    scope: &Scope,
    task: TaskId,
    stepped: Option<DimId>,
) -> bool {
    let over = match tasks.op(task) {
        Some(Op::Contract(_, over)) => over,
        op => return matches!(op, Some(Op::Matrix(..))),
    };
    let factor_dims =
        |slot: usize| tasks.dims(tasks[task].args()[slot]).without(stepped.as_slice());
    let left = factor_dims(0);
    let right = factor_dims(1);
    let rows = scope.count(&left.without(&right));
    let columns = scope.count(&right.without(&left));
    let mut sides: [usize; 3] = [rows, columns, scope.count(over)];
    sides.sort_unstable();
    let is_on_gpu: bool = scope.target.hardware().is_some();
    let face: usize = if is_on_gpu {
        SMALLEST_FACE_ON_GPU
    } else if stepped.is_none() && is_slow_in_tiles(tasks, scope, task, over) {
        SMALLEST_FACE_IF_SLOW
    } else {
        SMALLEST_FACE
    };
    let is_thin: bool = sides[0] <= THIN_SIDE && !is_on_gpu && stepped.is_none();
    sides[0] >= SHORTEST_SIDE
        && sides[0].saturating_mul(sides[1]) > face
        && !(is_thin && can_spare_a_matrix(tasks, scope, task))
}

/// Whether `task` is a large sum `over` several dimensions that tiles take badly, as in a
/// convolution. They have a block of totals for a sum down one dimension alone, and they would
/// store patches that a product reads in place.
fn is_slow_in_tiles(tasks: &Tasks, scope: &Scope, task: TaskId, over: &Dims) -> bool {
    let factors: &[TaskId] = tasks[task].args();
    let all: Dims = tasks.loop_dims(task);
    let is_in_one_factor =
        |dim: DimId| tasks.dims(factors[0]).has(dim) != tasks.dims(factors[1]).has(dim);
    let is_patches = |&factor: &TaskId| Strided::of(tasks.graph, tasks[factor].node).is_some();
    over.len() > 1
        && scope.count(&all) >= LEAST_SLOW_WORK
        && (scope.shapes.innermost(&all).is_some_and(is_in_one_factor)
            || factors.iter().any(is_patches))
}

/// Whether the contraction `task` is of two plain matrices, and the largest of those and its result
/// is computed. In a region with its neighbours, that one may never be stored.
fn can_spare_a_matrix(tasks: &Tasks, scope: &Scope, task: TaskId) -> bool {
    let matrices = tasks[task].args().iter().copied().chain([task]);
    let largest: Option<TaskId> = matrices.max_by_key(|&own| scope.count(tasks.dims(own)));
    tasks.loop_dims(task).len() == 3 && largest.is_some_and(|own| !tasks.is_leaf(own))
}
