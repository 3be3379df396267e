//! Kernels that convert between types or make values from their positions.

use sumout_ir::random::{FINE_STEP, coarse_uniform};
use sumout_plan::{LANES, NARROW_LANES};
use sumout_ssa::elementary;

use super::call::{Body, Call};
use crate::vector::{Real, Vector};

/// # Safety
/// The call must have one argument that varies along the row.
#[cfg_attr(optimised, inline(always))]
unsafe fn convert<V: Vector>(call: &Call, function: impl Fn(V::Real) -> V::Real) {
    // SAFETY: the caller's promise. Only scalar kernels meet narrow rows.
    unsafe {
        if const { V::WIDTH == 1 } {
            convert_blocks::<_, NARROW_LANES>(call, function)
        } else {
            convert_blocks::<_, LANES>(call, function)
        }
    }
}

/// # Safety
/// As for [`convert`], with rows that are padded to a multiple of `BLOCK`.
#[cfg_attr(optimised, inline(always))]
unsafe fn convert_blocks<T: Real, const BLOCK: usize>(call: &Call, function: impl Fn(T) -> T) {
    for row in 0..call.rows {
        let out = call.row::<[T; BLOCK]>(0, row);
        let source = call.row::<[T; BLOCK]>(1, row);
        for block in 0..call.len.div_ceil(BLOCK) {
            // SAFETY: rows are padded to whole blocks.
            let mut lanes = unsafe { *source.add(block) };
            for lane in &mut lanes {
                *lane = function(*lane);
            }
            // SAFETY: as above.
            unsafe { *out.add(block) = lanes };
        }
    }
}

pub struct ToFloat;

impl Body for ToFloat {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        // SAFETY: the caller's promise.
        unsafe { convert::<V>(call, |index: V::Real| Real::of_integer(index.index() as i32)) }
    }
}

pub struct ToIndex;

impl Body for ToIndex {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        let last = call.counter.first.saturating_sub(1) as usize;
        // SAFETY: the caller's promise.
        unsafe { convert::<V>(call, |x: V::Real| Real::of_index((x.wide() as usize).min(last))) }
    }
}

pub struct Count<const AS_INDEX: bool>;

impl<const AS_INDEX: bool> Body for Count<AS_INDEX> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        let out = call.row::<V::Real>(0, 0);
        let first = call.counter.first as usize;
        for at in 0..call.len {
            let count =
                if AS_INDEX { Real::of_index(first + at) } else { Real::of((first + at) as f64) };
            // SAFETY: the position is below the call's length.
            unsafe { *out.add(at) = count };
        }
    }
}

/// The vector form of [`sumout_ir::random::Key::draw`].
pub struct Random<const NORMAL: bool>;

impl<const NORMAL: bool> Body for Random<NORMAL> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        let counter = call.counter;
        for row in 0..call.rows {
            for block in (0..call.len).step_by(LANES) {
                let first = counter.first
                    + row as u64 * counter.per_row
                    + block as u64 * counter.per_position;
                let mut fine = [V::Real::of(0.0); LANES];
                let mut coarse = [V::Real::of(0.0); LANES];
                for lane in 0..LANES {
                    let [high, low] = counter.key.bits(first + lane as u64 * counter.per_position);
                    fine[lane] = Real::of_integer((high >> 1) as i32);
                    coarse[lane] = Real::of(coarse_uniform(low).into());
                }
                for at in (0..LANES.min(call.len - block)).step_by(V::WIDTH) {
                    // SAFETY: the width divides `LANES`, and rows are padded to whole vectors.
                    unsafe {
                        let fine = V::load(isa, fine.as_ptr().add(at));
                        let mut draw = V::load(isa, coarse.as_ptr().add(at));
                        if NORMAL {
                            let log =
                                elementary::log((fine + fine.number(0.5)) * fine.number(FINE_STEP));
                            draw = (log * log.number(-2.0)).sqrt()
                                * elementary::sin_pi(draw - draw.number(0.5));
                        }
                        draw.store(call.row::<V::Real>(0, row).add(block + at));
                    }
                }
            }
        }
    }
}
