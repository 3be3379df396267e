//! The loops of a region as one thread runs it, and the totals that threads share.

use sumout_ir::DimId;
use sumout_ssa::{BinOp, Kind, Memory, Statement, Val};

use super::emitter::Emitter;
use super::thread::Thread;
use crate::schedule::context::cells;
use crate::schedule::pass::{Pass, Storage, Total};
use crate::workgroup::{ROUND, WIDTH};

impl Emitter<'_> {
    pub(super) fn pass(&mut self, pass: &Pass, group: Val) {
        let mut thread = self.thread(pass, group);
        let Some(&spread) = pass.outer.first() else { return self.positions(&mut thread) };
        self.with_shared_totals(&mut thread, true, |this, thread| {
            this.outer_loop(spread, thread.group[1], pass.groups[1], |this| this.positions(thread))
        });
    }

    /// An outer loop runs once even if its dimension is empty, for the instructions that lack it.
    fn outer_loop(&mut self, dim: DimId, start: Val, step: usize, body: impl FnOnce(&mut Self)) {
        let extent = self.in_view(dim).extent;
        let end = self.b.bin_const(BinOp::Max, extent, 1.0);
        self.for_range([start, end], step, self.context.max_extent(dim), |this, position| {
            this.at.insert(dim, position);
            body(this);
        });
    }

    fn positions(&mut self, thread: &mut Thread) {
        self.with_shared_totals(thread, false, |this, thread| {
            let pass = thread.pass;
            let lane = this.b.lane();
            let start = this.b.step(lane, thread.group[0], WIDTH);
            let one = this.b.word(1);
            let end = pass.dim.map_or(one, |dim| this.in_view(dim).extent);
            this.for_range(
                [start, end],
                pass.groups[0] * WIDTH,
                this.context.volume(pass.dim.as_slice()),
                |this, position| {
                    this.at.extend(pass.dim.map(|dim| (dim, position)));
                    this.body(thread, pass.outer.get(1..).unwrap_or_default());
                },
            );
        });
    }

    fn body(&mut self, thread: &mut Thread, outer: &[DimId]) {
        if let Some((&dim, rest)) = outer.split_first() {
            let zero = self.b.word(0);
            return self.outer_loop(dim, zero, 1, |this| this.body(thread, rest));
        }
        for (at, &storage) in thread.pass.storage.iter().enumerate() {
            if storage != Storage::Inline {
                self.instruction(thread, at);
            }
        }
    }

    /// Clears each thread's share of some totals, runs `body`, and adds up the workgroup's shares.
    /// `over_spread` picks the totals that lack the spread dimension, or those that have it.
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
            .filter(|(_, total)| total.is_shared && total.over_spread.is_some() == over_spread)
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
        for (at, total) in totals {
            self.reduce_workgroup(thread, at, total);
        }
    }

    /// Combines the shares of a workgroup: each thread writes [`ROUND`] cells at a time to shared
    /// memory, and then each cell has a thread to add it up.
    fn reduce_workgroup(&mut self, thread: &Thread, at: usize, total: &Total) {
        let pass = thread.pass;
        let count = cells(&thread.axes[at]);
        let lane = self.b.lane();
        let is_private = pass.storage[at] == Storage::Private;
        let busy = self.context.volume(pass.dim.as_slice()).min(WIDTH);
        self.for_count(count.div_ceil(ROUND), is_private, &mut |this, round| {
            let first = this.b.bin_const(BinOp::Mul, round, ROUND as f64);
            let rows =
                this.b.as_word(first).map_or(ROUND, |first| ROUND.min(count - first as usize));
            this.for_count(rows, is_private, &mut |this, row| {
                let number = this.b.bin_op(BinOp::Add, first, row);
                let number = this.b.bin_const(BinOp::Min, number, (count - 1) as f64);
                let (memory, index) = this.local(thread, at, number);
                let share = this.b.load(memory, index, Kind::Float, false);
                let cell = this.b.step(lane, row, WIDTH + 1);
                this.b.store(Memory::Shared, cell, share);
            });
            this.b.push(Statement::Barrier { is_shared: true });
            let number = this.b.bin_op(BinOp::Add, first, lane);
            let in_round = this.b.bin_const(BinOp::Less, lane, rows as f64);
            let exists = this.b.bin_const(BinOp::Less, number, count as f64);
            let has_cell = this.b.bin_op(BinOp::And, in_round, exists);
            this.when(has_cell, |this| {
                let identity = this.b.float(total.reduction.identity());
                let end = this.b.word(busy);
                let value = this.fold_range(
                    identity,
                    end,
                    busy,
                    total.reduction.combiner(),
                    |this, other| {
                        let cell = this.b.step(other, lane, WIDTH + 1);
                        this.b.load(Memory::Shared, cell, Kind::Float, false)
                    },
                );
                let (mut positions, is_inside) = this.unflatten(&thread.axes[at], number);
                positions.extend(
                    pass.outer
                        .first()
                        .filter(|_| total.over_spread.is_none())
                        .map(|dim| (*dim, this.at[dim])),
                );
                let (memory, index) = this.total_cell(thread, total, &positions);
                this.when(is_inside, |this| this.b.store(memory, index, value));
            });
            this.b.push(Statement::Barrier { is_shared: true });
        });
    }
}
