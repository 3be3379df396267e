//! Draws: from the posterior, from the prior, and of new observations.

use sumout_model::Result;
use sumout_objective::{JointDraw, Observations, Source};

use super::state::Posterior;
use crate::array::Array;

impl Posterior<'_> {
    /// Draws of a latent or a deterministic value, along a first dimension `draws`. Draw number i
    /// of every name, discrete sites included, comes from one joint draw. Where the data mask a
    /// continuous latent, it is NaN.
    pub fn draws(&mut self, name: &str) -> Result<Array> {
        self.posterior_draws(name, Observations::Given)
    }

    /// New values of an observed site, given each of the [`draws`](Posterior::draws).
    ///
    /// New data may leave the observations out. The discrete sites that those would have informed
    /// are then drawn from the model. An element whose parameters are invalid is NaN.
    pub fn predictive(&mut self, name: &str) -> Result<Array> {
        self.posterior_draws(name, Observations::Redrawn)
    }

    /// An observed site's data, with each masked element drawn as for
    /// [`predictive`](Posterior::predictive).
    pub fn imputed(&mut self, name: &str) -> Result<Array> {
        self.posterior_draws(name, Observations::RedrawnWhereMasked)
    }

    /// Draws of any site or deterministic value from the model alone, at its current `param`s.
    pub fn prior_predictive(&mut self, name: &str) -> Result<Array> {
        let record = self.runtime.record();
        let mut graph = record.graph.clone();
        let mut draw = JointDraw::new(&self.objective, record, &mut graph, Source::Prior)?;
        let output = draw.output(&mut graph, name, Observations::Redrawn)?;
        self.collect(name, graph, output.node, &output.order)
    }

    /// The mean of the [`draws`](Posterior::draws), which it does not hold.
    pub fn mean(&mut self, name: &str) -> Result<Array> {
        let mut graph = self.runtime.graph().clone();
        let output = self.joint_draw(&mut graph)?.output(&mut graph, name, Observations::Given)?;
        self.average(graph, output.node, &output.order)
    }

    /// The [quantiles](Array::quantiles) of the [`draws`](Posterior::draws).
    pub fn quantiles(&mut self, name: &str, probabilities: &[f64]) -> Result<Array> {
        self.draws(name)?.quantiles(probabilities)
    }

    fn posterior_draws(&mut self, name: &str, observations: Observations) -> Result<Array> {
        let mut graph = self.runtime.graph().clone();
        let output = self.joint_draw(&mut graph)?.output(&mut graph, name, observations)?;
        self.collect(name, graph, output.node, &output.order)
    }
}
