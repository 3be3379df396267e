//! Tracing a model: scopes, plates, dimensions, constraints and layers.

use std::fmt::Debug;
use std::ops::{Deref, RangeFull};

use sumout::distributions::{Distribution, LocationScale, Noise};
use sumout::nn::{Embedding, Gru, LayerNorm, Linear, Lstm, Mlp};
use sumout::{Column, Constraint, Dim, IntoDims, Plate, Result, Scope, Size, State, Trace, Value};

use crate::checks::AutoTraits;

methods! {
    impl[] Trace {
        fn dim(&self, name: &str, size: impl Into<Size>) -> Dim;
        fn input(&self, name: &str, dims: impl IntoDims) -> Value;
        fn indices(&self, name: &str, dims: impl IntoDims, range: impl Into<Dim>) -> Value;
        fn flags(&self, name: &str, dims: impl IntoDims) -> Value;
        fn present(&self, name: &str, dims: impl IntoDims) -> Value;
        fn constant<'a>(&self, dims: impl IntoDims, elements: impl Into<Column<'a>>) -> Value;
        fn param(&self, name: &str, dims: impl IntoDims, start: impl Into<Value>) -> Value;
        fn param_in(
            &self, name: &str, dims: impl IntoDims, start: impl Into<Value>, constraint: Constraint,
        ) -> Value;
        fn noise(&self, dims: impl IntoDims) -> Noise;
        fn deterministic(&self, name: &str, value: Value) -> Value;
    }
    impl[] Scope {
        fn plate(&self, name: &str, size: impl Into<Size>) -> Plate;
        fn cross(&self, other: impl Into<Scope>) -> Scope;
        fn mask(&self, keep: impl Into<Value>) -> Scope;
        fn scale(&self, weight: impl Into<Value>) -> Scope;
        fn sample(&self, name: &str, distribution: impl Distribution) -> Value;
        fn sample_non_centered(&self, name: &str, distribution: impl LocationScale) -> Value;
        fn observe(
            &self, name: &str, distribution: impl Distribution, value: impl Into<Value>,
        ) -> Value;
        fn factor(&self, name: &str, log_weight: impl Into<Value>);
    }
    impl[] Plate {
        fn lengths(self, lengths: Value) -> Plate;
        fn reversed(self) -> Plate;
        fn is_first(self) -> Value;
        fn is_last(self) -> Value;
        fn last(self, x: Value) -> Value;
        fn scan<S: State>(self, start: S, step: impl FnOnce(S) -> S) -> S;
        fn dim(self) -> Dim;
        fn size(self) -> Value;
        fn index(self, position: usize) -> Value;
        fn positions(self) -> Value;
        fn alias(self, name: &str) -> Dim;
        fn subsample(self, name: &str, size: impl Into<Size>) -> Plate;
    }
    impl[] Dim {
        fn alias(self, name: &str) -> Dim;
        fn size(self) -> Value;
        fn index(self, position: usize) -> Value;
        fn positions(self) -> Value;
    }
    impl[X] X where [X: IntoDims] {
        fn into_dims(self) -> Vec<Dim>;
    }
    impl[] Constraint {
        fn interval(low: impl Into<Value>, high: impl Into<Value>) -> Self;
        fn simplex(dim: impl Into<Dim>) -> Self;
        fn contains(self, x: Value) -> Value;
    }
    impl[] Linear {
        fn new(name: &str, inputs: impl IntoDims, outputs: impl IntoDims) -> Self;
        fn without_bias(self) -> Self;
        fn apply(&self, x: Value) -> Value;
    }
    impl[] Mlp {
        fn new(
            name: &str, inputs: impl IntoDims, hidden: impl IntoDims, outputs: impl IntoDims,
        ) -> Self;
        fn activation(self, activation: fn(Value) -> Value) -> Self;
        fn apply(&self, x: Value) -> Value;
    }
    impl[] Embedding {
        fn new(name: &str, vocabulary: impl Into<Dim>, outputs: impl IntoDims) -> Self;
        fn apply(&self, index: Value) -> Value;
    }
    impl[] LayerNorm {
        fn new(name: &str, dims: impl IntoDims) -> Self;
        fn apply(&self, x: Value) -> Value;
    }
    impl[] Gru {
        fn new(name: &str, inputs: impl IntoDims, hidden: impl Into<Dim>) -> Self;
        fn layers(self, layers: usize) -> Self;
        fn bidirectional(self) -> Self;
        fn without_bias(self) -> Self;
        fn outputs(&self) -> Vec<Dim>;
        fn step(&self, x: Value, h: Value) -> Value;
        fn run(&self, time: Plate, x: Value) -> Value;
    }
    impl[] Lstm {
        fn new(name: &str, inputs: impl IntoDims, hidden: impl Into<Dim>) -> Self;
        fn layers(self, layers: usize) -> Self;
        fn bidirectional(self) -> Self;
        fn without_bias(self) -> Self;
        fn outputs(&self) -> Vec<Dim>;
        fn step(&self, x: Value, state: (Value, Value)) -> (Value, Value);
        fn run(&self, time: Plate, x: Value) -> Value;
    }
}

implements! {
    Trace: AutoTraits, Debug, Deref<Target = Scope>;
    Scope: AutoTraits, Copy, Debug, From<Plate>;
    Plate: AutoTraits, IntoDims, Copy, Debug, Deref<Target = Scope>;
    Dim: AutoTraits, Copy, Debug, IntoDims, From<Plate>;
    Size: AutoTraits, Copy, Debug, From<usize>, From<RangeFull>, From<Dim>, From<Plate>;
    Vec<D>: IntoDims where [D: IntoDims];
    &'a [D]: IntoDims where ['a, D: IntoDims + Clone];
    [D; N]: IntoDims where [D: IntoDims, const N: usize];
    (): IntoDims;
    (A, B): IntoDims where [A: IntoDims, B: IntoDims];
    (A, B, C): IntoDims where [A: IntoDims, B: IntoDims, C: IntoDims];
    (A, B, C, D): IntoDims where [A: IntoDims, B: IntoDims, C: IntoDims, D: IntoDims];
    (A, B, C, D, E): IntoDims
        where [A: IntoDims, B: IntoDims, C: IntoDims, D: IntoDims, E: IntoDims];
    (A, B, C, D, E, F): IntoDims
        where [A: IntoDims, B: IntoDims, C: IntoDims, D: IntoDims, E: IntoDims, F: IntoDims];
    Constraint: AutoTraits, Copy, Debug;
    Linear: AutoTraits, Clone, Debug;
    Mlp: AutoTraits, Clone, Debug;
    Embedding: AutoTraits, Clone, Debug;
    LayerNorm: AutoTraits, Clone, Debug;
    Gru: AutoTraits, Clone, Debug;
    Lstm: AutoTraits, Clone, Debug;
}

implements! {
    Vec<S>: State where [S: State];
    [S; N]: State where [S: State, const N: usize];
    (A, B): State where [A: State, B: State];
    (A, B, C): State where [A: State, B: State, C: State];
    (A, B, C, D): State where [A: State, B: State, C: State, D: State];
}

fn conditions<M: Fn(&Trace), const N: usize>(
    model: M,
    names: [&str; N],
) -> impl Fn(&Trace) + use<M, N> {
    sumout::condition::<M, N>(model, names)
}

fn diagrams(model: impl Fn(&Trace)) -> (Result<String>,) {
    exactly!(sumout::diagram(model))
}

const _: [Constraint; 5] = [
    Constraint::Real,
    Constraint::Positive,
    Constraint::NonNegative,
    Constraint::Binary,
    Constraint::Count,
];
const _: [fn(Dim) -> Constraint; 4] =
    [Constraint::Simplex, Constraint::Ordered, Constraint::PositiveOrdered, Constraint::Category];
const _: [fn(Dim, Dim) -> Constraint; 2] =
    [Constraint::CholeskyCovariance, Constraint::CholeskyCorrelation];
const _: fn(Value, Value) -> Constraint = Constraint::Interval;
const _: fn(Value) -> Constraint = Constraint::CountUpTo;
const _: fn(Value, Dim) -> Constraint = Constraint::Tallies;
