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
use sumout_ir::{Binary, Precision, Reduction, Sizes, row_major};
use sumout_plan::Loop;

use crate::clock::Clock;
use crate::cursor::{Cursor, Slot, slot};
use crate::kernels::{Call, Counter, OPERANDS};
use crate::memory::Block;
use crate::program::{Counting, Instruction, Region, STREAM, Stages, Total, TotalAxis};
use crate::vector::Real;

/// What the chunks of a region share.
pub struct Pass<'a> {
    pub region: &'a Region,
    pub cursor: &'a Cursor,
    pub sizes: &'a Sizes,
    pub key: Key,
    pub precision: Precision,
    pub scratch: &'a [Block],
    pub partials: *mut f64,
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
    bases: [usize; 3],
    partials: *mut f64,
    timer: Option<(&'a Clock, Instant)>,
}

impl Pass<'_> {
    #[inline(always)]
    fn extent(&self, dim: Slot, subrange: Subrange) -> usize {
        if subrange.dim != WHOLE.dim && dim == subrange.dim {
            subrange.len
        } else {
            self.cursor.extents[dim]
        }
    }

    pub fn chunks(region: &Region, cursor: &Cursor) -> usize {
        let extent = cursor.extents[region.slab.map_or(region.dim, |(dim, _)| dim)];
        if extent <= region.chunk { 1 } else { extent.div_ceil(region.chunk) }
    }

    fn worker(&self, thread: usize, chunk: usize) -> Worker<'_> {
        let partials = self.partials.wrapping_add(chunk * self.region.partials_len);
        let bases = [
            0,
            self.scratch[thread].address(0, 0).expose_provenance(),
            partials.expose_provenance(),
        ];
        Worker {
            bases,
            partials,
            timer: self.region.clock.as_deref().map(|clock| (clock, Instant::now())),
        }
    }

    pub fn chunk(&self, thread: usize, chunk: usize) {
        let region = self.region;
        let mut worker = self.worker(thread, chunk);
        let first = chunk * region.chunk;
        let dim = region.slab.map_or(region.dim, |(dim, _)| dim);
        let end = self.cursor.extents[dim].min(first + region.chunk);
        self.clear(&worker, false, WHOLE);
        // A region of one tile spends its time on dispatch. With a start of 0 as a constant, the
        // compiler removes much of the address arithmetic.
        if end <= region.tile && chunk == 0 && region.slab.is_none() {
            return self.tile(&mut worker, 0, end, WHOLE);
        }
        let Some((_, piece)) = region.slab else {
            return self.tiles(&mut worker, first..end, WHOLE);
        };
        for start in (first..end).step_by(piece) {
            let subrange = Subrange { dim, start, len: piece.min(end - start) };
            self.clear(&worker, true, subrange);
            self.tiles(&mut worker, 0..self.cursor.extents[region.dim], subrange);
            self.finish(worker.partials, 1, true, subrange);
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

    #[inline(always)]
    fn tiles(&self, worker: &mut Worker, positions: std::ops::Range<usize>, subrange: Subrange) {
        for start in positions.clone().step_by(self.region.tile) {
            self.tile(worker, start, self.region.tile.min(positions.end - start), subrange);
        }
    }

    #[inline(always)]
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

    #[inline(always)]
    fn stages(
        &self,
        stages: &Stages,
        worker: &mut Worker,
        start: usize,
        len: usize,
        subrange: Subrange,
    ) {
        let [_, scratch, partials] = worker.bases;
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

    #[inline(always)]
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
        dims.iter()
            .find(|&&dim| slot(dim) == along)
            .map_or(0, |&dim| row_major(dims, self.sizes, dim) as u64)
    }

    fn counter(&self, instruction: &Instruction, start: usize, subrange: Subrange) -> Counter {
        match &instruction.form.counting {
            None => Counter::default(),
            Some(Counting::Size(dim)) => {
                Counter { first: self.sizes[*dim] as u64, ..Counter::default() }
            }
            Some(Counting::Elements(dims)) => {
                let per_position = self.count_stride(instruction, self.region.dim);
                let corner = dims.iter().fold(0, |corner, &dim| {
                    corner * self.sizes[dim] + self.cursor.starts[slot(dim)]
                });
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

    /// Visits each row of a total's cells, with its offsets among the partial results and in the
    /// output, its length, and its stride in the output.
    fn rows(
        &self,
        axes: &[TotalAxis],
        subrange: Subrange,
        [partial, out]: [usize; 2],
        visit: &mut impl FnMut([usize; 2], usize, usize),
    ) {
        let Some((axis, inner)) = axes.split_first() else { return visit([partial, out], 1, 0) };
        let extent = self.axis_extent(axis, subrange);
        let out =
            out + if slot(axis.dim) == subrange.dim { subrange.start * axis.out_stride } else { 0 };
        if inner.is_empty() {
            return visit([partial, out], extent, axis.out_stride);
        }
        for position in 0..extent {
            self.rows(
                inner,
                subrange,
                [partial + position * axis.partial_stride, out + position * axis.out_stride],
                visit,
            );
        }
    }

    /// Visits the start and the length of each contiguous run of a total's cells among the partial
    /// results.
    fn contiguous_runs(
        &self,
        total: &Total,
        subrange: Subrange,
        mut visit: impl FnMut(usize, usize),
    ) {
        if let [outer, inner] = &total.axes[..]
            && outer.whole
            && self.axis_extent(inner, subrange) == outer.partial_stride
        {
            return visit(total.partial, self.sizes[outer.dim] * outer.partial_stride);
        }
        self.rows(&total.axes, subrange, [total.partial, 0], &mut |[first, _], len, _| {
            visit(first, len)
        });
    }

    fn axis_extent(&self, axis: &TotalAxis, subrange: Subrange) -> usize {
        if axis.whole { self.sizes[axis.dim] } else { self.extent(slot(axis.dim), subrange) }
    }

    #[inline(always)]
    fn totals(&self, by_slab: bool) -> impl Iterator<Item = &Total> {
        self.region.totals.iter().filter(move |total| total.is_by_slab == by_slab)
    }

    #[inline(always)]
    fn clear(&self, worker: &Worker, by_slab: bool, subrange: Subrange) {
        for total in self.totals(by_slab) {
            self.contiguous_runs(total, subrange, |first, len| {
                // SAFETY: a total's cells lie among the partial results of each chunk, which are
                // its own.
                let cells =
                    unsafe { std::slice::from_raw_parts_mut(worker.partials.add(first), len) };
                cells.fill(total.reduction.identity());
            });
        }
    }

    /// Writes the totals. Every chunk must have finished.
    pub fn combine(&self, chunks: usize) {
        self.finish(self.partials, chunks, false, WHOLE);
    }

    /// Combines the partial results of `chunks` from `partials` on, in their order.
    fn finish(&self, partials: *mut f64, chunks: usize, by_slab: bool, subrange: Subrange) {
        for total in self.totals(by_slab) {
            // SAFETY: those chunks have finished with these cells, and each has its own.
            let row = |chunk: usize, first: usize, len: usize| unsafe {
                std::slice::from_raw_parts_mut(
                    partials.add(chunk * self.region.partials_len + first),
                    len,
                )
            };
            if chunks > 1 {
                self.contiguous_runs(total, subrange, |first, len| {
                    for chunk in 1..chunks {
                        let pairs = row(0, first, len).iter_mut().zip(row(chunk, first, len));
                        match total.reduction {
                            Reduction::Sum => {
                                for (value, part) in pairs {
                                    *value += *part;
                                }
                            }
                            Reduction::Max => {
                                for (value, part) in pairs {
                                    *value = Binary::Max.apply(*value, *part);
                                }
                            }
                        }
                    }
                });
            }
            self.rows(
                &total.axes,
                subrange,
                [total.partial, 0],
                &mut |[first, at], len, stride| {
                    let values = row(0, first, len);
                    // SAFETY: the cells lie in the output's layout, and no other thread has this
                    // slab.
                    unsafe {
                        match self.precision {
                            Precision::F32 => write::<f32>(total.address, at, stride, values),
                            Precision::F64 => write::<f64>(total.address, at, stride, values),
                        }
                    }
                },
            );
        }
    }
}

/// # Safety
/// The elements from `first` at `stride` must be this thread's to write.
unsafe fn write<T: Real>(address: usize, first: usize, stride: usize, values: &[f64]) {
    let out = std::ptr::with_exposed_provenance_mut::<T>(address);
    for (at, &value) in values.iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { *out.add(first + at * stride) = T::of(value) };
    }
}
