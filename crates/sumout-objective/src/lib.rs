//! Objectives: pure rewrites from a traced model to the graph that a fit or a sampler runs. This
//! crate knows no executor.
//!
//! ```text
//! Record ─replay→ Replayed ─enumerate→ Enumerated ─loss→ Traced ─program→ StepProgram
//! ```
//!
//! ```
//! use sumout_model::distributions::Normal;
//! use sumout_model::{Outline, Trace};
//! use sumout_objective::{AutoNormal, Estimators, Traced};
//!
//! fn model(m: &Trace) {
//!     let mean = m.sample("mean", Normal::new(0.0, 1.0));
//!     m.observe("y", Normal::new(mean, 1.0), 3.0);
//! }
//!
//! let guide = AutoNormal::new();
//! let traced = Traced::new(&model, &guide, Estimators::default(), &Outline::default())?;
//! // One term for the guide's site, and one for each of the model's.
//! assert_eq!(traced.objective.terms.len(), 3);
//! # Ok::<(), sumout_model::Error>(())
//! ```

mod averaged;
pub mod checks;
mod exact_kl;
pub mod forward;
mod gaps;
mod gaussian;
mod guide;
mod informed;
mod joint;
mod joint_draws;
mod loss;
mod objective;
mod origin;
mod program;
mod replay;
mod training;
mod unobserved;

pub use forward::{Output, kept_outputs};
pub use gaussian::{Integral, could_be_summed_out};
pub use guide::{
    AutoDelta, AutoFlow, AutoLaplace, AutoLowRank, AutoMultivariateNormal, AutoNormal, Guide, Start,
};
pub use joint::{Component, Enumerated, Joint, Member, Side, Variable, enumerate};
pub use loss::{Estimators, Loss, Renyi, Term};
pub use objective::{Objective, Traced, trace_both};
pub use origin::enter;
pub use program::{
    Addend, DensityLatent, DensityOutputs, DensityProgram, Differentiated, StepOutputs,
    StepProgram, StepSettings, Summed, Tracked, WholeLoss,
};
pub use replay::{Neutral, Replayed, Unobserved, replay};
pub use training::{
    Adam, AdamW, ClippedAdam, CustomOptimizer, Guard, Meaning, Optimizer, Pace, RateChange, Rows,
    Sgd, Trained, Training, Update, UpdateRule, UpdateStep, check_not_negative, meanings,
};
