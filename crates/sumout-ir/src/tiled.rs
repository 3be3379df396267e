//! Evaluates nodes of the data alone on the host, so that data can be checked before they replace
//! anything.
//!
//! It works a tile of elements at a time. Only sums, and the tables of lookups, are held whole.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;

use crate::{Binary, DimId, Graph, InputId, NodeId, Op, Precision, Reduction, Sizes, Ty, Unary};

const TILE: usize = 1024;

/// The elements of an input, by their number in its declared order.
pub type Reader<'a> = &'a dyn Fn(usize) -> f64;

/// Consecutive elements of a row-major walk over some dimensions.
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
            if is_sum(&graph[node].op) {
                let totals = this.totals(node);
                this.whole.insert(node, totals);
            } else if is_lookup(&graph[node].op) {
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
            let mut values: Vec<Vec<f64>> = Vec::with_capacity(nodes.len());
            let place = |node: NodeId| nodes.binary_search(&node).expect("it is listed");
            for &node in &nodes {
                let argument = |slot: usize| &values[place(self.graph[node].args[slot])][..];
                let elements = self.compute(node, &tile, argument);
                values.push(elements);
            }
            let found: Vec<&[f64]> = roots.iter().map(|&root| &values[place(root)][..]).collect();
            if let ControlFlow::Break(outcome) = visit(&tile, &found) {
                return Some(outcome);
            }
        }
        None
    }

    /// Whether any element of `node` is above 0.
    pub fn is_anywhere_positive(&self, node: NodeId) -> bool {
        let found = self.walk(&self.graph[node].dims, &[node], |_, found| {
            let is_found = found[0].iter().fold(false, |any, &element| any | (element > 0.0));
            if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found.is_some()
    }

    fn count(&self, dims: &[DimId]) -> usize {
        dims.iter().map(|dim| self.extents[dim.index()]).product()
    }

    /// The nodes that each tile of `roots` computes, arguments first.
    fn by_tile(&self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut nodes = BTreeSet::new();
        let mut pending = roots.to_vec();
        while let Some(node) = pending.pop() {
            if nodes.insert(node) && !self.whole.contains_key(&node) {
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
        let reduction = if let Op::Reduce(reduction, _) = op { *reduction } else { Reduction::Sum };
        let into: &[DimId] = if let Op::Scatter { into, .. } = op { into } else { &[] };
        let mut totals = vec![reduction.identity(); self.count(dims)];
        if totals.is_empty() {
            return totals;
        }
        self.walk::<()>(&self.graph.loop_dims(node), &self.graph[node].args, |tile, args| {
            let targets = self.offsets(dims, tile, &indexed(into, |slot| args[slot]));
            let terms = match op {
                Op::Contract(product, _) => &binary(*product, args[0], args[1]),
                _ => args[0],
            };
            for (target, &term) in targets.into_iter().zip(terms) {
                match reduction {
                    Reduction::Sum => totals[target] += term,
                    Reduction::Max => totals[target] = Binary::Max.apply(totals[target], term),
                }
            }
            ControlFlow::Continue(())
        });
        totals
    }

    /// Where a table over `order` has the elements of `tile`, with other positions along `moved`.
    fn offsets(&self, order: &[DimId], tile: &Tile, moved: &[(DimId, Vec<usize>)]) -> Vec<usize> {
        let along = |dim: DimId| match moved.iter().find(|(own, _)| *own == dim) {
            Some((_, positions)) => &positions[..],
            None => tile.along(dim),
        };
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

    /// The elements of an input or a held `table` at `tile`, with other positions along `moved`.
    fn read(&self, table: NodeId, tile: &Tile, moved: &[(DimId, Vec<usize>)]) -> Vec<f64> {
        // A lookup in an empty table has nothing to find.
        if self.count(&self.graph[table].dims) == 0 {
            return vec![0.0; tile.len];
        }
        if let Op::Input(input) = self.graph[table].op {
            let offsets = self.offsets(&self.graph.input(input).order, tile, moved);
            return offsets.into_iter().map(self.inputs[&input]).collect();
        }
        let all = &self.whole[&table];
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
            Op::Reduce(..) | Op::Contract(..) | Op::Scatter { .. } => unreachable!("sums are held"),
            Op::Placeholder(_) | Op::Random(..) | Op::Carry(..) | Op::Store(_) | Op::AddInto(_) => {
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

/// `function` of each element. Those that checks are made of get loops of their own, which the
/// compiler can vectorise.
fn unary(function: Unary, x: &[f64]) -> Vec<f64> {
    macro_rules! with_own_loops {
        ($($name:ident)*) => {
            match function {
                $(Unary::$name => x.iter().map(|&x| Unary::$name.apply(x)).collect(),)*
                _ => x.iter().map(|&x| function.apply(x)).collect(),
            }
        };
    }
    with_own_loops!(Abs Floor Not)
}

/// Like [`unary`], for two arguments.
fn binary(function: Binary, a: &[f64], b: &[f64]) -> Vec<f64> {
    let pairs = a.iter().zip(b);
    macro_rules! with_own_loops {
        ($($name:ident)*) => {
            match function {
                $(Binary::$name => pairs.map(|(&a, &b)| Binary::$name.apply(a, b)).collect(),)*
                _ => pairs.map(|(&a, &b)| function.apply(a, b)).collect(),
            }
        };
    }
    with_own_loops!(Sub Mul MulOrZero Less LessOrEqual Equal And Or)
}

/// The positions along `dims` that the index arguments of a lookup or a scatter give.
fn indexed<'v>(dims: &[DimId], arg: impl Fn(usize) -> &'v [f64]) -> Vec<(DimId, Vec<usize>)> {
    let positions = |slot: usize| arg(slot).iter().map(|&index| index as usize).collect();
    dims.iter().zip(1..).map(|(&dim, slot)| (dim, positions(slot))).collect()
}
