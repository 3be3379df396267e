//! Checks a matrix product: that its result is apart from its factors, and that the CPU has room to
//! pack the right factor. A matrix operation must also see its whole matrix.

use sumout_ir::{DimId, Op};

use super::error::{Operand, Part, Rule, VerifyError, require};
use super::flow::Flow;
use super::position::Position;
use crate::plan::instruction::{Instruction, Place, View};
use crate::plan::limits::{PRODUCT_BLOCK, PRODUCT_ROWS, WIDEST_PANEL, matrix_scratch};

/// The factors that are packed at the first turn of a loop and kept for the others.
#[derive(Default)]
pub(super) struct PackedFactors {
    /// Where the last one ends. They lie in the order of their regions.
    end: usize,
    /// Those whose loop the walk is still in.
    open: Vec<PackedFactor>,
}

struct PackedFactor {
    place: Place,
    loop_id: usize,
    loop_start: usize,
    part: Part,
}

impl PackedFactors {
    /// Checks that the loop that has just ended wrote none of the factors that it keeps packed.
    pub fn leave_loop(&mut self, loop_id: usize, flow: &Flow) -> Result<(), VerifyError> {
        while let Some(factor) = self.open.pop_if(|factor| factor.loop_id == loop_id) {
            let last_write = flow.last_write(factor.place);
            let is_unchanged = last_write.is_none_or(|region| region < factor.loop_start);
            require(is_unchanged, Rule::StalePackedFactor.at(factor.part))?;
        }
        Ok(())
    }
}

pub(super) fn check(position: &Position, packed: &mut PackedFactors) -> Result<(), VerifyError> {
    let plan = position.plan;
    let region = Part::Region(position.number);
    let instruction = &position.region.instructions.at(0);
    for (slot, factor) in instruction.args.iter().enumerate() {
        let race = Rule::ReadAcrossChunks.at(position.operand(0, Operand::Arg(slot)));
        require(factor.place != instruction.out.place, race)?;
    }
    if let Op::Matrix(_, square) = plan.graph[instruction.node].op {
        let is_whole: bool =
            square.sides().iter().all(|&dim| position.loops_over(dim).count() == 0);
        require(is_whole && position.is_on_cpu(), Rule::Malformed.at(region))?;
        let scratch_len: usize = matrix_scratch(position.in_view(square.rows));
        return require(scratch_len <= plan.scratch_len, Rule::ScratchOutOfBounds.at(region));
    }
    let right = RightFactor::of(position, instruction).ok_or(Rule::Malformed.at(region))?;
    if !position.is_on_cpu() {
        return Ok(());
    }

    let mut scratch_len = PRODUCT_ROWS * PRODUCT_BLOCK;
    match position.region.packed {
        None => scratch_len += right.width.min(PRODUCT_BLOCK) * right.terms.min(PRODUCT_BLOCK),
        Some((start, len)) => {
            // Each panel has a vector for each term, and one more.
            let matrix_len = right.width.saturating_mul(right.terms.saturating_add(1));
            let end = start.saturating_add(len);
            let has_room = matrix_len.saturating_mul(right.matrices) <= len
                && packed.end <= start
                && end <= plan.packed_len;
            require(has_room, Rule::PackedOutOfBounds.at(region))?;
            packed.end = end;

            let around = position.loops.last().ok_or(Rule::Malformed.at(region))?;
            let loop_id = around.header.id;
            let view = &instruction.args[1];
            let part = position.operand(0, Operand::Arg(1));
            let is_still = view.windows.iter().all(|window| window.loop_id != loop_id);
            require(is_still, Rule::StalePackedFactor.at(part))?;
            let loop_start = around.regions.start;
            packed.open.push(PackedFactor { place: view.place, loop_id, loop_start, part });
        }
    }
    require(scratch_len <= plan.scratch_len, Rule::ScratchOutOfBounds.at(region))
}

/// The largest size of the right factor, once it is packed.
struct RightFactor {
    /// Its columns, with each line of them padded to whole panels.
    width: usize,
    terms: usize,
    /// How many products there are in the batch.
    matrices: usize,
}

impl RightFactor {
    /// None unless there are columns and terms, and no dimension is missing from two operands.
    fn of(position: &Position, instruction: &Instruction) -> Option<Self> {
        let Instruction { out, args, loop_dims, .. } = instruction;
        let mut columns: Vec<DimId> = Vec::new();
        let mut terms: Vec<DimId> = Vec::new();
        let mut batch: Vec<DimId> = Vec::new();
        for &dim in loop_dims.iter() {
            let has = |view: &View| view.layout.stride(dim) > 0;
            match [has(out), has(&args[0]), has(&args[1])] {
                [true, true, false] => {}
                [true, false, true] => columns.push(dim),
                [false, true, true] => terms.push(dim),
                [true, true, true] => batch.push(dim),
                _ => return None,
            }
        }
        let count = |dims: &[DimId]| {
            dims.iter().map(|&dim| position.in_view(dim)).fold(1, usize::saturating_mul)
        };
        // Panels run along the dimension of the columns that is densest in the result.
        columns.sort_by_key(|&dim| out.layout.stride(dim));
        let (&line, other_columns) = columns.split_first()?;
        let padded_line =
            position.in_view(line).div_ceil(WIDEST_PANEL).saturating_mul(WIDEST_PANEL);
        if terms.is_empty() {
            return None;
        }
        Some(Self {
            width: padded_line.saturating_mul(count(other_columns)),
            terms: count(&terms),
            matrices: count(&batch),
        })
    }
}
