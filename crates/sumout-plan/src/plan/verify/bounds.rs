//! Checks that every element that a kernel can touch lies inside the place of its view.
//!
//! What a view reaches only grows with the sizes, so it is enough to look at the capacities.

use smallvec::SmallVec;
use sumout_ir::{DimId, Graph, NodeId, Op};

use super::access::{Access, check_each};
use super::error::{Operand, Part, Rule, VerifyError, require};
use super::position::Position;
use crate::plan::definition::Plan;
use crate::plan::instruction::{Instruction, Place, View, Work};
use crate::plan::limits::{LANES, NARROW_LANES};
use crate::plan::shapes::Layout;

pub(super) fn check_region(position: &Position) -> Result<(), VerifyError> {
    // Partial results lie in the order of their instructions.
    let mut own_end: usize = 0;
    let mut shared_end: usize = 0;
    let region = position.region;
    let chunked_dim = position.divided_dims().last();
    let chunks = chunked_dim.map_or(1, |dim| position.in_view(dim).div_ceil(region.chunk));
    check_each(position, |at, accesses| {
        for access in accesses.all() {
            let checked: Result<(), Rule> = if may_overlap(position, accesses.instruction, access) {
                check_overlapping(position, access)
            } else {
                check_access(position, access)
            };
            checked.map_err(|rule| rule.at(position.operand(at, access.operand)))?;
        }
        if let Some((start, layout)) = &accesses.instruction.partial {
            let part = position.operand(at, Operand::Partial);
            let is_shared: bool = position.plan.adds_runs(region, accesses.instruction);
            let (taken, room, spare) = match is_shared {
                true => (&mut shared_end, region.run_partials_len, chunks.max(1)),
                false => (&mut own_end, region.partials_len, 0),
            };
            check_partial(position, &accesses.out, layout, spare).map_err(|rule| rule.at(part))?;
            // Only the groups' outermost axis can be cut among chunks of rows.
            let is_by_group = |&(dim, _): &(DimId, usize)| accesses.out.indexed.contains(&dim);
            let can_share: bool =
                region.slab.is_none() && layout.axes.first().is_some_and(is_by_group);
            require(can_share || !is_shared, Rule::WrongLayout.at(part))?;
            let end = start.saturating_add(layout.len);
            require(*taken <= *start && end <= room, Rule::PartialsOutOfBounds.at(part))?;
            *taken = end;
        }
        Ok(())
    })?;
    if position.is_on_cpu() {
        let has_room = region.partials_of(chunks) <= position.plan.partials_len;
        require(has_room, Rule::PartialsOutOfBounds.at(Part::Region(position.number)))?;
    }
    Ok(())
}

/// The caller reads an output whole.
pub(super) fn check_output(plan: &Plan, view: &View) -> Result<(), Rule> {
    check_place(plan, view)?;
    let len = elements_reached(&view.layout, 1, |dim| plan.shapes.capacity[dim])?;
    require(len <= view.layout.len || matches!(view.place, Place::Const(_)), Rule::ViewOutOfBounds)
}

/// Whether `part` could be `whole` with some dimensions renamed and others left out.
pub(super) fn has_strides_of(part: &Layout, whole: &Layout) -> bool {
    let mut strides = whole.axes.iter().map(|&(_, stride)| stride);
    part.axes.iter().all(|&(_, own)| strides.any(|stride| stride == own))
}

/// Checks that what a view declares lies inside its place.
fn check_place(plan: &Plan, view: &View) -> Result<(), Rule> {
    let lies_in = |place: &Layout| {
        require(view.start.saturating_add(view.layout.len) <= place.len, Rule::ViewOutOfBounds)?;
        require(has_strides_of(&view.layout, place), Rule::WrongLayout)
    };
    match view.place {
        // A constant is one vector.
        Place::Const(_) => require(view.layout.axes.is_empty(), Rule::WrongLayout),
        Place::Input(input) => lies_in(&plan.shapes.layout(&plan.graph.input(input).order)),
        Place::Buffer(buffer) => lies_in(&plan.buffers[buffer].layout),
        // The check of tiles compares it with the tile that was written there.
        Place::Tile(_) => Ok(()),
    }
}

fn check_access(position: &Position, access: &Access) -> Result<(), Rule> {
    let view = access.view;
    check_place(position.plan, view)?;
    check_windows(position, access)?;
    if let Place::Const(_) = view.place {
        return Ok(());
    }
    if let Place::Tile(start) = view.place
        && position.is_on_cpu()
    {
        let end = start.saturating_add(view.start).saturating_add(view.layout.len);
        require(end <= position.plan.scratch_len, Rule::ScratchOutOfBounds)?;
    }

    let mut least: usize = 1;
    if access.is_vectorised {
        match position.region.dim {
            // One number is broadcast, or else a row is taken in vectors.
            Some(dim) => require(access.step(dim) <= 1, Rule::WrongLayout)?,
            // Where nothing is tiled, each value is taken as one vector.
            None => least = LANES,
        }
    }
    let len = elements_reached(&view.layout, least, |dim| reach(position, access, dim))?;
    require(len <= view.layout.len, Rule::ViewOutOfBounds)
}

/// Whether `access` may be the patches of a table: a factor that the CPU's matrix product only
/// reads, number by number at any strides, and that no loop moves.
fn may_overlap(position: &Position, instruction: &Instruction, access: &Access) -> bool {
    let graph: &Graph = &position.plan.graph;
    let is_lookup = |&factor: &NodeId| matches!(graph[factor].op, Op::Gather(_));
    instruction.work == Work::Product
        && matches!(graph[instruction.node].op, Op::Contract(..))
        && graph[instruction.node].args.iter().any(is_lookup)
        && matches!(access.operand, Operand::Arg(_))
        && position.is_on_cpu()
        && position.loops.is_empty()
}

/// Checks a view with strides of its own, in which several positions may share an element.
fn check_overlapping(position: &Position, access: &Access) -> Result<(), Rule> {
    let plan: &Plan = position.plan;
    let view: &View = access.view;
    let room: usize = match view.place {
        Place::Input(input) => plan.shapes.layout(&plan.graph.input(input).order).len,
        Place::Buffer(buffer) => plan.buffers[buffer].layout.len,
        Place::Const(_) | Place::Tile(_) => return Err(Rule::Malformed),
    };
    check_windows(position, access)?;
    let span =
        |&(dim, stride): &(DimId, usize)| (reach(position, access, dim) - 1).saturating_mul(stride);
    let last: usize = view.layout.axes.iter().map(span).fold(0, usize::saturating_add);
    let end: usize = view.start.saturating_add(view.layout.len);
    require(last < view.layout.len && end <= room, Rule::ViewOutOfBounds)
}

/// Checks that each window belongs to a loop around the region, and each axis is moved through.
fn check_windows(position: &Position, access: &Access) -> Result<(), Rule> {
    let view = access.view;
    for (at, window) in view.windows.iter().enumerate() {
        let mut loops = position.loops_over(window.dim);
        let header = loops.find(|header| header.id == window.loop_id).ok_or(Rule::WrongWindow)?;
        let advance = if window.per_piece { 1 } else { header.piece };
        let is_repeated = view.windows[..at].iter().any(|other| other.loop_id == window.loop_id);
        let has_axis = view.layout.stride(window.dim) > 0 && !access.indexed.contains(&window.dim);
        require(window.advance == advance && !is_repeated && has_axis, Rule::WrongWindow)?;
    }
    for dim in view.layout.dims() {
        let is_moved = view.windows.iter().any(|window| window.dim == dim);
        let is_visited = access.iterates(dim) || access.indexed.contains(&dim);
        require(is_moved || is_visited, Rule::WrongWindow)?;
    }
    // A persistent loop moves a view by its last window alone, and never moves a tile.
    if position.region.persistent.is_some()
        && let Some(around) = position.loops.last()
        && access.moves_with(around.header.id)
    {
        let last = view.windows[view.windows.len() - 1];
        let is_tile = matches!(view.place, Place::Tile(_));
        require(
            last.loop_id == around.header.id && !last.per_piece && !is_tile,
            Rule::WrongWindow,
        )?;
    }
    Ok(())
}

/// One past the last element that is touched, if `least` are at each position, and `reach(dim)`
/// positions along each axis. It fails if two positions can share an element.
fn elements_reached(
    layout: &Layout,
    least: usize,
    reach: impl Fn(DimId) -> usize,
) -> Result<usize, Rule> {
    let mut len = least;
    for &(dim, stride) in layout.axes.iter().rev() {
        let positions = reach(dim);
        if positions > 1 {
            require(stride >= len, Rule::WrongLayout)?;
            len = len.saturating_add((positions - 1).saturating_mul(stride));
        }
    }
    Ok(len)
}

/// How a loop moves a view along one of its axes.
struct Movement {
    piece: usize,
    /// The positions at each turn; 0 if the view has no window for this loop.
    advance: usize,
}

/// One past the last position of `dim` that an access touches, in any turn of the loops.
fn reach(position: &Position, access: &Access, dim: DimId) -> usize {
    let region = position.region;
    let capacity = position.plan.shapes.capacity[dim].max(1);
    if access.indexed.contains(&dim) {
        return capacity;
    }
    let mut movements: SmallVec<[Movement; 2]> = SmallVec::new();
    for header in position.loops_over(dim) {
        let window = access.view.windows.iter().find(|window| window.loop_id == header.id);
        let advance = window.map_or(0, |window| window.advance);
        movements.push(Movement { piece: header.piece, advance });
    }
    let is_tiled = region.dim == Some(dim);
    // Scratch stays put while tiles and slabs move on.
    let at_once = match (access.view.place, region.slab) {
        (Place::Tile(_), _) if is_tiled => region.tile,
        (Place::Tile(_), Some(slab)) if slab.dim == dim => slab.piece,
        _ => usize::MAX,
    };
    let lanes = if position.plan.shapes.is_narrow(dim) { NARROW_LANES } else { LANES };
    let multiple = if is_tiled && access.is_vectorised { lanes } else { 1 };
    let touched = |in_view: usize| {
        if !access.iterates(dim) {
            return 1;
        }
        in_view.min(at_once).div_ceil(multiple).saturating_mul(multiple)
    };
    reach_through(&movements, capacity, &touched)
}

/// The reach of loops over `size` positions, if the innermost turn touches `touched(its length)`.
fn reach_through(movements: &[Movement], size: usize, touched: &impl Fn(usize) -> usize) -> usize {
    let Some((&Movement { piece, advance }, inner)) = movements.split_first() else {
        return touched(size);
    };
    let of_turn = |turn: usize| {
        let len = piece.min(size - turn * piece);
        (turn * advance).saturating_add(reach_through(inner, len, touched))
    };
    // The last piece may be short, so the one before it may reach further.
    let last = (size - 1) / piece;
    of_turn(last).max(of_turn(last.saturating_sub(1)))
}

/// Checks that the partial results have one cell for each cell of `out` that a chunk adds to, and
/// so many `spare` groups.
fn check_partial(
    position: &Position,
    out: &Access,
    layout: &Layout,
    spare: usize,
) -> Result<(), Rule> {
    let is_visited = |dim: &DimId| out.iterates(*dim) || out.indexed.contains(dim);
    let visited: SmallVec<[DimId; 4]> = out.view.layout.dims().filter(is_visited).collect();
    let has_same_dims =
        visited.len() == layout.axes.len() && visited.iter().all(|&dim| layout.stride(dim) > 0);
    let has_dense_rows = layout.axes.last().is_none_or(|&(_, stride)| stride == 1);
    require(has_same_dims && has_dense_rows, Rule::WrongLayout)?;

    let reach = |dim: DimId| match position.region.slab {
        _ if out.indexed.contains(&dim) => position.plan.shapes.capacity[dim].saturating_add(spare),
        Some(slab) if slab.dim == dim => position.in_view(dim).min(slab.piece),
        _ => position.in_view(dim),
    };
    require(elements_reached(layout, 1, reach)? <= layout.len, Rule::PartialsOutOfBounds)
}
