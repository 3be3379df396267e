//! Turns the nodes of one phase into tasks. A carry and a store, which have no order in the graph,
//! become copies over a value that wait for its readers.
//!
//! ```text
//! h = Carry(start), next Tanh(h)   =>  state = Copy(start)
//!                                      h = Copy(state), at each step
//!                                      next = Tanh(h)
//!                                      state = Copy(next), after h
//! ```

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sumout_ir::{NodeId, Op};

use crate::plan::Work;
use crate::tasks::{TaskId, Tasks};

/// The tasks of one phase.
pub(crate) struct Lowered {
    /// Those to schedule, which leaves out constants and inputs.
    pub members: Vec<TaskId>,
    /// Those that hold the roots.
    pub outputs: Vec<TaskId>,
    /// Whether a root overwrites an input.
    pub stores: bool,
}

/// Adds the tasks that `roots` need. `earlier` has the outputs of the phases before.
pub(crate) fn phase(
    tasks: &mut Tasks,
    roots: &[NodeId],
    earlier: &FxHashMap<NodeId, TaskId>,
) -> Lowered {
    let graph = tasks.graph;
    let first = tasks.len();
    let cone = graph.cone_until(roots, |node| earlier.contains_key(&node));
    let mut task_of: FxHashMap<NodeId, TaskId> = earlier.clone();
    for &node in &cone {
        let args: SmallVec<[TaskId; 3]> = graph[node].args.iter().map(|arg| task_of[arg]).collect();
        let task = lower_node(tasks, node, &args);
        task_of.insert(node, task);
    }
    for &node in &cone {
        if let Some(next) = graph.next_of(node) {
            let reader = task_of[&node];
            let state = tasks[reader].args()[0];
            let advance = tasks.copy_over(state, task_of[&next]);
            tasks[advance].links_mut().after.push(reader);
        }
    }
    let members: Vec<TaskId> =
        (first..tasks.len()).map(TaskId::new).filter(|&task| !tasks.is_leaf(task)).collect();
    store_after_reading(tasks, &members);

    let outputs: Vec<TaskId> = roots.iter().map(|root| task_of[root]).collect();
    for &task in &outputs {
        tasks.mark_output(task);
    }
    let stores = roots.iter().any(|&root| matches!(graph[root].op, Op::Store(_) | Op::AddInto(_)));
    Lowered { members, outputs, stores }
}

/// The task that holds the value of `node`.
fn lower_node(tasks: &mut Tasks, node: NodeId, args: &[TaskId]) -> TaskId {
    let graph = tasks.graph;
    let dims = &graph[node].dims;
    match graph[node].op {
        Op::Const(_) | Op::Input(_) => tasks.leaf(node),
        Op::Sealed => args[0],
        Op::Carry(time, _) => {
            let state = tasks.add(node, Work::Copy, &dims.without(&[time.dim]), args);
            let reader = tasks.add(node, Work::Copy, dims, &[state]);
            tasks[reader].links_mut().steps = Some(time);
            reader
        }
        Op::Store(input) => {
            let cell = tasks.leaf(graph.input(input).node);
            tasks.copy_over(cell, args[0])
        }
        Op::AddInto(input) => {
            let cell = tasks.leaf(graph.input(input).node);
            let scatter = tasks.duplicate(args[0]);
            tasks.set_overwrites(scatter, cell);
            scatter
        }
        _ => tasks.add(node, Work::Compute, dims, args),
    }
}

/// Makes each task that overwrites an input wait for the other readers of that input.
fn store_after_reading(tasks: &mut Tasks, members: &[TaskId]) {
    for &reader in members {
        for slot in 0..tasks[reader].args().len() {
            let arg = tasks[reader].args()[slot];
            if let Some(store) = tasks[arg].overwritten_by()
                && store != reader
                && tasks.is_leaf(arg)
            {
                tasks[store].links_mut().after.push(reader);
            }
        }
    }
}
