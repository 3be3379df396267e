//! One corruption for each main rule, made in turn at every place of many plans.

use sumout_plan::{LANES, Place, Plan, Rule, Work};

use crate::common::cpu;
use crate::corpus::{random_plans, small_plans};
use crate::edit::{change_layout, instruction, region, release_at};

/// Checks that `corrupt` breaks `rule` at each of the `places` of each plan.
fn refuses_everywhere<T: std::fmt::Debug>(
    rule: Rule,
    places: impl Fn(&Plan) -> Vec<T>,
    corrupt: impl Fn(&mut Plan, &T),
) {
    let mut count = 0;
    for plan in small_plans(cpu()).chain(random_plans(0..60, cpu())) {
        for place in places(&plan) {
            let mut corrupted = plan.clone();
            corrupt(&mut corrupted, &place);
            let found = corrupted.verify().map_err(|error| error.rule);
            assert_eq!(found, Err(rule), "at {place:?} of\n{plan}");
            count += 1;
        }
    }
    assert!(count > 500, "only {count} places were corrupted");
}

fn buffers(plan: &Plan) -> Vec<usize> {
    (0..plan.buffers.len()).collect()
}

#[test]
fn a_buffer_without_its_last_element() {
    refuses_everywhere(Rule::ViewOutOfBounds, buffers, |plan, &number| {
        let buffer = &plan.buffers[number];
        let mut last = 0;
        for (&(_, stride), &extent) in buffer.layout.axes.iter().zip(&buffer.extents) {
            last += extent.saturating_sub(1) * stride;
        }
        let cut = buffer.layout.len - last;
        change_layout(plan, number, |layout| layout.len = layout.len.saturating_sub(cut));
    });
}

#[test]
fn a_buffer_on_the_last_element_of_another_that_is_live() {
    let pairs = |plan: &Plan| {
        let mut pairs = Vec::new();
        for (one, buffer) in plan.buffers.iter().enumerate() {
            // Of the buffers that it meets, the one that comes to life last.
            let meets = |&other: &usize| {
                let life = plan.buffers[other].life;
                other != one && life.first <= buffer.life.last && buffer.life.first <= life.last
            };
            let others = buffers(plan).into_iter().filter(meets);
            let other = others.max_by_key(|&other| plan.buffers[other].life.first);
            pairs.extend(other.map(|other| (one, other)));
        }
        pairs
    };
    refuses_everywhere(Rule::BuffersOverlap, pairs, |plan, &(one, other)| {
        // Both move to new room, where they can meet no third buffer.
        plan.buffers[one].offset = plan.arena_len;
        plan.buffers[other].offset = plan.arena_len + plan.buffers[one].layout.len - 1;
        plan.arena_len = plan.buffers[other].offset + plan.buffers[other].layout.len;
    });
}

#[test]
fn a_buffer_without_its_first_write() {
    let first_writes = |plan: &Plan| {
        let mut is_written = vec![false; plan.buffers.len()];
        let mut writes = Vec::new();
        for (number, region) in plan.regions().enumerate() {
            for (at, instruction) in region.instructions.iter().enumerate() {
                if let Place::Buffer(buffer) = instruction.out.place
                    && !is_written[buffer]
                {
                    is_written[buffer] = true;
                    writes.push((number, at));
                }
            }
        }
        writes
    };
    refuses_everywhere(Rule::ReadBeforeWrite, first_writes, |plan, &(number, at)| {
        let region = region(plan, number);
        if region.instructions.remove(at).work == Work::Product {
            // What is left is an ordinary region, which takes whole vectors.
            region.tile = LANES;
            region.chunk = LANES;
        }
    });
}

#[test]
fn a_release_one_region_early() {
    let releases = |plan: &Plan| {
        let mut releases = Vec::new();
        for (number, region) in plan.regions().enumerate() {
            releases.extend(region.releases.iter().map(|&buffer| (buffer, number)));
        }
        releases
    };
    refuses_everywhere(Rule::UseAfterRelease, releases, |plan, &(buffer, number)| {
        release_at(plan, buffer, number - 1);
    });
}

#[test]
fn a_reduction_without_its_partials() {
    let reductions = |plan: &Plan| {
        let mut reductions = Vec::new();
        for (number, region) in plan.regions().enumerate() {
            for (at, instruction) in region.instructions.iter().enumerate() {
                // Chunks of a scatter that keeps both dimensions write apart even without partials.
                let mut divided = region.dim.into_iter().chain(region.slab.map(|slab| slab.dim));
                let is_shared = divided.any(|dim| instruction.out.layout.stride(dim) == 0);
                if instruction.partial.is_some() && is_shared {
                    reductions.push((number, at));
                }
            }
        }
        reductions
    };
    refuses_everywhere(Rule::ChunksOverlap, reductions, |plan, &(number, at)| {
        instruction(plan, number, at).partial = None;
    });
}
