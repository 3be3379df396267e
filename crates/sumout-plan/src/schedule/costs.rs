//! Estimates of what operations cost.

use sumout_ir::{Binary, DimId, Dims, Op, Unary};

use crate::tasks::{Scope, TaskId, Tasks};

/// A matrix product has at least this many rows, columns and terms.
const SHORTEST_SIDE: usize = 6;
/// With a side of at most this, a product takes about as long to move its numbers as to multiply.
const THIN_SIDE: usize = 16;
/// The two shorter sides of a matrix product span more than this many elements.
const SMALLEST_FACE: usize = 1024;
/// The same on a GPU, where a thread has registers for no more sums than this.
const SMALLEST_FACE_ON_GPU: usize = 192;
/// The same where tiles would take the sum without a block of totals in registers.
const SMALLEST_FACE_UNBLOCKED: usize = 64;
/// Such a product has at least this many multiplications, which repay a region of its own.
const LEAST_WORK_UNBLOCKED: usize = 1 << 18;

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
    } else if stepped.is_none() && is_unblocked(scope, over, [&left, &right]) {
        SMALLEST_FACE_UNBLOCKED
    } else {
        SMALLEST_FACE
    };
    let is_thin: bool = sides[0] <= THIN_SIDE && !is_on_gpu && stepped.is_none();
    sides[0] >= SHORTEST_SIDE
        && sides[0].saturating_mul(sides[1]) > face
        && !(is_thin && can_spare_a_matrix(tasks, scope, task))
}

/// Whether a large contraction sums `over` several dimensions for each position of a tile that only
/// one of its `factors` has, as a convolution does. The CPU's blocks sum over one dimension alone.
fn is_unblocked(scope: &Scope, over: &Dims, [left, right]: [&Dims; 2]) -> bool {
    let all: Dims = left.union(right);
    let is_in_one_factor = |dim: DimId| left.has(dim) != right.has(dim) || over.has(dim);
    over.len() > 1
        && scope.shapes.innermost(&all).is_some_and(is_in_one_factor)
        && scope.count(&all) >= LEAST_WORK_UNBLOCKED
}

/// Whether the contraction `task` is of two plain matrices, and the largest of those and its result
/// is computed. In a region with its neighbours, that one may never be stored.
fn can_spare_a_matrix(tasks: &Tasks, scope: &Scope, task: TaskId) -> bool {
    let matrices = tasks[task].args().iter().copied().chain([task]);
    let largest: Option<TaskId> = matrices.max_by_key(|&own| scope.count(tasks.dims(own)));
    tasks.loop_dims(task).len() == 3 && largest.is_some_and(|own| !tasks.is_leaf(own))
}
