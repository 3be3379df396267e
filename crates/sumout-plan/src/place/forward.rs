//! Copies that need not be made. A copy, a renaming or a lookup at a constant position is read from where its
//! argument lies, and a value that is copied over another is computed there in the first place.

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Op};

use super::region::Site;
use crate::tasks::{Piece, TaskId};
use crate::{Place, View, Work};

#[derive(Default)]
pub(super) struct Forwarding {
    /// Each member that is read in place, with the value that holds its elements.
    sources: FxHashMap<TaskId, TaskId>,
    /// Each member that is computed in place, with the copy that it spares.
    pub targets: FxHashMap<TaskId, TaskId>,
}

impl Forwarding {
    /// The value whose memory a reader of `value` touches.
    pub fn holder(&self, value: TaskId) -> TaskId {
        self.sources.get(&value).copied().unwrap_or(value)
    }

    pub fn is_read_in_place(&self, value: TaskId) -> bool {
        self.sources.contains_key(&value)
    }
}

impl Site<'_> {
    /// The dimension and the position, if `task` is a lookup at a constant one.
    fn constant_lookup(&self, task: TaskId) -> Option<(DimId, usize)> {
        let tasks = self.placer.tasks;
        let (Some(Op::Gather(along)), &[_, index]) = (tasks.op(task), &tasks[task].args[..]) else {
            return None;
        };
        let position = tasks.graph.as_constant(tasks[index].node)? as usize;
        (position < tasks.graph.fixed_size(along[0])? && !tasks[task].dims.has(along[0]))
            .then_some((along[0], position))
    }

    /// Whether the rows of `task` are whole rows of its first argument.
    fn repeats_rows(&self, task: TaskId) -> bool {
        let tasks = self.placer.tasks;
        let Some(source) = tasks[task].args.first().map(|&source| &tasks[source]) else {
            return false;
        };
        let inner = tasks.shapes.innermost(&source.dims);
        match tasks.op(task) {
            Some(&Op::Rename { from, to }) => {
                inner.map(|dim| if dim == from { to } else { dim }) == self.dim
            }
            Some(_) => {
                self.constant_lookup(task).is_some() && self.dim.is_some() && inner == self.dim
            }
            None => {
                let is_whole = source.per_piece.is_none()
                    && self.unstepped(&source.dims) == self.unstepped(&tasks[task].dims);
                tasks[task].work == Work::Copy && is_whole && inner == self.dim
            }
        }
    }

    pub(super) fn forwarding(&self) -> Forwarding {
        let placer = self.placer;
        let tasks = self.placer.tasks;
        let mut found = Forwarding::default();
        // The padding of a piece of a row is the next piece.
        let cuts_rows = |&id: &usize| {
            placer.loops[id].piece != Piece::Step && Some(placer.loops[id].dim) == self.dim
        };
        if !placer.target.is_fused()
            || placer.target.hardware().is_some()
            || self.path.iter().any(cuts_rows)
        {
            return found;
        }
        let turns: FxHashMap<TaskId, usize> =
            self.members.iter().enumerate().map(|(turn, &task)| (task, turn)).collect();
        let reads = || {
            self.members
                .iter()
                .enumerate()
                .flat_map(|(turn, &task)| tasks[task].args.iter().map(move |&arg| (arg, turn)))
        };
        let last_reads: FxHashMap<TaskId, usize> = reads().collect();
        for &task in
            self.members.iter().filter(|&&task| self.is_local(task) && self.repeats_rows(task))
        {
            let holder = found.holder(tasks[task].args[0]);
            let overwritten =
                tasks[placer.owner(holder)].overwritten_by.and_then(|writer| turns.get(&writer));
            if overwritten.is_none_or(|end| last_reads.get(&task).is_none_or(|last| last < end)) {
                found.sources.insert(task, holder);
            }
        }

        let last_touches: FxHashMap<TaskId, usize> =
            reads().map(|(arg, turn)| (placer.owner(found.holder(arg)), turn)).collect();
        for &copy in self.members {
            let (Some(cell), Work::Copy) = (tasks[copy].overwrites, tasks[copy].work) else {
                continue;
            };
            let value = tasks[copy].args[0];
            let Some(turn) = turns.get(&value).filter(|_| self.is_local(value)) else { continue };
            let is_in_step = |&arg: &TaskId| {
                found.holder(arg) != cell
                    || arg == cell
                    || (tasks[arg].work == Work::Copy && tasks[arg].args[0] == cell)
            };
            if matches!(tasks.op(value), Some(Op::Unary(_) | Op::Binary(_) | Op::Select))
                && tasks[cell].per_piece.is_none()
                && tasks.shapes.innermost(&tasks[cell].dims) == self.dim
                && self.unstepped(&tasks[value].dims) == self.unstepped(&tasks[cell].dims)
                && turns.get(&cell).is_none_or(|first| first < turn)
                && last_touches.get(&cell).is_none_or(|last| last <= turn)
                && tasks[value].args.iter().all(is_in_step)
            {
                found.targets.entry(value).or_insert(copy);
            }
        }
        found
    }

    /// `task`, which is read in place, given how it sees its first argument.
    pub(super) fn in_place(&self, task: TaskId, mut view: View) -> View {
        if let Some((dim, position)) =
            self.constant_lookup(task).filter(|_| !matches!(view.place, Place::Const(_)))
        {
            let skipped = position.saturating_mul(view.layout.stride(dim));
            view.layout.axes.retain(|axis| axis.0 != dim);
            view.start = view.start.saturating_add(skipped);
            view.layout.len = view.layout.len.saturating_sub(skipped);
        }
        view
    }
}
