//! Tensor variable elimination (Obermeyer et al., ICML 2019).

use std::collections::BTreeMap;

use sumout_ir::{DimId, Dims, Graph, NodeId};

use crate::{Elimination, Factor, Refusal, connected_groups};

/// Data in long format: each row belongs to one element of `plate`, so the rows' plates are nested
/// in it although nobody declared them so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grouping {
    /// The plate of groups.
    pub plate: DimId,
    /// Each row's group.
    pub index: NodeId,
}

impl Grouping {
    /// Whether what lies in `plates` lies in a row.
    pub fn covers(self, graph: &Graph, plates: &Dims) -> bool {
        graph[self.index].dims.within(plates)
    }
}

impl Elimination {
    /// `plates`, with the plate of groups if they are rows.
    fn nested(&self, graph: &Graph, plates: &Dims) -> Dims {
        plates.union(
            self.grouping
                .filter(|grouping| grouping.covers(graph, plates))
                .map(|grouping| grouping.plate)
                .as_slice(),
        )
    }

    /// The inverse of [`Elimination::nested`].
    fn declared(&self, graph: &Graph, plates: &Dims) -> Dims {
        plates.without(
            self.grouping
                .filter(|grouping| grouping.covers(graph, plates))
                .map(|grouping| grouping.plate)
                .as_slice(),
        )
    }

    /// Eliminates every variable of `factors`, where a variable has one copy for each element of
    /// `plates_of(variable)`. Returns one factor for each connected group, still over the plates
    /// that enclose the whole group.
    pub fn plated(
        &mut self,
        graph: &mut Graph,
        mut factors: Vec<Factor>,
        plates_of: impl Fn(DimId) -> Dims,
    ) -> Result<Vec<Factor>, Refusal> {
        let zero = graph.constant(0.0);
        factors.extend(self.links.iter().map(|link| Factor {
            node: zero,
            plates: plates_of(link.state),
            variables: link.variables(),
        }));
        let mut by_depth: BTreeMap<(usize, Dims), Vec<Factor>> = BTreeMap::new();
        let place = |plates: Dims| (plates.len(), plates);
        for factor in factors {
            by_depth.entry(place(self.nested(graph, &factor.plates))).or_default().push(factor);
        }

        let mut results = Vec::new();
        while let Some(((_, level), factors)) = by_depth.pop_last() {
            let declared = self.declared(graph, &level);
            let local = |factor: &Factor| -> Dims {
                factor
                    .variables
                    .iter()
                    .copied()
                    .filter(|&variable| plates_of(variable) == declared)
                    .collect()
            };
            for group in connected_groups(factors, local) {
                let eliminate: Dims =
                    group.iter().flat_map(|factor| local(factor).to_vec()).collect();
                let links: Vec<_> =
                    self.links.iter().filter(|link| eliminate.has(link.state)).cloned().collect();
                let (Factor { node, variables, .. }, plates) =
                    match links.first().map(|link| link.time.dim) {
                        None => (self.einsum(graph, group, &eliminate)?, declared.clone()),
                        Some(time) => (
                            self.chain(graph, group, &eliminate, links)?,
                            declared.without(&[time]),
                        ),
                    };
                if variables.is_empty() {
                    results.push(Factor { node, plates, variables });
                    continue;
                }
                let outer: Dims =
                    variables.iter().flat_map(|&variable| plates_of(variable).to_vec()).collect();
                let outer = self.nested(graph, &outer);
                if outer.meets(&declared.without(&plates)) {
                    return Err(Refusal::TangledChain { variables });
                }
                if outer == level {
                    return Err(Refusal::CrossedPlates { variables });
                }
                let summed = plates.without(&outer);
                let outer_declared = self.declared(graph, &outer);
                let node = match self.grouping.filter(|grouping| {
                    outer_declared.has(grouping.plate) && !plates.has(grouping.plate)
                }) {
                    Some(Grouping { plate, index }) => {
                        graph.scatter(node, &[plate], &[index], &summed)
                    }
                    None => graph.sum(node, &summed),
                };
                by_depth.entry(place(outer)).or_default().push(Factor {
                    node,
                    plates: outer_declared,
                    variables,
                });
            }
        }
        Ok(results)
    }
}
