//! The functions that act on values element by element.

use sumout_ir::{Binary, Compound, DimId, Dims, Graph, NodeId, Op, Ty, Unary};

use crate::recorded::Range;
use crate::require::EXACT_IN_F32;
use crate::tracer::{Entry, attempt, make};
use crate::{Dim, IntoDims, Value};

impl From<f64> for Value {
    #[track_caller]
    fn from(number: f64) -> Self {
        make(|tracer| Ok(Entry::new(tracer.record.graph.constant(number), Dims::default())))
    }
}

impl From<bool> for Value {
    #[track_caller]
    fn from(holds: bool) -> Self {
        make(|tracer| {
            let node = tracer.record.graph.typed_constant(holds.into(), Ty::Bool);
            Ok(Entry::new(node, Dims::default()))
        })
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident = $constructor:ident $function:path;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self) -> Value {
            self.map(|graph, x| graph.$constructor($function, x))
        }
    )*};
}

impl Value {
    #[track_caller]
    pub(super) fn map(self, function: impl FnOnce(&mut Graph, NodeId) -> NodeId) -> Value {
        make(|tracer| {
            let x = tracer.number(self)?;
            Ok(Entry { node: function(&mut tracer.record.graph, x.node), ..x })
        })
    }

    #[track_caller]
    pub(super) fn binary(self, function: Binary, other: Value) -> Value {
        if function.is_logical()
            && let Some(range) = self.range_compared_with(other)
        {
            range.require_exact_indices();
        }
        make(|tracer| {
            let (a, b) = match function {
                Binary::And | Binary::Or => (tracer.condition(self)?, tracer.condition(other)?),
                _ => (tracer.number(self)?, tracer.number(other)?),
            };
            let node = tracer.record.graph.binary(function, a.node, b.node);
            Ok(Entry::new(node, a.dims.union(&b.dims)))
        })
    }

    /// What this index ranges over, if `other` is another index that is not a constant.
    #[track_caller]
    fn range_compared_with(self, other: Value) -> Option<Dim> {
        attempt(|tracer| {
            let a = tracer.entry(self)?;
            let b = tracer.entry(other)?;
            let graph = &tracer.record.graph;
            let is_small = |entry: &Entry| {
                graph.as_constant(entry.node).is_some_and(|at| at < EXACT_IN_F32 as f64)
            };
            let may_be_confused = a.node != b.node && !is_small(&a) && !is_small(&b);
            Ok(match (a.range, b.range) {
                (Some(Range::Dim(range)), Some(Range::Dim(_))) if may_be_confused => {
                    Some(tracer.dim_handle(range))
                }
                _ => None,
            })
        })?
    }

    /// Its number, if it is the same constant everywhere.
    pub(crate) fn as_constant(self) -> Option<f64> {
        attempt(|tracer| Ok(tracer.record.graph.as_constant(tracer.entry(self)?.node))).flatten()
    }

    /// Whether it is the logarithm of `x`, a sum or a product. It then knows no more than `x` does,
    /// and will not once the latents are replaced, as that of an exponential would.
    pub(crate) fn is_plain_log_of(self, x: Value) -> bool {
        let is_plain = attempt(|tracer| {
            let x: NodeId = tracer.entry(x)?.node;
            let log: NodeId = tracer.entry(self)?.node;
            let graph: &Graph = &tracer.record.graph;
            let is_arithmetic =
                matches!(graph[x].op, Op::Binary(_) | Op::Reduce(..) | Op::Contract(..));
            Ok(is_arithmetic && graph[log].op == Op::Unary(Unary::Log) && graph[log].args[0] == x)
        });
        is_plain == Some(true)
    }

    /// Its dimensions, apart from `others`.
    pub(crate) fn dims_without(self, others: &[Dim]) -> Vec<Dim> {
        let dims = attempt(|tracer| {
            let others: Vec<DimId> =
                others.iter().map(|&dim| tracer.dim(dim)).collect::<Result<_, _>>()?;
            let own = tracer.entry(self)?.dims;
            Ok(tracer.dim_handles(&own.without(&others)))
        });
        dims.unwrap_or_default()
    }

    /// Whether it has any of `dims`.
    pub(crate) fn varies_along(self, dims: &[Dim]) -> bool {
        self.dims_without(dims).len() < self.dims_without(&[]).len()
    }

    functions! {
        /// |x|.
        abs = unary Unary::Abs;
        /// x².
        square = unary Unary::Square;
        /// √x.
        sqrt = unary Unary::Sqrt;
        /// eˣ.
        exp = unary Unary::Exp;
        /// The natural logarithm.
        ln = unary Unary::Log;
        /// ln(1 + x), accurate for small x.
        ln_1p = unary Unary::Log1p;
        /// The hyperbolic tangent.
        tanh = unary Unary::Tanh;
        /// 1 / (1 + e⁻ˣ).
        sigmoid = unary Unary::Sigmoid;
        /// The largest whole number that is at most x.
        floor = unary Unary::Floor;
        /// ln(1 + eˣ).
        softplus = compound Compound::Softplus;
        /// ln Γ(x), for positive x.
        ln_gamma = compound Compound::LogGamma;
        /// The same value, with no gradient.
        detach = compound Compound::Detach;
    }

    /// The same condition, marked as rare: a speculative step leaves out the branch under it.
    pub(crate) fn unlikely(self) -> Value {
        self.map_condition(|graph, x| graph.compound(Compound::Unlikely, x))
    }

    #[track_caller]
    pub(super) fn map_condition(
        self,
        function: impl FnOnce(&mut Graph, NodeId) -> NodeId,
    ) -> Value {
        make(|tracer| {
            let x = tracer.condition(self)?;
            Ok(Entry { node: function(&mut tracer.record.graph, x.node), ..x })
        })
    }

    /// ln Γ(x) - x ln x + x.
    #[track_caller]
    pub(crate) fn ln_gamma_rest(self) -> Value {
        self.map(|graph, x| graph.compound(Compound::LogGammaRest, x))
    }

    /// ln x! - x ln x + x.
    #[track_caller]
    pub(crate) fn ln_factorial_rest(self) -> Value {
        self.map(|graph, x| graph.compound(Compound::LogFactorialRest, x))
    }

    /// 0, with the gradient of this value.
    #[track_caller]
    pub(crate) fn tangent(self) -> Value {
        self.map(|graph, x| graph.compound(Compound::Tangent, x))
    }

    /// ψ(x) - ln x, with no gradient.
    pub(crate) fn digamma_rest(self) -> Value {
        self.detach().map(|graph, x| graph.compound(Compound::DigammaRest, x))
    }

    /// ln(x / (1 - x)), the inverse of [`sigmoid`](Value::sigmoid).
    #[track_caller]
    pub fn logit(self) -> Value {
        self.ln() - (-self).ln_1p()
    }

    /// x to a whole power, for x of either sign.
    #[track_caller]
    pub fn powi(self, power: i32) -> Value {
        // Square and multiply, from the highest bit down.
        let magnitude = power.unsigned_abs();
        let mut result = self.map(|graph, _| graph.constant(1.0));
        for bit in (0..u32::BITS - magnitude.leading_zeros()).rev() {
            result = result.square();
            if (magnitude >> bit) & 1 == 1 {
                result *= self;
            }
        }
        if power < 0 { 1.0 / result } else { result }
    }

    /// x to any power, for x that is not negative.
    #[track_caller]
    pub fn powf(self, power: impl Into<Value>) -> Value {
        self.ln().mul_or_zero(power).exp()
    }

    /// A product that is 0 wherever a factor is, even if the other is infinite or NaN: what
    /// `x * p.ln()` needs when both x and p may be 0.
    #[track_caller]
    pub fn mul_or_zero(self, other: impl Into<Value>) -> Value {
        self.binary(Binary::MulOrZero, other.into())
    }

    /// What is left of x after whole multiples of `period`: from 0 up to the period's size, for x
    /// of either sign. `time.positions().rem_euclid(7.0)` is the day of the week.
    #[track_caller]
    pub fn rem_euclid(self, period: impl Into<Value>) -> Value {
        let period: Value = period.into().abs();
        let rest: Value = self - period * (self / period).floor();
        // A quotient that is rounded across a whole number leaves the rest one period out.
        let rest: Value = rest.lt(0.0).select(rest + period, rest);
        rest.ge(period).select(rest - period, rest)
    }

    /// The larger of each pair of elements.
    #[track_caller]
    pub fn maximum(self, other: impl Into<Value>) -> Value {
        self.binary(Binary::Max, other.into())
    }

    /// The smaller of each pair of elements.
    #[track_caller]
    pub fn minimum(self, other: impl Into<Value>) -> Value {
        -(-self).maximum(-other.into())
    }

    /// The nearest number from `low` to `high`.
    #[track_caller]
    pub fn clamp(self, low: impl Into<Value>, high: impl Into<Value>) -> Value {
        self.maximum(low).minimum(high)
    }

    /// The larger of x and 0.
    #[track_caller]
    pub fn relu(self) -> Value {
        self.maximum(0.0)
    }

    /// x where it is positive, and `slope` times x elsewhere.
    #[track_caller]
    pub fn leaky_relu(self, slope: f64) -> Value {
        self.gt(0.0).select(self, self * slope)
    }

    /// x where it is positive, and eˣ - 1 elsewhere.
    #[track_caller]
    pub fn elu(self) -> Value {
        self.gt(0.0).select(self, self.exp() - 1.0)
    }

    /// x times its [`sigmoid`](Value::sigmoid).
    #[track_caller]
    pub fn silu(self) -> Value {
        self * self.sigmoid()
    }

    /// The GELU in its tanh form, which PyTorch calls `approximate="tanh"`.
    #[track_caller]
    pub fn gelu_tanh(self) -> Value {
        let cubic = self * (1.0 + 0.044_715 * self.square());
        self * (cubic * (8.0 / std::f64::consts::PI).sqrt()).sigmoid()
    }

    /// Whether x < `other`.
    #[track_caller]
    pub fn lt(self, other: impl Into<Value>) -> Value {
        self.binary(Binary::Less, other.into())
    }

    /// Whether x ≤ `other`.
    #[track_caller]
    pub fn le(self, other: impl Into<Value>) -> Value {
        self.binary(Binary::LessOrEqual, other.into())
    }

    /// Whether x > `other`.
    #[track_caller]
    pub fn gt(self, other: impl Into<Value>) -> Value {
        other.into().lt(self)
    }

    /// Whether x ≥ `other`.
    #[track_caller]
    pub fn ge(self, other: impl Into<Value>) -> Value {
        other.into().le(self)
    }

    /// Whether x = `other`.
    #[track_caller]
    pub fn eq(self, other: impl Into<Value>) -> Value {
        self.binary(Binary::Equal, other.into())
    }

    /// Whether x ≠ `other`.
    #[track_caller]
    pub fn ne(self, other: impl Into<Value>) -> Value {
        !self.eq(other)
    }

    /// Whether x is NaN. For an input, see [`Trace::present`](crate::Trace::present).
    #[track_caller]
    pub fn is_nan(self) -> Value {
        self.ne(self)
    }

    /// Whether x is neither infinite nor NaN.
    #[track_caller]
    pub fn is_finite(self) -> Value {
        self.map(Graph::is_finite)
    }

    /// `yes` where this condition holds and `no` elsewhere. NaN in the branch that is not taken
    /// reaches neither the result nor its gradient.
    #[track_caller]
    pub fn select(self, yes: impl Into<Value>, no: impl Into<Value>) -> Value {
        let yes = yes.into();
        let no = no.into();
        make(|tracer| {
            let condition = tracer.condition(self)?;
            let mut a = tracer.entry(yes)?;
            let mut b = tracer.entry(no)?;
            let graph = &tracer.record.graph;
            if graph[a.node].ty != graph[b.node].ty || !tracer.same_range(a.range, b.range) {
                a = tracer.number(yes)?;
                b = tracer.number(no)?;
            }
            let node = tracer.record.graph.select(condition.node, a.node, b.node);
            Ok(Entry { node, dims: condition.dims.union(&a.dims).union(&b.dims), range: a.range })
        })
    }

    /// The same value, repeated along `dims` too. This costs nothing.
    #[track_caller]
    pub fn broadcast(self, dims: impl IntoDims) -> Value {
        make(|tracer| {
            let x = tracer.entry(self)?;
            Ok(Entry { dims: x.dims.union(&tracer.order(&dims.into_dims())?), ..x })
        })
    }
}
