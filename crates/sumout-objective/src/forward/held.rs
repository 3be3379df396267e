//! Models in which some sites are held at a draw, so that a sum over the rest can be taken.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Graph, NodeId, Rewrite};
use sumout_model::Result;

use super::draw::{JointDraw, Source};
use super::evidence::Evidence;
use super::model::ForwardModel;
use super::observed::sources;

/// `model` with the parents of its summed-out sites at a draw. Every element of those sites then
/// belongs to the sum, though nothing observed may depend on it.
pub(super) fn with_parents_drawn(
    model: &ForwardModel,
    evidence: &Evidence,
    graph: &mut Graph,
) -> Result<ForwardModel> {
    let summed_out = model.sites.iter().filter(|own| own.is_summed_out());
    let priors: Vec<NodeId> = summed_out.map(|own| own.site.log_density).collect();
    let read: FxHashSet<NodeId> = graph.cone(&priors).into_iter().collect();
    let mut draw = JointDraw::new(model, graph, Source::Posterior(evidence));
    let mut rewrite = Rewrite::default();
    for own in model.sites.iter().filter(|own| !own.is_summed_out()) {
        if graph.always(own.settled) {
            continue;
        }
        let nodes = sources(graph, &own.site).into_iter().chain(own.read_as(graph));
        for node in nodes.filter(|node| read.contains(node)) {
            rewrite.replace(node, draw.apply(graph, node)?);
        }
    }
    let mut held = model.clone();
    for own in held.sites.iter_mut().filter(|own| own.is_summed_out()) {
        own.site.log_density = rewrite.apply(graph, own.site.log_density);
        own.informed = graph.truth(true);
    }
    for (carry, range) in held.finite_carries.clone() {
        held.finite_carries.push((rewrite.apply(graph, carry), range));
    }
    Ok(held)
}

impl ForwardModel {
    /// The same, with the summed-out sites at `positions` held at a draw. That is given the evidence
    /// of `blind`, a copy of this model in which more is masked.
    pub fn with_sites_drawn(
        &self,
        graph: &mut Graph,
        positions: &[usize],
        mut blind: Self,
    ) -> Result<Self> {
        blind.settle(graph);
        for (own, seeing) in blind.sites.iter_mut().zip(&self.sites) {
            // What reads an observed site still reads its data.
            own.settled = seeing.settled;
        }
        let evidence = Evidence::new(&blind, graph)?;
        let mut draw = JointDraw::new(&blind, graph, Source::Posterior(&evidence));
        let mut held = self.clone();
        for &at in positions {
            let own = &mut held.sites[at];
            own.fitted = Some(draw.apply(graph, own.site.value)?);
            own.settled = graph.truth(true);
            own.is_guessed = false;
        }
        Ok(held)
    }

    /// The same, with a draw in place of each summed-out site that a guessed latent depends on. A
    /// series that is drawn forwards from such a site would join all its steps in one sum.
    ///
    /// The draws are given the evidence of `blind`, a copy of this model in which more may be masked.
    pub fn with_parents_of_guesses_drawn(
        &self,
        graph: &mut Graph,
        mut blind: Self,
    ) -> Result<Self> {
        let mut unknown = FxHashMap::default();
        let mut priors = Vec::new();
        for own in blind.sites.iter_mut().filter(|own| own.is_guessed) {
            unknown.insert(own.site.value, graph.not(own.settled));
            priors.push(own.site.log_density);
            own.is_guessed = false;
        }
        blind.mask_absent(graph, &unknown);
        let read = graph.cone(&priors);
        let is_parent = |&at: &usize| {
            self.sites[at].is_summed_out() && read.binary_search(&self.sites[at].site.value).is_ok()
        };
        let parents: Vec<usize> = (0..self.sites.len()).filter(is_parent).collect();
        self.with_sites_drawn(graph, &parents, blind)
    }
}
