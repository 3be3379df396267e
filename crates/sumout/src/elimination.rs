//! The elimination order, for users to read.

use std::fmt;

use sumout_contract::Step;
use sumout_ir::{Graph, Sizes};
use sumout_objective::Integral;
use sumout_plan::text::extents;

use crate::array::named_sizes;

/// The order in which variables are summed out. It prints as one line for each.
///
/// ```
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.plate("coins", 10).sample("heads", Bernoulli::new(0.5));
/// let report = Svi::new(model, ()).build(&Data::new())?.elimination();
/// assert_eq!(report.steps.len(), 1);
/// println!("{report}");
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EliminationReport {
    /// The steps, first to last.
    pub steps: Vec<EliminationStep>,
}

/// The sum over one variable.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let is_high = rows.sample("is_high", Bernoulli::new(0.3));
///     rows.observe("x", Normal::new(is_high * 5.0, 1.0), m.input("x", rows));
/// }
///
/// let fit = Svi::new(model, ()).build(&Data::new().with("x", [0.1, 4.8, 5.3]))?;
/// let step = &fit.elimination().steps[0];
/// assert_eq!(step.variable, "is_high");
/// assert_eq!(step.terms, 6.0); // 3 rows, and 2 values for each
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EliminationStep {
    /// The site, the normal sites of one carried state, or the dimension of a
    /// [`log_einsum`](sumout_model::log_einsum).
    pub variable: String,
    /// The name and size of each dimension of the table that is summed. For a normal site, that is
    /// its plates and a matrix of `unknowns`: its own numbers and those that it is tied to.
    pub table: Vec<(String, usize)>,
    /// The terms of that table. Time grows with them; memory need not.
    pub terms: f64,
}

impl EliminationStep {
    fn of_integral(graph: &Graph, sizes: &Sizes, integral: &Integral) -> Self {
        let Integral { names, plates, unknowns } = integral;
        let width: usize = unknowns.iter().map(|dims| sizes.count(dims)).sum();
        let mut table: Vec<(String, usize)> = named_sizes(graph, plates, sizes);
        if width > 1 || table.is_empty() {
            table.extend([("unknowns".into(), width), ("unknowns".into(), width)]);
        }
        let terms: f64 = table.iter().map(|&(_, size)| size as f64).product();
        Self { variable: names.join(", "), table, terms }
    }
}

impl EliminationReport {
    pub(crate) fn new(
        graph: &Graph,
        sizes: &Sizes,
        integrals: &[Integral],
        steps: &[Step],
    ) -> Self {
        let integral = |own: &Integral| EliminationStep::of_integral(graph, sizes, own);
        let step = |Step { variable, table }: &Step| {
            let dims = graph[table.node].dims.union(&[*variable]);
            EliminationStep {
                variable: graph.dim_name(*variable).into(),
                table: named_sizes(graph, &dims, sizes),
                terms: dims.iter().map(|&dim| sizes[dim] as f64).product(),
            }
        };
        Self { steps: integrals.iter().map(integral).chain(steps.iter().map(step)).collect() }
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
