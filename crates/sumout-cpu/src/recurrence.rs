//! A recurrence x ← a x + b along a whole row. Four steps are composed into one, which does not wait
//! for x, so the processor waits only once in four.
//!
//! A long row is cut into blocks. Each block's steps compose into one line, which gives the start of
//! the next block. Many threads first find all the lines, and then write all the blocks. One thread
//! does both at once, and gets the same bits.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::OnceLock;

use sumout_ir::Precision;
use sumout_plan::{MOST_CHUNKS, affine_blocks};

use crate::clock::Division;
use crate::pool::{Pool, share};
use crate::vector::Real;

const STEPS: usize = 4;
/// How much larger than the states at its ends a line's terms may be, and so how much may cancel.
const MOST_CANCELLED: f64 = 16.0;

pub struct Recurrence {
    /// Those of the states, the start, the slopes and the offsets,
    pub addresses: [usize; 4],
    /// and the bytes from one position of each to the next.
    pub strides: [usize; 4],
    pub backwards: bool,
    pub zero_wins: bool,
}

/// What some steps do to the state.
#[derive(Clone, Copy)]
struct Line {
    slope: f64,
    offset: f64,
}

impl Line {
    const IDENTITY: Self = Self { slope: 1.0, offset: 0.0 };

    #[cfg_attr(optimised, inline(always))]
    fn then<T: Real>(self, a: T, b: T) -> Self {
        Self { slope: a.wide() * self.slope, offset: a.wide() * self.offset + b.wide() }
    }

    /// The state after `x`, unless only the steps themselves can tell.
    fn after<T: Real>(self, x: T) -> Option<T> {
        let scaled: f64 = self.slope * x.wide();
        let end: T = T::of(scaled + self.offset);
        let room: f64 = MOST_CANCELLED * x.wide().abs().max(end.wide().abs());
        (end.wide().is_finite() && scaled.abs() <= room).then_some(end)
    }
}

impl Recurrence {
    /// Takes so many `steps`, which are within the capacity of its operands.
    pub fn run(&self, steps: usize, precision: Precision, pool: &mut Pool, threads: usize) {
        match precision {
            Precision::F32 => Row::<f32>::new(self, steps).run(pool, threads),
            Precision::F64 => Row::<f64>::new(self, steps).run(pool, threads),
        }
    }
}

/// A recurrence's operands, in the order of its steps.
struct Row<T> {
    firsts: [usize; 4],
    strides: [isize; 4],
    steps: usize,
    zero_wins: bool,
    real: PhantomData<T>,
}

impl<T: Real + Send + Sync> Row<T> {
    fn new(recurrence: &Recurrence, steps: usize) -> Self {
        let Recurrence { addresses, strides, backwards, zero_wins } = *recurrence;
        let first: usize = if backwards { steps.saturating_sub(1) } else { 0 };
        Self {
            firsts: std::array::from_fn(|operand| addresses[operand] + first * strides[operand]),
            strides: strides
                .map(|bytes| if backwards { -(bytes as isize) } else { bytes as isize }),
            steps,
            zero_wins,
            real: PhantomData,
        }
    }

    #[cfg_attr(optimised, inline(always))]
    fn cell(&self, operand: usize, step: usize) -> *mut T {
        let shift: isize = step as isize * self.strides[operand];
        std::ptr::with_exposed_provenance_mut(self.firsts[operand].wrapping_add_signed(shift))
    }

    fn run(&self, pool: &mut Pool, threads: usize) {
        if self.steps == 0 {
            return;
        }
        // SAFETY: there is a first step.
        let mut x: T = unsafe { *self.cell(1, 0) };
        let blocks: usize = affine_blocks(self.steps);
        let block = |number: usize| share(self.steps, blocks, number);
        if blocks == 1 {
            self.take::<true, false>(block(0), x);
            return;
        }
        // Two threads that each took a block twice would gain nothing.
        if threads.min(pool.threads()) < 3 {
            return pool.run_divided(1, Division { made: 1, most: blocks / 2 }, &|_, _| {
                (0..blocks).fold(x, |x, number| {
                    let (end, line) = self.take::<true, true>(block(number), x);
                    line.after(x).unwrap_or(end)
                });
            });
        }
        let lines: [OnceLock<Line>; MOST_CHUNKS] = [const { OnceLock::new() }; MOST_CHUNKS];
        pool.run(threads, blocks - 1, &|_, number| {
            lines[number].get_or_init(|| self.take::<false, true>(block(number), x).1);
        });
        let mut starts: [T; MOST_CHUNKS] = [x; MOST_CHUNKS];
        for (number, line) in lines.iter().map_while(OnceLock::get).enumerate() {
            x = line.after(x).unwrap_or_else(|| self.take::<true, false>(block(number), x).0);
            starts[number + 1] = x;
        }
        pool.run(threads, blocks, &|_, number| {
            self.take::<true, false>(block(number), starts[number]);
        });
    }

    /// Takes some `steps` from `x`, which no other thread may be writing. It gives the state after
    /// them if it `WRITES`, and their line if it `COMPOSES`.
    fn take<const WRITES: bool, const COMPOSES: bool>(
        &self,
        steps: Range<usize>,
        mut x: T,
    ) -> (T, Line) {
        let zero: T = T::of(0.0);
        // SAFETY: every step is below the row's length.
        let read = |operand: usize, step: usize| unsafe { *self.cell(operand, step) };
        // SAFETY: the same, and blocks do not overlap.
        let write = |step: usize, state: T| unsafe { *self.cell(0, step) = state };
        let one_by_one = |steps: Range<usize>, x: T| {
            steps.fold(x, |x, step| {
                write(step, x);
                let [a, b] = [2, 3].map(|operand| read(operand, step));
                if self.zero_wins && (a == zero || x == zero) { b } else { a * x + b }
            })
        };
        let compose = |steps: Range<usize>, line: Line| {
            steps.fold(line, |line, step| line.then(read(2, step), read(3, step)))
        };

        let mut line: Line = Line::IDENTITY;
        let rest: Range<usize> = steps.end - steps.len() % STEPS..steps.end;
        for first in (steps.start..rest.start).step_by(STEPS) {
            let a: [T; STEPS] = std::array::from_fn(|at| read(2, first + at));
            let b: [T; STEPS] = std::array::from_fn(|at| read(3, first + at));
            let mut within: [T; STEPS] = [x; STEPS];
            let mut slope: T = a[0];
            let mut offset: T = b[0];
            for at in 1..STEPS {
                within[at] = a[at - 1] * within[at - 1] + b[at - 1];
                slope = a[at] * slope;
                offset = a[at] * offset + b[at];
            }
            // A slope may underflow, where the steps themselves do not.
            if COMPOSES && slope == zero {
                line = compose(first..first + STEPS, line);
            } else if COMPOSES {
                line = line.then(slope, offset);
            }
            let after: T = slope * x + offset;
            // Any infinity or NaN on the way shows in this.
            let witness: T = (after + within[STEPS - 1]) * zero;
            if WRITES && (witness.is_nan() || slope == zero) {
                x = one_by_one(first..first + STEPS, x);
            } else if WRITES {
                (first..).zip(within).for_each(|(step, state)| write(step, state));
                x = after;
            }
        }
        (if WRITES { one_by_one(rest.clone(), x) } else { x }, compose(rest, line))
    }
}
