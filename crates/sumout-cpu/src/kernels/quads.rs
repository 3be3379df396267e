//! Blocks of four by four elements, by which kernels turn rows into columns.

#[cfg(target_arch = "x86_64")]
use bytemuck::cast;

use crate::vector::Real;

/// The side of a block.
pub const QUAD: usize = 4;

/// Four neighbouring elements.
pub type Quad<T> = [T; QUAD];

/// The block whose rows start at `row(0)` to `row(3)`, by columns.
///
/// # Safety
/// Four elements must be readable at each of those.
#[cfg_attr(optimised, inline(always))]
pub unsafe fn columns<T: Real>(row: impl Fn(usize) -> *const T) -> Quad<Quad<T>> {
    // SAFETY: the caller's promise.
    let read = |at: usize| unsafe { row(at).cast::<Quad<T>>().read() };
    let rows: Quad<Quad<T>> = [read(0), read(1), read(2), read(3)];
    // The compiler would move the elements one by one.
    #[cfg(target_arch = "x86_64")]
    if T::IS_F32 {
        use std::arch::x86_64::{__m128, _MM_TRANSPOSE4_PS};
        let [mut a, mut b, mut c, mut d]: Quad<__m128> = cast(rows);
        // SAFETY: every x86-64 processor has SSE.
        unsafe { _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
        return cast([a, b, c, d]);
    }
    let column = |at: usize| [rows[0][at], rows[1][at], rows[2][at], rows[3][at]];
    [column(0), column(1), column(2), column(3)]
}

/// Copies `rows` rows of `len` elements, with rows and columns exchanged. `from` and `to` give the
/// start of each row on either side.
///
/// # Safety
/// Those elements must be readable, and this thread's to write.
#[cfg_attr(optimised, inline(always))]
pub unsafe fn transpose<T: Real>(
    rows: usize,
    len: usize,
    from: impl Fn(usize) -> *const T,
    to: impl Fn(usize) -> *mut T,
) {
    let whole_len: usize = if rows < QUAD { 0 } else { len / QUAD * QUAD };
    // SAFETY: the caller's promise; each block lies within `rows` and `len`.
    unsafe {
        for first in (0..rows).step_by(QUAD).filter(|_| whole_len > 0) {
            // The last block overlaps the one before it.
            let first: usize = first.min(rows - QUAD);
            let starts: Quad<*const T> = [0, 1, 2, 3].map(|row| from(first + row));
            for at in (0..whole_len).step_by(QUAD) {
                let block: Quad<Quad<T>> = columns(|row| starts[row].add(at));
                for (column, quad) in block.into_iter().enumerate() {
                    to(at + column).add(first).cast::<Quad<T>>().write(quad);
                }
            }
        }
        for at in whole_len..len {
            for row in 0..rows {
                *to(at).add(row) = *from(row).add(at);
            }
        }
    }
}
