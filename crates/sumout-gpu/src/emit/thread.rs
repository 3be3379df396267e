//! What one thread of a pass holds, and where its results lie.

use sumout_ir::DimId;
use sumout_ssa::{BinOp, Memory, Val};

use super::emitter::{Emitter, kind};
use crate::schedule::context::{Axis, cells};
use crate::schedule::pass::{Pass, Storage, Team};
use crate::schedule::total::Total;

pub(super) type Positions = Vec<(DimId, Val)>;

/// A pass, and what its thread holds so far.
pub(super) struct Thread<'p> {
    pub pass: &'p Pass,
    /// The workgroup's place along the region's dimension and along the spread ones.
    pub group: [Val; 2],
    /// Its number among all the pass's threads.
    number: Val,
    /// For each instruction: the axes of what it keeps, and its array or its registers.
    pub axes: Vec<Vec<Axis>>,
    privates: Vec<Option<Memory>>,
    pub registers: Vec<Vec<Option<Val>>>,
    /// The turn that it is at, of the loop over the spread dimensions.
    pub spread_turn: Val,
    /// In a team, which of its cells of an instruction it is at.
    pub turn: usize,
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
            number: self.b.step(lane, group, self.context.width),
            spread_turn: self.b.word(0),
            turn: 0,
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
                Storage::Nowhere | Storage::Inline | Storage::Shared(_) | Storage::Spilled(_) => {}
            }
            thread.axes.push(axes);
        }
        thread
    }

    /// Where this workgroup's part of a total goes.
    pub(super) fn total_cell(
        &mut self,
        thread: &Thread,
        total: &Total,
        positions: &Positions,
    ) -> (Memory, Val) {
        let along: Val = if total.slots[0] > 1 { thread.group[0] } else { self.b.word(0) };
        let across: Val = if total.slots[1] > 1 { thread.group[1] } else { self.b.word(0) };
        let slot: Val = self.b.step(along, across, total.slots[0]);
        self.slot_cell(total, slot, positions)
    }

    /// Cell `number` of the array that a thread or its team keeps for instruction `at`.
    pub(super) fn local(&mut self, thread: &Thread, at: usize, number: Val) -> (Memory, Val) {
        let storage: Storage = thread.pass.storage[at];
        if thread.pass.team.is_some() {
            return self.team_array(thread, storage, number);
        }
        let Storage::Spilled(row) = storage else {
            return (thread.privates[at].expect("it has an array"), number);
        };
        let threads: usize = thread.pass.group_count() * self.context.width;
        let index: Val = self.b.step(thread.number, number, threads);
        self.scratch(thread.pass.spill + row * threads, index)
    }

    /// Cell `number` of one of a team's arrays.
    pub(super) fn team_array(
        &mut self,
        thread: &Thread,
        storage: Storage,
        number: Val,
    ) -> (Memory, Val) {
        let team: &Team = thread.pass.team.as_ref().expect("the pass has teams");
        let teams: usize = self.context.width / team.size;
        let lane: Val = self.b.lane();
        let seat: Val = self.b.bin_const(BinOp::Rem, lane, teams as f64);
        let (Storage::Shared(row) | Storage::Spilled(row)) = storage else {
            unreachable!("{storage:?} is no array of a team")
        };
        let first: Val = self.b.bin_const(BinOp::Add, seat, (row * teams) as f64);
        let cell: Val = self.b.step(first, number, teams);
        if storage == Storage::Shared(row) {
            return (Memory::Shared, cell);
        }
        let len: usize = team.spilled_rows * teams;
        let index: Val = self.b.step(cell, thread.group[0], len);
        self.scratch(thread.pass.spill, index)
    }
}
