//! The work around regions and matrix products, one cell for each thread.

use sumout_ir::{Binary, DimId};
use sumout_plan::View;
use sumout_ssa::{BinOp, Kind, Memory, Val};

use super::emitter::Emitter;
use crate::schedule::context::cells;
use crate::schedule::launch::Auxiliary;
use crate::schedule::pass::Total;
use crate::schedule::product::Product;
use crate::workgroup::WIDTH;

impl Emitter<'_> {
    pub(super) fn auxiliary(&mut self, work: &Auxiliary, count: usize, groups: usize, group: Val) {
        let lane = self.b.lane();
        let range = [self.b.step(lane, group, WIDTH), self.b.word(count)];
        self.for_range(range, groups * WIDTH, count, |this, number| match work {
            Auxiliary::Clear(view, axes) => {
                let place = this.unflatten(axes, number);
                let zero = this.b.float(0.0);
                this.write_in_view(view, place, zero);
            }
            Auxiliary::Finish(total) => this.finish_total(total, number),
            Auxiliary::Pack(product, operand) => this.pack(product, *operand, number),
            Auxiliary::RedoNan(product) => {
                let value = this.result_cell(product, number);
                let (memory, index) = this.dense(product, 2, number);
                this.b.store(memory, index, value);
            }
            Auxiliary::Unpack(product) => this.unpack(product, number),
        });
    }

    fn write_in_view(
        &mut self,
        view: &View,
        (positions, is_inside): (Vec<(DimId, Val)>, Val),
        value: Val,
    ) {
        let (memory, index) = self.cell(view, &positions);
        self.when(is_inside, |this| this.b.store(memory, index, value));
    }

    fn finish_total(&mut self, total: &Total, number: Val) {
        let max_extent = total.slots[0] * total.slots[1];
        let start = total.partials.expect("it has several");
        let mut slots = self.b.word(max_extent);
        // Workgroups beyond the spread dimension's size write a share only where their threads add
        // it up together.
        if let Some(spread) = total.over_spread.filter(|_| !total.is_shared) {
            let extent = self.in_view(spread).extent;
            let some = self.b.bin_const(BinOp::Max, extent, 1.0);
            slots = self.b.bin_op(BinOp::Min, some, slots);
        }
        let identity = self.b.float(total.reduction.identity());
        let value = self.fold_range(
            identity,
            slots,
            max_extent,
            total.reduction.combiner(),
            |this, slot| {
                let (memory, index) = this.partial(total, start, slot, number);
                this.b.load(memory, index, Kind::Float, true)
            },
        );
        let place = self.unflatten(&total.axes, number);
        self.write_in_view(&total.out, place, value);
    }

    fn dense(&mut self, product: &Product, operand: usize, number: Val) -> (Memory, Val) {
        self.scratch(product.dense[operand], product.len(operand), number)
    }

    fn dense_value(&mut self, product: &Product, operand: usize, coordinates: [Val; 3]) -> Val {
        let [_, rows, columns] = product.shape(operand);
        let [batch, row, column] = coordinates;
        let number = self.b.step(column, row, columns);
        let number = self.b.step(number, batch, rows * columns);
        let (memory, index) = self.dense(product, operand, number);
        self.b.load(memory, index, Kind::Float, false)
    }

    fn coordinates(&mut self, [_, rows, columns]: [usize; 3], number: Val) -> [Val; 3] {
        let line = self.b.bin_const(BinOp::Div, number, columns as f64);
        [
            self.b.bin_const(BinOp::Div, line, rows as f64),
            self.b.bin_const(BinOp::Rem, line, rows as f64),
            self.b.bin_const(BinOp::Rem, number, columns as f64),
        ]
    }

    fn pack(&mut self, product: &Product, operand: usize, number: Val) {
        let [matrix, row, column] = self.coordinates(product.shape(operand), number);
        let batch = self.b.bin_const(BinOp::Div, matrix, product.parts as f64);
        let part = self.b.bin_const(BinOp::Rem, matrix, product.parts as f64);
        let side = if operand == 0 { row } else { column };
        let term = if operand == 0 { column } else { row };
        let term = self.b.step(term, part, product.sides[2]);
        let mut positions = Vec::new();
        let mut is_inside = self.b.flag(true);
        for (axes, number) in [(0, batch), (1 + operand, side), (3, term)] {
            let (own, fits) = self.unflatten(&product.axes[axes], number);
            positions.extend(own);
            is_inside = self.b.bin_op(BinOp::And, is_inside, fits);
        }
        let value = self.read(&product.instruction.args[operand], &positions, true);
        let value = self.b.select_or(is_inside, value, 0.0);
        let (memory, index) = self.dense(product, operand, number);
        self.b.store(memory, index, value);
    }

    fn result_cell(&mut self, product: &Product, number: Val) -> Val {
        let coordinates = self.coordinates(product.shape(2), number);
        self.result_at(product, coordinates)
    }

    /// A cell of the dense result. The library lets 0 × NaN spoil it, so such a cell is summed
    /// again.
    fn result_at(&mut self, product: &Product, [matrix, row, column]: [Val; 3]) -> Val {
        let value = self.dense_value(product, 2, [matrix, row, column]);
        if !product.zero_wins {
            return value;
        }
        let is_nan = self.b.is_nan(value);
        let terms = self.b.word(product.sides[2]);
        let none = self.b.word(0);
        let zero = self.b.float(0.0);
        let terms = self.b.select(is_nan, terms, none);
        let redone = self.fold_range(zero, terms, product.sides[2], Binary::Add, |this, term| {
            let left = this.dense_value(product, 0, [matrix, row, term]);
            let right = this.dense_value(product, 1, [matrix, term, column]);
            this.b.binary(Binary::MulOrZero, left, right)
        });
        self.b.select(is_nan, redone, value)
    }

    fn unpack(&mut self, product: &Product, number: Val) {
        let [batch, row, column] =
            self.coordinates([0, 1, 2].map(|side| cells(&product.axes[side])), number);
        let value = if product.parts == 1 {
            self.result_at(product, [batch, row, column])
        } else {
            let zero = self.b.float(0.0);
            let parts = self.b.word(product.parts);
            self.fold_range(zero, parts, product.parts, Binary::Add, |this, part| {
                let matrix = this.b.step(part, batch, product.parts);
                this.dense_value(product, 2, [matrix, row, column])
            })
        };
        let place = self.unflatten(&product.axes[..3].concat(), number);
        self.write_in_view(&product.instruction.out, place, value);
    }
}
