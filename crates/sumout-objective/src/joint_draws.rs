//! Checks that a hand-written guide's density counts all that it draws, once.

use rustc_hash::FxHashSet;
use sumout_ir::{NodeId, Op};
use sumout_model::record::{Record, Site, quoted_dims};
use sumout_model::{ErrorKind, Result, WarningKind, new_warning, note_warning};

/// The density of a joint draw cannot be taken apart, so each draw must count as a whole: all its
/// numbers need the same masks and the same scale.
pub fn check_joint_draws(record: &Record) -> Result<()> {
    let graph = &record.graph;
    let masks = |site: &Site| -> FxHashSet<NodeId> { site.masks.iter().copied().collect() };
    for draw in &record.joint_draws {
        let sites = &record.guide[draw.sites.clone()];
        let first = &sites[0];
        let within = graph.dims_of(&[&first.masks[..], &[first.scale]].concat());
        let within = within.without(&draw.plates);
        if !within.is_empty() {
            let message = format!(
                "its mask or its scale varies along {}, within one joint draw; call \
                 `sample_jointly` on that plate, or give this site a guide of its own",
                quoted_dims(graph, &within)
            );
            return first.error(ErrorKind::UnsupportedGuide, message).fail();
        }
        let differs = |site: &&Site| site.scale != first.scale || masks(site) != masks(first);
        if let Some(site) = sites.iter().find(differs) {
            let message = format!(
                "it is drawn jointly with `{}`, whose masks or scale differ in the model; draw the \
                 two apart, and let one read the other with `drawn`",
                first.name
            );
            return site.error(ErrorKind::UnsupportedGuide, message).fail();
        }
    }
    Ok(())
}

/// Warns of a `Delta` that is made from bare noise, whose entropy the loss lacks. That is no error,
/// since dropout is written so.
pub fn warn_of_uncounted_noise(record: &mut Record) {
    let graph = &record.graph;
    let is_delta = |site: &&Site| site.family.contains("Delta");
    let points: Vec<NodeId> = record.guide.iter().filter(is_delta).map(|site| site.value).collect();
    if points.is_empty() {
        return;
    }
    let counted: FxHashSet<NodeId> =
        record.guide.iter().filter(|site| !is_delta(site)).map(|site| site.value).collect();
    let cone = graph.cone_until(&points, |node| counted.contains(&node));
    let is_noisy = graph.downstream(&cone, |node| matches!(graph[node].op, Op::Random(..)));
    for site in record.guide.iter().filter(is_delta) {
        if is_noisy.get(&site.value) == Some(&true) {
            let message = "its `Delta` is made from noise whose density the loss lacks, so the \
                           loss is no ELBO; to split one draw among sites, use `sample_jointly`";
            let warning = new_warning(WarningKind::Ambiguous, &site.name, message);
            note_warning(&mut record.warnings, warning);
        }
    }
}
