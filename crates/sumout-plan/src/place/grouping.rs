//! Finds rows that are worth sorting by their group. Lookups into a table that no cache holds then
//! read it in order, and their transpose is a sum over each run of rows.
//!
//! ```text
//! m = Gather(b, group); g = Scatter(y - m, group)   =>   the same, on rows sorted by `group`
//! ```
//!
//! The executor sorts the inputs where they lie, so nothing may depend on the order of the rows.

use std::collections::BTreeMap;

use sumout_ir::{DimId, Graph, InputId, NodeId, Op, Role, Ty};

use crate::plan::{Grouping, Shapes};

/// With fewer rows to a group, the ends of the runs cost more than sorting saves.
const ROWS_PER_GROUP: usize = 4;

/// The lookups by one index.
#[derive(Default)]
struct Lookups {
    /// The cells of the largest table.
    cells: usize,
    groups: Option<DimId>,
    /// Whether it is used in any other way.
    has_other_use: bool,
}

/// The grouping for the largest table of at least `least_cells` that `roots` look up, if any.
/// `kept` are the values that last from the data phase.
pub(crate) fn find(
    graph: &Graph,
    shapes: &Shapes,
    roots: &[NodeId],
    kept: &[NodeId],
    least_cells: usize,
) -> Option<Grouping> {
    let is_index = |input: InputId| graph[graph.input(input).node].ty == Ty::Index;
    if !graph.input_ids().any(is_index) {
        return None;
    }
    let cone: Vec<NodeId> = graph.cone(roots);
    let mut lookups: Vec<(InputId, Lookups)> = lookups(graph, shapes, &cone).into_iter().collect();
    lookups.retain(|(_, own)| !own.has_other_use && own.cells >= least_cells);
    lookups.sort_by_key(|(_, own)| std::cmp::Reverse(own.cells));
    lookups.into_iter().find_map(|(index, own)| {
        let groups: DimId = own.groups?;
        let rows: DimId = graph.input(index).order[0];
        let len: usize = shapes.capacity[rows];
        // Sorting marks a position by its highest bit.
        let pays: bool =
            len / ROWS_PER_GROUP >= shapes.capacity[groups] && i32::try_from(len).is_ok();
        let is_seen: bool = roots.iter().chain(kept).any(|&root| graph[root].dims.has(rows));
        if !pays || is_seen || cone.iter().any(|&node| needs_order(graph, shapes, node, rows)) {
            return None;
        }
        let column = |&node: &NodeId| match graph[node].op {
            Op::Input(input) if input != index && graph[node].dims.has(rows) => Some(input),
            _ => None,
        };
        Some(Grouping { rows, groups, index, columns: cone.iter().filter_map(column).collect() })
    })
}

/// How `cone` uses each input of one dimension.
fn lookups(graph: &Graph, shapes: &Shapes, cone: &[NodeId]) -> BTreeMap<InputId, Lookups> {
    let mut found: BTreeMap<InputId, Lookups> = BTreeMap::new();
    for &node in cone {
        for (slot, &arg) in graph[node].args.iter().enumerate() {
            let (Op::Input(input), &[rows]) = (&graph[arg].op, &graph[arg].dims[..]) else {
                continue;
            };
            let lookups: &mut Lookups = found.entry(*input).or_default();
            let Some((table, groups)) = table_of(graph, node).filter(|_| slot == 1) else {
                lookups.has_other_use = true;
                continue;
            };
            let runs_along_rows: bool = shapes.innermost(&graph.loop_dims(node)) == Some(rows);
            lookups.has_other_use |= !runs_along_rows
                || graph[table].dims.has(rows)
                || *lookups.groups.get_or_insert(groups) != groups;
            lookups.cells = lookups.cells.max(shapes.capacity.count(&graph[table].dims));
        }
    }
    found
}

/// The table that `node` reads or adds to by one index, and the dimension that that points into.
fn table_of(graph: &Graph, node: NodeId) -> Option<(NodeId, DimId)> {
    match &graph[node].op {
        Op::Gather(along) if along.len() == 1 => Some((graph[node].args[0], along[0])),
        Op::Scatter { into, .. } if into.len() == 1 => Some((node, into[0])),
        _ => None,
    }
}

/// Whether `node` gives the positions of `rows` a meaning, or is an input that cannot be sorted.
fn needs_order(graph: &Graph, shapes: &Shapes, node: NodeId, rows: DimId) -> bool {
    let has_rows: bool = graph[node].dims.has(rows);
    match &graph[node].op {
        Op::Iota(_) | Op::Random(..) | Op::Carry(..) | Op::Affine(..) | Op::Store(_) => has_rows,
        Op::Gather(dims) | Op::Scatter { into: dims, .. } => dims.contains(&rows),
        Op::Rename { from, to } | Op::Shift { from, to } => [*from, *to].contains(&rows),
        Op::Input(input) => {
            let is_column: bool = graph.input(*input).role == Role::Data
                && shapes.innermost(&graph[node].dims) == Some(rows);
            has_rows && !is_column
        }
        Op::Matrix(_, square) => square.sides().has(rows),
        // A failure is reported with its row.
        Op::External(external, _) => external.own_dims().union(&graph.loop_dims(node)).has(rows),
        Op::AddInto(_) => true,
        _ => false,
    }
}
