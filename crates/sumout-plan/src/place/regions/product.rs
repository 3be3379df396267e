//! Lays out a region that is one matrix product.

use sumout_ir::{Dims, NodeId};

use super::context::{Context, LocalViews, Needs};
use crate::plan::{
    Instruction, PRODUCT_BLOCK, PRODUCT_CHUNK_WORK, PRODUCT_ROWS, Packer, Region, View,
    WIDEST_PANEL,
};
use crate::tasks::{Piece, Strided, TaskId, Tasks};

/// The dimensions of a product, by what they are to its matrices.
struct Sides {
    /// Those that the right factor lacks.
    rows: Dims,
    /// Those that the left factor lacks.
    columns: Dims,
    /// Those that are summed.
    terms: Dims,
}

impl Sides {
    fn of(instruction: &Instruction) -> Self {
        let lacking = |view: &View| -> Dims {
            let dims = instruction.loop_dims.iter().copied();
            dims.filter(|&dim| view.layout.stride(dim) == 0).collect()
        };
        Self {
            rows: lacking(&instruction.args[1]),
            columns: lacking(&instruction.args[0]),
            terms: lacking(&instruction.out),
        }
    }
}

/// `packed_start` is where the packed factors of earlier regions end.
pub(super) fn lay_out(
    context: &Context,
    packed_start: usize,
    packer: &mut Packer,
) -> (Region, Needs) {
    let task = context.members[0];
    let mut instruction = context.instruction(task, &LocalViews::default());
    for (slot, view) in instruction.args.iter_mut().enumerate() {
        if let Some(lookup) = dropped_lookup(context, task, slot) {
            *view = lookup.view(view);
        }
    }
    let Sides { mut rows, mut columns, terms } = Sides::of(&instruction);
    let result_dims = instruction.loop_dims.without(&terms);
    let mut right_factor = context.tasks[task].args()[1];
    // Vectors run along the columns, so those should have the result's innermost dimension.
    if context.shapes.innermost(&result_dims).is_some_and(|dim| rows.has(dim)) {
        instruction.args.swap(0, 1);
        std::mem::swap(&mut rows, &mut columns);
        right_factor = context.tasks[task].args()[0];
    }
    let inner = context.shapes.innermost(&columns).expect("a product has columns");
    let padded_line = context.extent(inner).div_ceil(WIDEST_PANEL).saturating_mul(WIDEST_PANEL);
    let width = padded_line.saturating_mul(context.rows(&columns.without(&[inner])));
    let height = context.rows(&terms);
    let matrices = context.rows(&result_dims.without(&rows).without(&columns));

    let mut needs = Needs {
        scratch_len: PRODUCT_ROWS * PRODUCT_BLOCK,
        chunks: (context.rows(&instruction.loop_dims) / PRODUCT_CHUNK_WORK).max(1),
        ..Needs::NONE
    };
    let instructions = packer.pack(context.dim, [instruction].into_iter());
    let mut region = Region { tile: 1, chunk: 1, instructions, ..Region::default() };
    if is_same_at_each_step(context, right_factor) {
        // One more row notes which columns hold a number that is not finite.
        needs.packed_len = width.saturating_mul(height.saturating_add(1)).saturating_mul(matrices);
        region.packed = Some((packed_start, needs.packed_len));
    } else {
        needs.scratch_len += width.min(PRODUCT_BLOCK) * height.min(PRODUCT_BLOCK);
    }
    (region, needs)
}

/// The lookup that is factor `slot` of `product`, if its table has taken its place.
fn dropped_lookup(context: &Context, product: TaskId, slot: usize) -> Option<Strided> {
    let tasks: &Tasks = context.tasks;
    let factor: NodeId = tasks.graph[tasks[product].node].args[slot];
    Strided::of(tasks.graph, factor).filter(|_| tasks[tasks[product].args()[slot]].node != factor)
}

/// Whether the region is in a recurrence that leaves `factor` alone.
fn is_same_at_each_step(context: &Context, factor: TaskId) -> bool {
    let Some(around) = context.innermost_loop() else { return false };
    let stored = context.views.buffers.stored(factor);
    // An input is overwritten too, by the update, but never inside a recurrence.
    let is_state: bool =
        context.tasks[factor].overwritten_by().is_some() && !context.tasks.is_leaf(factor);
    around.piece == Piece::Step
        && !context.tasks.dims(factor).has(around.dim)
        && !is_state
        && stored.is_none_or(|stored| stored.depth < context.path.len())
}
