//! Leaves out of the loss the steps of a latent series that nothing observed depends on. They
//! integrate to 1, so the posterior of the rest is the same without them. With them, a guide whose
//! steps are independent would bias the last observed steps, and be slow to settle.
//!
//! ```text
//! y        3      4      NaN    NaN
//! level    kept   kept   out    out      queries draw these from the model
//! ```

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, Dims, Graph, NodeId};
use sumout_model::record::{Record, Site, SiteKind};

use crate::informed::{Informed, Weights};

/// The continuous latents whose distribution reads what a scan carries along one of their plates.
fn scanned_latents(graph: &Graph, sites: &[Site]) -> Vec<usize> {
    if graph.carries().next().is_none() {
        return Vec::new();
    }
    let is_scanned = |site: &Site| {
        let is_of_its_scan = |node: &NodeId| {
            graph.direction(*node).is_some_and(|time| site.plates.contains(&time.dim))
        };
        site.kind == SiteKind::Latent
            && site.draw.is_some()
            && graph.cone(&[site.log_density]).iter().any(is_of_its_scan)
    };
    (0..sites.len()).filter(|&at| is_scanned(&sites[at])).collect()
}

/// Whether every step has all the evidence for `latent`, and not just a minibatch of it.
fn has_all_evidence(record: &Record, latent: &Site) -> bool {
    let batches = |site: &Site| -> Dims {
        let is_batch = |dim: &DimId| record.subsamples.contains_key(dim);
        site.plates.iter().copied().filter(is_batch).collect()
    };
    let mut evidence = record.model.iter().filter(|site| site.is_evidence());
    evidence.all(|site| batches(site).within(&batches(latent)))
}

/// Whether besides that, no observation stands for others by a weight that `latent` does not share.
fn sees_all_evidence(record: &Record, latent: &Site) -> bool {
    let mut evidence = record.model.iter().filter(|site| site.is_evidence());
    evidence.all(|site| site.scale == latent.scale) && has_all_evidence(record, latent)
}

/// Lifts the masks of each latent that the guide draws, where something observed reads it in the
/// neutral `record`: it needs its prior there. Its site in the guide follows. Lengths stay.
pub(crate) fn unmask_what_is_read(record: &mut Record) {
    let is_drawn = |(site, _): &(&Site, usize)| matches!(site.kind, SiteKind::Drawn { .. });
    let drawn = record.guide.iter().zip(0..).filter(is_drawn);
    let in_guide: FxHashMap<Arc<str>, usize> =
        drawn.map(|(site, at)| (site.name.clone(), at)).collect();
    let gaps_of = |graph: &Graph, site: &Site| -> Vec<NodeId> {
        site.masks.iter().copied().filter(|&mask| !graph.is_below_length(mask)).collect()
    };
    let has_gaps = |&at: &usize| {
        let site = &record.model[at];
        in_guide.contains_key(&site.name)
            && !gaps_of(&record.graph, site).is_empty()
            && has_all_evidence(record, site)
    };
    let mut gapped: Vec<usize> = (0..record.model.len()).filter(has_gaps).collect();
    if gapped.is_empty() {
        return;
    }
    // Most models read no gap, and their graphs stay as they are.
    let mut graph = record.graph.clone();
    let sites: Vec<&Site> = record.model.iter().collect();
    let informed = Informed::new(&mut graph, &sites, Weights::IgnoreButFollowZeros, &[]);
    gapped.retain(|&at| {
        informed.has_fixed_masks(sites[at])
            && !informed.stays_within(sites[at], &gaps_of(&graph, sites[at]))
    });
    for &at in &gapped {
        let site = &mut record.model[at];
        let gaps = gaps_of(&graph, site);
        let parts = [graph.all_of(&gaps), informed.of(&mut graph, site)];
        let counts = graph.any_of(&parts);
        for masks in [&mut site.masks, &mut record.guide[in_guide[&site.name]].masks] {
            masks.retain(|mask| !gaps.contains(mask));
            masks.push(counts);
        }
    }
    if !gapped.is_empty() {
        record.graph = graph;
    }
}

/// Masks the unobserved steps of each scanned latent in the neutral `record`, and returns the
/// positions of those that may have any. `replay` passes the masks on to the guide.
pub(crate) fn mask_unobserved_steps(record: &mut Record) -> FxHashSet<usize> {
    let mut scanned = scanned_latents(&record.graph, &record.model);
    scanned.retain(|&at| sees_all_evidence(record, &record.model[at]));
    // A joint draw has no density for a part of its steps.
    for draw in &record.joint_draws {
        let sites: &[Site] = &record.guide[draw.sites.clone()];
        scanned.retain(|&at| sites.iter().all(|site| site.name != record.model[at].name));
    }
    if scanned.is_empty() {
        return FxHashSet::default();
    }
    // Most models need no mask, and their graphs stay as they are.
    let search = |graph: &mut Graph| {
        Informed::new(graph, &record.model.iter().collect::<Vec<_>>(), Weights::Ignore, &[])
    };
    let mut graph = record.graph.clone();
    let informed = search(&mut graph);
    scanned
        .retain(|&at| informed.reaches(&record.model[at]) && !informed.covers(&record.model[at]));
    if scanned.is_empty() {
        return FxHashSet::default();
    }
    for &at in &scanned {
        let mask = informed.of(&mut graph, &record.model[at]);
        record.model[at].masks.push(mask);
    }
    record.graph = graph;
    scanned.into_iter().collect()
}

/// Masks, in a sampler's guide, the elements that the data mask in the model and that nothing
/// observed reads. Returns where each masked latent is in use.
pub(crate) fn mask_idle_elements(record: &mut Record) -> FxHashMap<Arc<str>, NodeId> {
    let Record { graph, model, guide, .. } = record;
    let is_masked = |site: &&Site| site.kind == SiteKind::Latent && !site.masks.is_empty();
    let mut in_use = FxHashMap::default();
    if !model.iter().any(|site| is_masked(&site)) || !model.iter().any(Site::is_evidence) {
        return in_use;
    }
    let informed = Informed::new(graph, &model.iter().collect::<Vec<_>>(), Weights::Ignore, &[]);
    for site in model.iter().filter(is_masked).filter(|site| informed.has_fixed_masks(site)) {
        let parts = [graph.all_of(&site.masks), informed.of(graph, site)];
        in_use.insert(site.name.clone(), graph.any_of(&parts));
    }
    for site in guide {
        site.masks.extend(in_use.get(&site.name));
    }
    in_use
}
