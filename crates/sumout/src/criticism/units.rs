//! The memory of WAIC and LOO, neither of which holds the matrix of draws by units.

use sumout_ir::{DimId, Graph, Sizes};
use sumout_model::record::{Record, SiteKind};
use sumout_objective::Objective;
use sumout_plan::{BufferReport, BufferRole, host_buffer, total_bytes};
use sumout_stats::{LeftOut, Waic};

use crate::array::named_sizes;

/// The most that LOO takes for a block of rows at all draws.
const BLOCK_BYTES: usize = 32 << 20;
/// What is held for each unit besides WAIC's totals or LOO's results: its share of the answer, and
/// whether it counts.
const PER_UNIT: usize = size_of::<f64>() + size_of::<bool>();

/// The independent units of one observed site. Its rows lie along its longest dimension.
pub struct Units<'a> {
    site: &'a str,
    pub dims: Vec<(String, usize)>,
    pub count: usize,
    /// The position of the longest dimension.
    pub axis: usize,
    /// Its size.
    pub rows: usize,
}

/// How LOO goes through some units.
pub struct Blocks {
    /// The rows in one block.
    pub rows: usize,
    pub buffers: Vec<BufferReport>,
}

impl<'a> Units<'a> {
    pub fn new(site: &'a str, graph: &Graph, order: &[DimId], sizes: &Sizes) -> Self {
        let longest = order.iter().map(|&dim| sizes[dim]).enumerate().max_by_key(|&(_, size)| size);
        let (axis, rows) = longest.unwrap_or((0, 1));
        Self { site, dims: named_sizes(graph, order, sizes), count: sizes.count(order), axis, rows }
    }

    fn buffer(&self, element_bytes: usize) -> BufferReport {
        host_buffer(self.site, BufferRole::Criticism, self.dims.clone(), element_bytes)
    }

    pub fn for_waic(&self) -> Vec<BufferReport> {
        vec![self.buffer(size_of::<Waic>() + PER_UNIT)]
    }

    /// The largest blocks that suit the bytes that are `spare`.
    pub fn for_loo(&self, draws: usize, spare: usize) -> Blocks {
        let results = self.buffer(size_of::<LeftOut>() + size_of::<f64>() + PER_UNIT);
        let all_rows = self.rows.max(1);
        let units_in_a_row = self.count / all_rows;
        let row_bytes = units_in_a_row.saturating_mul(draws).saturating_mul(size_of::<f64>());
        // Half of what is spare stays for the query that fills the block.
        let block_bytes = (spare.saturating_sub(results.bytes) / 2).min(BLOCK_BYTES);
        let rows = (block_bytes / row_bytes.max(1)).clamp(1, all_rows);
        let dims = vec![("draws".into(), draws), ("block".into(), units_in_a_row * rows)];
        let block = host_buffer(self.site, BufferRole::Criticism, dims, size_of::<f64>());
        Blocks { rows, buffers: vec![results, block] }
    }
}

/// The most that WAIC or LOO holds for any observed site, if `spare` bytes are left for it.
pub fn forecast(
    objective: &Objective,
    record: &Record,
    sizes: &Sizes,
    draws: usize,
    spare: usize,
) -> Vec<BufferReport> {
    let whole_plate = |dim: &DimId| record.subsamples.get(dim).map_or(*dim, |source| source.full);
    let mut candidates = Vec::new();
    for term in &objective.terms {
        let mut sites = term.members.iter().map(|&at| &objective.joint.member(at).site);
        let Some(site) = sites.find(|site| site.kind == SiteKind::Observed) else { continue };
        let plates: Vec<DimId> = term.plates.iter().map(whole_plate).collect();
        let units = Units::new(&site.name, &record.graph, &plates, sizes);
        candidates.push(units.for_waic());
        candidates.push(units.for_loo(draws, spare).buffers);
    }
    candidates.into_iter().max_by_key(|buffers| total_bytes(buffers)).unwrap_or_default()
}
