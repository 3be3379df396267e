//! Evaluates nodes of the data alone on the host, so that data can be checked before they replace
//! anything.
//!
//! It works a tile of elements at a time. Scatters, and small sums and tables, are held whole. Of a
//! large sum or table, each tile computes the elements that it reads.

mod loops;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;

use self::loops::{add_terms, binary, reduction_of, unary};
use crate::{DimId, Graph, InputId, NodeId, Op, Precision, Sizes, Ty};

const TILE: usize = 1024;
/// The most elements of a sum or a table that is held.
const SMALL: usize = 16 * TILE;

/// The elements of an input, by their number in its declared order.
pub type Reader<'a> = &'a dyn Fn(usize) -> f64;

/// Some elements over some dimensions: as a rule, consecutive ones of a row-major walk.
pub struct Tile {
    len: usize,
    /// Each dimension, with each element's position along it.
    axes: Vec<(DimId, Vec<usize>)>,
}

impl Tile {
    /// Each element's position along `dim`.
    pub fn along(&self, dim: DimId) -> &[usize] {
        let axis = self.axes.iter().find(|(own, _)| *own == dim);
        &axis.expect("a tile has the dimensions of its nodes").1
    }

    /// Each element's position along `dim`, or the one in `moved` if that has any.
    fn moved_along<'a>(&'a self, dim: DimId, moved: &'a [(DimId, Vec<usize>)]) -> &'a [usize] {
        let axis = moved.iter().find(|(own, _)| *own == dim);
        axis.map_or_else(|| self.along(dim), |(_, positions)| positions)
    }
}

/// Evaluates nodes of one graph, which has no carry, draw or parameter among their sources.
pub struct TiledEvaluator<'a> {
    graph: &'a Graph,
    precision: Precision,
    /// What [`Op::Size`] gives.
    sizes: &'a Sizes,
    /// How many positions each dimension is walked through, by its number.
    extents: &'a [usize],
    inputs: FxHashMap<InputId, Reader<'a>>,
    whole: FxHashMap<NodeId, Vec<f64>>,
}

fn is_sum(op: &Op) -> bool {
    matches!(op, Op::Reduce(..) | Op::Contract(..) | Op::Scatter { .. })
}

fn is_lookup(op: &Op) -> bool {
    matches!(op, Op::Gather(_) | Op::Rename { .. } | Op::Shift { .. })
}

impl<'a> TiledEvaluator<'a> {
    /// One that is ready for the nodes of `cone`. `extents` are as a rule the `sizes`.
    pub fn new(
        graph: &'a Graph,
        precision: Precision,
        sizes: &'a Sizes,
        extents: &'a [usize],
        inputs: FxHashMap<InputId, Reader<'a>>,
        cone: &[NodeId],
    ) -> Self {
        let mut this =
            Self { graph, precision, sizes, extents, inputs, whole: FxHashMap::default() };
        for &node in cone {
            let op = &graph[node].op;
            if matches!(op, Op::Scatter { .. }) || (is_sum(op) && this.is_small(node)) {
                let totals = this.totals(node);
                this.whole.insert(node, totals);
            } else if is_lookup(op) && this.is_small(graph[node].args[0]) {
                this.hold(graph[node].args[0]);
            }
        }
        this
    }

    /// Gives `visit` each tile over `order`, with the elements of each of `roots` there.
    pub fn walk<B>(
        &self,
        order: &[DimId],
        roots: &[NodeId],
        mut visit: impl FnMut(&Tile, &[&[f64]]) -> ControlFlow<B>,
    ) -> Option<B> {
        let nodes = self.by_tile(roots);
        let count = self.count(order);
        for start in (0..count).step_by(TILE) {
            let tile = self.tile(order, start, TILE.min(count - start));
            let values = self.evaluate(&nodes, &tile);
            let found = of_roots(&nodes, &values, roots);
            if let ControlFlow::Break(outcome) = visit(&tile, &found) {
                return Some(outcome);
            }
        }
        None
    }

    /// Whether any element of `node` is above 0.
    pub fn is_anywhere_positive(&self, node: NodeId) -> bool {
        let order = self.longest_first(&self.graph[node].dims);
        let found = self.walk(&order, &[node], |_, found| {
            let is_found = found[0].iter().fold(false, |any, &element| any | (element > 0.0));
            if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found.is_some()
    }

    fn count(&self, dims: &[DimId]) -> usize {
        dims.iter().map(|dim| self.extents[dim.index()]).product()
    }

    fn is_small(&self, node: NodeId) -> bool {
        self.count(&self.graph[node].dims) <= SMALL
    }

    /// An order in which the elements that read one cell of a large sum are neighbours.
    fn longest_first(&self, dims: &[DimId]) -> Vec<DimId> {
        let mut order = dims.to_vec();
        order.sort_by_key(|dim| Reverse(self.extents[dim.index()]));
        order
    }

    /// The elements at `tile` of each of `nodes`, which come from [`Self::by_tile`].
    fn evaluate(&self, nodes: &[NodeId], tile: &Tile) -> Vec<Vec<f64>> {
        let mut values: Vec<Vec<f64>> = Vec::with_capacity(nodes.len());
        for &node in nodes {
            let argument = |slot: usize| &values[place(nodes, self.graph[node].args[slot])][..];
            let elements = self.compute(node, tile, argument);
            values.push(elements);
        }
        values
    }

    /// The nodes that each tile of `roots` computes, arguments first.
    fn by_tile(&self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut nodes = BTreeSet::new();
        let mut pending = roots.to_vec();
        while let Some(node) = pending.pop() {
            let is_leaf = self.whole.contains_key(&node) || is_sum(&self.graph[node].op);
            if nodes.insert(node) && !is_leaf {
                let tables = usize::from(is_lookup(&self.graph[node].op));
                pending.extend(&self.graph[node].args[tables..]);
            }
        }
        nodes.into_iter().collect()
    }

    fn tile(&self, order: &[DimId], start: usize, len: usize) -> Tile {
        let mut axes = Vec::new();
        for (at, &dim) in order.iter().enumerate() {
            let stride = self.count(&order[at + 1..]);
            let extent = self.extents[dim.index()];
            let mut positions = Vec::with_capacity(len);
            while positions.len() < len {
                let element = start + positions.len();
                let position = element / stride % extent;
                if stride == 1 {
                    positions.extend(position..extent.min(position + len - positions.len()));
                } else {
                    let end = len.min(positions.len() + stride - element % stride);
                    positions.resize(end, position);
                }
            }
            axes.push((dim, positions));
        }
        Tile { len, axes }
    }

    /// Computes all of the table `node`, unless it can be read as it is.
    fn hold(&mut self, node: NodeId) {
        if self.whole.contains_key(&node) || matches!(self.graph[node].op, Op::Input(_)) {
            return;
        }
        let mut all = Vec::new();
        self.walk::<()>(&self.graph[node].dims, &[node], |_, found| {
            all.extend_from_slice(found[0]);
            ControlFlow::Continue(())
        });
        self.whole.insert(node, all);
    }

    /// All of a reduction, a contraction or a scatter.
    fn totals(&self, node: NodeId) -> Vec<f64> {
        let op = &self.graph[node].op;
        let dims = &self.graph[node].dims;

        let into: &[DimId] = if let Op::Scatter { into, .. } = op { into } else { &[] };
        let mut totals = vec![reduction_of(op).identity(); self.count(dims)];
        if totals.is_empty() {
            return totals;
        }
        let order = self.longest_first(&self.graph.loop_dims(node));
        self.walk::<()>(&order, &self.graph[node].args, |tile, args| {
            let targets = self.offsets(dims, tile, &indexed(into, |slot| args[slot]));
            add_terms(op, args, &targets, &mut totals);
            ControlFlow::Continue(())
        });
        totals
    }

    /// The elements at `tile` of a reduction or a contraction along `over`.
    fn sums(&self, node: NodeId, over: &[DimId], tile: &Tile) -> Vec<f64> {
        let op = &self.graph[node].op;
        let dims = &self.graph[node].dims;
        let args = &self.graph[node].args;
        // Neighbours that read one cell share its sum.
        let cells = self.offsets(dims, tile, &[]);
        let is_first = |&at: &usize| at == 0 || cells[at] != cells[at - 1];
        let firsts: Vec<usize> = (0..tile.len).filter(is_first).collect();

        let nodes = self.by_tile(args);
        let terms_of_each = self.count(over);
        let count = firsts.len() * terms_of_each;
        let mut totals = vec![reduction_of(op).identity(); firsts.len()];
        for start in (0..count).step_by(TILE) {
            let mut terms = self.tile(over, start, TILE.min(count - start));
            let targets: Vec<usize> =
                (start..start + terms.len).map(|term| term / terms_of_each).collect();
            for &dim in dims.iter() {
                let positions = targets.iter().map(|&target| tile.along(dim)[firsts[target]]);
                terms.axes.push((dim, positions.collect()));
            }
            let values = self.evaluate(&nodes, &terms);
            add_terms(op, &of_roots(&nodes, &values, args), &targets, &mut totals);
        }
        let total_at = |at: usize| totals[firsts.partition_point(|&first| first <= at) - 1];
        (0..tile.len).map(total_at).collect()
    }

    /// Where a table over `order` has the elements of `tile`, with other positions along `moved`.
    fn offsets(&self, order: &[DimId], tile: &Tile, moved: &[(DimId, Vec<usize>)]) -> Vec<usize> {
        let along = |dim: DimId| tile.moved_along(dim, moved);
        let Some((&first, rest)) = order.split_first() else { return vec![0; tile.len] };
        let mut offsets = along(first).to_vec();
        for &dim in rest {
            let extent = self.extents[dim.index()];
            for (offset, position) in offsets.iter_mut().zip(along(dim)) {
                *offset = *offset * extent + position;
            }
        }
        offsets
    }

    /// The elements of `table` at `tile`, with other positions along `moved`.
    fn read(&self, table: NodeId, tile: &Tile, moved: &[(DimId, Vec<usize>)]) -> Vec<f64> {
        // A lookup in an empty table has nothing to find.
        if self.count(&self.graph[table].dims) == 0 {
            return vec![0.0; tile.len];
        }
        if let Op::Input(input) = self.graph[table].op {
            let offsets = self.offsets(&self.graph.input(input).order, tile, moved);
            return offsets.into_iter().map(self.inputs[&input]).collect();
        }
        let Some(all) = self.whole.get(&table) else {
            let axis = |&dim: &DimId| (dim, tile.moved_along(dim, moved).to_vec());
            let axes = self.graph[table].dims.iter().map(axis).collect();
            let nodes = self.by_tile(&[table]);
            let mut values = self.evaluate(&nodes, &Tile { len: tile.len, axes });
            return values.swap_remove(place(&nodes, table));
        };
        let offsets = self.offsets(&self.graph[table].dims, tile, moved);
        offsets.into_iter().map(|offset| all[offset]).collect()
    }

    /// The elements of `node` at `tile`, rounded as the device would.
    fn compute<'v>(&self, node: NodeId, tile: &Tile, arg: impl Fn(usize) -> &'v [f64]) -> Vec<f64> {
        let mut elements = self.compute_exactly(node, tile, arg);
        if self.precision == Precision::F32 && self.graph[node].ty == Ty::Float {
            for element in &mut elements {
                *element = f64::from(*element as f32);
            }
        }
        elements
    }

    fn compute_exactly<'v>(
        &self,
        node: NodeId,
        tile: &Tile,
        arg: impl Fn(usize) -> &'v [f64],
    ) -> Vec<f64> {
        if self.whole.contains_key(&node) {
            return self.read(node, tile, &[]);
        }
        let table = || self.graph[node].args[0];
        match &self.graph[node].op {
            Op::Const(bits) => vec![f64::from_bits(*bits); tile.len],
            Op::Size(dim) => vec![self.sizes[*dim] as f64; tile.len],
            Op::Iota(dim) => tile.along(*dim).iter().map(|&at| at as f64).collect(),
            Op::Input(_) => self.read(node, tile, &[]),
            Op::Unary(function) => unary(*function, arg(0)),
            Op::Compound(function) => arg(0).iter().map(|&x| function.apply(x)).collect(),
            Op::Binary(function) => binary(*function, arg(0), arg(1)),
            Op::Select => {
                let branches = [arg(2), arg(1)];
                let choose = |(at, &holds): (usize, &f64)| branches[usize::from(holds != 0.0)][at];
                arg(0).iter().enumerate().map(choose).collect()
            }
            Op::ToFloat | Op::Sealed => arg(0).to_vec(),
            Op::ToIndex(dim) => {
                let last = self.extents[dim.index()].saturating_sub(1);
                arg(0).iter().map(|&x| (x as usize).min(last) as f64).collect()
            }
            Op::Gather(along) => self.read(table(), tile, &indexed(along, arg)),
            Op::Rename { from, to } => {
                self.read(table(), tile, &[(*from, tile.along(*to).to_vec())])
            }
            Op::Shift { from, to } => self.shifted(table(), *from, *to, arg(1)[0] as isize, tile),
            Op::Reduce(_, over) | Op::Contract(_, over) => self.sums(node, over, tile),
            Op::Scatter { .. } => unreachable!("scatters are held"),
            Op::Placeholder(_)
            | Op::Random(..)
            | Op::Affine(..)
            | Op::Matrix(..)
            | Op::Training
            | Op::External(..)
            | Op::Carry(..)
            | Op::Store(_)
            | Op::AddInto(_) => {
                unreachable!("only nodes of the data alone are evaluated, and no recurrence")
            }
        }
    }

    fn shifted(&self, table: NodeId, from: DimId, to: DimId, by: isize, tile: &Tile) -> Vec<f64> {
        let extent = self.extents[from.index()];
        let source = |&at: &usize| at.checked_add_signed(by).filter(|&source| source < extent);
        let sources = tile.along(to).iter().map(|at| source(at).unwrap_or(0)).collect();
        let mut elements = self.read(table, tile, &[(from, sources)]);
        for (element, at) in elements.iter_mut().zip(tile.along(to)) {
            if source(at).is_none() {
                *element = 0.0;
            }
        }
        elements
    }
}

fn place(nodes: &[NodeId], node: NodeId) -> usize {
    nodes.binary_search(&node).expect("it is listed")
}

/// Those of the `values` of `nodes` that belong to `roots`.
fn of_roots<'v>(nodes: &[NodeId], values: &'v [Vec<f64>], roots: &[NodeId]) -> Vec<&'v [f64]> {
    roots.iter().map(|&root| &values[place(nodes, root)][..]).collect()
}

/// The positions along `dims` that the index arguments of a lookup or a scatter give.
fn indexed<'v>(dims: &[DimId], arg: impl Fn(usize) -> &'v [f64]) -> Vec<(DimId, Vec<usize>)> {
    let positions = |slot: usize| arg(slot).iter().map(|&index| index as usize).collect();
    dims.iter().zip(1..).map(|(&dim, slot)| (dim, positions(slot))).collect()
}
