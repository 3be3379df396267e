//! How a Markov chain's state passes from one step to the next.

use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Time};

use crate::{Factor, Refusal};

/// A variable that is a function of the variables of the step before.
#[derive(Clone, Debug)]
pub struct Link {
    /// The direction of the Markov chain.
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

/// The direction that all of `links` must share.
pub(crate) fn shared_time(links: &[Link]) -> Result<Time, Refusal> {
    match links.iter().find(|link| link.time != links[0].time) {
        Some(other) => Err(Refusal::TangledMarkovChain {
            variables: [links[0].state, other.state].into_iter().collect(),
        }),
        None => Ok(links[0].time),
    }
}

/// Every dimension of the factors and of the links' next values.
pub(crate) fn span(graph: &Graph, factors: &[Factor], links: &[Link]) -> Dims {
    let nodes = factors.iter().map(|factor| factor.node).chain(links.iter().map(|link| link.next));
    nodes.flat_map(|node| graph[node].dims.to_vec()).collect()
}

/// Whether the variable `state` equals `index`.
pub(crate) fn is_at(graph: &mut Graph, state: DimId, index: NodeId) -> NodeId {
    let position: NodeId = graph.iota(state);
    let position: NodeId = graph.to_float(position);
    let index: NodeId = graph.to_float(index);
    graph.binary(Binary::Equal, position, index)
}
