//! Which elements of each node are read on the way to some results: an adjoint over true and false.
//! Lookups, lags and selections that the data fix are followed element by element. Anything else
//! counts as reading all that it could. So do the rows of other processes, where rows are sharded.
//!
//! ```text
//! result   table[index], wanted where mask holds
//! needed   the elements of table that some index under the mask points to
//! ```

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Binary, DimId, Dims, Graph, NodeId, Op};

/// Beyond this many alternatives, a [`Need`] becomes one node.
const MOST_ALTERNATIVES: usize = 4;

/// Conditions that must all hold, in order.
type Conjunction = Vec<NodeId>;

/// Where a node is needed: wherever one of some conjunctions holds. In this form it can be seen,
/// without any data, that a mask implies it.
#[derive(Clone, Debug, Default)]
pub struct Need(Vec<Conjunction>);

impl Need {
    /// Whether it is known to hold wherever all of `conditions` do.
    pub fn follows_from(&self, conditions: &[NodeId]) -> bool {
        self.0.iter().any(|own| own.iter().all(|condition| conditions.contains(condition)))
    }

    /// Whether all of `conditions` are known to hold wherever it does.
    pub fn implies(&self, conditions: &[NodeId]) -> bool {
        self.0.iter().all(|own| conditions.iter().all(|condition| own.contains(condition)))
    }

    /// Where it holds.
    pub fn node(&self, graph: &mut Graph) -> NodeId {
        let alternatives: Vec<NodeId> = self.0.iter().map(|own| graph.all_of(own)).collect();
        graph.any_of(&alternatives)
    }

    fn add(&mut self, graph: &mut Graph, conjunction: Conjunction) {
        if self.follows_from(&conjunction) {
            return;
        }
        self.0.retain(|own| !conjunction.iter().all(|condition| own.contains(condition)));
        if self.0.len() == MOST_ALTERNATIVES {
            self.0 = vec![vec![self.node(graph)]];
        }
        self.0.push(conjunction);
    }
}

/// The needs that have not been passed on yet. Users are numbered after their arguments, so taking
/// the last first visits most nodes once.
#[derive(Default)]
struct Pending(BTreeMap<NodeId, Need>);

impl Pending {
    /// Notes that `node` is needed where all of `conditions` hold, anywhere along the dimensions
    /// that it lacks.
    fn add(&mut self, graph: &mut Graph, node: NodeId, conditions: &[NodeId]) {
        let dims = graph[node].dims.clone();
        let conditions: Conjunction = known_everywhere(graph, conditions, &dims);
        let mut conjunction = somewhere_outside(graph, &conditions, &dims);
        conjunction.retain(|&condition| !graph.always(condition));
        if conjunction.iter().all(|&condition| graph.as_constant(condition).is_none()) {
            conjunction.sort_unstable();
            conjunction.dedup();
            self.0.entry(node).or_default().add(graph, conjunction);
        }
    }
}

/// Those of `conditions` that can rule out a need along `dims`. One on a process's own rows says
/// nothing of a node that all processes share.
fn known_everywhere(graph: &Graph, conditions: &[NodeId], dims: &Dims) -> Conjunction {
    let counts =
        |condition: &NodeId| graph.is_local(dims) || !graph.is_local(&graph[*condition].dims);
    conditions.iter().copied().filter(counts).collect()
}

/// Conditions along `dims` alone, which hold where all of `conditions` do at some position of their
/// other dimensions.
fn somewhere_outside(graph: &mut Graph, conditions: &[NodeId], dims: &Dims) -> Conjunction {
    let (mut within, wider): (Conjunction, Conjunction) =
        conditions.iter().partition(|&&condition| graph[condition].dims.within(dims));
    if !wider.is_empty() {
        let all = graph.all_of(&wider);
        within.push(graph.anywhere_but(all, dims));
    }
    within
}

/// What a search may use of the nodes' values.
struct Known {
    /// Whether the data alone settle each node.
    fixed: FxHashMap<NodeId, bool>,
    /// Whether a factor is needless where the data make the other 0.
    follows_zeros: bool,
}

/// The search for what some results need.
pub struct Needs {
    known: Known,
    /// For each placeholder, the nodes through which it reads its parents.
    parents: FxHashMap<NodeId, Vec<NodeId>>,
    pending: Pending,
    found: FxHashMap<NodeId, Need>,
    /// For each carry, the carry that takes its need to the step before.
    mirrors: BTreeMap<NodeId, NodeId>,
}

impl Needs {
    /// A search within the cone of `roots`. Where a placeholder is needed, so is all that its
    /// `parents` read besides itself.
    pub fn new(graph: &Graph, roots: &[NodeId], parents: FxHashMap<NodeId, Vec<NodeId>>) -> Self {
        Self {
            known: Known { fixed: graph.fixed_by_data(roots), follows_zeros: false },
            parents,
            pending: Pending::default(),
            found: FxHashMap::default(),
            mirrors: BTreeMap::new(),
        }
    }

    /// The same, but what the data multiply by 0 is not needed. That takes a look at more data.
    #[must_use]
    pub fn following_zeros(mut self) -> Self {
        self.known.follows_zeros = true;
        self
    }

    /// Whether the data alone settle `node`.
    pub fn is_fixed(&self, node: NodeId) -> bool {
        self.known.fixed[&node]
    }

    /// Asks for `node` where all of `conditions` hold.
    pub fn ask(&mut self, graph: &mut Graph, node: NodeId, conditions: &[NodeId]) {
        self.pending.add(graph, node, conditions);
    }

    /// Where each node is needed. One that is absent is needed nowhere.
    pub fn finish(mut self, graph: &mut Graph) -> FxHashMap<NodeId, Need> {
        while let Some((node, Need(alternatives))) = self.pending.0.pop_last() {
            for conjunction in alternatives {
                let found = self.found.entry(node).or_default();
                if !found.follows_from(&conjunction) {
                    found.add(graph, conjunction.clone());
                    self.visit(graph, node, &conjunction);
                }
            }
        }
        for (carry, &mirror) in &self.mirrors {
            let need = self.found[carry].node(graph);
            graph.bind(mirror, need);
        }
        self.found
    }

    fn visit(&mut self, graph: &mut Graph, node: NodeId, conjunction: &[NodeId]) {
        if self.parents.contains_key(&node) {
            return self.visit_parents(graph, node, conjunction);
        }
        let Some((time, next)) = graph.direction(node).zip(graph.next_of(node)) else {
            return pass_on(graph, &self.known, node, conjunction, &mut self.pending);
        };
        self.pending.add(graph, graph[node].args[0], conjunction);
        if let Entry::Vacant(place) = self.mirrors.entry(node) {
            let never = graph.truth(false);
            let mirror = graph.carry(time.reversed(), never, &graph[node].dims.clone());
            place.insert(mirror);
            self.pending.add(graph, next, &[mirror]);
        }
    }

    /// Goes through the nodes that may read `placeholder` by themselves, so that its need does not
    /// come back to it. All older nodes join the main search.
    fn visit_parents(&mut self, graph: &mut Graph, placeholder: NodeId, conjunction: &[NodeId]) {
        let mut own = Pending::default();
        for &root in &self.parents[&placeholder] {
            own.add(graph, root, conjunction);
        }
        let mut inner_carries = FxHashSet::default();
        while let Some((node, Need(alternatives))) = own.0.pop_last() {
            let time = graph.direction(node);
            let is_scan_of_it = time.is_some_and(|time| graph[placeholder].dims.has(time.dim));
            let is_outside =
                node < placeholder || self.parents.contains_key(&node) || is_scan_of_it;
            for need in alternatives.iter().filter(|_| node != placeholder) {
                if is_outside {
                    self.pending.add(graph, node, need);
                } else if time.is_none() {
                    pass_on(graph, &self.known, node, need, &mut own);
                } else if inner_carries.insert(node) {
                    // A recurrence within one element, such as a solve, needs all of that element.
                    for source in graph.sources(node).collect::<Vec<_>>() {
                        own.add(graph, source, conjunction);
                    }
                }
            }
        }
    }
}

/// Adds to `pending` what `node`, which is no carry, needs of its arguments.
fn pass_on(
    graph: &mut Graph,
    known: &Known,
    node: NodeId,
    conjunction: &[NodeId],
    pending: &mut Pending,
) {
    let fixed = &known.fixed;
    let op = graph[node].op.clone();
    let args = graph[node].args.clone();
    match op {
        Op::Select if fixed[&args[0]] => {
            let otherwise = graph.not(args[0]);
            pending.add(graph, args[1], &[conjunction, &[args[0]]].concat());
            pending.add(graph, args[2], &[conjunction, &[otherwise]].concat());
        }
        Op::Binary(Binary::Mul | Binary::MulOrZero) | Op::Contract(..) if known.follows_zeros => {
            for (&factor, &other) in args.iter().zip(args.iter().rev()) {
                let mut conditions = conjunction.to_vec();
                if fixed[&other] && !fixed[&factor] {
                    let is_zero = graph.with_number(Binary::Equal, other, 0.0);
                    conditions.push(graph.not(is_zero));
                }
                pending.add(graph, factor, &conditions);
            }
        }
        Op::Rename { from, to } => {
            let renamed: Conjunction =
                conjunction.iter().map(|&condition| graph.rename(condition, to, from)).collect();
            pending.add(graph, args[0], &renamed);
        }
        Op::Shift { from, to } if fixed[&args[1]] => {
            let need = graph.all_of(conjunction);
            let counts = graph.to_float(need);
            let back = graph.neg(args[1]);
            let shifted = graph.shift(counts, to, from, back);
            let need = graph.is_positive(shifted);
            pending.add(graph, args[0], &[need]);
        }
        Op::Gather(along) => {
            let need = of_table(graph, fixed, &along, &args, conjunction);
            pending.add(graph, args[0], &need);
            for &index in &args[1..] {
                pending.add(graph, index, conjunction);
            }
        }
        Op::Matrix(_, square) => {
            let batch: Dims = graph[node].dims.without(&square.sides());
            let anywhere = somewhere_outside(graph, conjunction, &batch);
            for arg in args {
                pending.add(graph, arg, &anywhere);
            }
        }
        Op::External(external, _) => {
            let batch: Dims = graph[node].dims.without(&external.whole_dims());
            let anywhere = somewhere_outside(graph, conjunction, &batch);
            for arg in args {
                pending.add(graph, arg, &anywhere);
            }
        }
        Op::Scatter { into, .. } if args[1..].iter().all(|index| fixed[index]) => {
            let at_target = |&condition: &NodeId| graph.gather_many(condition, &into, &args[1..]);
            let need: Conjunction = conjunction.iter().map(at_target).collect();
            for arg in args {
                pending.add(graph, arg, &need);
            }
        }
        Op::Shift { .. } | Op::Scatter { .. } => {
            let anywhere = somewhere_outside(graph, conjunction, &Dims::default());
            for arg in args {
                pending.add(graph, arg, &anywhere);
            }
        }
        _ => {
            for arg in args {
                pending.add(graph, arg, conjunction);
            }
        }
    }
}

/// Where a lookup needs its table, which is the first of `args`.
fn of_table(
    graph: &mut Graph,
    fixed: &FxHashMap<NodeId, bool>,
    along: &[DimId],
    args: &[NodeId],
    conjunction: &[NodeId],
) -> Conjunction {
    let table: Dims = graph[args[0]].dims.clone();
    let others = table.without(along);
    let known: Vec<NodeId> = known_everywhere(graph, &args[1..], &table);
    let pairs =
        along.iter().zip(&args[1..]).filter(|(_, index)| fixed[index] && known.contains(index));
    let (into, indices): (Vec<DimId>, Vec<NodeId>) = pairs.unzip();
    let kept = others.union(&graph.dims_of(&indices));
    let conjunction: Conjunction = known_everywhere(graph, conjunction, &table);
    let conjunction = somewhere_outside(graph, &conjunction, &kept);
    if into.is_empty() {
        return conjunction;
    }
    let need = graph.all_of(&conjunction);
    let counts = graph.to_float(need);
    let totals = graph.scatter(counts, &into, &indices, &kept.without(&others));
    vec![graph.is_positive(totals)]
}
