//! The kernels. Each is written once over [`Vector`], and works on `rows` rows of `len` positions.

mod block;
mod call;
mod elementwise;
mod generate;
mod logs;
mod lookup;
mod matrix;
mod panels;
mod quads;
mod reduce;
mod runs;
pub mod shape;
mod vectors;

use call::kernel;
pub use call::{Call, Counter, Kernel, OPERANDS, Strides};
pub use elementwise::fuses;
pub use matrix::{MatrixKernel, Part};
pub use reduce::{AS_OUTPUT, ONTO_OUTPUT, ONTO_PARTIALS, Terms};
use sumout_ir::{Binary, Noise, Op, Precision, Ty};
use sumout_plan::LANES;

use crate::register_pair::RegisterPair;
use crate::vector::{F32s, F64s, Isa, Vector};

/// What a kernel does.
#[derive(Clone, Copy, Debug)]
pub enum KernelKind<'a> {
    /// An element-by-element operation, on the result of another if there is one.
    Map {
        inner: Option<&'a Op>,
        op: &'a Op,
        /// Whether it has one row of at most [`LANES`] positions, so that only a call's addresses
        /// and length matter.
        is_short: bool,
    },
    /// Combines rows, or products of rows, into one row, which it may add to.
    Down {
        terms: Terms,
        /// [`AS_OUTPUT`], [`ONTO_OUTPUT`] or [`ONTO_PARTIALS`].
        destination: u8,
    },
    /// Combines each row, or product of rows, into one f64 partial result.
    Along(Terms),
    /// Like `Along`, for products of three in which zero wins.
    AlongTriple,
    /// Like `Along`, for the sum of the logarithms.
    AlongLogs,
    /// Like `Down`, for each position of a side that only the second factor, a scalar, has.
    DownBlock(Binary),
    /// Like `Along`, and over the rows too, for each position of two sides that one factor each
    /// has.
    AlongBlock(Binary),
    /// The same, in vectors along the right side, which is innermost in the partial results.
    AlongPanels(Binary),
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
    /// A gather, and a scatter into partial results, on rows that are sorted by their one index.
    GatherRuns,
    ScatterRuns,
    /// The same by one dense index, in a table that has the cells of all rows side by side.
    GatherVectors,
    ScatterVectors,
    /// Makes such a table.
    Transpose,
}

/// `scalars` has a bit for each argument that is constant along a row.
fn choose<V: Vector>(kind: KernelKind, scalars: u8) -> Kernel {
    match kind {
        KernelKind::Map { inner, op, is_short } => {
            if const { 2 * V::WIDTH <= LANES } {
                elementwise::choose::<RegisterPair<V>>(inner, op, scalars, is_short)
            } else {
                elementwise::choose::<V>(inner, op, scalars, is_short)
            }
        }
        KernelKind::Down { terms, destination } => reduce::down::<V>(terms, destination, scalars),
        KernelKind::DownBlock(product) => {
            if const { 2 * V::WIDTH <= LANES } {
                block::down::<RegisterPair<V>>(product)
            } else {
                block::down::<V>(product)
            }
        }
        KernelKind::AlongBlock(product) => block::along::<V>(product),
        KernelKind::AlongPanels(product) => panels::along::<V>(product),
        KernelKind::AlongLogs => kernel::<V, logs::SumOfLogs>,
        KernelKind::AlongTriple => reduce::along_triple::<V>(),
        KernelKind::Along(terms) => reduce::along::<V>(terms),
        KernelKind::Copy | KernelKind::ToFloat(Ty::Bool | Ty::Float) => kernel::<V, lookup::Move>,
        KernelKind::ToFloat(Ty::Index) => kernel::<V, generate::ToFloat>,
        KernelKind::ToIndex => kernel::<V, generate::ToIndex>,
        KernelKind::Count(Ty::Index) => kernel::<V, generate::Count<true>>,
        KernelKind::Count(Ty::Float | Ty::Bool) => kernel::<V, generate::Count<false>>,
        KernelKind::Random(Noise::Uniform) => kernel::<V, generate::Random<false>>,
        KernelKind::Random(Noise::Normal) => kernel::<V, generate::Random<true>>,
        KernelKind::GatherRuns => kernel::<V, runs::Gather>,
        KernelKind::ScatterRuns => kernel::<V, runs::Scatter>,
        KernelKind::GatherVectors => kernel::<V, vectors::InBands<vectors::Gather>>,
        KernelKind::ScatterVectors => kernel::<V, vectors::InBands<vectors::Scatter>>,
        KernelKind::Transpose => kernel::<V, vectors::Transpose>,
        KernelKind::Gather { indices: 1 } => kernel::<V, lookup::Gather<1>>,
        KernelKind::Gather { .. } => kernel::<V, lookup::Gather<2>>,
        KernelKind::Scatter { indices: 1, into_partial: true } => {
            kernel::<V, lookup::Scatter<1, f64>>
        }
        KernelKind::Scatter { into_partial: true, .. } => kernel::<V, lookup::Scatter<2, f64>>,
        KernelKind::Scatter { indices: 1, .. } => kernel::<V, lookup::Scatter<1, V::Real>>,
        KernelKind::Scatter { .. } => kernel::<V, lookup::Scatter<2, V::Real>>,
    }
}

/// A set of vector instructions that this processor has.
///
/// ```
/// use sumout_cpu::{Cpu, InstructionSet};
/// use sumout_ir::Precision;
///
/// let narrowest = InstructionSet::available().last().unwrap();
/// assert_eq!(narrowest.name(), "scalar");
/// let cpu = Cpu::new(Precision::F32, 1).with_instruction_set(narrowest);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    name: &'static str,
    for_f32: fn(KernelKind, u8) -> Kernel,
    for_f64: fn(KernelKind, u8) -> Kernel,
    matrices: [MatrixKernel; 2],
}

impl InstructionSet {
    fn of<S: Isa>(_detected: S) -> Self {
        Self {
            name: S::NAME,
            for_f32: choose::<F32s<S>>,
            for_f64: choose::<F64s<S>>,
            matrices: [matrix::choose::<F32s<S>>(), matrix::choose::<F64s<S>>()],
        }
    }

    pub(crate) fn scalar() -> Self {
        Self::of(pulp::Scalar)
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
            Some(Self::scalar()),
        ]
        .into_iter()
        .flatten()
    }

    /// Such as `"AVX2"`, `"NEON"` or `"scalar"`.
    pub fn name(self) -> &'static str {
        self.name
    }

    pub(crate) fn matrix_kernel(self, precision: Precision) -> MatrixKernel {
        self.matrices[usize::from(precision == Precision::F64)]
    }

    pub(crate) fn kernel(self, precision: Precision, kind: KernelKind, scalars: u8) -> Kernel {
        match precision {
            Precision::F32 => (self.for_f32)(kind, scalars),
            Precision::F64 => (self.for_f64)(kind, scalars),
        }
    }
}
