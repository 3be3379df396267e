//! Log-space einsum by variable elimination. Variables go one at a time, always the one with the
//! smallest table: the factors that mention it are added, and it is summed out of their total.
//!
//! ```text
//! before   logsumexp<a, b>(f(a) + g(a, b) + h(b))
//! after    logsumexp<b>(logsumexp<a>(f + g) + h)
//! ```

use std::collections::{BTreeMap, BTreeSet};

use sumout_ir::{DimId, Dims, Graph, NodeId};

use crate::pool::Pool;
use crate::{Elimination, Factor, MOST_JOINT_VALUES, Refusal, Ring, Step};

impl Elimination {
    /// The product of `factors` without the variables `eliminate`, element by element of the
    /// plates.
    ///
    /// Log terms are added before they are shifted by their maximum: shifting each factor by its
    /// own would lose everything when factors disagree by more than the exponent's range.
    pub fn einsum(
        &mut self,
        graph: &mut Graph,
        factors: Vec<Factor>,
        eliminate: &Dims,
    ) -> Result<Factor, Refusal> {
        let mut pool = Pool::default();
        for factor in factors {
            pool.insert(factor);
        }
        let mut widths: BTreeMap<DimId, u64> = BTreeMap::new();
        let mut queue: BTreeSet<(u64, DimId)> = BTreeSet::new();
        for &variable in eliminate.iter() {
            let width = pool.width(graph, variable);
            widths.insert(variable, width);
            queue.insert((width, variable));
        }
        while let Some((_, variable)) = queue.pop_first() {
            widths.remove(&variable);
            let table = pool.neighbours(variable);
            if graph.typical_count(&table) > MOST_JOINT_VALUES {
                return Err(Refusal::TooLarge { variable, table });
            }
            let factors = pool.take(variable);
            let message = self.eliminate(graph, &factors, variable);
            pool.insert(message);
            for &neighbour in table.iter() {
                if let Some(width) = widths.get_mut(&neighbour) {
                    queue.remove(&(*width, neighbour));
                    *width = pool.width(graph, neighbour);
                    queue.insert((*width, neighbour));
                }
            }
        }
        Ok(product(graph, &pool.into_factors()))
    }

    fn eliminate(&mut self, graph: &mut Graph, factors: &[Factor], variable: DimId) -> Factor {
        if let Some(origin) = self.origins.get(&variable) {
            graph.origin = origin.clone();
        }
        let table = product(graph, factors);
        let over = Dims::one(variable);
        let node = match self.ring {
            Ring::Sum => self.sum(graph, factors, &table, &over),
            Ring::Max => graph.max(table.node, &over),
        };
        let message = Factor {
            node,
            plates: table.plates.clone(),
            variables: table.variables.without(&over),
        };
        self.steps.push(Step { variable, table });
        message
    }
}

/// The product of `factors`, which is the sum of their log weights.
fn product(graph: &mut Graph, factors: &[Factor]) -> Factor {
    let terms: Vec<NodeId> = factors.iter().map(|factor| factor.node).collect();
    Factor {
        node: graph.add_all(&terms),
        plates: factors.iter().flat_map(|factor| factor.plates.iter().copied()).collect(),
        variables: factors.iter().flat_map(|factor| factor.variables.iter().copied()).collect(),
    }
}
