//! One step of the backward algorithm, from the message of the future to that of the step before.

use sumout_ir::{Dims, Graph, NodeId, Time, Unary};

use crate::link::{shared_time, span};
use crate::sum::Weighted;
use crate::{Elimination, Factor, Link, Refusal};

/// How many additions and selects deep a message is searched for sums that are known as weights.
const DEEPEST_MESSAGE: usize = 6;

/// What each step of a Markov chain has.
pub(crate) struct Recursion {
    pub time: Time,
    pub links: Vec<Link>,
    pub factors: Vec<Factor>,
    pub plates: Dims,
    /// The variables of one step, which include the states.
    pub eliminate: Dims,
    /// The variables that outlast it.
    pub outer: Dims,
    /// All the dimensions of a message but those of the states.
    pub around: Dims,
}

impl Recursion {
    pub fn new(
        graph: &mut Graph,
        mut factors: Vec<Factor>,
        eliminate: &Dims,
        links: Vec<Link>,
    ) -> Result<Self, Refusal> {
        let time: Time = shared_time(&links)?;
        let variables = factors.iter().flat_map(|factor| factor.variables.to_vec());
        let outer: Dims = variables.collect::<Dims>().without(eliminate);
        let plates: Dims = factors[0].plates.clone();
        let around: Dims = span(graph, &factors, &links).without(eliminate);
        let zero: NodeId = graph.constant(0.0);
        factors.retain(|factor| factor.node != zero);
        Ok(Self { time, links, factors, plates, eliminate: eliminate.clone(), outer, around })
    }

    pub fn states(&self) -> Dims {
        self.links.iter().map(|link| link.state).collect()
    }

    /// The dimensions along which a message has the states.
    pub fn spares(&self) -> Dims {
        self.links.iter().map(|link| link.spare).collect()
    }
}

impl Elimination {
    /// The message that follows from `future`, along the spare dimensions, and its shift. Both are
    /// weights when speculating, and otherwise their logarithms. The message is shifted to a maximum
    /// of 0 over the states and `beside`, so that it never grows with the length.
    pub(crate) fn step_back(
        &mut self,
        graph: &mut Graph,
        recursion: &Recursion,
        future: NodeId,
        beside: &Dims,
    ) -> Result<Weighted, Refusal> {
        let Recursion { links, plates, eliminate, .. } = recursion;
        let as_weights: bool = self.misspeculations.is_some();

        // The future, looked up at the next state, is one more factor of this step.
        let mut at_next: NodeId = future;
        let mut variables: Dims = recursion.around.intersection(&recursion.outer);
        for link in links {
            at_next = graph.gather(at_next, link.spare, link.next);
            variables.absorb(&link.next_variables);
        }
        if as_weights {
            let log: NodeId = graph.unary(Unary::Log, at_next);
            self.weights.insert(log, at_next);
            at_next = log;
        }
        let mut factors: Vec<Factor> = recursion.factors.clone();
        factors.push(Factor { node: at_next, plates: plates.clone(), variables });
        // A variable that no factor mentions must still be summed over.
        let node: NodeId = graph.constant(0.0);
        for &variable in eliminate.iter() {
            factors.push(Factor { node, plates: plates.clone(), variables: Dims::one(variable) });
        }
        let states: Dims = recursion.states();
        let message: NodeId = self.einsum(graph, factors, &eliminate.without(&states))?.node;

        let over: Dims = states.union(beside);
        let mut next: Weighted = if as_weights {
            self.weighted(graph, message, &over, DEEPEST_MESSAGE)
        } else {
            let shift: NodeId = graph.safe_shift(message, &over);
            Weighted { weights: graph.sub(message, shift), shift }
        };
        for link in links {
            next.weights = graph.rename(next.weights, link.state, link.spare);
        }
        Ok(next)
    }
}
