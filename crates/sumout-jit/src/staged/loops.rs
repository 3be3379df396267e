//! The loops of a stage. The first takes several vectors at a turn, with plain products. The second
//! takes what is left one vector at a time, with a mask on its sums and exact products; if the first
//! met a NaN, it takes the whole row.
//!
//! ```text
//! for row {
//!     for pair of vectors { total += a * b }
//!     if total is NaN { total = 0; start again }
//!     for vector that is left { total += inside ? MulOrZero(a, b) : 0 }
//!     partial[row] += sum of total's lanes
//! }
//! ```

use std::mem::offset_of;

use sumout_ir::{Binary, DimId, Dims, Reduction};
use sumout_plan::{LANES, Layout, Region};
use sumout_ssa::{BinOp, Kind, Program, Statement, UnOp, Val};

use super::grouping::Stage;
use super::tiles::Tiles;
use crate::call::Call;
use crate::emit::{Axis, Emitter, OpenLoop, OwnLoop, Passed, Products, Unrolling};
use crate::operation::Operation;
use crate::setting::Setting;

/// Writes the stages of one function.
pub struct Stager<'a> {
    emitter: Emitter<'a>,
    region: &'a Region,
    dim: DimId,
    operations: &'a [Operation<'a>],
    /// The most positions in a tile.
    longest: usize,
}

/// One loop along the tile.
struct Sweep {
    start: Val,
    end: Val,
    /// The vectors that a turn takes.
    vectors: usize,
    /// Whether the last turn may pass the end of the tile.
    is_masked: bool,
    products: Products,
}

/// A cell of a sum along the tile, with each lane's part of it.
#[derive(Clone, Copy)]
struct Total {
    operation: usize,
    /// Its position among the operation's partial results.
    cell: usize,
    value: Val,
}

impl<'a> Stager<'a> {
    pub fn new(
        setting: &Setting<'a>,
        region: &'a Region,
        dim: DimId,
        operations: &'a [Operation<'a>],
        tiles: &Tiles,
    ) -> Self {
        let mut emitter: Emitter = Emitter::new(setting);
        emitter.cells.unstored = tiles.unstored.clone();
        emitter.cells.changing = Some(operations.iter().map(|operation| operation.out).collect());
        let start: Val = emitter.field(offset_of!(Call, start));
        let second_start: Val = emitter.field(offset_of!(Call, second_start));
        emitter.origins.extend(region.slab.map(|slab| (slab.dim, second_start)));
        emitter.origins.push((dim, start));
        if let Some(&(id, dim)) = setting.loops.last().filter(|_| region.persistent.is_some()) {
            emitter.own_loop = Some(OwnLoop { id, dim, iteration: second_start });
        }
        Self { emitter, region, dim, operations, longest: tiles.len.min(setting.capacity(dim)) }
    }

    pub fn finish(self) -> Program {
        self.emitter.finish()
    }

    pub fn stage(&mut self, stage: &Stage) {
        let zero: Val = self.emitter.builder.offset(0);
        let mut open: Vec<OpenLoop> = Vec::new();
        for &dim in &stage.looped {
            let extent: Val = match self.region.slab {
                Some(slab) if slab.dim == dim => self.emitter.field(offset_of!(Call, second_len)),
                _ => self.emitter.extent(dim),
            };
            let rows: OpenLoop = self.emitter.open_loop(zero, extent, 1);
            self.emitter.counters.push((dim, rows.counter));
            open.push(rows);
        }
        for total in self.row(stage) {
            self.add_to_partials(total);
        }
        self.emitter.counters.clear();
        while let Some(rows) = open.pop() {
            self.emitter.close_loop(rows, &[]);
        }
    }

    fn members(&self, stage: &Stage) -> impl Iterator<Item = &'a Operation<'a>> + Clone {
        stage.members.iter().map(|&at| &self.operations[at])
    }

    /// Whether running `stage` twice does no harm: it writes nothing that it reads from before.
    fn is_repeatable(&self, stage: &Stage) -> bool {
        let members = self.members(stage);
        members.clone().enumerate().all(|(at, writer)| {
            members.clone().take(at + 1).all(|reader| reader.reads().all(|read| read != writer.out))
        })
    }

    /// Takes one row of the tile, and returns its sums.
    fn row(&mut self, stage: &Stage) -> Vec<Total> {
        let lanes: usize = self.emitter.setting.lanes();
        let zero: Val = self.emitter.builder.offset(0);
        let len: Val = self.emitter.field(offset_of!(Call, len));
        let rest = |start: Val| Sweep {
            start,
            end: len,
            vectors: 1,
            is_masked: true,
            products: Products::default(),
        };
        // Independent vectors fill the waits of a short chain.
        let vectors: usize = match stage.cost {
            ..=100 => 4,
            101..=200 => 2,
            _ => 1,
        };
        // A short tile would be left mostly to the second loop.
        let vectors: usize =
            if self.longest < 4 * vectors * lanes { vectors.min(2) } else { vectors };
        let turn: usize = vectors * lanes;
        if self.longest < turn.max(LANES + 1) {
            return self.sweep(stage, rest(zero), &[]).0;
        }
        let has_totals: bool = self.members(stage).any(|own| own.instruction.partial.is_some());
        let is_plain: bool =
            self.members(stage).any(Operation::lets_zero_win) && self.is_repeatable(stage);
        if !has_totals && !is_plain && turn <= LANES {
            // The last turn stays inside the row's padding.
            return self.sweep(stage, Sweep { vectors, ..rest(zero) }, &[]).0;
        }

        let whole_turns: Val = self.emitter.builder.offset(!(turn - 1));
        let end: Val = self.emitter.builder.bin_op(BinOp::BitAnd, len, whole_turns);
        let products: Products = if is_plain { Products::plain() } else { Products::default() };
        let first = Sweep { start: zero, end, vectors, is_masked: false, products };
        let (mut totals, witness) = self.sweep(stage, first, &[]);
        let done: Val = if is_plain { self.undo_if_nan(&mut totals, witness, end) } else { end };
        self.sweep(stage, rest(done), &totals).0
    }

    /// The positions that are done: `end`, or else none, with `totals` at 0, if there was a NaN.
    fn undo_if_nan(&mut self, totals: &mut [Total], witness: Option<Val>, end: Val) -> Val {
        let watched: Vec<Val> = totals.iter().map(|total| total.value).chain(witness).collect();
        let Some(all) = self.sum_of(&watched) else { return end };
        let all: Val = self.emitter.across_lanes(Reduction::Sum, all);
        let end: Val = self.emitter.word_of(end);
        let builder = &mut self.emitter.builder;
        let is_number: Val = builder.bin_op(BinOp::Equal, all, all);
        for total in totals {
            total.value = builder.select_or(is_number, total.value, 0.0);
        }
        let none: Val = builder.word(0);
        let done: Val = builder.select(is_number, end, none);
        builder.convert(UnOp::Cast, done, Kind::Offset)
    }

    fn sum_of(&mut self, values: &[Val]) -> Option<Val> {
        values.iter().copied().reduce(|a, b| self.emitter.builder.bin_op(BinOp::Add, a, b))
    }

    /// Writes one loop, whose sums go on from `before`. Returns those, and a value that is NaN if
    /// a plain product was that no sum shows.
    fn sweep(
        &mut self,
        stage: &Stage,
        sweep: Sweep,
        before: &[Total],
    ) -> (Vec<Total>, Option<Val>) {
        let turn: usize = sweep.vectors * self.emitter.setting.lanes();
        let zero: Val = self.emitter.builder.float(0.0);
        let open: OpenLoop = self.emitter.open_loop(sweep.start, sweep.end, turn);
        self.emitter.running = Some((self.dim, open.counter));
        self.emitter.products = sweep.products;
        let left: Val = self.emitter.builder.bin_op(BinOp::Sub, sweep.end, open.counter);
        let vector = Axis { dim: self.dim, len: turn, inside: sweep.is_masked.then_some(left) };

        let mut totals: Vec<Total> = Vec::new();
        let mut passed: Vec<Passed> = Vec::new();
        for &at in &stage.members {
            let operation: &Operation = &self.operations[at];
            let unrolling: Unrolling = self.unrolling(stage, operation, vector);
            let Some((_, layout)) = &operation.instruction.partial else {
                self.emitter.operation(operation, &unrolling);
                continue;
            };
            for (positions, term) in self.emitter.terms(operation, &unrolling) {
                let start: Val = before.get(totals.len()).map_or(zero, |total| total.value);
                let current: Val = self.emitter.builder.loop_value(Kind::Float);
                let next: Val = self.emitter.combine(Binary::Add, current, term);
                passed.push(Passed { start, current, next });
                let cell: usize = positions.iter().map(|&(dim, at)| at * layout.stride(dim)).sum();
                totals.push(Total { operation: at, cell, value: next });
            }
        }

        let sums: Vec<Val> = passed.iter().map(|own| own.next).collect();
        let witnesses: Vec<Val> = std::mem::take(&mut self.emitter.products).witnesses(&sums);
        if let Some(term) = self.sum_of(&witnesses) {
            let current: Val = self.emitter.builder.loop_value(Kind::Float);
            let next: Val = self.emitter.builder.bin_op(BinOp::Add, current, term);
            passed.push(Passed { start: zero, current, next });
        }
        self.emitter.running = None;
        self.emitter.cells.forget();
        let ends: Vec<Val> = self.emitter.close_loop(open, &passed);
        for (total, &end) in totals.iter_mut().zip(&ends) {
            total.value = end;
        }
        let witness: Option<Val> = ends.get(totals.len()).copied();
        (totals, witness)
    }

    fn unrolling(&self, stage: &Stage, operation: &Operation, vector: Axis) -> Unrolling {
        let dims: Dims = operation.loop_dims().without(&stage.looped).without(&[self.dim]);
        let axis =
            |&dim: &DimId| Axis { dim, len: self.emitter.setting.capacity(dim), inside: None };
        Unrolling { vector: Some(vector), others: dims.iter().map(axis).collect() }
    }

    fn add_to_partials(&mut self, total: Total) {
        let partial: &Option<(usize, Layout)> =
            &self.operations[total.operation].instruction.partial;
        let (start, layout) = partial.as_ref().expect("a sum along the tile has partial results");
        let pointer: Val = self.emitter.partials(layout);
        let offset: Val = self.emitter.builder.offset((start + total.cell) * size_of::<f64>());
        let sum: Val = self.emitter.across_lanes(Reduction::Sum, total.value);
        self.emitter.builder.push(Statement::AddToTotal(pointer, offset, sum));
    }
}
