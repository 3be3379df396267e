//! What changes the estimate of the ELBO's gradient but not its mean: exact KL terms, the score
//! function for draws that have no gradient, and several particles.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, Compound, DimId, Dims, Graph, InputId, NodeId, Op, Role, Ty, Unary};
use sumout_model::record::{ExponentialForm, NormalForm, Record, Site};
use sumout_model::{ErrorKind, Result};

use crate::elbo::Term;
use crate::joint::{Joint, enter};

/// The share of a baseline that one step keeps.
const BASELINE_MEMORY: f64 = 0.9;

#[derive(Clone, Copy, Debug)]
pub struct Estimators {
    pub particles: usize,
    pub exact_kl: bool,
}

impl Default for Estimators {
    fn default() -> Self {
        Self { particles: 1, exact_kl: false }
    }
}

/// The mean, under the normal `q`, of the log density of the normal `p`.
fn expected_log_density(graph: &mut Graph, site: &Site, q: NormalForm, p: NormalForm) -> NodeId {
    enter(graph, site);
    let distance = if p == q { graph.constant(0.0) } else { graph.sub(q.loc, p.loc) };
    let squares = [distance, q.scale].map(|length| {
        let relative = graph.binary(Binary::Div, length, p.scale);
        let square = graph.unary(Unary::Square, relative);
        graph.scale(square, 0.5)
    });
    let ln_scale = graph.unary(Unary::Log, p.scale);
    let constant = graph.constant(0.5 * std::f64::consts::TAU.ln());
    let jacobian = if p.is_of_log { q.loc } else { graph.constant(0.0) };
    let surprise = graph.add_all(&[squares[0], squares[1], ln_scale, constant, jacobian]);
    let total = graph.sum(surprise, &site.event[..].into());
    graph.neg(total)
}

/// Whether `roots` can be known before each element of `value` is drawn: they depend on it, if at
/// all, only through scans that all run one way. They may not depend on an enumerated site.
fn precede(graph: &Graph, roots: &[NodeId], value: NodeId) -> bool {
    let cone = graph.cone(roots);
    let depends = graph.downstream(&cone, |node| node == value);
    let times: Vec<_> = cone
        .iter()
        .filter(|node| depends[node])
        .filter_map(|&node| graph.direction(node))
        .collect();
    let mixes = |node: &NodeId| {
        graph[*node].args.iter().enumerate().any(|(slot, arg)| {
            depends[arg]
                && graph
                    .mixed_dims(*node, slot)
                    .meets(times.first().map(|time| time.dim).as_slice())
        })
    };
    !graph.cone_until(roots, |node| graph.next_of(node).is_some()).contains(&value)
        && times.iter().all(|time| *time == times[0])
        && !cone.iter().any(|node| mixes(node) || matches!(graph[*node].op, Op::Placeholder(_)))
}

/// The mean, under `q`, of the log density of `p`, which is of the same family.
fn expected_exponential(
    graph: &mut Graph,
    site: &Site,
    q: ExponentialForm<NodeId>,
    p: ExponentialForm<NodeId>,
) -> NodeId {
    enter(graph, site);
    let [first, second] = [0, 1].map(|at| graph.mul(p.weights[at], q.means[at]));
    let by_number = graph.add_all(&[first, second, p.constant]);
    graph.sum(by_number, &site.event[..].into())
}

/// Replaces by their means the log densities of each site whose model and guide are of one known
/// family, wherever nothing that the means are computed from follows from the site's own draw.
pub fn integrate_known_pairs(Record { graph, model, guide, .. }: &mut Record) {
    let position: FxHashMap<_, usize> =
        model.iter().enumerate().map(|(at, site)| (site.name.clone(), at)).collect();
    for site in guide {
        let original = &mut model[position[&site.name]];
        let normal = site.normal.zip(original.normal).filter(|(q, p)| q.is_of_log == p.is_of_log);
        let exponential = site
            .exponential
            .zip(original.exponential)
            .filter(|(q, p)| q.family == p.family && site.support == original.support);
        let [entropy, prior] = match (normal, exponential) {
            (Some((q, p)), _) => {
                [q, p].map(|density| expected_log_density(graph, site, q, density))
            }
            (_, Some((q, p))) => {
                [q, p].map(|density| expected_exponential(graph, site, q, density))
            }
            _ => continue,
        };
        if precede(
            graph,
            &[&[entropy, prior, original.scale], &original.masks[..]].concat(),
            site.value,
        ) {
            site.log_density = entropy;
            original.log_density = prior;
        }
    }
}

/// Adds a baseline, a running mean of its cost, for each guide site whose draw has no gradient.
pub fn baselines(graph: &mut Graph, joint: &Joint) -> Vec<InputId> {
    let scored = joint.guide.iter().filter(|member| member.site.is_scored);
    scored
        .map(|member| {
            enter(graph, &member.site);
            graph.add_input(&member.site.name, &[], Ty::Float, Role::Optimiser).0
        })
        .collect()
}

/// For each node that depends on `value`: the dimensions along which it may depend on other elements
/// of it than its own.
fn reach(graph: &Graph, cone: &[NodeId], value: NodeId) -> FxHashMap<NodeId, Option<Dims>> {
    let mut facts = FxHashMap::from_iter([(value, Some(Dims::default()))]);
    graph.propagate(cone, &mut facts, |node, own: &mut Option<Dims>, source, known| {
        let (Some(known), is_new) = (known, own.is_none()) else { return false };
        let slots = graph[node].args.iter().enumerate().filter(|&(_, &arg)| arg == source);
        let mixed = slots.fold(
            known.union(graph.direction(node).map(|time| time.dim).as_slice()),
            |all, (slot, _)| all.union(&graph.mixed_dims(node, slot)),
        );
        own.get_or_insert_default().absorb(&mixed) || is_new
    });
    facts
}

/// A term of value 0 whose gradient is the score-function estimate, and each baseline's next value.
/// An element's cost is only what lies downstream of it.
pub fn score_terms(
    graph: &mut Graph,
    joint: &Joint,
    terms: &[Term],
    baselines: &[InputId],
) -> Result<(NodeId, Vec<NodeId>)> {
    let mut surrogates = Vec::new();
    let mut updates = Vec::new();
    let cone = graph.cone(&terms.iter().map(|term| term.elements).collect::<Vec<_>>());
    for (member, &baseline) in
        joint.guide.iter().filter(|member| member.site.is_scored).zip(baselines)
    {
        let site = &member.site;
        let baseline = graph.input(baseline).node;
        if !member.variables.is_empty() {
            let message = format!(
                "it is sampled, but depends on {}, which the guide enumerates; mark that as `sampled` too",
                joint.names(&member.variables)
            );
            return site.error(ErrorKind::UnsupportedGuide, message).fail();
        }
        enter(graph, site);
        let reach = reach(graph, &cone, site.value);
        let plates = site.plate_set();
        let downstream =
            terms.iter().filter_map(|term| Some((term, reach.get(&term.elements)?.as_ref()?)));
        let costs: Vec<NodeId> = downstream
            .map(|(term, mixed)| {
                let cost = graph.sum(term.elements, &term.plates.without(&plates.without(mixed)));
                graph.mul_or_zero(cost, term.factor)
            })
            .collect();
        let cost = graph.add_all(&costs);
        let expected = graph.select_or(member.mask, baseline, 0.0);
        let surprise = graph.sub(cost, expected);
        let [surprise, held] =
            [surprise, member.log_prob].map(|node| graph.compound(Compound::Detach, node));
        let score = graph.sub(member.log_prob, held);
        let weighted = graph.mul_or_zero(surprise, score);
        surrogates.push(graph.sum(weighted, &plates));

        let counted = graph.to_float(member.mask);
        let [total, count] = [surprise, counted].map(|node| graph.sum(node, &plates));
        let count = graph.with_number(Binary::Max, count, 1.0);
        let mean = graph.binary(Binary::Div, total, count);
        let change = graph.scale(mean, 1.0 - BASELINE_MEMORY);
        updates.push(graph.add(baseline, change));
    }
    Ok((graph.add_all(&surrogates), updates))
}

/// The mean of each of `scalars` over independent draws along `particles`.
pub fn over_particles(
    graph: &mut Graph,
    scalars: &[NodeId],
    particles: Option<DimId>,
) -> Vec<NodeId> {
    let Some(dim) = particles else { return scalars.to_vec() };
    let mean = |node: NodeId, graph: &mut Graph| {
        let total = graph.sum(node, &Dims::one(dim));
        let count = graph.size(dim);
        graph.binary(Binary::Div, total, count)
    };
    graph.with_more_draws(scalars, dim).into_iter().map(|node| mean(node, graph)).collect()
}
