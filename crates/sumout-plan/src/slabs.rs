//! Regions with so many rows that a tile of all of them would not stay in the cache. They are taken a slab
//! of a second dimension at a time, and threads share the slabs.

use rustc_hash::FxHashSet;
use sumout_ir::DimId;

use crate::tasks::{TaskId, Tasks};
use crate::{Split, pieces};

const MANY_ROWS: usize = 512;
const SLAB_ROWS: usize = 128;
const SHORTEST_DIM: usize = 8;

/// The members that must run before the slabs, in them and after them. `members` are in order.
fn around(tasks: &Tasks, members: &[TaskId], dim: DimId) -> Option<[Vec<TaskId>; 3]> {
    let mut groups = [Vec::new(), Vec::new(), Vec::new()];
    let mut inside = FxHashSet::default();
    let mut after = FxHashSet::default();
    for &task in members {
        let waits =
            |set: &FxHashSet<TaskId>| tasks.prerequisites(task).any(|source| set.contains(&source));
        let group = if tasks.loop_dims(task).has(dim) {
            let follows = tasks
                .prerequisites(task)
                .all(|source| !inside.contains(&source) || tasks.follows(source, task, dim));
            let adds_in_place = tasks[task].overwrites.is_some() && tasks.op(task).is_some();
            if !follows || waits(&after) || adds_in_place || !pieces::is_divisible(tasks, task, dim)
            {
                return None;
            }
            inside.insert(task);
            1
        } else if waits(&inside) || waits(&after) {
            after.insert(task);
            2
        } else {
            0
        };
        groups[group].push(task);
    }
    Some(groups).filter(|groups| !groups[1].is_empty())
}

/// `members`, which are in order and run along `along`, as one region or as several, each with its slabs.
pub(crate) fn divide(
    tasks: &Tasks,
    members: Vec<TaskId>,
    along: DimId,
) -> Vec<(Vec<TaskId>, Option<Split>)> {
    let values = members.iter().flat_map(|&task| tasks[task].args.iter().copied().chain([task]));
    let across = values
        .filter(|&value| tasks[value].dims.has(along))
        .map(|value| tasks[value].dims.without(&[along]))
        .max_by_key(|dims| tasks.count(dims))
        .unwrap_or_default();
    let rows = tasks.count(&across);
    let layout = tasks.shapes.layout(&across);
    let is_worth_it = rows > MANY_ROWS && tasks.extent(along) <= rows.saturating_mul(4);
    let mut candidates =
        layout.dims().filter(|&dim| is_worth_it && tasks.extent(dim) >= SHORTEST_DIM);
    let Some((dim, [before, inside, after])) =
        candidates.find_map(|dim| Some((dim, around(tasks, &members, dim)?)))
    else {
        return vec![(members, None)];
    };
    let slab = Split { dim, piece: (tasks.extent(dim) / (rows / SLAB_ROWS)).max(1) };
    let divided = |members: Vec<TaskId>| {
        if members.is_empty() { Vec::new() } else { divide(tasks, members, along) }
    };
    [divided(before), vec![(inside, Some(slab))], divided(after)].concat()
}
