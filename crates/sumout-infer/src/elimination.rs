//! The elimination order, for users to read.

use std::fmt;

use sumout_contract::Step;
use sumout_ir::{Graph, Sizes};
use sumout_plan::text::extents;

/// The order in which variables are summed out. It prints as one line for each.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EliminationReport {
    /// The steps, first to last.
    pub steps: Vec<EliminationStep>,
}

/// The sum over one variable.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EliminationStep {
    /// The site, or the dimension of a [`log_einsum`](sumout_model::log_einsum).
    pub variable: String,
    /// The name and size of each dimension of the table that is summed.
    pub table: Vec<(String, usize)>,
    /// The terms of that table. Time grows with them; memory need not.
    pub terms: f64,
}

impl EliminationReport {
    pub(crate) fn new(graph: &Graph, sizes: &Sizes, steps: &[Step]) -> Self {
        let step = |Step { variable, table }: &Step| {
            let dims = graph[table.node].dims.union(&[*variable]);
            EliminationStep {
                variable: graph.dim_name(*variable).into(),
                table: crate::array::named_sizes(graph, &dims, sizes),
                terms: dims.iter().map(|&dim| sizes[dim] as f64).product(),
            }
        };
        Self { steps: steps.iter().map(step).collect() }
    }

    /// The terms of all the tables.
    pub fn terms(&self) -> f64 {
        self.steps.iter().fold(0.0, |terms, step| terms + step.terms)
    }
}

impl fmt::Display for EliminationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, EliminationStep { variable, table, terms }) in self.steps.iter().enumerate() {
            writeln!(f, "{}. sum out {variable}: {} = {terms} terms", at + 1, extents(table))?;
        }
        write!(f, "{} terms in all", self.terms())
    }
}
