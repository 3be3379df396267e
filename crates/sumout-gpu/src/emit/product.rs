//! One tile of a matrix product. The factors are read where they lie, at their current sizes. The
//! next slice of them is fetched into registers while the last is multiplied.

use sumout_ir::Binary;
use sumout_plan::View;
use sumout_ssa::{BinOp, Kind, Memory, UnOp, Val};

use super::emitter::Emitter;
use super::thread::Positions;
use crate::schedule::context::{Axis, cells};
use crate::schedule::epilogue::Epilogue;
use crate::schedule::product::{Product, Tiling, VECTOR};

/// A slice has a multiple of this many terms.
const UNROLLED_TERMS: usize = 4;

/// A workgroup's tile, and what its thread holds. Each pair is for the rows and the columns.
struct Tile<'p> {
    product: &'p Product,
    /// The positions of its matrix in the batch, and whether that is in view.
    matrix: (Positions, Val),
    /// Its first row and column.
    origin: [Val; 2],
    part: Val,
    /// Where the thread's first cell is in the tile.
    corner: [Val; 2],
    sums: Memory,
    /// The thread's cells of each factor's next slice.
    fetched: [Memory; 2],
}

impl Tile<'_> {
    /// How far a thread's cell is from its first. Threads take runs of cells in turns.
    fn distance(&self, side: usize, cell: usize) -> usize {
        let Tiling { threads, cells, .. } = self.product.tiling;
        let run: usize = cells[side].min(VECTOR);
        cell / run * run * threads[side] + cell % run
    }

    /// Where a factor's slice starts in shared memory.
    fn slice_start(&self, side: usize) -> usize {
        side * self.product.tiling.depth * self.product.tiling.row_lens()[0]
    }
}

/// A cell of a factor that a thread fetches.
struct Fetch {
    positions: Positions,
    is_inside: Val,
    /// Where it goes in shared memory.
    cell: Val,
}

impl Emitter<'_> {
    pub(super) fn product(&mut self, product: &Product, group: Val) {
        let tile: Tile = self.tile(product, group);
        self.use_shared(product.tiling.shared_len());
        let mut is_needed: Val = tile.matrix.1;
        for side in 0..2 {
            let end: Val = self.end_of(&product.axes[1 + side]);
            let has_cells: Val = self.b.bin_op(BinOp::Less, tile.origin[side], end);
            is_needed = self.b.bin_op(BinOp::And, is_needed, has_cells);
        }
        self.when(is_needed, |this| {
            this.sum_slices(&tile);
            match &product.epilogue {
                Some(epilogue) => this.hand_tile_to(epilogue, &tile),
                None => this.write_tile(&tile),
            }
        });
    }

    /// No cell of `axes` from this number on is in view.
    fn end_of(&mut self, axes: &[Axis]) -> Val {
        let Some((&outermost, rest)) = axes.split_first() else { return self.b.word(1) };
        let extent: Val = self.extent(outermost);
        self.b.bin_const(BinOp::Mul, extent, cells(rest) as f64)
    }

    fn tile<'p>(&mut self, product: &'p Product, group: Val) -> Tile<'p> {
        let tiling: &Tiling = &product.tiling;
        let sides: [usize; 2] = tiling.sides();
        let tiles = |side: usize| cells(&product.axes[1 + side]).div_ceil(sides[side]);
        let mut rest: Val = group;
        let [column, row, part] = [tiles(1), tiles(0), tiling.parts].map(|count| {
            let digit: Val = self.b.bin_const(BinOp::Rem, rest, count as f64);
            rest = self.b.bin_const(BinOp::Div, rest, count as f64);
            digit
        });
        let lane: Val = self.b.lane();
        let thread: [Val; 2] =
            [BinOp::Div, BinOp::Rem].map(|op| self.b.bin_const(op, lane, tiling.threads[1] as f64));
        let run = |side: usize| tiling.cells[side].min(VECTOR) as f64;
        Tile {
            product,
            matrix: self.unflatten(&product.axes[0], rest),
            origin: [(row, sides[0]), (column, sides[1])]
                .map(|(tile, side)| self.b.bin_const(BinOp::Mul, tile, side as f64)),
            part,
            corner: [0, 1].map(|side| self.b.bin_const(BinOp::Mul, thread[side], run(side))),
            sums: self.b.private(Kind::Float, tiling.cells[0] * tiling.cells[1]),
            fetched: tiling.loads().map(|loads| self.b.private(Kind::Float, loads)),
        }
    }

    /// The thread's cell `number` of a factor's slice. Neighbouring threads take cells that are
    /// neighbours in memory.
    fn fetch(&mut self, tile: &Tile, side: usize, slice: Val, number: usize) -> Fetch {
        let Product { instruction, axes, tiling, .. } = tile.product;
        let factor: &View = &instruction.args[side];
        let stride = |axes: &[Axis]| axes.last().map(|axis| factor.layout.stride(axis.dim));
        let runs_along_terms: bool = stride(&axes[3]) < stride(&axes[1 + side]);
        let run: usize = if runs_along_terms { tiling.depth } else { tiling.sides()[side] };
        // The run and the width are powers of two, so no sum here carries.
        let passed: usize = number * self.context.width;
        let lane: Val = self.b.lane();
        let [along, across] =
            [(BinOp::Rem, passed % run), (BinOp::Div, passed / run)].map(|(op, passed)| {
                let own: Val = self.b.bin_const(op, lane, run as f64);
                self.b.bin_const(BinOp::Add, own, passed as f64)
            });
        let [line, term] = if runs_along_terms { [across, along] } else { [along, across] };

        let whole_line: Val = self.b.bin_op(BinOp::Add, tile.origin[side], line);
        let (line_positions, has_line) = self.unflatten(&axes[1 + side], whole_line);
        let whole_term: Val = self.b.step(term, slice, tiling.depth);
        let (term_positions, has_term) = self.unflatten(&axes[3], whole_term);
        let column: Val = self.b.bin_const(BinOp::Add, line, tile.slice_start(side) as f64);
        Fetch {
            positions: [tile.matrix.0.clone(), line_positions, term_positions].concat(),
            is_inside: self.b.bin_op(BinOp::And, has_line, has_term),
            cell: self.b.step(column, term, tiling.row_lens()[side]),
        }
    }

    fn for_fetches(
        &mut self,
        tile: &Tile,
        slice: Val,
        mut body: impl FnMut(&mut Self, usize, Val, Fetch),
    ) {
        for (side, loads) in tile.product.tiling.loads().into_iter().enumerate() {
            for number in 0..loads {
                let fetch: Fetch = self.fetch(tile, side, slice, number);
                let index: Val = self.b.word(number);
                body(self, side, index, fetch);
            }
        }
    }

    fn start_fetching(&mut self, tile: &Tile, slice: Val) {
        self.for_fetches(tile, slice, |this, side, index, fetch| {
            let value: Val =
                this.read(&tile.product.instruction.args[side], &fetch.positions, false);
            this.b.store(tile.fetched[side], index, value);
        });
    }

    /// Puts what was fetched into shared memory, and returns whether it is all finite.
    fn share_fetched(&mut self, tile: &Tile, slice: Val) -> Val {
        let mut are_finite: Val = self.b.flag(true);
        self.for_fetches(tile, slice, |this, side, index, fetch| {
            let fetched: Val = this.b.load(tile.fetched[side], index, Kind::Float, false);
            let value: Val = this.b.select_or(fetch.is_inside, fetched, 0.0);
            this.b.store(Memory::Shared, fetch.cell, value);
            if tile.product.zero_wins {
                let is_finite: Val = this.b.is_finite(value);
                are_finite = this.b.bin_op(BinOp::And, are_finite, is_finite);
            }
        });
        are_finite
    }

    fn sum_slices(&mut self, tile: &Tile) {
        let &Product { ref axes, tiling, zero_wins, .. } = tile.product;
        let zero: Val = self.b.float(0.0);
        for cell in 0..tiling.cells[0] * tiling.cells[1] {
            let index: Val = self.b.word(cell);
            self.b.store(tile.sums, index, zero);
        }
        self.start_fetching(tile, tile.part);
        let alarm: (Memory, Val) = (Memory::Shared, self.b.word(tiling.shared_len() - 1));
        if zero_wins {
            self.b.store(alarm.0, alarm.1, zero);
            self.wait_for_shared();
        }

        let terms: Val = self.end_of(&axes[3]);
        let rounded: Val = self.b.bin_const(BinOp::Add, terms, (tiling.depth - 1) as f64);
        let slices: Val = self.b.bin_const(BinOp::Div, rounded, tiling.depth as f64);
        let most_slices: usize = cells(&axes[3]).div_ceil(tiling.depth);
        self.for_range([tile.part, slices], tiling.parts, most_slices, |this, slice| {
            let are_finite: Val = this.share_fetched(tile, slice);
            if zero_wins {
                let needs_care: Val = this.b.un_op(UnOp::Not, are_finite);
                let one: Val = this.b.float(1.0);
                this.store_if(needs_care, alarm, one);
            }
            this.wait_for_shared();
            if most_slices > tiling.parts {
                let next: Val = this.b.bin_const(BinOp::Add, slice, tiling.parts as f64);
                this.start_fetching(tile, next);
            }
            if zero_wins {
                // Among finite numbers, zero wins by itself.
                let raised: Val = this.b.load(alarm.0, alarm.1, Kind::Float, false);
                let is_quiet: Val = this.b.bin_const(BinOp::Equal, raised, 0.0);
                let is_raised: Val = this.b.un_op(UnOp::Not, is_quiet);
                this.when(is_quiet, |this| this.multiply_slices(tile, Binary::Mul));
                this.when(is_raised, |this| this.multiply_slices(tile, Binary::MulOrZero));
            } else {
                this.multiply_slices(tile, Binary::Mul);
            }
            this.wait_for_shared();
        });
    }

    fn multiply_slices(&mut self, tile: &Tile, function: Binary) {
        // The usual case is unrolled, so that its reads of shared memory overlap its arithmetic.
        let unrolled: usize = if function == Binary::Mul { UNROLLED_TERMS } else { 1 };
        self.for_count(tile.product.tiling.depth / unrolled, false, &mut |this, turn| {
            for offset in 0..unrolled {
                let offset: Val = this.b.word(offset);
                let term: Val = this.b.step(offset, turn, unrolled);
                this.multiply_term(tile, function, term);
            }
        });
    }

    fn multiply_term(&mut self, tile: &Tile, function: Binary, term: Val) {
        let tiling: Tiling = tile.product.tiling;
        let [left, right] = [0, 1].map(|side| {
            let first: Val = self.b.step(tile.corner[side], term, tiling.row_lens()[side]);
            let load = |cell: usize| {
                let offset: usize = tile.slice_start(side) + tile.distance(side, cell);
                let index: Val = self.b.bin_const(BinOp::Add, first, offset as f64);
                self.b.load(Memory::Shared, index, Kind::Float, false)
            };
            Vec::from_iter((0..tiling.cells[side]).map(load))
        });
        let pairs = left.iter().flat_map(|&a| right.iter().map(move |&b| [a, b]));
        for (cell, factors) in pairs.enumerate() {
            let index: Val = self.b.word(cell);
            let before: Val = self.b.load(tile.sums, index, Kind::Float, false);
            let after: Val = self.add_product(function, factors, before);
            self.b.store(tile.sums, index, after);
        }
    }

    /// The positions of the row or column that is `distance` from the thread's first.
    fn line(&mut self, tile: &Tile, side: usize, distance: Val) -> (Positions, Val) {
        let first: Val = self.b.bin_op(BinOp::Add, tile.origin[side], tile.corner[side]);
        let line: Val = self.b.bin_op(BinOp::Add, first, distance);
        self.unflatten(&tile.product.axes[1 + side], line)
    }

    /// The positions of the thread's cells in one row, and whether each is in view.
    fn cells_of_row(&mut self, tile: &Tile, distance: Val) -> Vec<(Positions, Val)> {
        let row: (Positions, Val) = self.line(tile, 0, distance);
        let place = |cell: usize| {
            let distance: Val = self.b.word(tile.distance(1, cell));
            let column: (Positions, Val) = self.line(tile, 1, distance);
            let positions: Positions = [&tile.matrix.0[..], &row.0, &column.0].concat();
            (positions, self.b.bin_op(BinOp::And, row.1, column.1))
        };
        (0..tile.product.tiling.cells[1]).map(place).collect()
    }

    fn write_tile(&mut self, tile: &Tile) {
        let [rows, columns] = tile.product.tiling.cells;
        for row in 0..rows {
            let distance: Val = self.b.word(tile.distance(0, row));
            for (cell, (positions, is_inside)) in
                (row * columns..).zip(self.cells_of_row(tile, distance))
            {
                let index: Val = self.b.word(cell);
                let sum: Val = self.b.load(tile.sums, index, Kind::Float, false);
                let target: (Memory, Val) =
                    self.slot_cell(&tile.product.total, tile.part, &positions);
                self.store_if(is_inside, target, sum);
            }
        }
    }

    /// The rows are a loop, so that the code stays short.
    fn hand_tile_to(&mut self, epilogue: &Epilogue, tile: &Tile) {
        let Tiling { threads, cells: [rows, columns], .. } = tile.product.tiling;
        // An array that a loop indexes cannot stay in registers, as the sums must.
        let copy: Memory = self.b.private(Kind::Float, rows * columns);
        self.for_count(rows * columns, true, &mut |this, index| {
            let sum: Val = this.b.load(tile.sums, index, Kind::Float, false);
            this.b.store(copy, index, sum);
        });
        let run: usize = rows.min(VECTOR);
        self.for_count(rows, rows == 1, &mut |this, row| {
            let within: Val = this.b.bin_const(BinOp::Rem, row, run as f64);
            let runs: Val = this.b.bin_const(BinOp::Div, row, run as f64);
            let distance: Val = this.b.step(within, runs, run * threads[0]);
            for (column, place) in this.cells_of_row(tile, distance).into_iter().enumerate() {
                let column: Val = this.b.word(column);
                let index: Val = this.b.step(column, row, columns);
                let sum: Val = this.b.load(copy, index, Kind::Float, false);
                this.epilogue(epilogue, &tile.product.instruction.out, place, sum);
            }
        });
    }
}
