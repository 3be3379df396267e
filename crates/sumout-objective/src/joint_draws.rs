//! Checks that a hand-written guide's density counts all that it draws, once.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Dims, Graph, NodeId, Op};
use sumout_model::record::{Record, Site, quoted_dims};
use sumout_model::{ErrorKind, Result, WarningKind, new_warning, note_warning};

/// The density of a joint draw cannot be taken apart, so each draw must count as a whole: all its
/// numbers need the same masks and the same scale.
pub fn check_joint_draws(record: &Record) -> Result<()> {
    let graph: &Graph = &record.graph;
    let masks = |site: &Site| -> FxHashSet<NodeId> { site.masks.iter().copied().collect() };
    for draw in &record.joint_draws {
        let sites: &[Site] = &record.guide[draw.sites.clone()];
        let first: &Site = &sites[0];
        let within: Dims = graph.dims_of(&[&first.masks[..], &[first.scale]].concat());
        let within: Dims = within.without(&draw.plates);
        if !within.is_empty() {
            let message: String = format!(
                "its mask or its scale varies along {}, within one joint draw; call \
                 `sample_jointly` on that plate, or give this site a guide of its own",
                quoted_dims(graph, &within)
            );
            return first.error(ErrorKind::UnsupportedGuide, message).fail();
        }
        let differs = |site: &&Site| site.scale != first.scale || masks(site) != masks(first);
        if let Some(site) = sites.iter().find(differs) {
            let message: String = format!(
                "it is drawn jointly with `{}`, whose masks or scale differ in the model; draw the \
                 two apart, and let one read the other with `drawn`",
                first.name
            );
            return site.error(ErrorKind::UnsupportedGuide, message).fail();
        }
    }
    Ok(())
}

/// The random numbers that the values of `sites` are made from.
fn noise_of(graph: &Graph, sites: &[&Site]) -> FxHashSet<NodeId> {
    let values: Vec<NodeId> = sites.iter().map(|site| site.value).collect();
    graph
        .cone(&values)
        .into_iter()
        .filter(|&node| matches!(graph[node].op, Op::Random(..)))
        .collect()
}

/// Warns of a `Delta` that is made from bare noise, whose entropy the loss lacks. That is no error,
/// since dropout is written so.
pub fn warn_of_uncounted_noise(Record { graph, guide, warnings, .. }: &mut Record) {
    let (points, others): (Vec<&Site>, Vec<&Site>) =
        guide.iter().partition(|site| site.family.contains("Delta"));
    if points.is_empty() {
        return;
    }
    let counted: FxHashSet<NodeId> = noise_of(graph, &others);
    let values: Vec<NodeId> = points.iter().map(|site| site.value).collect();
    let is_bare =
        |node: NodeId| matches!(graph[node].op, Op::Random(..)) && !counted.contains(&node);
    let is_noisy: FxHashMap<NodeId, bool> = graph.downstream(&graph.cone(&values), is_bare);
    for site in points.iter().filter(|site| is_noisy[&site.value]) {
        let message: &str = "its `Delta` is made from noise whose density the loss lacks, so the \
                             loss is no ELBO; to split one draw among sites, use `sample_jointly`";
        note_warning(warnings, new_warning(WarningKind::Ambiguous, &site.name, message));
    }
}
