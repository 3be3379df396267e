//! Losses: from the densities of a [`Joint`](crate::Joint) to one number to minimise.

mod elbo;
mod estimators;
mod score;
mod terms;

pub(crate) use self::elbo::elbo;
pub use self::estimators::Estimators;
pub(crate) use self::estimators::over_particles;
pub(crate) use self::score::{add_baselines, score_function};
pub use self::terms::{Loss, Term};
