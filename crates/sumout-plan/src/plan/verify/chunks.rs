//! Checks that the chunks of a fused region can run at once, and its tiles in any order: each
//! position writes elements of its own, and reads none that another position writes.
//!
//! The check of bounds has shown that different positions of one view are different elements.

use rustc_hash::FxHashMap;
use sumout_ir::InputId;

use super::access::{Access, Accesses, check_each};
use super::error::{Operand, Part, Rule, VerifyError, require};
use super::position::Position;
use crate::plan::instruction::Place;
use crate::plan::limits::LANES;

/// A place that all threads share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shared {
    Input(InputId),
    Buffer(usize),
}

fn shared(access: &Access) -> Option<Shared> {
    match access.view.place {
        Place::Input(input) => Some(Shared::Input(input)),
        Place::Buffer(buffer) => Some(Shared::Buffer(buffer)),
        Place::Const(_) | Place::Tile(_) => None,
    }
}

pub(super) fn check(position: &Position) -> Result<(), VerifyError> {
    require(starts_on_vectors(position), Rule::ChunksOverlap.at(Part::Region(position.number)))?;

    let may_touch = |access: &Access, writer: usize| {
        let writer = position.region.instructions.at(writer);
        keeps_to_own_elements(position, access, &Accesses::of(position.plan, &writer))
    };
    // The position of the last instruction that writes each place.
    let mut writers: FxHashMap<Shared, usize> = FxHashMap::default();
    check_each(position, |at, accesses| {
        let overlap = Rule::ChunksOverlap.at(position.operand(at, Operand::Out));
        require(writes_apart(position, accesses), overlap)?;
        if let Some(place) = shared(&accesses.out)
            && let Some(earlier) = writers.insert(place, at)
        {
            require(may_touch(&accesses.out, earlier), overlap)?;
        }
        Ok(())
    })?;

    check_each(position, |at, accesses| {
        for access in &accesses.args {
            let Some(place) = shared(access) else { continue };
            let Some(&writer) = writers.get(&place) else { continue };
            let race = Rule::ReadAcrossChunks.at(position.operand(at, access.operand));
            require(may_touch(access, writer), race)?;
            // Within one instruction, an element may be read only to compute that same element.
            if shared(&accesses.out) == Some(place) && !accesses.adds_in_place {
                let is_aligned =
                    access.view.start == 0 && access.view.layout == accesses.out.view.layout;
                require(is_aligned && access.indexed.is_empty(), race)?;
            }
        }
        Ok(())
    })
}

/// Whether each tile and chunk starts on a vector, so that the last vector of one ends before the
/// next, and whether each chunk has whole slabs.
fn starts_on_vectors(position: &Position) -> bool {
    let region = position.region;
    let chunk_multiple = region.slab.map_or(LANES, |slab| slab.piece);
    region.tile.is_multiple_of(LANES)
        && region.chunk.is_multiple_of(chunk_multiple)
        && region.persistent.is_none_or(|shortest| shortest.is_multiple_of(LANES))
        && region
            .finest
            .is_none_or(|finest| finest.get().is_multiple_of(LANES) && region.slab.is_none())
}

fn writes_apart(position: &Position, accesses: &Accesses) -> bool {
    let region = position.region;
    if accesses.instruction.partial.is_some() {
        // Each chunk has its own, but a persistent loop has no moment at which to combine them,
        // and finer chunks have no room for theirs.
        return region.persistent.is_none() && region.finest.is_none();
    }
    if accesses.adds_in_place {
        let positions = region.dim.map_or(1, |dim| position.in_view(dim));
        let shortest: usize =
            region.persistent.or(region.finest.map(usize::from)).unwrap_or(region.chunk);
        return region.slab.is_none() && shortest >= positions;
    }
    let out = &accesses.out;
    // Only a copy may write a piece of a row: a vector would run into the next piece.
    let cuts_rows = out.view.windows.iter().any(|window| out.view.layout.stride(window.dim) == 1);
    position.divided_dims().all(|dim| out.step(dim) > 0) && !(out.is_vectorised && cuts_rows)
}

/// Whether `access` touches, at each position, only what `writer` writes at that position.
fn keeps_to_own_elements(position: &Position, access: &Access, writer: &Accesses) -> bool {
    // The region is then one chunk, and `Op::AddInto` allows a reader to see a part of the sum.
    if writer.adds_in_place {
        return true;
    }
    writer.instruction.partial.is_none()
        && position.divided_dims().all(|dim| access.step(dim) == writer.out.step(dim))
}
