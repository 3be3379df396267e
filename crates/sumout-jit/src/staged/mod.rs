//! Long regions. Their instructions are grouped into *stages*, each of which is one loop along the
//! tile, with its values in registers. Lookups by row and large contractions stay with the
//! interpreter's kernels, between the stages.
//!
//! ```text
//! t = x - m; u = Exp(t); v = Gather(u)   →   stage: for vector { u = exp(x - m) }
//!                                            kernel: v = Gather(u)
//! ```

mod grouping;
mod loops;
mod tiles;

use sumout_ir::DimId;
use sumout_plan::{Instruction, Region};
use sumout_ssa::Program;

use crate::code::Entry;
use crate::operation::{Operation, operations_of};
use crate::setting::Setting;
use grouping::{Group, Stage};
use loops::Stager;

/// A region of more instructions comes from a long loop in the model, and its code would be too
/// large to stay in any cache.
const MOST_INSTRUCTIONS: usize = 2000;

/// The machine instructions of one function, by estimate, after which another begins.
const LARGE_FUNCTION: usize = 2000;

/// How a long region runs.
#[derive(Clone, Debug)]
pub struct Staged {
    /// The positions in a tile. Fewer values need the scratch than in the plan, so it may be longer.
    pub tile: usize,
    /// What runs on each tile, in order.
    pub parts: Vec<Part>,
}

/// One call for each tile.
#[derive(Clone, Debug)]
pub enum Part {
    /// An instruction for the interpreter, with its position in the region. Its tiles have moved.
    Kernel(usize, Box<Instruction>),
    /// Some stages, with the position and the relative cost of each instruction in them. They add
    /// their sums along the tile to the partial results.
    Function(Entry, Vec<(usize, usize)>),
}

/// `region` in stages, whose programs `assemble` turns into code.
pub fn stage(
    setting: &Setting,
    region: &Region,
    assemble: &mut dyn FnMut(&Program) -> Option<Entry>,
) -> Option<Staged> {
    let dim: DimId = region.dim.filter(|_| region.instructions.len() <= MOST_INSTRUCTIONS)?;
    let mut operations: Vec<Operation> = operations_of(setting.plan, region)?;
    let groups: Vec<Group> = grouping::group(setting, region, dim, &operations);
    if groups.iter().all(|group| matches!(group, Group::Kernel(_))) {
        return None;
    }
    let tiles: tiles::Tiles = tiles::place(setting, region, dim, &groups, &mut operations)?;

    let mut parts: Vec<Part> = Vec::new();
    let mut pending = groups.iter().peekable();
    while let Some(group) = pending.next() {
        let mut stage: &Stage = match group {
            Group::Kernel(at) => {
                parts.push(Part::Kernel(*at, Box::new(operations[*at].instruction.clone())));
                continue;
            }
            Group::Stage(stage) => stage,
        };
        let mut stager: Stager = Stager::new(setting, region, dim, &operations, &tiles);
        let mut members: Vec<usize> = Vec::new();
        let mut size: usize = 0;
        loop {
            stager.stage(stage);
            members.extend(&stage.members);
            size += stage.cost;
            let Some(Group::Stage(next)) = pending.peek().filter(|_| size < LARGE_FUNCTION) else {
                break;
            };
            stage = next;
            pending.next();
        }
        let cost = |at: usize| {
            let rows = operations[at].loop_dims().without(&[dim]);
            (at, operations[at].cost().saturating_mul(setting.plan.shapes.capacity.count(&rows)))
        };
        let entry: Entry = assemble(&stager.finish())?;
        parts.push(Part::Function(entry, members.into_iter().map(cost).collect()));
    }
    Some(Staged { tile: tiles.len, parts })
}
