//! Finds the scans whose rows need no others, such as a recurrent layer on a batch. Each thread
//! then takes some rows through every step, and threads do not meet at each region of each step.
//!
//! ```text
//! loop time: h = Matrix(h, w); h = Tanh(h)   =>   the same, on each thread for its own rows
//! ```
//!
//! Threads are then at different regions at once, so the buffers inside such a scan all live
//! through the whole of it.

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Op};

use super::buffers::give_offsets;
use crate::pack::Span;
use crate::plan::{
    Instruction, LANES, Loop, Place, Plan, Region, Split, Step, TargetKind, View, Work,
};

/// Fewer rows leave a matrix product waiting for its weights.
const SHORTEST_SHARE: usize = LANES / 2;

/// The elements of one step below which a scan is left to one thread, and may be straight code.
const LEAST_STEP: usize = 1 << 12;

pub(crate) fn share_scans(mut plan: Plan) -> Plan {
    if !matches!(plan.target.kind, TargetKind::Cpu { .. }) {
        return plan;
    }
    let mut phases: Vec<Vec<Step>> = std::mem::take(&mut plan.phases);
    let mut sharing = Sharing { plan: &mut plan, region: 0, has_changed: false };
    for steps in &mut phases {
        sharing.steps(steps, &Dims::default());
    }
    if sharing.has_changed {
        plan.arena_len = give_offsets(&mut plan.buffers);
    }
    Plan { phases, ..plan }
}

struct Sharing<'a> {
    plan: &'a mut Plan,
    /// The number of the next region.
    region: usize,
    has_changed: bool,
}

impl Sharing<'_> {
    /// `narrowed` has the dimensions of the enclosing loops.
    fn steps(&mut self, steps: &mut [Step], narrowed: &Dims) {
        for step in steps {
            let Step::Loop(header) = step else {
                self.region += 1;
                continue;
            };
            let narrowed: Dims = narrowed.union(&[header.dim]);
            let first: usize = self.region;
            self.steps(&mut header.body, &narrowed);
            header.shared = choose(self.plan, header, &narrowed);
            if let Some(split) = header.shared {
                self.make_room(header, split, Span { first, last: self.region - 1 });
            }
        }
    }

    fn make_room(&mut self, header: &Loop, split: Split, regions: Span) {
        let plan: &mut Plan = self.plan;
        let is_inside = |life: &Span| regions.first <= life.last && life.first <= regions.last;
        for buffer in plan.buffers.iter_mut().filter(|buffer| is_inside(&buffer.life)) {
            buffer.life.first = buffer.life.first.min(regions.first);
            buffer.life.last = buffer.life.last.max(regions.last);
        }
        let shares: usize = plan.shares(split);
        plan.threads = plan.threads.max(shares);
        let partials_len: usize = plan.partials_of_share(header).saturating_mul(shares);
        plan.partials_len = plan.partials_len.max(partials_len);
        self.has_changed = true;
    }
}

fn plain_region(step: &Step) -> Option<&Region> {
    match step {
        Step::Region(region)
            if region.persistent.is_none() && region.slab.is_none() && region.call.is_none() =>
        {
            Some(region)
        }
        _ => None,
    }
}

/// The dimension that gives `header` the most shares, if it is a scan that has any.
fn choose(plan: &Plan, header: &Loop, narrowed: &Dims) -> Option<Split> {
    let regions: Vec<&Region> = header.body.iter().map(plain_region).collect::<Option<_>>()?;
    let instructions = || regions.iter().flat_map(|region| region.instructions.stream());
    let capacity = &plan.shapes.capacity;
    let elements = instructions().map(|instruction| capacity.count(&instruction.loop_dims));
    if header.piece != 1 || elements.fold(0, usize::saturating_add) < LEAST_STEP {
        return None;
    }
    let stored = instructions().find(|own| !matches!(own.out.place, Place::Tile(_)))?;
    let candidates: Dims = stored.loop_dims.without(narrowed);
    let split = |&dim: &DimId| {
        let is_vector = |view: &View| view.layout.stride(dim) == 1;
        // A pass along another dimension reads such a value one number at a time.
        let takes_vectors = |region: &&Region| {
            let reads_vectors: bool = region.dim.is_none_or(|own| own == dim);
            let mut own = region.instructions.stream();
            own.any(|own| is_vector(&own.out) || (reads_vectors && own.args.iter().any(is_vector)))
        };
        let has_vectors: bool = regions.iter().any(takes_vectors);
        Split { dim, piece: if has_vectors { LANES } else { SHORTEST_SHARE } }
    };
    let splits = candidates.iter().map(split).filter(|split| capacity[split.dim] > split.piece);
    let independent = splits.filter(|split| has_independent_rows(plan, &regions, split.dim));
    independent.max_by_key(|split| capacity[split.dim] / split.piece)
}

/// Whether each position of `dim` writes cells of its own, and reads none that another writes.
fn has_independent_rows(plan: &Plan, regions: &[&Region], dim: DimId) -> bool {
    let instructions = || regions.iter().flat_map(|region| region.instructions.stream());
    let mut buffer_strides: FxHashMap<usize, usize> = FxHashMap::default();
    for instruction in instructions() {
        let stride: usize = instruction.out.layout.stride(dim);
        let keeps_rows: bool = match instruction.out.place {
            Place::Tile(_) => (stride > 0) == instruction.loop_dims.has(dim),
            Place::Buffer(buffer) => {
                buffer_strides.insert(buffer, stride);
                stride > 0 && instruction.loop_dims.has(dim)
            }
            Place::Const(_) | Place::Input(_) => false,
        };
        if !keeps_rows || moves_rows(plan, &instruction, dim) {
            return false;
        }
    }
    // A renaming that is read in place shows only in the strides.
    let mut tile_strides: FxHashMap<usize, usize> = FxHashMap::default();
    for instruction in instructions() {
        for view in &instruction.args {
            let written: Option<&usize> = match view.place {
                Place::Buffer(buffer) => buffer_strides.get(&buffer),
                Place::Tile(offset) => tile_strides.get(&offset),
                Place::Const(_) | Place::Input(_) => None,
            };
            if written.is_some_and(|&stride| stride != view.layout.stride(dim)) {
                return false;
            }
        }
        if let Place::Tile(offset) = instruction.out.place {
            tile_strides.insert(offset, instruction.out.layout.stride(dim));
        }
    }
    // A factor is packed once, for all threads.
    let mut packing = regions.iter().filter(|region| region.packed.is_some());
    packing.all(|region| region.instructions.at(0).args[1].layout.stride(dim) == 0)
}

/// Whether `instruction` looks up, scatters into, renames or solves along `dim`.
fn moves_rows(plan: &Plan, instruction: &Instruction, dim: DimId) -> bool {
    matches!(instruction.work, Work::Compute | Work::Product)
        && match &plan.graph[instruction.node].op {
            Op::Gather(dims) | Op::Scatter { into: dims, .. } => dims.contains(&dim),
            Op::Rename { from, to } => [*from, *to].contains(&dim),
            Op::Matrix(_, square) => square.sides().has(dim),
            _ => false,
        }
}
