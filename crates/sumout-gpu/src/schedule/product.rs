//! A contraction as one batch of dense matrix products. The factors are copied out at capacity,
//! with zeros beyond the current sizes, so that the library sees one shape.

use sumout_ir::{Binary, DimId, Op};
use sumout_plan::Instruction;

use super::context::{Axis, Context, cells};
use super::scratch::Scratch;

/// A longer sum is cut into parts, as a further batch, since the library gives each cell to one
/// thread.
const LONGEST_SUM: usize = 1024;
/// Sides are padded to whole vectors.
const VECTOR: usize = 4;

#[derive(Clone)]
pub struct Product {
    pub instruction: Instruction,
    pub zero_wins: bool,
    /// What all three operands have, the rows, the columns, and what is summed.
    pub axes: [Vec<Axis>; 4],
    pub parts: usize,
    /// Of each dense product: its rows, columns and terms.
    pub sides: [usize; 3],
    /// Where the left factor, the right one and the result lie in scratch.
    pub dense: [usize; 3],
}

impl Product {
    pub fn new(context: &Context, instruction: &Instruction, scratch: &mut Scratch) -> Self {
        let operands = [&instruction.args[0], &instruction.args[1], &instruction.out];
        let lacking = |operand: Option<usize>| {
            let dims = context.plan.shapes.layout(&instruction.loop_dims);
            let fits = |dim: &DimId| {
                operands.iter().position(|view| view.layout.stride(*dim) == 0) == operand
            };
            dims.dims()
                .filter(fits)
                .map(|dim| Axis { dim, max_extent: context.max_extent(dim), is_whole: false })
                .collect::<Vec<_>>()
        };
        let axes = [None, Some(1), Some(0), Some(2)].map(lacking);
        let [_, rows, columns, terms] = axes.each_ref().map(|axes| cells(axes));
        // Parts are kept long enough that their results are no larger than the factors.
        let parts = terms.div_ceil(LONGEST_SUM.max(rows.min(columns)));
        let sides = [rows, columns, terms.div_ceil(parts)]
            .map(|side| side.saturating_add(VECTOR - 1) / VECTOR * VECTOR);
        let zero_wins =
            matches!(context.graph()[instruction.node].op, Op::Contract(Binary::MulOrZero, _));
        let mut this =
            Self { instruction: instruction.clone(), zero_wins, axes, parts, sides, dense: [0; 3] };
        for operand in 0..3 {
            this.dense[operand] = scratch.take(this.len(operand));
        }
        this
    }

    pub fn shape(&self, operand: usize) -> [usize; 3] {
        let [rows, columns, terms] = self.sides;
        let batch = cells(&self.axes[0]).saturating_mul(self.parts);
        [[batch, rows, terms], [batch, terms, columns], [batch, rows, columns]][operand]
    }

    pub fn len(&self, operand: usize) -> usize {
        self.shape(operand).into_iter().fold(1, usize::saturating_mul)
    }
}
