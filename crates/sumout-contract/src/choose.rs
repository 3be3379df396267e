//! The way back through an elimination, which makes one choice for each variable.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Graph, NodeId, Noise, Unary};

use crate::{Elimination, Step};

type Choices = FxHashMap<DimId, NodeId>;

impl Elimination {
    /// After eliminating in [`crate::Ring::Max`], adds to `choices` one index for each variable, such
    /// that together they reach the maximum; after [`crate::Ring::Sum`], with a stream, a joint draw.
    /// Variables that were not eliminated must be there already.
    pub fn choose(&self, graph: &mut Graph, choices: &mut Choices) {
        let mut end = self.steps.len();
        for (links, steps) in self.chains.iter().rev() {
            self.choose_steps(graph, steps.end..end, choices);
            let tables = self.steps[steps.clone()].iter().map(|step| step.table.plates.clone());
            let plates = tables.fold(Dims::default(), |all, own| all.union(&own));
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
                let uniform = graph.random(
                    Noise::Uniform,
                    first + variable.index() as u32,
                    table.plates.union(&[*variable]),
                );
                let gumbel = (0..2).fold(uniform, |x, _| {
                    let log = graph.unary(Unary::Log, x);
                    graph.neg(log)
                });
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
        let grouping = self.grouping.filter(|grouping| grouping.covers(graph, plates));
        graph[node].dims.clone().iter().fold(node, |node, dim| {
            let Some(&choice) = choices.get(dim) else { return node };
            let choice = grouping
                .map_or(choice, |grouping| graph.gather(choice, grouping.plate, grouping.index));
            graph.gather(node, *dim, choice)
        })
    }
}
