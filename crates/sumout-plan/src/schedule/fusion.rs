//! Fuses tasks that run along the same dimension into regions, so that they share one pass over
//! memory. A task that needs all of another's result starts a later region.
//!
//! ```text
//! e = Exp(x)         =>  region [rows]: e = Exp(x); total = Sum(e)
//! total = Sum(e)         region [rows]: p = e / total
//! p = e / total
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, NodeId, Op};

use super::costs::is_product;
use super::recurrences::Unit;
use crate::tasks::{Dependencies, Group, Item, Piece, Placement, Scope, TaskId, Tasks, in_order};

/// Regions and loops in running order. Each task is in one region.
pub(crate) struct Fused(pub Vec<Item>);

/// Units fuse only if their keys are equal. Of the units that are ready to run, those with the
/// least key go first, so the fields are in order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FusionKey {
    /// How long it is put off: 0 for scalars and matrix products, the length of its dimension for
    /// other tasks, and the most for a recurrence. A costly region thus waits until all that could
    /// join it is ready.
    delay: usize,
    /// The dimension that its region takes in tiles.
    tiled_dim: Option<DimId>,
    /// The unit's own number, if it must have a region or a loop to itself. The parts of one call
    /// of an external function all have that of the first.
    alone: Option<u32>,
}

impl FusionKey {
    fn new(tasks: &Tasks, scope: &Scope, unit: &Unit, number: usize) -> Self {
        let alone = |delay: usize| Self { delay, tiled_dim: None, alone: Some(number as u32) };
        let task = unit.tasks()[0];
        if !scope.target.is_fused() || (unit.time().is_none() && tasks.is_external(task)) {
            alone(0)
        } else if unit.time().is_some() {
            alone(usize::MAX)
        } else if tasks.is_affine(task) {
            Self { tiled_dim: scope.tiled_dim(tasks, task), ..alone(usize::MAX) }
        } else if is_product(tasks, scope, task, scope.stepped) {
            alone(0)
        } else {
            let tiled_dim = scope.tiled_dim(tasks, task);
            let delay = tiled_dim.map_or(0, |dim| scope.shapes.capacity[dim]);
            Self { delay, tiled_dim, alone: None }
        }
    }
}

/// By their arguments, the first part of each call so far, with the number of its unit.
#[derive(Default)]
struct Calls<'a>(FxHashMap<&'a [TaskId], Vec<(NodeId, usize)>>);

impl<'a> Calls<'a> {
    /// The number of the first unit that can share a call with `unit`, or else its own `number`.
    fn first_sibling(&mut self, tasks: &'a Tasks, unit: &Unit, number: usize) -> usize {
        let &Unit::Single(task) = unit else { return number };
        if !tasks.is_external(task) {
            return number;
        }
        let node: NodeId = tasks[task].node;
        let firsts: &mut Vec<(NodeId, usize)> = self.0.entry(tasks[task].args()).or_default();
        if let Some(&(_, first)) = firsts.iter().find(|own| tasks.graph.are_siblings(own.0, node)) {
            return first;
        }
        firsts.push((node, number));
        number
    }
}

/// Makes each recurrence a loop, and fuses the tasks inside and outside the loops.
pub(crate) fn fuse(tasks: &Tasks, scope: &Scope, units: &[Unit]) -> Fused {
    // Neighbours mostly have the same key, and then share it.
    let mut keys: Vec<FusionKey> = Vec::new();
    let mut key_of: Vec<u32> = Vec::with_capacity(units.len());
    let mut calls = Calls::default();
    for (number, unit) in units.iter().enumerate() {
        let number: usize = calls.first_sibling(tasks, unit, number);
        let key = FusionKey::new(tasks, scope, unit, number);
        if keys.last() != Some(&key) {
            keys.push(key);
        }
        key_of.push(keys.len() as u32 - 1);
    }
    let may_share = |source: TaskId, user: TaskId| can_share_tiles(tasks, scope, source, user);
    let dependencies = Dependencies::new(tasks, units, Placement::Earliest, may_share);

    let mut items: Vec<Item> = Vec::new();
    for batch in dependencies.batches(|unit| keys[key_of[unit] as usize], |_, _| true) {
        let members: Vec<TaskId> =
            batch.units.iter().flat_map(|&unit| units[unit].tasks()).copied().collect();
        let item = match units[batch.units[0]].time() {
            None => Item::Region(Group { dim: batch.key.tiled_dim, slab: None, tasks: members }),
            Some(time) => {
                let step: Vec<Unit> =
                    in_order(tasks, &members).into_iter().map(Unit::Single).collect();
                let Fused(body) = fuse(tasks, &scope.inside_recurrence(time.dim), &step);
                Item::Loop { time, piece: Piece::Step, body }
            }
        };
        items.push(item);
    }
    Fused(items)
}

/// Whether one tile of `source` is complete, and is all that the same tile of `user` needs.
fn can_share_tiles(tasks: &Tasks, scope: &Scope, source: TaskId, user: TaskId) -> bool {
    let tiled_dim = scope.tiled_dim(tasks, source);
    let result_dims = tasks.dims(source).without(scope.stepped.as_slice());
    scope.shapes.innermost(&result_dims) == tiled_dim
        && tiled_dim.is_none_or(|dim| tasks.follows(source, user, dim))
        && !is_scatter_to_share(tasks, scope, source)
}

/// Whether `task` is a scatter that would keep few of a GPU's threads busy for longer than a launch
/// takes. If its readers come in a later region, the GPU's own schedule lets all threads share it.
fn is_scatter_to_share(tasks: &Tasks, scope: &Scope, task: TaskId) -> bool {
    let (Some(gpu), Some(Op::Scatter { .. })) = (scope.target.hardware(), tasks.op(task)) else {
        return false;
    };
    let threads: usize = scope.count(scope.tiled_dim(tasks, task).as_slice()).max(1);
    let terms: usize = scope.count(&scope.loop_dims(tasks, task));
    scope.stepped.is_none() && threads < gpu.lanes && terms / threads > gpu.launch_cost
}
