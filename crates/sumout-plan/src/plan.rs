//! The finished schedule, as executors see it.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use sumout_ir::{Binary, DimId, Dims, Graph, InputId, NodeId, Ty};

use crate::{Layout, Shapes, Split, Target};

/// A schedule with a place for every value.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The graph that instructions refer to.
    pub graph: Arc<Graph>,
    /// The executor that it was made for.
    pub target: Target,
    /// The capacities that it has room for.
    pub shapes: Shapes,
    /// The dimensions that it takes in pieces to save memory.
    pub splits: Vec<Split>,
    /// Phase 0 depends on the data alone; the others are the planner's, and run in order.
    pub phases: Vec<Vec<Step>>,
    /// Where the roots of the planner's phases end up, one phase after another.
    pub outputs: Vec<View>,
    /// The roots as they were given, for an executor that ignores the schedule.
    pub roots: Vec<Vec<NodeId>>,
    /// What outlives a region.
    pub buffers: Vec<Buffer>,
    /// The elements of the arena that holds the buffers.
    pub arena_len: usize,
    /// The elements of tile scratch that each thread needs.
    pub scratch_len: usize,
    /// The f64 partial results that the largest region needs.
    pub partials_len: usize,
    /// The elements that hold packed factors of matrix products.
    pub packed_len: usize,
    /// How many threads can find work.
    pub threads: usize,
    /// How many loops there are.
    pub loop_count: usize,
}

/// One entry of a schedule.
#[derive(Clone, Debug)]
pub enum Step {
    /// Fused instructions.
    Region(Region),
    /// Steps repeated for each piece of a dimension.
    Loop(Loop),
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
    /// Positions in a chunk, the unit of work of a thread; with slabs, positions of their dimension. It
    /// depends on the sizes alone, and each chunk has its own partial results, so the thread count cannot
    /// change a sum.
    pub chunk: usize,
    /// A second dimension that is taken a piece at a time. A result that has it is complete after each piece.
    pub slab: Option<Split>,
    /// Set if it is the whole body of a recurrence in which no position needs another, so that a chunk can take all
    /// its steps without waiting. Chunks then change no result, and this is the shortest that repays a thread.
    pub persistent: Option<usize>,
    /// For a matrix product whose second factor the loop around it leaves alone: where that stays packed, and
    /// how many elements there is room for.
    pub packed: Option<(usize, usize)>,
    /// The f64 partial results of one chunk.
    pub partials_len: usize,
    /// What runs on each tile.
    pub instructions: Vec<Instruction>,
    /// The buffers whose last use this is.
    pub releases: Vec<usize>,
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// The operation of its node.
    Compute,
    /// The operation of its node, whose first argument is computed on the way by this node.
    Fused(NodeId),
    /// The contraction of its node, as matrix products on whole buffers. It has a region to itself, and
    /// its second argument has the result's innermost dimension.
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
    pub windows: SmallVec<[Window; 1]>,
}

/// How a loop moves a view.
#[derive(Clone, Copy, Debug)]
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

/// A value that outlives a region.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The node that it holds or serves.
    pub node: NodeId,
    /// How its elements lie.
    pub layout: Layout,
    /// The room along each axis of the layout.
    pub extents: SmallVec<[usize; 4]>,
    /// The first and last region that need it, counted through the whole schedule.
    pub life: (usize, usize),
    /// Its start in the arena.
    pub offset: usize,
    /// Whether the forward pass writes it and the adjoint pass reads it.
    pub saved: bool,
}

impl Plan {
    /// The bytes of the arena, the scratch, the partial results and the packed factors.
    pub fn work_bytes(&self) -> usize {
        let elements = self.arena_len.saturating_add(self.scratch_len.saturating_mul(self.threads));
        let partials = self.partials_len.saturating_mul(size_of::<f64>());
        self.target.bytes(elements.saturating_add(self.packed_len)).saturating_add(partials)
    }

    /// Every region, in the order of the schedule.
    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        let mut pending: Vec<&Step> = self.phases.iter().flatten().rev().collect();
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Step::Region(region) => return Some(region),
                    Step::Loop(header) => pending.extend(header.body.iter().rev()),
                }
            }
        })
    }

    /// The most elements that are live at once, when each buffer takes `len(buffer)`.
    pub fn largest_live_set(&self, len: impl Fn(&Buffer) -> usize) -> usize {
        crate::pack::largest_live_set(self.buffers.iter().map(|buffer| (buffer.life, len(buffer))))
    }

    /// What an instruction does, in a word.
    pub fn name_of(&self, Instruction { node, work, .. }: &Instruction) -> String {
        match work {
            Work::Compute => self.graph.describe(*node),
            Work::Product => self.graph.describe(*node).replacen("Sum", "Matrix", 1),
            Work::Fused(inner) => self.graph.describe(*inner) + &self.graph.describe(*node),
            Work::Copy | Work::Accumulate(_) => format!("{work:?}"),
        }
    }

    fn print(&self, f: &mut fmt::Formatter<'_>, steps: &[Step], indent: usize) -> fmt::Result {
        for step in steps {
            match step {
                Step::Loop(Loop { dim, piece, backwards, body, .. }) => {
                    let direction = if *backwards { ", backwards" } else { "" };
                    writeln!(
                        f,
                        "{:indent$}loop {} by {piece}{direction}",
                        "",
                        self.graph.dim_name(*dim)
                    )?;
                    self.print(f, body, indent + 2)?;
                }
                Step::Region(region) => {
                    write!(
                        f,
                        "{:indent$}region [{}]{}:",
                        "",
                        self.graph.dim_names(region.dim.as_slice()),
                        region
                            .slab
                            .map(|slab| format!(
                                " by {} {}",
                                slab.piece,
                                self.graph.dim_name(slab.dim)
                            ))
                            .unwrap_or_default()
                    )?;
                    for instruction in &region.instructions {
                        let mark =
                            if matches!(instruction.out.place, Place::Tile(_)) { "" } else { "!" };
                        write!(f, " {}{mark}", self.name_of(instruction))?;
                    }
                    writeln!(f)?;
                }
            }
        }
        Ok(())
    }
}

/// One line for each region; `!` marks a value that outlives it.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.phases.iter().try_for_each(|steps| self.print(f, steps, 0))
    }
}
