//! Finds the tasks that must run one time step after another. All else with a time dimension runs
//! outside the loop, on many steps at once.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::FxHashMap;
use sumout_ir::Time;

use crate::recompute::recompute_cheap;
use crate::tasks::{TaskId, Tasks};

/// Below this many elements a step, recomputing inside a loop costs more in dispatch than it saves.
const WIDE_STEP: usize = 256;

/// `members` as units in the order of their nodes: each recurrence is one, as is each other task.
pub(crate) fn units(tasks: &Tasks, members: &[TaskId]) -> Vec<Vec<TaskId>> {
    let mut edges: DiGraph<TaskId, ()> = DiGraph::new();
    let vertex: FxHashMap<TaskId, _> =
        members.iter().map(|&task| (task, edges.add_node(task))).collect();
    for &user in members {
        let advance = tasks[user].steps.and_then(|_| tasks[tasks[user].args[0]].overwritten_by);
        for source in tasks.prerequisites(user).chain(advance) {
            if let Some(&source) = vertex.get(&source) {
                edges.add_edge(source, vertex[&user], ());
            }
        }
    }
    let to_tasks = |component: Vec<_>| {
        let mut unit: Vec<TaskId> = component.into_iter().map(|vertex| edges[vertex]).collect();
        unit.sort_unstable();
        unit
    };
    let mut units: Vec<Vec<TaskId>> = kosaraju_scc(&edges).into_iter().map(to_tasks).collect();
    units.sort_by_key(|unit| (tasks[unit[0]].node, unit[0]));
    units
}

/// The direction in which a unit steps, if it is a recurrence.
pub(crate) fn direction(tasks: &Tasks, unit: &[TaskId]) -> Option<Time> {
    unit.iter().find_map(|&task| tasks[task].steps)
}

/// Like [`units`], with each recurrence made ready to be the body of a loop.
pub(crate) fn loop_bodies(tasks: &mut Tasks, members: &[TaskId]) -> Vec<Vec<TaskId>> {
    let (mut loops, others): (Vec<_>, Vec<_>) =
        units(tasks, members).into_iter().partition(|unit| direction(tasks, unit).is_some());
    let mut outside: Vec<TaskId> = others.concat();
    if !loops.is_empty() {
        let times: Vec<Time> = loops.iter().filter_map(|unit| direction(tasks, unit)).collect();
        let mut groups: Vec<&mut Vec<TaskId>> = loops.iter_mut().chain([&mut outside]).collect();
        recompute_cheap(tasks, &mut groups, |tasks, task| {
            let dims = tasks.loop_dims(task);
            let time = times.iter().map(|time| time.dim).find(|&dim| dims.has(dim))?;
            (tasks.count(&dims.without(&[time])) >= WIDE_STEP).then_some(time)
        });
        for (body, time) in loops.iter_mut().zip(times) {
            tasks.copy_at_boundary(body, time.dim, true);
        }
    }
    let mut units: Vec<Vec<TaskId>> =
        outside.into_iter().map(|task| vec![task]).chain(loops).collect();
    units.retain(|unit| !unit.is_empty());
    units.sort_by_key(|unit| (tasks[unit[0]].node, unit[0]));
    units
}
