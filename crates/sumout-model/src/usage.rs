//! Finds what the positions of a dimension mean to a model.
//!
//! A model that only looks groups up, compares them and sums over them gives the same answers
//! however they are numbered. Anything else gives the positions a meaning, which labels must keep.
//!
//! ```text
//! effects.at(group)             none, unless `effects` is fitted or is a constant
//! concat(.., groups)            each position has a value of its own
//! slope * groups.positions()    their order matters
//! ```

use rustc_hash::FxHashSet;
use sumout_ir::{Binary, DimId, Graph, NodeId, Op, Reduction, Ty, Unary};

use crate::recorded::{Line, Range, Record, SiteKind};

/// How a model uses a dimension and its aliases.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// The model itself gives values to positions: by a constant, `concat` or a fixed index.
    pub has_values: bool,
    /// Positions serve as numbers, or neighbours meet.
    pub is_ordered: bool,
    /// A scan runs along it.
    pub is_scanned: bool,
    /// Its positions are the categories of an `OrderedLogistic`.
    pub is_ordinal: bool,
    /// A summed-out site lies along it, or takes its positions as values.
    pub has_discrete_site: bool,
}

impl Usage {
    /// The usage of the root dimension `dim`. It takes one pass over the model.
    pub fn of(record: &Record, dim: DimId) -> Self {
        let graph = &record.graph;
        let mut search = Search::new(record, dim);
        let cone = graph.cone(&roots(record));
        let in_argmax: FxHashSet<NodeId> =
            cone.iter().filter_map(|&node| steps_of_argmax(graph, node)).flatten().collect();
        for &node in &cone {
            search.follow_positions(node);
            if !in_argmax.contains(&node) {
                search.inspect(node);
            }
        }

        let mut usage = search.usage;
        // A constant that only starts a parameter is no part of the model.
        let constants = record.inputs.iter().filter(|input| input.constant.is_some());
        let mut constants = constants.map(|input| graph.input(input.id));
        usage.has_values |= constants
            .any(|input| search.is_in(&input.order) && cone.binary_search(&input.node).is_ok());
        for site in &record.model {
            let takes_positions = search.positions.contains(&site.value);
            let is_graded: bool =
                ["OrderedLogistic", "OrderedProbit"].iter().any(|own| site.family.contains(own));
            usage.is_ordinal |= takes_positions && is_graded;
            let is_finite = matches!(site.kind, SiteKind::Finite(_));
            usage.has_discrete_site |= is_finite && (takes_positions || search.is_in(&site.plates));
        }
        usage
    }

    /// Whether a label must stay where it is. A scan takes any steps that come in order.
    pub fn pins_labels(self) -> bool {
        self.is_ordinal || (!self.is_scanned && (self.has_values || self.is_ordered))
    }
}

impl Record {
    /// Whether the model gives a meaning to the positions of the root dimension `dim`.
    pub fn pins_labels(&self, dim: DimId) -> bool {
        Usage::of(self, dim).pins_labels()
    }

    /// Whether it does more with those positions than look them up and compare them.
    pub fn orders_positions(&self, dim: DimId) -> bool {
        Usage::of(self, dim).is_ordered
    }
}

/// What the answers of a model are computed from. Checks and draws change no density.
fn roots(record: &Record) -> Vec<NodeId> {
    let mut roots: Vec<NodeId> = record.deterministics.iter().map(|named| named.node).collect();
    for site in record.model.iter().chain(&record.guide) {
        roots.extend([site.value, site.log_density, site.scale]);
        roots.extend(&site.masks);
    }
    roots
}

/// If `node` is an argmax, its steps. They compute with positions, but only to name one.
fn steps_of_argmax(graph: &Graph, node: NodeId) -> Option<[NodeId; 2]> {
    let argument = |node: NodeId, slot: usize| graph[node].args.get(slot).copied();
    let Op::ToIndex(_) = graph[node].op else { return None };
    let largest = argument(argument(node, 0)?, 0)?;
    let Op::Reduce(Reduction::Max, _) = graph[largest].op else { return None };
    let negated = argument(argument(largest, 0)?, 1)?;
    (graph[negated].op == Op::Unary(Unary::Neg)).then_some([node, negated])
}

struct Search<'a> {
    graph: &'a Graph,
    dim: DimId,
    /// The nodes whose elements are positions along the dimension.
    positions: FxHashSet<NodeId>,
    /// The lines at which constraints, guides and multivariate densities may number its positions
    /// for their own ends.
    library_lines: FxHashSet<Line>,
    usage: Usage,
}

impl<'a> Search<'a> {
    fn new(record: &'a Record, dim: DimId) -> Self {
        let graph = &record.graph;
        let mut this = Self {
            graph,
            dim,
            positions: FxHashSet::default(),
            library_lines: FxHashSet::default(),
            usage: Usage::default(),
        };
        for input in &record.inputs {
            if input.range.is_some_and(|range| this.is(range)) {
                this.positions.insert(graph.input(input.id).node);
            }
        }
        for &(carry, range) in &record.finite_carries {
            if this.is_range(range) {
                this.positions.insert(carry);
            }
        }
        for site in record.model.iter().chain(&record.guide) {
            if matches!(site.kind, SiteKind::Finite(range) if this.is_range(range)) {
                this.positions.insert(site.value);
            }
            if this.is_in(&site.event) {
                this.library_lines.insert(site.line);
            }
        }
        for draw in &record.joint_draws {
            if this.is_in(&draw.listed) {
                let sites = record.guide[draw.sites.clone()].iter();
                this.library_lines.extend(sites.map(|site| site.line));
            }
        }
        for parameter in &record.parameters {
            if this.is_in(&graph.input(parameter.id).order) {
                this.library_lines.insert(parameter.line);
            }
        }
        this
    }

    fn is(&self, dim: DimId) -> bool {
        self.graph.root(dim) == self.dim
    }

    fn is_in(&self, dims: &[DimId]) -> bool {
        dims.iter().any(|&dim| self.is(dim))
    }

    fn is_range(&self, range: Range) -> bool {
        matches!(range, Range::Dim(dim) if self.is(dim))
    }

    /// Notes whether `node` holds positions too.
    fn follow_positions(&mut self, node: NodeId) {
        let passes = |slot: usize| self.positions.contains(&self.graph[node].args[slot]);
        let holds_positions = match self.graph[node].op {
            Op::Iota(dim) | Op::ToIndex(dim) => self.is(dim),
            Op::ToFloat | Op::Sealed | Op::Gather(_) | Op::Rename { .. } => passes(0),
            Op::Select => passes(1) && passes(2),
            _ => false,
        };
        if holds_positions {
            self.positions.insert(node);
        }
    }

    /// Notes what `node` makes of the dimension.
    fn inspect(&mut self, node: NodeId) {
        let graph = self.graph;
        let args = &graph[node].args;
        let line = graph.origin_of(node).location;
        let is_the_librarys = line.is_some_and(|line| self.library_lines.contains(line));
        if is_the_librarys && !args.iter().any(|&arg| self.is_from_data(arg)) {
            return;
        }
        let held = args.iter().filter(|arg| self.positions.contains(arg)).count();
        match &graph[node].op {
            Op::Gather(along) | Op::Scatter { into: along, .. } => {
                for (&dim, index) in along.iter().zip(&args[1..]) {
                    self.usage.has_values |= self.is(dim) != self.positions.contains(index);
                }
            }
            &Op::Rename { from, to } => self.usage.has_values |= self.is(from) != self.is(to),
            &Op::Shift { from, to } => {
                self.usage.is_ordered |= self.is(from);
                self.usage.has_values |= self.is(to) && !self.is(from);
            }
            // A triangular matrix takes its rows in order, as a scan does.
            Op::Matrix(_, square) => {
                self.usage.is_scanned |= self.is(square.rows);
                self.usage.is_ordered |= self.is(square.rows);
            }
            // It is given plain slices, and may make anything of their order.
            Op::External(external, _) => {
                self.usage.is_ordered |= external.own_dims().iter().any(|&dim| self.is(dim));
            }
            Op::Carry(time, _) => {
                self.usage.is_scanned |= self.is(time.dim);
                self.usage.is_ordered |= self.is(time.dim);
                // The state before the first step is a fixed position.
                self.usage.has_values |= held == 0 && self.positions.contains(&node);
            }
            &Op::ToIndex(dim) => self.usage.has_values |= self.is(dim) != (held == 1),
            Op::Binary(Binary::Equal) if held == 2 => {}
            _ if held == 0 || self.positions.contains(&node) => {}
            _ if graph[node].ty == Ty::Index => self.usage.has_values = true,
            _ => self.usage.is_ordered = true,
        }
    }

    /// Whether `node` holds positions that an input gives.
    fn is_from_data(&self, mut node: NodeId) -> bool {
        while self.positions.contains(&node) {
            match (&self.graph[node].op, self.graph[node].args.first()) {
                (Op::Input(_), _) => return true,
                (_, Some(&source)) => node = source,
                (_, None) => break,
            }
        }
        false
    }
}
