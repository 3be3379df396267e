//! How the kernel of an instruction moves through each of its operands.

use smallvec::SmallVec;
use sumout_ir::{DimId, Dims, Op};

use super::error::{Operand, VerifyError};
use super::position::Position;
use crate::plan::definition::Plan;
use crate::plan::instruction::{Instruction, Place, View, Work};

/// One operand, as a kernel uses it.
pub(super) struct Access<'a> {
    pub operand: Operand,
    pub view: &'a View,
    loop_dims: &'a [DimId],
    /// The dimensions that indices move through, to any position within the capacity.
    pub indexed: Dims,
    /// Whether it is taken in whole vectors, which run past the last position of a row.
    pub is_vectorised: bool,
}

impl Access<'_> {
    /// Whether the instruction's own loops move through `dim`.
    pub fn iterates(&self, dim: DimId) -> bool {
        self.loop_dims.contains(&dim) && !self.indexed.contains(&dim)
    }

    /// How far one position of the instruction's loop over `dim` moves it.
    pub fn step(&self, dim: DimId) -> usize {
        if self.iterates(dim) { self.view.layout.stride(dim) } else { 0 }
    }

    pub fn moves_with(&self, loop_id: usize) -> bool {
        self.view.windows.iter().any(|window| window.loop_id == loop_id)
    }
}

/// All the operands of an instruction.
pub(super) struct Accesses<'a> {
    pub instruction: &'a Instruction,
    pub out: Access<'a>,
    pub args: SmallVec<[Access<'a>; 3]>,
    /// Whether it is a scatter that adds to an input where that lies.
    pub adds_in_place: bool,
}

impl<'a> Accesses<'a> {
    pub fn of(plan: &'a Plan, instruction: &'a Instruction) -> Self {
        let op: Option<&Op> = match instruction.work {
            Work::Copy | Work::Accumulate(_) => None,
            Work::Compute | Work::Fused(_) | Work::Product => {
                Some(&plan.graph[instruction.node].op)
            }
        };
        let is_exact = matches!(instruction.work, Work::Copy | Work::Product)
            || matches!(
                op,
                Some(Op::Rename { .. } | Op::Gather(_) | Op::Scatter { .. } | Op::External(..))
            );
        let is_vectorised = plan.target.is_fused() && !is_exact;
        let loop_dims: &[DimId] = &instruction.loop_dims;

        let out = Access {
            operand: Operand::Out,
            view: &instruction.out,
            loop_dims,
            indexed: match op {
                Some(Op::Scatter { into, .. }) => into[..].into(),
                _ => Dims::default(),
            },
            // Partial results are combined into the output one by one.
            is_vectorised: is_vectorised && instruction.partial.is_none(),
        };
        let arg = |(slot, view): (usize, &'a View)| Access {
            operand: Operand::Arg(slot),
            view,
            loop_dims,
            indexed: match op {
                Some(Op::Gather(along)) if slot == 0 => along[..].into(),
                Some(Op::Matrix(_, square)) if slot == 0 => square.sides(),
                Some(Op::External(external, _)) => external.own_dims(),
                _ => Dims::default(),
            },
            is_vectorised,
        };
        let args = instruction.args.iter().enumerate().map(arg).collect();
        let adds_in_place = matches!(op, Some(Op::Scatter { .. }))
            && matches!(instruction.out.place, Place::Input(_));
        Self { instruction, out, args, adds_in_place }
    }

    pub fn all(&self) -> impl Iterator<Item = &Access<'a>> {
        self.args.iter().chain([&self.out])
    }
}

/// Gives `check` the position and the accesses of each instruction of a region. A region may have
/// millions, so none is kept.
pub(super) fn check_each(
    position: &Position,
    mut check: impl FnMut(usize, &Accesses) -> Result<(), VerifyError>,
) -> Result<(), VerifyError> {
    for (at, instruction) in position.region.instructions.stream().enumerate() {
        check(at, &Accesses::of(position.plan, &instruction))?;
    }
    Ok(())
}
