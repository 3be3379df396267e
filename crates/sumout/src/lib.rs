//! Probabilistic inference that sums out discrete latents exactly and fits the rest by stochastic
//! variational inference, in memory that is flat, known in advance and explained.
//!
//! A model is a Rust function. It runs once, to be traced; each step then replays a fixed plan.
//!
//! ```
//! use sumout::prelude::*;
//!
//! fn mixture(m: &Trace) {
//!     let components = m.plate("components", 2);
//!     let points = m.plate("points", ..); // sized by the data
//!     let weights = m.sample("weights", Dirichlet::new(0.5, components));
//!     let scale = m.sample("scale", LogNormal::new(0.0, 2.0));
//!     let locs = components.sample("locs", Normal::new(0.0, 10.0));
//!     let z = points.sample("z", Categorical::new(weights, components)); // summed out
//!     points.observe("x", Normal::new(locs.at(z), scale), m.input("x", points));
//! }
//!
//! let data = Data::new().with("x", [0.0, 1.0, 10.0, 11.0, 12.0]);
//! let mut fit = Svi::new(mixture, AutoDelta::new()).fit(&data)?;
//! assert!(fit.check()?.is_reliable());
//! let classes = fit.posterior().most_likely("z")?;
//! assert!(classes[0] == classes[1] && classes[1] != classes[2]);
//! # Ok::<(), sumout::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Write a model | [`Trace`], [`Scope`], [`Plate`], [`Value`], [`distributions`] |
//! | Model sequences | [`Plate::scan`], [`Plate::lengths`], [`nn`] |
//! | Model smooth functions | [`gp`] |
//! | Integrate normal latents out | [`Distribution::summed_out`](distributions::Distribution::summed_out) |
//! | Call code of your own | [`External`], [`Expression::check_gradients`], `BurnModule` |
//! | Give it data | [`Data`], [`Column`], [`Csv`], [`Design`], [`Sparse`] |
//! | Write results | [`Frame`], [`Posterior::write_arviz`] |
//! | Go past memory, or one machine | `Parquet`, `Cluster` |
//! | Fit it, and check the fit | [`Svi::fit`], [`Guide`], [`Fit`], [`Check`] |
//! | Set the steps by hand | [`Svi::build`], [`Adam`] |
//! | Write an automatic guide, or an optimiser | [`Latent`], [`UpdateRule`] |
//! | Draw and summarise | [`Posterior`], [`Warning`] |
//! | Predict | [`Posterior::predict`], [`Posterior::forecast`], [`Posterior::intervene`], [`simulate`] |
//! | Sample it | `Nuts`, [`LogDensity`], [`Keep`], [`Draws`] |
//! | Compare models | [`Posterior::loo`], [`Posterior::waic`], [`compare`] |
//! | Watch it, and draw it | [`History`], `ProgressBar`, [`diagram`] |
//! | See where memory and time go | [`MemoryReport`], [`Profile`] |
//! | Evaluate a value by itself | [`Expression`], [`log_einsum`] |
//!
//! The features `wgpu`, `cuda` and `burn-ndarray` add those [`Device`]s; `nuts` adds the sampler,
//! `burn` Burn's modules, `ndarray` arrays in and out, `arrow` Arrow and Parquet, `mpi` sharded rows,
//! `progress` a bar, and `plots` pictures.

mod array;
#[cfg(feature = "progress")]
mod bar;
mod checkpoint;
#[cfg(feature = "mpi")]
mod cluster;
mod criticism;
mod density;
mod diagnose;
mod differences;
mod elimination;
mod evaluation;
mod expression;
mod fit;
mod frame;
#[cfg(feature = "nuts")]
mod nuts;
#[cfg(feature = "plots")]
mod pictures;
mod posterior;
mod settings;
mod store;
mod svi;

pub use array::Array;
#[cfg(feature = "arrow")]
pub use arrow_array;
#[cfg(feature = "mpi")]
pub use cluster::Cluster;
pub use criticism::{Comparison, Elpd, Ranked, compare};
pub use density::{Density, LogDensity};
pub use elimination::{EliminationReport, EliminationStep};
pub use evaluation::Evaluation;
pub use expression::Expression;
#[cfg(feature = "progress")]
pub use fit::ProgressBar;
pub use fit::{Check, Fit, FitProgress, History, Profile, Progress, RegionProfile};
pub use frame::Frame;
#[cfg(feature = "nuts")]
pub use nuts::{Nuts, NutsProgress};
#[cfg(feature = "plots")]
pub use pictures::{plot_bands, plot_forest, plot_histogram};
pub use posterior::{Draws, Posterior, SiteReport, SiteTable, Summary, SummaryRow, simulate};
pub use store::Keep;
#[cfg(feature = "arrow")]
pub use sumout_arrow::{Parquet, from_arrow};
pub use sumout_data::{Csv, Design, Table, Term};
pub use sumout_ir::Precision;
pub use sumout_model::{
    Column, Constraint, Data, Dim, Element, Error, ErrorKind, External, ExternalError, IntoDims,
    Latent, Plate, Result, Scope, Size, Sparse, State, Trace, Value, Warning, WarningKind,
    condition, diagram, distributions, gp, log_einsum, nn,
};
#[cfg(feature = "burn")]
pub use sumout_modules::{BurnCall, BurnModule, Tensors};
pub use sumout_objective::{
    Adam, AdamW, AutoDelta, AutoFlow, AutoLaplace, AutoLowRank, AutoMultivariateNormal, AutoNormal,
    ClippedAdam, CustomOptimizer, Guide, Optimizer, Sgd, Start, UpdateRule, UpdateStep,
};
pub use sumout_plan::{
    Activity, BufferReport, BufferRole, Card, KernelReport, LaunchReport, MemoryReport,
};
pub use sumout_runtime::Device;
pub use svi::Svi;

/// What most models need: `use sumout::prelude::*`.
pub mod prelude {
    #[cfg(feature = "nuts")]
    pub use crate::Nuts;
    pub use crate::distributions::{
        Bernoulli, Beta, BetaBinomial, Binomial, Categorical, Cauchy, Chi2,
        ConditionalAutoregressive, Delta, Dirichlet, DirichletMultinomial, DiscreteUniform,
        Distribution, Exponential, Flat, Gamma, GaussianRandomWalk, Geometric, Gumbel, HalfCauchy,
        HalfNormal, HalfStudentT, InverseGamma, Laplace, LkjCholesky, LogNormal, Logistic,
        LowRankMultivariateNormal, Mixture, Multinomial, MultivariateNormal, MultivariateStudentT,
        NegativeBinomial, Normal, OrderedLogistic, OrderedProbit, Pareto, Poisson,
        RelaxedBernoulli, RelaxedCategorical, SkewNormal, StudentT, TruncatedNormal, Uniform,
        VonMises, Weibull, Wishart, ZeroInflatedPoisson, ZeroSumNormal,
    };
    pub use crate::{
        Adam, AdamW, AutoDelta, AutoFlow, AutoLaplace, AutoLowRank, AutoMultivariateNormal,
        AutoNormal, ClippedAdam, Column, Constraint, Csv, Data, Device, Dim, Draws, Fit, Keep,
        Plate, Precision, Scope, Sgd, Start, Svi, Trace, Value,
    };
}
