//! Checks a call of an external function: that its instructions are siblings, and write apart from
//! its arguments. The call itself checks each offset against the length of its view.

use sumout_ir::Op;

use super::error::{Operand, Part, Rule, VerifyError, require};
use super::position::Position;
use crate::plan::instruction::{Instruction, Place, View};

pub(super) fn check(position: &Position) -> Result<(), VerifyError> {
    let malformed = Rule::Malformed.at(Part::Region(position.number));
    let first: &Instruction = position.region.instructions.first().ok_or(malformed)?;
    let Op::External(external, _) = &position.plan.graph[first.node].op else {
        return Err(malformed);
    };
    let is_whole = external.whole_dims().iter().all(|&dim| position.loops_over(dim).count() == 0);
    let is_shared: bool = position.loops.iter().any(|around| around.header.shared.is_some());
    require(is_whole && !is_shared && position.region.persistent.is_none(), malformed)?;

    for (at, instruction) in position.region.instructions.iter().enumerate() {
        require(position.plan.graph.are_siblings(first.node, instruction.node), malformed)?;
        let out: &View = &instruction.out;
        let is_apart: bool = matches!(out.place, Place::Buffer(_))
            && first.args.iter().all(|arg| arg.place != out.place);
        require(is_apart, Rule::ReadAcrossChunks.at(position.operand(at, Operand::Out)))?;
    }
    Ok(())
}
