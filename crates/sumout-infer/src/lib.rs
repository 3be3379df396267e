//! Inference: rewrites a traced model into an objective, its gradient and an update, and runs them.
//! This crate knows nothing of vectors or of Burn.
//!
//! ```
//! use sumout_infer::{Adam, AutoDelta, Svi};
//! use sumout_model::distributions::Normal;
//! use sumout_model::{Data, Trace};
//!
//! fn model(m: &Trace) {
//!     let mean = m.sample("mean", Normal::new(0.0, 1.0));
//!     m.observe("y", Normal::new(mean, 1.0), 3.0);
//! }
//!
//! let mut fit = Svi::new(model, AutoDelta::new()).optimizer(Adam::new(0.1)).build(&Data::new())?;
//! fit.run(500)?;
//! assert!((fit.value("mean")?[0] - 1.5).abs() < 1e-4);
//! # Ok::<(), sumout_model::Error>(())
//! ```

mod array;
#[cfg(feature = "progress")]
mod bar;
mod budget;
mod checkpoint;
mod criticism;
mod density;
mod device;
mod diagnose;
mod draws;
mod elbo;
mod elimination;
mod estimators;
mod expression;
mod fit;
mod guard;
mod guide;
mod history;
mod joint;
mod lazy;
mod minibatch;
#[cfg(feature = "nuts")]
mod nuts;
mod objective;
mod optimizer;
mod parameters;
#[cfg(feature = "plots")]
mod plot;
mod posterior;
mod profile;
mod program;
mod schedules;
mod session;
mod sites;
mod stepping;
mod svi;
mod update;
mod weights;

pub use array::Array;
#[cfg(feature = "progress")]
pub use bar::ProgressBar;
pub use criticism::{Comparison, Elpd, Ranked, compare};
pub use density::{Density, LogDensity};
pub use device::Device;
pub use draws::{Draws, Keep, Summary, SummaryRow};
pub use elimination::{EliminationReport, EliminationStep};
pub use expression::{Evaluation, Expression};
pub use fit::Fit;
pub use guide::{AutoDelta, AutoLowRank, AutoMultivariateNormal, AutoNormal, Guide, Start};
pub use history::History;
#[cfg(feature = "nuts")]
pub use nuts::{Nuts, NutsProgress};
pub use optimizer::{Adam, AdamW, ClippedAdam, Optimizer, Sgd};
#[cfg(feature = "plots")]
pub use plot::plot_histogram;
pub use posterior::Posterior;
pub use profile::{Profile, RegionProfile};
pub use sites::{SiteReport, SiteTable};
pub use stepping::Progress;
pub use svi::Svi;
