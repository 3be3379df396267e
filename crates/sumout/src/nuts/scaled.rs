//! A log density as `nuts-rs` sees it.

use std::cell::{RefCell, RefMut};
use std::collections::HashMap;
use std::fmt;

use nuts_rs::{CpuLogpFunc, CpuMathError, HasDims, LogpError};
use sumout_model::{Error, Result};

use crate::density::LogDensity;

/// A density, with the unit in which a sampler measures each coordinate. `nuts-rs` bounds its
/// scales and gradients, and so fails on numbers far from 1.
#[derive(Clone)]
pub struct Scaled<'a> {
    /// Chains that take turns on one thread have one between them.
    pub density: &'a RefCell<LogDensity>,
    /// Powers of two, so that converting is exact. There are none if all are 1.
    units: Vec<f64>,
    /// The last position that was converted.
    position: Vec<f64>,
}

impl<'a> Scaled<'a> {
    /// With units near `scales`, if there are any.
    pub fn new(density: &'a RefCell<LogDensity>, scales: &[f64]) -> Self {
        let unit = |scale: &f64| if scale.is_normal() { scale.log2().round().exp2() } else { 1.0 };
        let units: Vec<f64> = scales.iter().map(unit).collect();
        Self { density, position: units.clone(), units }
    }

    /// Turns the density's coordinates into the sampler's.
    pub fn divide(&self, position: &mut [f64]) {
        position.iter_mut().zip(&self.units).for_each(|(x, unit)| *x /= unit);
    }

    /// Turns the sampler's coordinates into the density's, or the density's slopes into the
    /// sampler's.
    pub fn multiply(&self, numbers: &mut [f64]) {
        numbers.iter_mut().zip(&self.units).for_each(|(x, unit)| *x *= unit);
    }

    fn evaluate(&mut self, scaled: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let mut density: RefMut<LogDensity> = self.density.borrow_mut();
        if self.units.is_empty() {
            return density.evaluate(scaled, gradient);
        }
        for ((x, scaled), unit) in self.position.iter_mut().zip(scaled).zip(&self.units) {
            *x = scaled * unit;
        }
        let log_density: f64 = density.evaluate(&self.position, gradient)?;
        self.multiply(gradient);
        Ok(log_density)
    }
}

#[derive(Debug)]
pub enum Failure {
    /// The trajectory has left the model's support: a divergence.
    Outside,
    Fatal(Error),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outside => f.write_str("the density is not finite"),
            Self::Fatal(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Failure {}

impl LogpError for Failure {
    fn is_recoverable(&self) -> bool {
        matches!(self, Self::Outside)
    }
}

impl HasDims for Scaled<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::new()
    }
}

impl CpuLogpFunc for Scaled<'_> {
    type LogpError = Failure;
    type FlowParameters = ();
    type ExpandedVector = ();

    fn dim(&self) -> usize {
        self.density.borrow().dimension()
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Failure> {
        let log_density = self.evaluate(position, gradient).map_err(Failure::Fatal)?;
        if log_density.is_finite() { Ok(log_density) } else { Err(Failure::Outside) }
    }

    fn expand_vector<R: nuts_rs::rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        _: &[f64],
    ) -> Result<(), CpuMathError> {
        Ok(())
    }
}
