//! Lays out a region that runs tile by tile.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{Context, LocalViews, Needs};
use super::forward::{Forwarding, view_in_place};
use super::partials::Partials;
use super::tiling::{Demand, Tiling};
use crate::pack::{Claim, Span, pack};
use crate::plan::{Instruction, NARROW_LANES, Packer, Region};
use crate::schedule::costs::cost;
use crate::tasks::{Piece, TaskId};

pub(super) fn lay_out(context: &Context, packer: &mut Packer) -> (Region, Needs) {
    let forwarding = Forwarding::find(context);
    let scratch = Scratch::new(context, &forwarding);
    let partials = Partials::new(context);
    let division = divide(context, scratch.rows, partials.len);

    // A narrow dimension is shorter than any tile.
    let row_len = match context.dim.filter(|&dim| context.shapes.is_narrow(dim)) {
        Some(dim) => context.extent(dim).next_multiple_of(NARROW_LANES),
        None => division.tile,
    };
    let needs = Needs {
        scratch_len: scratch.rows.saturating_mul(row_len),
        partials_len: partials.len.saturating_mul(division.chunks),
        packed_len: 0,
        chunks: division.chunks,
    };
    let local = LocalViews {
        row_len,
        first_rows: scratch.first_rows,
        spared_copies: forwarding.spared_copies.clone(),
        forwarded: FxHashMap::default(),
    };
    let region = Region {
        dim: context.dim,
        tile: division.tile,
        chunk: division.chunk,
        slab: context.slab,
        persistent: division.persistent,
        partials_len: partials.len,
        instructions: packer.pack(instructions(context, &forwarding, local, partials)),
        ..Region::default()
    };
    (region, needs)
}

/// The rows of a thread's scratch, each one tile long.
struct Scratch {
    /// The members that live there, each with its first row.
    first_rows: FxHashMap<TaskId, usize>,
    rows: usize,
}

impl Scratch {
    fn new(context: &Context, forwarding: &Forwarding) -> Self {
        let needs_tile = |&task: &TaskId| {
            context.is_local(task)
                && !forwarding.is_read_in_place(task)
                && !forwarding.spared_copies.contains_key(&task)
        };
        // Each task maps to the number of its claim, until the claims are packed.
        let mut first_rows: FxHashMap<TaskId, usize> = FxHashMap::default();
        let mut claims: Vec<Claim> = Vec::new();
        let count = context.members.iter().filter(|task| needs_tile(task)).count();
        first_rows.reserve(count);
        claims.reserve_exact(count);
        for (turn, task) in context.members.iter().enumerate() {
            if needs_tile(task) {
                first_rows.insert(*task, claims.len());
                let len = context.rows(&context.tasks[*task].dims);
                claims.push(Claim { life: Span::at(turn), len });
            }
            for &value in context.tasks[*task].args() {
                if let Some(&claim) = first_rows.get(&forwarding.holder(value)) {
                    claims[claim].life.last = turn;
                }
            }
        }
        let (offsets, rows) = pack(&claims);
        for number in first_rows.values_mut() {
            *number = offsets[*number];
        }
        Self { first_rows, rows }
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
