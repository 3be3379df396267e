//! The plans of a program. Its exact version must fit the budget from the start, since it may be
//! needed at any time. Any other is used only if it fits. One plan is kept, and a change of version
//! makes another.

use sumout_ir::{DimId, Extent, Graph, InputId, Sizes};
use sumout_model::record::quoted;
use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::text::amount;
use sumout_plan::{MemoryReport, Plan, Planner, Shapes, Split, Target};

use crate::budget::{Budget, Overrun};
use crate::doubts::Doubts;
use crate::resources::Resources;
use crate::versions::{Phases, Trial, Version};

/// The most positions of a dimension, whose indices are 32-bit integers.
const LARGEST_CAPACITY: usize = i32::MAX as usize;

/// The versions of a program, and which of them it should run.
pub(crate) struct Schedules {
    versions: Vec<Version>,
    pub doubts: Doubts,
    plans: Plans,
}

/// The plan of the current version, and what is known of those of the others.
pub(crate) struct Plans {
    pub current: Plan,
    /// The number of that version.
    version: usize,
    trials: Vec<Trial>,
    /// What they were made for. A later trial has the same, so that its time changes nothing.
    budget: Option<usize>,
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
        let doubts = Doubts::new(versions.len(), &resources.doubts);
        let versions: Vec<Version> = Version::all(graph, versions, target);
        let shapes = shapes_at(&versions, capacity).with_vacant(graph, is_vacant);
        let plans = plan_first_that_fits(&versions, doubts.version(), budget, [shapes])?;
        let mut this = Self { versions, doubts, plans };

        // Pieces change the rounding, so a resumed fit repeats its bits only in the same ones.
        if let Some(splits) = saved_splits(graph, resources)
            && splits != this.plan().splits
        {
            let version: usize = this.plans.version;
            let plan = this.versions[version].planner().plan(&this.plan().shapes, &splits);
            let allowed = resources.budget.unwrap_or(0).max(this.plan().peak_bytes());
            if plan.peak_bytes() <= allowed {
                this.plans.trials[version] = Trial::of(&plan);
                this.plans.current = plan;
            }
        }
        Ok(this)
    }

    /// New plans for the first of `capacities` that fits. [`Schedules::adopt`] takes them up.
    pub fn replan(&self, budget: Budget, capacities: &[Sizes]) -> Result<Plans> {
        let shapes = |capacity: &Sizes| shapes_at(&self.versions, capacity.clone());
        plan_first_that_fits(
            &self.versions,
            self.doubts.version(),
            budget,
            capacities.iter().map(shapes),
        )
    }

    /// Like [`Schedules::replan`], for shapes that are given.
    pub fn replan_at(&self, budget: Budget, shapes: Shapes) -> Result<Plans> {
        plan_first_that_fits(&self.versions, self.doubts.version(), budget, [shapes])
    }

    pub fn adopt(&mut self, plans: Plans) {
        self.plans = plans;
    }

    /// The plan of the current version.
    pub fn plan(&self) -> &Plan {
        &self.plans.current
    }

    /// Changes to the version that the doubts call for, or to the exact one if that does not fit.
    pub fn follow_doubts(&mut self) {
        let budget: Budget = self.plans.later_budget();
        let Plans { current, version, trials, .. } = &mut self.plans;
        // The budget has room for one schedule at a time.
        current.phases = Vec::new();
        current.buffers = Vec::new();
        let wanted: usize = self.doubts.version();
        (*version, *current) =
            plan_or_exact(&self.versions, trials, wanted, budget, &current.shapes);
    }

    /// The current plan's report, with the peak of whichever version needs the most. The first
    /// report plans the mixed versions for that.
    pub fn report(&self, sizes: Option<&Sizes>) -> MemoryReport {
        let mut report = self.plan().report(sizes);
        let budget: Budget = self.plans.later_budget();
        for (trial, version) in self.plans.trials.iter().zip(&self.versions) {
            let peak: Option<usize> = trial.peak_bytes(version, &self.plan().shapes, budget);
            report.peak_bytes = report.peak_bytes.max(peak.unwrap_or(0));
        }
        report
    }
}

impl Plans {
    /// The budget for another version, which shares the inputs that are held already.
    fn later_budget(&self) -> Budget {
        Budget { bytes: self.budget, held: self.current.peak_bytes() - self.current.work_bytes() }
    }
}

fn exact_planner(versions: &[Version]) -> &Planner {
    match versions.last() {
        Some(Version::Outer(planner)) => planner,
        _ => unreachable!("a program has an exact version"),
    }
}

/// The shapes that all versions share, which are those of the exact one.
fn shapes_at(versions: &[Version], capacity: Sizes) -> Shapes {
    let exact: &Planner = exact_planner(versions);
    Shapes::new(exact.graph(), capacity, exact.target())
}

fn plan_first_that_fits(
    versions: &[Version],
    wanted: usize,
    budget: Budget,
    candidates: impl IntoIterator<Item = Shapes>,
) -> Result<Plans> {
    let mut failure = None;
    for shapes in candidates {
        match plan_at(versions, wanted, budget, &shapes) {
            Ok(plans) => return Ok(plans),
            Err(overrun) => failure = Some(overrun),
        }
    }
    Err(budget.explain(exact_planner(versions), failure.expect("some capacity was tried")))
}

/// Plans the outer versions and the `wanted` one, and holds one plan at a time.
fn plan_at(
    versions: &[Version],
    wanted: usize,
    budget: Budget,
    shapes: &Shapes,
) -> Result<Plans, Overrun> {
    let last: usize = versions.len() - 1;
    let mut trials: Vec<Trial> = versions.iter().map(|_| Trial::default()).collect();
    // Only a short program could be planned later, beside the plan that is loaded.
    if wanted != 0 {
        trials[0].peak_bytes(&versions[0], shapes, budget);
    }
    let exact: Plan = budget.plan(exact_planner(versions), shapes)?;
    trials[last] = Trial::of(&exact);
    if wanted == last {
        return Ok(Plans { current: exact, version: last, trials, budget: budget.bytes });
    }
    drop(exact);
    let (version, current) = plan_or_exact(versions, &trials, wanted, budget, shapes);
    Ok(Plans { current, version, trials, budget: budget.bytes })
}

/// The number and the plan of the `wanted` version, or of the exact one if that does not fit.
fn plan_or_exact(
    versions: &[Version],
    trials: &[Trial],
    wanted: usize,
    budget: Budget,
    shapes: &Shapes,
) -> (usize, Plan) {
    let plan =
        |number: usize| Some((number, trials[number].plan(&versions[number], shapes, budget)?));
    plan(wanted).or_else(|| plan(versions.len() - 1)).expect("the exact version fits")
}
