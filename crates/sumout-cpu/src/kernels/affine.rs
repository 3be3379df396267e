//! A recurrence x ← a x + b along a whole row. Four steps are composed into one, which does not wait
//! for x, so the processor waits only once in four.

use sumout_ir::{Binary, Time};

use super::call::{Body, Call, Kernel, kernel};
use crate::vector::{Real, Vector};

const STEPS: usize = 4;

struct Affine<const BACKWARDS: bool, const ZERO_WINS: bool>;

impl<const BACKWARDS: bool, const ZERO_WINS: bool> Affine<BACKWARDS, ZERO_WINS> {
    #[inline(always)]
    fn exact_step<T: Real>(x: T, a: T, b: T) -> T {
        let zero: T = T::of(0.0);
        if ZERO_WINS && (a == zero || x == zero) { b } else { a * x + b }
    }
}

impl<const BACKWARDS: bool, const ZERO_WINS: bool> Body for Affine<BACKWARDS, ZERO_WINS> {
    #[inline(always)]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        let Call { len, at: operands, .. } = *call;
        let zero: V::Real = Real::of(0.0);
        let strides = call.strides.position;
        let cell = |operand: usize, step: usize| -> *mut V::Real {
            let position: usize = if BACKWARDS { len - 1 - step } else { step };
            operands[operand].wrapping_add(position * strides[operand]).cast()
        };
        // SAFETY: a call has at least one position, and every step is below its length.
        unsafe {
            let mut x: V::Real = *cell(1, 0);
            let mut step: usize = 0;
            while step < len {
                while step + STEPS <= len {
                    let a: [V::Real; STEPS] = std::array::from_fn(|at| *cell(2, step + at));
                    let b: [V::Real; STEPS] = std::array::from_fn(|at| *cell(3, step + at));
                    let mut within: [V::Real; STEPS] = [x; STEPS];
                    let mut slope: V::Real = a[0];
                    let mut offset: V::Real = b[0];
                    for at in 1..STEPS {
                        within[at] = a[at - 1] * within[at - 1] + b[at - 1];
                        slope = a[at] * slope;
                        offset = a[at] * offset + b[at];
                    }
                    let after: V::Real = slope * x + offset;
                    // Any infinity or NaN on the way shows in this, and a slope may underflow.
                    let witness: V::Real = (after + within[STEPS - 1]) * zero;
                    if witness.is_nan() || slope == zero {
                        break;
                    }
                    for (at, value) in within.into_iter().enumerate() {
                        *cell(0, step + at) = value;
                    }
                    x = after;
                    step += STEPS;
                }
                for _ in 0..STEPS.min(len - step) {
                    *cell(0, step) = x;
                    x = Self::exact_step(x, *cell(2, step), *cell(3, step));
                    step += 1;
                }
            }
        }
    }
}

pub fn choose<V: Vector>(time: Time, product: Binary) -> Kernel {
    match (time.backwards, product == Binary::MulOrZero) {
        (false, false) => kernel::<V, Affine<false, false>>,
        (false, true) => kernel::<V, Affine<false, true>>,
        (true, false) => kernel::<V, Affine<true, false>>,
        (true, true) => kernel::<V, Affine<true, true>>,
    }
}
