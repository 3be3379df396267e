//! The score-function estimate, for a guide site z whose draw has no gradient. It adds to the loss
//! a term of value 0 that has the missing part of the gradient:
//!
//! ```text
//! before:  loss
//! after:   loss + detach(cost of z - baseline) * (log q(z) - detach(log q(z)))
//! ```
//!
//! The cost of an element of z is only the part of the loss that depends on that element.

use sumout_ir::{Binary, Compound, Dims, Graph, InputId, NodeId, Role, Ty};
use sumout_model::{ErrorKind, Result};

use super::spread::spread_of;
use super::terms::Term;
use crate::joint::{Joint, Member};
use crate::origin::enter;

/// The share of a baseline that one step keeps.
const BASELINE_MEMORY: f64 = 0.9;

pub struct ScoreFunction {
    /// The term to add to the loss.
    pub surrogate: NodeId,
    /// The next value of each baseline.
    pub baselines: Vec<NodeId>,
}

fn scored(joint: &Joint) -> impl Iterator<Item = &Member> {
    joint.guide.iter().filter(|member| member.site.is_scored)
}

/// Adds a baseline, a running mean of its cost, for each guide site whose draw has no gradient.
pub fn add_baselines(graph: &mut Graph, joint: &Joint) -> Vec<InputId> {
    let mut baselines = Vec::new();
    for member in scored(joint) {
        enter(graph, &member.site);
        baselines.push(graph.add_input(&member.site.name, &[], Ty::Float, Role::Optimiser).0);
    }
    baselines
}

pub fn score_function(
    graph: &mut Graph,
    joint: &Joint,
    terms: &[Term],
    baselines: &[InputId],
) -> Result<ScoreFunction> {
    let mut surrogates = Vec::new();
    let mut next_baselines = Vec::new();
    let cone = graph.cone(&terms.iter().map(|term| term.elements).collect::<Vec<_>>());
    for (member, &baseline) in scored(joint).zip(baselines) {
        let site = &member.site;
        if !member.variables.is_empty() {
            let message = format!(
                "it is sampled, but depends on {}, which the guide enumerates; mark that as \
                 `sampled` too",
                joint.names(&member.variables)
            );
            return site.error(ErrorKind::UnsupportedGuide, message).fail();
        }
        enter(graph, site);
        let plates = site.plate_set();
        let cost = cost_of(graph, &cone, terms, site.value, &plates);
        let baseline = graph.input(baseline).node;
        // The costs and the baselines that ranks have of a global site add up to the whole.
        let own_share = graph.is_first().map_or(baseline, |first| graph.mul(baseline, first));
        let expected = if graph.is_local(&plates) { baseline } else { own_share };
        let expected = graph.select_or(member.mask, expected, 0.0);
        let excess = graph.sub(cost, expected);
        let excess = graph.compound(Compound::Detach, excess);
        let detached = graph.compound(Compound::Detach, member.log_prob);
        let score = graph.sub(member.log_prob, detached);
        let weighted = graph.mul_or_zero(excess, score);
        surrogates.push(graph.sum(weighted, &plates));

        let counted = graph.to_float(member.mask);
        let total = graph.sum(excess, &plates);
        let count = graph.sum(counted, &plates);
        let count = graph.with_number(Binary::Max, count, 1.0);
        let mean = graph.binary(Binary::Div, total, count);
        let mut change = graph.scale(mean, 1.0 - BASELINE_MEMORY);
        for &rows in graph.sharded(&plates).iter() {
            let [own, all] = [rows, graph.whole(rows)].map(|dim| graph.size(dim));
            let share = graph.binary(Binary::Div, own, all);
            change = graph.mul_or_zero(change, share);
        }
        next_baselines.push(graph.add(own_share, change));
    }
    Ok(ScoreFunction { surrogate: graph.add_all(&surrogates), baselines: next_baselines })
}

/// For each element of `value` in `plates`, the part of the loss that depends on it.
fn cost_of(
    graph: &mut Graph,
    cone: &[NodeId],
    terms: &[Term],
    value: NodeId,
    plates: &Dims,
) -> NodeId {
    let spread = spread_of(graph, cone, &[value]);
    let mut costs = Vec::new();
    for term in terms {
        let Some(Some(mixed)) = spread.get(&term.elements) else { continue };
        let elementwise = plates.without(mixed);
        let cost = graph.sum(term.elements, &term.plates.without(&elementwise));
        costs.push(graph.mul_or_zero(cost, term.factor));
    }
    graph.add_all(&costs)
}
