//! The parallel scan of an affine recurrence.
//!
//! A product of many slopes may overflow or vanish where the state does not. So each thread checks
//! that its steps end where the next thread has started, and if any does not, one takes them all.

use sumout_ir::{Binary, Unary};
use sumout_ssa::{BinOp, Kind, Memory, UnOp, Val};

use super::emitter::Emitter;
use super::thread::Positions;
use crate::schedule::pass::Wait;
use crate::schedule::scan::Scan;

/// How many roundings apart the two ends may be, for each root of a stretch's length.
const ROUNDINGS: f64 = 16.0;

/// Some steps, counted in running order.
#[derive(Clone, Copy)]
struct Stretch {
    range: [Val; 2],
    most: usize,
}

impl Emitter<'_> {
    pub(super) fn scan(&mut self, scan: &Scan, group: Val) {
        let (row, is_inside) = self.unflatten(&scan.rows, group);
        self.at.extend(row);
        self.when(is_inside, |this| this.scan_row(scan));
    }

    fn row(&self, scan: &Scan) -> Positions {
        scan.rows.iter().map(|axis| (axis.dim, self.at[&axis.dim])).collect()
    }

    fn scan_row(&mut self, scan: &Scan) {
        let width: usize = self.context.width;
        let most: usize = self.context.max_extent(scan.time.dim);
        let steps: Val = self.in_view(scan.time.dim).extent;
        let lane: Val = self.b.lane();
        let rounded: Val = self.b.bin_const(BinOp::Add, steps, (width - 1) as f64);
        let len: Val = self.b.bin_const(BinOp::Div, rounded, width as f64);
        let first: Val = self.b.bin_op(BinOp::Mul, lane, len);
        let beyond: Val = self.b.bin_op(BinOp::Add, first, len);
        let end: Val = self.b.bin_op(BinOp::Min, beyond, steps);
        let own: Stretch = Stretch { range: [first, end], most: most.div_ceil(width) };

        let line: [Val; 2] = self.compose(scan, own);
        let origin: Val = self.read(&scan.instruction.args[0], &self.row(scan), true);
        let start: Val = self.start_of_stretch(line, origin, most.min(width));
        let reached: [Val; 2] = self.take_steps(scan, own, start);
        let expected: Val = self.apply_line(Binary::MulOrZero, line, start);
        let agrees: Val = self.agree(reached, expected, own.most);
        let has_steps: Val = self.b.bin_op(BinOp::Less, first, steps);
        let differs: Val = self.b.un_op(UnOp::Not, agrees);
        let is_wrong: Val = self.b.bin_op(BinOp::And, has_steps, differs);
        let one: Val = self.b.float(1.0);
        let doubt: Val = self.b.select_or(is_wrong, one, 0.0);

        self.wait(Wait { for_shared: true, for_global: true });
        let doubts: Val = self.pool_lanes(doubt, 1, Binary::Add);
        let is_sure: Val = self.b.bin_const(BinOp::Equal, doubts, 0.0);
        let is_doubted: Val = self.b.un_op(UnOp::Not, is_sure);
        let is_first: Val = self.b.bin_const(BinOp::Equal, lane, 0.0);
        let starts_again: Val = self.b.bin_op(BinOp::And, is_first, is_doubted);
        let all: Stretch = Stretch { range: [self.b.word(0), steps], most };
        self.when(starts_again, |this| _ = this.take_steps(scan, all, origin));
    }

    /// Slope times `x` plus offset.
    fn apply_line(&mut self, product: Binary, [slope, offset]: [Val; 2], x: Val) -> Val {
        let scaled: Val = self.b.binary(product, slope, x);
        self.b.bin_op(BinOp::Add, scaled, offset)
    }

    /// What becomes of `pair` when `advance` gets the position and the line of each step.
    fn fold_steps(
        &mut self,
        scan: &Scan,
        stretch: Stretch,
        pair: [Val; 2],
        advance: impl FnOnce(&mut Self, &Positions, [Val; 2], [Val; 2]) -> [Val; 2],
    ) -> [Val; 2] {
        let held: Memory = self.b.private(Kind::Float, 2);
        let cells: [Val; 2] = [0, 1].map(|at| self.b.word(at));
        let put = |this: &mut Self, pair: [Val; 2]| {
            cells.into_iter().zip(pair).for_each(|(cell, value)| this.b.store(held, cell, value))
        };
        let get = |this: &mut Self| cells.map(|cell| this.b.load(held, cell, Kind::Float, false));
        put(self, pair);
        let steps: Val = self.in_view(scan.time.dim).extent;
        let last: Val = self.last(steps);
        self.for_range(stretch.range, 1, stretch.most, |this, step| {
            let position: Val =
                if scan.time.backwards { this.b.bin_op(BinOp::Sub, last, step) } else { step };
            let positions: Positions = [this.row(scan), vec![(scan.time.dim, position)]].concat();
            let line = [1, 2].map(|slot| this.read(&scan.instruction.args[slot], &positions, true));
            let before: [Val; 2] = get(this);
            let after: [Val; 2] = advance(this, &positions, line, before);
            put(this, after);
        });
        get(self)
    }

    /// The steps of a stretch as one line.
    fn compose(&mut self, scan: &Scan, stretch: Stretch) -> [Val; 2] {
        let identity: [Val; 2] = [1.0, 0.0].map(|number| self.b.float(number));
        self.fold_steps(scan, stretch, identity, |this, _, line, [slope, offset]| {
            [
                this.b.binary(scan.product, line[0], slope),
                this.apply_line(scan.product, line, offset),
            ]
        })
    }

    /// What the lines of the threads before this one make of `origin`. At most `most` have any
    /// steps.
    fn start_of_stretch(&mut self, line: [Val; 2], origin: Val, most: usize) -> Val {
        let width: usize = self.context.width;
        let cells = |this: &mut Self, lane: Val| {
            [0, width].map(|start| this.b.bin_const(BinOp::Add, lane, start as f64))
        };
        self.use_shared(2 * width);
        let lane: Val = self.b.lane();
        for (cell, value) in cells(self, lane).into_iter().zip(line) {
            self.b.store(Memory::Shared, cell, value);
        }
        self.wait_for_shared();
        let before: [Val; 2] = [self.b.word(0), self.b.bin_const(BinOp::Min, lane, most as f64)];
        self.fold_range(origin, before, 1, most, |this, other, x| {
            let line =
                cells(this, other).map(|at| this.b.load(Memory::Shared, at, Kind::Float, false));
            this.apply_line(Binary::MulOrZero, line, x)
        })
    }

    /// Writes the state before each step. Returns the last state, and how large it would be if none
    /// of its terms cancelled.
    fn take_steps(&mut self, scan: &Scan, stretch: Stretch, start: Val) -> [Val; 2] {
        let size: Val = self.b.unary(Unary::Abs, start);
        self.fold_steps(scan, stretch, [start, size], |this, positions, line, [state, size]| {
            let (memory, index) = this.cell(&scan.instruction.out, positions);
            this.b.store(memory, index, state);
            let sizes: [Val; 2] = line.map(|part| this.b.unary(Unary::Abs, part));
            [this.apply_line(scan.product, line, state), this.apply_line(scan.product, sizes, size)]
        })
    }

    /// Whether the rounding of so many `steps` can explain how a state differs from `expected`.
    fn agree(&mut self, [state, size]: [Val; 2], expected: Val, steps: usize) -> Val {
        let rounding: f64 = sumout_ir::rounding(self.context.plan.target.precision);
        let allowed: Val =
            self.b.bin_const(BinOp::Mul, size, ROUNDINGS * rounding * (steps as f64).sqrt());
        // A state that has died away need not agree in its denormal bits.
        let tiny: f64 =
            if self.b.program.is_f64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        let allowed: Val = self.b.bin_const(BinOp::Add, allowed, tiny);
        let difference: Val = self.b.bin_op(BinOp::Sub, state, expected);
        let distance: Val = self.b.unary(Unary::Abs, difference);
        let is_near: Val = self.b.bin_op(BinOp::LessOrEqual, distance, allowed);
        let both: Val = self.b.bin_op(BinOp::Add, distance, allowed);
        let is_finite: Val = self.b.is_finite(both);
        self.b.bin_op(BinOp::And, is_finite, is_near)
    }
}
