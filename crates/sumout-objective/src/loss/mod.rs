//! Losses: from the densities of a [`Joint`](crate::Joint) to one number to minimise.

mod elbo;
mod estimators;
mod renyi;
mod score;
mod sharding;
mod shortcuts;
mod spread;
mod terms;

pub(crate) use self::elbo::elbo;
pub(crate) use self::estimators::over_particles;
pub use self::estimators::{Estimators, Renyi};
pub(crate) use self::renyi::renyi;
pub(crate) use self::score::{add_baselines, score_function};
pub(crate) use self::sharding::check_queries;
pub(crate) use self::shortcuts::{SHORTCUT_KINDS, is_short};
pub use self::terms::{Loss, Term};
