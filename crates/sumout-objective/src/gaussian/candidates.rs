//! The latents that could be marked as `summed_out`, for a check to suggest.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use sumout_ir::{Graph, NodeId, Sizes};
use sumout_model::record::{NormalForm, Record, Site, SiteKind};

use crate::joint::enumerate;
use crate::objective::Objective;
use crate::replay::{Neutral, Replayed};

/// Each trial eliminates the whole model again, so only the largest sites get one,
const MOST_TRIALS: usize = 12;
/// and a model of more sites gets none.
const MOST_SITES: usize = 200;

/// The names of some latents that can all be integrated out, the largest first.
pub fn could_be_summed_out(objective: &Objective, record: &Record, sizes: &Sizes) -> Vec<Arc<str>> {
    let mut sites: Vec<Site> = objective.neutral.sites.clone();
    let mut graph: Graph = record.graph.clone();
    let mut order: Vec<usize> = (0..sites.len()).filter(|_| sites.len() <= MOST_SITES).collect();
    order.retain(|&at| sites[at].kind == SiteKind::Latent);
    order.sort_by_key(|&at| std::cmp::Reverse(sizes.count(&sites[at].order())));
    let marked = order.into_iter().filter_map(|at| Some((at, marked(&mut graph, &sites[at])?)));
    let trials: Vec<(usize, Site)> = marked.take(MOST_TRIALS).collect();

    let mut names: Vec<Arc<str>> = Vec::new();
    for (at, site) in trials {
        let unmarked: Site = std::mem::replace(&mut sites[at], site);
        let is_truncated: bool = unmarked.as_gaussian().is_none();
        let trial = Record {
            graph: graph.clone(),
            model: sites.clone(),
            subsamples: record.subsamples.clone(),
            finite_carries: objective.neutral.finite_carries.clone(),
            ..Record::default()
        };
        let replayed = Replayed {
            record: trial,
            neutral: Neutral::default(),
            in_support: FxHashSet::default(),
        };
        let is_sound = |integrals: &[super::Integral]| {
            let own = integrals.iter().filter(|own| own.names.contains(&unmarked.name));
            // A truncated site must be by itself.
            !is_truncated
                || (names.is_empty()
                    && own.flat_map(|own| &own.unknowns).all(|dims| dims.is_empty()))
        };
        if enumerate(replayed).is_ok_and(|found| is_sound(&found.joint.integrals)) {
            names.push(unmarked.name);
            if is_truncated {
                break;
            }
        } else {
            sites[at] = unmarked;
        }
    }
    names
}

/// `site` with the mark, if it is normal. A truncated one loses its bounds.
fn marked(graph: &mut Graph, site: &Site) -> Option<Site> {
    let mut normal: Option<NormalForm> = site.normal;
    if site.short_family() == "TruncatedNormal" {
        // A constant has no check, and its value does not matter here.
        let one: NodeId = graph.constant(1.0);
        let parameter = |name: &str| {
            site.checks.iter().find(|own| own.name == name).map_or(one, |own| own.value)
        };
        normal =
            Some(NormalForm { loc: parameter("loc"), scale: parameter("scale"), is_of_log: false });
    }
    let site = Site { kind: SiteKind::Integrated, normal, ..site.clone() };
    let is_normal: bool = site.as_gaussian().is_some() && normal.is_none_or(|form| !form.is_of_log);
    is_normal.then_some(site)
}
