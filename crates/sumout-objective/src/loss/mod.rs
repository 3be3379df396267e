//! Losses: from the densities of a [`Joint`](crate::Joint) to one number to minimise.

mod elbo;
mod estimators;
mod renyi;
mod score;
mod spread;
mod terms;

pub(crate) use self::elbo::elbo;
pub(crate) use self::estimators::over_particles;
pub use self::estimators::{Estimators, Renyi};
pub(crate) use self::renyi::renyi;
pub(crate) use self::score::{add_baselines, score_function};
pub use self::terms::{Loss, Term};
