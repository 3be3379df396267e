//! Reaches into a plan to change it.

use sumout_plan::{Instruction, Layout, Loop, Place, Plan, Region, Step, View};

/// The regions, in the order of `Plan::regions`.
pub fn regions(plan: &mut Plan) -> Vec<&mut Region> {
    plan.phases.iter_mut().flatten().flat_map(regions_in).collect()
}

fn regions_in(step: &mut Step) -> Vec<&mut Region> {
    match step {
        Step::Region(region) => vec![region],
        Step::Loop(header) => header.body.iter_mut().flat_map(regions_in).collect(),
    }
}

pub fn region(plan: &mut Plan, number: usize) -> &mut Region {
    regions(plan).swap_remove(number)
}

pub fn instruction(plan: &mut Plan, region_number: usize, at: usize) -> &mut Instruction {
    &mut region(plan, region_number).instructions[at]
}

pub fn first_loop(plan: &mut Plan) -> &mut Loop {
    for step in plan.phases.iter_mut().flatten() {
        if let Step::Loop(header) = step {
            return header;
        }
    }
    panic!("the plan has no loop")
}

/// Changes the layout of a buffer and of all its views alike, so that they still agree.
pub fn change_layout(plan: &mut Plan, buffer: usize, change: impl Fn(&mut Layout)) {
    let change_view = |view: &mut View| {
        if view.place == Place::Buffer(buffer) {
            change(&mut view.layout);
        }
    };
    change(&mut plan.buffers[buffer].layout);
    plan.outputs.iter_mut().for_each(change_view);
    for instruction in regions(plan).into_iter().flat_map(|region| &mut *region.instructions) {
        instruction.args.iter_mut().for_each(change_view);
        change_view(&mut instruction.out);
    }
}

/// Makes one region release `buffer`, and no other.
pub fn release_at(plan: &mut Plan, buffer: usize, region_number: usize) {
    for region in regions(plan) {
        region.releases.retain(|&released| released != buffer);
    }
    region(plan, region_number).releases.push(buffer);
}
