//! The kernels. Each is written once over [`Vector`], and works on `rows` rows of `len` positions.

mod block;
mod elementwise;
mod generate;
mod logs;
mod lookup;
mod matrix;
mod reduce;

use std::marker::PhantomData;

pub use elementwise::fuses;
pub use matrix::{MatrixKernel, Part};
use pulp::{Simd, WithSimd};
pub use reduce::{AS_OUTPUT, ONTO_OUTPUT, ONTO_PARTIALS};
use sumout_ir::random::Key;
use sumout_ir::{Binary, Noise, Op, Precision, Reduction, Ty};

use sumout_plan::LANES;

use crate::twice::Twice;
use crate::vector::{F32s, F64s, Isa, Real, Vector};

/// The output and at most three arguments.
pub const OPERANDS: usize = 4;

/// How a kernel steps through its operands, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Strides {
    /// From row to row.
    pub row: [usize; OPERANDS],
    /// From position to position; 0 for an operand that is constant along a row.
    pub position: [usize; OPERANDS],
    /// Along the left and the right side of a block.
    pub sides: [[usize; OPERANDS]; 2],
    /// For each index of a lookup, the table's stride and its last position.
    pub lookup: [(usize, usize); 2],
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
    #[inline(always)]
    fn row<T>(&self, operand: usize, row: usize) -> *mut T {
        self.at[operand].wrapping_add(row * self.strides.row[operand]).cast()
    }
}

/// # Safety
/// The call must describe memory as the crate's documentation says, for the [`Job`] that the
/// kernel was chosen for.
pub type Kernel = unsafe fn(&Call);

/// What a kernel does.
#[derive(Clone, Copy, Debug)]
pub enum Job<'a> {
    /// An element-by-element operation, on the result of another if there is one.
    Map {
        inner: Option<&'a Op>,
        op: &'a Op,
        /// Whether it has one row of at most [`LANES`] positions, so that only a call's addresses and length matter.
        is_short: bool,
    },
    /// Combines rows, or products of rows, into one row, which it may add to.
    Down {
        terms: Terms,
        landing: u8,
    },
    /// Combines each row, or product of rows, into one f64 partial result.
    Along(Terms),
    /// Like `Along`, for products of three in which zero wins.
    AlongTriple,
    /// Like `Along`, for the sum of the logarithms.
    AlongLogs,
    /// Like `Down`, for each position of a side that only the second factor, a scalar, has.
    DownBlock(Binary),
    /// Like `Along`, and over the rows too, for each position of two sides that one factor each has.
    AlongBlock(Binary),
    /// Copies exactly `len` positions, at any strides.
    Copy,
    /// An index or a bool as a number.
    ToFloat(Ty),
    /// A number as an index of at most the counter.
    ToIndex,
    /// The counter, as an index or a number.
    Count(Ty),
    Random(Noise),
    Gather {
        indices: usize,
    },
    Scatter {
        indices: usize,
        into_partial: bool,
    },
}

/// What a reduction combines.
#[derive(Clone, Copy, Debug)]
pub enum Terms {
    Elements(Reduction),
    Products(Binary),
}

/// A kernel before it is compiled for one kind of vector.
trait Body {
    /// # Safety
    /// As for [`Kernel`].
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call);
}

struct Invocation<'a, V, B>(&'a Call<'a>, PhantomData<(V, B)>);

impl<V: Vector, B: Body> WithSimd for Invocation<'_, V, B> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        // SAFETY: only `kernel` makes an invocation, under the same promises.
        unsafe { B::run::<V>(V::Isa::assume(), self.0) }
    }
}

unsafe fn kernel<V: Vector, B: Body>(call: &Call) {
    // SAFETY: kernels are handed out only by an `InstructionSet`, which was detected.
    unsafe { V::Isa::assume() }.vectorize(Invocation::<V, B>(call, PhantomData));
}

/// `scalars` has a bit for each argument that is constant along a row.
fn choose<V: Vector>(job: Job, scalars: u8) -> Kernel {
    match job {
        Job::Map { inner, op, is_short } => {
            if const { 2 * V::WIDTH <= LANES } {
                elementwise::choose::<Twice<V>>(inner, op, scalars, is_short)
            } else {
                elementwise::choose::<V>(inner, op, scalars, is_short)
            }
        }
        Job::Down { terms, landing } => reduce::down::<V>(terms, landing, scalars),
        Job::DownBlock(product) => {
            if const { 2 * V::WIDTH <= LANES } {
                block::down::<Twice<V>>(product)
            } else {
                block::down::<V>(product)
            }
        }
        Job::AlongBlock(product) => block::along::<V>(product),
        Job::AlongLogs => kernel::<V, logs::SumOfLogs>,
        Job::AlongTriple => reduce::along_triple::<V>(),
        Job::Along(terms) => reduce::along::<V>(terms),
        Job::Copy | Job::ToFloat(Ty::Bool | Ty::Float) => kernel::<V, lookup::Move>,
        Job::ToFloat(Ty::Index) => kernel::<V, generate::ToFloat>,
        Job::ToIndex => kernel::<V, generate::ToIndex>,
        Job::Count(Ty::Index) => kernel::<V, generate::Count<true>>,
        Job::Count(Ty::Float | Ty::Bool) => kernel::<V, generate::Count<false>>,
        Job::Random(Noise::Uniform) => kernel::<V, generate::Random<false>>,
        Job::Random(Noise::Normal) => kernel::<V, generate::Random<true>>,
        Job::Gather { indices: 1 } => kernel::<V, lookup::Gather<1>>,
        Job::Gather { .. } => kernel::<V, lookup::Gather<2>>,
        Job::Scatter { indices: 1, into_partial: true } => kernel::<V, lookup::Scatter<1, f64>>,
        Job::Scatter { into_partial: true, .. } => kernel::<V, lookup::Scatter<2, f64>>,
        Job::Scatter { indices: 1, .. } => kernel::<V, lookup::Scatter<1, V::Real>>,
        Job::Scatter { .. } => kernel::<V, lookup::Scatter<2, V::Real>>,
    }
}

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    for_f32: fn(Job, u8) -> Kernel,
    for_f64: fn(Job, u8) -> Kernel,
    matrices: [MatrixKernel; 2],
}

impl InstructionSet {
    fn of<S: Isa>(_detected: S) -> Self {
        Self {
            for_f32: choose::<F32s<S>>,
            for_f64: choose::<F64s<S>>,
            matrices: [matrix::choose::<F32s<S>>(), matrix::choose::<F64s<S>>()],
        }
    }

    /// All that this processor has, from the widest down to none.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Self::of),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Self::of),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Self::of),
            Some(Self::of(pulp::Scalar)),
        ]
        .into_iter()
        .flatten()
    }

    pub(crate) fn matrix_kernel(self, precision: Precision) -> MatrixKernel {
        self.matrices[usize::from(precision == Precision::F64)]
    }

    pub(crate) fn kernel(self, precision: Precision, job: Job, scalars: u8) -> Kernel {
        match precision {
            Precision::F32 => (self.for_f32)(job, scalars),
            Precision::F64 => (self.for_f64)(job, scalars),
        }
    }
}

/// Asks for the cache line at `address`, which may be anywhere.
#[inline(always)]
fn prefetch<T>(address: *const T) {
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
struct Row<V: Vector> {
    at: *const V::Real,
    /// The first element in every lane.
    first: V,
    is_scalar: bool,
}

impl<V: Vector> Row<V> {
    /// # Safety
    /// The call must have this argument and row.
    #[inline(always)]
    unsafe fn new(isa: V::Isa, call: &Call, arg: usize, row: usize, scalars: u8) -> Self {
        let at = call.row::<V::Real>(arg + 1, row);
        let is_scalar = scalars >> arg & 1 == 1;
        // SAFETY: the caller's promise.
        let first = if is_scalar { unsafe { at.read() } } else { V::Real::of(0.0) };
        Self { at, first: V::splat(isa, first), is_scalar }
    }

    /// # Safety
    /// `position` must be a multiple of the vector's width below the call's length.
    #[inline(always)]
    unsafe fn get(self, position: usize) -> V {
        if self.is_scalar {
            return self.first;
        }
        // SAFETY: the vector ends inside the row's padding.
        unsafe { V::load(self.first.isa(), self.at.add(position)) }
    }
}
