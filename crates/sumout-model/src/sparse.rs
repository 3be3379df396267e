//! Sparse matrices. One is a list of its entries, and a product is a lookup and a scatter along
//! that list. So every analysis and executor serves it as they do data in long form.
//!
//! ```text
//! x.dot(w, columns)             scatter of (value × w at column) by row
//! x.at(batch).dot(w, columns)   the same, on the entries that the fit picks for the batch
//! ```

use sumout_ir::{DimId, Dims, Graph, NodeId, Op, Rewrite, Role, Ty};

use crate::compressed::{COLUMNS, ROWS, VALUES, ZEROS};
use crate::handles::Handle;
use crate::prefix::qualified;
use crate::recorded::{SparseBatch, SparseInput, Subsample};
use crate::tracer::{Attempt, Entry, Listed, Tracer, attempt, make};
use crate::wording::quoted_dims;
use crate::{Dim, ErrorKind, IntoDims, Plate, Sparse, Trace, Value, new_error};

impl Trace {
    /// A matrix that the data give as a [`Column::sparse`](crate::Column::sparse). It takes time
    /// and memory in proportion to its entries and its rows. Its data size `rows`, but not
    /// `columns`, unless those are labels.
    #[track_caller]
    pub fn sparse(&self, name: &str, rows: impl Into<Dim>, columns: impl Into<Dim>) -> Sparse {
        let name: &str = &qualified(name);
        let sides: [Dim; 2] = [rows.into(), columns.into()];
        let matrix = attempt(|tracer| {
            let listed: Listed = tracer.declare_sparse(name, &sides)?;
            Ok(tracer.add_sparse(listed))
        });
        matrix.unwrap_or(Sparse(Handle::default()))
    }
}

impl Sparse {
    /// The rows of a [minibatch](Plate::subsample).
    #[track_caller]
    pub fn at(self, batch: Plate) -> Sparse {
        let picked = attempt(|tracer| {
            let all: Listed = tracer.listed(self)?;
            let batch: DimId = tracer.dim(batch.dim())?;
            if batch == all.sides[0] {
                return Ok(self);
            }
            if tracer.record.subsamples.get(&batch).is_none_or(|own| own.full != all.sides[0]) {
                let message: String = format!(
                    "this is no minibatch of the matrix's rows, {}; take the product first, and \
                     look that up",
                    quoted_dims(&tracer.record.graph, &all.sides[..1])
                );
                return new_error(ErrorKind::DimensionMismatch, message).fail();
            }
            let listed: Listed = tracer.entries_of_batch(all, batch)?;
            Ok(tracer.add_sparse(listed))
        });
        picked.unwrap_or(Sparse(Handle::default()))
    }

    /// The sum of its product with `other` over `dims`: its columns, its rows, or both.
    #[track_caller]
    pub fn dot(self, other: Value, dims: impl IntoDims) -> Value {
        make(|tracer| {
            let matrix: Listed = tracer.listed(self)?;
            let other: Entry = tracer.number(other)?;
            let over: Dims = tracer.dims_in(&other, &dims.into_dims())?;
            if over.is_empty() || !over.within(&matrix.sides) {
                let message: String = format!(
                    "a sparse matrix is summed over one or both of its own dimensions, {}; take \
                     any other sum of the result",
                    quoted_dims(&tracer.record.graph, &matrix.sides)
                );
                return new_error(ErrorKind::DimensionMismatch, message).fail();
            }
            let graph: &mut Graph = &mut tracer.record.graph;
            let total: NodeId = matrix.times(graph, other.node, &over);
            // Through these, a prediction sees which rows the data lack and which it sums up.
            let zeros: NodeId = graph.sum(matrix.zeros, &over.intersection(&matrix.sides[..1]));
            let node: NodeId = graph.add(total, zeros);
            if !over.has(matrix.sides[0]) {
                tracer.sparse.products.insert(total, (matrix, other.node));
            }
            Ok(Entry::new(node, other.dims.union(&matrix.sides).without(&over)))
        })
    }
}

impl Listed {
    fn times(self, graph: &mut Graph, other: NodeId, over: &Dims) -> NodeId {
        let Self { entries, sides, indices, values, .. } = self;
        let factors: NodeId = graph.gather_many(other, &sides, &indices);
        let terms: NodeId = graph.mul(values, factors);
        match sides.iter().position(|&side| !over.has(side)) {
            Some(kept) => {
                graph.scatter(terms, &[sides[kept]], &[indices[kept]], &Dims::one(entries))
            }
            None => graph.sum(terms, &Dims::one(entries)),
        }
    }
}

impl Tracer {
    fn declare_sparse(&mut self, name: &str, sides: &[Dim; 2]) -> Attempt<Listed> {
        let order: Vec<DimId> = self.order(sides)?;
        let sides: [DimId; 2] = [order[0], order[1]];
        let entries: DimId = self.declare_dim(&format!("(entries of {name})"), (..).into())?;
        let mut part = |ending: &str, along: DimId, range: Option<DimId>| -> Attempt<NodeId> {
            let ty: Ty = if range.is_some() { Ty::Index } else { Ty::Float };
            let value: Value =
                self.declare_input(&format!("{name}{ending}"), &[along], ty, range)?;
            Ok(self.entry(value)?.node)
        };
        let values: NodeId = part(VALUES, entries, None)?;
        let row_of: NodeId = part(ROWS, entries, Some(sides[0]))?;
        let column_of: NodeId = part(COLUMNS, entries, Some(sides[1]))?;
        let zeros: NodeId = part(ZEROS, sides[0], None)?;

        let all: &mut Vec<SparseInput> = &mut self.record.sparse;
        let matrix: usize = all.iter().position(|own| own.entries == entries).unwrap_or(all.len());
        if matrix == all.len() {
            all.push(SparseInput { name: name.into(), rows: sides[0], entries, row_of });
        }
        Ok(Listed { matrix, entries, sides, indices: [row_of, column_of], values, zeros })
    }

    /// Those of `all` the entries that are in the rows of `batch`.
    fn entries_of_batch(&mut self, all: Listed, batch: DimId) -> Attempt<Listed> {
        let SparseBatch { entries, picks, places, .. } = self.sparse_batch(all.matrix, batch)?;
        let Subsample { full, indices, .. } = self.record.subsamples[&batch];
        let graph: &mut Graph = &mut self.record.graph;
        Ok(Listed {
            matrix: all.matrix,
            entries,
            sides: [batch, all.sides[1]],
            indices: [places, graph.gather(all.indices[1], all.entries, picks)],
            values: graph.gather(all.values, all.entries, picks),
            zeros: graph.gather(all.zeros, full, indices),
        })
    }

    fn sparse_batch(&mut self, matrix: usize, batch: DimId) -> Attempt<SparseBatch> {
        let mut known = self.record.sparse_batches.iter();
        if let Some(&own) = known.find(|own| own.matrix == matrix && own.batch == batch) {
            return Ok(own);
        }
        let SparseInput { name, rows, entries: all, .. } = self.record.sparse[matrix].clone();
        let dim_name: String =
            format!("(entries of {name} in {})", self.record.graph.dim_name(batch));
        let entries: DimId = self.declare_dim(&dim_name, (..).into())?;
        let graph: &mut Graph = &mut self.record.graph;
        let share: f64 = graph.typical_count(&[batch]) / graph.typical_count(&[rows]).max(1.0);
        graph.hint(entries, (share * graph.typical_count(&[all])) as usize);
        graph.mark_stand_in(entries);
        if graph.is_local(&[rows]) {
            graph.shard(entries);
        }
        let [picks, places] =
            [(); 2].map(|()| graph.add_input(&name, &[entries], Ty::Index, Role::Data).1);
        let own = SparseBatch { matrix, batch, entries, picks, places };
        self.record.sparse_batches.push(own);
        Ok(own)
    }

    /// `table` at the rows of `batch` along `dim`, computed on those rows alone as far as it can be.
    pub(crate) fn pick_rows(&mut self, table: NodeId, dim: DimId, batch: DimId) -> Attempt<NodeId> {
        let Subsample { full, indices, .. } = self.record.subsamples[&batch];
        let picked: NodeId = self.record.graph.gather_early(table, dim, indices);
        if self.sparse.products.is_empty() || dim != full {
            return Ok(picked);
        }
        let mut rewrite = Rewrite::default();
        for node in self.record.graph.cone(&[picked]) {
            let lookup = self.record.graph[node].clone();
            let is_by_rows: bool = matches!(&lookup.op, Op::Gather(along) if along[..] == [full]);
            if is_by_rows
                && lookup.args[1] == indices
                && let Some(&(all, other)) = self.sparse.products.get(&lookup.args[0])
                && all.sides[0] == full
            {
                let listed: Listed = self.entries_of_batch(all, batch)?;
                let other: NodeId = self.pick_rows(other, full, batch)?;
                let over: Dims = Dims::one(all.sides[1]);
                rewrite.replace(node, listed.times(&mut self.record.graph, other, &over));
            }
        }
        Ok(rewrite.apply(&mut self.record.graph, picked))
    }
}
