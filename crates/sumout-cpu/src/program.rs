//! A loaded plan, and the interpreter that runs it.

use std::time::Instant;

use smallvec::SmallVec;
use sumout_ir::random::Key;
use sumout_ir::{Binary, DimId, Precision, Reduction, Sizes, row_major};
use sumout_plan::Loop;

use crate::clock::Clock;
use crate::kernels::{Call, Counter, Kernel, OPERANDS, Strides};
use crate::memory::Block;
use crate::pool::Pool;
use crate::product::Product;
use crate::vector::Real;

pub enum Step {
    Region(Region),
    /// The plan's loop without its body, and the body.
    Loop(Loop, Vec<Step>),
}

/// A position in [`Cursor::extents`].
pub type Slot = usize;

/// The slot of no dimension, whose extent is 1.
pub const UNIT: Slot = 0;

pub fn slot(dim: DimId) -> Slot {
    dim.index() + 1
}

pub struct Region {
    pub dim: Slot,
    pub tile: usize,
    pub chunk: usize,
    pub partials_len: usize,
    pub instructions: Vec<Instruction>,
    pub totals: Vec<Total>,
    pub product: Option<Box<Product>>,
    pub windows: Vec<Window>,
    /// The bytes to fill with NaN afterwards, if the executor was asked to.
    pub poisoned: Vec<(*mut u8, usize)>,
    /// How many of the plan's instructions it has.
    pub planned: usize,
    pub clock: Option<Box<Clock>>,
}

/// What an operand's offset counts from.
#[derive(Clone, Copy, Debug, Default)]
pub enum Base {
    #[default]
    Zero,
    Scratch,
    Partials,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Operand {
    pub base: Base,
    pub offset: usize,
    /// The bytes that it moves by for each position that the tile moves by.
    pub advance: usize,
}

pub struct Instruction {
    pub kernel: Kernel,
    pub operands: [Operand; OPERANDS],
    pub strides: Strides,
    pub rows: Slot,
    pub sides: [Slot; 2],
    /// The dimensions beyond the kernel's two, with each operand's stride.
    pub outer: Vec<(Slot, [usize; OPERANDS])>,
    pub counting: Option<Box<Counting>>,
    /// Which of the plan's instructions it serves.
    pub planned: usize,
}

/// How an instruction's [`Counter`] is set.
pub enum Counting {
    Size(DimId),
    /// To the element's number among these dimensions, with the key of a stream.
    Elements(Vec<DimId>, u32),
}

/// A result that is combined from the partial results of all chunks.
pub struct Total {
    pub reduction: Reduction,
    pub partial: usize,
    pub address: usize,
    pub axes: Vec<TotalAxis>,
}

pub struct TotalAxis {
    pub dim: DimId,
    /// Whether no loop narrows it.
    pub whole: bool,
    pub partial_stride: usize,
    pub out_stride: usize,
}

/// An address that loops move.
pub struct Window {
    pub moved: Moved,
    pub origin: usize,
    /// Each loop, with the bytes that one of its turns moves the address by.
    pub terms: SmallVec<[(usize, usize); 2]>,
}

#[derive(Clone, Copy)]
pub enum Moved {
    Operand { instruction: usize, operand: usize },
    Total(usize),
    Factor(usize),
}

/// Where the loops stand.
#[derive(Default)]
pub struct Cursor {
    /// The positions of each dimension that are in view.
    pub extents: Vec<usize>,
    /// The first of them.
    pub starts: Vec<usize>,
    /// The piece that each loop is at.
    pub turns: Vec<usize>,
}

/// What a run of one phase needs.
pub struct Run<'a> {
    pub precision: Precision,
    pub sizes: &'a Sizes,
    pub key: Key,
    pub cursor: &'a mut Cursor,
    pub pool: &'a mut Pool,
    /// One for each thread.
    pub scratch: &'a [Block],
    pub partials: &'a Block,
}

/// What the chunks of a region share.
struct Pass<'a> {
    region: &'a Region,
    cursor: &'a Cursor,
    sizes: &'a Sizes,
    key: Key,
    scratch: &'a [Block],
    partials: *mut f64,
}

// SAFETY: each thread has its own scratch, and each chunk its own tiles and partial results.
unsafe impl Sync for Pass<'_> {}

impl Run<'_> {
    pub fn steps(&mut self, steps: &mut [Step]) {
        for step in steps {
            match step {
                Step::Region(region) => {
                    let started = region.clock.is_some().then(Instant::now);
                    self.region(region);
                    if let Some((clock, started)) = region.clock.as_mut().zip(started) {
                        (clock.runs, clock.elapsed) =
                            (clock.runs + 1, clock.elapsed + started.elapsed());
                    }
                }
                Step::Loop(header, body) => {
                    let dim = slot(header.dim);
                    let (start, extent) = (self.cursor.starts[dim], self.cursor.extents[dim]);
                    for (turn, len) in header.pieces(extent) {
                        self.cursor.turns[header.id] = turn;
                        (self.cursor.starts[dim], self.cursor.extents[dim]) =
                            (start + turn * header.piece, len);
                        self.steps(body);
                    }
                    (self.cursor.starts[dim], self.cursor.extents[dim]) = (start, extent);
                }
            }
        }
    }

    fn region(&mut self, region: &mut Region) {
        for Window { moved, origin, terms } in &region.windows {
            *match *moved {
                Moved::Operand { instruction, operand } => {
                    &mut region.instructions[instruction].operands[operand].offset
                }
                Moved::Total(total) => &mut region.totals[total].address,
                Moved::Factor(operand) => {
                    &mut region.product.as_mut().expect("a factor has a product").addresses[operand]
                }
            } = origin
                + terms.iter().map(|&(id, bytes)| self.cursor.turns[id] * bytes).sum::<usize>();
        }
        if let Some(product) = &mut region.product {
            product.run(self.precision, &self.cursor.extents, self.pool, self.scratch);
        }
        let extent = self.cursor.extents[region.dim];
        let chunks = if extent <= region.chunk { 1 } else { extent.div_ceil(region.chunk) };
        let partials =
            self.partials.address(0, chunks * region.partials_len * size_of::<f64>()).cast();
        let pass = Pass {
            region,
            cursor: self.cursor,
            sizes: self.sizes,
            key: self.key,
            scratch: self.scratch,
            partials,
        };
        match chunks {
            1 => pass.chunk(0, 0),
            _ => self.pool.run(chunks, &|thread, chunk| pass.chunk(thread, chunk)),
        }
        for total in &region.totals {
            match self.precision {
                Precision::F32 => pass.finish::<f32>(total, chunks),
                Precision::F64 => pass.finish::<f64>(total, chunks),
            }
        }
        for &(start, bytes) in &region.poisoned {
            // SAFETY: loading checked the range. All ones is NaN in both precisions.
            unsafe { start.write_bytes(u8::MAX, bytes) };
        }
    }
}

impl Pass<'_> {
    fn chunk(&self, thread: usize, chunk: usize) {
        let region = self.region;
        let partials = self.partials.wrapping_add(chunk * region.partials_len);
        for total in &region.totals {
            let identity = total.reduction.identity();
            // SAFETY: a total's cells lie among the partial results of each chunk.
            self.cells(&total.axes, total.partial, 0, &mut |cell, _| unsafe {
                *partials.add(cell) = identity
            });
        }
        let bases = [
            0,
            self.scratch[thread].address(0, 0).expose_provenance(),
            partials.expose_provenance(),
        ];
        let end = self.cursor.extents[region.dim].min((chunk + 1) * region.chunk);
        let (mut start, mut timer) =
            (chunk * region.chunk, region.clock.as_ref().map(|clock| (clock, Instant::now())));
        while start < end {
            let len = region.tile.min(end - start);
            for instruction in &region.instructions {
                let address = |operand: Operand| {
                    bases[operand.base as usize] + operand.offset + start * operand.advance
                };
                let mut call = Call {
                    at: instruction
                        .operands
                        .map(|operand| std::ptr::with_exposed_provenance_mut(address(operand))),
                    rows: self.cursor.extents[instruction.rows],
                    sides: instruction.sides.map(|side| self.cursor.extents[side]),
                    len,
                    strides: &instruction.strides,
                    counter: Counter::default(),
                };
                if instruction.outer.is_empty() && instruction.counting.is_none() {
                    // SAFETY: loading chose the kernel and the operands together, from a plan.
                    unsafe { (instruction.kernel)(&call) };
                } else {
                    call.counter = self.counter(instruction, start);
                    self.sweep(instruction, &instruction.outer, &mut call);
                }
                if let Some((clock, since)) = &mut timer {
                    let before = std::mem::replace(since, Instant::now());
                    clock.charge(instruction.planned, *since - before);
                }
            }
            start += len;
        }
    }

    /// What a step along a dimension adds to the instruction's counter.
    fn count_stride(&self, instruction: &Instruction, along: Slot) -> u64 {
        let Some(Counting::Elements(dims, _)) = instruction.counting.as_deref() else { return 0 };
        dims.iter()
            .find(|&&dim| slot(dim) == along)
            .map_or(0, |&dim| row_major(dims, self.sizes, dim) as u64)
    }

    fn counter(&self, instruction: &Instruction, start: usize) -> Counter {
        match instruction.counting.as_deref() {
            None => Counter::default(),
            Some(Counting::Size(dim)) => {
                Counter { first: self.sizes[*dim] as u64, ..Counter::default() }
            }
            Some(Counting::Elements(dims, stream)) => {
                let per_position = self.count_stride(instruction, self.region.dim);
                let corner = dims.iter().fold(0, |corner, &dim| {
                    corner * self.sizes[dim] + self.cursor.starts[slot(dim)]
                });
                Counter {
                    first: corner as u64 + start as u64 * per_position,
                    per_row: self.count_stride(instruction, instruction.rows),
                    per_position,
                    key: self.key.stream(*stream),
                }
            }
        }
    }

    /// Calls the kernel for each element of `outer`.
    fn sweep(
        &self,
        instruction: &Instruction,
        outer: &[(Slot, [usize; OPERANDS])],
        call: &mut Call,
    ) {
        let Some(((dim, strides), inner)) = outer.split_first() else {
            // SAFETY: loading chose the kernel and the operands together, from a plan.
            return unsafe { (instruction.kernel)(call) };
        };
        let (origin, first, count_stride) =
            (call.at, call.counter.first, self.count_stride(instruction, *dim));
        for position in 0..self.cursor.extents[*dim] {
            call.at = std::array::from_fn(|operand| {
                origin[operand].wrapping_add(position * strides[operand])
            });
            call.counter.first = first + position as u64 * count_stride;
            self.sweep(instruction, inner, call);
        }
        (call.at, call.counter.first) = (origin, first);
    }

    /// Visits a total's cells with their offsets among the partial results and in the output.
    fn cells(
        &self,
        axes: &[TotalAxis],
        partial: usize,
        out: usize,
        visit: &mut impl FnMut(usize, usize),
    ) {
        let Some((axis, inner)) = axes.split_first() else { return visit(partial, out) };
        let extent =
            if axis.whole { self.sizes[axis.dim] } else { self.cursor.extents[slot(axis.dim)] };
        for position in 0..extent {
            let (partial, out) =
                (partial + position * axis.partial_stride, out + position * axis.out_stride);
            if inner.is_empty() {
                visit(partial, out)
            } else {
                self.cells(inner, partial, out, visit)
            }
        }
    }

    /// Combines the chunks' partial results in their order.
    fn finish<T: Real>(&self, total: &Total, chunks: usize) {
        let (out, stride) =
            (std::ptr::with_exposed_provenance_mut::<T>(total.address), self.region.partials_len);
        self.cells(&total.axes, total.partial, 0, &mut |cell, at| {
            // SAFETY: every chunk has finished, and has this cell.
            let parts =
                (0..chunks).map(|chunk| unsafe { *self.partials.add(chunk * stride + cell) });
            let value = match total.reduction {
                Reduction::Sum => parts.sum(),
                Reduction::Max => {
                    parts.fold(f64::NEG_INFINITY, |top, part| Binary::Max.apply(top, part))
                }
            };
            // SAFETY: the cell lies in the output's layout.
            unsafe { *out.add(at) = T::of(value) };
        });
    }
}
