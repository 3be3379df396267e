//! Replaces the CPU's needs by those of an executor that lays out its memory for itself, so that
//! budgets and reports hold for it too.
//!
//! ```text
//! arena, tiles, partial results  =>  on a GPU: the arena and the scratch that it asks for
//!                                    unfused:  the most that is live at once
//! ```

use crate::plan::{Footprint, Plan, TargetKind};

pub(crate) fn adjust(plan: Plan) -> Plan {
    match plan.target.kind {
        TargetKind::Cpu { .. } => plan,
        TargetKind::Gpu(hardware) => {
            let Footprint { arena, scratch } = (hardware.footprint)(&plan);
            Plan { arena_len: arena, scratch_len: scratch, partials_len: 0, packed_len: 0, ..plan }
        }
        TargetKind::Unfused | TargetKind::Evaluator => {
            let arena_len = plan.largest_live_set(|buffer| buffer.layout.len);
            Plan { arena_len, ..plan }
        }
    }
}
