//! A region that is being laid out, with the loops around it.

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Op};

use super::views::Views;
use crate::place::nest::{Nest, NestedLoop, NestedRegion};
use crate::plan::{Instruction, Place, Shapes, Split, Target, View};
use crate::tasks::{Positions, TaskId, Tasks};

/// What regions need besides their buffers.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    /// Elements for each thread.
    pub scratch_len: usize,
    /// Partial results of all chunks together.
    pub partials_len: usize,
    /// Elements of packed factors.
    pub packed_len: usize,
    /// The most chunks that can run at once.
    pub chunks: usize,
}

impl Needs {
    pub const NONE: Self = Self { scratch_len: 0, partials_len: 0, packed_len: 0, chunks: 1 };

    /// Regions take turns with all but the packed factors, which last through a loop.
    pub fn and(self, other: Self) -> Self {
        Self {
            scratch_len: self.scratch_len.max(other.scratch_len),
            partials_len: self.partials_len.max(other.partials_len),
            packed_len: self.packed_len.saturating_add(other.packed_len),
            chunks: self.chunks.max(other.chunks),
        }
    }
}

/// Where the members lie that have no buffer of their own.
#[derive(Default)]
pub(super) struct LocalViews {
    /// The elements in a row of the scratch.
    pub row_len: usize,
    /// Those in the scratch, each with its position among the first rows.
    pub tiles: Positions,
    pub first_rows: Vec<usize>,
    /// Those that are computed in place, each with the copy that it spares.
    pub spared_copies: FxHashMap<TaskId, TaskId>,
    /// Those that are read in place.
    pub forwarded: FxHashMap<TaskId, View>,
}

pub(super) struct Context<'a> {
    pub views: Views<'a>,
    pub tasks: &'a Tasks<'a>,
    pub nest: &'a Nest<'a>,
    pub shapes: &'a Shapes,
    pub target: &'a Target,
    /// The loops around it, outermost first.
    pub path: &'a [usize],
    pub dim: Option<DimId>,
    pub slab: Option<Split>,
    pub members: &'a [TaskId],
}

impl<'a> Context<'a> {
    pub fn new(views: Views<'a>, target: &'a Target, region: &'a NestedRegion<'a>) -> Self {
        Self {
            views,
            tasks: views.tasks,
            nest: views.nest,
            shapes: views.nest.shapes,
            target,
            path: &region.path,
            dim: region.group.dim,
            slab: region.group.slab,
            members: &region.group.tasks,
        }
    }

    pub fn innermost_loop(&self) -> Option<&'a NestedLoop> {
        self.path.last().map(|&id| &self.nest.loops[id])
    }

    /// The most positions of `dim` that an instruction sees at once.
    pub fn extent(&self, dim: DimId) -> usize {
        let in_view = self.nest.extent(self.path, dim);
        match self.slab {
            Some(slab) if slab.dim == dim => in_view.min(slab.piece),
            _ => in_view,
        }
    }

    /// Whether nothing outside the region needs `task`, which is a member.
    pub fn is_local(&self, task: TaskId) -> bool {
        self.tasks[task].overwrites().is_none() && self.views.buffers.stored(task).is_none()
    }

    pub fn unstepped(&self, dims: &Dims) -> Dims {
        self.nest.unstepped(self.path, dims)
    }

    /// The elements that `dims` span for each position of the tiled dimension.
    pub fn rows(&self, dims: &Dims) -> usize {
        let row_dims = self.unstepped(dims).without(self.dim.as_slice());
        row_dims.iter().map(|&dim| self.extent(dim).max(1)).fold(1, usize::saturating_mul)
    }

    /// The view of `task`, if it is one of `local`.
    fn local_view(&self, task: TaskId, local: &LocalViews) -> Option<View> {
        if let Some(tile) = local.tiles.get(task) {
            let extent =
                |dim: DimId| if Some(dim) == self.dim { local.row_len } else { self.extent(dim) };
            let place = Place::Tile(local.first_rows[tile].saturating_mul(local.row_len));
            let layout = self.shapes.tile_layout(&self.unstepped(self.tasks.dims(task)), extent);
            return Some(View::whole(place, self.tasks.graph[self.tasks[task].node].ty, layout));
        }
        if let Some(&copy) = local.spared_copies.get(&task) {
            return Some(self.views.view(copy, self.path, |_| false));
        }
        local.forwarded.get(&task).cloned()
    }

    /// How `task` sees its argument `slot`.
    pub fn argument(&self, task: TaskId, slot: usize, local: &LocalViews) -> View {
        let value = self.tasks[task].args()[slot];
        let view = match self.local_view(value, local) {
            Some(view) => view,
            None => self.views.view(value, self.path, |dim| self.tasks.looks_up(task, slot, dim)),
        };
        match self.tasks.op(task) {
            Some(&Op::Rename { from, to }) => self.views.renamed(view, from, to, self.path),
            _ => view,
        }
    }

    /// The instruction of `task`, without partial results.
    pub fn instruction(&self, task: TaskId, local: &LocalViews) -> Instruction {
        let tasks = self.tasks;
        let out = match self.local_view(task, local) {
            Some(view) => view,
            None => self.views.view(task, self.path, |dim| !tasks.keeps(task, dim)),
        };
        let slots = 0..tasks[task].args().len();
        Instruction {
            node: tasks[task].node,
            work: tasks[task].work,
            loop_dims: self.unstepped(&tasks.loop_dims(task)),
            out,
            partial: None,
            args: slots.map(|slot| self.argument(task, slot, local)).collect(),
        }
    }
}
