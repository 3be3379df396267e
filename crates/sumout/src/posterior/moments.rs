//! Means and variances, which are exact in the normal sites that are summed out.

use sumout_ir::NodeId;
use sumout_model::{Result, WarningKind};
use sumout_objective::forward::{GivenTheRest, Observations, Output};
use sumout_plan::{BufferRole, host_buffer};

use super::question::{Basis, Question};
use super::state::Posterior;
use crate::array::{Array, named_sizes};
use crate::store::filled;

impl Posterior<'_> {
    /// The mean of the [`draws`](Posterior::draws), which it does not hold. For a normal site that
    /// is summed out, or a value that is linear in such sites, each draw gives its exact mean.
    pub fn mean(&mut self, name: &str) -> Result<Array> {
        let mut question = self.question()?;
        let output: Output = match self.given_the_rest(&mut question, name)? {
            Some(exact) => exact.mean,
            None => question.output(Basis::Posterior, name, Observations::Given)?,
        };
        self.average(question, &output)
    }

    /// Their variance. Where [`mean`](Posterior::mean) is exact, it is the mean of the exact
    /// variances plus the variance of the means.
    pub fn variance(&mut self, name: &str) -> Result<Array> {
        let mut question = self.question()?;
        let (output, within): (Output, NodeId) = match self.given_the_rest(&mut question, name)? {
            Some(GivenTheRest { mean, variance: Some(variance), .. }) => (mean, variance),
            found => {
                if found.is_some() {
                    let message = "it joins too many elements that are summed out for an exact \
                                   variance, so this is that of the draws; use more of them";
                    self.warn(WarningKind::Approximation, name, message);
                }
                let output = question.output(Basis::Posterior, name, Observations::Given)?;
                (output, question.graph.constant(0.0))
            }
        };
        let roots: Vec<NodeId> = vec![output.node, within];
        let draws: usize = if self.varies(&question.graph, &roots) { self.source.count } else { 1 };
        let dims = named_sizes(&question.graph, &output.order, &self.sizes(&question.graph));
        let buffer = host_buffer(name, BufferRole::Draws, dims.clone(), size_of::<f64>());
        let count: usize = buffer.bytes / size_of::<f64>();
        let variances = self.over_draws(question, roots, &[buffer.clone(), buffer], |runner| {
            let mut means: Vec<f64> = filled(0.0, count)?;
            let mut variances: Vec<f64> = filled(0.0, count)?;
            for draw in 0..draws {
                // Welford's update.
                runner.visit(draw, &output.order, |at, x| {
                    let gap: f64 = x - means[at];
                    means[at] += gap / (draw + 1) as f64;
                    variances[at] += gap * (x - means[at]) / (draws - 1).max(1) as f64;
                })?;
                runner.query.visit(1, &output.order, |at, own| variances[at] += own / draws as f64);
            }
            Ok(variances)
        })?;
        Ok(Array::over(dims, variances).labelled(&self.labels))
    }

    fn given_the_rest(&self, question: &mut Question, name: &str) -> Result<Option<GivenTheRest>> {
        let Some(collapsed) = question.exactly().filter(|_| !self.is_prediction()) else {
            return Ok(None);
        };
        let Some(mut found) = collapsed.moments(&mut question.graph, name)? else {
            return Ok(None);
        };
        if !question.graph.always(found.holds) {
            let drawn: Output = question.output(Basis::Posterior, name, Observations::Given)?;
            let graph = &mut question.graph;
            found.mean.node = graph.select(found.holds, found.mean.node, drawn.node);
            found.variance = found.variance.map(|own| graph.select_or(found.holds, own, 0.0));
        }
        Ok(Some(found))
    }
}
