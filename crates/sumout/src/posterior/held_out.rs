//! The log predictive density of each new observation.
//!
//! ```text
//! ln mean over draws of Σ_z p(z) p(y | z, draw),   for the sites z that belong to y's own row
//! ```

use sumout_ir::{Dims, NodeId};
use sumout_model::Result;
use sumout_objective::forward::{Evidence, ForwardModel};
use sumout_plan::{BufferRole, host_buffer};

use super::pointwise::{Pointwise, find_observed};
use super::question::Question;
use super::runner::{Point, Stop};
use super::state::Posterior;
use crate::array::{Array, named_sizes};
use crate::store::filled;

/// ln(eᵃ + eᵇ).
fn log_add(a: f64, b: f64) -> f64 {
    let top = a.max(b);
    if top == f64::NEG_INFINITY { top } else { top + (-(a - b).abs()).exp().ln_1p() }
}

/// The positions of the enumerated sites that tie an element of site `at` to others: those of outer
/// plates, and those that a Markov chain joins.
fn shared_sites(model: &ForwardModel, evidence: &Evidence, at: usize) -> Vec<usize> {
    let joint = &evidence.joint;
    let chained: Dims = joint.links.iter().flat_map(|link| link.variables().to_vec()).collect();
    let plates = model.sites[at].site.plate_set();
    let is_shared = |other: &usize| {
        let member = &joint.model[*other];
        let is_apart = member.site.plate_set() != plates || member.variables.meets(&chained);
        member.own.is_some() && is_apart
    };
    (0..model.sites.len()).filter(is_shared).collect()
}

impl Posterior<'_> {
    /// The log density of each element of an observed site under its prediction: the logarithm of
    /// its likelihood's mean over the draws. After [`predict`](Posterior::predict) or
    /// [`forecast`](Posterior::forecast) with data that include the site, that is a held-out score.
    ///
    /// Each element is predicted by itself, from the fit and from any observations that it reads
    /// directly. A masked or missing element is NaN.
    pub fn log_predictive_density(&mut self, site: &str) -> Result<Array> {
        let mut question = self.question()?;
        let at = find_observed(&self.runtime, &question, site)?;
        self.doubt_novelty(site);
        let shared = shared_sites(&question.model, &question.evidence, at);
        let mut evidence = question.evidence.clone();
        if !shared.is_empty() {
            let new = self.new_elements(&mut question, at);
            let mut blind = ForwardModel::clone(&question.model);
            blind.sites[at].site.masks.push(question.graph.not(new));
            let given = question.model.with_sites_drawn(&mut question.graph, &shared, blind)?;
            evidence = Evidence::new(&given, &mut question.graph)?.into();
        }
        let Pointwise { question, log_likelihood, counts, .. } =
            Pointwise::new(question, &evidence.joint, at)?;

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
