//! Lays out a region that runs tile by tile.

use std::num::NonZeroUsize;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::Op;

use super::context::{Context, LocalViews, Needs};
use super::forward::{Forwarding, view_in_place};
use super::partials::Partials;
use super::tiling::{Demand, Tiling};
use crate::pack::{Claim, Packing, Span};
use crate::plan::{Grouping, Instruction, LANES, NARROW_LANES, Packer, Region, affine_blocks};
use crate::schedule::costs::cost;
use crate::tasks::{Piece, Positions, TaskId};

pub(super) fn lay_out(
    context: &Context,
    grouping: Option<&Grouping>,
    packer: &mut Packer,
) -> (Region, Needs) {
    let forwarding = Forwarding::find(context);
    let scratch = Scratch::new(context, &forwarding);
    let partials = Partials::new(context, grouping);
    let division = divide(context, scratch.rows, &partials);

    // A narrow dimension is shorter than any tile.
    let row_len = match context.dim.filter(|&dim| context.shapes.is_narrow(dim)) {
        Some(dim) => context.extent(dim).next_multiple_of(NARROW_LANES),
        None => division.tile,
    };
    let needs = Needs {
        scratch_len: scratch.rows.saturating_mul(row_len),
        partials_len: partials
            .len
            .saturating_mul(division.chunks)
            .saturating_add(partials.shared_len),
        packed_len: 0,
        chunks: division.chunks,
    };
    let local = LocalViews {
        row_len,
        tiles: scratch.tiles,
        first_rows: scratch.first_rows,
        spared_copies: forwarding.spared_copies.clone(),
        forwarded: FxHashMap::default(),
    };
    let region = Region {
        dim: context.dim,
        tile: division.tile,
        chunk: division.chunk,
        finest: division.finest.and_then(NonZeroUsize::new),
        slab: context.slab,
        persistent: division.persistent,
        partials_len: partials.len,
        run_partials_len: partials.shared_len,
        instructions: packer.pack(context.dim, instructions(context, &forwarding, local, partials)),
        ..Region::default()
    };
    (region, needs)
}

/// The rows of a thread's scratch, each one tile long.
struct Scratch {
    /// The members that live there, each with its position among the first rows.
    tiles: Positions,
    first_rows: Vec<usize>,
    rows: usize,
}

impl Scratch {
    fn new(context: &Context, forwarding: &Forwarding) -> Self {
        let needs_tile = |&task: &TaskId| {
            context.is_local(task)
                && !forwarding.is_read_in_place(task)
                && !forwarding.spared_copies.contains_key(&task)
        };
        let residents: Vec<TaskId> = context.members.iter().copied().filter(needs_tile).collect();
        let tiles = Positions::new(residents.iter().copied().zip(0..));
        let mut last_turns: Vec<u32> = vec![0; residents.len()];
        drop(residents);
        for (turn, &task) in (0..).zip(context.members) {
            let read = context.tasks[task].args().iter().map(|&value| forwarding.holder(value));
            for tile in read.chain([task]).filter_map(|value| tiles.get(value)) {
                last_turns[tile] = turn;
            }
        }
        let mut packing = Packing::default();
        let mut first_rows: Vec<usize> = Vec::with_capacity(last_turns.len());
        for (turn, &task) in context.members.iter().enumerate() {
            if let Some(tile) = tiles.get(task) {
                let life = Span { first: turn, last: last_turns[tile] as usize };
                let len = context.rows(context.tasks.dims(task));
                first_rows.push(packing.place(Claim { life, len }));
            }
        }
        Self { tiles, first_rows, rows: packing.room() }
    }
}

/// How a region's work is divided; see the fields of [`Region`].
#[derive(Default)]
struct Division {
    tile: usize,
    chunk: usize,
    finest: Option<usize>,
    /// The most chunks that there are at capacity.
    chunks: usize,
    persistent: Option<usize>,
}

fn divide(context: &Context, scratch_rows: usize, partials: &Partials) -> Division {
    let tasks = context.tasks;
    let positions = context.dim.map_or(1, |dim| context.extent(dim));
    let steps = if partials.of_members.is_empty() { persistent_steps(context) } else { None };
    let member_work =
        |&task: &TaskId| context.rows(&tasks.loop_dims(task)).saturating_mul(cost(tasks.op(task)));
    let work = context.members.iter().map(member_work).fold(0, usize::saturating_add);
    let scratch_bytes = context.target.bytes(scratch_rows);
    let cells_along = |&task: &TaskId| match (tasks.op(task), context.dim) {
        (Some(Op::Contract(_, over)), Some(dim)) if over.has(dim) => context.rows(tasks.dims(task)),
        _ => 0,
    };
    let cells = context.members.iter().map(cells_along).fold(0, usize::saturating_add);
    let demand_of = |repeats: usize| {
        Demand::new(positions, work.saturating_mul(repeats), scratch_bytes, partials.len)
            .with_totals(cells, scratch_rows)
    };

    if tasks.is_affine(context.members[0]) {
        let whole: usize = positions.max(1).checked_next_multiple_of(LANES).unwrap_or(usize::MAX);
        return Division {
            tile: whole,
            chunk: whole,
            chunks: affine_blocks(positions),
            ..Division::default()
        };
    }
    if let Some(slab) = context.slab {
        let slabs = context.nest.extent(context.path, slab.dim).div_ceil(slab.piece);
        let Tiling { tile, chunk: slabs_in_chunk } = demand_of(slabs).tiling_in_slabs(slabs);
        let chunks = slabs.div_ceil(slabs_in_chunk).max(1);
        return Division {
            tile,
            chunk: slabs_in_chunk * slab.piece,
            chunks,
            ..Division::default()
        };
    }
    let demand = demand_of(steps.unwrap_or(1));
    let Tiling { tile, chunk } = demand.tiling();
    // Two threads must not add to one row of an input.
    if context.members.iter().any(|&task| tasks.adds_in_place(task)) {
        let chunk = positions.max(1).next_multiple_of(tile);
        return Division { tile, chunk, chunks: 1, persistent: steps.map(|_| chunk), finest: None };
    }
    let persistent = steps.map(|_| demand.shortest_chunk(work));
    let is_free: bool = partials.of_members.is_empty() && steps.is_none() && chunk < positions;
    let finest: Option<usize> = is_free.then(|| demand.finest_chunk().min(chunk));
    let chunks: usize = positions.div_ceil(finest.unwrap_or(chunk)).max(1);
    Division { tile, chunk, finest, chunks, persistent }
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
    mut local: LocalViews,
    mut partials: Partials,
) -> impl Iterator<Item = Instruction> {
    context.members.iter().filter_map(move |&task| {
        if forwarding.is_read_in_place(task) {
            let view = view_in_place(context, task, &local);
            local.forwarded.insert(task, view);
            return None;
        }
        if forwarding.is_spared(context.tasks, task) {
            return None;
        }
        let partial = partials.of_members.remove(&task);
        Some(Instruction { partial, ..context.instruction(task, &local) })
    })
}
