//! The gradient of a parameter that is updated row by row, which exists for a minibatch only.

use sumout_ir::{DimId, Graph, InputId, Sizes, row_major};
use sumout_objective::{Rows, StepSettings, Trained};
use sumout_runtime::Loaded;

use super::outputs::Outputs;

/// How to read one such gradient.
pub(super) struct Shares {
    /// The parameter's position among all.
    pub parameter: usize,
    /// Its dimensions, with the minibatch in place of all the rows.
    batch_order: Vec<DimId>,
    /// The input that holds the row of each element of the minibatch.
    indices: InputId,
    /// Room for a copy of that input.
    rows: Vec<usize>,
}

impl Shares {
    /// Those of each parameter that is updated by rows, in order.
    pub fn all(graph: &Graph, settings: &StepSettings) -> Vec<Self> {
        let shares = |trained: &Trained| {
            let rows: Rows = trained.rows?;
            Some(Self {
                parameter: trained.position,
                batch_order: rows.batch_order(&graph.input(trained.parameter).order),
                indices: rows.indices(graph),
                rows: Vec::new(),
            })
        };
        settings.update.trained().iter().filter_map(shares).collect()
    }

    /// Makes `whole` the gradient over `order`, with each share added to its row.
    pub fn spread_over(&mut self, whole: &mut [f64], order: &[DimId], outputs: &Outputs) {
        whole.fill(0.0);
        self.visit(order, outputs, |at, share| whole[at] += share);
    }

    /// Gives `take` each share, with its place in the gradient over `order`.
    pub fn visit(&mut self, order: &[DimId], outputs: &Outputs, mut take: impl FnMut(usize, f64)) {
        let program: &Loaded = &outputs.program;
        self.rows.clear();
        program.visit_input(self.indices, |row| self.rows.push(row as usize));
        let full: Option<&DimId> = order.iter().find(|dim| !self.batch_order.contains(dim));
        let full: DimId = *full.expect("the minibatch stands for one dimension");
        let sizes: &Sizes = program.sizes();
        let inner: usize = row_major(order, sizes, full);
        outputs.visit_gradient(self.parameter, &self.batch_order, |at, share| {
            let outer: usize = at / inner / self.rows.len();
            let row: usize = self.rows[at / inner % self.rows.len()];
            take((outer * sizes[full] + row) * inner + at % inner, share);
        });
    }
}
