//! Checks an expression's gradients against finite differences.

use sumout_ir::random::Key;
use sumout_ir::{Dims, Graph, Input, NodeId, Noise};
use sumout_model::bind::position;
use sumout_model::record::Named;
use sumout_model::{ErrorKind, Result, new_error};
use sumout_runtime::{Loaded, Runtime};

/// Of an input with more elements, this many are tried, evenly spaced.
const MOST_ELEMENTS: usize = 64;
/// The steps that are tried, as shares of the element and then of 1. A solver's own error spoils
/// the short ones, and curvature the long.
const STEPS: [f64; 6] = [1e-5, 1e-4, 1e-3, 1e-6, 1e-2, 1e-7];
/// A slope and a difference that are both below this, and within rounding, are both 0.
const NEGLIGIBLE: f64 = 1e-7;
/// How far a gradient may be from a difference, relative to the larger.
const TOLERANCE: f64 = 1e-4;
/// A gradient below this share of its input's largest is held to that share.
const FLOOR: f64 = 1e-3;
/// No model takes this stream of random numbers.
const STREAM_OF_WEIGHTS: u32 = u32::MAX;

/// The sum of `value` under fixed random weights. A plain sum would hide a gradient that mixes the
/// elements up. Missing elements are left out.
pub fn weighted_total(graph: &mut Graph, value: &Named) -> NodeId {
    let dims: Dims = value.order[..].into();
    let weights: NodeId = graph.random(Noise::Normal, STREAM_OF_WEIGHTS, dims.clone());
    let terms: NodeId = graph.mul(value.node, weights);
    let is_present: NodeId = graph.is_number(terms);
    let terms: NodeId = graph.select_or(is_present, terms, 0.0);
    graph.sum(terms, &dims)
}

/// A program whose outputs are the gradient in each of some inputs, and then the total.
pub struct Comparison<'a> {
    pub runtime: &'a mut Runtime,
    pub inputs: &'a [Input],
}

impl Comparison<'_> {
    pub fn check(&mut self) -> Result<()> {
        let mut program: Loaded = self.runtime.load()?;
        program.run(0, Key::default());
        let read = |(at, input): (usize, &Input)| program.elements(at, &input.order);
        let gradients: Result<Vec<Vec<f64>>> = self.inputs.iter().enumerate().map(read).collect();
        self.runtime.check_calls()?;
        self.inputs
            .iter()
            .zip(gradients?)
            .try_for_each(|(input, own)| self.check_input(input, &own))
    }

    fn check_input(&mut self, input: &Input, gradient: &[f64]) -> Result<()> {
        let floor: f64 = FLOOR
            * gradient
                .iter()
                .filter(|slope| slope.is_finite())
                .fold(0.0, |most: f64, slope| most.max(slope.abs()));
        let tried: usize = gradient.len().min(MOST_ELEMENTS);
        for at in (0..tried).map(|turn| turn * (gradient.len() - 1) / (tried - 1).max(1)) {
            let slope: f64 = gradient[at];
            let Some(difference) = self.disagreement(input, at, slope, floor)? else { continue };
            let message: String = format!(
                "the gradient of a weighted sum of the value is {slope:.6e} here, but finite \
                 differences give {difference:.6e}; correct the `backward` that it passes through, \
                 or check where the value is smooth and of moderate size, and in f64 throughout"
            );
            let row = position(self.runtime.graph(), &input.order, self.runtime.sizes(), at);
            return new_error(ErrorKind::InvalidValue, message).site(&input.name).row(row).fail();
        }
        Ok(())
    }

    /// The first finite difference in element `at`, unless some step gives one that is near
    /// `slope`.
    fn disagreement(
        &mut self,
        input: &Input,
        at: usize,
        slope: f64,
        floor: f64,
    ) -> Result<Option<f64>> {
        let id = self.runtime.graph().input_of(input.node);
        let elements: Vec<f64> = self.runtime.read(id);
        if elements[at].is_nan() {
            return Ok(None);
        }
        let sizes = [elements[at].abs(), 1.0].into_iter().filter(|&size| size > 0.0);
        let mut first: Option<f64> = None;
        for step in sizes.flat_map(|size| STEPS.map(|share| share * size)) {
            let mut total_at = |shift: f64| -> Result<f64> {
                self.runtime.write(id, &|own| elements[own] + if own == at { shift } else { 0.0 });
                let mut program: Loaded = self.runtime.load()?;
                program.run(0, Key::default());
                let total: f64 = program.scalar(self.inputs.len());
                Ok(if self.runtime.was_refused()? { f64::NAN } else { total })
            };
            let [above, below] = [total_at(step)?, total_at(-step)?];
            self.runtime.write(id, &|own| elements[own]);
            let difference: f64 = (above - below) / (2.0 * step);
            let rounding: f64 = f64::EPSILON * (above.abs() + below.abs()) / step;
            let larger: f64 = slope.abs().max(difference.abs());
            let is_close: bool = (slope - difference).abs() < TOLERANCE * larger.max(floor);
            let is_zero: bool = larger <= rounding && rounding <= NEGLIGIBLE;
            if slope.is_finite() && (is_close || is_zero) {
                return Ok(None);
            }
            first = first.or(Some(difference));
        }
        Ok(first)
    }
}
