//! Eliminates a Markov chain, in time linear in its length: the backward algorithm.
//!
//! Elimination runs against the direction of time. The message from the future is then a function
//! of the state, so the start and the rule for the next state are both plain lookups in it.
//!
//! ```text
//! before   logsumexp over z[1], .., z[T] of Σ f[t](z[t - 1], z[t])
//! after    future[t - 1](s) = logsumexp<z>(f[t](s, z) + future[t](z)),  result = future[0](start)
//! ```

use sumout_ir::{Dims, Graph, NodeId, Ty};

use crate::blocks::block_len;
use crate::elimination::MarkovChain;
use crate::recursion::Recursion;
use crate::sum::Weighted;
use crate::{Elimination, Factor, Link, Refusal};

impl Elimination {
    /// Eliminates `eliminate`, which includes the states of `links`, and with them time.
    pub(crate) fn markov_chain(
        &mut self,
        graph: &mut Graph,
        factors: Vec<Factor>,
        eliminate: &Dims,
        links: Vec<Link>,
    ) -> Result<Factor, Refusal> {
        let recursion: Recursion = Recursion::new(graph, factors, eliminate, links)?;
        // When speculating, the message is carried as weights, not as their logarithms.
        self.has_shortcut = true;
        let as_weights: bool = self.misspeculations.is_some();
        let dim_count: usize = graph.dim_ids().count();
        let node: NodeId =
            match as_weights.then(|| block_len(graph, &recursion, self.draws)).flatten() {
                Some(len) => self.in_blocks(graph, &recursion, len)?,
                None => self.step_by_step(graph, &recursion)?,
            };
        graph.working_dims += graph.dim_ids().count() - dim_count;
        let plates: Dims = recursion.plates.without(&[recursion.time.dim]);
        Ok(Factor { node, plates, variables: recursion.outer })
    }

    fn step_by_step(
        &mut self,
        graph: &mut Graph,
        recursion: &Recursion,
    ) -> Result<NodeId, Refusal> {
        let Recursion { time, links, plates, outer, around, .. } = recursion;
        let as_weights: bool = self.misspeculations.is_some();
        let no_evidence: NodeId = graph.constant(if as_weights { 1.0 } else { 0.0 });
        let future: NodeId =
            graph.carry(time.reversed(), no_evidence, &around.union(&recursion.spares()));
        let first_step: usize = self.steps.len();
        let Weighted { weights: next, shift } =
            self.step_back(graph, recursion, future, &Dims::default())?;
        graph.bind(future, next);

        let mut from_start: NodeId = graph.after_last_step(future);
        for link in links {
            from_start = graph.gather(from_start, link.spare, link.start);
        }
        let always: NodeId = graph.typed_constant(1.0, Ty::Bool);
        if as_weights {
            from_start = self.log_of_total(graph, from_start, always, &Dims::default());
        }
        let of_steps = Factor { node: shift, plates: plates.clone(), variables: outer.clone() };
        let shifts: NodeId = self.total_over(graph, of_steps, &Dims::one(time.dim), None);
        let steps = first_step..self.steps.len();
        self.markov_chains.push(MarkovChain { links: links.clone(), steps });
        Ok(graph.add(from_start, shifts))
    }
}
