//! Finds the values that outlive a region, and the regions through which each must be kept.
//!
//! ```text
//! 0: e = Exp(x); total = Sum(e)  =>  e stays in a tile
//! 1: scale = Log(total)              total lives from 0 to 1
//! 2: y = x * scale                   scale lives from 1 to 2, and the output y from 2 on
//! ```

use super::nest::{Nest, NestedLoop};
use crate::pack::Span;
use crate::plan::Target;
use crate::tasks::{TaskId, Tasks};

/// A value that needs a buffer.
pub(crate) struct Lifetime {
    pub task: TaskId,
    /// The regions through which it is kept. The last one releases it.
    pub life: Span,
    /// The region that first writes it.
    pub writer: usize,
    /// How many loops enclose all its uses. It holds only one piece of each of those.
    pub depth: usize,
    /// Whether the forward pass writes it and the adjoint pass reads it.
    pub saved: bool,
}

/// Where in the schedule a value is read or written. Every task has one, so it is kept small.
#[derive(Clone, Copy)]
struct Usage {
    first_region: u32,
    last_region: u32,
    /// How many loops enclose all of it.
    depth: u16,
    by_adjoint: bool,
}

/// The lifetimes, in the order of their tasks.
pub(crate) fn find(tasks: &Tasks, nest: &Nest, target: &Target) -> Vec<Lifetime> {
    let mut lifetimes: Vec<Lifetime> = Vec::new();
    for (at, usage) in usages(tasks, nest).into_iter().enumerate() {
        let task = TaskId::new(at);
        let Some(mut usage) = usage else { continue };
        if tasks.is_leaf(task) {
            continue;
        }
        let is_output = tasks.is_output(task)
            || tasks[task].overwritten_by().is_some_and(|update| tasks.is_output(update));
        if is_output {
            usage.last_region = nest.regions.len() as u32;
            usage.depth = 0;
        } else if usage.first_region == usage.last_region && target.is_fused() {
            continue;
        }
        lifetimes.push(Lifetime {
            task,
            life: life(nest, usage),
            writer: usage.first_region as usize,
            depth: usage.depth.into(),
            saved: usage.by_adjoint && !tasks.graph.origin_of(tasks[task].node).adjoint,
        });
    }
    lifetimes
}

/// The usage of each task that owns its place.
fn usages(tasks: &Tasks, nest: &Nest) -> Vec<Option<Usage>> {
    let mut usages: Vec<Option<Usage>> = vec![None; tasks.len()];
    for (here, region) in (0..).zip(&nest.regions) {
        let depth = region.path.len() as u16;
        let unused = Usage { first_region: here, last_region: here, depth, by_adjoint: false };
        for task in &region.group.tasks {
            let is_adjoint = tasks.graph.origin_of(tasks[*task].node).adjoint;
            for &value in tasks[*task].args().iter().chain([task]) {
                let usage = usages[tasks.owner(value).index()].get_or_insert(unused);
                let first_path = &nest.regions[usage.first_region as usize].path;
                let shared_loops = region.path.iter().zip(first_path).take_while(|(a, b)| a == b);
                usage.last_region = here;
                usage.depth = usage.depth.min(shared_loops.count() as u16);
                usage.by_adjoint |= is_adjoint;
            }
        }
    }
    usages
}

/// A value that crosses the boundary of a loop lives through all of that loop. No region inside
/// knows which turn is the last, so the region after the loop releases it.
fn life(nest: &Nest, usage: Usage) -> Span {
    let crossed_loop = |region: usize| -> Option<&NestedLoop> {
        let id = nest.regions.get(region)?.path.get(usize::from(usage.depth))?;
        Some(&nest.loops[*id])
    };
    let first = usage.first_region as usize;
    let last = usage.last_region as usize;
    Span {
        first: crossed_loop(first).map_or(first, |crossed| crossed.regions.start),
        last: crossed_loop(last).map_or(last, |crossed| crossed.regions.end),
    }
}
