//! Lays out a region that is one factorisation, solve or inverse.

use sumout_ir::Op;

use super::context::{Context, LocalViews, Needs};
use crate::plan::{PRODUCT_CHUNK_WORK, Packer, Region, matrix_scratch};

pub(super) fn is_one(context: &Context) -> bool {
    matches!(context.tasks.op(context.members[0]), Some(Op::Matrix(..)))
}

pub(super) fn lay_out(context: &Context, packer: &mut Packer) -> (Region, Needs) {
    let task = context.members[0];
    let Some(Op::Matrix(_, square)) = context.tasks.op(task) else { unreachable!("it is one") };
    let size: usize = context.extent(square.rows);
    let instruction = context.instruction(task, &LocalViews::default());
    let work: usize = context.rows(&instruction.loop_dims).saturating_mul(size);
    let needs = Needs {
        scratch_len: matrix_scratch(size),
        chunks: (work / PRODUCT_CHUNK_WORK).max(1),
        ..Needs::NONE
    };
    let instructions = packer.pack(context.dim, [instruction].into_iter());
    (Region { tile: 1, chunk: 1, instructions, ..Region::default() }, needs)
}
