//! The plans of a program. It may have a speculative version and an exact one, and each must fit
//! the budget from the start, since the second may be needed at any time. It seldom is, so its plan
//! is not kept, but made again then.

use sumout_ir::{DimId, Extent, Graph, InputId, NodeId, Sizes};
use sumout_model::record::quoted;
use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::text::amount;
use sumout_plan::{LARGE_TABLE, MemoryReport, Plan, Planner, Shapes, Split, Target};

use crate::budget::{Budget, Overrun};
use crate::resources::Resources;

/// The most positions of a dimension, whose indices are 32-bit integers.
const LARGEST_CAPACITY: usize = i32::MAX as usize;

/// One version of a program: the roots of each of its phases.
pub type Phases = Vec<Vec<NodeId>>;

/// The versions that remain, the current one first.
pub(crate) struct Schedules {
    planners: Vec<Planner>,
    plans: Plans,
}

/// The plan of the current version, and what is known of those of the others.
pub(crate) struct Plans {
    pub current: Plan,
    fallbacks: Vec<Fallback>,
}

/// How a later version has been found to fit.
struct Fallback {
    splits: Vec<Split>,
    peak_bytes: usize,
}

/// The memory that a program would need at `sizes`, without allocating it.
pub fn forecast(
    graph: &Graph,
    versions: &[Phases],
    resources: &Resources,
    target: Target,
    sizes: &Sizes,
) -> Result<MemoryReport> {
    let schedules = Schedules::new(graph, versions.to_vec(), resources, target, sizes, &|_| false)?;
    Ok(schedules.report(None))
}

/// Room for `sizes` and for the declared capacities.
fn capacity(graph: &Graph, declared: &[(String, usize)], sizes: &Sizes) -> Result<Sizes> {
    let sized_by_data = graph.dim_ids().filter(|&dim| graph.extent(dim) == Extent::Runtime);
    let names: Vec<&str> = sized_by_data.map(|dim| graph.dim_name(dim)).collect();
    if let Some((name, _)) = declared.iter().find(|(name, _)| !names.contains(&name.as_str())) {
        let message =
            format!("no dimension that the data size has this name; those are {}", quoted(names));
        return new_error(ErrorKind::UnknownName, message).site(name).fail();
    }
    if let Some((name, size)) = declared.iter().find(|&&(_, size)| size > LARGEST_CAPACITY) {
        let message = format!(
            "a dimension has at most {LARGEST_CAPACITY} positions, so its capacity cannot be \
             {size}; declare a smaller one, and give the data in batches"
        );
        return new_error(ErrorKind::TooLarge, message).site(name).fail();
    }
    let room = |dim: DimId| {
        let asked = declared.iter().filter(|(name, _)| name == graph.dim_name(dim));
        asked.map(|&(_, size)| size).fold(sizes[dim], usize::max)
    };
    Ok(Sizes::new(graph, room))
}

/// Refuses a program whose description alone would not fit. Planning takes most of that memory.
fn check_description(graph: &Graph, budget: Budget, target: Target) -> Result<()> {
    let bytes = target.description_bytes(graph);
    let limit = budget.limit(bytes);
    if bytes <= limit {
        return Ok(());
    }
    let source = if budget.bytes.is_some() { "the budget is" } else { "the machine has" };
    let message = format!(
        "the {} operations of this program need about {} to be planned, but {source} {}; allow \
         more, or use a plate or a scan in place of a Rust loop",
        graph.node_count(),
        amount(bytes),
        amount(limit)
    );
    new_error(ErrorKind::TooLarge, message).fail()
}

/// The splits of a resumed fit, if it has saved any and `graph` has their dimensions.
fn saved_splits(graph: &Graph, resources: &Resources) -> Option<Vec<Split>> {
    let split = |(name, piece): &(String, usize)| {
        let dim = graph.dim_ids().find(|&dim| graph.dim_name(dim) == name)?;
        Some(Split { dim, piece: (*piece).max(1) })
    };
    resources.pieces.as_ref()?.iter().map(split).collect()
}

impl Schedules {
    /// No room is planned for the inputs that `is_vacant` picks.
    pub fn new(
        graph: &Graph,
        versions: Vec<Phases>,
        resources: &Resources,
        target: Target,
        sizes: &Sizes,
        is_vacant: &dyn Fn(InputId) -> bool,
    ) -> Result<Self> {
        let capacity = capacity(graph, &resources.capacities, sizes)?;
        let budget = Budget::new(resources.budget);
        check_description(graph, budget, target)?;
        let planner =
            |phases: Phases| Planner::new(graph.clone(), phases, target).sorting_rows(LARGE_TABLE);
        let planners: Vec<Planner> = versions.into_iter().map(planner).collect();
        let shapes = shapes_at(&planners, capacity).with_vacant(graph, is_vacant);
        let plans = plan_first_that_fits(&planners, budget, [shapes])?;
        let mut this = Self { planners, plans };

        // Pieces change the rounding, so a resumed fit repeats its bits only in the same ones.
        if let Some(splits) = saved_splits(graph, resources)
            && splits != this.plan().splits
        {
            let plan = this.planners[0].plan(&this.plan().shapes, &splits);
            let allowed = resources.budget.unwrap_or(0).max(this.plan().peak_bytes());
            if plan.peak_bytes() <= allowed {
                this.plans.current = plan;
            }
        }
        Ok(this)
    }

    /// New plans for the first of `capacities` that fits. [`Schedules::adopt`] takes them up.
    pub fn replan(&self, budget: Budget, capacities: &[Sizes]) -> Result<Plans> {
        let shapes = |capacity: &Sizes| shapes_at(&self.planners, capacity.clone());
        plan_first_that_fits(&self.planners, budget, capacities.iter().map(shapes))
    }

    /// Like [`Schedules::replan`], for shapes that are given.
    pub fn replan_at(&self, budget: Budget, shapes: Shapes) -> Result<Plans> {
        plan_first_that_fits(&self.planners, budget, [shapes])
    }

    pub fn adopt(&mut self, plans: Plans) {
        self.plans = plans;
    }

    /// The plan of the current version.
    pub fn plan(&self) -> &Plan {
        &self.plans.current
    }

    pub fn versions(&self) -> usize {
        self.planners.len()
    }

    /// Gives up the current version for the next, for good.
    pub fn fall_back(&mut self) {
        let Plans { current, fallbacks } = &mut self.plans;
        self.planners.remove(0);
        let next = fallbacks.remove(0);
        // The budget has room for one schedule at a time.
        current.phases = Vec::new();
        current.buffers = Vec::new();
        *current = self.planners[0].plan(&current.shapes, &next.splits);
    }

    /// The current plan's report, with the peak of whichever version needs the most.
    pub fn report(&self, sizes: Option<&Sizes>) -> MemoryReport {
        let mut report = self.plan().report(sizes);
        let peaks = self.plans.fallbacks.iter().map(|fallback| fallback.peak_bytes);
        report.peak_bytes = peaks.fold(report.peak_bytes, usize::max);
        report
    }
}

/// The shapes that all versions share, which are those of the exact one.
fn shapes_at(planners: &[Planner], capacity: Sizes) -> Shapes {
    let exact = planners.last().expect("a program has a version");
    Shapes::new(exact.graph(), capacity, exact.target())
}

fn plan_first_that_fits(
    planners: &[Planner],
    budget: Budget,
    candidates: impl IntoIterator<Item = Shapes>,
) -> Result<Plans> {
    let mut failure = None;
    for shapes in candidates {
        match plan_all(planners, budget, &shapes) {
            Ok(plans) => return Ok(plans),
            Err(overrun) => failure = Some(overrun),
        }
    }
    let (planner, overrun) = failure.expect("some capacity was tried");
    Err(budget.explain(planner, overrun))
}

/// Plans each version, or gives the planner that has no plan. The exact version is tried first.
fn plan_all<'a>(
    planners: &'a [Planner],
    budget: Budget,
    shapes: &Shapes,
) -> Result<Plans, (&'a Planner, Overrun)> {
    let plan =
        |planner: &'a Planner| budget.plan(planner, shapes).map_err(|overrun| (planner, overrun));
    let mut fallbacks = Vec::new();
    for planner in planners[1..].iter().rev() {
        let later = plan(planner)?;
        fallbacks.insert(0, Fallback { peak_bytes: later.peak_bytes(), splits: later.splits });
    }
    Ok(Plans { current: plan(&planners[0])?, fallbacks })
}
