//! Searches for the modes of a density, and spreads the chains over those that have mass.
//!
//! A chain starts at a draw from the best normal along a path to its mode, and never at the mode
//! itself, which in a funnel is the tip.

use sumout_ir::random::Key;
use sumout_model::{Error, Result};
use sumout_optimise::{Goal, MATRICES_HELD, Mode, Normal, Search, Surface};
use sumout_plan::{BufferReport, BufferRole, host_buffer};

use super::rivals::Rival;
use super::schedule::Schedule;
use crate::density::LogDensity;

/// The search decomposes dense Hessians, which beyond this size take too long.
const MOST_COORDINATES: usize = 256;
/// It may take about as many gradients as the tuning of one chain.
const GRADIENTS_PER_DRAW: usize = 20;
const FEWEST_GRADIENTS: usize = 2000;
/// It needs about so many Hessians to get anywhere.
const FEWEST_HESSIANS: usize = 40;
const MOST_STARTS: usize = 40;
/// A mode that is lighter than the best by more nats than this has under 1% of its mass.
const NEGLIGIBLE: f64 = 4.6;
/// Starts are this many times as spread as the posterior, so that R-hat can see a failure to mix.
const DISPERSION: f64 = 2.0;
/// A start that will not do is drawn again this much closer,
const RETREAT: f64 = 0.75;
/// so many times.
const ATTEMPTS: u32 = 12;

/// Where chains start. The default knows of no modes, and gives no starts.
#[derive(Default)]
pub struct Starts {
    /// Those that matter, the heaviest first.
    modes: Vec<Mode>,
    /// The mode of each chain.
    homes: Vec<usize>,
}

/// The negative log density, for a limited number of gradients.
struct Loss<'a> {
    density: &'a mut LogDensity,
    gradients_left: usize,
    failure: Option<Error>,
}

impl Surface for Loss<'_> {
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        self.gradients_left = self.gradients_left.saturating_sub(1);
        let log_density: f64 = self.density.evaluate(position, gradient).unwrap_or_else(|error| {
            self.failure = Some(error);
            f64::NAN
        });
        gradient.iter_mut().for_each(|slope| *slope = -*slope);
        -log_density
    }

    fn rounding(&self) -> f64 {
        self.density.rounding()
    }

    fn is_stopped(&self) -> bool {
        self.gradients_left == 0 || self.failure.is_some()
    }
}

fn gradients_allowed(schedule: &Schedule) -> usize {
    schedule.tune.saturating_mul(GRADIENTS_PER_DRAW).max(FEWEST_GRADIENTS)
}

/// Whether a search over so many `coordinates` costs little beside the run.
pub fn is_affordable(coordinates: usize, schedule: &Schedule) -> bool {
    coordinates <= MOST_COORDINATES && FEWEST_HESSIANS * coordinates <= gradients_allowed(schedule)
}

/// The most that a search holds.
pub fn buffer(coordinates: usize) -> BufferReport {
    let dims: Vec<(String, usize)> = vec![
        ("matrices".into(), MATRICES_HELD),
        ("rows".into(), coordinates),
        ("columns".into(), coordinates),
    ];
    host_buffer("(search for starts)", BufferRole::Sampler, dims, size_of::<f64>())
}

/// Whether `mode` has mass beside the `best`, or lies so far off that it adds half to some variance.
fn matters(mode: &Mode, best: &Mode) -> bool {
    let Normal { mean, .. } = &best.best_normal;
    let offsets = mode.laplace.mean.iter().zip(mean).zip(best.best_normal.sds());
    let squares = offsets.map(|((other, own), sd)| ((other - own) / sd).powi(2));
    let share: f64 = (best.cost - mode.cost).exp();
    mode.cost < best.cost + NEGLIGIBLE || share * squares.fold(0.0, f64::max) > 0.5
}

/// The mode of each of `chains`: one for each mode as far as they go, and the rest by mass.
fn share_out(modes: &[Mode], chains: usize) -> Vec<usize> {
    let mut homes: Vec<usize> = (0..modes.len().min(chains)).collect();
    let mut counts: Vec<f64> = vec![1.0; modes.len()];
    while homes.len() < chains {
        let crowding = |at: &usize| counts[*at].ln() + modes[*at].cost;
        let emptiest = (0..modes.len()).min_by(|a, b| crowding(a).total_cmp(&crowding(b)));
        let Some(home) = emptiest else { break };
        counts[home] += 1.0;
        homes.push(home);
    }
    homes
}

impl Starts {
    pub fn search(density: &mut LogDensity, schedule: &Schedule) -> Result<Self> {
        let usual = Search::new(Goal::Mass, schedule.seed);
        let spare: f64 = 0.25 * gradients_allowed(schedule) as f64;
        let search: Search = usual.as_wide_as(spare, density.dimension(), MOST_STARTS);
        let mut origins: Vec<Vec<f64>> = vec![density.start(schedule.seed_of(0))?];
        for number in 1..search.most {
            let Ok(origin) = density.start(schedule.seed_of(number)) else { break };
            origins.push(origin);
        }
        let mut loss = Loss { density, gradients_left: gradients_allowed(schedule), failure: None };
        let found: Vec<Mode> = search.run(&mut loss, &origins).modes;
        if let Some(error) = loss.failure {
            return Err(error);
        }

        let mut modes: Vec<Mode> = Vec::new();
        for mode in found.into_iter().filter(|mode| mode.cost.is_finite()) {
            // Paths into one funnel all end in different places, and are no rivals of each other.
            let is_peak: bool = mode.is_stationary && mode.is_definite;
            if modes.first().is_none_or(|best| is_peak && matters(&mode, best)) {
                modes.push(mode);
            }
        }
        let is_heavy = |mode: &Mode| mode.cost < modes[0].cost + NEGLIGIBLE;
        let heavy: &[Mode] = &modes[..modes.partition_point(is_heavy)];
        Ok(Self { homes: share_out(heavy, schedule.chains), modes })
    }

    /// The modes that matter, but have no chain.
    pub fn rivals(&self, density: &mut LogDensity) -> Result<Vec<Rival>> {
        let rival = |mode: &Mode| {
            let latents: Vec<(String, Vec<f64>)> = density.latents_at(&mode.best_normal.mean)?;
            Ok(Rival { latents, relative_mass: (self.modes[0].cost - mode.cost).exp() })
        };
        let occupied: usize = self.homes.iter().max().map_or(0, |last| last + 1);
        self.modes.iter().skip(occupied).map(rival).collect()
    }

    /// The standard deviations around the mode of `chain`, if it has one.
    pub fn scales(&self, chain: usize) -> Vec<f64> {
        self.homes.get(chain).map(|&home| self.modes[home].best_normal.sds()).unwrap_or_default()
    }

    /// A start for `chain` near its mode, if it has one and a draw there is usable.
    pub fn position(
        &self,
        density: &mut LogDensity,
        schedule: &Schedule,
        chain: usize,
    ) -> Result<Option<Vec<f64>>> {
        let Some(&home) = self.homes.get(chain) else { return Ok(None) };
        let normal: &Normal = &self.modes[home].best_normal;
        let mut gradient: Vec<f64> = vec![0.0; normal.mean.len()];
        // A start far below where a normal would put it has the energy to reach any lesser mode.
        let expected_drop: f64 = 0.5 * DISPERSION.powi(2) * normal.mean.len() as f64;
        let lowest: f64 =
            density.evaluate(&normal.mean, &mut gradient)? - 1.5 * expected_drop - 5.0;
        for attempt in 0..ATTEMPTS {
            let key: Key = Key::new(schedule.seed_of(chain), u64::MAX).stream(attempt);
            let position: Vec<f64> = normal.draw(key, DISPERSION * RETREAT.powi(attempt as i32));
            let is_high: bool = density.evaluate(&position, &mut gradient)? > lowest;
            if is_high && gradient.iter().all(|slope| slope.is_normal()) {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }
}
