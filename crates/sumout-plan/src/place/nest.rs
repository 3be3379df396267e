//! Numbers the regions and the loops through the whole schedule, and notes which loops are around
//! each region. Lifetimes are counted in these numbers.
//!
//! ```text
//! region             =>  region 0, in no loop
//! loop: region           region 1, in loop 0
//!       region           region 2, in loop 0
//! ```

use std::ops::Range;

use sumout_ir::{DimId, Dims};

use crate::plan::Shapes;
use crate::tasks::{Group, Item, Piece};

/// A schedule with its regions and loops numbered.
pub(crate) struct Nest<'a> {
    pub shapes: &'a Shapes,
    pub phases: &'a [Vec<Item>],
    pub regions: Vec<NestedRegion<'a>>,
    pub loops: Vec<NestedLoop>,
}

pub(crate) struct NestedRegion<'a> {
    pub group: &'a Group,
    /// The loops around it, outermost first.
    pub path: Vec<usize>,
}

pub(crate) struct NestedLoop {
    pub dim: DimId,
    pub piece: Piece,
    /// The regions inside it.
    pub regions: Range<usize>,
}

pub(crate) fn number<'a>(phases: &'a [Vec<Item>], shapes: &'a Shapes) -> Nest<'a> {
    let mut nest = Nest { shapes, phases, regions: Vec::new(), loops: Vec::new() };
    for items in phases {
        nest.add(items, &[]);
    }
    nest
}

impl<'a> Nest<'a> {
    fn add(&mut self, items: &'a [Item], path: &[usize]) {
        for item in items {
            match item {
                Item::Region(group) => {
                    self.regions.push(NestedRegion { group, path: path.to_vec() });
                }
                Item::Loop { time, piece, body } => {
                    let id = self.loops.len();
                    let first = self.regions.len();
                    let regions = first..first;
                    self.loops.push(NestedLoop { dim: time.dim, piece: *piece, regions });
                    self.add(body, &[path, &[id]].concat());
                    self.loops[id].regions.end = self.regions.len();
                }
            }
        }
    }

    /// The most positions of `dim` that are in view inside the loops of `path`.
    pub fn extent(&self, path: &[usize], dim: DimId) -> usize {
        let over_dim = path.iter().map(|&id| &self.loops[id]).filter(|around| around.dim == dim);
        over_dim.map(|around| around.piece.positions()).fold(self.shapes.capacity[dim], usize::min)
    }

    /// `dims` without those that the recurrences of `path` step through.
    pub fn unstepped(&self, path: &[usize], dims: &Dims) -> Dims {
        let loops = path.iter().map(|&id| &self.loops[id]);
        let stepped: Dims =
            loops.filter(|around| around.piece == Piece::Step).map(|around| around.dim).collect();
        dims.without(&stepped)
    }
}
