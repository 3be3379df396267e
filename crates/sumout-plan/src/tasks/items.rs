//! A schedule before its values have places.

use sumout_ir::{DimId, Time};

use super::task::TaskId;
use crate::plan::Split;

/// One entry of a schedule.
#[derive(Debug)]
pub(crate) enum Item {
    Region(Group),
    Loop { time: Time, piece: Piece, body: Vec<Item> },
}

/// The tasks of one region.
#[derive(Debug)]
pub(crate) struct Group {
    /// The dimension that is taken in tiles.
    pub dim: Option<DimId>,
    /// A second dimension that is taken a piece at a time.
    pub slab: Option<Split>,
    pub tasks: Vec<TaskId>,
}

/// What one turn of a loop takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Piece {
    /// One step of a recurrence: values inside lack the dimension.
    Step,
    /// A stretch of this length.
    Stretch(usize),
}

impl Piece {
    pub fn positions(self) -> usize {
        match self {
            Self::Step => 1,
            Self::Stretch(len) => len,
        }
    }
}
