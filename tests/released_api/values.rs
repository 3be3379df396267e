//! Values and their operators.

use std::fmt::Debug;
use std::ops::{
    Add, AddAssign, BitAnd, BitOr, Div, DivAssign, Mul, MulAssign, Neg, Not, Sub, SubAssign,
};

use sumout::{Dim, IntoDims, Plate, State, Value};

use crate::checks::AutoTraits;

methods! {
    impl[] Value {
        fn cumsum(self, dim: impl Into<Dim>) -> Value;
        fn cholesky(self, rows: impl Into<Dim>, columns: impl Into<Dim>) -> Value;
        fn solve_lower(self, factor: Value, rows: impl Into<Dim>, columns: impl Into<Dim>) -> Value;
        fn solve_lower_transposed(
            self, factor: Value, rows: impl Into<Dim>, columns: impl Into<Dim>,
        ) -> Value;
        fn at(self, index: impl Into<Value>) -> Value;
        fn at_dim(self, dim: impl Into<Dim>, index: impl Into<Value>) -> Value;
        fn slice(self, from: impl Into<Dim>, start: impl Into<Value>, to: impl Into<Dim>) -> Value;
        fn concat(parts: &[(Value, Dim)], into: impl Into<Dim>) -> Value;
        fn rename(self, from: impl Into<Dim>, to: impl Into<Dim>) -> Value;
        fn sum(self, dims: impl IntoDims) -> Value;
        fn mean(self, dims: impl IntoDims) -> Value;
        fn max(self, dims: impl IntoDims) -> Value;
        fn min(self, dims: impl IntoDims) -> Value;
        fn any(self, dims: impl IntoDims) -> Value;
        fn all(self, dims: impl IntoDims) -> Value;
        fn argmax(self, dim: impl Into<Dim>) -> Value;
        fn dot(self, other: Value, dims: impl IntoDims) -> Value;
        fn log_sum_exp(self, dims: impl IntoDims) -> Value;
        fn log_softmax(self, dims: impl IntoDims) -> Value;
        fn softmax(self, dims: impl IntoDims) -> Value;
        fn normal_cdf(self) -> Value;
        fn ln_normal_cdf(self) -> Value;
        fn erfc(self) -> Value;
        fn gelu(self) -> Value;
        fn digamma(self) -> Value;
        fn exp_m1(self) -> Value;
        fn sin(self) -> Value;
        fn cos(self) -> Value;
        fn log_add_exp(self, other: Value) -> Value;
        fn abs(self) -> Value;
        fn square(self) -> Value;
        fn sqrt(self) -> Value;
        fn exp(self) -> Value;
        fn ln(self) -> Value;
        fn ln_1p(self) -> Value;
        fn tanh(self) -> Value;
        fn sigmoid(self) -> Value;
        fn floor(self) -> Value;
        fn softplus(self) -> Value;
        fn ln_gamma(self) -> Value;
        fn detach(self) -> Value;
        fn logit(self) -> Value;
        fn powi(self, power: i32) -> Value;
        fn powf(self, power: impl Into<Value>) -> Value;
        fn mul_or_zero(self, other: impl Into<Value>) -> Value;
        fn maximum(self, other: impl Into<Value>) -> Value;
        fn minimum(self, other: impl Into<Value>) -> Value;
        fn clamp(self, low: impl Into<Value>, high: impl Into<Value>) -> Value;
        fn relu(self) -> Value;
        fn leaky_relu(self, slope: f64) -> Value;
        fn elu(self) -> Value;
        fn silu(self) -> Value;
        fn gelu_tanh(self) -> Value;
        fn lt(self, other: impl Into<Value>) -> Value;
        fn le(self, other: impl Into<Value>) -> Value;
        fn gt(self, other: impl Into<Value>) -> Value;
        fn ge(self, other: impl Into<Value>) -> Value;
        fn eq(self, other: impl Into<Value>) -> Value;
        fn ne(self, other: impl Into<Value>) -> Value;
        fn is_nan(self) -> Value;
        fn is_finite(self) -> Value;
        fn select(self, yes: impl Into<Value>, no: impl Into<Value>) -> Value;
        fn broadcast(self, dims: impl IntoDims) -> Value;
    }
}

implements! {
    Value: AutoTraits, State, From<Plate>, Add<Output = Value>, Add<f64, Output = Value>,
        Sub<Output = Value>, Sub<f64, Output = Value>, Mul<Output = Value>, Mul<f64, Output =
        Value>, Div<Output = Value>, Div<f64, Output = Value>, Neg<Output = Value>, BitAnd<Output =
        Value>, BitOr<Output = Value>, Not<Output = Value>, Copy, Debug, From<f64>, From<bool>;
    f64: Add<Value, Output = Value>, Sub<Value, Output = Value>, Mul<Value, Output = Value>,
        Div<Value, Output = Value>;
    Value: AddAssign<T>, SubAssign<T>, MulAssign<T>, DivAssign<T> where [T: Into<Value>];
}

fn contracts(factors: &[Value], keep: impl IntoDims) -> (Value,) {
    exactly!(sumout::log_einsum(factors, keep))
}
