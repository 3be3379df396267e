//! Finds the plan that fits a limit with the least extra work.

use std::cmp::Reverse;

use sumout_ir::DimId;

use super::Planner;
use crate::plan::{Buffer, Plan, Shapes, Split};

/// Pieces of a plate below this are too short for matrix products to run well.
const EFFICIENT_PIECE: usize = 64;
/// How many of the plates that hold the most memory are tried.
const CANDIDATES: usize = 3;

impl Planner {
    /// A plan whose [`Plan::work_bytes`] are at most `limit`, or else the leanest one found.
    ///
    /// Long pieces of a plate come first, since they repeat no work; then segments of time, which
    /// cost a second forward pass; then ever shorter pieces of a plate, without and with segments.
    pub fn plan_within(&self, shapes: &Shapes, limit: usize) -> Result<Plan, Box<Plan>> {
        let mut leanest = self.plan(shapes, &[]);
        if leanest.work_bytes() <= limit {
            return Ok(leanest);
        }
        for splits in candidates(&leanest) {
            let plan = self.plan(shapes, &splits);
            if plan.work_bytes() <= limit {
                return Ok(plan);
            }
            if plan.work_bytes() < leanest.work_bytes() {
                leanest = plan;
            }
        }
        Err(Box::new(leanest))
    }
}

/// The ways to take `whole` in pieces, the cheapest first.
fn candidates(whole: &Plan) -> Vec<Vec<Split>> {
    let capacity = &whole.shapes.capacity;
    let is_time = |dim: &DimId| whole.graph.carries().any(|(_, time)| time.dim == *dim);
    let (times, plates): (Vec<DimId>, Vec<DimId>) =
        heaviest_dims(whole).into_iter().partition(is_time);
    let halved = |&dim: &DimId| halvings(dim, capacity[dim]);
    let segments: Vec<Split> = times.iter().take(1).flat_map(halved).collect();
    let mut pieces: Vec<Split> = plates.iter().take(CANDIDATES).flat_map(halved).collect();
    pieces.sort_by_key(|split| Reverse(split.piece));
    let long_count = pieces.partition_point(|split| split.piece >= EFFICIENT_PIECE);
    let (long, short) = pieces.split_at(long_count);

    let mut candidates: Vec<Vec<Split>> =
        long.iter().chain(&segments).chain(short).map(|&split| vec![split]).collect();
    // Checkpoints and one segment weigh the same at about the square root of the length.
    let is_balanced =
        |segment: &&Split| (1..=16).contains(&(4 * capacity[segment.dim].isqrt() / segment.piece));
    for &piece in &pieces {
        candidates.extend(segments.iter().filter(is_balanced).map(|&segment| vec![piece, segment]));
    }
    candidates
}

/// Pieces of a half of `size`, of a quarter, and so on down to one position.
fn halvings(dim: DimId, size: usize) -> Vec<Split> {
    let mut splits: Vec<Split> = Vec::new();
    let mut piece = size;
    while piece > 1 {
        piece = piece.div_ceil(2);
        splits.push(Split { dim, piece });
    }
    splits
}

/// The plan's dimensions, those along which it holds the most first, and of those the longest.
fn heaviest_dims(plan: &Plan) -> Vec<DimId> {
    let held = |dim: DimId| {
        plan.largest_live_set(
            |Buffer { layout, .. }| if layout.stride(dim) > 0 { layout.len } else { 0 },
        )
    };
    let mut dims: Vec<DimId> = plan.graph.dim_ids().collect();
    dims.sort_by_cached_key(|&dim| Reverse((held(dim), plan.shapes.capacity[dim], dim)));
    dims
}
