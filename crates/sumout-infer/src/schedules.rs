//! The plans of a step. A step may have a version with shortcuts and one without, and each must fit
//! the budget from the start, since the second may be needed at any time.

use sumout_ir::{DimId, Extent, NodeId, Sizes};
use sumout_model::record::{Record, quoted};
use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::{MemoryReport, Plan, Planner, Shapes, Split, Target};

use crate::budget::Budget;
use crate::device::Resources;

/// The roots of each phase.
pub type Phases = Vec<Vec<NodeId>>;

pub struct Schedules {
    planners: Vec<Planner>,
    /// One for each version that remains, the current one first.
    pub plans: Vec<Plan>,
}

/// Room for `sizes` and for the declared capacities.
fn capacity(record: &Record, declared: &[(String, usize)], sizes: &Sizes) -> Result<Sizes> {
    let graph = &record.graph;
    let open = || graph.dim_ids().filter(|&dim| graph.extent(dim) == Extent::Runtime);
    if let Some((name, _)) =
        declared.iter().find(|(name, _)| open().all(|dim| graph.dim_name(dim) != name))
    {
        let message = format!(
            "no dimension that the data size has this name; those are {}",
            quoted(open().map(|dim| graph.dim_name(dim)))
        );
        return new_error(ErrorKind::UnknownName, message).site(name).fail();
    }
    let asked = |dim: DimId| {
        declared
            .iter()
            .filter(move |(name, _)| name == graph.dim_name(dim))
            .map(|capacity| capacity.1)
    };
    Ok(Sizes::new(graph, |dim| asked(dim).fold(sizes[dim], usize::max)))
}

impl Schedules {
    pub fn new(
        record: &Record,
        versions: Vec<Phases>,
        resources: &Resources,
        target: Target,
        sizes: &Sizes,
    ) -> Result<Self> {
        let planners = versions
            .into_iter()
            .map(|phases| Planner::new(record.graph.clone(), phases, target))
            .collect();
        let mut this = Self { planners, plans: Vec::new() };
        this.plans = this.replanned(
            Budget { bytes: resources.budget, held: 0 },
            &[capacity(record, &resources.capacities, sizes)?],
        )?;
        let graph = &record.graph;
        let split = |(name, piece): &(String, usize)| {
            Some(Split {
                dim: graph.dim_ids().find(|&dim| graph.dim_name(dim) == name)?,
                piece: (*piece).max(1),
            })
        };
        let saved: Option<Vec<Split>> =
            resources.pieces.as_ref().and_then(|pieces| pieces.iter().map(split).collect());
        if let Some(splits) = saved.filter(|splits| *splits != this.plan().splits) {
            let plan = this.planners[0].plan(&this.plan().shapes, &splits);
            if plan.peak_bytes() <= resources.budget.unwrap_or(0).max(this.plan().peak_bytes()) {
                this.plans[0] = plan;
            }
        }
        Ok(this)
    }

    /// Plans for the first of `capacities` that fits.
    pub fn replanned(&self, budget: Budget, capacities: &[Sizes]) -> Result<Vec<Plan>> {
        let last = &self.planners[self.planners.len() - 1];
        let mut overrun = None;
        for capacity in capacities {
            let shapes = Shapes::new(last.graph(), capacity.clone(), last.target());
            let plans =
                self.planners.iter().rev().map(|planner| {
                    budget.plan(planner, &shapes).map_err(|overrun| (planner, overrun))
                });
            match plans.collect::<Result<Vec<Plan>, _>>() {
                Ok(plans) => return Ok(plans.into_iter().rev().collect()),
                Err(failure) => overrun = Some(failure),
            }
        }
        let (planner, overrun) = overrun.expect("some capacity was tried");
        Err(budget.explain(planner, overrun))
    }

    pub fn plan(&self) -> &Plan {
        &self.plans[0]
    }

    pub fn drop_first(&mut self) {
        self.planners.remove(0);
        self.plans.remove(0);
    }

    pub fn report(&self, sizes: Option<&Sizes>) -> MemoryReport {
        let mut report = self.plan().report(sizes);
        report.peak_bytes = self.plans.iter().map(Plan::peak_bytes).fold(0, usize::max);
        report
    }
}
