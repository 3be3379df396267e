//! Finds the tables from which many rows each look up a short vector. The cells of such a vector lie
//! far apart, so the CPU first copies the table with them side by side.
//!
//! ```text
//! region [rows]: t[k] = table[k, index]   =>   copy[v, k] = table[k, v]
//!                                              region [rows]: t[k] = copy[index, k]
//! ```

use sumout_ir::{DimId, Op};

use crate::plan::{
    Instruction, LANES, LOOKUP_ROWS, Place, Plan, Region, Step, TargetKind, TurnedTable, View, Work,
};

/// How often each vector must be read, on average, to repay the copy.
const LEAST_READS: usize = 4;
/// Fewer lookups are over before a copy has begun.
const LEAST_LOOKUPS: usize = 16 * LANES;

/// A loop would repeat the copy, so only regions outside loops get one.
pub(crate) fn turn_tables(mut plan: Plan) -> Plan {
    if !matches!(plan.target.kind, TargetKind::Cpu { .. }) {
        return plan;
    }
    let mut phases: Vec<Vec<Step>> = std::mem::take(&mut plan.phases);
    for step in phases.iter_mut().flatten() {
        let Step::Region(region) = step else { continue };
        let mut tables: Vec<TurnedTable> = Vec::new();
        let mut end: usize = 0;
        for (position, instruction) in region.instructions.stream().enumerate() {
            if let Some([looked_up, cells]) = vectors_of(&plan, region, &instruction) {
                tables.push(TurnedTable { instruction: position, looked_up, cells, start: end });
                end = end.saturating_add(plan.shapes.capacity.count(&[looked_up, cells]));
            }
        }
        region.tables = tables.into();
        plan.tables_len = plan.tables_len.max(end);
    }
    Plan { phases, ..plan }
}

/// The dimension that `instruction` looks up and that of its vectors, if they are worth a copy.
fn vectors_of(plan: &Plan, region: &Region, instruction: &Instruction) -> Option<[DimId; 2]> {
    let Op::Gather(along) = &plan.graph[instruction.node].op else { return None };
    let [table, index]: &[View; 2] = instruction.args[..].try_into().ok()?;
    let &[(cells, _), (looked_up, 1)] = &table.layout.axes[..] else { return None };
    let rows: DimId = region.dim?;
    let capacity = &plan.shapes.capacity;
    let lookups: usize = capacity.count(&instruction.loop_dims.without(&[cells]));
    let sorted: Option<Place> = plan.grouping.as_ref().map(|own| Place::Input(own.index));
    let has_form: bool = instruction.work == Work::Compute
        && along[..] == [looked_up]
        && !matches!(table.place, Place::Tile(_))
        && !region.divides(cells)
        && [index.layout.stride(rows), index.layout.stride(cells)] == [1, 0]
        && Some(index.place) != sorted;
    let repays: bool = capacity[cells] >= LOOKUP_ROWS
        && lookups >= LEAST_LOOKUPS.max(capacity[looked_up].saturating_mul(LEAST_READS));
    (has_form && repays).then_some([looked_up, cells])
}
