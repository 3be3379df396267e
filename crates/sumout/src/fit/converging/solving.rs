//! The second stage, for a guide of any form that has few parameters. With its random numbers held
//! fixed, the loss is a plain function, and Newton's method finds its minimum (Giordano, Ingram and
//! Broderick, 2024). Ever more draws then take the luck out of that.

use std::ops::Range;

use sumout_model::Result;
use sumout_objective::{Meaning, WholeLoss};
use sumout_optimise::{Goal, MATRICES_HELD, Mode, Point, Search, descend};

use super::centres::MOST_STARTS;
use super::effort::Effort;
use super::landscape::Landscape;
use super::layout::Layout;
use super::outcome::Outcome;
use super::watch::Watcher;
use crate::fit::state::Fit;

pub(super) const MOST_PARAMETERS: usize = 200;
/// Four times the draws must move no parameter by this many standard deviations.
const TOLERANCE: f64 = 0.1;
const MOST_PAIRS: u64 = 1 << 15;
const MOST_STEPS: usize = 30;
/// A solution takes about this many evaluations for each parameter.
const EVALUATIONS_PER_PARAMETER: f64 = 12.0;

/// How many pairs of draws keep a guide of so many `parameters` from fitting itself to them.
pub(super) fn pairs_for(parameters: usize) -> usize {
    (6 * parameters.isqrt()).max(16)
}

/// Goes on from `mode` with more and more of the `landscape`'s keys, each of so many `pairs`.
fn polish(landscape: &mut Landscape, mode: &Mode, pairs: u64) -> (Vec<f64>, bool) {
    let sds: Vec<f64> = mode.laplace.sds();
    let mut position: Vec<f64> = mode.laplace.mean.clone();
    while landscape.keys.end * pairs < MOST_PAIRS && landscape.runs_left > 0.0 {
        landscape.keys.end *= 4;
        let Some(start) = Point::at(landscape, position.clone()) else { break };
        let end: Point = descend(landscape, start, &mode.laplace, MOST_STEPS, 1e-4);
        let moves = end.position.iter().zip(&position).zip(&sds);
        let is_still: bool =
            moves.into_iter().all(|((new, old), sd)| (new - old).abs() < TOLERANCE * sd);
        let is_level: bool = end
            .gradient
            .iter()
            .zip(&mode.units)
            .all(|(slope, unit)| slope.abs() * unit < TOLERANCE);
        position = end.position;
        if is_still && is_level && landscape.keys.end * pairs >= 256 {
            return (position, true);
        }
    }
    (position, false)
}

impl Fit {
    /// Solves for the parameters from so many `starts`. There is no outcome if steps must go on.
    pub(super) fn solve(
        &mut self,
        whole: &WholeLoss,
        starts: usize,
        watcher: &mut Watcher,
    ) -> Result<Option<Outcome>> {
        let trained = self.settings.update.trained();
        let layout = Layout::new(&self.runtime, trained.iter().map(|own| own.position));
        let count: usize = layout.count();
        let effort = Effort::new(&self.runtime, whole);
        let pairs: usize = effort.pairs_at_once();
        let keys: usize = pairs_for(count).div_ceil(pairs);
        let runs: f64 = 10.0 * effort.passes() / (2 * pairs) as f64;
        if count > MOST_PARAMETERS
            || EVALUATIONS_PER_PARAMETER * (count * keys) as f64 > runs
            || !whole.is_random()
            || !self.has_smooth_loss()
            || self.has_flow()
            || trained
                .iter()
                .any(|own| own.meaning == Meaning::Weights && count > MOST_PARAMETERS / 4)
        {
            return Ok(None);
        }

        let mut origins: Vec<Vec<f64>> = vec![layout.read(&self.runtime)?];
        if starts > 1 {
            origins.extend(self.own_starts(&layout)?);
            origins.dedup();
        }
        let usual = Search::new(Goal::Depth, self.state.seed);
        let search = Search { fewest: starts, most: 3 * starts - 2, jumps: false, ..usual };
        let held: usize = MATRICES_HELD * count * count + MOST_STARTS * count;
        watcher.stage = "solving";
        let loss: WholeLoss = whole.clone().over_pairs(pairs);
        let found = self.on_landscape(loss, &layout, held, watcher, |landscape| {
            landscape.keys = 0..keys as u64;
            landscape.runs_left = runs;
            let mode: Mode = search.run(landscape, &origins).modes.into_iter().next()?;
            landscape.runs_left = runs;
            let (position, has_converged) = polish(landscape, &mode, pairs as u64);
            Some((position, mode.units, has_converged))
        })?;
        let Some((position, units, has_converged)) = found else { return Ok(None) };
        layout.write(&mut self.runtime, &position);
        let axes: Vec<Range<usize>> = (0..count).map(|at| at..at + 1).collect();
        self.write_units(&layout, &axes, &units);
        Ok(has_converged.then_some(Outcome::Converged))
    }
}
