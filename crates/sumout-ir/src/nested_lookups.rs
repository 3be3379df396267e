//! Makes a lookup of a lookup read only the cells that are needed. It runs before the adjoint,
//! whose scatters then write only those cells too.
//!
//! ```text
//! before                          after
//! table[i, j][k]                  flat[i × size + j, k], where flat has one dimension for two
//! table[i][j], with j along i     table[i[j]]
//! (table[i] × w)[k]               table[i, k] × w[k]
//! Sum<rows>(table[i])             Sum(table × how often i has each position)
//! ```

use rustc_hash::FxHashMap;

use crate::lookup::MOST_INDICES;
use crate::sharing::{Shared, rebuild_above};
use crate::{Binary, DimId, Dims, Extent, Graph, NodeId, Op, Reduction};

/// How many operations deep a lookup moves into its table.
const DEEPEST_TABLE: u32 = 8;
/// A value is worth leaving unbuilt if it is this many times larger than what is read of it.
const SAVING: f64 = 2.0;
/// One index is quicker than two, which pays for a copy of a table that is this many times smaller
/// than what is read of it.
const FLAT_SAVING: f64 = 8.0;
/// The arithmetic on so many positions is exact in f32.
const LONGEST_FLAT: f64 = (1 << 20) as f64;
/// Plans keep so many counts of the data from step to step.
const MOST_COUNTS: f64 = 1024.0;

/// `roots` with their lookups merged. This may add fixed dimensions to the graph.
pub fn merge_lookups(graph: &mut Graph, roots: &[NodeId]) -> Vec<NodeId> {
    if !graph.signatures().any(|own| matches!(own.op, Op::Gather(_))) {
        return roots.to_vec();
    }
    let cone: Vec<NodeId> = graph.cone(roots);
    let mut flat_dims = FlatDims::default();
    let build = |graph: &mut Graph, shared: &Shared, op: &Op, args: &[NodeId]| match op {
        Op::Gather(along) => {
            let mut merger = Merger { graph, shared, flat_dims: &mut flat_dims };
            merger.read(args[0], &picks_of(along, &args[1..]), DEEPEST_TABLE)
        }
        Op::Reduce(Reduction::Sum, over) => sum_on_table(graph, args[0], over),
        _ => None,
    };
    rebuild_above(graph, roots, &cone, may_improve, build)
}

/// A quick test that spares most graphs the rewrite.
fn may_improve(graph: &Graph, node: NodeId) -> bool {
    let args: &[NodeId] = &graph[node].args;
    match &graph[node].op {
        Op::Gather(along) if along.len() > 1 => args[1..].iter().any(|&arg| is_open(graph, arg)),
        Op::Gather(along) => {
            let picks: Vec<Pick> = picks_of(along, &args[1..]);
            !graph[args[0]].args.is_empty() && waste(graph, args[0], &picks) >= SAVING
        }
        Op::Reduce(Reduction::Sum, _) => matches!(graph[args[0]].op, Op::Gather(_)),
        _ => false,
    }
}

/// One dimension of a table, with the positions that are read along it.
#[derive(Clone, Copy)]
struct Pick {
    dim: DimId,
    index: NodeId,
}

fn picks_of(along: &[DimId], indices: &[NodeId]) -> Vec<Pick> {
    along.iter().zip(indices).map(|(&dim, &index)| Pick { dim, index }).collect()
}

/// Whether `index` is more than one position, and not simply all of them in order.
fn is_open(graph: &Graph, index: NodeId) -> bool {
    !graph[index].dims.is_empty() && !matches!(graph[index].op, Op::Iota(_))
}

/// Those of `picks` that make a difference to `table`.
fn that_matter(graph: &Graph, table: NodeId, picks: &[Pick]) -> Vec<Pick> {
    let matters =
        |pick: &Pick| graph[table].dims.has(pick.dim) && graph[pick.index].op != Op::Iota(pick.dim);
    picks.iter().copied().filter(matters).collect()
}

/// How many cells `table` has for each that `picks` read.
fn waste(graph: &Graph, table: NodeId, picks: &[Pick]) -> f64 {
    let picks: Vec<Pick> = that_matter(graph, table, picks);
    let along: Vec<DimId> = picks.iter().map(|pick| pick.dim).collect();
    let indices: Vec<NodeId> = picks.iter().map(|pick| pick.index).collect();
    let read: Dims = graph[table].dims.without(&along).union(&graph.dims_of(&indices));
    graph.typical_count(&graph[table].dims) / graph.typical_count(&read)
}

/// The dimension that stands for each pair of dimensions.
type FlatDims = FxHashMap<[DimId; 2], DimId>;

/// The arguments in which a lookup would end, if it moved into its table.
#[derive(Default)]
struct Ends {
    /// The lookups that it would merge with.
    merged: f64,
    others: f64,
}

struct Merger<'a> {
    graph: &'a mut Graph,
    shared: &'a Shared,
    flat_dims: &'a mut FlatDims,
}

impl Merger<'_> {
    /// `table` at `picks`, unless those are too many for one gather.
    fn read(&mut self, table: NodeId, picks: &[Pick], depth: u32) -> Option<NodeId> {
        let picks: Vec<Pick> = that_matter(self.graph, table, picks);
        if depth > 0 && waste(self.graph, table, &picks) >= SAVING {
            let unbuilt: Option<NodeId> = match self.graph[table].op {
                Op::Gather(_) | Op::Rename { .. } => self.through_lookup(table, &picks, depth - 1),
                _ => self.through_elementwise(table, &picks, depth - 1),
            };
            if unbuilt.is_some() {
                return unbuilt;
            }
        }
        self.gather(table, picks)
    }

    /// Reads the table that `lookup` reads, at its indices at `picks`.
    fn through_lookup(&mut self, lookup: NodeId, picks: &[Pick], depth: u32) -> Option<NodeId> {
        let inner = self.graph[lookup].clone();
        let mut all: Vec<Pick> = match &inner.op {
            Op::Gather(along) => picks_of(along, &inner.args[1..]),
            &Op::Rename { from, to } => vec![Pick { dim: from, index: self.graph.iota(to) }],
            _ => return None,
        };
        for own in &mut all {
            own.index = self.read(own.index, picks, depth)?;
        }
        let taken: Dims = all.iter().map(|own| own.dim).collect();
        all.extend(picks.iter().filter(|pick| !taken.has(pick.dim)));
        self.read(inner.args[0], &all, depth)
    }

    /// Applies the operation of `table` to its arguments at `picks`, if that means fewer cells are
    /// looked up in all.
    fn through_elementwise(&mut self, table: NodeId, picks: &[Pick], depth: u32) -> Option<NodeId> {
        let Ends { merged, others } = self.ends(table, picks, depth);
        if merged == 0.0 || merged + others > merged * waste(self.graph, table, picks) {
            return None;
        }
        let own = self.graph[table].clone();
        let read = |&arg: &NodeId| self.read(arg, picks, depth);
        let args: Vec<NodeId> = own.args.iter().map(read).collect::<Option<_>>()?;
        Some(self.graph.apply(&own.op, &args))
    }

    fn ends(&self, node: NodeId, picks: &[Pick], depth: u32) -> Ends {
        let graph: &Graph = self.graph;
        let plain = Ends { merged: 0.0, others: 1.0 };
        if that_matter(graph, node, picks).is_empty() {
            return Ends::default();
        }
        if self.shared.has(node) || waste(graph, node, picks) < SAVING {
            return plain;
        }
        match graph[node].op {
            Op::Gather(_) => Ends { merged: 1.0, others: 0.0 },
            Op::Unary(_) | Op::Compound(_) | Op::Binary(_) | Op::Select | Op::ToFloat
                if depth > 0 =>
            {
                let mut all = Ends::default();
                for &arg in &graph[node].args {
                    let own: Ends = self.ends(arg, picks, depth - 1);
                    all.merged += own.merged;
                    all.others += own.others;
                }
                if all.merged == 0.0 { plain } else { all }
            }
            _ => plain,
        }
    }

    /// One gather. What can be done to a small table beforehand spares it an index.
    fn gather(&mut self, mut table: NodeId, mut picks: Vec<Pick>) -> Option<NodeId> {
        let reads_of_a_cell: f64 = 1.0 / waste(self.graph, table, &picks);
        if reads_of_a_cell >= 1.0 && picks.iter().any(|pick| is_open(self.graph, pick.index)) {
            table = self.rename_first(table, &mut picks);
            while self.needs_flattening(&picks, reads_of_a_cell)
                && let Some(flat) = self.flatten(table, &mut picks)
            {
                table = flat;
            }
        }
        let along: Vec<DimId> = picks.iter().map(|pick| pick.dim).collect();
        let indices: Vec<NodeId> = picks.iter().map(|pick| pick.index).collect();
        (picks.len() <= MOST_INDICES).then(|| self.graph.gather_many(table, &along, &indices))
    }

    /// Takes the renamings out of `picks`, and applies them to `table`.
    fn rename_first(&mut self, mut table: NodeId, picks: &mut Vec<Pick>) -> NodeId {
        for pick in std::mem::take(picks) {
            match self.graph[pick.index].op {
                Op::Iota(to)
                    if !self.graph[table].dims.has(to) && self.graph.same_size(pick.dim, to) =>
                {
                    table = self.graph.rename(table, pick.dim, to);
                }
                _ => picks.push(pick),
            }
        }
        table
    }

    fn needs_flattening(&self, picks: &[Pick], reads_of_a_cell: f64) -> bool {
        let open: Vec<&Dims> = picks
            .iter()
            .filter(|pick| is_open(self.graph, pick.index))
            .map(|pick| &self.graph[pick.index].dims)
            .collect();
        // Of two indices with no dimension in common, only one changes along any row.
        let are_crossed: bool = matches!(open[..], [first, second] if !first.meets(second));
        picks.len() > MOST_INDICES
            || (open.len() > 1 && !are_crossed && reads_of_a_cell >= FLAT_SAVING)
    }

    /// `table` with one dimension in place of two of `picks`, if two have sizes that cannot change.
    fn flatten(&mut self, table: NodeId, picks: &mut Vec<Pick>) -> Option<NodeId> {
        let graph: &mut Graph = self.graph;
        let mut sized = picks.iter().filter_map(|&pick| {
            let size: NodeId = graph.size(pick.dim);
            Some((pick, graph.as_constant(size).filter(|&size| size > 0.0)?))
        });
        let (outer, height) = sized.next()?;
        let (inner, width) = sized.next()?;
        if height * width > LONGEST_FLAT {
            return None;
        }
        let pair: [DimId; 2] = [outer.dim, inner.dim];
        let flat: DimId = *self.flat_dims.entry(pair).or_insert_with(|| {
            let name = format!("({} × {})", graph.dim_name(outer.dim), graph.dim_name(inner.dim));
            graph.add_dim(&name, Extent::Fixed((height * width) as usize))
        });

        let row: NodeId = graph.to_float(outer.index);
        let column: NodeId = graph.to_float(inner.index);
        let row_start: NodeId = graph.scale(row, width);
        let cell: NodeId = graph.add(row_start, column);
        picks.retain(|pick| !pair.contains(&pick.dim));
        picks.push(Pick { dim: flat, index: graph.to_index(cell, flat) });
        let places: [NodeId; 2] = unflattened(graph, flat, pair, width);
        Some(graph.gather_many(table, &pair, &places))
    }
}

/// For each position of `flat`, its positions along the two dimensions that it stands for.
fn unflattened(graph: &mut Graph, flat: DimId, pair: [DimId; 2], width: f64) -> [NodeId; 2] {
    let cell: NodeId = graph.iota(flat);
    let cell: NodeId = graph.to_float(cell);
    // From the middle of a cell, no rounding of the division reaches another row.
    let middle: NodeId = graph.with_number(Binary::Add, cell, 0.5);
    let rows_before: NodeId = graph.with_number(Binary::Div, middle, width);
    let row: NodeId = graph.to_index(rows_before, pair[0]);
    let row_number: NodeId = graph.to_float(row);
    let row_start: NodeId = graph.scale(row_number, width);
    let column: NodeId = graph.sub(cell, row_start);
    [row, graph.to_index(column, pair[1])]
}

/// The sum of `lookup` over `over`, if some of it can be taken in a smaller table.
fn sum_on_table(graph: &mut Graph, lookup: NodeId, over: &Dims) -> Option<NodeId> {
    let own = graph[lookup].clone();
    let Op::Gather(along) = &own.op else { return None };
    let table: NodeId = own.args[0];
    let indices: &[NodeId] = &own.args[1..];
    let cells: f64 = graph.typical_count(&graph[table].dims);
    if !over.within(&own.dims) || SAVING * cells > graph.typical_count(&own.dims) {
        return None;
    }
    let indexed: Dims = graph.dims_of(indices);
    let whole: Dims = graph[table].dims.without(along);
    let on_table: Dims = over.without(&indexed);
    let totals: NodeId = graph.sum(table, &on_table);

    let can_count: bool = indexed.within(over)
        && !whole.meets(&indexed)
        && graph.typical_count(along) <= MOST_COUNTS
        && graph.fixed_by_data(indices).values().all(|&is_fixed| is_fixed);
    if can_count {
        let one: NodeId = graph.constant(1.0);
        let counts: NodeId = graph.scatter(one, along, indices, &indexed);
        let terms: NodeId = graph.mul_or_zero(totals, counts);
        return Some(graph.sum(terms, &along[..].into()));
    }
    let rows: NodeId = graph.gather_many(totals, along, indices);
    Some(graph.sum(rows, &over.without(&on_table)))
}
