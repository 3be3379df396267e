//! A row of weight 2 is that row seen twice only if each copy has latents of its own. That holds
//! where the guide's site has the weight too, or is a point. A sampler has one value for both
//! copies, and squares its density:
//!
//! ```text
//! seen twice   (∫ p(z | τ) p(y | z) dz)²
//! sampled      ∫ p(z | τ)² p(y | z)² dz,  which grows without bound as τ shrinks
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::random::Key;
use sumout_ir::{Binary, Graph, NodeId, Unary};
use sumout_model::record::{Site, SiteKind};
use sumout_model::{ErrorKind, Result, WarningKind, new_warning};
use sumout_objective::{Joint, Member, Objective};
use sumout_runtime::{Query, Runtime};

/// Warns of each site that the guide weights otherwise than the model does.
pub fn check_guide_weights(runtime: &mut Runtime, joint: &Joint) -> Result<()> {
    let graph = runtime.graph();
    let is_point = |site: &Site| {
        graph.as_constant(site.log_density).is_some() || site.short_family().contains("Delta")
    };
    let spread: Vec<&Member> = joint.guide.iter().filter(|own| !is_point(&own.site)).collect();
    for name in weighted_otherwise(runtime, joint, &spread)? {
        let message = "the guide gives it another `scale` than the model does, so a weight is a \
                       power of its density and not a repeated row; give both the same scale";
        runtime.warn(new_warning(WarningKind::Ambiguous, name, message));
    }
    Ok(())
}

/// Refuses a weighted latent that would mislead a sampler about an unweighted one. Any other may be
/// meant as a tempered density, and earns a warning.
pub fn check_sampler_weights(runtime: &mut Runtime, objective: &Objective) -> Result<()> {
    let joint = &objective.joint;
    let latents: Vec<&Member> = joint.guide.iter().collect();
    let weighted = weighted_otherwise(runtime, joint, &latents)?;
    if let Some([latent, shared]) = misled(runtime.graph(), &objective.neutral.sites, &weighted) {
        let message = format!(
            "it is continuous and under a `scale`, which a sampler cannot take as a repeated row, \
             so `{}` would come out wrong; repeat the rows in the data, scale only the \
             observations, or fit by `Svi`",
            shared.name
        );
        return latent.error(ErrorKind::ScaleMismatch, message).fail();
    }
    for name in weighted {
        let message = "under a sampler its `scale` is a power of its density, and not a repeated \
                       row; if that is not meant, repeat the rows in the data";
        runtime.warn(new_warning(WarningKind::Ambiguous, name, message));
    }
    Ok(())
}

/// The names of those `guided` sites of which an unmasked element has another weight in the model.
fn weighted_otherwise<'a>(
    runtime: &mut Runtime,
    joint: &Joint,
    guided: &[&'a Member],
) -> Result<Vec<&'a str>> {
    let model: FxHashMap<&str, &Member> = joint
        .model
        .iter()
        .filter(|own| own.site.is_latent())
        .map(|own| (&*own.site.name, own))
        .collect();
    let mut pairs: Vec<(&Site, &Member)> =
        guided.iter().map(|own| (&own.site, model[&*own.site.name])).collect();
    pairs.retain(|(site, original)| site.scale != original.site.scale);
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let mut graph = runtime.graph().clone();
    let mut counts: Vec<NodeId> = Vec::new();
    for (site, original) in &pairs {
        let agree = graph.binary(Binary::Equal, site.scale, original.site.scale);
        let differ = graph.unary(Unary::Not, agree);
        let matters = graph.binary(Binary::And, differ, original.mask);
        counts.push(graph.count_true(matters));
    }
    let counts = runtime.scalars(Query::new(graph, counts), Key::default())?;
    let found = pairs.into_iter().zip(counts).filter(|&(_, count)| count > 0.0);
    Ok(found.map(|((site, _), _)| &*site.name).collect())
}

/// One of the `weighted` latents, and an unweighted one that meets it in a weighted site.
fn misled<'a>(graph: &Graph, sites: &'a [Site], weighted: &[&str]) -> Option<[&'a Site; 2]> {
    if weighted.is_empty() {
        return None;
    }
    let weighted: FxHashSet<&str> = weighted.iter().copied().collect();
    let latents = sites.iter().filter(|site| site.kind == SiteKind::Latent);
    let by_value: FxHashMap<NodeId, &Site> = latents.map(|site| (site.value, site)).collect();
    let mut scaled = sites.iter().filter(|site| graph.as_constant(site.scale) != Some(1.0));
    scaled.find_map(|site| {
        let cone = graph.cone(&[site.log_density]);
        let read = || cone.iter().filter_map(|node| by_value.get(node).copied());
        let latent = read().find(|latent| weighted.contains(&*latent.name))?;
        let shared = read().find(|latent| !weighted.contains(&*latent.name))?;
        Some([latent, shared])
    })
}
