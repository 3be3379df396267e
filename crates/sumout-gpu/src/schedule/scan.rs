//! An affine recurrence as a parallel scan, with a workgroup for each row. Each thread composes a
//! stretch of steps into one, learns its start from the stretches before it, and then takes its
//! steps.

use sumout_ir::{Binary, Graph, Op, Time};
use sumout_plan::Instruction;

use super::context::{Axis, Context, cells};
use super::cost::{BARRIER, COMPILE_COST, Cost, LATENCY};
use super::launch::{Job, JobKind};
use super::uses::op;

/// The operations of a step, in both of a thread's passes over its stretch.
const STEP: usize = 24;

pub struct Scan {
    /// Its arguments are the start, the slopes and the offsets.
    pub instruction: Instruction,
    pub time: Time,
    /// Its other axes.
    pub rows: Vec<Axis>,
    /// How a slope multiplies the state.
    pub product: Binary,
}

pub fn is_scan(graph: &Graph, instruction: &Instruction) -> bool {
    matches!(op(graph, instruction), Some(Op::Affine(..)))
}

impl Context<'_> {
    /// The job of `instruction`, if it is such a recurrence.
    pub(super) fn scan(&self, instruction: &Instruction) -> Option<Job> {
        let &Op::Affine(time, product) = op(self.graph(), instruction)? else { return None };
        let steps: usize = self.max_extent(time.dim);
        let stretch: usize = steps.div_ceil(self.width);
        let cost: Cost = Cost {
            operations: STEP * stretch + 2 * self.width.min(steps) + 2 * LATENCY + 4 * BARRIER,
            // One thread takes all the steps again, if the stretches do not join up.
            iterations: steps + 2 * stretch + self.width + 8,
            code: 16 * COMPILE_COST,
        };
        let rows: Vec<Axis> = self.axes_of(&instruction.loop_dims.without(&[time.dim]));
        let groups: usize = cells(&rows);
        let scan: Scan = Scan { instruction: instruction.clone(), time, rows, product };
        Some(Job { kind: JobKind::Scan(Box::new(scan)), groups, cost })
    }
}
