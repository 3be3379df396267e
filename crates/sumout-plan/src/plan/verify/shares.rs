//! Checks that threads can each take their own rows through a shared scan: no cell that one row
//! writes is touched by another, whichever region and step each thread is at.

use rustc_hash::FxHashMap;

use super::access::{Access, Accesses};
use super::error::{Part, Rule, VerifyError, require};
use super::position::Enclosing;
use crate::plan::definition::Plan;
use crate::plan::instruction::Place;
use crate::plan::limits::LANES;
use crate::plan::steps::{Region, Step};

pub(super) fn check(plan: &Plan, scan: &Enclosing) -> Result<(), VerifyError> {
    let Some(split) = scan.header.shared else { return Ok(()) };
    let part: Part = Part::Loop(scan.header.id);
    let mut regions: Vec<&Region> = Vec::new();
    for step in &scan.header.body {
        match step {
            Step::Region(region) if region.persistent.is_none() && region.slab.is_none() => {
                regions.push(region);
            }
            _ => return Err(Rule::Malformed.at(part)),
        }
    }
    require(split.piece > 0 && split.dim != scan.header.dim, Rule::Malformed.at(part))?;
    let shares: usize = plan.shares(split);
    require(shares <= plan.threads, Rule::ScratchOutOfBounds.at(part))?;
    let partials_len: usize = plan.partials_of_share(scan.header).saturating_mul(shares);
    require(partials_len <= plan.partials_len, Rule::PartialsOutOfBounds.at(part))?;

    let instructions = || regions.iter().flat_map(|region| region.instructions.stream());
    let step = |access: &Access| access.step(split.dim);
    let mut steps: FxHashMap<usize, usize> = FxHashMap::default();
    for instruction in instructions() {
        let out: Access = Accesses::of(plan, &instruction).out;
        if let Place::Buffer(buffer) = out.view.place {
            let life = plan.buffers[buffer].life;
            let lasts: bool = life.first <= scan.regions.start && scan.regions.end <= life.last + 1;
            require(lasts, Rule::OutsideLife.at(Part::Buffer(buffer)))?;
            steps.insert(buffer, step(&out));
        }
        // A vector at the end of one share must not run into the next.
        let ends_on_vector: bool = step(&out) > 1 || split.piece.is_multiple_of(LANES);
        let writes_apart: bool = match out.view.place {
            Place::Tile(_) => true,
            Place::Buffer(_) => step(&out) > 0 && ends_on_vector,
            Place::Const(_) | Place::Input(_) => false,
        };
        require(writes_apart, Rule::ChunksOverlap.at(part))?;
    }
    for instruction in instructions() {
        for access in Accesses::of(plan, &instruction).all() {
            let written: Option<&usize> = match access.view.place {
                Place::Buffer(buffer) => steps.get(&buffer),
                _ => None,
            };
            let keeps_to_its_rows: bool = written.is_none_or(|&own| own == step(access))
                && !access.indexed.contains(&split.dim);
            require(keeps_to_its_rows, Rule::ReadAcrossChunks.at(part))?;
        }
    }
    Ok(())
}
