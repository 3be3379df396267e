//! Puts the means that a guide knows in place of those parts of its log density. An ELBO is linear in
//! them, so its mean stays as it is, and its gradient has less noise and costs less.

use rustc_hash::FxHashMap;
use sumout_ir::{NodeId, Rewrite};
use sumout_model::record::{Averaged, Record};

use crate::replay::Replayed;

/// Replaces each node that the guide has marked as [`Averaged`].
pub fn take_known_means(mut replayed: Replayed) -> Replayed {
    let Record { graph, model, guide, averaged, .. } = &mut replayed.record;
    if averaged.is_empty() {
        return replayed;
    }
    let mut rewrite: Rewrite = Rewrite::default();
    for &Averaged { node, mean } in &*averaged {
        rewrite.replace(node, graph.constant(mean));
    }
    let priors: FxHashMap<&str, NodeId> =
        model.iter().map(|site| (&*site.name, site.log_density)).collect();
    for site in guide {
        let on_average: NodeId = rewrite.apply(graph, site.log_density);
        if on_average != site.log_density {
            let at_draw: [NodeId; 2] = [site.log_density, priors[&*site.name]];
            replayed.neutral.at_draws.insert(site.name.clone(), at_draw);
            site.log_density = on_average;
        }
    }
    replayed
}
