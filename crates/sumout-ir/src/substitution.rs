//! Substitutions whose definitions may be circular. A cycle through a carry stays a recurrence, and
//! one through a lag becomes a recurrence. In any other, a node is read as it was.
//!
//! ```text
//! define   y := 0.9 × lag(y) + mean(y) + noise
//! result   y' = 0.9 × Carry(0, next: y') + mean(y) + noise
//! ```

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{Dims, Graph, NodeId, Op, Time};

/// A lag becomes one carry for each of its steps, up to this many.
const LONGEST_LAG: f64 = 4096.0;

/// Nodes that are to be replaced, in whatever is rebuilt afterwards. No replacement may add a
/// dimension.
#[derive(Clone, Debug, Default)]
pub struct Substitution {
    done: FxHashMap<NodeId, NodeId>,
    definitions: FxHashMap<NodeId, NodeId>,
    /// Pairs of a node and an argument that it reads as that was.
    stale_reads: FxHashSet<(NodeId, NodeId)>,
    /// The lags that lie on a cycle.
    recurrent: FxHashSet<NodeId>,
}

/// A shift that looks a fixed number of steps back along its own dimension.
#[derive(Clone, Copy)]
struct Lag {
    time: Time,
    steps: usize,
}

fn as_lag(graph: &Graph, node: NodeId) -> Option<Lag> {
    let Op::Shift { from, to } = graph[node].op else { return None };
    let steps = -graph.as_constant(graph[node].args[1])?;
    let is_lag = from == to && (1.0..=LONGEST_LAG).contains(&steps);
    is_lag.then_some(Lag { time: Time { dim: to, backwards: false }, steps: steps as usize })
}

/// The dimensions along which `node` combines elements, unless it is a lag.
fn mixed(graph: &Graph, node: NodeId) -> Dims {
    if as_lag(graph, node).is_some() { Dims::default() } else { graph.mixed_dims(node, 0) }
}

/// Whether `node` can be computed as it stands.
fn has_value(graph: &Graph, node: NodeId) -> bool {
    !graph.cone(&[node]).iter().any(|&own| matches!(graph[own].op, Op::Placeholder(_)))
}

/// Which of a node's sources a search follows.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// Those that are read at the same step of time.
    OneStep,
    /// Those too that a lag reads, but not what a carry does.
    Lags,
    AllSteps,
}

impl Substitution {
    /// Replaces `old` by `new`, as that is.
    pub fn replace(&mut self, old: NodeId, new: NodeId) {
        self.done.insert(old, new);
    }

    /// Replaces `old` by what `definition` becomes.
    pub fn define(&mut self, old: NodeId, definition: NodeId) {
        self.done.remove(&old);
        self.definitions.insert(old, definition);
    }

    /// A node by which a definition can use `node` as it is.
    pub fn as_it_is(&mut self, graph: &mut Graph, node: NodeId) -> NodeId {
        if graph.as_constant(node).is_some() {
            return node;
        }
        let stand_in = graph.placeholder(graph[node].dims.clone(), graph[node].ty);
        self.replace(stand_in, node);
        stand_in
    }

    /// What `old` has been replaced or defined as so far, for use in a new definition of it.
    pub fn definition(&mut self, graph: &mut Graph, old: NodeId) -> NodeId {
        match self.definitions.get(&old) {
            Some(&definition) => definition,
            None => self.as_it_is(graph, self.done.get(&old).copied().unwrap_or(old)),
        }
    }

    /// `root` with the replacements made. All of them must have been given by now.
    pub fn apply(&mut self, graph: &mut Graph, root: NodeId) -> NodeId {
        self.done.get(&root).copied().unwrap_or_else(|| self.apply_all(graph, &[root])[0])
    }

    /// Like [`Substitution::apply`], for several roots in one search for cycles.
    pub fn apply_all(&mut self, graph: &mut Graph, roots: &[NodeId]) -> Vec<NodeId> {
        self.break_cycles(graph, roots);
        let outer = graph.origin.clone();
        let mut open_carries: Vec<(NodeId, NodeId)> = Vec::new();
        for &root in roots {
            self.rebuild(graph, root, &mut open_carries);
        }
        while let Some((carry, next)) = open_carries.pop() {
            self.rebuild(graph, next, &mut open_carries);
            graph.bind(carry, self.done[&next]);
        }
        graph.origin = outer;
        roots.iter().map(|root| self.done[root]).collect()
    }

    /// What the new form of `node` is made from.
    fn sources(&self, graph: &Graph, node: NodeId, reach: Reach) -> SmallVec<[NodeId; 4]> {
        if let Some(&definition) = self.definitions.get(&node) {
            return SmallVec::from_slice(&[definition]);
        }
        let mut sources: SmallVec<[NodeId; 4]> = match reach {
            Reach::OneStep if as_lag(graph, node).is_some() => SmallVec::new(),
            Reach::OneStep | Reach::Lags => graph[node].args.iter().copied().collect(),
            Reach::AllSteps => graph.sources(node).collect(),
        };
        sources.retain(|source| !self.stale_reads.contains(&(node, *source)));
        sources
    }

    /// The groups of nodes that need each other, among all that `roots` need.
    fn cycles(&self, graph: &Graph, roots: &[NodeId], reach: Reach) -> Vec<FxHashSet<NodeId>> {
        let mut edges: DiGraphMap<NodeId, ()> = DiGraphMap::new();
        let mut seen = FxHashSet::default();
        let mut pending = roots.to_vec();
        while let Some(node) = pending.pop() {
            if self.done.contains_key(&node) || !seen.insert(node) {
                continue;
            }
            pending.extend(self.sources(graph, node, Reach::AllSteps));
            for source in self.sources(graph, node, reach) {
                edges.add_edge(node, source, ());
            }
        }
        let groups = kosaraju_scc(&edges).into_iter().filter(|group| group.len() > 1);
        groups.map(FxHashSet::from_iter).collect()
    }

    /// Leaves only the cycles that go through a step of time.
    fn break_cycles(&mut self, graph: &Graph, roots: &[NodeId]) {
        if self.cycles(graph, roots, Reach::AllSteps).is_empty() {
            return;
        }
        // A statistic of the very thing that is being defined, such as its mean, stays as it was.
        for node in self.cycles(graph, roots, Reach::OneStep).into_iter().flatten() {
            if !mixed(graph, node).is_empty() {
                self.leave(graph, node);
            }
        }
        // So does an element that is read by its own definition.
        for cycle in self.cycles(graph, roots, Reach::OneStep) {
            for &node in &cycle {
                for &arg in graph[node].args.iter().filter(|arg| cycle.contains(arg)) {
                    if self.definitions.contains_key(&arg) && has_value(graph, arg) {
                        self.stale_reads.insert((node, arg));
                    }
                }
            }
        }
        // A shift that only lies on the cycle of a scan, such as that of a window, is no recurrence.
        let closed_by_lags: FxHashSet<NodeId> =
            self.cycles(graph, roots, Reach::Lags).into_iter().flatten().collect();
        let time_of = |node: &NodeId| {
            let lag = as_lag(graph, *node).filter(|_| closed_by_lags.contains(node));
            graph.direction(*node).or(lag.map(|lag| lag.time))
        };
        for cycle in self.cycles(graph, roots, Reach::AllSteps) {
            let times: Dims = cycle.iter().filter_map(time_of).map(|time| time.dim).collect();
            for node in cycle {
                if as_lag(graph, node).is_some_and(|lag| times.has(lag.time.dim)) {
                    self.recurrent.insert(node);
                } else if mixed(graph, node).meets(&times) {
                    self.leave(graph, node);
                }
            }
        }
    }

    /// Keeps `node` as it is, if it has a value that way.
    fn leave(&mut self, graph: &Graph, node: NodeId) {
        if !self.definitions.contains_key(&node) && has_value(graph, node) {
            self.replace(node, node);
        }
    }

    /// Rebuilds `root` after its sources. Each new carry joins `open_carries`, with the old node
    /// whose new form is its next value.
    fn rebuild(
        &mut self,
        graph: &mut Graph,
        root: NodeId,
        open_carries: &mut Vec<(NodeId, NodeId)>,
    ) {
        let mut entered = FxHashSet::default();
        let mut pending = vec![root];
        while let Some(&old) = pending.last() {
            if self.done.contains_key(&old) {
                pending.pop();
                continue;
            }
            let is_plain_lag = as_lag(graph, old).is_some() && !self.recurrent.contains(&old);
            let reach = if is_plain_lag { Reach::AllSteps } else { Reach::OneStep };
            let mut sources = self.sources(graph, old, reach);
            sources.retain(|source| !self.done.contains_key(source));
            if sources.is_empty() {
                graph.origin = graph.origin_of(old).clone();
                let new = self.rebuilt(graph, old, open_carries);
                self.done.insert(old, new);
            } else {
                assert!(entered.insert(old), "a cycle within one step has a node with a value");
                pending.extend(sources);
            }
        }
    }

    fn rebuilt(
        &self,
        graph: &mut Graph,
        old: NodeId,
        open_carries: &mut Vec<(NodeId, NodeId)>,
    ) -> NodeId {
        if let Some(definition) = self.definitions.get(&old) {
            return self.done[definition];
        }
        let node = graph[old].clone();
        if let Some(lag) = as_lag(graph, old).filter(|_| self.recurrent.contains(&old)) {
            let zero = graph.constant(0.0);
            let mut delayed = graph.carry(lag.time, zero, &node.dims);
            open_carries.push((delayed, node.args[0]));
            for _ in 1..lag.steps {
                let later = graph.carry(lag.time, zero, &node.dims);
                graph.bind(later, delayed);
                delayed = later;
            }
            return delayed;
        }
        let read = |&arg: &NodeId| {
            if self.stale_reads.contains(&(old, arg)) { arg } else { self.done[&arg] }
        };
        let args: SmallVec<[NodeId; 3]> = node.args.iter().map(read).collect();
        match graph.direction(old).zip(graph.next_of(old)) {
            Some((time, next)) => {
                let carry = graph.carry(time, args[0], &node.dims);
                open_carries.push((carry, next));
                carry
            }
            None if args[..] == node.args[..] => old,
            None => graph.apply(&node.op, &args),
        }
    }
}
