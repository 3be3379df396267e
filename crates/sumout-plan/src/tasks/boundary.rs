//! Exact copies into and out of a loop over the innermost dimension of a value.
//!
//! Kernels read and write whole vectors, so past the end of a piece of a row they would run into
//! the next piece. Only a copy stops at the last element.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::DimId;

use super::items::Piece;
use super::table::Tasks;
use super::task::TaskId;
use crate::plan::{Shapes, Work};

/// Adds to `body` a copy of each value that enters or leaves its loop over `dim` with `dim`
/// innermost.
pub(crate) fn copy_at_boundary(
    tasks: &mut Tasks,
    shapes: &Shapes,
    body: &mut Vec<TaskId>,
    dim: DimId,
    piece: Piece,
) {
    let boundary = Boundary { shapes, dim, piece };
    let escaping = tasks.escaping(body);
    let leaves = |task: &TaskId| {
        escaping.contains(task)
            && tasks[*task].per_piece().is_none()
            && boundary.cuts_rows(tasks, *task)
    };
    let leaving: Vec<TaskId> = body.iter().copied().filter(leaves).collect();
    boundary.copy_in(tasks, body);
    copy_out(tasks, body, &leaving);
}

struct Boundary<'a> {
    shapes: &'a Shapes,
    dim: DimId,
    piece: Piece,
}

impl Boundary<'_> {
    fn cuts_rows(&self, tasks: &Tasks, value: TaskId) -> bool {
        self.shapes.innermost(tasks.dims(value)) == Some(self.dim)
    }

    /// Whether `user` reads no element of its argument `slot` but those that it needs.
    fn reads_exactly(&self, tasks: &Tasks, user: TaskId, slot: usize) -> bool {
        let arg = tasks[user].args()[slot];
        // A task with another dimension reads one number a step, and broadcasts it.
        let is_broadcast = self.piece == Piece::Step
            && tasks.dims(arg).len() == 1
            && tasks.loop_dims(user).len() > 1;
        tasks[user].work == Work::Copy || is_broadcast || tasks.looks_up(user, slot, self.dim)
    }

    fn copy_in(&self, tasks: &mut Tasks, body: &mut Vec<TaskId>) {
        let inside: FxHashSet<TaskId> = body.iter().copied().collect();
        let mut copies: FxHashMap<TaskId, TaskId> = FxHashMap::default();
        for user in body.clone() {
            for slot in 0..tasks[user].args().len() {
                let arg = tasks[user].args()[slot];
                if inside.contains(&arg)
                    || !self.cuts_rows(tasks, arg)
                    || self.reads_exactly(tasks, user, slot)
                {
                    continue;
                }
                let copy = match copies.get(&arg) {
                    Some(&copy) => copy,
                    None => {
                        let dims = &tasks.dims(arg).clone();
                        let copy = tasks.add(tasks[arg].node, Work::Copy, dims, &[arg]);
                        copies.insert(arg, copy);
                        body.push(copy);
                        copy
                    }
                };
                tasks.set_arg(user, slot, copy);
            }
        }
    }
}

/// Readers outside keep the old id, which becomes the copy of a new task that stays inside.
fn copy_out(tasks: &mut Tasks, body: &mut Vec<TaskId>, leaving: &[TaskId]) {
    let mut insiders: FxHashMap<TaskId, TaskId> = FxHashMap::default();
    for &task in leaving {
        let insider = tasks.duplicate(task);
        insiders.insert(task, insider);
        body.push(insider);
    }
    tasks.redirect(body, &insiders);
    for &user in body.iter() {
        for earlier in &mut tasks[user].links_mut().after {
            *earlier = insiders.get(earlier).copied().unwrap_or(*earlier);
        }
    }
    for &task in leaving {
        tasks.set_args(task, &[insiders[&task]]);
        let copy = &mut tasks[task];
        copy.work = Work::Copy;
        copy.links_mut().steps = None;
        copy.links_mut().after.clear();
    }
}
