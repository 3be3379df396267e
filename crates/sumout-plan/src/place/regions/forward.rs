//! Finds the copies that need not be made. A copy, a renaming or a lookup at a constant position is
//! read from where its argument lies, and a value that is copied over another is computed there.
//!
//! ```text
//! h = Copy(state); next = Tanh(h); state = Copy(next)  =>  state = Tanh(state)
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, Op};

use super::context::{Context, LocalViews};
use crate::plan::{Place, TargetKind, View, Work};
use crate::tasks::{Piece, TaskId, Tasks};

#[derive(Default)]
pub(super) struct Forwarding {
    /// Each member that is read in place, with the value that holds its elements.
    holders: FxHashMap<TaskId, TaskId>,
    /// Each member that is computed in place, with the copy that it spares.
    pub spared_copies: FxHashMap<TaskId, TaskId>,
}

/// For some values, a position among the members of the region.
type Turns = FxHashMap<TaskId, u32>;

impl Forwarding {
    pub fn find(context: &Context) -> Self {
        let mut found = Self::default();
        // The padding of a piece of a row is the next piece, so only a copy may touch it.
        let cuts_rows = context.path.iter().any(|&id| {
            let around = &context.nest.loops[id];
            around.piece != Piece::Step && Some(around.dim) == context.dim
        });
        if matches!(context.target.kind, TargetKind::Cpu { .. }) && !cuts_rows {
            let turns = turns_around_stores(context);
            found.read_in_place(context, &turns);
            found.compute_in_place(context, &turns);
        }
        found
    }

    /// The value whose memory a reader of `value` touches.
    pub fn holder(&self, value: TaskId) -> TaskId {
        self.holders.get(&value).copied().unwrap_or(value)
    }

    pub fn is_read_in_place(&self, value: TaskId) -> bool {
        self.holders.contains_key(&value)
    }

    /// Whether `task` copies a value that is already computed where it would go.
    pub fn is_spared(&self, tasks: &Tasks, task: TaskId) -> bool {
        tasks[task].args().first().is_some_and(|value| self.spared_copies.get(value) == Some(&task))
    }

    fn read_in_place(&mut self, context: &Context, turns: &Turns) {
        let tasks = context.tasks;
        let may_be_forwarded = |arg: &TaskId| !is_elementwise(tasks, *arg) && !tasks.is_leaf(*arg);
        let last_reads = last_reads(context, |arg| Some(arg).filter(may_be_forwarded));
        for &task in context.members {
            if !context.is_local(task) || !repeats_rows(context, task) {
                continue;
            }
            let holder = self.holder(tasks[task].args()[0]);
            if let Some(writer) = tasks[tasks.owner(holder)].overwritten_by()
                && let Some(overwritten) = turns.get(&writer)
                && last_reads.get(&task).is_some_and(|last| last >= overwritten)
            {
                // The copy is still needed when its source has changed.
                continue;
            }
            self.holders.insert(task, holder);
        }
    }

    fn compute_in_place(&mut self, context: &Context, turns: &Turns) {
        let tasks = context.tasks;
        let is_cell = |value: &TaskId| tasks[*value].overwritten_by().is_some();
        let cell_of = |arg: TaskId| Some(tasks.owner(self.holder(arg))).filter(is_cell);
        let last_reads = last_reads(context, cell_of);
        for &copy in context.members {
            let Some(cell) = tasks[copy].overwrites() else { continue };
            if tasks[copy].work != Work::Copy {
                continue;
            }
            let value = tasks[copy].args()[0];
            let Some(turn) = turns.get(&value) else { continue };
            let has_same_rows = tasks[cell].per_piece().is_none()
                && context.shapes.innermost(tasks.dims(cell)) == context.dim
                && context.unstepped(tasks.dims(value)) == context.unstepped(tasks.dims(cell));
            let is_cell_free = turns.get(&cell).is_none_or(|first_write| first_write < turn)
                && last_reads.get(&cell).is_none_or(|last| last <= turn);
            // An argument that lies in the cell must be read at the element that is being written.
            let is_aligned = |&arg: &TaskId| {
                self.holder(arg) != cell
                    || arg == cell
                    || (tasks[arg].work == Work::Copy && tasks[arg].args()[0] == cell)
            };
            if context.is_local(value)
                && is_elementwise(tasks, value)
                && has_same_rows
                && is_cell_free
                && tasks[value].args().iter().all(is_aligned)
            {
                self.spared_copies.entry(value).or_insert(copy);
            }
        }
    }
}

/// The view of `task`, which is read in place.
pub(super) fn view_in_place(context: &Context, task: TaskId, local: &LocalViews) -> View {
    let mut view = context.argument(task, 0, local);
    if let Some(ConstantLookup { dim, position }) = constant_lookup(context.tasks, task)
        && !matches!(view.place, Place::Const(_))
    {
        let skipped = position.saturating_mul(view.layout.stride(dim));
        view.layout.axes.retain(|(own, _)| *own != dim);
        view.start = view.start.saturating_add(skipped);
        view.layout.len = view.layout.len.saturating_sub(skipped);
    }
    view
}

fn is_elementwise(tasks: &Tasks, task: TaskId) -> bool {
    matches!(tasks.op(task), Some(Op::Unary(_) | Op::Binary(_) | Op::Select))
}

/// The turns of the members that overwrite a value, of their arguments, and of those values.
fn turns_around_stores(context: &Context) -> Turns {
    let tasks = context.tasks;
    let mut wanted: FxHashSet<TaskId> = FxHashSet::default();
    for &task in context.members {
        if let Some(cell) = tasks[task].overwrites() {
            wanted.extend([task, cell].iter().chain(tasks[task].args()));
        }
    }
    let turns = context.members.iter().copied().zip(0..);
    turns.filter(|(task, _)| wanted.contains(task)).collect()
}

/// The last member to read each value, where an argument counts as `value_of(argument)`, if any.
fn last_reads(context: &Context, value_of: impl Fn(TaskId) -> Option<TaskId>) -> Turns {
    let mut last = Turns::default();
    for (turn, &task) in (0..).zip(context.members) {
        for value in context.tasks[task].args().iter().filter_map(|&arg| value_of(arg)) {
            last.insert(value, turn);
        }
    }
    last
}

struct ConstantLookup {
    dim: DimId,
    position: usize,
}

fn constant_lookup(tasks: &Tasks, task: TaskId) -> Option<ConstantLookup> {
    let Some(Op::Gather(along)) = tasks.op(task) else { return None };
    let &[_, index] = tasks[task].args() else { return None };
    let dim = along[0];
    let position = tasks.graph.as_constant(tasks[index].node)? as usize;
    let is_inside = position < tasks.graph.fixed_size(dim)?;
    (is_inside && !tasks.dims(task).has(dim)).then_some(ConstantLookup { dim, position })
}

/// Whether the rows of `task` are whole rows of its first argument.
fn repeats_rows(context: &Context, task: TaskId) -> bool {
    let tasks = context.tasks;
    let Some(&source) = tasks[task].args().first() else { return false };
    let innermost = context.shapes.innermost(tasks.dims(source));
    match tasks.op(task) {
        Some(&Op::Rename { from, to }) => {
            let has_same_padding = context.shapes.is_narrow(from) == context.shapes.is_narrow(to);
            has_same_padding
                && innermost.map(|dim| if dim == from { to } else { dim }) == context.dim
        }
        Some(_) => {
            constant_lookup(tasks, task).is_some()
                && context.dim.is_some()
                && innermost == context.dim
        }
        None => {
            let is_whole = tasks[source].per_piece().is_none()
                && context.unstepped(tasks.dims(source)) == context.unstepped(tasks.dims(task));
            tasks[task].work == Work::Copy && is_whole && innermost == context.dim
        }
    }
}
