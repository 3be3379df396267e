//! Statistics of draws, on plain slices. This crate knows neither models nor devices.
//!
//! ```
//! use sumout_stats::{Moments, quantile, sorted};
//!
//! let draws = [4.0, 1.0, 3.0, 2.0];
//! assert_eq!(Moments::of(draws).mean, 2.5);
//! assert_eq!(quantile(&sorted(&draws), 0.5), 2.5);
//! ```

mod autocovariance;
mod densities;
mod mixing;
mod moments;
mod psis;
mod quantiles;
mod waic;

pub use densities::{histogram, kernel_density};
pub use mixing::{Diagnostics, Mixing, r_hat_of_moments};
pub use moments::{Moments, Weighted, error_of_sum};
pub use psis::{LeftOut, importance_weights, leave_out};
pub use quantiles::{highest_density_interval, quantile, sorted};
pub use waic::{Score, Waic};
