//! The versions of a program, and what is known of each one's plan.
//!
//! A program with k kinds of shortcut has 2^k versions. Bit j of a version's number says that it
//! lacks kind j, so the first takes every shortcut and the last is exact.

use std::borrow::Cow;
use std::sync::OnceLock;

use sumout_ir::{Graph, NodeId};
use sumout_plan::{LARGE_TABLE, Plan, Planner, Shapes, Split, Target};

use crate::budget::Budget;

/// One version of a program: the roots of each of its phases.
pub type Phases = Vec<Vec<NodeId>>;

pub(crate) enum Version {
    /// The first or the last, which are planned from the start.
    Outer(Planner),
    /// One between them. It is seldom needed, so nothing is spent on it until then.
    Mixed { graph: Box<Graph>, phases: Phases, target: Target },
}

fn planner(graph: Graph, phases: Phases, target: Target) -> Planner {
    Planner::new(graph, phases, target).sorting_rows(LARGE_TABLE)
}

impl Version {
    pub fn all(graph: &Graph, versions: Vec<Phases>, target: Target) -> Vec<Self> {
        let last: usize = versions.len() - 1;
        let version = |(number, phases): (usize, Phases)| {
            let mut graph: Graph = graph.clone();
            if number == 0 || number == last {
                return Self::Outer(planner(graph, phases, target));
            }
            graph.drop_index();
            Self::Mixed { graph: Box::new(graph), phases, target }
        };
        versions.into_iter().enumerate().map(version).collect()
    }

    pub fn planner(&self) -> Cow<'_, Planner> {
        match self {
            Self::Outer(planner) => Cow::Borrowed(planner),
            Self::Mixed { graph, phases, target } => {
                Cow::Owned(planner(Graph::clone(graph), phases.clone(), *target))
            }
        }
    }
}

/// How a version has been found to fit.
struct Fitting {
    splits: Vec<Split>,
    peak_bytes: usize,
}

/// Whether and how a version fits, at some shapes and budget. It is found once, so that the plan
/// that is loaded is the one that was reported.
#[derive(Default)]
pub(crate) struct Trial(OnceLock<Option<Fitting>>);

impl Trial {
    /// One that has found `plan`.
    pub fn of(plan: &Plan) -> Self {
        Self(OnceLock::from(Some(Fitting::of(plan))))
    }

    /// The plan of `version`, if it fits.
    pub fn plan(&self, version: &Version, shapes: &Shapes, budget: Budget) -> Option<Plan> {
        if let Some(found) = self.0.get() {
            return found.as_ref().map(|fitting| version.planner().plan(shapes, &fitting.splits));
        }
        let plan: Option<Plan> = budget.plan(&version.planner(), shapes).ok();
        self.0.get_or_init(|| plan.as_ref().map(Fitting::of));
        plan
    }

    /// The peak of that plan.
    pub fn peak_bytes(&self, version: &Version, shapes: &Shapes, budget: Budget) -> Option<usize> {
        if self.0.get().is_none() {
            self.plan(version, shapes, budget);
        }
        Some(self.0.get()?.as_ref()?.peak_bytes)
    }
}

impl Fitting {
    fn of(plan: &Plan) -> Self {
        Self { splits: plan.splits.clone(), peak_bytes: plan.peak_bytes() }
    }
}
