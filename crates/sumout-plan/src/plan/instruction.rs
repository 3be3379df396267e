//! One instruction, and the views through which it sees its operands.

use smallvec::SmallVec;
use sumout_ir::{Binary, DimId, Dims, InputId, NodeId, Ty};

use super::shapes::Layout;

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// The operation of its node.
    Compute,
    /// The operation of its node, whose first argument is computed on the way by this node.
    Fused(NodeId),
    /// The contraction or the matrix operation of its node, as matrix products on whole buffers. It
    /// has a region to itself. A contraction's second argument has the result's innermost
    /// dimension.
    Product,
    /// Copies its argument, broadcasting it.
    Copy,
    /// Combines its argument into what the output holds.
    Accumulate(Binary),
}

/// One operation of a region.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// The node that it computes or serves.
    pub node: NodeId,
    /// What it does.
    pub work: Work,
    /// The dimensions that it loops over.
    pub loop_dims: Dims,
    /// Where it writes.
    pub out: View,
    /// Where, among a chunk's partial results, it adds up what belongs to no single tile.
    pub partial: Option<(usize, Layout)>,
    /// What it reads. A renaming sees its argument under the new name, and so is a copy.
    pub args: SmallVec<[View; 3]>,
}

/// Where a value is kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// Nowhere: it is this number.
    Const(f64),
    /// In an input.
    Input(InputId),
    /// In one of the plan's buffers.
    Buffer(usize),
    /// At this offset in the thread's scratch, one tile at a time.
    Tile(usize),
}

/// A value as one instruction sees it.
#[derive(Clone, Debug)]
pub struct View {
    /// Where it is.
    pub place: Place,
    /// How many elements of that place come before it.
    pub start: usize,
    /// The type of its elements.
    pub ty: Ty,
    /// How they lie.
    pub layout: Layout,
    /// The loops that move the view through the value, outermost first.
    pub windows: Vec<Window>,
}

impl View {
    /// All of a value, which no loop moves.
    pub(crate) fn whole(place: Place, ty: Ty, layout: Layout) -> Self {
        Self { place, start: 0, ty, layout, windows: Vec::new() }
    }
}

/// How a loop moves a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The loop.
    pub loop_id: usize,
    /// Its dimension.
    pub dim: DimId,
    /// The positions that one piece moves it by: the piece's length, or 1 among checkpoints.
    pub advance: usize,
    /// Whether the value has one position for each piece.
    pub per_piece: bool,
}
