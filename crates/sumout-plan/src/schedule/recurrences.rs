//! Finds the tasks that must run one time step after another. All else with a time dimension runs
//! outside the loop, on many steps at once.
//!
//! ```text
//! u = Exp(x)               =>  u = Exp(x)
//! h = Carry, next h * u        for each step: h = state; state = h * u
//! y = Log(h)                   y = Log(h)
//! ```

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sumout_ir::{DimId, Op, Time};

use super::cheap::recompute_cheap;
use crate::tasks::{Piece, Scope, TaskId, Tasks, copy_at_boundary};

/// Below this many elements a step, recomputing inside a loop costs more in dispatch than it saves.
const WIDE_STEP: usize = 256;

/// Tasks that are scheduled as one: a recurrence, or a single task.
pub(crate) enum Unit {
    Single(TaskId),
    /// Few units are recurrences, so a box keeps the others small.
    Recurrence(Box<Recurrence>),
}

impl Unit {
    /// A recurrence if one of `members` reads a state; otherwise there is only one.
    fn new(tasks: &Tasks, members: &[TaskId]) -> Self {
        match members.iter().find_map(|&task| tasks[task].steps()) {
            Some(time) => Self::Recurrence(Box::new(Recurrence { time, tasks: members.to_vec() })),
            None => {
                assert!(members.len() == 1, "every cycle passes through a state");
                Self::Single(members[0])
            }
        }
    }

    /// The direction of a recurrence.
    pub fn time(&self) -> Option<Time> {
        match self {
            Self::Single(_) => None,
            Self::Recurrence(recurrence) => Some(recurrence.time),
        }
    }

    pub fn tasks(&self) -> &[TaskId] {
        match self {
            Self::Single(task) => std::slice::from_ref(task),
            Self::Recurrence(recurrence) => &recurrence.tasks,
        }
    }
}

/// The tasks of a loop over time.
pub(crate) struct Recurrence {
    time: Time,
    tasks: Vec<TaskId>,
}

impl AsRef<[TaskId]> for Unit {
    fn as_ref(&self) -> &[TaskId] {
        self.tasks()
    }
}

/// `members` as units in the order of their nodes, with each recurrence ready to be the body of a
/// loop.
pub(crate) fn find(tasks: &mut Tasks, scope: &Scope, members: &[TaskId]) -> Vec<Unit> {
    let mut loops: Vec<Recurrence> = Vec::new();
    let mut outside: Vec<TaskId> = Vec::new();
    for unit in units(tasks, members) {
        match unit {
            Unit::Recurrence(recurrence) => loops.push(*recurrence),
            Unit::Single(task) => outside.push(task),
        }
    }
    if !loops.is_empty() {
        recompute_wide_steps(tasks, scope, &mut loops, &mut outside);
    }
    let mut units: Vec<Unit> = Vec::with_capacity(outside.len() + loops.len());
    for Recurrence { time, tasks: mut body } in loops {
        copy_at_boundary(tasks, scope.shapes, &mut body, time.dim, Piece::Step);
        if !body.is_empty() {
            units.push(Unit::Recurrence(Box::new(Recurrence { time, tasks: body })));
        }
    }
    units.extend(outside.into_iter().map(|task| Unit::new(tasks, &[task])));
    sort_by_node(tasks, &mut units);
    units
}

/// `members` as units in the order of their nodes. A recurrence is a cycle of dependencies.
pub(super) fn units(tasks: &Tasks, members: &[TaskId]) -> Vec<Unit> {
    let has_recurrence = members.iter().any(|&task| tasks[task].steps().is_some());
    let mut units: Vec<Unit> = if has_recurrence {
        strongly_connected(tasks, members)
    } else {
        members.iter().copied().map(Unit::Single).collect()
    };
    sort_by_node(tasks, &mut units);
    units
}

fn strongly_connected(tasks: &Tasks, members: &[TaskId]) -> Vec<Unit> {
    let mut edges: DiGraph<TaskId, ()> = DiGraph::new();
    let mut vertex_of: FxHashMap<TaskId, NodeIndex> = FxHashMap::default();
    vertex_of.reserve(members.len());
    for &task in members {
        vertex_of.insert(task, edges.add_node(task));
    }
    for &user in members {
        // The reader of a state also depends on what overwrote it in the step before.
        let advance = match tasks[user].steps() {
            Some(_) => tasks[tasks[user].args()[0]].overwritten_by(),
            None => None,
        };
        for source in tasks.prerequisites(user).chain(advance) {
            if let Some(&source) = vertex_of.get(&source) {
                edges.add_edge(source, vertex_of[&user], ());
            }
        }
    }
    let mut units: Vec<Unit> = Vec::new();
    for component in kosaraju_scc(&edges) {
        let mut members: SmallVec<[TaskId; 1]> =
            component.into_iter().map(|vertex| edges[vertex]).collect();
        members.sort_unstable();
        units.push(Unit::new(tasks, &members));
    }
    units
}

fn sort_by_node(tasks: &Tasks, units: &mut [Unit]) {
    units.sort_unstable_by_key(|unit| (tasks[unit.tasks()[0]].node, unit.tasks()[0]));
}

/// Recomputes the cheap values that would otherwise be stored for all steps, to cross the boundary
/// of a loop.
fn recompute_wide_steps(
    tasks: &mut Tasks,
    scope: &Scope,
    loops: &mut [Recurrence],
    outside: &mut Vec<TaskId>,
) {
    let mut time_dims: Vec<DimId> = Vec::new();
    for time in loops.iter().map(|recurrence| recurrence.time) {
        if !time_dims.contains(&time.dim) {
            time_dims.push(time.dim);
        }
    }
    let mut groups: Vec<&mut Vec<TaskId>> =
        loops.iter_mut().map(|recurrence| &mut recurrence.tasks).collect();
    groups.push(outside);
    recompute_cheap(tasks, scope, &mut groups, |tasks, task| {
        let dims = tasks.loop_dims(task);
        let time = time_dims.iter().copied().find(|&dim| dims.has(dim))?;
        let is_wide: bool = scope.count(&dims.without(&[time])) >= WIDE_STEP;
        (is_wide && !reorders(tasks, scope, task)).then_some(time)
    });
}

/// Whether `task` is a lookup in a table of about its own size. Doing that again would read as much
/// memory as its saved result has, and out of order.
fn reorders(tasks: &Tasks, scope: &Scope, task: TaskId) -> bool {
    let count = |own: TaskId| scope.count(tasks.dims(own));
    matches!(tasks.op(task), Some(Op::Gather(_)))
        && (count(task) / 2..=count(task)).contains(&count(tasks[task].args()[0]))
}
