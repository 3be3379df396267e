//! Positions to start a sampler from.

use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, Noise, Precision};
use sumout_model::{
    Column, Error, ErrorKind, Result, new_error, numbers_of, prefaced, unknown_name,
};
use sumout_objective::DensityOutputs;
use sumout_runtime::Query;

use super::evaluate::LogDensity;
use crate::diagnose;
#[cfg(feature = "nuts")]
use crate::store::{Store, read_latent, take_parameters};
use crate::store::{collected, filled};

const ATTEMPTS: u64 = 100;
/// How far a random start may lie from 0,
const REACH: f64 = 2.0;
/// and a given one from where it was given, if it will not do as it is.
const NUDGE: f64 = 1e-3;

/// Below this log density, f32 rounds by enough to stall the tuning of a step size.
const COARSE: f64 = -1e4;
const CLIMBING_STEPS: usize = 10;

/// Random number `at` of `key`, from -1 to 1.
fn uniform(key: Key, at: usize) -> f64 {
    2.0 * key.draw(Noise::Uniform, at as u64) - 1.0
}

impl LogDensity {
    /// Changes `position` so that a latent has `elements`, or one number in all of them. If its
    /// bounds depend on other latents, place those first.
    pub fn place<'a>(
        &mut self,
        position: &mut [f64],
        site: &str,
        elements: impl Into<Column<'a>>,
    ) -> Result<()> {
        let names = || self.coordinates().map(|(name, _)| name);
        let Some(at) = names().position(|name| name == site) else {
            return unknown_name(site, "continuous latent", names()).fail();
        };
        self.write(position)?;
        let elements = elements.into();
        let (count, element) = numbers_of(&elements);
        let outcome: Result<()> = self.runtime.set_from(site, count, element, Key::default());
        if outcome.is_ok() {
            self.blocks[at]
                .fill(position, |own| self.runtime.visit(self.outputs.latents[at].input, own));
        }
        self.runtime.ranks().agree("placing a latent", outcome)
    }

    /// A position, uniform from -2 to 2, at which the density and its gradient are finite. The
    /// weights of a layer start as that would start them. After 100 attempts, the error names the
    /// site at fault. In f32, a position so unlikely that its density rounds coarsely is first
    /// moved uphill.
    pub fn start(&mut self, seed: u64) -> Result<Vec<f64>> {
        self.start_with(seed, &[])
    }

    /// Like [`LogDensity::start`], with some latents given, in the model's order.
    pub(crate) fn start_with(&mut self, seed: u64, given: &[(&str, Vec<f64>)]) -> Result<Vec<f64>> {
        let outcome: Result<Vec<f64>> = self.try_starts(seed, given);
        self.runtime.ranks().settle(outcome)
    }

    fn try_starts(&mut self, seed: u64, given: &[(&str, Vec<f64>)]) -> Result<Vec<f64>> {
        let mut gradient = filled(0.0, self.dimension())?;
        let mut failure = None;
        for attempt in 0..ATTEMPTS {
            let key = Key::new(seed, attempt);
            let mut position =
                collected((0..self.dimension()).map(|at| REACH * uniform(key.stream(0), at)))?;
            self.start_layers(&mut position, key)?;
            let placed = given
                .iter()
                .try_for_each(|(site, elements)| self.place(&mut position, site, elements));
            failure = placed.err();
            match &failure {
                // Bounds may depend on the random part, so another attempt may admit the values.
                Some(error) if error.kind() == ErrorKind::InvalidParameter => continue,
                Some(_) => break,
                None => {}
            }
            if attempt > 0 {
                for (at, coordinate) in position.iter_mut().enumerate() {
                    *coordinate += NUDGE * uniform(key.stream(1), at);
                }
            }
            if given.is_empty() && self.runtime.precision() == Precision::F32 {
                self.climb(&mut position, &mut gradient)?;
            }
            if self.evaluate(&position, &mut gradient)?.is_finite() {
                // NUTS takes its first scales from the gradient, so it must not be 0 either.
                let Some(at) = gradient.iter().position(|slope| !slope.is_normal()) else {
                    return Ok(position);
                };
                failure = Some(self.bad_slope(at, gradient[at]));
            }
        }
        Err(failure.unwrap_or_else(|| self.bad_density()))
    }

    /// Moves the weights of layers to their own random starts. From -2 to 2, they would saturate a
    /// wide network.
    fn start_layers(&mut self, position: &mut [f64], key: Key) -> Result<()> {
        for at in 0..self.blocks.len() {
            let Some(start) = self.outputs.latents[at].start else { continue };
            // The bounds of a prior may depend on other latents.
            self.write(position)?;
            let graph: Graph = self.runtime.graph().clone();
            let order: Vec<DimId> = graph.input(self.outputs.latents[at].input).order.clone();
            let elements: Vec<f64> =
                self.runtime.elements(Query::new(graph, vec![start]), &order, key)?;
            self.blocks[at].fill(position, |own| elements.into_iter().for_each(own));
        }
        Ok(())
    }

    /// The elements of the latent `name` for chain number `chain` to start from: one of the last
    /// draws of `store`, and for each chain another as far as they go.
    #[cfg(feature = "nuts")]
    pub(crate) fn late_draw(&self, name: &str, store: &Store, chain: usize) -> Result<Vec<f64>> {
        store.check_not_empty()?;
        let from_the_end = chain / store.chains() % store.per_chain();
        let draw = store.per_chain() - 1 - from_the_end;
        read_latent(&self.runtime, name, store, chain % store.chains(), draw)
    }

    /// Holds the model's `param`s where they were when `store` was made.
    #[cfg(feature = "nuts")]
    pub(crate) fn take_parameters(&mut self, store: &Store) -> Result<()> {
        take_parameters(&mut self.runtime, &self.outputs.objective, store)
    }

    /// Moves uphill, by Rprop, for as long as a few steps halve the log density's size. That ends
    /// far short of the mode, where a hierarchy may have a funnel.
    fn climb(&mut self, position: &mut [f64], gradient: &mut [f64]) -> Result<()> {
        let mut moves = filled(0.1, position.len())?;
        let mut height = self.evaluate(position, gradient)?;
        while height.is_finite() && height < COARSE {
            let mut moved = collected(position.iter().copied())?;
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

    fn bad_density(&mut self) -> Error {
        let objective = &self.outputs.objective;
        // An external function may have refused only the gradient, which no diagnosis takes.
        let phase: usize = DensityOutputs::DENSITY_PHASE;
        let rerun =
            self.runtime.run_checked(phase, Key::default(), DensityOutputs::MISSPECULATIONS, 0);
        let cause: Error = match rerun.map(drop).and_then(|()| self.runtime.check_calls()) {
            Err(failure) => failure,
            Ok(()) => diagnose::explain_loss(&mut self.runtime, objective, Key::default()),
        };
        prefaced(cause, &format!("none of {ATTEMPTS} starts has a finite density; at the last, "))
    }

    fn bad_slope(&self, coordinate: usize, slope: f64) -> Error {
        let at = self.blocks.iter().position(|block| block.span.contains(&coordinate));
        let latent = &self.outputs.latents[at.expect("blocks cover a position")];
        let fix = if slope.is_finite() {
            "give it a proper prior"
        } else {
            "look for a square root or logarithm of 0"
        };
        let message = format!(
            "none of {ATTEMPTS} starts has a usable gradient; at the last, the slope in this site \
             is {slope}; {fix}"
        );
        new_error(ErrorKind::NotFinite, message).site(&latent.free.name).at(latent.free.line).into()
    }
}
