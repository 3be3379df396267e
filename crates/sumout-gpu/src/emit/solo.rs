//! A pass as a lone thread runs it: its loops, and its part in the totals that threads share.

use sumout_ir::{Binary, DimId, Dims, Op, Reduction};
use sumout_plan::{Instruction, Place};
use sumout_ssa::{BinOp, Kind, QUAD, Val};

use super::emitter::{Emitter, Quad};
use super::instruction::Terms;
use super::thread::{Positions, Thread};
use crate::schedule::context::{Axis, cells};
use crate::schedule::pass::{Pass, Storage};
use crate::schedule::total::{ROUND, Total};
use crate::schedule::uses::{crosses_threads, folded, op, reduction};

impl Emitter<'_> {
    pub(super) fn solo_pass(&mut self, pass: &Pass, group: Val) {
        let mut thread = self.thread(pass, group);
        if pass.spread.is_empty() {
            return self.positions(&mut thread);
        }
        self.with_shared_totals(&mut thread, true, |this, thread| {
            this.outer_loop(&pass.spread, thread.group[1], pass.groups[1], |this, turn| {
                thread.spread_turn = turn;
                this.positions(thread)
            })
        });
    }

    /// The turns of one loop over `dims`. It runs once along a dimension that is empty, for the
    /// instructions that lack it.
    pub(super) fn outer_turns(&mut self, dims: &[DimId]) -> Val {
        let mut turns: Val = self.b.word(1);
        for &dim in dims {
            let extent: Val = self.in_view(dim).extent;
            let some: Val = self.b.bin_const(BinOp::Max, extent, 1.0);
            turns = self.b.bin_op(BinOp::Mul, some, turns);
        }
        turns
    }

    fn outer_loop(
        &mut self,
        dims: &[DimId],
        start: Val,
        step: usize,
        body: impl FnOnce(&mut Self, Val),
    ) {
        let end: Val = self.outer_turns(dims);
        self.for_range([start, end], step, self.context.volume(dims), |this, turn| {
            let mut rest: Val = turn;
            for &dim in dims[1..].iter().rev() {
                let extent: Val = this.outer_turns(&[dim]);
                let position: Val = this.b.bin_op(BinOp::Rem, rest, extent);
                this.at.insert(dim, position);
                rest = this.b.bin_op(BinOp::Div, rest, extent);
            }
            this.at.insert(dims[0], rest);
            body(this, turn);
        });
    }

    fn positions(&mut self, thread: &mut Thread) {
        self.with_shared_totals(thread, false, |this, thread| {
            let pass = thread.pass;
            let lane = this.b.lane();
            let start = this.b.step(lane, thread.group[0], this.context.width);
            let one = this.b.word(1);
            let end = pass.dim.map_or(one, |dim| this.in_view(dim).extent);
            let (start, most) = match pass.dim.filter(|_| pass.takes_quads) {
                Some(dim) => (this.quads(thread, dim, [start, end]), QUAD),
                None => (start, this.context.volume(pass.dim.as_slice())),
            };
            this.for_range(
                [start, end],
                pass.groups[0] * this.context.width,
                most,
                |this, position| {
                    this.at.extend(pass.dim.map(|dim| (dim, position)));
                    this.body(thread, pass.unspread());
                },
            );
        });
    }

    /// Takes the positions of `dim` that make whole fours, for the thread of this `number`. Returns
    /// its position among those that are left.
    fn quads(&mut self, thread: &mut Thread, dim: DimId, [number, extent]: [Val; 2]) -> Val {
        let count: Val = self.b.bin_const(BinOp::Div, extent, QUAD as f64);
        let threads: usize = thread.pass.groups[0] * self.context.width;
        let most: usize = self.context.max_extent(dim) / QUAD;
        self.for_range([number, count], threads, most, |this, quad| {
            let first: Val = this.b.bin_const(BinOp::Mul, quad, QUAD as f64);
            for part in 0..QUAD as u8 {
                let position: Val = this.b.bin_const(BinOp::Add, first, part.into());
                this.at.insert(dim, position);
                this.quad = Some(Quad { dim, position, first, part });
                this.body(thread, &[]);
            }
        });
        self.quad = None;
        self.b.step(number, count, QUAD)
    }

    pub(super) fn body(&mut self, thread: &mut Thread, outer: &[DimId]) {
        if let Some((&dim, rest)) = outer.split_first() {
            let zero = self.b.word(0);
            return self.outer_loop(&[dim], zero, 1, |this, _| this.body(thread, rest));
        }
        for (at, &storage) in thread.pass.storage.iter().enumerate() {
            if storage != Storage::Inline {
                self.instruction(thread, at);
            }
        }
    }

    /// Clears each thread's share of some totals, runs `body`, and adds up the workgroup's shares.
    /// `over_spread` picks the totals that lack the spread dimensions, or those that have them.
    fn with_shared_totals(
        &mut self,
        thread: &mut Thread,
        over_spread: bool,
        body: impl FnOnce(&mut Self, &mut Thread),
    ) {
        let totals = thread
            .pass
            .totals
            .iter()
            .enumerate()
            .filter_map(|(at, total)| Some((at, total.as_ref()?)));
        let totals: Vec<(usize, &Total)> = totals
            .filter(|(_, total)| total.is_shared && total.lacks_spread() == over_spread)
            .collect();
        for &(at, total) in &totals {
            let identity = self.b.float(total.reduction.identity());
            self.for_count(
                cells(&thread.axes[at]),
                thread.pass.storage[at] == Storage::Private,
                &mut |this, number| {
                    let (memory, index) = this.local(thread, at, number);
                    this.b.store(memory, index, identity);
                },
            );
        }
        body(self, thread);
        let (private, spilled): (Vec<_>, Vec<_>) =
            totals.into_iter().partition(|&(at, _)| thread.pass.storage[at] == Storage::Private);
        for reduction in [Reduction::Sum, Reduction::Max] {
            let alike = private.iter().filter(|(_, total)| total.reduction == reduction);
            self.pool_private(thread, &Vec::from_iter(alike.copied()), reduction.combiner());
        }
        for (at, total) in spilled {
            self.pool_spilled(thread, at, total);
        }
    }

    /// Combines the workgroup's shares of some totals, whose cells fill the rounds together.
    fn pool_private(&mut self, thread: &Thread, totals: &[(usize, &Total)], combine: Binary) {
        // Each cell, with its total and the number of that total's first cell.
        let mut all: Vec<(usize, &Total, usize)> = Vec::new();
        for &(at, total) in totals {
            all.extend(std::iter::repeat_n((at, total, all.len()), cells(&thread.axes[at])));
        }
        let lane: Val = self.b.lane();
        for (round, members) in all.chunks(ROUND).enumerate() {
            let mut shares: Vec<Val> = Vec::new();
            for (row, &(at, _, offset)) in members.iter().enumerate() {
                let number: Val = self.b.word(round * ROUND + row - offset);
                shares.push(self.share(thread, at, number));
            }
            let value: Val = self.pool(&shares, combine);
            let number: Val = self.b.bin_const(BinOp::Add, lane, (round * ROUND) as f64);
            let has_value: Val = self.b.bin_const(BinOp::Less, lane, members.len() as f64);
            self.when(has_value, |this| {
                for own in members.chunk_by(|a, b| a.0 == b.0) {
                    let (at, total, offset) = own[0];
                    let place: (Positions, Val) = this.own_cell(&thread.axes[at], offset, number);
                    this.deliver(thread, total, place, value);
                }
            });
        }
    }

    /// The same for one long total, in a loop.
    fn pool_spilled(&mut self, thread: &Thread, at: usize, total: &Total) {
        let count: usize = cells(&thread.axes[at]);
        let lane: Val = self.b.lane();
        self.for_count(count.div_ceil(ROUND), false, &mut |this, round| {
            let first: Val = this.b.bin_const(BinOp::Mul, round, ROUND as f64);
            let mut shares: Vec<Val> = Vec::new();
            for row in 0..ROUND {
                let number: Val = this.b.bin_const(BinOp::Add, first, row as f64);
                let clamped: Val = this.b.bin_const(BinOp::Min, number, (count - 1) as f64);
                shares.push(this.share(thread, at, clamped));
            }
            let value: Val = this.pool(&shares, total.reduction.combiner());
            let number: Val = this.b.bin_op(BinOp::Add, first, lane);
            let has_value: Val = this.b.bin_const(BinOp::Less, lane, ROUND as f64);
            let place: (Positions, Val) = this.own_cell(&thread.axes[at], 0, number);
            this.when(has_value, |this| this.deliver(thread, total, place, value));
        });
    }

    fn share(&mut self, thread: &Thread, at: usize, number: Val) -> Val {
        let (memory, index) = self.local(thread, at, number);
        self.b.load(memory, index, Kind::Float, false)
    }

    /// Writes one cell of the workgroup's part of a total.
    fn deliver(&mut self, thread: &Thread, total: &Total, place: (Positions, Val), value: Val) {
        let (mut positions, is_inside) = place;
        if !total.lacks_spread() {
            positions.extend(self.here(&thread.pass.spread));
        }
        let target = self.total_cell(thread, total, &positions);
        self.store_if(is_inside, target, value);
    }

    /// Loops over `axes` inside one instruction.
    fn for_axes(
        &mut self,
        thread: &mut Thread,
        axes: &[Axis],
        body: &mut dyn FnMut(&mut Self, &mut Thread),
    ) {
        let Some((&axis, rest)) = axes.split_first() else { return body(self, thread) };
        let extent = self.extent(axis);
        let around = self.at.get(&axis.dim).copied();
        let is_unrolled = thread.pass.is_unrolled;
        let mut iteration = |this: &mut Self, position: Val| {
            this.at.insert(axis.dim, position);
            this.for_axes(thread, rest, body);
        };
        match self.b.as_word(extent).filter(|_| !axis.is_whole && is_unrolled) {
            Some(count) => self.for_count(count as usize, true, &mut iteration),
            None => {
                let zero = self.b.word(0);
                self.for_range([zero, extent], 1, axis.max_extent, iteration);
            }
        }
        self.at.extend(around.map(|position| (axis.dim, position)));
    }

    fn inner_axes(&self, pass: &Pass, dims: &Dims) -> Vec<Axis> {
        self.context.axes_of(&dims.without(pass.dim.as_slice()).without(&pass.outer))
    }

    /// Whether this iteration of the outer loops adds to what an instruction folds.
    fn counts(&mut self, pass: &Pass, instruction: &Instruction) -> Val {
        let mut counts = self.b.flag(true);
        for &dim in &pass.outer {
            let end = if instruction.loop_dims.has(dim) {
                self.in_view(dim).extent
            } else {
                self.b.word(1)
            };
            let is_always_inside =
                self.b.as_word(end).is_some_and(|end| end as usize >= self.context.max_extent(dim));
            let own = if is_always_inside {
                self.b.flag(true)
            } else {
                self.b.bin_op(BinOp::Less, self.at[&dim], end)
            };
            counts = self.b.bin_op(BinOp::And, counts, own);
        }
        counts
    }

    /// Adds `term` to this thread's part of a total.
    fn contribute(
        &mut self,
        thread: &Thread,
        at: usize,
        total: &Total,
        positions: &Positions,
        term: Val,
    ) {
        let pass = thread.pass;
        let combine = total.reduction.combiner();
        let counts = self.counts(pass, &pass.instructions[at]);
        let term = self.b.select_or(counts, term, total.reduction.identity());
        if total.is_shared {
            let number = self.flatten(&thread.axes[at], positions);
            let cell = self.local(thread, at, number);
            return self.update(cell, combine, term);
        }
        let mut is_first: Val = match total.lacks_spread() {
            true => self.b.bin_op(BinOp::Equal, thread.spread_turn, thread.group[1]),
            false => self.b.flag(true),
        };
        for dim in pass.unspread() {
            if total.axes.iter().all(|axis| axis.dim != *dim) {
                let own: Val = self.b.bin_const(BinOp::Equal, self.at[dim], 0.0);
                is_first = self.b.bin_op(BinOp::And, is_first, own);
            }
        }
        let target = self.total_cell(thread, total, positions);
        self.start_or_update(target, is_first, combine, term);
    }

    fn scatter(&mut self, thread: &mut Thread, at: usize) {
        let pass = thread.pass;
        let instruction = &thread.pass.instructions[at];
        let own_cell =
            |this: &mut Self, thread: &Thread, positions: &Positions| match pass.storage[at] {
                Storage::Nowhere => this.cell(&instruction.out, positions),
                _ => {
                    let number = this.flatten(&thread.axes[at], positions);
                    this.local(thread, at, number)
                }
            };
        let is_shared = crosses_threads(self.context.graph(), instruction);
        if !is_shared {
            let axes: Vec<Axis> = thread.axes[at].clone();
            let dims: Vec<DimId> =
                self.context.axes(instruction).iter().map(|axis| axis.dim).collect();
            self.for_axes(thread, &axes, &mut |this, thread| {
                let (memory, index) = own_cell(this, thread, &this.here(&dims));
                let zero = this.b.float(0.0);
                this.b.store(memory, index, zero);
            });
        }
        self.for_axes(
            thread,
            &self.inner_axes(pass, &instruction.loop_dims),
            &mut |this, thread| {
                let positions = this.target_of_scatter(thread, at);
                let term = this.argument(thread, at, 0);
                match &pass.totals[at] {
                    Some(total) => this.contribute(thread, at, total, &positions, term),
                    None if is_shared => {
                        let counts: Val = this.counts(pass, instruction);
                        this.add_atomically(&instruction.out, &positions, counts, term);
                    }
                    None => {
                        let cell = own_cell(this, thread, &positions);
                        this.update(cell, Binary::Add, term);
                    }
                }
            },
        );
    }

    fn instruction(&mut self, thread: &mut Thread, at: usize) {
        let pass = thread.pass;
        let instruction = &thread.pass.instructions[at];
        let graph = self.context.graph();
        if matches!(op(graph, instruction), Some(Op::Scatter { .. })) {
            return self.scatter(thread, at);
        }
        let reduction: Reduction = reduction(graph, instruction);
        let terms: Terms = Terms { at, reduction, pointing_to: Vec::new(), share: None };
        let over = folded(graph, instruction).intersection(&instruction.loop_dims);
        let kept = instruction.loop_dims.without(&over);
        let summed = self.inner_axes(pass, &over);
        self.for_axes(thread, &self.inner_axes(pass, &kept), &mut |this, thread| {
            let value = this.fold(thread, &terms, &summed);
            let positions = this.here(&kept);
            if let Some(total) = &pass.totals[at] {
                return this.contribute(thread, at, total, &positions, value);
            }
            if !matches!(instruction.out.place, Place::Tile(_)) {
                let (memory, index) = this.cell(&instruction.out, &positions);
                this.b.store(memory, index, value);
            }
            let number = this.flatten(&thread.axes[at], &positions);
            match pass.storage[at] {
                Storage::Nowhere | Storage::Inline => {}
                Storage::Registers => {
                    let register = this.b.as_word(number).expect("loops are unrolled") as usize;
                    thread.registers[at][register] = Some(value);
                }
                Storage::Private | Storage::Shared(_) | Storage::Spilled(_) => {
                    let (memory, index) = this.local(thread, at, number);
                    this.b.store(memory, index, value);
                }
            }
        });
    }
}
