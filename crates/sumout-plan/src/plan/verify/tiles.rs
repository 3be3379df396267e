//! Checks that each tile that is read was written earlier in its region, and is still there.

use std::collections::BTreeMap;

use super::access::{Access, Accesses};
use super::bounds::has_strides_of;
use super::error::{Rule, VerifyError, require};
use super::position::Position;
use crate::plan::steps::{Place, View, Work};

/// The view that wrote each tile that is still intact, by its start in the scratch.
type Intact<'a> = BTreeMap<usize, &'a Access<'a>>;

pub(super) fn check(position: &Position, all: &[Accesses]) -> Result<(), VerifyError> {
    let mut intact = Intact::new();
    for (at, Accesses { instruction, out, args, .. }) in all.iter().enumerate() {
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
                let writer = intact.get(&start).ok_or(fail(Rule::ReadBeforeWrite, access))?;
                check_read(position, access, writer).map_err(|rule| fail(rule, access))?;
            }
        }
        if let Place::Tile(start) = out.view.place {
            intact.insert(start, out);
        }
    }
    Ok(())
}

/// Forgets the tiles that a write of `view` at `start` touches.
fn overwrite(intact: &mut Intact, start: usize, view: &View) {
    let end = start.saturating_add(view.layout.len);
    while let Some((&other, writer)) = intact.range(..end).next_back()
        && other.saturating_add(writer.view.layout.len) > start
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
