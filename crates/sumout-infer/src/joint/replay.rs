//! Gives each latent site of the model the value of the guide's site of the same name.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Dims, Graph, NodeId, Op, Rewrite, Ty};
use sumout_model::record::{Range, Record, Site, SiteKind, quoted_dims};
use sumout_model::{ErrorKind, Result, new_error};

/// Rewrites every node of `record`. Returns the sites whose values lie in the model's support by
/// construction.
pub fn replay(record: &mut Record) -> Result<FxHashSet<Arc<str>>> {
    let Record { graph, model, guide, parameters, deterministics, finite_carries, .. } = record;
    let is_latent = |site: &&Site| matches!(site.kind, SiteKind::Latent | SiteKind::Finite(_));
    let latents: FxHashMap<&str, &Site> =
        model.iter().filter(is_latent).map(|site| (&*site.name, site)).collect();
    let mut guided: FxHashMap<&str, &Site> = FxHashMap::default();
    for site in guide.iter() {
        let Some(original) = latents.get(&*site.name) else {
            let message = "the guide samples it, but the model has no latent site of this name; remove it, or make it a `param`";
            return site.error(ErrorKind::GuideSiteNotInModel, message).fail();
        };
        check_match(graph, original, site)?;
        guided.insert(&site.name, site);
    }
    if let Some(site) =
        model.iter().find(|site| site.kind == SiteKind::Latent && !guided.contains_key(&*site.name))
    {
        let message = "this latent is not in the guide, and cannot be summed out, since it does not take one of finitely many values; sample it in the guide, or if it is several discrete values put them in a plate";
        return site.error(ErrorKind::UnguidedLatent, message).fail();
    }

    let drawn: FxHashSet<Arc<str>> =
        guide.iter().filter(|site| site.is_scored).map(|site| site.name.clone()).collect();

    // An automatic guide's value may use the model's earlier latents, as bounds, so order matters.
    let mut rewrite = Rewrite::default();
    let mut pending: FxHashMap<NodeId, &Site> =
        latents.values().map(|&site| (site.value, site)).collect();
    let mut cleared: FxHashSet<NodeId> = FxHashSet::default();
    for (original, site) in
        model.iter().filter_map(|original| Some((original, *guided.get(&*original.name)?)))
    {
        let cone = graph.cone_until(&[site.value], |node| cleared.contains(&node));
        if let Some(cause) = cone
            .iter()
            .filter(|&&node| matches!(graph[node].op, Op::Placeholder(_)))
            .find_map(|node| pending.get(node))
        {
            let message = format!(
                "its bounds depend on `{}`, which has no single value before this site is drawn; write its guide by hand",
                cause.name
            );
            return site.error(ErrorKind::UnsupportedGuide, message).fail();
        }
        cleared.extend(cone);
        let value = rewrite.apply(graph, site.value);
        rewrite.replace(original.value, value);
        pending.remove(&original.value);
    }

    let of_parameters = parameters.iter_mut().flat_map(|parameter| {
        [
            &mut parameter.value,
            &mut parameter.start,
            &mut parameter.inverse,
            &mut parameter.admissible,
        ]
    });
    let others = deterministics
        .iter_mut()
        .map(|named| &mut named.node)
        .chain(finite_carries.iter_mut().map(|carry| &mut carry.0));
    for node in guide
        .iter_mut()
        .chain(model.iter_mut())
        .flat_map(Site::nodes_mut)
        .chain(of_parameters)
        .chain(others)
    {
        *node = rewrite.apply(graph, *node);
    }
    for parameter in parameters.iter() {
        if graph
            .cone(&[parameter.start])
            .iter()
            .any(|&node| matches!(graph[node].op, Op::Placeholder(_)))
        {
            let error = new_error(
                ErrorKind::InvalidValue,
                "its start depends on a site that is summed out; start it from numbers or data",
            );
            return error.site(&graph.input(parameter.id).name).at(parameter.line).fail();
        }
    }
    for site in model.iter_mut().filter(|site| drawn.contains(&site.name)) {
        site.kind = SiteKind::Latent;
    }
    let in_support =
        guide.iter().filter(|site| site.kind == SiteKind::Drawn { in_model_support: true });
    Ok(in_support.map(|site| site.name.clone()).collect())
}

fn check_match(graph: &Graph, original: &Site, site: &Site) -> Result<()> {
    let shape = |site: &Site| (site.plate_set(), Dims::from(&site.event[..]));
    if shape(original) != shape(site) {
        let describe = |site: &Site| {
            format!(
                "plates {} and event dimensions {}",
                quoted_dims(graph, &site.plates),
                quoted_dims(graph, &site.event)
            )
        };
        let message = format!(
            "the model gives it {}, but the guide gives it {}; use the same plates, and `over` for event dimensions",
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
            "in the model it is {}, and the guide draws other values; give it a distribution with the same support",
            original.support
        );
        return site.error(ErrorKind::UnsupportedGuide, message).fail();
    }
    Ok(())
}
