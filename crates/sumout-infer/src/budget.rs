//! Plans within a limit on memory, and says what would fit when nothing does.

use sumout_ir::{DimId, Extent, Sizes};
use sumout_model::{Error, ErrorKind, Result, new_error};
use sumout_plan::text::{amount, extents};
use sumout_plan::{LoadError, MemoryReport, Plan, Planner, Shapes};

/// With no budget, a plan up to this size is taken without asking the system what is free.
const SURELY_FITS: usize = 256 << 20;
pub const KEEP_LESS: &str = "ask for fewer draws or sites, or keep the draws on disk";
const BUFFERS_LISTED: usize = 4;

/// The memory that this process could get, or no limit where the system does not say.
fn available_memory() -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let container = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    match system.available_memory().min(container) {
        0 => usize::MAX,
        bytes => usize::try_from(bytes).unwrap_or(usize::MAX),
    }
}

/// The most that inputs and work together may take.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// What the user set. Without it the limit is what the machine has.
    pub bytes: Option<usize>,
    /// What the fit holds now and would give back.
    pub held: usize,
}

/// No plan fits.
pub struct Overrun {
    leanest: Box<Plan>,
    limit: usize,
}

impl Budget {
    pub fn plan(self, planner: &Planner, shapes: &Shapes) -> Result<Plan, Overrun> {
        let whole = planner.plan(shapes, &[]);
        let on_device = planner
            .target()
            .hardware()
            .map(|hardware| hardware.most_bytes.min(self.bytes.unwrap_or(usize::MAX)));
        let limit = on_device.unwrap_or_else(|| self.limit(whole.peak_bytes()));
        if whole.peak_bytes() <= limit {
            return Ok(whole);
        }
        let inputs = whole.peak_bytes() - whole.work_bytes();
        match planner.plan_within(shapes, limit.saturating_sub(inputs)) {
            Ok(plan) if plan.peak_bytes() <= limit => Ok(plan),
            Ok(leanest) => Err(Overrun { leanest: Box::new(leanest), limit }),
            Err(leanest) => Err(Overrun { leanest, limit }),
        }
    }

    pub fn explain(self, planner: &Planner, Overrun { leanest, limit }: Overrun) -> Error {
        let fitting =
            Self { bytes: Some(limit), ..self }.size_that_fits(planner, &leanest.shapes.capacity);
        let fix = fitting.map_or("make the model smaller".into(), |(dim, size)| {
            format!("keep `{}` to {size} or fewer", planner.graph().dim_name(dim))
        });
        self.refusal(&leanest.report(None), limit, &fix)
    }

    /// The bytes that may be held, if `wanted` are asked for.
    pub fn limit(self, wanted: usize) -> usize {
        self.bytes.unwrap_or_else(|| {
            if wanted <= SURELY_FITS {
                SURELY_FITS
            } else {
                available_memory().saturating_add(self.held)
            }
        })
    }

    /// Refuses what `report` describes if it does not fit; `fix` says what else the user could do.
    pub fn admit(self, report: &MemoryReport, fix: &str) -> Result<()> {
        let limit = self.limit(report.peak_bytes);
        if report.peak_bytes <= limit { Ok(()) } else { Err(self.refusal(report, limit, fix)) }
    }

    fn refusal(self, report: &MemoryReport, limit: usize, fix: &str) -> Error {
        let buffers = report.buffers.iter().take(BUFFERS_LISTED).map(|buffer| {
            format!(
                "\n  {} for `{}` ({}) [{}]",
                amount(buffer.bytes),
                buffer.site,
                buffer.role,
                extents(&buffer.dims)
            )
        });
        let source = if self.bytes == Some(limit) { "the budget is" } else { "the machine has" };
        let need = amount(report.peak_bytes);
        let limit = amount(limit);
        let buffers = buffers.collect::<String>();
        let message = format!(
            "this needs at least {need}, but {source} {limit}; allow more, or {fix}. The largest buffers:{buffers}\n"
        );
        let largest = &report.buffers[0];
        largest
            .location
            .into_iter()
            .fold(new_error(ErrorKind::TooLarge, message).site(&largest.site), |error, line| {
                error.at(line)
            })
            .into()
    }

    /// The longest run-time dimension that alone can make the plan fit, and a size at which it does.
    fn size_that_fits(self, planner: &Planner, sizes: &Sizes) -> Option<(DimId, usize)> {
        let graph = planner.graph();
        let fits = |changed: DimId, size: usize| {
            let sizes = Sizes::new(graph, |dim| if dim == changed { size } else { sizes[dim] });
            self.plan(planner, &Shapes::new(graph, sizes, planner.target())).is_ok()
        };
        let mut open: Vec<DimId> = graph
            .dim_ids()
            .filter(|&dim| graph.extent(dim) == Extent::Runtime && sizes[dim] > 1)
            .collect();
        open.sort_by_key(|&dim| std::cmp::Reverse(sizes[dim]));
        let dim = open.into_iter().find(|&dim| fits(dim, 1))?;
        let mut fitting = 1;
        let mut too_large = sizes[dim];
        while too_large - fitting > (fitting / 100).max(1) {
            let middle = fitting
                .midpoint(too_large)
                .min(fitting.saturating_mul(too_large).isqrt().max(fitting + 1));
            *(if fits(dim, middle) { &mut fitting } else { &mut too_large }) = middle;
        }
        Some((dim, fitting))
    }
}

pub fn load_failed(error: LoadError) -> Error {
    match error {
        LoadError::OutOfMemory { bytes } => {
            let message = format!(
                "the system refused {} of memory; set a `memory_budget` below what is free, or use smaller batches",
                amount(bytes)
            );
            new_error(ErrorKind::TooLarge, message).into()
        }
        LoadError::Unsupported(message) => new_error(ErrorKind::Device, message).into(),
    }
}
