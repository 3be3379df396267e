//! Finds the modes of a density and the normals closest to it, from its gradients alone and in any
//! units. This crate knows neither models nor devices.
//!
//! ```text
//! starts ─Search::run→ Modes ─refine→ the normal with the highest ELBO
//! ```
//!
//! ```
//! use sumout_optimise::{Goal, Search};
//!
//! // The negative log density of a normal with mean 3e9 and standard deviation 1e6.
//! let mut surface = |x: &[f64], gradient: &mut [f64]| {
//!     let z = (x[0] - 3e9) / 1e6;
//!     gradient[0] = z / 1e6;
//!     0.5 * z * z
//! };
//! let found = Search::new(Goal::Mass, 0).run(&mut surface, &[vec![0.0], vec![1.0]]);
//! let normal = &found.modes[0].laplace;
//! approx::assert_relative_eq!(normal.mean[0], 3e9, max_relative = 1e-6);
//! approx::assert_relative_eq!(normal.sds()[0], 1e6, max_relative = 1e-3);
//! ```

mod conjugate;
mod curvature;
mod descent;
mod line;
mod modes;
mod natural;
mod normal;
mod subspace;
mod surface;
mod triangular;
mod vectors;
mod walk;

pub use conjugate::{Response, Solved};
pub use curvature::Curvature;
pub use descent::{descend, descend_in_units};
pub use line::search_line;
pub use modes::{Goal, Mode, Modes, Search};
pub use natural::{Refined, refine};
pub use normal::Normal;
pub use subspace::{Subspace, measure_units};
pub use surface::{Point, Surface};
pub use walk::walk;

/// The most matrices of n × n numbers that a [`Search`] and then [`refine`] hold at once.
pub const MATRICES_HELD: usize = 20;
