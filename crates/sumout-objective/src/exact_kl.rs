//! Removes noise from the loss where a site's model and guide are of one known family, by putting
//! the means of their log densities in place of their values at a draw:
//!
//! ```text
//! before:  log q(x) - log p(x), at one x drawn from q
//! after:   E log q - E log p, which is KL(q, p) in closed form
//! ```

use std::f64::consts::TAU;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, Graph, NodeId, Op, Unary};
use sumout_model::record::{ExponentialForm, NormalForm, Record, Site};

use crate::origin::enter;
use crate::replay::Replayed;

/// Replaces both log densities by their means, unless those depend on the site's own draw.
pub fn integrate_known_pairs(mut replayed: Replayed) -> Replayed {
    let Record { graph, model, guide, .. } = &mut replayed.record;
    let position: FxHashMap<Arc<str>, usize> =
        model.iter().enumerate().map(|(at, site)| (site.name.clone(), at)).collect();
    for site in guide {
        let original = &mut model[position[&site.name]];
        let Some([of_guide, of_model]) = expected_log_densities(graph, site, original) else {
            continue;
        };
        let needed = [&[of_guide, of_model, original.scale], &original.masks[..]].concat();
        if precede(graph, &needed, source_of(graph, site.value)) {
            let at_draw = [site.log_density, original.log_density];
            replayed.neutral.at_draws.insert(site.name.clone(), at_draw);
            site.log_density = of_guide;
            original.log_density = of_model;
        }
    }
    replayed
}

/// The means of the guide's log density and of the model's, if they are of one known family.
fn expected_log_densities(graph: &mut Graph, site: &Site, original: &Site) -> Option<[NodeId; 2]> {
    if let (Some(q), Some(p)) = (site.normal, original.normal)
        && q.is_of_log == p.is_of_log
    {
        return Some([q, p].map(|density| expected_normal(graph, site, q, density)));
    }
    let q = *site.exponential.as_deref()?;
    let p = *original.exponential.as_deref()?;
    let is_pair = q.family == p.family && site.support == original.support;
    is_pair.then(|| [q, p].map(|density| expected_exponential(graph, site, q, density)))
}

/// The mean, under the normal `q`, of the log density of the normal `p`.
fn expected_normal(graph: &mut Graph, site: &Site, q: NormalForm, p: NormalForm) -> NodeId {
    enter(graph, site);
    let distance = if p == q { graph.constant(0.0) } else { graph.sub(q.loc, p.loc) };
    let squares = [distance, q.scale].map(|length| {
        let relative = graph.binary(Binary::Div, length, p.scale);
        let square = graph.unary(Unary::Square, relative);
        graph.scale(square, 0.5)
    });
    let ln_scale = graph.unary(Unary::Log, p.scale);
    let constant = graph.constant(0.5 * TAU.ln());
    let jacobian = if p.is_of_log { q.loc } else { graph.constant(0.0) };
    let negated = graph.add_all(&[squares[0], squares[1], ln_scale, constant, jacobian]);
    let total = graph.sum(negated, &site.event[..].into());
    graph.neg(total)
}

/// The mean, under `q`, of the log density of `p`, which is of the same family.
fn expected_exponential(
    graph: &mut Graph,
    site: &Site,
    q: ExponentialForm<NodeId>,
    p: ExponentialForm<NodeId>,
) -> NodeId {
    enter(graph, site);
    let first = graph.mul(p.weights[0], q.means[0]);
    let second = graph.mul(p.weights[1], q.means[1]);
    let by_number = graph.add_all(&[first, second, p.constant]);
    graph.sum(by_number, &site.event[..].into())
}

/// The node through which everything reads the draw `value`. The logarithm of an exponential is
/// simplified, and so reads its argument.
fn source_of(graph: &Graph, value: NodeId) -> NodeId {
    if graph[value].op == Op::Unary(Unary::Exp) { graph[value].args[0] } else { value }
}

/// Whether `roots` can be known before each element of `value` is drawn: they depend on it, if at
/// all, only through scans that all run one way. They may not depend on an enumerated site.
fn precede(graph: &Graph, roots: &[NodeId], value: NodeId) -> bool {
    let within_a_step = graph.cone_until(roots, |node| graph.next_of(node).is_some());
    let cone = graph.cone(roots);
    let is_enumerated = |&node: &NodeId| matches!(graph[node].op, Op::Placeholder(_));
    if within_a_step.contains(&value) || cone.iter().any(is_enumerated) {
        return false;
    }
    let depends = graph.downstream(&cone, |node| node == value);
    let dependants = cone.iter().filter(|node| depends[node]);
    let mut directions = dependants.filter_map(|&node| graph.direction(node));
    let Some(time) = directions.next() else { return true };
    let mixes_steps = |&node: &NodeId| {
        let mut args = graph[node].args.iter().enumerate();
        args.any(|(slot, arg)| depends[arg] && graph.mixed_dims(node, slot).has(time.dim))
    };
    directions.all(|other| other == time) && !cone.iter().any(mixes_steps)
}
