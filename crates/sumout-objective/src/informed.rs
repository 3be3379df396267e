//! Which elements of a model's latents some observation or factor depends on.
//!
//! ```text
//! model      effect[groups],  y[rows] ~ Normal(effect at group, 1) where y is present
//! informed   the groups that have a row whose y is present
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Graph, Need, Needs, NodeId};
use sumout_model::record::Site;

/// Whether a site of weight 0 informs anything.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Weights {
    /// It does not, as in a loss.
    Count,
    /// It does, as in a query.
    Ignore,
    /// It does, but what the data multiply by 0 within a density is not read.
    IgnoreButFollowZeros,
}

/// Where each node of a neutral model is read on the way to its evidence.
pub(crate) struct Informed {
    needs: FxHashMap<NodeId, Need>,
    /// The masks that depend on no latent.
    fixed_masks: FxHashSet<NodeId>,
}

/// What a site's part in the joint density is computed from.
fn roots(site: &Site) -> Vec<NodeId> {
    [&[site.log_density, site.inside, site.scale], &site.masks[..]].concat()
}

impl Informed {
    /// The evidence is each observation and factor of `sites`, and each of the latents `known`
    /// where its condition holds.
    pub fn new(
        graph: &mut Graph,
        sites: &[&Site],
        weights: Weights,
        known: &[(&Site, NodeId)],
    ) -> Self {
        let all_roots: Vec<NodeId> = sites.iter().flat_map(|site| roots(site)).collect();
        let latents = sites.iter().filter(|site| site.is_latent());
        let parents = latents.map(|site| (site.value, roots(site))).collect();
        let mut needs = Needs::new(graph, &all_roots, parents);
        if weights == Weights::IgnoreButFollowZeros {
            needs = needs.following_zeros();
        }
        let masks = sites.iter().flat_map(|site| site.masks.iter().copied());
        let masks: Vec<NodeId> = masks.collect();
        let of_latents = graph.downstream(&graph.cone(&masks), |node| graph.is_placeholder(node));
        let fixed_masks: FxHashSet<NodeId> =
            masks.into_iter().filter(|mask| !of_latents[mask]).collect();

        let always = graph.truth(true);
        let observed = sites.iter().filter(|site| !site.is_latent()).map(|&site| (site, always));
        for (site, condition) in observed.chain(known.iter().copied()) {
            let mut conditions = vec![condition];
            conditions.extend(site.masks.iter().filter(|mask| fixed_masks.contains(mask)));
            if weights == Weights::Count && needs.is_fixed(site.scale) {
                conditions.push(graph.is_positive(site.scale));
            }
            for root in roots(site).into_iter().filter(|root| !fixed_masks.contains(root)) {
                needs.ask(graph, root, &conditions);
            }
        }
        Self { needs: needs.finish(graph), fixed_masks }
    }

    /// Where `node` is read; everywhere, if no recurrence could work that out.
    pub fn reads(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        let Some(need) = self.needs.get(&node) else { return graph.truth(false) };
        let is_read = need.node(graph);
        if graph.tangle(&[is_read]).is_some() { graph.truth(true) } else { is_read }
    }

    /// Where the latent `site` is informed. The numbers of one value stand or fall together.
    pub fn of(&self, graph: &mut Graph, site: &Site) -> NodeId {
        let is_read = self.reads(graph, site.value);
        let event = graph[is_read].dims.intersection(&site.event);
        if event.is_empty() { is_read } else { graph.any(is_read, &event) }
    }

    /// Whether the latent `site` is informed wherever it is unmasked, whatever the data.
    pub fn covers(&self, site: &Site) -> bool {
        self.needs.get(&site.value).is_some_and(|need| need.follows_from(&site.masks))
    }

    /// Whether the latent `site` is informed only where all of `conditions` hold, whatever the data.
    pub fn stays_within(&self, site: &Site, conditions: &[NodeId]) -> bool {
        self.needs.get(&site.value).is_none_or(|need| need.implies(conditions))
    }

    /// Whether anything could depend on the latent `site`.
    pub fn reaches(&self, site: &Site) -> bool {
        self.needs.contains_key(&site.value)
    }

    /// Whether no mask of `site` depends on a latent.
    pub fn has_fixed_masks(&self, site: &Site) -> bool {
        site.masks.iter().all(|mask| self.fixed_masks.contains(mask))
    }
}
