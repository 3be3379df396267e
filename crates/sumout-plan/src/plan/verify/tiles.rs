//! Checks that each tile that is read was written earlier in its region, and is still there.

use std::collections::BTreeMap;

use super::access::{Access, Accesses, check_each};
use super::bounds::has_strides_of;
use super::error::{Rule, VerifyError, require};
use super::position::Position;
use crate::plan::instruction::{Place, View, Work};

/// Each tile that is still intact, by its start in the scratch.
type Intact = BTreeMap<usize, Tile>;

struct Tile {
    /// The position of the instruction that wrote it.
    writer: usize,
    len: usize,
}

pub(super) fn check(position: &Position) -> Result<(), VerifyError> {
    let mut intact = Intact::new();
    check_each(position, |at, Accesses { instruction, out, args, .. }| {
        let fail = |rule: Rule, access: &Access| rule.at(position.operand(at, access.operand));
        // A kernel may write one row before it reads the next, so its arguments must survive it.
        if let Place::Tile(start) = out.view.place {
            require(out.view.start == 0, fail(Rule::WrongLayout, out))?;
            let accumulates = matches!(instruction.work, Work::Accumulate(_));
            require(!accumulates, fail(Rule::ReadBeforeWrite, out))?;
            overwrite(&mut intact, start, out.view);
        }
        for access in args {
            if let Place::Tile(start) = access.view.place {
                let tile = intact.get(&start).ok_or(fail(Rule::ReadBeforeWrite, access))?;
                let writer = position.region.instructions.at(tile.writer);
                let written = Accesses::of(position.plan, &writer).out;
                check_read(position, access, &written).map_err(|rule| fail(rule, access))?;
            }
        }
        if let Place::Tile(start) = out.view.place {
            intact.insert(start, Tile { writer: at, len: out.view.layout.len });
        }
        Ok(())
    })
}

/// Forgets the tiles that a write of `view` at `start` touches.
fn overwrite(intact: &mut Intact, start: usize, view: &View) {
    let end = start.saturating_add(view.layout.len);
    while let Some((&other, tile)) = intact.range(..end).next_back()
        && other.saturating_add(tile.len) > start
    {
        intact.remove(&other);
    }
}

fn check_read(position: &Position, reader: &Access, writer: &Access) -> Result<(), Rule> {
    let written = &writer.view.layout;
    let end = reader.view.start.saturating_add(reader.view.layout.len);
    require(end <= written.len, Rule::ViewOutOfBounds)?;
    require(has_strides_of(&reader.view.layout, written), Rule::WrongLayout)?;
    // The scratch holds only the current tile and slab.
    let stays_in_tile = position.divided_dims().all(|dim| reader.step(dim) == writer.step(dim));
    require(stays_in_tile, Rule::ReadAcrossChunks)
}
