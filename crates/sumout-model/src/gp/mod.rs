//! Gaussian processes: a [`Kernel`], and three ways to use it.
//!
//! | Way | Time for n points | Suits |
//! |---|---|---|
//! | [`Kernel::process`] | n³ | A few thousand points |
//! | [`Kernel::inducing`] | n m², for m knots | Any likelihood, with minibatches |
//! | [`Kernel::hilbert_basis`] | n m, for m functions | One to three features |
//!
//! ```
//! use sumout::gp::Kernel;
//! use sumout::prelude::*;
//!
//! fn model(m: &Trace) {
//!     let rows = m.dim("rows", ..);
//!     let length = m.sample("length", LogNormal::new(0.0, 1.0));
//!     let kernel = Kernel::squared_exponential(length) + Kernel::white(0.05);
//!     m.observe("y", kernel.process(0.0, m.input("x", rows), rows), m.input("y", rows));
//! }
//!
//! let x: Vec<f64> = (0..30).map(|at| f64::from(at) / 5.0).collect();
//! let y: Vec<f64> = x.iter().map(|x| x.sin()).collect();
//! let mut fit = Svi::new(model, AutoDelta::new()).fit(&Data::new().with("x", &x).with("y", &y))?;
//! let new = Data::new().with("x", [1.5]);
//! let predicted = fit.posterior().predict("rows", &new)?.predictive("y")?;
//! assert!((predicted.mean()[0] - f64::sin(1.5)).abs() < 0.05);
//! # Ok::<(), sumout::Error>(())
//! ```

mod hilbert;
mod inducing;
mod kernel;

pub use inducing::Inducing;
pub use kernel::Kernel;
