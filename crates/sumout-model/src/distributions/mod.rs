//! Probability distributions, and the trait for writing your own.

mod bisection;
mod cdf;
mod circular;
mod correlation;
mod counts;
mod discrete;
mod distribution;
mod flat;
mod gamma;
mod hints;
mod location;
mod low_rank;
mod macros;
mod mixture;
mod multivariate;
mod noise;
mod ordinal;
mod parameter;
mod positive;
mod probability;
mod random_walk;
mod real;
mod relaxed;
mod saddle_point;
mod sampling;
mod skew_normal;
mod spatial;
mod student;
mod transform;
mod truncated_normal;
mod unlike;
mod wishart;
mod wrappers;
mod zero_sum;

pub use cdf::LogTails;
pub use circular::VonMises;
pub use correlation::LkjCholesky;
pub use counts::{
    BetaBinomial, Binomial, DirichletMultinomial, Geometric, Multinomial, NegativeBinomial,
    Poisson, ZeroInflatedPoisson,
};
pub use discrete::{Bernoulli, Categorical, DiscreteUniform};
pub use distribution::{Distribution, LocationScale};
pub use flat::Flat;
pub use gamma::{Beta, Dirichlet, Gamma};
pub(crate) use hints::Hints;
pub use location::{Cauchy, Gumbel, Laplace, Logistic, StudentT};
pub use low_rank::LowRankMultivariateNormal;
pub use mixture::Mixture;
pub use multivariate::MultivariateNormal;
pub use noise::Noise;
pub use ordinal::{OrderedLogistic, OrderedProbit};
pub use parameter::Parameter;
pub(crate) use parameter::where_valid;
pub use positive::{Chi2, Exponential, InverseGamma, Pareto, Weibull};
pub use random_walk::GaussianRandomWalk;
pub use real::{Delta, HalfCauchy, HalfNormal, LogNormal, Normal, Uniform};
pub use relaxed::{RelaxedBernoulli, RelaxedCategorical};
pub(crate) use sampling::repeats;
pub use skew_normal::SkewNormal;
pub use spatial::ConditionalAutoregressive;
pub use student::{HalfStudentT, MultivariateStudentT};
pub use transform::{Affine, Exp, Sigmoid, Transform};
pub use truncated_normal::TruncatedNormal;
pub use unlike::Unlike;
pub use wishart::Wishart;
pub use wrappers::{
    Censored, Clamped, Independent, Sampled, SummedOut, Transformed, Truncated, ZeroInflated,
};
pub use zero_sum::ZeroSumNormal;

pub use crate::bijector::Bijector;
