//! The distribution of a Markov chain's state at each step: the forward algorithm.
//!
//! ```text
//! before   p(z[t] | z[t - 1]), and a start
//! after    marginal[t + 1](z) = logsumexp<s>(marginal[t](s) + ln p(z | s))
//! ```

use sumout_ir::{DimId, Dims, Graph, NodeId, Op};

use crate::link::{is_at, shared_time, span};
use crate::{Elimination, Factor, Link, Refusal, Ring};

/// 0 where the variable `state` equals `index`, and -inf elsewhere.
fn only_at(graph: &mut Graph, state: DimId, index: NodeId) -> NodeId {
    let zero = graph.constant(0.0);
    let matches: NodeId = is_at(graph, state, index);
    graph.select_or(matches, zero, f64::NEG_INFINITY)
}

/// The log probability of the states of `links` at each step, given the variables that outlast a
/// step. `factors` are the normalised distributions of the variables `local` to one step.
pub fn forward_marginal(
    graph: &mut Graph,
    mut factors: Vec<Factor>,
    local: &Dims,
    links: &[Link],
) -> Result<Factor, Refusal> {
    let time = shared_time(links)?;
    let states: Dims = links.iter().map(|link| link.state).collect();
    let mut mentioned = Dims::default();
    for factor in &factors {
        mentioned.absorb(&factor.variables);
    }
    for link in links {
        mentioned.absorb(&link.variables());
    }
    let variables = mentioned.without(local);
    let starts: Vec<NodeId> =
        links.iter().map(|link| only_at(graph, link.state, link.start)).collect();
    let start = graph.add_all(&starts);
    let dims = span(graph, &factors, links).without(local).union(&states);
    let marginal = graph.carry(time, start, &dims);
    let result = Factor { node: marginal, plates: Dims::default(), variables };
    factors.push(result.clone());

    // A next state that is one variable is that variable's marginal, under another name.
    let mut kept: Vec<DimId> = Vec::new();
    for link in links {
        match graph[link.next].op {
            Op::Iota(dim)
                if local.has(dim) && !kept.contains(&dim) && graph.same_size(dim, link.state) =>
            {
                kept.push(dim)
            }
            _ => {
                let node = only_at(graph, link.spare, link.next);
                let variables = link.next_variables.union(&[link.spare]);
                factors.push(Factor { node, plates: Dims::default(), variables });
                kept.push(link.spare);
            }
        }
    }
    let eliminate = local.union(&states).without(&kept);
    let joint = Elimination::new(Ring::Sum).einsum(graph, factors, &eliminate)?;
    let mut next = graph.log_softmax(joint.node, &kept[..].into());
    for (link, dim) in links.iter().zip(kept) {
        next = graph.rename(next, dim, link.state);
    }
    graph.bind(marginal, next);
    Ok(result)
}
