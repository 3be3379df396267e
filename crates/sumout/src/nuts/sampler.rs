//! A sampler of `nuts-rs`, with either mass matrix.

use std::fmt;

use nuts_rs::rand::rngs::ChaCha8Rng;
use nuts_rs::{Chain, CpuMath, DiagNutsSettings, LowRankNutsSettings, Settings};
use sumout_model::{Error, ErrorKind, Result, new_error};

use super::scaled::Scaled;
use super::schedule::Schedule;

/// How many draws a low-rank estimate takes in before it forgets those before them.
pub const WINDOW: usize = 80;
/// With more coordinates than this, its draws span too few directions to correct them all.
const MOST_IN_FULL: usize = 100;
/// It is then shrunk towards the diagonal with the weight of this many draws,
const SHRINKAGE: f64 = 1.0;
/// and corrects only variances that are wrong by this factor.
const LEAST_CORRECTION: f64 = 10.0;
/// The share of its tuning in which a sampler that takes over from another forgets its draws
/// quickly. It is short, because the chain has already left its start.
const EARLY_AFTER_A_CHANGE: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
pub enum Mass {
    Diagonal,
    LowRank,
}

/// The part of a chain that one sampler is set up for: from one iteration to the end.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub schedule: &'a Schedule,
    pub chain: usize,
    pub first: usize,
    pub mass: Mass,
}

/// One trajectory, and the draw that was taken from it.
pub struct Transition {
    /// In the sampler's coordinates.
    pub position: Box<[f64]>,
    pub is_divergent: bool,
    pub depth: usize,
    pub is_at_max_depth: bool,
    pub steps: u64,
    pub step_size: f64,
    pub acceptance_rate: f64,
    pub energy: f64,
    pub log_density: f64,
}

pub struct Sampler<'a>(Box<dyn FnMut() -> Result<Transition> + 'a>);

fn failure(chain: usize, cause: &dyn fmt::Display) -> Error {
    new_error(ErrorKind::NotFinite, format!("chain {chain} cannot go on: {cause:#}")).into()
}

impl<'a> Sampler<'a> {
    pub fn new(
        target: &Scaled<'a>,
        Stretch { schedule, chain: number, first, mass }: Stretch,
        position: &[f64],
        rng: &mut ChaCha8Rng,
    ) -> Result<Self> {
        // The statistics of the two have the same fields, but no trait or public type in common.
        macro_rules! sampler {
            ($settings:ident) => {{
                $settings.num_tune = (schedule.tune - first) as u64;
                $settings.num_draws = schedule.draws as u64;
                $settings.maxdepth = schedule.max_depth as u64;
                $settings.adapt_options.step_size_settings.target_accept = schedule.target_accept;
                if first > 0 {
                    $settings.adapt_options.early_window = EARLY_AFTER_A_CHANGE;
                }
                let mut chain = $settings
                    .new_chain(number as u64, CpuMath::new(target.clone()), rng)
                    .map_err(|cause| failure(number, &cause))?;
                chain.set_position(position).map_err(|cause| failure(number, &cause))?;
                Ok(Self(Box::new(move || {
                    let (position, _, stats, progress) =
                        chain.expanded_draw().map_err(|cause| failure(number, &cause))?;
                    Ok(Transition {
                        position,
                        is_divergent: progress.diverging,
                        depth: stats.depth as usize,
                        is_at_max_depth: stats.maxdepth_reached,
                        steps: progress.num_steps,
                        step_size: progress.step_size,
                        acceptance_rate: stats.adapt.step_size.mean_tree_accept,
                        energy: stats.point.energy,
                        log_density: stats.point.logp,
                    })
                })))
            }};
        }
        match mass {
            Mass::Diagonal => {
                let mut settings = DiagNutsSettings::default();
                sampler!(settings)
            }
            Mass::LowRank => {
                let mut settings = LowRankNutsSettings::default();
                // It keeps every draw of a window, so windows must not grow with the tuning.
                settings.adapt_options.mass_matrix_switch_freq = WINDOW as u64;
                settings.adapt_options.mass_matrix_window_growth = 1.0;
                if position.len() > MOST_IN_FULL {
                    settings.adapt_options.mass_matrix_options.gamma = SHRINKAGE;
                    settings.adapt_options.mass_matrix_options.eigval_cutoff = LEAST_CORRECTION;
                }
                sampler!(settings)
            }
        }
    }

    pub fn draw(&mut self) -> Result<Transition> {
        self.0()
    }
}
