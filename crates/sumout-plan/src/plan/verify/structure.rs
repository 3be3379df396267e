//! Checks that a plan has a form that executors run, and that all its names refer to something. The
//! other checks rely on this one.

use sumout_ir::{NodeId, Op};

use super::error::{Operand, Part, Rule, VerifyError, require};
use super::position::Position;
use crate::plan::definition::{Plan, TargetKind};
use crate::plan::instruction::{Instruction, Place, View, Work};
use crate::plan::steps::Step;

pub(super) fn check_plan(plan: &Plan) -> Result<(), VerifyError> {
    let roots: usize = match plan.target.kind {
        TargetKind::Evaluator => 0,
        _ => plan.roots.iter().map(Vec::len).sum(),
    };
    require(plan.threads > 0 && plan.outputs.len() == roots, Rule::Malformed.at(Part::Plan))?;
    for (number, ref view) in plan.outputs.stream().enumerate() {
        let is_whole = view.start == 0 && view.windows.is_empty();
        let outlives_regions = !matches!(view.place, Place::Tile(_));
        let is_readable = exists(plan, view) && is_whole && outlives_regions;
        require(is_readable, Rule::Malformed.at(Part::Output(number)))?;
    }
    let mut is_id_taken: Vec<bool> = vec![false; plan.loop_count];
    for steps in &plan.phases {
        check_loops(steps, &mut is_id_taken)?;
    }
    Ok(())
}

fn check_loops(steps: &[Step], is_id_taken: &mut [bool]) -> Result<(), VerifyError> {
    for step in steps {
        if let Step::Loop(header) = step {
            let has_own_id = is_id_taken.get(header.id) == Some(&false);
            require(has_own_id && header.piece > 0, Rule::Malformed.at(Part::Loop(header.id)))?;
            is_id_taken[header.id] = true;
            check_loops(&header.body, is_id_taken)?;
        }
    }
    Ok(())
}

pub(super) fn check_region(position: &Position) -> Result<(), VerifyError> {
    let plan = position.plan;
    let region = position.region;
    let malformed = Rule::Malformed.at(Part::Region(position.number));
    require(region.tile > 0 && region.chunk > 0, malformed)?;
    require(region.releases.iter().all(|&buffer| buffer < plan.buffers.len()), malformed)?;
    if let Some(slab) = region.slab {
        require(slab.piece > 0 && region.dim.is_some_and(|dim| dim != slab.dim), malformed)?;
    }
    if region.persistent.is_some() {
        let around = position.loops.last().ok_or(malformed)?.header;
        require(around.piece == 1 && around.body.len() == 1 && region.slab.is_none(), malformed)?;
    }

    for (at, instruction) in region.instructions.stream().enumerate() {
        let instruction = &*instruction;
        let malformed = |operand: Operand| Rule::Malformed.at(position.operand(at, operand));
        let shares_args: bool = region.call.is_some() && at > 0;
        let arity: Option<usize> = if shares_args { Some(0) } else { arity(plan, instruction) };
        let is_runnable =
            arity == Some(instruction.args.len()) && fits_region(position, instruction);
        require(is_runnable && exists(plan, &instruction.out), malformed(Operand::Out))?;
        require(!matches!(instruction.out.place, Place::Const(_)), malformed(Operand::Out))?;
        // Partial results are combined when the tiles are gone.
        let is_stored = matches!(instruction.out.place, Place::Buffer(_));
        require(instruction.partial.is_none() || is_stored, malformed(Operand::Partial))?;
        for (slot, view) in instruction.args.iter().enumerate() {
            require(exists(plan, view), malformed(Operand::Arg(slot)))?;
        }
    }
    Ok(())
}

/// Whether a region can run `instruction` once for each of its tiles and slabs.
fn fits_region(position: &Position, instruction: &Instruction) -> bool {
    let region = position.region;
    let has_tile = |view: &View| matches!(view.place, Place::Tile(_));
    let is_external: bool = instruction.work == Work::Compute
        && matches!(position.plan.graph[instruction.node].op, Op::External(..));
    if is_external || region.call.is_some() {
        return is_external
            && region.call.is_some()
            && region.dim.is_none()
            && !instruction.args.iter().any(has_tile);
    }
    if instruction.work == Work::Product {
        return matches!(
            position.plan.graph[instruction.node].op,
            Op::Contract(..) | Op::Matrix(..)
        ) && region.instructions.len() == 1
            && region.dim.is_none()
            && instruction.partial.is_none()
            && !instruction.args.iter().chain([&instruction.out]).any(has_tile);
    }
    match region.dim {
        Some(_) => position.divided_dims().all(|dim| instruction.loop_dims.has(dim)),
        None => instruction.loop_dims.is_empty() || !position.plan.target.is_fused(),
    }
}

fn exists(plan: &Plan, view: &View) -> bool {
    match view.place {
        Place::Const(_) => true,
        Place::Input(input) => input.index() < plan.graph.input_ids().count(),
        Place::Buffer(buffer) => buffer < plan.buffers.len(),
        Place::Tile(_) => plan.target.is_fused(),
    }
}

/// How many arguments the kernel of `instruction` reads, if it has a kernel.
fn arity(plan: &Plan, instruction: &Instruction) -> Option<usize> {
    let of_node = |node: NodeId| match plan.graph[node].op {
        Op::Const(_)
        | Op::Input(_)
        | Op::Placeholder(_)
        | Op::Training
        | Op::Compound(_)
        | Op::Shift { .. }
        | Op::Carry(..)
        | Op::Sealed
        | Op::Store(_)
        | Op::AddInto(_) => None,
        _ => Some(plan.graph[node].args.len()),
    };
    match instruction.work {
        Work::Copy | Work::Accumulate(_) => Some(1),
        Work::Compute if matches!(plan.graph[instruction.node].op, Op::Matrix(..)) => None,
        Work::Compute | Work::Product => of_node(instruction.node),
        Work::Fused(inner) => (of_node(inner)? + of_node(instruction.node)?).checked_sub(1),
    }
}
