//! Fixing sites and inputs from outside.

use sumout_ir::{Binary, DimId, Graph, Role};
use sumout_model::record::SiteKind;
use sumout_model::{Data, Outline, Result, WarningKind, unknown_name};
use sumout_objective::forward::{Changes, ForwardSite, data_statistics, latent_statistics};

use super::memo::Memo;
use super::question::{Basis, Question, inputs_of};
use super::runner::Point;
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
        let mut dims: Vec<DimId> = Vec::new();
        for name in Outline::of(values).names() {
            let order = self.fix(&mut question, name, values)?;
            self.doubt_the_past(&question, name, &order);
            dims.extend(order);
        }
        check_labels(&question.graph, values, &dims)?;
        self.check_parameters(question.clone(), Basis::Posterior)?;
        self.doubt_statistics(&question, values);
        self.doubt_residuals(&question);
        self.doubt_supports(question.clone(), values)?;
        self.prepared = Some(question);
        self.memo = Memo::default();
        Ok(self)
    }

    /// Warns if fixing `name`, which lies along `order`, changes the past of a forecast.
    fn doubt_the_past(&mut self, question: &Question, name: &str, order: &[DimId]) {
        let view = question.view.as_ref().filter(|view| view.has_past);
        if let Some(view) = view.filter(|view| !order.contains(&view.dim)) {
            let message = format!(
                "it is fixed for the fitted steps too, which respond, and the new ones follow from \
                 those; to change it from now on, declare it along `{}`",
                question.graph.dim_name(view.dim)
            );
            self.warn(WarningKind::Ambiguous, name, &message);
        }
    }

    /// Warns of each input among `values` that the model sums up over its rows.
    fn doubt_statistics(&mut self, Question { graph, model, .. }: &Question, values: &Data) {
        let changes = Changes::of_intervention(model, graph);
        let statistics =
            [data_statistics(model, graph, &changes), latent_statistics(model, graph, &changes)];
        let message = "the model sums it up over its rows, as in centring it. That statistic keeps \
                       its fitted value; if it should respond, give it as an input, and fix that \
                       too";
        for input in inputs_of(graph, &statistics.concat()).into_iter().map(|own| graph.input(own))
        {
            if input.role == Role::Data && values.get(&input.name).is_some() {
                self.warn(WarningKind::Ambiguous, &input.name, message);
            }
        }
    }

    /// Warns of each site that observes its data less a latent, which no draw can be undone through.
    fn doubt_residuals(&mut self, Question { graph, model, .. }: &Question) {
        for own in model.sites.iter().filter(|own| own.site.kind == SiteKind::Observed) {
            if own.weighs_latents(graph) && own.reads_data(graph) {
                let message = "its value is computed from a latent, so its data do not respond to \
                               an intervention; observe the input, and put the latent in the \
                               distribution";
                self.warn(WarningKind::Ignored, &own.site.name, message);
            }
        }
    }

    /// Warns of each site that `values` fix outside its support.
    fn doubt_supports(&mut self, mut question: Question, values: &Data) -> Result<()> {
        let model = question.model.clone();
        let mut fixed: Vec<&ForwardSite> = model.sites.iter().collect();
        fixed.retain(|own| {
            values.get(&own.site.name).is_some() && !question.graph.always(own.site.inside)
        });
        if fixed.is_empty() {
            return Ok(());
        }
        let mut roots = Vec::new();
        for own in &fixed {
            let graph = &mut question.graph;
            let is_outside = graph.not(own.site.inside);
            let is_fixed = model.where_fixed(graph, own);
            let is_wrong = graph.binary(Binary::And, is_outside, is_fixed);
            let anywhere = graph.anywhere_but(is_wrong, &[]);
            roots.push(question.node_at_a_draw(Basis::Posterior, anywhere)?);
        }
        question.conditions.clear();
        let found = self.scalars(question, roots, Point::Draw(0))?;
        for (own, _) in fixed.into_iter().zip(found).filter(|&(_, is_wrong)| is_wrong != 0.0) {
            let message = format!(
                "it is fixed at a value that it could not take, since it must be {}",
                own.site.support
            );
            self.warn(WarningKind::Ambiguous, &own.site.name, &message);
        }
        Ok(())
    }
}

/// Refuses labels in `values` for any but the `dims` that they fix something along. Ignoring them
/// would fix other elements than were meant.
fn check_labels(graph: &Graph, values: &Data, dims: &[DimId]) -> Result<()> {
    let names = || dims.iter().map(|&dim| graph.dim_name(dim));
    match Outline::of(values).labels.keys().find(|&name| names().all(|own| own != name)) {
        Some(name) => unknown_name(name, "dimension of what is fixed", names()).fail(),
        None => Ok(()),
    }
}
