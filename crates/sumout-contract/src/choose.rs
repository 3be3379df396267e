//! Backtracking: goes through an elimination's steps in reverse and chooses a value for each
//! variable, given those chosen so far. This gives the most likely assignment, or a joint draw.
//!
//! ```text
//! eliminated   a from t(a, b), then b from u(b)
//! chosen       b* = argmax u(b), then a* = argmax t(a, b*)
//! ```

use std::ops::Range;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Graph, NodeId, Noise, Unary};

use crate::elimination::MarkovChain;
use crate::{Elimination, Step};

type Choices = FxHashMap<DimId, NodeId>;

impl Elimination {
    /// After eliminating in [`crate::Ring::Max`], adds to `choices` one index for each variable,
    /// such that together they reach the maximum; after [`crate::Ring::Sum`], with a stream, a
    /// joint draw. Variables that were not eliminated must be there already.
    pub fn choose(&self, graph: &mut Graph, choices: &mut Choices) {
        let mut end = self.steps.len();
        for MarkovChain { links, steps } in self.markov_chains.iter().rev() {
            self.choose_steps(graph, steps.end..end, choices);
            let mut plates = Dims::default();
            for step in &self.steps[steps.clone()] {
                plates.absorb(&step.table.plates);
            }
            // The chosen state is carried forwards in time, and each step chooses given it.
            for link in links {
                let start = self.at_choices(graph, link.start, &plates, choices);
                choices.insert(link.state, graph.carry(link.time, start, &plates));
            }
            self.choose_steps(graph, steps.clone(), choices);
            for link in links {
                let next = self.at_choices(graph, link.next, &plates, choices);
                graph.bind(choices[&link.state], next);
            }
            end = steps.start;
        }
        self.choose_steps(graph, 0..end, choices);
    }

    fn choose_steps(&self, graph: &mut Graph, steps: Range<usize>, choices: &mut Choices) {
        for Step { variable, table } in self.steps[steps].iter().rev() {
            let mut scores = self.at_choices(graph, table.node, &table.plates, choices);
            if let Some(first) = self.first_stream {
                // The largest score plus Gumbel noise is a draw.
                let stream = first + variable.index() as u32 - graph.working_dims as u32;
                let uniform =
                    graph.random(Noise::Uniform, stream, table.plates.union(&[*variable]));
                let log = graph.unary(Unary::Log, uniform);
                let exponential = graph.neg(log);
                let log = graph.unary(Unary::Log, exponential);
                let gumbel = graph.neg(log);
                scores = graph.add(scores, gumbel);
            }
            choices.insert(*variable, graph.argmax(scores, *variable));
        }
    }

    /// `node`, which lies in `plates`, at the values chosen so far.
    fn at_choices(
        &self,
        graph: &mut Graph,
        node: NodeId,
        plates: &Dims,
        choices: &Choices,
    ) -> NodeId {
        let grouping = self.grouping_of(graph, plates);
        let mut chosen = node;
        for &dim in graph[node].dims.clone().iter() {
            let Some(mut choice) = choices.get(&dim).copied() else { continue };
            if let Some(grouping) = grouping {
                choice = graph.gather(choice, grouping.plate, grouping.index);
            }
            chosen = graph.gather(chosen, dim, choice);
        }
        chosen
    }
}
