//! The loops of a region as one thread runs it, and the totals that threads share.

use sumout_ir::DimId;

use super::{Emitter, kind};
use crate::schedule::pass::{Axis, Home, Pass, Total, cells};
use crate::ssa::{Kind, Memory, ROUND, Statement, Two, Val, WIDTH};

pub(super) type Positions = Vec<(DimId, Val)>;

/// A pass, and what its thread holds so far.
pub(super) struct Thread<'p> {
    pub pass: &'p Pass,
    /// The workgroup's place along the region's dimension and along the spread one.
    pub group: [Val; 2],
    /// Its number among all the pass's threads.
    number: Val,
    pub axes: Vec<Vec<Axis>>,
    privates: Vec<Option<Memory>>,
    pub registers: Vec<Vec<Option<Val>>>,
}

impl Emitter<'_> {
    pub(super) fn pass(&mut self, pass: &Pass, group: Val) {
        let [along, across] = pass.groups;
        let lane = self.b.lane();
        let axes: Vec<Vec<Axis>> =
            (0..pass.instructions.len()).map(|at| pass.local_axes(&self.context, at)).collect();
        let mut thread = Thread {
            pass,
            group: [
                self.b.with(Two::Rem, group, along as f64),
                self.b.with(Two::Div, group, along as f64),
            ],
            number: self.b.step(lane, group, WIDTH),
            privates: (0..axes.len())
                .map(|at| {
                    (pass.homes[at] == Home::Private).then(|| {
                        self.b.private(kind(pass.instructions[at].out.ty), cells(&axes[at]))
                    })
                })
                .collect(),
            registers: (0..axes.len())
                .map(|at| {
                    vec![None; if pass.homes[at] == Home::Registers { cells(&axes[at]) } else { 0 }]
                })
                .collect(),
            axes,
        };
        let Some(&spread) = pass.outer.first() else { return self.positions(&mut thread) };
        self.pooling(&mut thread, true, |this, thread| {
            this.outer_loop(spread, thread.group[1], across, |this| this.positions(thread))
        });
    }

    /// An outer loop takes a turn even if its dimension is empty, for the instructions that lack it.
    fn outer_loop(&mut self, dim: DimId, start: Val, step: usize, body: impl FnOnce(&mut Self)) {
        let extent = self.in_view(dim).1;
        let end = self.b.with(Two::Max, extent, 1.0);
        self.for_range([start, end], step, self.context.room(dim), |this, position| {
            this.at.insert(dim, position);
            body(this);
        });
    }

    fn positions(&mut self, thread: &mut Thread) {
        self.pooling(thread, false, |this, thread| {
            let pass = thread.pass;
            let lane = this.b.lane();
            let range = [
                this.b.step(lane, thread.group[0], WIDTH),
                pass.dim.map_or(this.b.word(1), |dim| this.in_view(dim).1),
            ];
            this.for_range(
                range,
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
        (0..thread.pass.instructions.len())
            .filter(|&at| thread.pass.homes[at] != Home::Inline)
            .for_each(|at| self.instruction(thread, at));
    }

    /// Runs `body` between clearing and pooling the threads' shares of the totals that lack the spread
    /// dimension, or else of the others.
    fn pooling(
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
                thread.pass.homes[at] == Home::Private,
                &mut |this, number| {
                    let (memory, index) = this.local(thread, at, number);
                    this.b.store(memory, index, identity);
                },
            );
        }
        body(self, thread);
        totals.into_iter().for_each(|(at, total)| self.pool(thread, at, total));
    }

    pub(super) fn for_count(
        &mut self,
        count: usize,
        is_unrolled: bool,
        body: &mut dyn FnMut(&mut Self, Val),
    ) {
        if !is_unrolled {
            let range = [self.b.word(0), self.b.word(count)];
            return self.for_range(range, 1, count, body);
        }
        for number in 0..count {
            let number = self.b.word(number);
            body(self, number);
        }
    }

    /// Combines the shares of a workgroup: each thread lays out a round of cells, and then each cell has a
    /// thread to add it up.
    fn pool(&mut self, thread: &Thread, at: usize, total: &Total) {
        let pass = thread.pass;
        let count = cells(&thread.axes[at]);
        let lane = self.b.lane();
        let is_private = pass.homes[at] == Home::Private;
        let busy = self.context.volume(pass.dim.as_slice()).min(WIDTH);
        self.for_count(count.div_ceil(ROUND), is_private, &mut |this, round| {
            let first = this.b.with(Two::Mul, round, ROUND as f64);
            let rows =
                this.b.as_word(first).map_or(ROUND, |first| ROUND.min(count - first as usize));
            this.for_count(rows, is_private, &mut |this, row| {
                let number = this.b.two(Two::Add, first, row);
                let number = this.b.with(Two::Min, number, (count - 1) as f64);
                let (memory, index) = this.local(thread, at, number);
                let share = this.b.load(memory, index, Kind::Float, false);
                let cell = this.b.step(lane, row, WIDTH + 1);
                this.b.store(Memory::Shared, cell, share);
            });
            this.b.push(Statement::Barrier { is_shared: true });
            let number = this.b.two(Two::Add, first, lane);
            let in_round = this.b.with(Two::Less, lane, rows as f64);
            let exists = this.b.with(Two::Less, number, count as f64);
            let has_cell = this.b.two(Two::And, in_round, exists);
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

    /// Where this workgroup's part of a total goes.
    pub(super) fn total_cell(
        &mut self,
        thread: &Thread,
        total: &Total,
        positions: &Positions,
    ) -> (Memory, Val) {
        let Some(start) = total.partials else { return self.cell(&total.out, positions) };
        let [along, across] = [0, 1]
            .map(|side| if total.slots[side] > 1 { thread.group[side] } else { self.b.word(0) });
        let slot = self.b.step(along, across, total.slots[0]);
        let number = self.flatten(&total.axes, positions);
        self.partial(total, start, slot, number)
    }

    /// Cell `number` of the array that a thread keeps for instruction `at`.
    pub(super) fn local(&mut self, thread: &Thread, at: usize, number: Val) -> (Memory, Val) {
        let Home::Spilled(row) = thread.pass.homes[at] else {
            return (thread.privates[at].expect("it has an array"), number);
        };
        let threads = thread.pass.groups[0] * thread.pass.groups[1] * WIDTH;
        let index = self.b.step(thread.number, number, threads);
        self.scratch(thread.pass.spill + row * threads, cells(&thread.axes[at]) * threads, index)
    }
}
