//! What all kernels share: their arguments, and the entry point that enables an instruction set.

use std::marker::PhantomData;

use pulp::{Simd, WithSimd};
use sumout_ir::random::Key;

use crate::vector::{Isa, Real, Vector};

/// The output and at most three arguments.
pub const OPERANDS: usize = 4;

/// How a kernel steps through its operands, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Strides {
    /// From row to row.
    pub row: [usize; OPERANDS],
    /// From position to position; 0 for an operand that is constant along a row.
    pub position: [usize; OPERANDS],
    /// Along the left and the right side of a block.
    pub sides: [[usize; OPERANDS]; 2],
    /// For each index of a lookup, the table's stride and its last position.
    pub lookup: [(usize, usize); 2],
    /// The positions in a chunk, if each chunk moves the table by one cell; otherwise 0.
    pub chunk: usize,
}

/// What a kernel that makes values from their positions needs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counter {
    pub first: u64,
    pub per_row: u64,
    pub per_position: u64,
    pub key: Key,
}

/// The arguments of a kernel.
pub struct Call<'a> {
    /// The first element of the output, then of each argument.
    pub at: [*mut u8; OPERANDS],
    pub rows: usize,
    pub sides: [usize; 2],
    pub len: usize,
    pub strides: &'a Strides,
    pub counter: Counter,
}

impl Call<'_> {
    /// The first element of one row of an operand.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn row<T>(&self, operand: usize, row: usize) -> *mut T {
        self.at[operand].wrapping_add(row * self.strides.row[operand]).cast()
    }

    /// The same, at a position of each side of a block.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn cell<T>(&self, operand: usize, row: usize, [left, right]: [usize; 2]) -> *mut T {
        let [left_stride, right_stride] = self.strides.sides;
        self.row::<T>(operand, row)
            .wrapping_byte_add(left * left_stride[operand] + right * right_stride[operand])
    }
}

/// # Safety
/// The call must describe memory as the crate's documentation says, for the work that the kernel
/// was chosen for.
pub type Kernel = unsafe fn(&Call);

/// A kernel before it is compiled for one kind of vector.
pub trait Body {
    /// # Safety
    /// As for [`Kernel`].
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call);
}

struct Invocation<'a, V, B>(&'a Call<'a>, PhantomData<(V, B)>);

impl<V: Vector, B: Body> WithSimd for Invocation<'_, V, B> {
    type Output = ();

    #[cfg_attr(optimised, inline(always))]
    fn with_simd<S: Simd>(self, _: S) {
        // SAFETY: only `kernel` makes an invocation, under the same promises.
        unsafe { B::run::<V>(V::Isa::assume(), self.0) }
    }
}

/// # Safety
/// As for [`Kernel`].
pub unsafe fn kernel<V: Vector, B: Body>(call: &Call) {
    // SAFETY: kernels are handed out only by an `InstructionSet`, which was detected.
    unsafe { V::Isa::assume() }.vectorize(Invocation::<V, B>(call, PhantomData));
}

/// Asks for the cache line at `address`, which may be anywhere.
#[cfg_attr(optimised, inline(always))]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// One row of an argument, read a vector at a time.
#[derive(Clone, Copy)]
pub struct Row<V: Vector> {
    at: *const V::Real,
    /// The first element in every lane.
    first: V,
    is_scalar: bool,
}

impl<V: Vector> Row<V> {
    /// # Safety
    /// The call must have this argument and row.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn new(isa: V::Isa, call: &Call, arg: usize, row: usize, scalars: u8) -> Self {
        let at = call.row::<V::Real>(arg + 1, row);
        let is_scalar = scalars >> arg & 1 == 1;
        // SAFETY: the caller's promise.
        let first = if is_scalar { unsafe { at.read() } } else { V::Real::of(0.0) };
        Self { at, first: V::splat(isa, first), is_scalar }
    }

    /// # Safety
    /// `position` must be a multiple of the vector's width below the call's length.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn get(self, position: usize) -> V {
        if self.is_scalar {
            return self.first;
        }
        // SAFETY: the vector ends inside the row's padding.
        unsafe { V::load(self.first.isa(), self.at.add(position)) }
    }
}
