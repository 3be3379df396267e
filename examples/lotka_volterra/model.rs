//! Prey and predators, whose equations an adaptive solver from the crate `ivp` integrates.

use ivp::prelude::{FirstOrderSystem, Ivp, Method, Status};
use sumout::prelude::*;
use sumout::{External, ExternalError};

/// The four rates, and then the two populations at the start.
const UNKNOWNS: usize = 6;
const TOLERANCE: f64 = 1e-8;
/// Rates that need more steps than this are far from any data, and are refused.
const MOST_STEPS: usize = 2000;

/// The state is the logarithms of the two populations. For a gradient, their derivatives in each
/// unknown follow.
struct Equations<'a> {
    rates: &'a [f64],
}

impl FirstOrderSystem for Equations<'_> {
    fn derivative(&self, _: f64, state: &[f64], slopes: &mut [f64]) {
        let rates: &[f64] = self.rates;
        let prey: f64 = state[0].exp();
        let predators: f64 = state[1].exp();
        slopes[0] = rates[0] - rates[1] * predators;
        slopes[1] = rates[3] * prey - rates[2];
        let direct: [[f64; 2]; UNKNOWNS] =
            [[1.0, 0.0], [-predators, 0.0], [0.0, -1.0], [0.0, prey], [0.0; 2], [0.0; 2]];
        let pairs = slopes.chunks_mut(2).zip(state.chunks(2)).skip(1);
        for ((slope, sensitivity), direct) in pairs.zip(direct) {
            slope[0] = direct[0] - rates[1] * predators * sensitivity[1];
            slope[1] = direct[1] + rates[3] * prey * sensitivity[0];
        }
    }
}

/// The state at each of `times`, from `start` at time 0.
fn solve(rates: &[f64], start: &[f64], times: &[f64]) -> Result<Vec<Vec<f64>>, ExternalError> {
    let Some(&end) = times.last() else { return Ok(Vec::new()) };
    let solution = Ivp::first_order(&Equations { rates }, 0.0, end, start)
        .method(Method::DOP853)
        .rtol(TOLERANCE)
        .atol(TOLERANCE)
        .max_steps(MOST_STEPS)
        .t_eval(times.to_vec())
        .solve()?;
    match solution.status {
        Status::Success if solution.y.len() == times.len() => Ok(solution.y),
        status => Err(format!("the solver stopped with {status:?}").into()),
    }
}

/// From the rates, the log populations at time 0 and the years: the log populations in each year.
pub struct Populations {
    pub rates: Dim,
    pub species: Dim,
    pub years: Dim,
}

impl External<3> for Populations {
    fn input_dims(&self) -> [Vec<Dim>; 3] {
        [vec![self.rates], vec![self.species], vec![self.years]]
    }

    fn output_dims(&self) -> [Vec<Dim>; 1] {
        [vec![self.years, self.species]]
    }

    fn forward(
        &self,
        [rates, start, times]: [&[f64]; 3],
        [path]: [&mut [f64]; 1],
    ) -> Result<(), ExternalError> {
        path.copy_from_slice(&solve(rates, start, times)?.concat());
        Ok(())
    }

    fn backward(
        &self,
        [rates, start, times]: [&[f64]; 3],
        _: [&[f64]; 1],
        [cotangent]: [&[f64]; 1],
        [of_rates, of_start, _]: [&mut [f64]; 3],
    ) -> Result<(), ExternalError> {
        // At first the state depends on its start alone.
        let extended: Vec<f64> = [start, &[0.0; 8], &[1.0, 0.0, 0.0, 1.0]].concat();
        let mut totals: [f64; UNKNOWNS] = [0.0; UNKNOWNS];
        for (state, weights) in solve(rates, &extended, times)?.iter().zip(cotangent.chunks(2)) {
            for (total, sensitivity) in totals.iter_mut().zip(state.chunks(2).skip(1)) {
                *total += weights[0] * sensitivity[0] + weights[1] * sensitivity[1];
            }
        }
        of_rates.copy_from_slice(&totals[..4]);
        of_start.copy_from_slice(&totals[4..]);
        Ok(())
    }

    fn scratch_bytes(&self, [_, _, years]: [usize; 3], _: [usize; 1]) -> usize {
        // A state for each year, and about thirty for the solver's stages.
        (years + 30) * (size_of::<Vec<f64>>() + size_of::<[[f64; 2]; UNKNOWNS + 1]>())
    }
}

pub fn model(m: &Trace) {
    let rates = m.plate("rates", 4);
    let species = m.plate("species", 2);
    let years = m.plate("years", ..);
    let centre = rates.constant([1.0, 0.05, 1.0, 0.05]);
    let spread = rates.constant([0.5, 0.05, 0.5, 0.05]);
    let theta = rates.sample("theta", TruncatedNormal::new(centre, spread, 0.0, f64::INFINITY));
    let start = species.sample("z_init", LogNormal::new(10f64.ln(), 1.0)).ln();
    let sigma = species.sample("sigma", LogNormal::new(-1.0, 1.0));

    let solver = Populations { rates: rates.dim(), species: species.dim(), years: years.dim() };
    let [path] = solver.apply("populations", [theta, start, m.input("ts", years)]);
    species.observe("y_init", LogNormal::new(start, sigma), m.input("y_init", species));
    years.cross(species).observe("y", LogNormal::new(path, sigma), m.input("y", (years, species)));
}
