//! What one thread of a pass holds, and where its results lie.

use sumout_ir::DimId;
use sumout_ssa::{BinOp, Memory, Val};

use super::emitter::{Emitter, kind};
use crate::schedule::context::{Axis, cells};
use crate::schedule::pass::{Pass, Storage, Total};
use crate::workgroup::WIDTH;

pub(super) type Positions = Vec<(DimId, Val)>;

/// A pass, and what its thread holds so far.
pub(super) struct Thread<'p> {
    pub pass: &'p Pass,
    /// The workgroup's place along the region's dimension and along the spread one.
    pub group: [Val; 2],
    /// Its number among all the pass's threads.
    number: Val,
    /// For each instruction: the axes of what it keeps, and its array or its registers.
    pub axes: Vec<Vec<Axis>>,
    privates: Vec<Option<Memory>>,
    pub registers: Vec<Vec<Option<Val>>>,
}

impl Emitter<'_> {
    pub(super) fn thread<'p>(&mut self, pass: &'p Pass, group: Val) -> Thread<'p> {
        let along = pass.groups[0] as f64;
        let lane = self.b.lane();
        let mut thread = Thread {
            pass,
            group: [
                self.b.bin_const(BinOp::Rem, group, along),
                self.b.bin_const(BinOp::Div, group, along),
            ],
            number: self.b.step(lane, group, WIDTH),
            axes: Vec::new(),
            privates: vec![None; pass.instructions.len()],
            registers: vec![Vec::new(); pass.instructions.len()],
        };
        for (at, instruction) in pass.instructions.iter().enumerate() {
            let axes = pass.local_axes(&self.context, at);
            match pass.storage[at] {
                Storage::Private => {
                    thread.privates[at] =
                        Some(self.b.private(kind(instruction.out.ty), cells(&axes)))
                }
                Storage::Registers => thread.registers[at] = vec![None; cells(&axes)],
                Storage::Nowhere | Storage::Inline | Storage::Spilled(_) => {}
            }
            thread.axes.push(axes);
        }
        thread
    }

    /// Cell `number` of one of a total's partial results.
    pub(super) fn partial(
        &mut self,
        total: &Total,
        start: usize,
        slot: Val,
        number: Val,
    ) -> (Memory, Val) {
        let index = self.b.step(number, slot, cells(&total.axes));
        self.scratch(start, cells(&total.axes) * total.slots[0] * total.slots[1], index)
    }

    /// Where this workgroup's part of a total goes.
    pub(super) fn total_cell(
        &mut self,
        thread: &Thread,
        total: &Total,
        positions: &Positions,
    ) -> (Memory, Val) {
        let Some(start) = total.partials else { return self.cell(&total.out, positions) };
        let along = if total.slots[0] > 1 { thread.group[0] } else { self.b.word(0) };
        let across = if total.slots[1] > 1 { thread.group[1] } else { self.b.word(0) };
        let slot = self.b.step(along, across, total.slots[0]);
        let number = self.flatten(&total.axes, positions);
        self.partial(total, start, slot, number)
    }

    /// Cell `number` of the array that a thread keeps for instruction `at`.
    pub(super) fn local(&mut self, thread: &Thread, at: usize, number: Val) -> (Memory, Val) {
        let Storage::Spilled(row) = thread.pass.storage[at] else {
            return (thread.privates[at].expect("it has an array"), number);
        };
        let threads = thread.pass.groups[0] * thread.pass.groups[1] * WIDTH;
        let index = self.b.step(thread.number, number, threads);
        self.scratch(thread.pass.spill + row * threads, cells(&thread.axes[at]) * threads, index)
    }
}
