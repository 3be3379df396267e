//! Lays out the scratch again, for the values that pass from one group to another. Within a stage
//! no two share memory, so a stage may run its members in any interleaving, and may run twice.

use rustc_hash::FxHashSet;
use sumout_ir::DimId;
use sumout_plan::{Claim, LANES, Place, Region, Span, View, pack};

use super::grouping::Group;
use crate::operation::{Operation, Storage};
use crate::setting::Setting;

/// Scratch that leaves room in a 32 kB first-level cache for the operands that stream past.
const FAST_SCRATCH_BYTES: usize = 20 << 10;
/// Each lane adds up its part of a tile in the plan's precision, so a tile stays this short.
const LONGEST_TILE: usize = 1024;
/// No tile is cut shorter than this to fit that cache.
const SHORT_TILE: usize = 4 * LANES;
/// The length of a tile that is left to the second-level cache.
const SLOW_TILE: usize = 16 * LANES;
/// What the widest loop takes at a turn.
const TURN: usize = 2 * LANES;

pub struct Tiles {
    /// The positions in a tile.
    pub len: usize,
    /// The results that stay in registers.
    pub unstored: FxHashSet<Storage>,
}

/// Moves the tiles of `operations`, unless the plan's scratch is too small for them.
pub fn place(
    setting: &Setting,
    region: &Region,
    dim: DimId,
    groups: &[Group],
    operations: &mut [Operation],
) -> Option<Tiles> {
    let mut lives: Vec<Span> = vec![Span::at(0); operations.len()];
    for (moment, group) in groups.iter().enumerate() {
        for &member in group.members() {
            lives[member] = Span::at(moment);
            for arg in &operations[member].args {
                if let Storage::Tile(producer) = *arg {
                    lives[producer].last = moment;
                }
            }
        }
    }
    let mut unstored: FxHashSet<Storage> = FxHashSet::default();
    let mut claims: Vec<Claim> = Vec::with_capacity(operations.len());
    for (operation, life) in operations.iter().zip(lives) {
        let is_tile: bool = matches!(operation.out, Storage::Tile(_));
        let stays: bool = life.first == life.last && matches!(groups[life.first], Group::Stage(_));
        unstored.extend((is_tile && stays).then_some(operation.out));
        let rows: usize = operation.instruction.out.layout.len / region.tile;
        claims.push(Claim { life, len: if is_tile && !stays { rows } else { 0 } });
    }
    let needed: Vec<Claim> = claims.iter().copied().filter(|claim| claim.len > 0).collect();
    let (offsets, rows) = pack(&needed);
    let mut offsets = offsets.into_iter();
    let first_rows: Vec<Option<usize>> =
        claims.iter().map(|claim| if claim.len > 0 { offsets.next() } else { None }).collect();

    let len: usize = tile_len(setting, region, dim, rows)?;
    for operation in operations {
        let views = operation.instruction.args.iter_mut().chain([&mut operation.instruction.out]);
        for (view, storage) in views.zip(operation.args.iter().chain([&operation.out])) {
            if let Storage::Tile(producer) = *storage {
                move_tile(view, dim, first_rows[producer], [region.tile, len]);
            }
        }
    }
    Some(Tiles { len, unstored })
}

/// The longest tile whose `rows` fit the cache, evened out over a chunk.
fn tile_len(setting: &Setting, region: &Region, dim: DimId, rows: usize) -> Option<usize> {
    let room: usize = setting.plan.scratch_len.checked_div(rows).unwrap_or(usize::MAX);
    let fast: usize = FAST_SCRATCH_BYTES / setting.element_bytes() / rows.max(1);
    // Short rows cost more than a slower cache does.
    let cached: usize = if fast < SHORT_TILE { SLOW_TILE } else { fast.min(LONGEST_TILE) };
    let longest: usize = cached.max(region.tile).min(room) / LANES * LANES;
    if longest == 0 {
        return None;
    }
    let multiple: usize = if longest >= 2 * TURN { TURN } else { LANES };
    let chunk: usize = if region.slab.is_some() { usize::MAX } else { region.chunk };
    let positions: usize = setting.capacity(dim).clamp(1, chunk);
    let tiles: usize = positions.div_ceil(longest / multiple * multiple);
    Some(positions.div_ceil(tiles).next_multiple_of(multiple))
}

/// Gives `view` rows of another length, from `first_row` on. Without one, it takes no memory.
fn move_tile(view: &mut View, dim: DimId, first_row: Option<usize>, [before, after]: [usize; 2]) {
    let scaled = |elements: usize| elements / before * after;
    view.place = Place::Tile(first_row.unwrap_or(0) * after);
    view.start = scaled(view.start);
    view.layout.len = scaled(view.layout.len);
    for (_, stride) in view.layout.axes.iter_mut().filter(|(own, _)| *own != dim) {
        *stride = scaled(*stride);
    }
}
