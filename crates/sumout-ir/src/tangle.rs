//! Finds recurrences that cannot run one step after another. A rewrite can close such a cycle: the
//! density of a site only reads its state, but a draw of the site also feeds it.
//!
//! ```text
//! sound     before[time] = Carry(0, next: x),  x[time] = before + noise
//! tangled   before[time] = Carry(0, next: x),  x[time] = Σ_time before + noise
//! ```

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{DimId, Graph, NodeId, Time};

/// A cycle that no single loop computes.
#[derive(Clone, Debug)]
pub struct Tangle {
    /// The direction of a carry along the cycle's oldest dimension, which is the user's own.
    pub time: Time,
    /// The node at fault: a carry in another direction, a node that mixes the steps of `time`, or
    /// an [open factorisation](Graph::is_open_factorisation).
    pub node: NodeId,
    /// All the nodes of the cycle, oldest first.
    pub cycle: Vec<NodeId>,
}

impl Graph {
    /// A tangle that `roots` need, if there is any. The planner must not be given one.
    pub fn tangle(&self, roots: &[NodeId]) -> Option<Tangle> {
        self.carries().next()?;
        let mut cycles = self.components(roots).into_iter().filter(|component| component.len() > 1);
        cycles.find_map(|cycle| self.tangle_in(cycle))
    }

    /// Whether `node` reads other steps of `time` than its own, of an argument that `is_state`
    /// picks.
    pub fn mixes_steps(
        &self,
        node: NodeId,
        time: DimId,
        is_state: impl Fn(NodeId) -> bool,
    ) -> bool {
        let mut args = self[node].args.iter().enumerate();
        args.any(|(slot, &arg)| is_state(arg) && self.mixed_dims(node, slot).has(time))
    }

    /// The strongly connected components of the cone of `roots`, each in order, and each before
    /// those that it needs.
    pub(crate) fn components(&self, roots: &[NodeId]) -> Vec<Vec<NodeId>> {
        let cone = self.cone(roots);
        let mut edges: DiGraph<(), ()> = DiGraph::new();
        let vertices: Vec<NodeIndex> = cone.iter().map(|_| edges.add_node(())).collect();
        for (&user, &vertex) in cone.iter().zip(&vertices) {
            for source in self.sources(user) {
                let at = cone.binary_search(&source).expect("a cone has all its sources");
                edges.add_edge(vertices[at], vertex, ());
            }
        }
        let mut components: Vec<Vec<NodeId>> = Vec::new();
        for members in kosaraju_scc(&edges) {
            let mut component: Vec<NodeId> = members.iter().map(|at| cone[at.index()]).collect();
            component.sort_unstable();
            components.push(component);
        }
        components
    }

    fn tangle_in(&self, cycle: Vec<NodeId>) -> Option<Tangle> {
        let time =
            cycle.iter().filter_map(|&node| self.direction(node)).min_by_key(|own| own.dim)?;
        let runs_another_way = |node: NodeId| self.direction(node).is_some_and(|own| own != time);
        let is_in_cycle = |node: NodeId| cycle.binary_search(&node).is_ok();
        let mixes_steps = |node: NodeId| self.mixes_steps(node, time.dim, is_in_cycle);
        let is_at_fault = |node: NodeId| {
            runs_another_way(node) || mixes_steps(node) || self.is_open_factorisation(node)
        };
        let node = *cycle.iter().find(|&&node| is_at_fault(node))?;
        Some(Tangle { time, node, cycle })
    }
}
