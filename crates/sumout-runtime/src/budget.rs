//! Plans within a limit on memory, and says what would fit when nothing does.

use std::cmp::Reverse;

use sumout_ir::{DimId, Extent, Sizes};
use sumout_model::{Error, ErrorKind, Result, new_error};
use sumout_plan::text::{amount, extents};
use sumout_plan::{BufferReport, LoadError, MemoryReport, Plan, Planner, Shapes};

use crate::available::available_memory;

/// With no budget, a plan up to this size is taken without asking the system what is free.
const SURELY_FITS: usize = 16 << 20;
const BUFFERS_LISTED: usize = 4;

/// The most that inputs and work together may take.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// What the user set. Without it the limit is what the machine has.
    pub bytes: Option<usize>,
    /// What the fit holds now and would give back.
    pub held: usize,
}

/// No plan fits.
pub(crate) struct Overrun {
    leanest: Box<Plan>,
    limit: usize,
}

impl Overrun {
    /// The leanest plan, if only its tiles are too much, and those take at most `most` bytes.
    pub fn forgiving_tiles(self, most: usize) -> Result<Plan, Self> {
        let excess: usize = self.leanest.peak_bytes().saturating_sub(self.limit);
        if excess <= self.leanest.tile_bytes().min(most) { Ok(*self.leanest) } else { Err(self) }
    }
}

impl Budget {
    /// For a job that holds nothing yet.
    pub fn new(bytes: Option<usize>) -> Self {
        Self { bytes, held: 0 }
    }

    /// The bytes that may be held, if `wanted` are asked for.
    pub fn limit(self, wanted: usize) -> usize {
        match self.bytes {
            Some(bytes) => bytes,
            None if wanted <= SURELY_FITS => SURELY_FITS,
            None => available_memory().saturating_add(self.held),
        }
    }

    /// Refuses what `report` describes if it does not fit; `fix` says what else the user could do.
    pub fn admit(self, report: &MemoryReport, fix: &str) -> Result<()> {
        let limit = self.limit(report.peak_bytes);
        if report.peak_bytes <= limit {
            Ok(())
        } else {
            Err(self.refusal(report, limit, fix, false))
        }
    }

    /// The plan that fits with the least extra work.
    pub(crate) fn plan(self, planner: &Planner, shapes: &Shapes) -> Result<Plan, Overrun> {
        let whole = planner.plan(shapes, &[]);
        let limit = match planner.target().hardware() {
            Some(gpu) => gpu.most_bytes.min(self.bytes.unwrap_or(usize::MAX)),
            None => self.limit(whole.peak_bytes()),
        };
        if whole.peak_bytes() <= limit {
            return Ok(whole);
        }
        let inputs = whole.peak_bytes() - whole.work_bytes();
        // A budget that is tight for a long program has no room for one more plan of it.
        drop(whole);
        match planner.plan_within(shapes, limit.saturating_sub(inputs)) {
            Ok(plan) if plan.peak_bytes() <= limit => Ok(plan),
            Ok(leanest) => Err(Overrun { leanest: Box::new(leanest), limit }),
            Err(leanest) => Err(Overrun { leanest, limit }),
        }
    }

    /// The error for an overrun, with a size that would fit. Finding that takes many more plans.
    pub(crate) fn explain(self, planner: &Planner, overrun: Overrun) -> Error {
        let Overrun { leanest, limit } = overrun;
        let fixed = Self { bytes: Some(limit), ..self };
        let fix = match fixed.size_that_fits(planner, &leanest.shapes.capacity) {
            Some((dim, size)) => {
                format!("keep `{}` to {size} or fewer", planner.graph().dim_name(dim))
            }
            None => "make the model smaller".into(),
        };
        self.refusal(&leanest.report(None), limit, &fix, planner.target().hardware().is_some())
    }

    fn refusal(self, report: &MemoryReport, limit: usize, fix: &str, is_on_gpu: bool) -> Error {
        let line = |BufferReport { bytes, site, role, dims, .. }: &BufferReport| {
            format!("\n  {} for `{site}` ({role}) [{}]", amount(*bytes), extents(dims))
        };
        let buffers: String = report.buffers.iter().take(BUFFERS_LISTED).map(line).collect();
        let allowed = if self.bytes == Some(limit) {
            format!("the budget is {}", amount(limit))
        } else if is_on_gpu {
            format!("the card has {} for it", amount(limit))
        } else {
            format!("the machine has {} for it, within any cgroup or `ulimit`", amount(limit))
        };
        let message = format!(
            "this needs at least {}, but {allowed}; allow more, or {fix}. The largest \
             buffers:{buffers}\n",
            amount(report.peak_bytes)
        );
        let largest = &report.buffers[0];
        let error = new_error(ErrorKind::TooLarge, message).site(&largest.site);
        match largest.location {
            Some(line) => error.at(line).into(),
            None => error.into(),
        }
    }

    /// The longest run-time dimension that alone can make the plan fit, and a size that does.
    fn size_that_fits(self, planner: &Planner, sizes: &Sizes) -> Option<(DimId, usize)> {
        let graph = planner.graph();
        let fits = |changed: DimId, size: usize| {
            let sizes = Sizes::new(graph, |dim| if dim == changed { size } else { sizes[dim] });
            self.plan(planner, &Shapes::new(graph, sizes, planner.target())).is_ok()
        };
        let can_shrink = |&dim: &DimId| graph.extent(dim) == Extent::Runtime && sizes[dim] > 1;
        let mut candidates: Vec<DimId> = graph.dim_ids().filter(can_shrink).collect();
        candidates.sort_by_key(|&dim| Reverse(sizes[dim]));
        let dim = candidates.into_iter().find(|&dim| fits(dim, 1))?;

        // Bisects to within 1%, by geometric means since the two ends may be far apart.
        let mut fitting: usize = 1;
        let mut too_large = sizes[dim];
        while too_large - fitting > (fitting / 100).max(1) {
            let geometric = fitting.saturating_mul(too_large).isqrt().max(fitting + 1);
            let middle = fitting.midpoint(too_large).min(geometric);
            if fits(dim, middle) {
                fitting = middle;
            } else {
                too_large = middle;
            }
        }
        Some((dim, fitting))
    }
}

/// The error for an allocation that the system has refused.
pub fn out_of_memory(bytes: usize) -> Error {
    let message = format!(
        "the system refused {} of memory; set a `memory_budget` below what is free, or use smaller \
         batches",
        amount(bytes)
    );
    new_error(ErrorKind::TooLarge, message).into()
}

pub(crate) fn load_failed(error: LoadError) -> Error {
    match error {
        LoadError::OutOfMemory { bytes } => out_of_memory(bytes),
        LoadError::Unsupported(message) => new_error(ErrorKind::Device, message).into(),
    }
}
