//! Lays out a region that runs tile by tile.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::DimId;

use super::context::{Context, LocalViews, Needs};
use super::forward::{Forwarding, view_in_place};
use super::partials::Partials;
use super::tiling::{Demand, Tiling};
use crate::pack::{Claim, Span, pack};
use crate::plan::{Instruction, Place, Region, View};
use crate::schedule::costs::cost;
use crate::tasks::{Piece, TaskId};

pub(super) fn lay_out(context: &Context) -> (Region, Needs) {
    let forwarding = Forwarding::find(context);
    let scratch = Scratch::new(context, &forwarding);
    let partials = Partials::new(context);
    let division = divide(context, scratch.rows, partials.len);

    let needs = Needs {
        scratch_len: scratch.rows.saturating_mul(division.tile),
        partials_len: partials.len.saturating_mul(division.chunks),
        packed_len: 0,
        chunks: division.chunks,
    };
    let tiles = scratch.views(context, division.tile);
    let region = Region {
        dim: context.dim,
        tile: division.tile,
        chunk: division.chunk,
        slab: context.slab,
        persistent: division.persistent,
        partials_len: partials.len,
        instructions: instructions(context, &forwarding, tiles, partials),
        ..Region::default()
    };
    (region, needs)
}

/// The rows of a thread's scratch, each one tile long.
struct Scratch {
    /// The members that live there.
    tasks: Vec<TaskId>,
    first_rows: Vec<usize>,
    rows: usize,
}

impl Scratch {
    fn new(context: &Context, forwarding: &Forwarding) -> Self {
        let mut lives: FxHashMap<TaskId, Span> = FxHashMap::default();
        for (turn, task) in context.members.iter().enumerate() {
            for &value in context.tasks[*task].args().iter().chain([task]) {
                let life = lives.entry(forwarding.holder(value)).or_insert(Span::at(turn));
                life.last = turn;
            }
        }
        let needs_tile = |&task: &TaskId| {
            context.is_local(task)
                && !forwarding.is_read_in_place(task)
                && !forwarding.spared_copies.contains_key(&task)
        };
        let tasks: Vec<TaskId> = context.members.iter().copied().filter(needs_tile).collect();
        let claim = |&task: &TaskId| Claim {
            life: lives[&task],
            len: context.rows(&context.tasks[task].dims),
        };
        let claims: Vec<Claim> = tasks.iter().map(claim).collect();
        let (first_rows, rows) = pack(&claims);
        Self { tasks, first_rows, rows }
    }

    fn views(&self, context: &Context, tile: usize) -> LocalViews {
        let extent = |dim: DimId| if Some(dim) == context.dim { tile } else { context.extent(dim) };
        let view = |task: TaskId, first_row: usize| {
            let task = &context.tasks[task];
            let place = Place::Tile(first_row.saturating_mul(tile));
            let layout = context.shapes.tile_layout(&context.unstepped(&task.dims), extent);
            View::whole(place, context.tasks.graph[task.node].ty, layout)
        };
        let placed = self.tasks.iter().zip(&self.first_rows);
        placed.map(|(&task, &first_row)| (task, view(task, first_row))).collect()
    }
}

/// How a region's work is divided; see the fields of [`Region`].
struct Division {
    tile: usize,
    chunk: usize,
    /// How many chunks there are at capacity.
    chunks: usize,
    persistent: Option<usize>,
}

fn divide(context: &Context, scratch_rows: usize, partials_len: usize) -> Division {
    let tasks = context.tasks;
    let positions = context.dim.map_or(1, |dim| context.extent(dim));
    let steps = if partials_len == 0 { persistent_steps(context) } else { None };
    let member_work =
        |&task: &TaskId| context.rows(&tasks.loop_dims(task)).saturating_mul(cost(tasks.op(task)));
    let work = context.members.iter().map(member_work).fold(0, usize::saturating_add);
    let scratch_bytes = context.target.bytes(scratch_rows);
    let demand_of = |repeats: usize| {
        Demand::new(positions, work.saturating_mul(repeats), scratch_bytes, partials_len)
    };

    if let Some(slab) = context.slab {
        let slabs = context.nest.extent(context.path, slab.dim).div_ceil(slab.piece);
        let Tiling { tile, chunk: slabs_in_chunk } = demand_of(slabs).tiling_in_slabs(slabs);
        let chunks = slabs.div_ceil(slabs_in_chunk).max(1);
        return Division { tile, chunk: slabs_in_chunk * slab.piece, chunks, persistent: None };
    }
    let demand = demand_of(steps.unwrap_or(1));
    let Tiling { tile, chunk } = demand.tiling();
    // Two threads must not add to one row of an input.
    if context.members.iter().any(|&task| tasks.adds_in_place(task)) {
        let chunk = positions.max(1).next_multiple_of(tile);
        return Division { tile, chunk, chunks: 1, persistent: steps.map(|_| chunk) };
    }
    let persistent = steps.map(|_| demand.shortest_chunk());
    Division { tile, chunk, chunks: positions.div_ceil(chunk).max(1), persistent }
}

/// The steps of the recurrence whose whole body the region is, if no position of it needs another.
fn persistent_steps(context: &Context) -> Option<usize> {
    let tasks = context.tasks;
    let dim = context.dim?;
    let around = context.innermost_loop()?;
    if around.piece != Piece::Step || around.regions.len() != 1 {
        return None;
    }
    let written: FxHashSet<TaskId> =
        context.members.iter().map(|&task| tasks.owner(task)).collect();
    for &task in context.members {
        for (slot, arg) in tasks[task].args().iter().enumerate() {
            if written.contains(arg) && tasks.looks_up(task, slot, dim) {
                return None;
            }
        }
    }
    let outer_loops = &context.path[..context.path.len() - 1];
    Some(context.nest.extent(outer_loops, around.dim))
}

fn instructions(
    context: &Context,
    forwarding: &Forwarding,
    tiles: LocalViews,
    partials: Partials,
) -> Vec<Instruction> {
    let mut local = tiles;
    for (&value, &copy) in &forwarding.spared_copies {
        local.insert(value, context.views.view(copy, context.path, |_| false));
    }
    let mut instructions: Vec<Instruction> = Vec::new();
    for (&task, partial) in context.members.iter().zip(partials.of_members) {
        if forwarding.is_read_in_place(task) {
            let view = view_in_place(context, task, &local);
            local.insert(task, view);
        } else if !forwarding.is_spared(context.tasks, task) {
            instructions.push(Instruction { partial, ..context.instruction(task, &local) });
        }
    }
    instructions
}
