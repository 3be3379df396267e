//! Lays out a region that is one call of an external function.

use std::sync::Arc;

use sumout_ir::NodeId;
use sumout_ir::external::Call;

use super::context::{Context, LocalViews, Needs};
use crate::plan::{Instruction, Instructions, Region};

pub(super) fn lay_out(context: &Context) -> (Region, Needs) {
    let members = context.members.iter().copied();
    let nodes: Vec<NodeId> = members.clone().map(|task| context.tasks[task].node).collect();
    let call = Call::new(context.tasks.graph, &nodes, &|dim| context.extent(dim));
    let needs = Needs { chunks: call.lanes(), ..Needs::NONE };
    // The arguments are the same for all, and a large network has hundreds.
    let instructions = members.enumerate().map(|(at, task)| {
        let whole: Instruction = context.instruction(task, &LocalViews::default());
        if at == 0 { whole } else { Instruction { args: Default::default(), ..whole } }
    });
    let instructions = Instructions::unpacked(instructions.collect());
    let call: Option<Arc<Call>> = Some(Arc::new(call));
    (Region { tile: 1, chunk: 1, instructions, call, ..Region::default() }, needs)
}
