//! Checks that buffers lie inside the arena, and that those which are live together lie apart.
//!
//! The check of the flow has shown that each life covers all the uses of its buffer.

use std::collections::{BTreeMap, BTreeSet};

use super::error::{Part, Rule, VerifyError, require};
use crate::plan::definition::{Plan, TargetKind};

pub(super) fn check(plan: &Plan) -> Result<(), VerifyError> {
    // Other executors take only the lives from a plan, and choose their own offsets.
    if !matches!(plan.target.kind, TargetKind::Cpu { .. }) {
        return Ok(());
    }
    let buffers = &plan.buffers;
    let end = |number: usize| buffers[number].offset.saturating_add(buffers[number].layout.len);
    let mut by_birth: Vec<usize> = (0..buffers.len()).collect();
    by_birth.sort_by_key(|&number| buffers[number].life.first);

    // The live buffers: by offset, and each after its last region.
    let mut by_offset: BTreeMap<usize, usize> = BTreeMap::new();
    let mut by_death: BTreeSet<(usize, usize)> = BTreeSet::new();
    for number in by_birth {
        let buffer = &buffers[number];
        require(end(number) <= plan.arena_len, Rule::BufferOutsideArena.at(Part::Buffer(number)))?;
        while let Some(&(last, dead)) = by_death.first()
            && last < buffer.life.first
        {
            by_death.pop_first();
            by_offset.remove(&buffers[dead].offset);
        }
        // Live buffers lie apart, so only the last that starts before its end can reach into it.
        if let Some((_, &other)) = by_offset.range(..end(number)).next_back() {
            let overlap = Rule::BuffersOverlap.at(Part::Buffers(other, number));
            require(end(other) <= buffer.offset, overlap)?;
        }
        by_offset.insert(buffer.offset, number);
        by_death.insert((buffer.life.last, number));
    }
    Ok(())
}
