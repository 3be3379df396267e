//! Eliminates a Markov chain, in time linear in its length: the backward algorithm.
//!
//! Elimination runs against the direction of time. The message from the future is then a function
//! of the state, so the start and the rule for the next state are both plain lookups in it.
//!
//! ```text
//! before   logsumexp over z[1], .., z[T] of Σ f[t](z[t - 1], z[t])
//! after    future[t - 1](s) = logsumexp<z>(f[t](s, z) + future[t](z)),  result = future[0](start)
//! ```

use sumout_ir::{Dims, Graph, Ty, Unary};

use crate::elimination::MarkovChain;
use crate::link::{shared_time, span};
use crate::sum::Weighted;
use crate::{Elimination, Factor, Link, Refusal};

/// How many additions and selects deep a message is searched for sums that are known as weights.
const DEEPEST_MESSAGE: usize = 6;

impl Elimination {
    /// Eliminates `eliminate`, which includes the states of `links`, and with them time.
    pub(crate) fn markov_chain(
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

        // When speculating, the message is carried as weights, not as their logarithms.
        self.has_shortcut = true;
        let as_weights = self.misspeculations.is_some();
        let no_evidence = graph.constant(if as_weights { 1.0 } else { 0.0 });
        let future = graph.carry(time.reversed(), no_evidence, &around.union(&spares));

        // The future, looked up at the next state, is one more factor of this step.
        let mut at_next = future;
        let mut variables = around.intersection(&outer);
        for link in &links {
            at_next = graph.gather(at_next, link.spare, link.next);
            variables.absorb(&link.next_variables);
        }
        if as_weights {
            let log = graph.unary(Unary::Log, at_next);
            self.weights.insert(log, at_next);
            at_next = log;
        }
        factors.push(Factor { node: at_next, plates: plates.clone(), variables });
        // A variable that no factor mentions must still be summed over.
        for &variable in eliminate.iter() {
            factors.push(Factor {
                node: zero,
                plates: plates.clone(),
                variables: Dims::one(variable),
            });
        }
        let first_step = self.steps.len();
        let message = self.einsum(graph, factors, &eliminate.without(&states))?.node;

        // Each step's message is shifted to a maximum of 0, so that it never grows with the length.
        let (mut next, shift) = if as_weights {
            let Weighted { weights, shift } =
                self.weighted(graph, message, &states, DEEPEST_MESSAGE);
            (weights, shift)
        } else {
            let shift = graph.safe_shift(message, &states);
            (graph.sub(message, shift), shift)
        };
        for link in &links {
            next = graph.rename(next, link.state, link.spare);
        }
        graph.bind(future, next);

        let mut from_start = graph.after_last_step(future);
        for link in &links {
            from_start = graph.gather(from_start, link.spare, link.start);
        }
        let always = graph.typed_constant(1.0, Ty::Bool);
        if as_weights {
            from_start = self.log_of_total(graph, from_start, always, &Dims::default());
        }
        let of_steps = Factor { node: shift, plates: plates.clone(), variables: outer.clone() };
        let shifts = self.total_over(graph, of_steps, &Dims::one(time.dim), None);
        self.markov_chains.push(MarkovChain { links, steps: first_step..self.steps.len() });
        Ok(Factor {
            node: graph.add(from_start, shifts),
            plates: plates.without(&[time.dim]),
            variables: outer,
        })
    }
}
