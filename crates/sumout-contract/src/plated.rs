//! Tensor variable elimination (Obermeyer et al., ICML 2019).

use std::collections::BTreeMap;

use sumout_ir::{DimId, Dims, Graph};

use crate::{Elimination, Factor, Refusal, connected_groups};

impl Elimination {
    /// Eliminates every variable of `factors`, where a variable has one copy for each element of
    /// `plates_of(variable)`. Returns one factor for each connected group, still over the plates
    /// that enclose the whole group.
    pub fn plated(
        &mut self,
        graph: &mut Graph,
        factors: Vec<Factor>,
        plates_of: impl Fn(DimId) -> Dims,
    ) -> Result<Vec<Factor>, Refusal> {
        let mut by_depth: BTreeMap<(usize, Dims), Vec<Factor>> = BTreeMap::new();
        let place = |factor: &Factor| (factor.plates.len(), factor.plates.clone());
        factors
            .into_iter()
            .for_each(|factor| by_depth.entry(place(&factor)).or_default().push(factor));

        let mut results = Vec::new();
        while let Some(((_, plates), factors)) = by_depth.pop_last() {
            let local = |factor: &Factor| -> Dims {
                factor
                    .variables
                    .iter()
                    .copied()
                    .filter(|&variable| plates_of(variable) == plates)
                    .collect()
            };
            for group in connected_groups(factors, local) {
                let eliminate = group.iter().flat_map(|factor| local(factor).to_vec()).collect();
                let Factor { node, variables, .. } = self.einsum(graph, group, &eliminate)?;
                if variables.is_empty() {
                    results.push(Factor { node, plates: plates.clone(), variables });
                    continue;
                }
                let outer: Dims =
                    variables.iter().flat_map(|&variable| plates_of(variable).to_vec()).collect();
                if outer == plates {
                    return Err(Refusal::CrossedPlates { variables });
                }
                let message = Factor {
                    node: graph.sum(node, &plates.without(&outer)),
                    plates: outer,
                    variables,
                };
                by_depth.entry(place(&message)).or_default().push(message);
            }
        }
        Ok(results)
    }
}
