//! The log predictive density of each new observation.
//!
//! ```text
//! ln mean over draws of Σ_z p(z) p(y | z, draw),   for the sites z that belong to y's own row
//! ```

use std::sync::Arc;

use sumout_ir::{Binary, Graph, NodeId};
use sumout_model::Result;
use sumout_objective::forward::{Collapsed, Evidence, ForwardModel};
use sumout_plan::{BufferRole, host_buffer};

use super::pointwise::{Pointwise, find_observed};
use super::question::Question;
use super::runner::{Point, Stop};
use super::state::{Learnt, Posterior};
use super::view::View;
use crate::array::{Array, named_sizes};
use crate::store::filled;

/// ln(eᵃ + eᵇ).
fn log_add(a: f64, b: f64) -> f64 {
    let top = a.max(b);
    if top == f64::NEG_INFINITY { top } else { top + (-(a - b).abs()).exp().ln_1p() }
}

/// The positions of the enumerated sites that the rows of site `at` share.
fn shared_sites(model: &ForwardModel, evidence: &Evidence, at: usize) -> Vec<usize> {
    let Some(rows) = model.sites[at].site.plates.first() else { return Vec::new() };
    let is_shared = |other: &usize| {
        let member = &evidence.joint.model[*other];
        member.own.is_some() && !member.site.plates.contains(rows)
    };
    (0..model.sites.len()).filter(is_shared).collect()
}

/// `model`, as if site `at` had no observation where it is `new`.
fn blinded(model: &ForwardModel, graph: &mut Graph, at: usize, new: NodeId) -> ForwardModel {
    let mut blind = model.clone();
    blind.sites[at].site.masks.push(graph.not(new));
    blind
}

/// Has `question` draw the normal sites that it sums out as if site `at` had no new observation.
fn draw_normals_blindly(question: &mut Question, at: usize) -> Result<()> {
    let Some(seeing) = question.collapsed.take() else { return Ok(()) };
    let graph = &mut question.graph;
    let plates = &question.model.sites[at].site.plates;
    let view = question.view.as_ref().filter(|view| plates.contains(&view.dim));
    let always: NodeId = graph.truth(true);
    let new: NodeId = view.map_or(always, |view| view.covers(graph));
    let blind = Collapsed::new(&blinded(&seeing.model, graph, at, new), graph)?;
    let mut model: ForwardModel = blind.expect("it has the same sites").drawn(graph)?;
    model.sites[at].site.masks.pop();
    question.evidence = Evidence::new(&model, graph)?.into();
    question.model = model.into();
    Ok(())
}

impl Posterior<'_> {
    /// The log density of each element of an observed site under its prediction: the logarithm of
    /// its likelihood's mean over the draws. After [`predict`](Posterior::predict) or
    /// [`forecast`](Posterior::forecast) with data that include the site, that is a held-out score.
    ///
    /// Elements that a summed-out site of their own row joins are scored together, as the steps of
    /// a Markov chain are. Normal sites that are summed out are drawn without these observations. A
    /// masked or missing element is NaN.
    pub fn log_predictive_density(&mut self, site: &str) -> Result<Array> {
        let mut question = self.question()?;
        let at = find_observed(&self.runtime, &question, site)?;
        self.doubt_novelty(site);
        let new = self.new_elements(&mut question, at);
        // No draw that an observation is scored at may have seen that observation.
        if self.parent.is_some() || self.learnt == Learnt::OtherData {
            draw_normals_blindly(&mut question, at)?;
        }
        if let Some(whole) = question.unsummable.take() {
            let graph = &mut question.graph;
            let blind = blinded(&whole, graph, at, new);
            let model = whole.with_parents_of_guesses_drawn(graph, blind)?;
            question.evidence = Evidence::new(&model, graph)?.into();
            question.model = model.into();
        }
        let shared = shared_sites(&question.model, &question.evidence, at);
        if !shared.is_empty() {
            let graph = &mut question.graph;
            let blind = blinded(&question.model, graph, at, new);
            let model = question.model.with_sites_drawn(graph, &shared, blind)?;
            question.evidence = Evidence::new(&model, graph)?.into();
            question.model = model.into();
        }
        let evidence = question.evidence.clone();
        let Pointwise { mut question, mut log_likelihood, mut counts, .. } =
            Pointwise::new(question, &evidence.joint, at)?;

        // A row that has fitted steps too is scored given those.
        let plates = question.model.sites[at].site.plates.clone();
        let spans_both = |view: &Arc<View>| {
            plates.contains(&view.dim) && !log_likelihood.order.contains(&view.part)
        };
        if question.view.as_ref().is_some_and(spans_both) {
            let blind = blinded(&question.model, &mut question.graph, at, new);
            let of_fitted = Evidence::new(&blind, &mut question.graph)?;
            let before = Pointwise::new(question, &of_fitted.joint, at)?;
            question = before.question;
            let graph = &mut question.graph;
            log_likelihood.node = graph.sub(log_likelihood.node, before.log_likelihood.node);
            let is_scored = graph.binary(Binary::And, evidence.joint.model[at].mask, new);
            counts = graph.anywhere_but(is_scored, &log_likelihood.order);
        }

        let order = &log_likelihood.order;
        let dims = named_sizes(&question.graph, order, &self.sizes(&question.graph));
        let buffer = host_buffer(site, BufferRole::Criticism, dims.clone(), size_of::<f64>());
        let count = buffer.bytes / size_of::<f64>();
        let draws = self.source.count;
        let roots = vec![log_likelihood.node, counts];
        let densities = self.over_draws(question, roots, &[buffer], |runner| {
            let mut totals = filled(f64::NEG_INFINITY, count)?;
            for draw in 0..draws {
                let mut has_nan = false;
                runner.visit(draw, order, |at, term| {
                    has_nan |= term.is_nan();
                    totals[at] = log_add(totals[at], term);
                })?;
                if has_nan {
                    return Err(Stop::NotFinite(Point::Draw(draw)));
                }
            }
            runner.query.visit(1, order, |at, counts| {
                totals[at] =
                    if counts == 0.0 { f64::NAN } else { totals[at] - (draws as f64).ln() };
            });
            Ok(totals)
        })?;
        Ok(Array::over(dims, densities).labelled(&self.labels))
    }

    /// Where site number `at` has elements that were not fitted.
    fn new_elements(&self, question: &mut Question, at: usize) -> NodeId {
        let plates = &question.model.sites[at].site.plates;
        match question.view.as_ref().filter(|view| plates.contains(&view.dim)) {
            Some(view) => view.covers(&mut question.graph),
            None => question.graph.truth(self.parent.is_some()),
        }
    }
}
