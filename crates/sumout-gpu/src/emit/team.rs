//! A pass as one member of a team runs it. All threads of a workgroup take the same path, since
//! they wait for each other: one that has no cell computes a neighbour's, and stores nothing.

use sumout_ir::{Binary, Reduction};
use sumout_plan::{Instruction, Place};
use sumout_ssa::{BinOp, Kind, Memory, Val};

use super::emitter::Emitter;
use super::instruction::Terms;
use super::thread::{Positions, Thread};
use crate::schedule::context::cells;
use crate::schedule::pass::{Division, Pass, Storage, Team, Wait};
use crate::schedule::team::MOST_UNROLLED_TURNS;
use crate::schedule::uses::reduction;

/// A thread's place in its team, and its team's in the pass.
#[derive(Clone, Copy)]
struct Member<'p> {
    team: &'p Team,
    number: Val,
    /// Its team's number among all the pass's teams.
    slot: Val,
    /// Whether its team has a position.
    is_live: Val,
    /// Whether this is its team's first.
    is_first: Val,
}

/// A member's cell of an instruction's result.
struct Cell {
    positions: Positions,
    /// Whether it exists and is in view.
    is_inside: Val,
    value: Val,
}

impl Emitter<'_> {
    pub(super) fn team_pass(&mut self, pass: &Pass, team: &Team, group: Val) {
        let mut thread: Thread = self.thread(pass, group);
        let teams: usize = self.context.width / team.size;
        self.use_shared(team.shared_rows * teams);
        // Neighbouring lanes have neighbouring positions, which are mostly neighbours in memory.
        let lane: Val = self.b.lane();
        let seat: Val = self.b.bin_const(BinOp::Rem, lane, teams as f64);
        let number: Val = self.b.bin_const(BinOp::Div, lane, teams as f64);
        let start: Val = self.b.bin_const(BinOp::Mul, group, teams as f64);
        let slot: Val = self.b.bin_op(BinOp::Add, start, seat);
        let one: Val = self.b.word(1);
        let extent: Val = pass.dim.map_or(one, |dim| self.in_view(dim).extent);
        // Every team takes one turn at least, so that it fills its slot of each total.
        let step: usize = pass.groups[0] * teams;
        let end: Val = self.b.bin_const(BinOp::Max, extent, step as f64);
        let most: usize = self.context.volume(pass.dim.as_slice()).max(step);
        self.for_range([start, end], step, most, |this, first| {
            let position: Val = this.b.bin_op(BinOp::Add, first, seat);
            let last: Val = this.last(extent);
            let clamped: Val = this.b.bin_op(BinOp::Min, position, last);
            this.at.extend(pass.dim.map(|dim| (dim, clamped)));
            let is_live: Val = this.b.bin_op(BinOp::Less, position, extent);
            let is_first: Val = this.b.bin_op(BinOp::Equal, first, start);
            let member: Member = Member { team, number, slot, is_live, is_first };
            for at in (0..pass.storage.len()).filter(|&at| pass.storage[at] != Storage::Inline) {
                this.team_instruction(&mut thread, member, at);
            }
            this.wait(Wait { for_shared: team.shared_rows > 0, for_global: true });
        });
    }

    fn team_instruction(&mut self, thread: &mut Thread, member: Member, at: usize) {
        let division: &Division = &member.team.divisions[at];
        let size: usize = member.team.size;
        let count: usize = cells(&division.kept);
        let before_writing: Wait = Wait { for_shared: false, for_global: division.waits_to_write };
        self.wait(division.before_reading);
        if division.helpers > 1 {
            self.sum_parts(thread, member, at);
            self.wait(Wait::for_array(division.parts));
        }
        if count > MOST_UNROLLED_TURNS * size {
            self.wait(before_writing);
            let end: Val = self.b.word(count);
            return self.for_range([member.number, end], size, count, |this, number| {
                let cell: Cell = this.compute_cell(thread, division, at, number);
                this.write_cell(thread, member, at, cell);
            });
        }
        let mut computed: Vec<Cell> = Vec::new();
        for turn in 0..count.div_ceil(size) {
            thread.turn = turn;
            let number: Val = self.b.bin_const(BinOp::Add, member.number, (turn * size) as f64);
            computed.push(self.compute_cell(thread, division, at, number));
        }
        self.wait(before_writing);
        for (turn, cell) in computed.into_iter().enumerate() {
            if thread.pass.storage[at] == Storage::Registers {
                thread.registers[at][turn] = Some(cell.value);
            }
            self.write_cell(thread, member, at, cell);
        }
    }

    /// Goes to cell `number` of the kept axes. Returns its positions, and whether it is in view.
    fn enter_cell(&mut self, division: &Division, number: Val) -> (Positions, Val) {
        let (positions, is_inside) = self.own_cell(&division.kept, 0, number);
        for &(dim, position) in &positions {
            // The dimensions that a scatter points into are none of its loops.
            if division.kept.iter().any(|axis| axis.dim == dim && !axis.is_whole) {
                self.at.insert(dim, position);
            }
        }
        (positions, is_inside)
    }

    /// The terms of the cell at `positions`.
    fn terms_of(
        &self,
        thread: &Thread,
        division: &Division,
        at: usize,
        positions: &Positions,
    ) -> Terms {
        let is_whole = |dim| division.kept.iter().any(|axis| axis.dim == dim && axis.is_whole);
        Terms {
            at,
            reduction: reduction(self.context.graph(), &thread.pass.instructions[at]),
            pointing_to: positions.iter().copied().filter(|&(dim, _)| is_whole(dim)).collect(),
            share: None,
        }
    }

    /// Each helper sums every so many of a cell's terms, and leaves that in an array.
    fn sum_parts(&mut self, thread: &Thread, member: Member, at: usize) {
        let division: &Division = &member.team.divisions[at];
        let count: usize = cells(&division.kept);
        let all: usize = count * division.helpers;
        let end: Val = self.b.word(all);
        self.for_range([member.number, end], member.team.size, all, |this, item| {
            let mut split = |by: usize| {
                [BinOp::Rem, BinOp::Div].map(|op| this.b.bin_const(op, item, by as f64))
            };
            let [number, helper] = if division.helpers_are_neighbours {
                let [helper, number] = split(division.helpers);
                [number, helper]
            } else {
                split(count)
            };
            let (positions, _) = this.enter_cell(division, number);
            let mut terms: Terms = this.terms_of(thread, division, at, &positions);
            terms.share = Some((helper, division.helpers));
            let part: Val = this.fold(thread, &terms, &division.summed);
            let row: Val = this.b.step(number, helper, count);
            let (memory, index) = this.team_array(thread, division.parts, row);
            this.b.store(memory, index, part);
        });
    }

    fn compute_cell(
        &mut self,
        thread: &Thread,
        division: &Division,
        at: usize,
        number: Val,
    ) -> Cell {
        let (mut positions, is_inside) = self.enter_cell(division, number);
        let terms: Terms = self.terms_of(thread, division, at, &positions);
        let is_total: bool = thread.pass.totals[at].is_some();
        let value: Val = if division.helpers > 1 {
            self.add_parts(thread, division, terms.reduction, number)
        } else {
            self.fold(thread, &terms, &division.summed)
        };
        if thread.pass.is_atomic(&self.context, at) {
            positions = self.target_of_scatter(thread, at);
        } else if !is_total {
            positions.extend(thread.pass.dim.map(|dim| (dim, self.at[&dim])));
        }
        Cell { positions, is_inside, value }
    }

    fn add_parts(
        &mut self,
        thread: &Thread,
        division: &Division,
        reduction: Reduction,
        number: Val,
    ) -> Val {
        let count: usize = cells(&division.kept);
        let clamped: Val = self.b.bin_const(BinOp::Min, number, (count - 1) as f64);
        let identity: Val = self.b.float(reduction.identity());
        let helpers: [Val; 2] = [self.b.word(0), self.b.word(division.helpers)];
        self.fold_range(identity, helpers, 1, division.helpers, |this, helper, so_far| {
            let row: Val = this.b.step(clamped, helper, count);
            let (memory, index) = this.team_array(thread, division.parts, row);
            let part: Val = this.b.load(memory, index, Kind::Float, false);
            this.b.binary(reduction.combiner(), so_far, part)
        })
    }

    fn write_cell(&mut self, thread: &Thread, member: Member, at: usize, cell: Cell) {
        let Cell { positions, is_inside, value } = cell;
        let instruction: &Instruction = &thread.pass.instructions[at];
        let counts: Val = self.b.bin_op(BinOp::And, is_inside, member.is_live);
        if let Some(total) = &thread.pass.totals[at] {
            let combine: Binary = total.reduction.combiner();
            let term: Val = self.b.select_or(member.is_live, value, total.reduction.identity());
            let target: (Memory, Val) = self.slot_cell(total, member.slot, &positions);
            return self.when(is_inside, |this| {
                this.start_or_update(target, member.is_first, combine, term)
            });
        }
        if thread.pass.is_atomic(&self.context, at) {
            return self.add_atomically(&instruction.out, &positions, counts, value);
        }
        if !matches!(instruction.out.place, Place::Tile(_)) {
            let target: (Memory, Val) = self.cell(&instruction.out, &positions);
            self.store_if(counts, target, value);
        }
        if matches!(thread.pass.storage[at], Storage::Shared(_) | Storage::Spilled(_)) {
            let number: Val = self.flatten(&thread.axes[at], &positions);
            let target: (Memory, Val) = self.local(thread, at, number);
            self.store_if(is_inside, target, value);
        }
    }
}
