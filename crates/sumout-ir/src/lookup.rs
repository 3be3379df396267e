//! Constructors of lookups (gathers) and their transposes (scatters), which simplify as they build.
//!
//! ```text
//! before                       after
//! table[positions of other]    table with its dimension renamed to other
//! table[i][j]                  table[i, j]
//! ln(table[index])             ln(table)[index], if the table is the smaller
//! ```

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use crate::{Binary, DimId, Dims, Graph, NodeId, Op, Rewrite, Ty};

/// The most indices that one gather or scatter takes.
pub(crate) const MOST_INDICES: usize = 2;

/// Up to this many cells, a scatter of one element is a select.
const FEW_CELLS: usize = 64;

impl Graph {
    /// `x` with `to` in place of `from`; its diagonal if it has both.
    pub fn rename(&mut self, x: NodeId, from: DimId, to: DimId) -> NodeId {
        let positions = self.iota(to);
        self.gather(x, from, positions)
    }

    /// See [`Op::Shift`]. `offset` is a whole number without dimensions.
    pub fn shift(&mut self, x: NodeId, from: DimId, to: DimId, offset: NodeId) -> NodeId {
        if !self[x].dims.has(from) {
            return self.shift_by_lookup(x, from, to, offset);
        }
        let dims = self[x].dims.without(&[from]).union(&[to]);
        self.intern(Op::Shift { from, to }, &[x, offset], dims, Ty::Float)
    }

    /// A shift as a gather, with 0 where the source position does not exist.
    pub(crate) fn shift_by_lookup(
        &mut self,
        x: NodeId,
        from: DimId,
        to: DimId,
        offset: NodeId,
    ) -> NodeId {
        let position = self.iota(to);
        let size = self.size(from);
        let zero = self.constant(0.0);
        let position = self.to_float(position);
        let source = self.add(position, offset);
        let above = self.binary(Binary::LessOrEqual, zero, source);
        let below = self.binary(Binary::Less, source, size);
        let exists = self.binary(Binary::And, above, below);
        let index = self.to_index(source, from);
        let found = self.gather(x, from, index);
        self.select(exists, found, zero)
    }

    /// Like [`Graph::gather`], but the lookup moves towards the leaves, so that only the rows of
    /// `index` are computed: `exp(a + b)[index]` becomes `exp(a[index] + b[index])`.
    pub fn gather_early(&mut self, table: NodeId, dim: DimId, index: NodeId) -> NodeId {
        let inner = self.cone_until(&[table], |node| !self.commutes_with_lookup(node, dim, index));
        let mut sources: Vec<NodeId> =
            inner.iter().flat_map(|&node| self[node].args.clone()).collect();
        sources.push(table);
        let mut rewrite = Rewrite::default();
        for source in sources {
            if inner.binary_search(&source).is_err() {
                let rows = self.gather(source, dim, index);
                rewrite.replace(source, rows);
            }
        }
        rewrite.apply(self, table)
    }

    /// Like [`Graph::gather_early`], for what is computed from some `noise` that nothing else
    /// reads. The result has the same distribution, from noise at the positions of `index` alone.
    pub fn gather_with_fresh_noise(
        &mut self,
        table: NodeId,
        dim: DimId,
        index: NodeId,
        noise: &[NodeId],
    ) -> NodeId {
        if noise.is_empty() {
            return self.gather(table, dim, index);
        }
        let cone = self.cone(&[table]);
        let is_noisy = self.downstream(&cone, |node| noise.contains(&node));
        let shown = self[index].dims.clone();
        let commutes = |node: NodeId| {
            let mixed = self.mixed_dims(node, 0);
            self[node].dims.has(dim)
                && self.direction(node).is_none()
                && !mixed.has(dim)
                && !mixed.meets(&shown)
        };
        let mut inner = cone;
        inner.retain(|node| is_noisy[node]);
        if inner.is_empty() || !inner.iter().all(|&node| commutes(node)) {
            return self.gather(table, dim, index);
        }
        let mut rewrite = Rewrite::default();
        for node in inner {
            if let Op::Random(kind, stream) = self[node].op {
                let dims = self[node].dims.without(&[dim]).union(&shown);
                rewrite.replace(node, self.random(kind, stream, dims));
            }
            for arg in self[node].args.clone().into_iter().filter(|arg| !is_noisy[arg]) {
                rewrite.replace(arg, self.gather(arg, dim, index));
            }
        }
        rewrite.apply(self, table)
    }

    /// Whether a lookup of `node` at `index` along `dim` can be made in its arguments instead.
    fn commutes_with_lookup(&self, node: NodeId, dim: DimId, index: NodeId) -> bool {
        let is_row_by_row = match &self[node].op {
            Op::Unary(_)
            | Op::Compound(_)
            | Op::Binary(_)
            | Op::Select
            | Op::ToFloat
            | Op::Reduce(..)
            | Op::Contract(..) => true,
            Op::Shift { to, .. } => *to != dim,
            Op::Matrix(_, square) => !square.sides().meets(&self[index].dims.union(&[dim])),
            Op::External(external, _) => {
                !external.whole_dims().meets(&self[index].dims.union(&[dim]))
            }
            Op::Gather(along) => !along.contains(&dim),
            _ => false,
        };
        is_row_by_row && self[node].dims.has(dim) && !self.loop_dims(node).meets(&self[index].dims)
    }

    /// `table` at `index` along `dim`. Other dimensions broadcast by name.
    pub fn gather(&mut self, table: NodeId, dim: DimId, index: NodeId) -> NodeId {
        self.gather_many(table, &[dim], &[index])
    }

    /// The same along one or two dimensions at once, with an index for each.
    pub fn gather_many(&mut self, table: NodeId, along: &[DimId], indices: &[NodeId]) -> NodeId {
        // A lookup does nothing along a dimension that the table lacks, or at its own positions.
        let matters = |&(dim, index): &(DimId, NodeId)| {
            self[table].dims.has(dim) && self[index].op != Op::Iota(dim)
        };
        let pairs = along.iter().copied().zip(indices.iter().copied());
        let (along, indices): (ArrayVec<DimId, MOST_INDICES>, SmallVec<[NodeId; 2]>) =
            pairs.filter(matters).unzip();
        let inner = self[table].clone();
        let dims = inner.dims.without(&along).union(&self.dims_of(&indices));
        match (&along[..], &indices[..], &inner.op) {
            ([], ..) => return table,
            (_, &[index], Op::Iota(_)) => return index,
            (&[from], &[index], _) => {
                if let Op::Iota(to) = self[index].op
                    && !inner.dims.has(to)
                    && self.same_size(from, to)
                {
                    return match inner.op {
                        Op::Rename { from: first, to: middle } if middle == from => {
                            self.rename(inner.args[0], first, to)
                        }
                        _ => self.intern(Op::Rename { from, to }, &[table], dims, inner.ty),
                    };
                }
            }
            _ => {}
        }
        // Two lookups in a row become one, so that the rows in between are never built.
        if let Op::Gather(first) = &inner.op
            && first.len() + along.len() <= MOST_INDICES
            && !self.dims_of(&inner.args[1..]).meets(&along)
            && !indices.iter().any(|&index| matches!(self[index].op, Op::Iota(_)))
        {
            let along = first.iter().chain(&along).copied().collect();
            let args = [&inner.args[..], &indices[..]].concat();
            return self.intern(Op::Gather(along), &args, dims, inner.ty);
        }
        self.intern(Op::Gather(along), &[&[table], &indices[..]].concat(), dims, inner.ty)
    }

    /// Adds the elements of `value` along `over` into the positions of `into` that `indices` give.
    pub fn scatter(
        &mut self,
        value: NodeId,
        into: &[DimId],
        indices: &[NodeId],
        over: &Dims,
    ) -> NodeId {
        assert!(into.len() == indices.len() && into.len() <= MOST_INDICES);
        let indexed = over.intersection(&self.dims_of(indices));
        let value = self.sum(value, &over.without(&indexed));
        // With nothing to add up, each cell holds the value or 0: a select, which vectorises well.
        if let (&[dim], &[index]) = (into, indices)
            && indexed.is_empty()
            && self.fixed_size(dim).is_some_and(|size| size <= FEW_CELLS)
        {
            let position = self.iota(dim);
            let position = self.to_float(position);
            let index = self.to_float(index);
            let is_target = self.binary(Binary::Equal, position, index);
            return self.select_or(is_target, value, 0.0);
        }
        let args = [&[value], indices].concat();
        let dims = self.dims_of(&args).without(&indexed).union(into);
        let into = into.iter().copied().collect();
        self.intern(Op::Scatter { into, over: indexed }, &args, dims, Ty::Float)
    }

    /// Turns `op(table[index], ..)` into `op(table, ..)[index]` where that is less work: the log
    /// of a looked-up row of probabilities becomes a lookup in one table of logs.
    pub(crate) fn apply_to_tables(&mut self, op: &Op, args: &[NodeId]) -> Option<NodeId> {
        let lookup = *args.iter().find(|&&arg| matches!(self[arg].op, Op::Gather(_)))?;
        let lookup = self[lookup].clone();
        let Op::Gather(along) = &lookup.op else { return None };
        let indices = &lookup.args[1..];
        let indexed = self.dims_of(indices);
        let table_of = |&arg: &NodeId| {
            let node = &self[arg];
            if node.op == lookup.op && node.args[1..] == *indices {
                Some(node.args[0])
            } else {
                (!node.dims.meets(along) && !node.dims.meets(&indexed)).then_some(arg)
            }
        };
        let tables: SmallVec<[NodeId; 3]> = args.iter().map(table_of).collect::<Option<_>>()?;
        if matches!(op, Op::Reduce(_, over) if over.meets(&indexed)) {
            return None;
        }
        // An index that is a placeholder may yet be enumerated, which turns the lookup into a
        // renaming: cheaper than either form.
        if indices.iter().any(|&index| matches!(self[index].op, Op::Placeholder(_))) {
            return None;
        }
        let on_tables = self.typical_count(&self.dims_of(&tables));
        let on_rows = self.typical_count(&self.dims_of(args));
        if 2.0 * on_tables <= on_rows {
            let table = self.apply(op, &tables);
            return Some(self.gather_many(table, along, indices));
        }
        None
    }
}
