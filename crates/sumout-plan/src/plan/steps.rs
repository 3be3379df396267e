//! The parts of a plan: loops, regions and buffers.

use std::num::NonZeroUsize;
use std::sync::Arc;

use smallvec::SmallVec;
use sumout_ir::external::Call;
use sumout_ir::{DimId, InputId, NodeId};

use super::instructions::Instructions;
use super::shapes::{Layout, Split};
use crate::pack::Span;

/// One entry of a schedule.
#[derive(Clone, Debug)]
pub enum Step {
    /// Fused instructions.
    Region(Region),
    /// Steps repeated for each piece of a dimension.
    Loop(Loop),
}

impl Step {
    /// The regions in `steps`, those in their loops included.
    pub fn region_count(steps: &[Self]) -> usize {
        let count = |step: &Self| match step {
            Self::Region(_) => 1,
            Self::Loop(header) => Self::region_count(&header.body),
        };
        steps.iter().map(count).sum()
    }
}

/// Repeats its body with `dim` narrowed to one piece after another.
#[derive(Clone, Debug)]
pub struct Loop {
    /// What windows call it.
    pub id: usize,
    /// The dimension.
    pub dim: DimId,
    /// The length of each piece but the last.
    pub piece: usize,
    /// Whether the last piece comes first.
    pub backwards: bool,
    /// Set if it is a scan of several regions in which no position of this dimension needs another.
    /// A thread may then take a multiple of the piece through every step, without waiting.
    pub shared: Option<Split>,
    /// What it repeats.
    pub body: Vec<Step>,
}

impl Loop {
    /// The number and length of each piece of `size` positions, in running order.
    pub fn pieces(&self, size: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let piece = self.piece;
        let backwards = self.backwards;
        let count = size.div_ceil(self.piece);
        (0..count)
            .map(move |turn| if backwards { count - 1 - turn } else { turn })
            .map(move |number| (number, piece.min(size - number * piece)))
    }
}

/// One pass, tile by tile, over one dimension; the others loop inside each instruction.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// The tiled dimension; none for scalars, and for an executor that does not tile.
    pub dim: Option<DimId>,
    /// Positions in a tile.
    pub tile: usize,
    /// Positions in a chunk, the unit of work of a thread; with slabs, positions of their
    /// dimension. It depends on the sizes alone, and each chunk has its own partial results, so the
    /// thread count cannot change a sum.
    pub chunk: usize,
    /// If no result depends on the chunks, more threads than chunks may take shorter ones, down to
    /// this.
    pub finest: Option<NonZeroUsize>,
    /// A second dimension that is taken a piece at a time. A result that has it is complete after
    /// each piece.
    pub slab: Option<Split>,
    /// Set if it is the whole body of a recurrence in which no position needs another: a persistent
    /// loop, which a thread takes to its end without waiting. Chunks then change no result, and
    /// this is the shortest that repays a thread.
    pub persistent: Option<usize>,
    /// For a matrix product whose second factor the loop around it leaves alone: where that stays
    /// packed, and how many elements there is room for.
    pub packed: Option<(usize, usize)>,
    /// Set if it is one call of an external function, which computes all its instructions. The
    /// first of those has the arguments of all.
    pub call: Option<Arc<Call>>,
    /// The tables that are copied before it runs.
    pub tables: Box<[TurnedTable]>,
    /// The f64 partial results of one chunk.
    pub partials_len: usize,
    /// Those that all chunks share, and that come before their own; see [`Plan::adds_runs`].
    ///
    /// [`Plan::adds_runs`]: super::Plan::adds_runs
    pub run_partials_len: usize,
    /// What runs on each tile.
    pub instructions: Instructions,
    /// The buffers whose last use this is.
    pub releases: Vec<usize>,
}

impl Region {
    /// Whether its tiles or its slabs take `dim` a part at a time.
    pub fn divides(&self, dim: DimId) -> bool {
        self.dim == Some(dim) || self.slab.is_some_and(|slab| slab.dim == dim)
    }

    /// The partial results of so many `chunks` together.
    pub fn partials_of(&self, chunks: usize) -> usize {
        self.partials_len.saturating_mul(chunks).saturating_add(self.run_partials_len)
    }
}

/// A copy of a gather's table, with the cells of each vector that it looks up side by side.
#[derive(Clone, Copy, Debug)]
pub struct TurnedTable {
    /// The position of the gather in its region.
    pub instruction: usize,
    /// The dimension that its indices point into.
    pub looked_up: DimId,
    /// The table's other dimension.
    pub cells: DimId,
    /// Where the copy starts, in the memory that regions take turns with for these.
    pub start: usize,
}

/// A value that outlives a region.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The node that it holds or serves.
    pub node: NodeId,
    /// How its elements lie.
    pub layout: Layout,
    /// The room along each axis of the layout.
    pub extents: SmallVec<[usize; 2]>,
    /// The first and last region that need it, counted through the whole schedule. An output lives
    /// one past the last region.
    pub life: Span,
    /// Its start in the arena.
    pub offset: usize,
    /// Whether the forward pass writes it and the adjoint pass reads it.
    pub saved: bool,
}

/// Rows that an executor may keep sorted by group. The plan's results do not depend on their order,
/// and it uses the index only to look up and to scatter, one cell or vector for each row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grouping {
    /// The dimension of the rows.
    pub rows: DimId,
    /// The dimension that the index points into.
    pub groups: DimId,
    /// The input that has each row's group.
    pub index: InputId,
    /// The other inputs that the plan reads along the rows, which is their innermost dimension.
    pub columns: Vec<InputId>,
}
