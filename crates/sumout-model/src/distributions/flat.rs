//! The flat prior.

use super::{Distribution, LogTails, Noise};
use crate::{Constraint, Value};

/// An improper prior: a log density of 0 on the whole of a set. It cannot be drawn from.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Flat::new(Constraint::Real));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// let data = Data::new().with("y", [1.0, 2.0, 6.0]);
/// let mut fit = Svi::new(model, AutoDelta::new()).optimizer(Sgd::new(0.1)).build(&data)?;
/// fit.run(200)?;
/// // Under a flat prior, the mode is the mean of the data.
/// approx::assert_relative_eq!(fit.value("mean")?[0], 3.0, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Flat(Constraint);

impl Flat {
    /// The flat prior on `support`.
    pub fn new(support: Constraint) -> Self {
        Self(support)
    }
}

impl Distribution for Flat {
    fn support(&self) -> Constraint {
        self.0
    }

    fn log_density(&self, _: Value) -> Value {
        0.0.into()
    }

    fn draw(&self, _: &Noise) -> Option<Value> {
        None
    }

    fn log_tails(&self, _: Value) -> Option<LogTails> {
        None
    }
}
