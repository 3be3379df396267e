//! Finds the plan that fits a limit with the least extra work.

use sumout_ir::DimId;

use crate::{Plan, Planner, Shapes, Split};

/// Pieces of a plate below this are too short for matrix products to run well.
const EFFICIENT_PIECE: usize = 64;
/// How many of the dimensions that hold the most memory are tried.
const CANDIDATES: usize = 3;

impl Planner {
    /// A plan whose [`Plan::work_bytes`] are at most `limit`, or else the leanest one found.
    ///
    /// Long pieces of a plate come first, since they repeat no work; then segments of time, which
    /// cost a second forward pass; then ever shorter pieces of a plate, with and without segments.
    pub fn plan_within(&self, shapes: &Shapes, limit: usize) -> Result<Plan, Box<Plan>> {
        let whole = self.plan(shapes, &[]);
        if whole.work_bytes() <= limit {
            return Ok(whole);
        }
        let is_time = |dim: &DimId| self.graph.carries().any(|(_, time)| time.dim == *dim);
        let (times, plates): (Vec<DimId>, Vec<DimId>) =
            heaviest_dims(&whole).into_iter().partition(is_time);
        let halvings = |&dim: &DimId| {
            let halve = |&piece: &usize| (piece > 1).then(|| piece.div_ceil(2));
            std::iter::successors(Some(shapes.capacity[dim]), halve)
                .skip(1)
                .map(move |piece| Split { dim, piece })
        };
        let mut pieces: Vec<Split> = plates.iter().take(CANDIDATES).flat_map(halvings).collect();
        pieces.sort_by_key(|split| std::cmp::Reverse(split.piece));
        let (long, short) =
            pieces.split_at(pieces.partition_point(|split| split.piece >= EFFICIENT_PIECE));
        let segments: Vec<Split> = times.iter().take(1).flat_map(halvings).collect();

        let mut leanest = whole;
        let attempt = |splits: &[Split], leanest: &mut Plan| {
            let plan = self.plan(shapes, splits);
            if plan.work_bytes() < leanest.work_bytes() {
                *leanest = plan;
            }
            leanest.work_bytes() <= limit
        };
        let alone =
            long.iter().chain(&segments).chain(short).any(|&split| attempt(&[split], &mut leanest));
        // Checkpoints and one segment weigh the same at about the square root of the length.
        let balanced = segments.iter().filter(|split| {
            (1..=16).contains(&(4 * shapes.capacity[split.dim].isqrt() / split.piece))
        });
        let mut pairs =
            pieces.iter().flat_map(|&piece| balanced.clone().map(move |&segment| [piece, segment]));
        if alone || pairs.any(|pair| attempt(&pair, &mut leanest)) {
            Ok(leanest)
        } else {
            Err(Box::new(leanest))
        }
    }
}

/// The dimensions of the plan's work, those along which it holds the most first.
fn heaviest_dims(plan: &Plan) -> Vec<DimId> {
    let held = |dim: DimId| {
        plan.largest_live_set(
            |buffer| if buffer.layout.stride(dim) > 0 { buffer.layout.len } else { 0 },
        )
    };
    let mut dims: Vec<(usize, usize, DimId)> =
        plan.graph.dim_ids().map(|dim| (held(dim), plan.shapes.capacity[dim], dim)).collect();
    dims.sort_unstable_by(|a, b| b.cmp(a));
    dims.into_iter().map(|(.., dim)| dim).collect()
}
