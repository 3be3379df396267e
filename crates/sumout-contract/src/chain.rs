//! Markov chains, in time linear in their length.
//!
//! Elimination runs against the chain's direction. Its message is then a function of the state, so
//! the start and the rule for the next state are both plain lookups, whatever they are.

use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Op, Time, Ty, Unary};

use crate::{Elimination, Factor, Refusal, Ring};

/// How far into a message its parts are looked for.
const DEEPEST_MESSAGE: usize = 6;

/// A variable that is a function of the variables of the step before.
#[derive(Clone, Debug)]
pub struct Link {
    /// The direction of the chain.
    pub time: Time,
    /// The variable.
    pub state: DimId,
    /// A dimension of the same size that nothing else uses.
    pub spare: DimId,
    /// Its value at the first step.
    pub start: NodeId,
    /// The variables that `start` is a function of.
    pub start_variables: Dims,
    /// Its value at the step after.
    pub next: NodeId,
    /// The variables that `next` is a function of.
    pub next_variables: Dims,
}

impl Link {
    /// All the variables that it joins.
    pub fn variables(&self) -> Dims {
        self.start_variables.union(&self.next_variables).union(&[self.state])
    }
}

fn shared_time(links: &[Link]) -> Result<Time, Refusal> {
    match links.iter().find(|link| link.time != links[0].time) {
        Some(other) => Err(Refusal::TangledChain {
            variables: [links[0].state, other.state].into_iter().collect(),
        }),
        None => Ok(links[0].time),
    }
}

/// Every dimension of the factors and of the links' next values.
fn span(graph: &Graph, factors: &[Factor], links: &[Link]) -> Dims {
    let nodes = factors.iter().map(|factor| factor.node).chain(links.iter().map(|link| link.next));
    nodes.flat_map(|node| graph[node].dims.to_vec()).collect()
}

impl Elimination {
    /// Eliminates `eliminate`, which includes the states of `links`, and with them time.
    pub(crate) fn chain(
        &mut self,
        graph: &mut Graph,
        mut factors: Vec<Factor>,
        eliminate: &Dims,
        links: Vec<Link>,
    ) -> Result<Factor, Refusal> {
        let time = shared_time(&links)?;
        let states: Dims = links.iter().map(|link| link.state).collect();
        let spares: Dims = links.iter().map(|link| link.spare).collect();
        let outer: Dims = factors
            .iter()
            .flat_map(|factor| factor.variables.without(eliminate).to_vec())
            .collect();
        let plates = factors[0].plates.clone();
        let around = span(graph, &factors, &links).without(eliminate);
        let zero = graph.constant(0.0);
        factors.retain(|factor| factor.node != zero);

        // With shortcuts, the message is carried as weights, not as their logarithms.
        let as_weights = self.misspeculations.is_some();
        let nothing = graph.constant(f64::from(as_weights));
        let future = graph.carry(time.reversed(), nothing, &around.union(&spares));
        let mut node =
            links.iter().fold(future, |future, link| graph.gather(future, link.spare, link.next));
        if as_weights {
            let log = graph.unary(Unary::Log, node);
            self.weights.insert(log, std::mem::replace(&mut node, log));
        }
        let variables = links
            .iter()
            .fold(around.intersection(&outer), |all, link| all.union(&link.next_variables));
        factors.push(Factor { node, plates: plates.clone(), variables });
        factors.extend(eliminate.iter().map(|&variable| Factor {
            node: zero,
            plates: plates.clone(),
            variables: Dims::one(variable),
        }));
        let first_step = self.steps.len();
        let message = self.einsum(graph, factors, &eliminate.without(&states))?.node;

        // Each step's message is shifted to a maximum of 0, so that it never grows with the length.
        let (shifted, shift) = if as_weights {
            self.weighted(graph, message, &states, DEEPEST_MESSAGE)
        } else {
            let shift = graph.safe_shift(message, &states);
            (graph.sub(message, shift), shift)
        };
        let next =
            links.iter().fold(shifted, |next, link| graph.rename(next, link.state, link.spare));
        graph.bind(future, next);

        let whole = graph.after_last_step(future);
        let from_start =
            links.iter().fold(whole, |whole, link| graph.gather(whole, link.spare, link.start));
        let always = graph.typed_constant(1.0, Ty::Bool);
        let from_start = if as_weights {
            self.log_of_total(graph, from_start, always, &Dims::default())
        } else {
            from_start
        };
        let shifts = graph.sum(shift, &Dims::one(time.dim));
        self.chains.push((links, first_step..self.steps.len()));
        Ok(Factor {
            node: graph.add(from_start, shifts),
            plates: plates.without(&[time.dim]),
            variables: outer,
        })
    }
}

/// 0 where the variable `state` equals `index`, and -inf elsewhere.
fn only_at(graph: &mut Graph, state: DimId, index: NodeId) -> NodeId {
    let position = graph.iota(state);
    let zero = graph.constant(0.0);
    let [position, index] = [position, index].map(|index| graph.to_float(index));
    let matches = graph.binary(Binary::Equal, position, index);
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
    let mentioned = factors
        .iter()
        .map(|factor| factor.variables.clone())
        .chain(links.iter().map(Link::variables));
    let variables = mentioned.fold(Dims::default(), |all, own| all.union(&own)).without(local);
    let starts: Vec<NodeId> =
        links.iter().map(|link| only_at(graph, link.state, link.start)).collect();
    let start = graph.add_all(&starts);
    let marginal =
        graph.carry(time, start, &span(graph, &factors, links).without(local).union(&states));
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
    let joint = Elimination::new(Ring::Sum)
        .einsum(graph, factors, &local.union(&states).without(&kept))?
        .node;
    let normalised = graph.log_softmax(joint, &kept[..].into());
    let next = links
        .iter()
        .zip(kept)
        .fold(normalised, |next, (link, dim)| graph.rename(next, dim, link.state));
    graph.bind(marginal, next);
    Ok(result)
}
