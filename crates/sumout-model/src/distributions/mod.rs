//! Probability distributions, and the trait for writing your own.

mod bisection;
mod circular;
mod correlation;
mod counts;
mod derived;
mod discrete;
mod distribution;
mod gamma;
mod location;
mod low_rank;
mod macros;
mod multivariate;
mod noise;
mod positive;
mod real;
mod saddle_point;
mod sampling;
mod transform;
mod truncated;

pub use circular::VonMises;
pub use correlation::LkjCholesky;
pub use counts::{
    BetaBinomial, Binomial, DirichletMultinomial, Geometric, Multinomial, NegativeBinomial,
    Poisson, ZeroInflatedPoisson,
};
pub use derived::{Flat, Mixture};
pub use discrete::{Bernoulli, Categorical, OrderedLogistic};
pub use distribution::{
    Distribution, Independent, LocationScale, Parameter, Sampled, SummedOut, Transformed,
};
pub use gamma::{Beta, Dirichlet, Gamma};
pub use location::{Cauchy, Gumbel, Laplace, Logistic, StudentT};
pub use low_rank::LowRankMultivariateNormal;
pub use multivariate::MultivariateNormal;
pub use noise::Noise;
pub use positive::{Chi2, Exponential, InverseGamma, Pareto, Weibull};
pub use real::{Delta, HalfCauchy, HalfNormal, LogNormal, Normal, Uniform};
pub(crate) use sampling::repeats;
pub use transform::{Affine, Exp, Sigmoid, Transform};
pub use truncated::TruncatedNormal;
