//! Fixing sites and inputs from outside.

use sumout_model::{Data, Outline, Result, WarningKind};
use sumout_objective::forward::{Changes, data_statistics};

use super::memo::Memo;
use super::question::{Question, inputs_of};
use super::state::Posterior;

impl Posterior<'_> {
    /// The posterior of a world in which the sites and inputs that `values` name are fixed, and so
    /// cut from their parents: Pearl's *do*. Each has one number for all its elements, or one for
    /// each, where NaN leaves that element alone.
    ///
    /// Draw i keeps the parameters and the noise of draw i before the intervention, so the two can
    /// be subtracted. A site that descends from a fixed one responds to it: a normal or log-normal
    /// one keeps its residual, and any other is drawn again where its parameters change.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let rows = m.plate("rows", ..);
    ///     let effect = m.sample("effect", Normal::new(0.0, 10.0));
    ///     rows.observe("y", Normal::new(effect * m.input("dose", rows), 0.1), m.input("y", rows));
    /// }
    ///
    /// let data = Data::new().with("dose", [0, 1]).with("y", [0, 2]);
    /// let mut fit = Svi::new(model, AutoDelta::new().start_at("effect", 2.0)).build(&data)?;
    /// let factual = fit.posterior().predictive("y")?;
    /// let dosed = fit.posterior().intervene(&Data::new().with("dose", 3))?.predictive("y")?;
    /// assert!((dosed[0] - factual[0] - 6.0).abs() < 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn intervene(mut self, values: &Data) -> Result<Self> {
        let mut question = self.question()?;
        for name in Outline::of(values).names() {
            self.fix(&mut question, name, values)?;
        }
        let Question { graph, model, .. } = &question;
        let statistics = data_statistics(model, graph, &Changes::of_intervention(model, graph));
        for input in inputs_of(graph, &statistics) {
            let name = &graph.input(input).name;
            if values.get(name).is_some() {
                let message = "the model sums it up over its rows, as in centring it. That \
                               statistic keeps its fitted value; if it should respond, give it as \
                               an input, and fix that too";
                self.warn(WarningKind::Ambiguous, name, message);
            }
        }
        self.prepared = Some(question);
        self.memo = Memo::default();
        Ok(self)
    }
}
