//! The operations, with the scalar meaning of those that act element by element.

use std::sync::Arc;

use arrayvec::ArrayVec;
use statrs::function::gamma::{digamma, ln_gamma};

use crate::error_function::{erfcx, erfcx_slope};
use crate::external::{External, Part};
use crate::{DimId, Dims, InputId};

/// What a node computes from its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The bits of an f64, which is 0 or 1 for a bool and whole for an index.
    Const(u64),
    /// The size of a dimension, as a float.
    Size(DimId),
    /// The index of each position along a dimension.
    Iota(DimId),
    /// Data, a parameter or other state that the executor holds.
    Input(InputId),
    /// A value that a rewrite must supply before the graph runs.
    Placeholder(u32),
    /// True in a step of a fit, and wherever no rewrite has made it false, as that for queries
    /// does.
    Training,
    /// Independent draws from a numbered stream; see [`crate::random`].
    Random(Noise, u32),
    /// A function of one argument that every executor has.
    Unary(Unary),
    /// A function of one argument that is lowered to others once the adjoint is taken.
    Compound(Compound),
    /// A function of two arguments.
    Binary(Binary),
    /// `[condition, if true, if false]`.
    Select,
    /// An index or a bool as a number.
    ToFloat,
    /// A number as a position along a dimension: rounded down and clamped, with NaN at 0.
    ToIndex(DimId),
    /// Combines the elements along dimensions.
    Reduce(Reduction, Dims),
    /// Sums a product, [`Binary::Mul`] or [`Binary::MulOrZero`], over dimensions of both factors.
    Contract(Binary, Dims),
    /// The same elements along another dimension of equal size.
    Rename {
        /// The argument's dimension.
        from: DimId,
        /// The result's dimension, which the argument lacks.
        to: DimId,
    },
    /// `[x, offset]`: position j of `to` holds position j + offset of `from`, or 0 if there is
    /// none. It is lowered to a gather once the adjoint, which is another shift, is taken.
    Shift {
        /// The argument's dimension.
        from: DimId,
        /// The result's dimension, which the argument lacks unless it is `from`.
        to: DimId,
    },
    /// `[table, indices..]`: looks the table up along these dimensions, one index for each.
    Gather(ArrayVec<DimId, 2>),
    /// `[value, indices..]`: the transpose of a gather.
    Scatter {
        /// The dimensions that the indices point into.
        into: ArrayVec<DimId, 2>,
        /// The dimensions whose elements are added up.
        over: Dims,
    },
    /// `[start]`: a numbered recurrence; see [`crate::Graph::carry`].
    Carry(Time, u32),
    /// `[start, slope, offset]`: a number that is `start` at the first step, and then slope ×
    /// itself + offset of the step before, with this product. Only fused plans have it, and only
    /// those for a GPU with other dimensions than time.
    Affine(Time, Binary),
    /// `[matrix]` or `[factor, vectors]`: a function of the lower triangle of a square matrix.
    Matrix(MatrixOp, Square),
    /// A result or a gradient of a function that the host calls; see [`crate::external`].
    External(Arc<External>, Part),
    /// Its argument, which no simplification looks into. A later phase that reads this needs
    /// nothing else of the phase that computed it.
    Sealed,
    /// Overwrites an input, after every other use of it in the same phase.
    Store(InputId),
    /// Adds a scatter to an input in place, in time that does not grow with the input. Other reads
    /// of the input in the same phase may see rows that have already been updated.
    AddInto(InputId),
}

/// See [`Op::Matrix`]. Each result but that of a solve is 0 above its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixOp {
    /// The factor L of a symmetric matrix L Lᵀ. It is NaN from the first pivot that is not above 0.
    Cholesky,
    /// L⁻¹ times vectors along the rows, which may have any other dimensions, even the columns.
    Solve {
        /// Whether it is Lᵀ that is inverted.
        transposed: bool,
    },
    /// L⁻¹. It has no adjoint.
    Invert,
    /// The lower triangle of (L Lᵀ)⁻¹. It has no adjoint.
    InvertProduct,
}

/// The dimensions of a square matrix, and two more of its size that no argument has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Square {
    /// Its rows.
    pub rows: DimId,
    /// Its columns.
    pub columns: DimId,
    /// For the products in an adjoint.
    pub spare: DimId,
    /// For an executor that takes a row or a column at a time.
    pub turn: DimId,
}

/// A direction along a dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Time {
    /// The dimension.
    pub dim: DimId,
    /// Whether steps run from the last position to the first.
    pub backwards: bool,
}

impl Time {
    /// The other direction.
    pub fn reversed(self) -> Self {
        Self { backwards: !self.backwards, ..self }
    }
}

/// The distribution of [`Op::Random`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Noise {
    /// Uniform on the open interval (0, 1).
    Uniform,
    /// Standard normal.
    Normal,
}

/// How [`Op::Reduce`] combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The largest, or NaN if any is.
    Max,
}

impl Reduction {
    /// The result for no elements.
    pub fn identity(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Max => f64::NEG_INFINITY,
        }
    }

    /// The operation that takes in one more element.
    pub fn combiner(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Max => Binary::Max,
        }
    }
}

/// See [`Op::Unary`]; [`Unary::apply`] is the definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Unary {
    Neg,
    Abs,
    Square,
    Sqrt,
    Exp,
    Log,
    Log1p,
    /// `Log1p` from 0 to 1, where it is much cheaper. Elsewhere its value is not defined.
    Log1pOfFraction,
    Tanh,
    Sigmoid,
    Floor,
    FiniteOrZero,
    Not,
}

impl Unary {
    /// The function on one number.
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Neg => -x,
            Self::Abs => x.abs(),
            Self::Square => x * x,
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Log1p | Self::Log1pOfFraction => x.ln_1p(),
            Self::Tanh => x.tanh(),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Floor => x.floor(),
            Self::FiniteOrZero if x.is_finite() => x,
            Self::FiniteOrZero => 0.0,
            Self::Not => 1.0 - x,
        }
    }
}

/// See [`Op::Compound`]. The gamma functions are defined for positive arguments only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compound {
    /// The identity, with no gradient.
    Detach,
    /// The identity, on a condition that rarely holds; see [`crate::Graph::without_unlikely`].
    Unlikely,
    /// 0, with the gradient of its argument, which is thus computed only if the adjoint needs it.
    Tangent,
    /// ln(1 + e^x).
    Softplus,
    /// e^(x²) erfc(x), for x ≥ 0.
    Erfcx,
    /// The derivative of [`Compound::Erfcx`].
    ErfcxSlope,
    /// ln Γ(x).
    LogGamma,
    /// ln Γ(x) - x ln x + x, which stays small where ln Γ would swamp a density's other terms.
    LogGammaRest,
    /// ln x! - x ln x + x, for a whole number x. It is 0 at 0.
    LogFactorialRest,
    /// ψ(x) - ln x, the derivative of [`Compound::LogGammaRest`].
    DigammaRest,
}

impl Compound {
    /// The function on one number.
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Detach | Self::Unlikely => x,
            Self::Tangent => 0.0,
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Erfcx => erfcx(x),
            Self::ErfcxSlope => erfcx_slope(x),
            _ if x < 0.0 || x.is_nan() => f64::NAN,
            Self::LogGamma => ln_gamma(x),
            Self::LogFactorialRest if x == 0.0 => 0.0,
            Self::LogFactorialRest => Self::LogGammaRest.apply(x) + x.ln(),
            Self::LogGammaRest if x >= LARGE => {
                let terms = [(12.0, 1), (-360.0, 3), (1260.0, 5), (-1680.0, 7)];
                0.5 * (std::f64::consts::TAU / x).ln() + sum_of_reciprocals(x, &terms)
            }
            Self::DigammaRest if x >= LARGE => {
                let terms = [(-2.0, 1), (-12.0, 2), (120.0, 4), (-252.0, 6), (240.0, 8)];
                sum_of_reciprocals(x, &terms)
            }
            Self::LogGammaRest => ln_gamma(x) - Binary::MulOrZero.apply(x, x.ln()) + x,
            Self::DigammaRest => digamma(x + 1.0) - 1.0 / x - x.ln(),
        }
    }
}

/// From here on, the rests of the gamma functions are Stirling's series to the precision of f64,
/// while their definitions cancel more and more.
const LARGE: f64 = 30.0;

/// Σ 1 / (factor × x^power).
fn sum_of_reciprocals(x: f64, terms: &[(f64, i32)]) -> f64 {
    terms.iter().map(|&(factor, power)| 1.0 / (factor * x.powi(power))).sum()
}

/// See [`Op::Binary`]; [`Binary::apply`] is the definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// A product in which zero wins over infinity and NaN. Adjoints multiply this way, which is
    /// what keeps whatever lies beneath a mask or a zero probability out of the gradient.
    MulOrZero,
    Div,
    Max,
    Less,
    LessOrEqual,
    Equal,
    And,
    Or,
}

impl Binary {
    /// The function on two numbers.
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::MulOrZero if a == 0.0 || b == 0.0 => 0.0,
            Self::Mul | Self::MulOrZero | Self::And => a * b,
            Self::Div => a / b,
            Self::Max | Self::Or if a > b || a.is_nan() => a,
            Self::Max | Self::Or => b,
            Self::Less => f64::from(a < b),
            Self::LessOrEqual => f64::from(a <= b),
            Self::Equal => f64::from(a == b),
        }
    }

    /// Whether the result is a bool.
    pub fn is_logical(self) -> bool {
        matches!(self, Self::Less | Self::LessOrEqual | Self::Equal | Self::And | Self::Or)
    }

    /// Whether the arguments may be swapped.
    pub fn commutes(self) -> bool {
        !matches!(self, Self::Sub | Self::Div | Self::Less | Self::LessOrEqual)
    }
}
