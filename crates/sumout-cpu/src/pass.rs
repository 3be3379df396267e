//! One run of a region. Its dimension is cut into chunks, which threads share, and each chunk into
//! tiles, on which the instructions run in order. A sum over the dimension leaves an f64 partial
//! result for each chunk, and those are added up at the end.
//!
//! ```text
//! sum(exp(x))   chunk 0: for each tile { t = exp(x); partial[0] += sum(t) }
//!               chunk 1: for each tile { t = exp(x); partial[1] += sum(t) }
//!               out = partial[0] + partial[1]
//! ```

use std::time::Instant;

use sumout_ir::random::Key;
use sumout_ir::{Numbering, Precision, Sizes};
use sumout_plan::{LANES, Loop};

use crate::clock::{Clock, Division};
use crate::cursor::{Cursor, Slot, slot};
use crate::kernels::{Call, Counter, OPERANDS};
use crate::memory::Block;
use crate::pool::share;
use crate::program::{Counting, Instruction, Region, STREAM, Stages};
use crate::run_totals::RunTable;
use crate::totals::{Cells, Total, TotalAxis};

/// What the chunks of a region share.
pub struct Pass<'a> {
    pub region: &'a Region,
    pub cursor: &'a Cursor,
    pub sizes: &'a Sizes,
    pub key: Key,
    pub precision: Precision,
    pub scratch: &'a [Block],
    /// Those that the chunks share, and then each one's own.
    pub partials: *mut f64,
    /// The positions in a chunk, and how many chunks there are.
    pub chunk: usize,
    pub chunks: usize,
}

// SAFETY: each thread has its own scratch, and each chunk its own tiles and partial results.
unsafe impl Sync for Pass<'_> {}

/// The part of a second dimension that a thread is at, within what the cursor has in view: a slab,
/// or one step of a persistent loop.
#[derive(Clone, Copy)]
struct Subrange {
    dim: Slot,
    start: usize,
    len: usize,
}

/// Narrows no dimension.
const WHOLE: Subrange = Subrange { dim: Slot::MAX, start: 0, len: 0 };

/// What one thread has for one chunk.
struct Worker<'a> {
    /// The address of each [`Base`](crate::program::Base).
    bases: [usize; 4],
    partials: *mut f64,
    timer: Option<(&'a Clock, Instant)>,
}

impl Pass<'_> {
    #[cfg_attr(optimised, inline(always))]
    fn extent(&self, dim: Slot, subrange: Subrange) -> usize {
        if subrange.dim != WHOLE.dim && dim == subrange.dim {
            subrange.len
        } else {
            self.cursor.extents[dim]
        }
    }

    /// The length of the chunks of `region` for so many `threads`, and their number.
    pub fn divide(region: &Region, cursor: &Cursor, threads: usize) -> (usize, Division) {
        let extent = cursor.extents[region.slab.map_or(region.dim, |(dim, _)| dim)];
        if extent <= region.chunk || region.runs.as_ref().is_some_and(|runs| !runs.is_sorted()) {
            return (extent, Division::fixed(1));
        }
        let finest: usize = region.finest;
        let even: usize = extent.div_ceil(threads).next_multiple_of(LANES);
        let len: usize = even.min(region.chunk).max(finest);
        (len, Division { made: extent.div_ceil(len), most: extent.div_ceil(finest) })
    }

    fn own_partials(&self, chunk: usize) -> *mut f64 {
        self.partials.wrapping_add(self.region.partials_before(chunk))
    }

    fn run_table(&self) -> Option<RunTable<'_, impl Fn(&TotalAxis) -> usize + Copy>> {
        Some(RunTable {
            runs: self.region.runs.as_ref()?,
            partials: self.partials,
            chunk: self.chunk,
            chunks: self.chunks,
            extent: |axis: &TotalAxis| self.cursor.extents[slot(axis.dim)],
        })
    }

    fn worker(&self, thread: usize, chunk: usize) -> Worker<'_> {
        let partials = self.own_partials(chunk);
        let bases = [
            0,
            self.scratch[thread].address(0, 0).expose_provenance(),
            partials.expose_provenance(),
            self.partials.expose_provenance(),
        ];
        Worker {
            bases,
            partials,
            timer: self.region.clock.as_deref().map(|clock| (clock, Instant::now())),
        }
    }

    pub fn chunk(&self, thread: usize, chunk: usize) {
        let table = self.run_table();
        if let Some(table) = &table {
            // SAFETY: the pool gives each chunk to one thread.
            unsafe { table.clear(chunk) };
        }
        self.run_chunk(thread, chunk);
        if let Some(table) = &table {
            // SAFETY: the same.
            unsafe { table.write(chunk, self.precision) };
        }
    }

    #[cfg_attr(optimised, inline(always))]
    fn run_chunk(&self, thread: usize, chunk: usize) {
        let region = self.region;
        let mut worker = self.worker(thread, chunk);
        let first = chunk * self.chunk;
        let dim = region.slab.map_or(region.dim, |(dim, _)| dim);
        let end: usize = self.cursor.extents[dim].min(first + self.chunk);
        self.clear(&worker, false, WHOLE);
        // A region of one tile spends its time on dispatch. With a start of 0 as a constant, the
        // compiler removes much of the address arithmetic.
        if end <= region.tile && chunk == 0 && region.slab.is_none() {
            return self.tile(&mut worker, 0, end, WHOLE);
        }
        let Some(piece) = region.slab.map(|(_, piece)| piece.get()) else {
            return self.tiles(&mut worker, first..end, WHOLE);
        };
        for start in (first..end).step_by(piece) {
            let subrange = Subrange { dim, start, len: piece.min(end - start) };
            self.clear(&worker, true, subrange);
            self.tiles(&mut worker, 0..self.cursor.extents[region.dim], subrange);
            self.finish_slab(&worker, subrange);
        }
    }

    /// Takes `positions` through every step of the loop whose whole body the region is.
    pub fn persistent_loop(&self, header: &Loop, thread: usize, positions: std::ops::Range<usize>) {
        let mut worker = self.worker(thread, 0);
        let time = slot(header.dim);
        for (start, _) in header.pieces(self.cursor.extents[time]) {
            self.tiles(&mut worker, positions.clone(), Subrange { dim: time, start, len: 1 });
        }
    }

    #[cfg_attr(optimised, inline(always))]
    fn tiles(&self, worker: &mut Worker, positions: std::ops::Range<usize>, subrange: Subrange) {
        for start in positions.clone().step_by(self.region.tile) {
            self.tile(worker, start, self.region.tile.min(positions.end - start), subrange);
        }
    }

    #[cfg_attr(optimised, inline(always))]
    fn tile(&self, worker: &mut Worker, start: usize, len: usize, subrange: Subrange) {
        if len == 0 {
            return;
        }
        let instructions: &[Instruction] = &self.region.instructions;
        let mut done: usize = 0;
        for stages in &self.region.stages {
            self.kernels(&instructions[done..stages.after], worker, start, len, subrange);
            self.stages(stages, worker, start, len, subrange);
            done = stages.after;
        }
        self.kernels(&instructions[done..], worker, start, len, subrange);
    }

    #[cfg_attr(optimised, inline(always))]
    fn stages(
        &self,
        stages: &Stages,
        worker: &mut Worker,
        start: usize,
        len: usize,
        subrange: Subrange,
    ) {
        let [_, scratch, partials, _] = worker.bases;
        let call = sumout_jit::Call {
            partials,
            start,
            len,
            second_start: subrange.start,
            second_len: subrange.len,
            ..self.cursor.call(self.sizes, self.key, scratch)
        };
        // SAFETY: the function was generated for this region and its plan's memory. The tile, the
        // scratch and the partial results are this thread's own.
        unsafe { stages.function.call(&call) };
        if let Some((clock, since)) = &mut worker.timer {
            let now: Instant = Instant::now();
            clock.share(stages.costs.iter().copied(), now - *since);
            *since = now;
        }
    }

    #[cfg_attr(optimised, inline(always))]
    fn kernels(
        &self,
        instructions: &[Instruction],
        worker: &mut Worker,
        start: usize,
        len: usize,
        subrange: Subrange,
    ) {
        let Some(first) = instructions.first() else { return };
        let mut call = Call {
            at: [std::ptr::null_mut(); OPERANDS],
            rows: 1,
            sides: [1; 2],
            len,
            strides: &first.form.strides,
            counter: Counter::default(),
        };
        for instruction in instructions {
            let form = &*instruction.form;
            call.at = std::array::from_fn(|at| {
                let operand = &form.operands[at];
                let address = worker.bases[operand.base as usize]
                    + instruction.offsets[at]
                    + start * operand.advance
                    + subrange.start * operand.second_advance;
                std::ptr::with_exposed_provenance_mut(address)
            });
            if !form.is_short {
                call.rows = self.extent(instruction.rows as Slot, subrange);
                call.strides = &form.strides;
                call.sides = form.sides.map(|side| self.extent(side, subrange));
            }
            if form.is_short || (form.outer.is_empty() && form.counting.is_none()) {
                // SAFETY: loading chose the kernel and the operands together, from a plan.
                unsafe { (instruction.kernel)(&call) };
            } else {
                call.counter = self.counter(instruction, start, subrange);
                self.outer_loops(instruction, &form.outer, subrange, &mut call);
            }
            if let Some((clock, since)) = &mut worker.timer {
                let now = Instant::now();
                clock.charge(instruction.planned as usize, now - *since);
                *since = now;
            }
        }
    }

    /// What a step along a dimension adds to the instruction's counter.
    fn count_stride(&self, instruction: &Instruction, along: Slot) -> u64 {
        let Some(Counting::Elements(dims)) = &instruction.form.counting else { return 0 };
        Numbering::stride(dims, self.sizes, |dim| slot(dim) == along) as u64
    }

    fn counter(&self, instruction: &Instruction, start: usize, subrange: Subrange) -> Counter {
        match &instruction.form.counting {
            None => Counter::default(),
            Some(Counting::Size(dim)) => {
                Counter { first: self.sizes[*dim] as u64, ..Counter::default() }
            }
            Some(Counting::Elements(dims)) => {
                let per_position = self.count_stride(instruction, self.region.dim);
                let corner =
                    Numbering::element(dims, self.sizes, |dim| self.cursor.starts[slot(dim)]);
                Counter {
                    first: corner as u64
                        + start as u64 * per_position
                        + subrange.start as u64 * self.count_stride(instruction, subrange.dim),
                    per_row: self.count_stride(instruction, instruction.rows as Slot),
                    per_position,
                    key: self.key.stream(instruction.offsets[STREAM] as u32),
                }
            }
        }
    }

    /// Calls the kernel for each element of `outer`.
    fn outer_loops(
        &self,
        instruction: &Instruction,
        outer: &[(Slot, [usize; OPERANDS])],
        subrange: Subrange,
        call: &mut Call,
    ) {
        let Some(((dim, strides), inner)) = outer.split_first() else {
            // SAFETY: loading chose the kernel and the operands together, from a plan.
            return unsafe { (instruction.kernel)(call) };
        };
        let origin = call.at;
        let first = call.counter.first;
        let count_stride = self.count_stride(instruction, *dim);
        for position in 0..self.extent(*dim, subrange) {
            call.at = std::array::from_fn(|operand| {
                origin[operand].wrapping_add(position * strides[operand])
            });
            call.counter.first = first + position as u64 * count_stride;
            self.outer_loops(instruction, inner, subrange, call);
        }
        call.at = origin;
        call.counter.first = first;
    }

    /// Part number `part` of the cells of `total`, in `parts`.
    #[cfg_attr(optimised, inline(always))]
    fn cells<'t>(
        &'t self,
        total: &'t Total,
        subrange: Subrange,
        [part, parts]: [usize; 2],
    ) -> Cells<'t, impl Fn(&TotalAxis) -> usize> {
        let extent = move |axis: &TotalAxis| match axis.whole {
            true => self.sizes[axis.dim],
            false => self.extent(slot(axis.dim), subrange),
        };
        let len: usize = total.axes.first().map_or(1, extent);
        let outermost = if parts == 1 { 0..len } else { share(len, parts, part) };
        Cells { total, outermost, extent }
    }

    #[cfg_attr(optimised, inline(always))]
    fn totals(&self, by_slab: bool) -> impl Iterator<Item = &Total> {
        self.region.totals.iter().filter(move |total| total.is_by_slab == by_slab)
    }

    #[cfg_attr(optimised, inline(always))]
    fn clear(&self, worker: &Worker, by_slab: bool, subrange: Subrange) {
        for total in self.totals(by_slab) {
            // SAFETY: each chunk has its own partial results.
            unsafe { self.cells(total, subrange, [0, 1]).clear(worker.partials) };
        }
    }

    /// Writes the totals that a slab completes.
    fn finish_slab(&self, worker: &Worker, slab: Subrange) {
        for total in self.totals(true) {
            let along = total.axes.iter().find(|axis| slot(axis.dim) == slab.dim);
            let offset: usize = along.map_or(0, |axis| slab.start * axis.out_stride);
            let cells = self.cells(total, slab, [0, 1]);
            // SAFETY: no other thread has this chunk or this slab.
            unsafe { cells.finish(worker.partials, 0..0, offset, self.precision) };
        }
    }

    /// Writes part number `part` of the other totals, in `parts`. All chunks must have finished.
    pub fn combine(&self, part: usize, parts: usize) {
        if let Some(table) = self.run_table().filter(|_| part == 0) {
            // SAFETY: the chunks have finished, and no other part touches these totals.
            unsafe { table.mend(self.precision) };
        }
        let later = (1..self.chunks).map(|chunk| chunk * self.region.partials_len);
        for total in self.totals(false) {
            let cells = self.cells(total, WHOLE, [part, parts]);
            if !cells.outermost.is_empty() {
                // SAFETY: the chunks have finished, and each part has its own cells.
                unsafe { cells.finish(self.own_partials(0), later.clone(), 0, self.precision) };
            }
        }
    }
}
