//! Lookups along several dimensions at once, whose positions may lie outside, and their transposes.

use sumout_ir::{DimId, Dims, NodeId};

use crate::tracer::{Attempt, Entry, make};
use crate::{Dim, Value};

/// The positions that are read along one dimension.
#[derive(Clone, Copy)]
pub(super) struct Lookup {
    along: Dim,
    index: Value,
    is_inside: Value,
}

impl Lookup {
    /// At `positions` that `along` has.
    pub fn inside(along: Dim, positions: Value) -> Self {
        Self { along, index: positions.clamped_to(along), is_inside: true.into() }
    }

    /// At any `positions`. They are not compared with the size, which a forecast would hold at the
    /// fitted one.
    pub fn anywhere(along: Dim, positions: Value) -> Self {
        let clamped: Self = Self::inside(along, positions);
        Self { is_inside: clamped.index.eq(positions), ..clamped }
    }
}

fn is_inside(lookups: &[Lookup]) -> Value {
    lookups.iter().fold(Value::from(true), |all, lookup| all & lookup.is_inside)
}

/// `table` at `lookups`, and `filler` where any of them is outside.
pub(super) fn gather(table: Value, lookups: &[Lookup], filler: f64) -> Value {
    let numbers: Value = make(|tracer| tracer.number(table));
    let found: Value = lookups.iter().fold(numbers, |x, own| x.look_up(own.along, own.index));
    is_inside(lookups).select(found, filler)
}

/// The sum of the `values` that [`gather`] would read from each cell.
pub(super) fn scatter(values: Value, lookups: &[Lookup]) -> Value {
    // One operation takes at most two indices.
    lookups.chunks(2).fold(is_inside(lookups).select(values, 0.0), add_up)
}

fn add_up(values: Value, lookups: &[Lookup]) -> Value {
    make(|tracer| {
        let values: Entry = tracer.number(values)?;
        let into: Vec<DimId> =
            lookups.iter().map(|lookup| tracer.dim(lookup.along)).collect::<Attempt<_>>()?;
        let indices: Vec<Entry> =
            lookups.iter().map(|lookup| tracer.entry(lookup.index)).collect::<Attempt<_>>()?;
        let over: Dims = indices.iter().flat_map(|index| index.dims.to_vec()).collect();
        let nodes: Vec<NodeId> = indices.iter().map(|index| index.node).collect();
        let sums: NodeId = tracer.record.graph.scatter(values.node, &into, &nodes, &over);
        Ok(Entry::new(sums, values.dims.without(&over).union(&into)))
    })
}
