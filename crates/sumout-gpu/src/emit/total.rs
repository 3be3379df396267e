//! Results that threads share: pooled within a workgroup, and then finished across workgroups.

use sumout_ir::{Binary, DimId};
use sumout_plan::View;
use sumout_ssa::{BinOp, Kind, Memory, Val};

use super::emitter::Emitter;
use super::thread::{Positions, Thread};
use crate::schedule::context::{Axis, cells};
use crate::schedule::epilogue::Epilogue;
use crate::schedule::total::{Finish, Partials, ROUND, Total};

impl Emitter<'_> {
    /// Cell `number` of row `slot` in the table that has a total's partial results.
    fn partial(&mut self, total: &Total, slot: Val, number: Val) -> (Memory, Val) {
        let Partials { start, row_len, .. } = total.partials.expect("it has several slots");
        let index: Val = self.b.step(number, slot, row_len);
        self.scratch(start, index)
    }

    /// Where the part of a total that belongs to `slot` goes.
    pub(super) fn slot_cell(
        &mut self,
        total: &Total,
        slot: Val,
        positions: &[(DimId, Val)],
    ) -> (Memory, Val) {
        let Some(partials) = total.partials else { return self.cell(&total.out, positions) };
        let own: Val = self.flatten(&total.axes, positions);
        let number: Val = self.b.bin_const(BinOp::Add, own, partials.offset as f64);
        self.partial(total, slot, number)
    }

    /// Combines the `count` floats of shared memory that are `stride` apart from `first`.
    fn combine_shared(&mut self, first: Val, stride: usize, count: usize, combine: Binary) -> Val {
        let mut values: Vec<Val> = Vec::new();
        for number in 0..count {
            let cell: Val = self.b.bin_const(BinOp::Add, first, (number * stride) as f64);
            values.push(self.b.load(Memory::Shared, cell, Kind::Float, false));
        }
        values.into_iter().reduce(|a, b| self.b.binary(combine, a, b)).expect("there are some")
    }

    /// Combines the values of the threads whose lanes differ by multiples of `len`. The first `len`
    /// lanes get the results.
    pub(super) fn pool_lanes(&mut self, mut value: Val, len: usize, combine: Binary) -> Val {
        let width: usize = self.context.width;
        let lane: Val = self.b.lane();
        let subgroup: usize = self.context.hardware.subgroup;
        // Within a subgroup, values pass from lane to lane, with no barrier.
        let shuffled: usize = if subgroup <= width { subgroup.max(len) } else { len };
        for distance in (len.ilog2()..shuffled.ilog2()).map(|power| 1 << power) {
            let other: Val = self.b.shuffle(value, distance);
            value = self.b.binary(combine, value, other);
        }
        let mut holders: usize = width;
        // Levels take two arrays in turns, so that each needs only one barrier.
        for start in [0, width].into_iter().cycle() {
            if holders == shuffled {
                break;
            }
            self.use_shared(2 * width);
            let own: Val = self.b.bin_const(BinOp::Add, lane, start as f64);
            self.b.store(Memory::Shared, own, value);
            self.wait_for_shared();
            let count: usize = ROUND.min(holders / shuffled);
            holders /= count;
            let column: Val = self.b.bin_const(BinOp::Rem, lane, holders as f64);
            let first: Val = self.b.bin_const(BinOp::Add, column, start as f64);
            value = self.combine_shared(first, holders, count, combine);
        }
        if len < width {
            self.wait_for_shared();
        }
        value
    }

    /// Combines each of at most [`ROUND`] values over the workgroup. Lane `i` gets result `i`.
    pub(super) fn pool(&mut self, shares: &[Val], combine: Binary) -> Val {
        if let [share] = *shares {
            return self.pool_lanes(share, 1, combine);
        }
        // Each value has a row, padded so that rows start in different banks.
        let row_len: usize = self.context.width + 1;
        let start: usize = 2 * self.context.width;
        let rows: usize = shares.len().next_power_of_two();
        self.use_shared(start + shares.len() * row_len);
        let lane: Val = self.b.lane();
        for (row, &share) in shares.iter().enumerate() {
            let cell: Val = self.b.bin_const(BinOp::Add, lane, (start + row * row_len) as f64);
            self.b.store(Memory::Shared, cell, share);
        }
        self.wait_for_shared();
        let row: Val = self.b.bin_const(BinOp::Rem, lane, rows as f64);
        let row: Val = self.b.bin_const(BinOp::Min, row, (shares.len() - 1) as f64);
        let stretch: Val = self.b.bin_const(BinOp::Div, lane, rows as f64);
        let origin: Val = self.b.word(start);
        let row_start: Val = self.b.step(origin, row, row_len);
        let first: Val = self.b.step(row_start, stretch, rows);
        let part: Val = self.combine_shared(first, 1, rows, combine);
        self.pool_lanes(part, rows, combine)
    }

    /// Whether cell `number` of a row is one of the `axes` that start at `offset`, and in view; and
    /// its positions.
    pub(super) fn own_cell(
        &mut self,
        axes: &[Axis],
        offset: usize,
        number: Val,
    ) -> (Positions, Val) {
        // For a cell before the first, the difference wraps round to a large number.
        let own: Val = self.b.bin_const(BinOp::Sub, number, offset as f64);
        let exists: Val = self.b.bin_const(BinOp::Less, own, cells(axes) as f64);
        let (positions, is_inside) = self.unflatten(axes, own);
        (positions, self.b.bin_op(BinOp::And, exists, is_inside))
    }

    fn write_in_view(&mut self, view: &View, (positions, is_inside): (Positions, Val), value: Val) {
        let cell: (Memory, Val) = self.cell(view, &positions);
        self.store_if(is_inside, cell, value);
    }

    /// Runs an `epilogue` on one cell of its `product`.
    pub(super) fn epilogue(
        &mut self,
        epilogue: &Epilogue,
        product: &View,
        (positions, is_inside): (Positions, Val),
        value: Val,
    ) {
        if epilogue.stores_product {
            self.write_in_view(product, (positions.clone(), is_inside), value);
        }
        self.at.extend(positions);
        self.product_cell = Some((product.place, value));
        let group: Val = self.b.word(0);
        let mut thread: Thread = self.thread(&epilogue.pass, group);
        self.when(is_inside, |this| this.body(&mut thread, &[]));
        self.product_cell = None;
    }

    pub(super) fn clear(&mut self, view: &View, axes: &[Axis], groups: usize, group: Val) {
        let width: usize = self.context.width;
        let lane: Val = self.b.lane();
        let range: [Val; 2] = [self.b.step(lane, group, width), self.b.word(cells(axes))];
        self.for_range(range, groups * width, cells(axes), |this, number| {
            let place: (Positions, Val) = this.unflatten(axes, number);
            let zero: Val = this.b.float(0.0);
            this.write_in_view(view, place, zero);
        });
    }

    /// How many rows of a total's table have been written.
    fn written_slots(&mut self, total: &Total) -> Val {
        let all: Val = self.b.word(total.slot_count());
        // Workgroups beyond the spread dimensions' sizes write a share only where their threads add
        // it up together.
        if total.is_shared || !total.lacks_spread() {
            return all;
        }
        let turns: Val = self.outer_turns(&total.over_spread);
        self.b.bin_op(BinOp::Min, turns, all)
    }

    pub(super) fn finish_totals(&mut self, finish: &Finish, groups: usize, group: Val) {
        let &Finish { ref totals, len, helpers, ref epilogue } = finish;
        let any: &Total = &totals[0];
        let combine: Binary = any.reduction.combiner();
        let block_len: usize = self.context.width / helpers;
        let blocks: usize = len.div_ceil(block_len);
        let lane: Val = self.b.lane();
        let column: Val = self.b.bin_const(BinOp::Rem, lane, block_len as f64);
        let helper: Val = self.b.bin_const(BinOp::Div, lane, block_len as f64);
        let slots: [Val; 2] = [helper, self.written_slots(any)];
        let end: Val = self.b.word(blocks);
        self.for_range([group, end], groups, blocks, |this, block| {
            let number: Val = this.b.step(column, block, block_len);
            let clamped: Val = this.b.bin_const(BinOp::Min, number, (len - 1) as f64);
            let identity: Val = this.b.float(any.reduction.identity());
            let add_slot = |this: &mut Self, slot: Val, so_far: Val| {
                let (memory, index) = this.partial(any, slot, clamped);
                let term: Val = this.b.load(memory, index, Kind::Float, true);
                this.b.binary(combine, so_far, term)
            };
            let share: Val = this.fold_range(identity, slots, helpers, any.slot_count(), add_slot);
            let value: Val = this.pool_lanes(share, block_len, combine);
            let has_value: Val = this.b.bin_const(BinOp::Less, lane, block_len as f64);
            this.when(has_value, |this| {
                for total in totals {
                    let offset: usize = total.partials.map_or(0, |partials| partials.offset);
                    let place: (Positions, Val) = this.own_cell(&total.axes, offset, number);
                    match epilogue {
                        Some(epilogue) => this.epilogue(epilogue, &total.out, place, value),
                        None => this.write_in_view(&total.out, place, value),
                    }
                }
            });
        });
    }
}
