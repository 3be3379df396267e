//! Gives each latent site of the model the value of the guide's site of the same name.
//!
//! A model is traced with a placeholder for each latent, so this is a substitution:
//!
//! ```text
//! before:  guide draws mu = loc + scale * noise;  model has log p(y | placeholder mu)
//! after:                                          model has log p(y | loc + scale * noise)
//! ```

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Dims, Graph, NodeId, Rewrite, Ty};
use sumout_model::record::{Named, Range, Record, Site, SiteKind, quoted_dims};
use sumout_model::{ErrorKind, Result, new_error};

use crate::gaps::doubt_gaps_that_are_read;
use crate::joint_draws::{check_joint_draws, warn_of_uncounted_noise};
use crate::unobserved::{mask_idle_elements, mask_unobserved_steps, unmask_what_is_read};

/// The model as it was traced, with a placeholder for each latent.
#[derive(Default)]
pub struct Neutral {
    /// Its sites.
    pub sites: Vec<Site>,
    /// Its deterministic values.
    pub deterministics: Vec<Named>,
    /// Its carries that take finitely many values.
    pub finite_carries: Vec<(NodeId, Range)>,
    /// The positions of the sites whose unobserved steps the loss leaves out.
    pub partly_fitted: FxHashSet<usize>,
    /// For each masked latent of a sampler, by name, where it needs a coordinate.
    pub in_use: FxHashMap<Arc<str>, NodeId>,
    /// For each site whose log densities the loss has replaced by means, by name, those of the
    /// guide and the model at its draw.
    pub at_draws: FxHashMap<Arc<str>, [NodeId; 2]>,
}

/// What a loss does with the steps of a latent series that nothing observed depends on.
#[derive(Clone, Copy, PartialEq)]
pub enum Unobserved {
    /// They count, as they must for a sampler that has a coordinate for each.
    Kept,
    /// They are masked.
    LeftOut,
}

/// A record whose only placeholders are those of sites that will be summed out.
pub struct Replayed {
    pub(crate) record: Record,
    pub(crate) neutral: Neutral,
    /// The sites whose values lie in the model's support by construction.
    pub(crate) in_support: FxHashSet<Arc<str>>,
}

/// Checks that the guide of `record` suits its model, and puts the guide's values into the model.
pub fn replay(mut record: Record, unobserved: Unobserved) -> Result<Replayed> {
    let mut neutral = Neutral {
        sites: record.model.clone(),
        deterministics: record.deterministics.clone(),
        finite_carries: record.finite_carries.clone(),
        ..Neutral::default()
    };
    check_guide(&record)?;
    doubt_gaps_that_are_read(&mut record);
    unmask_what_is_read(&mut record);
    if unobserved == Unobserved::LeftOut {
        neutral.partly_fitted = mask_unobserved_steps(&mut record);
        share_masks(&mut record);
    } else {
        neutral.in_use = mask_idle_elements(&mut record);
    }
    check_joint_draws(&record)?;
    warn_of_uncounted_noise(&mut record);
    let mut constants = Rewrite::default();
    for &(at, reading) in &record.readings {
        constants.replace(reading, record.model[at].value);
    }
    for site in &record.guide {
        if let Some(&counted) = record.counted.get(&site.name) {
            let counts: NodeId = match unobserved {
                Unobserved::LeftOut => record.graph.all_of(&site.masks),
                Unobserved::Kept => known_to_count(&mut record.graph, &record.model, &site.name),
            };
            constants.replace(counted, counts);
        }
    }
    let rewrite = substitution(&mut record, constants)?;
    let mut record = rewritten(record, rewrite);
    check_starts(&record)?;

    // A discrete site that the guide samples is no longer one to sum out.
    let sampled: FxHashSet<&str> =
        record.guide.iter().filter(|site| site.is_scored).map(|site| &*site.name).collect();
    for site in record.model.iter_mut().filter(|site| sampled.contains(&*site.name)) {
        site.kind = SiteKind::Latent;
    }
    let is_in_support = |site: &&Site| site.kind == SiteKind::Drawn { in_model_support: true };
    let in_support =
        record.guide.iter().filter(is_in_support).map(|site| site.name.clone()).collect();
    Ok(Replayed { record, neutral, in_support })
}

/// Where the data alone say that the model's site `name` has its density.
fn known_to_count(graph: &mut Graph, model: &[Site], name: &str) -> NodeId {
    let site: &Site = latents(model).find(|own| *own.name == *name).expect("the guide suits");
    let unmasked: NodeId = graph.all_of(&site.masks);
    if graph.fixed_by_data(&[unmasked])[&unmasked] { unmasked } else { graph.truth(false) }
}

fn latents(model: &[Site]) -> impl Iterator<Item = &Site> {
    model.iter().filter(|site| site.is_latent())
}

fn by_name<'a>(sites: impl IntoIterator<Item = &'a Site>) -> FxHashMap<&'a str, &'a Site> {
    sites.into_iter().map(|site| (&*site.name, site)).collect()
}

/// Each site of the guide must be a latent of the model, and the guide must have every latent that
/// cannot be summed out.
fn check_guide(Record { graph, model, guide, .. }: &Record) -> Result<()> {
    let latents = by_name(latents(model));
    for site in guide {
        let Some(original) = latents.get(&*site.name) else {
            let message = "the guide samples it, but the model has no latent site of this name; \
                           remove it, make it a `param`, or split it among sites with \
                           `sample_jointly`";
            return site.error(ErrorKind::GuideSiteNotInModel, message).fail();
        };
        check_match(graph, original, site)?;
    }
    let guided = by_name(guide);
    for site in model {
        if site.kind == SiteKind::Latent && !guided.contains_key(&*site.name) {
            let is_bounded: bool = site.event.is_empty()
                && ["its bounds", "its total"].iter().any(|words| site.support.ends_with(words));
            let message: &str = if is_bounded && !site.is_continuous {
                "this latent is not in the guide, and cannot be summed out, since its bounds are \
                 not constant; sample it in the guide, or list its values with a `Categorical`"
            } else if site.event.is_empty() && !site.is_continuous {
                "this latent is not in the guide, and cannot be summed out, since it has no \
                 largest value; sample it in the guide, or bound it with `truncated`"
            } else {
                "this latent is not in the guide, and cannot be summed out, since it does not take \
                 one of finitely many values; sample it in the guide, or if it is several discrete \
                 values put them in a plate"
            };
            return site.error(ErrorKind::UnguidedLatent, message).fail();
        }
    }
    Ok(())
}

/// The guide's density must count just the elements that the model's does, so the masks that the
/// data give a site in the model take the place of those in the guide.
fn share_masks(Record { graph, model, guide, .. }: &mut Record) {
    let sites = latents(model).chain(&*guide);
    let masks: Vec<NodeId> = sites.flat_map(|site| site.masks.clone()).collect();
    let fixed = graph.fixed_by_data(&masks);
    let latents = by_name(latents(model));
    for site in guide.iter_mut().filter(|site| matches!(site.kind, SiteKind::Drawn { .. })) {
        let of_model = &latents[&*site.name].masks;
        if of_model.iter().all(|mask| fixed[mask]) {
            site.masks.retain(|mask| !fixed[mask] || of_model.contains(mask));
        }
        for &mask in of_model {
            if fixed[&mask] && !site.masks.contains(&mask) {
                site.masks.push(mask);
            }
        }
    }
}

fn check_match(graph: &Graph, original: &Site, site: &Site) -> Result<()> {
    if original.kind == SiteKind::Integrated {
        let message = "the model integrates it out, so the guide has nothing to draw; remove it \
                       from the guide, or remove `summed_out` from the model";
        return site.error(ErrorKind::UnsupportedGuide, message).fail();
    }
    let shape = |site: &Site| (site.plate_set(), Dims::from(&site.event[..]));
    if shape(original) != shape(site) {
        let describe = |site: &Site| {
            let plates = quoted_dims(graph, &site.plates);
            format!("plates {plates} and event dimensions {}", quoted_dims(graph, &site.event))
        };
        let message = format!(
            "the model gives it {}, but the guide gives it {}; use the same plates, and `over` for \
             event dimensions",
            describe(original),
            describe(site)
        );
        return site.error(ErrorKind::DimensionMismatch, message).fail();
    }
    let same_values = match (original.kind, site.kind) {
        (SiteKind::Finite(Range::Dim(a)), SiteKind::Finite(Range::Dim(b))) => graph.same_size(a, b),
        (SiteKind::Latent, SiteKind::Drawn { .. }) => {
            original.is_continuous == site.is_continuous && graph[site.value].ty == Ty::Float
        }
        (SiteKind::Finite(_), SiteKind::Drawn { .. }) => {
            original.support == site.support && graph[site.value].ty == Ty::Index
        }
        (a, b) => a == b,
    };
    if !same_values {
        let message = format!(
            "in the model it is {}, and the guide draws other values; give it a distribution with \
             the same support",
            original.support
        );
        return site.error(ErrorKind::UnsupportedGuide, message).fail();
    }
    Ok(())
}

/// The rewrite from the model's placeholders to the guide's values. It goes in the model's order,
/// because an automatic guide's value may have the model's earlier latents as its bounds.
fn substitution(record: &mut Record, mut rewrite: Rewrite) -> Result<Rewrite> {
    let Record { graph, model, guide, .. } = record;
    let model = &*model;
    let guided = by_name(&*guide);
    let mut pending: FxHashMap<NodeId, &Site> =
        latents(model).map(|site| (site.value, site)).collect();
    // Nodes that are known to need no pending latent, so that none is searched twice.
    let mut searched: FxHashSet<NodeId> = FxHashSet::default();
    for original in model {
        let Some(site) = guided.get(&*original.name) else { continue };
        let cone = graph.cone_until(&[site.value], |node| searched.contains(&node));
        let mut placeholders = cone.iter().filter(|&&node| graph.is_placeholder(node));
        if let Some(cause) = placeholders.find_map(|node| pending.get(node)) {
            let message = format!(
                "its bounds depend on `{}`, which has no single value before this site is drawn; \
                 write its guide by hand",
                cause.name
            );
            return site.error(ErrorKind::UnsupportedGuide, message).fail();
        }
        searched.extend(cone);
        let value = rewrite.apply(graph, site.value);
        rewrite.replace(original.value, value);
        pending.remove(&original.value);
    }
    Ok(rewrite)
}

/// `record` with `rewrite` applied to every node that it holds.
fn rewritten(mut record: Record, mut rewrite: Rewrite) -> Record {
    let mut apply = |node: &mut NodeId| *node = rewrite.apply(&mut record.graph, *node);
    for node in record.guide.iter_mut().chain(&mut record.model).flat_map(Site::nodes_mut) {
        apply(node);
    }
    for parameter in &mut record.parameters {
        apply(&mut parameter.value);
        apply(&mut parameter.start);
        apply(&mut parameter.inverse);
        apply(&mut parameter.admissible);
    }
    for running in &mut record.running {
        apply(&mut running.next);
    }
    for averaged in &mut record.averaged {
        apply(&mut averaged.node);
    }
    for named in &mut record.deterministics {
        apply(&mut named.node);
    }
    for (carry, _) in &mut record.finite_carries {
        apply(carry);
    }
    record
}

fn check_starts(Record { graph, parameters, .. }: &Record) -> Result<()> {
    for parameter in parameters {
        if graph.cone(&[parameter.start]).iter().any(|&node| graph.is_placeholder(node)) {
            let message =
                "its start depends on a site that is summed out; start it from numbers or data";
            let error = new_error(ErrorKind::InvalidValue, message);
            return error.site(&graph.input(parameter.id).name).at(parameter.line).fail();
        }
    }
    Ok(())
}
