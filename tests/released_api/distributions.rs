//! Distributions and transforms.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

use sumout::distributions::{
    Affine, Bernoulli, Beta, BetaBinomial, Binomial, Categorical, Cauchy, Chi2, Delta, Dirichlet,
    DirichletMultinomial, Distribution, Exp, Exponential, Flat, Gamma, Geometric, Gumbel,
    HalfCauchy, HalfNormal, Independent, InverseGamma, Laplace, LkjCholesky, LocationScale,
    LogNormal, Logistic, LowRankMultivariateNormal, Mixture, Multinomial, MultivariateNormal,
    NegativeBinomial, Noise, Normal, OrderedLogistic, Parameter, Pareto, Poisson, Sampled, Sigmoid,
    StudentT, Transform, Transformed, TruncatedNormal, Uniform, VonMises, Weibull,
    ZeroInflatedPoisson,
};
use sumout::{Constraint, Dim, IntoDims, Value};

use crate::checks::AutoTraits;

methods! {
    impl[] Affine {
        fn new(loc: impl Into<Value>, scale: impl Into<Value>) -> Self;
    }
    impl[] Bernoulli {
        fn new(probs: impl Into<Value>) -> Self;
        fn logits(logits: impl Into<Value>) -> Self;
    }
    impl[] Beta {
        fn new(alpha: impl Into<Value>, beta: impl Into<Value>) -> Self;
    }
    impl[] BetaBinomial {
        fn new(total: impl Into<Value>, alpha: impl Into<Value>, beta: impl Into<Value>) -> Self;
    }
    impl[] Binomial {
        fn new(total: impl Into<Value>, probs: impl Into<Value>) -> Self;
        fn logits(total: impl Into<Value>, logits: impl Into<Value>) -> Self;
    }
    impl[] Categorical {
        fn new(probs: impl Into<Value>, dim: impl Into<Dim>) -> Self;
        fn logits(logits: impl Into<Value>, dim: impl Into<Dim>) -> Self;
    }
    impl[] Cauchy {
        fn new(loc: impl Into<Value>, scale: impl Into<Value>) -> Self;
    }
    impl[] Chi2 {
        fn new(df: impl Into<Value>) -> Self;
    }
    impl[] Delta {
        fn new(point: impl Into<Value>) -> Self;
    }
    impl[] Dirichlet {
        fn new(concentration: impl Into<Value>, dim: impl Into<Dim>) -> Self;
    }
    impl[] DirichletMultinomial {
        fn new(
            total: impl Into<Value>, concentration: impl Into<Value>, dim: impl Into<Dim>,
        ) -> Self;
    }
    impl[X] X where [X: Distribution] {
        fn support(&self) -> Constraint;
        fn log_density(&self, x: Value) -> Value;
        fn parameters(&self) -> Vec<Parameter>;
        fn event_dims(&self) -> Vec<Dim>;
        fn draw(&self, noise: &Noise) -> Option<Value>;
        fn is_reparameterized(&self) -> bool;
        fn sampled(self) -> Sampled<Self>;
        fn log_prob(&self, x: Value) -> Value;
        fn transformed<T: Transform>(self, transform: T) -> Transformed<Self, T>;
        fn over(self, dims: impl IntoDims) -> Independent<Self>;
    }
    impl[] Exponential {
        fn new(rate: impl Into<Value>) -> Self;
    }
    impl[] Flat {
        fn new(support: Constraint) -> Self;
    }
    impl[] Gamma {
        fn new(concentration: impl Into<Value>, rate: impl Into<Value>) -> Self;
        fn as_draw(&self, x: Value) -> Value;
    }
    impl[] Geometric {
        fn new(probs: impl Into<Value>) -> Self;
    }
    impl[] Gumbel {
        fn new(loc: impl Into<Value>, scale: impl Into<Value>) -> Self;
    }
    impl[] HalfCauchy {
        fn new(scale: impl Into<Value>) -> Self;
    }
    impl[] HalfNormal {
        fn new(scale: impl Into<Value>) -> Self;
    }
    impl[] InverseGamma {
        fn new(concentration: impl Into<Value>, rate: impl Into<Value>) -> Self;
    }
    impl[] Laplace {
        fn new(loc: impl Into<Value>, scale: impl Into<Value>) -> Self;
    }
    impl[] LkjCholesky {
        fn new(
            concentration: impl Into<Value>, rows: impl Into<Dim>, columns: impl Into<Dim>,
        ) -> Self;
    }
    impl[X] X where [X: LocationScale] {
        fn standardize(self) -> (Value, Value, Self);
    }
    impl[] LogNormal {
        fn new(loc: impl Into<Value>, scale: impl Into<Value>) -> Self;
    }
    impl[] Logistic {
        fn new(loc: impl Into<Value>, scale: impl Into<Value>) -> Self;
    }
    impl[] LowRankMultivariateNormal {
        fn new(
            loc: impl Into<Value>,
            cov_factor: Value,
            cov_diag: impl Into<Value>,
            rows: impl Into<Dim>,
            rank: impl Into<Dim>,
        ) -> Self;
    }
    impl[D] Mixture<D> where [D: Distribution] {
        fn new(choice: Categorical, components: D) -> Self;
    }
    impl[] Multinomial {
        fn new(total: impl Into<Value>, probs: impl Into<Value>, dim: impl Into<Dim>) -> Self;
    }
    impl[] MultivariateNormal {
        fn new(
            loc: impl Into<Value>, scale_tril: Value, rows: impl Into<Dim>, columns: impl Into<Dim>,
        ) -> Self;
    }
    impl[] NegativeBinomial {
        fn new(mean: impl Into<Value>, concentration: impl Into<Value>) -> Self;
    }
    impl[] Noise {
        fn and(&self, dims: impl IntoDims) -> Noise;
        fn without(&self, dim: impl Into<Dim>) -> Noise;
        fn normal(&self) -> Value;
        fn uniform(&self) -> Value;
    }
    impl[] Normal {
        fn new(loc: impl Into<Value>, scale: impl Into<Value>) -> Self;
    }
    impl[] OrderedLogistic {
        fn new(
            predictor: impl Into<Value>,
            cutpoints: Value,
            cuts: impl Into<Dim>,
            categories: impl Into<Dim>,
        ) -> Self;
    }
    impl[] Parameter {
        fn new(name: &'static str, value: Value, constraint: Constraint) -> Self;
    }
    impl[] Pareto {
        fn new(scale: impl Into<Value>, alpha: impl Into<Value>) -> Self;
    }
    impl[] Poisson {
        fn new(rate: impl Into<Value>) -> Self;
    }
    impl[] StudentT {
        fn new(df: impl Into<Value>, loc: impl Into<Value>, scale: impl Into<Value>) -> Self;
    }
    impl[X] X where [X: Transform] {
        fn forward(&self, x: Value) -> Value;
        fn inverse(&self, y: Value) -> Value;
        fn log_slope(&self, x: Value) -> Value;
    }
    impl[] TruncatedNormal {
        fn new(
            loc: impl Into<Value>,
            scale: impl Into<Value>,
            low: impl Into<Value>,
            high: impl Into<Value>,
        ) -> Self;
    }
    impl[] Uniform {
        fn new(low: impl Into<Value>, high: impl Into<Value>) -> Self;
    }
    impl[] VonMises {
        fn new(loc: impl Into<Value>, concentration: impl Into<Value>) -> Self;
    }
    impl[] Weibull {
        fn new(scale: impl Into<Value>, concentration: impl Into<Value>) -> Self;
    }
    impl[] ZeroInflatedPoisson {
        fn new(rate: impl Into<Value>, gate: impl Into<Value>) -> Self;
    }
}

implements! {
    Affine: AutoTraits, Copy, Debug, Transform;
    Bernoulli: AutoTraits, Copy, Debug, Distribution;
    Beta: AutoTraits, Copy, Debug, Distribution;
    BetaBinomial: AutoTraits, Copy, Debug, Distribution;
    Binomial: AutoTraits, Copy, Debug, Distribution;
    Categorical: AutoTraits, Copy, Debug, Distribution;
    Cauchy: AutoTraits, Copy, Debug, LocationScale, Distribution;
    Chi2: AutoTraits, Copy, Debug, Distribution;
    Delta: AutoTraits, Copy, Debug, Distribution;
    Dirichlet: AutoTraits, Copy, Debug, Distribution;
    DirichletMultinomial: AutoTraits, Copy, Debug, Distribution;
    Exp: AutoTraits, Copy, Debug, Transform;
    Exponential: AutoTraits, Copy, Debug, Distribution;
    Flat: AutoTraits, Copy, Debug, Distribution;
    Gamma: AutoTraits, Copy, Debug, Distribution;
    Geometric: AutoTraits, Copy, Debug, Distribution;
    Gumbel: AutoTraits, Copy, Debug, LocationScale, Distribution;
    HalfCauchy: AutoTraits, Copy, Debug, Distribution;
    HalfNormal: AutoTraits, Copy, Debug, Distribution;
    Independent<D>: Send where [D: Send];
    Independent<D>: Sync where [D: Sync];
    Independent<D>: Unpin where [D: Unpin];
    Independent<D>: UnwindSafe where [D: UnwindSafe];
    Independent<D>: RefUnwindSafe where [D: RefUnwindSafe];
    Independent<D>: LocationScale where [D: LocationScale];
    Independent<D>: Clone where [D: Clone];
    Independent<D>: Debug where [D: Debug];
    Independent<D>: Distribution where [D: Distribution];
    InverseGamma: AutoTraits, Copy, Debug, Distribution;
    Laplace: AutoTraits, Copy, Debug, LocationScale, Distribution;
    LkjCholesky: AutoTraits, Copy, Debug, Distribution;
    LogNormal: AutoTraits, Copy, Debug, Distribution;
    Logistic: AutoTraits, Copy, Debug, LocationScale, Distribution;
    LowRankMultivariateNormal: AutoTraits, Copy, Debug, Distribution;
    Mixture<D>: Send where [D: Send];
    Mixture<D>: Sync where [D: Sync];
    Mixture<D>: Unpin where [D: Unpin];
    Mixture<D>: UnwindSafe where [D: UnwindSafe];
    Mixture<D>: RefUnwindSafe where [D: RefUnwindSafe];
    Mixture<D>: Clone where [D: Clone];
    Mixture<D>: Debug where [D: Debug];
    Mixture<D>: Distribution where [D: Distribution];
    Multinomial: AutoTraits, Copy, Debug, Distribution;
    MultivariateNormal: AutoTraits, Copy, Debug, Distribution;
    NegativeBinomial: AutoTraits, Copy, Debug, Distribution;
    Noise: AutoTraits, Debug;
    Normal: AutoTraits, Copy, Debug, Distribution, LocationScale;
    OrderedLogistic: AutoTraits, Copy, Debug, Distribution;
    Parameter: AutoTraits, Copy, Debug;
    Pareto: AutoTraits, Copy, Debug, Distribution;
    Poisson: AutoTraits, Copy, Debug, Distribution;
    Sampled<D>: Send where [D: Send];
    Sampled<D>: Sync where [D: Sync];
    Sampled<D>: Unpin where [D: Unpin];
    Sampled<D>: UnwindSafe where [D: UnwindSafe];
    Sampled<D>: RefUnwindSafe where [D: RefUnwindSafe];
    Sampled<D>: Clone where [D: Clone];
    Sampled<D>: Debug where [D: Debug];
    Sampled<D>: Distribution where [D: Distribution];
    Sigmoid: AutoTraits, Copy, Debug, Transform;
    StudentT: AutoTraits, Copy, Debug, LocationScale, Distribution;
    Transformed<D, T>: Send where [D: Send, T: Send];
    Transformed<D, T>: Sync where [D: Sync, T: Sync];
    Transformed<D, T>: Unpin where [D: Unpin, T: Unpin];
    Transformed<D, T>: UnwindSafe where [D: UnwindSafe, T: UnwindSafe];
    Transformed<D, T>: RefUnwindSafe where [D: RefUnwindSafe, T: RefUnwindSafe];
    Transformed<D, T>: Clone where [D: Clone, T: Clone];
    Transformed<D, T>: Debug where [D: Debug, T: Debug];
    Transformed<D, T>: Distribution where [D: Distribution, T: Transform];
    TruncatedNormal: AutoTraits, Copy, Debug, Distribution;
    Uniform: AutoTraits, Copy, Debug, Distribution;
    VonMises: AutoTraits, Copy, Debug, Distribution;
    Weibull: AutoTraits, Copy, Debug, Distribution;
    ZeroInflatedPoisson: AutoTraits, Copy, Debug, Distribution;
}

const _: (Exp, Sigmoid) = (Exp, Sigmoid);
