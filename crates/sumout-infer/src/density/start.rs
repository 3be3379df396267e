//! Positions to start a sampler from.

use sumout_ir::random::Key;
use sumout_ir::{Noise, Precision};
use sumout_model::{Column, Error, ErrorKind, Result, new_error};

use super::LogDensity;
use crate::diagnose;
use crate::parameters::unknown_name;

const ATTEMPTS: u64 = 100;
/// How far a random start may lie from 0,
const REACH: f64 = 2.0;
/// and a given one from where it was given, if it will not do as it is.
const NUDGE: f64 = 1e-3;

/// Below this log density, f32 rounds by enough to stall the tuning of a step size.
const COARSE: f64 = -1e4;
const CLIMBING_STEPS: usize = 10;

impl LogDensity {
    /// Changes `position` so that a latent has `elements`, or one number in all of them. If its bounds
    /// depend on other latents, place those first.
    pub fn place<'a>(
        &mut self,
        position: &mut [f64],
        site: &str,
        elements: impl Into<Column<'a>>,
    ) -> Result<()> {
        let Some(at) = self.coordinates().position(|(name, _)| name == site) else {
            return unknown_name(
                site,
                "continuous latent",
                self.coordinates().map(|known| known.0),
            )
            .fail();
        };
        self.write(position)?;
        self.session.set(site, &elements.into().to_vec(), Key::default())?;
        let numbers =
            self.session.machine.input(&self.session.record.graph, self.outputs.latents[at].input);
        for (number, raw) in numbers.into_iter().enumerate() {
            self.blocks[at]
                .coordinate(number)
                .into_iter()
                .for_each(|coordinate| position[coordinate] = raw);
        }
        Ok(())
    }

    /// A position, uniform from -2 to 2, at which the density and its gradient are finite. After 100
    /// attempts, the error names the site at fault. In f32, a position so unlikely that its density
    /// rounds coarsely is first moved uphill.
    pub fn start(&mut self, seed: u64) -> Result<Vec<f64>> {
        self.start_with(seed, &[])
    }

    /// Like [`LogDensity::start`], with some latents given, in the model's order.
    pub(crate) fn start_with(&mut self, seed: u64, given: &[(&str, Vec<f64>)]) -> Result<Vec<f64>> {
        let mut gradient = vec![0.0; self.dimension()];
        let mut failure = None;
        for attempt in 0..ATTEMPTS {
            let uniform = |stream: u32, at: usize| {
                2.0 * Key::new(seed, attempt).stream(stream).draw(Noise::Uniform, at as u64) - 1.0
            };
            let mut position: Vec<f64> =
                (0..self.dimension()).map(|at| REACH * uniform(0, at)).collect();
            // Bounds may depend on the random part, so another attempt may admit what this one does not.
            failure = given
                .iter()
                .try_for_each(|(site, elements)| self.place(&mut position, site, elements))
                .err();
            match &failure {
                Some(error) if error.kind() != ErrorKind::InvalidParameter => break,
                Some(_) => continue,
                None if attempt > 0 => {
                    position.iter_mut().enumerate().for_each(|(at, x)| *x += NUDGE * uniform(1, at))
                }
                None => {}
            }
            if given.is_empty() && self.session.machine.target().precision == Precision::F32 {
                self.climb(&mut position, &mut gradient)?;
            }
            // NUTS takes its first scales from the gradient, so it must not be 0 either.
            if self.evaluate(&position, &mut gradient)?.is_finite() {
                let Some(at) = gradient.iter().position(|slope| !slope.is_normal()) else {
                    return Ok(position);
                };
                failure = Some(self.bad_slope(at, gradient[at]));
            }
        }
        Err(failure.unwrap_or_else(|| {
            let cause =
                diagnose::explain_loss(&mut self.session, &self.outputs.objective, Key::default());
            sumout_model::prefaced(
                cause,
                &format!("none of {ATTEMPTS} starts has a finite density; at the last, "),
            )
        }))
    }

    /// Moves uphill, by Rprop, for as long as a few steps halve the log density's size. That ends far short
    /// of the mode, where a hierarchy may have a funnel.
    fn climb(&mut self, position: &mut [f64], gradient: &mut [f64]) -> Result<()> {
        let mut moves = vec![0.1; position.len()];
        let mut height = self.evaluate(position, gradient)?;
        while height.is_finite() && height < COARSE {
            let mut moved = position.to_vec();
            let mut reached = height;
            for _ in 0..CLIMBING_STEPS {
                for ((x, step), slope) in moved.iter_mut().zip(&mut moves).zip(&*gradient) {
                    *step *= if *step * slope > 0.0 { 1.2 } else { -0.5 };
                    *x += *step;
                }
                reached = self.evaluate(&moved, gradient)?;
            }
            if reached < 0.5 * height {
                break;
            }
            position.copy_from_slice(&moved);
            height = reached;
        }
        Ok(())
    }

    fn bad_slope(&self, coordinate: usize, slope: f64) -> Error {
        let latent = self
            .outputs
            .latents
            .iter()
            .zip(&self.blocks)
            .find(|(_, block)| block.span.contains(&coordinate))
            .expect("blocks cover a position")
            .0;
        let fix = if slope.is_finite() {
            "give it a proper prior"
        } else {
            "look for a square root or logarithm of 0"
        };
        let message = format!(
            "none of {ATTEMPTS} starts has a usable gradient; at the last, the slope in this site is {slope}; {fix}"
        );
        new_error(ErrorKind::NotFinite, message).site(&latent.free.name).at(latent.free.line).into()
    }
}
