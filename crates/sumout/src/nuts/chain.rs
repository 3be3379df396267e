//! One chain of `nuts-rs`, driven draw by draw.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;

use nuts_rs::rand::SeedableRng;
use nuts_rs::rand::rngs::ChaCha8Rng;
use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings,
};
use sumout_data::series::{Number, Series};
use sumout_ir::random::Key;
use sumout_model::{Error, ErrorKind, Result, new_error};

use super::progress::NutsProgress;
use super::schedule::Schedule;
use crate::density::LogDensity;

/// The sampler's statistics, by their names in ArviZ, in the order of a row.
const STATISTICS: [(&str, Number); 8] = [
    ("diverging", Number::Bool),
    ("tree_depth", Number::I32),
    ("reached_max_treedepth", Number::Bool),
    ("n_steps", Number::I32),
    ("step_size", Number::F64),
    ("acceptance_rate", Number::F64),
    ("energy", Number::F64),
    ("lp", Number::F64),
];

pub fn statistics() -> Vec<Series> {
    let series = |(name, number): (&str, Number)| Series {
        name: name.into(),
        is_statistic: true,
        dims: Vec::new(),
        number,
    };
    STATISTICS.map(series).into()
}

/// The most vectors of a position's length that a chain holds. Each level of a tree keeps its two
/// ends and its draw, a point is five vectors, and the rest adapt the mass matrix or are on their
/// way out.
pub fn vectors_held(max_depth: usize) -> usize {
    5 * (3 * max_depth + 2) + 20
}

struct SharedDensity<'a>(&'a RefCell<LogDensity>);

#[derive(Debug)]
enum Failure {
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

impl HasDims for SharedDensity<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::new()
    }
}

impl CpuLogpFunc for SharedDensity<'_> {
    type LogpError = Failure;
    type FlowParameters = ();
    type ExpandedVector = ();

    fn dim(&self) -> usize {
        self.0.borrow().dimension()
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Failure> {
        let log_density =
            self.0.borrow_mut().evaluate(position, gradient).map_err(Failure::Fatal)?;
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

/// One draw of one chain.
pub struct Draw {
    pub progress: NutsProgress,
    /// What is kept of it, once tuning is over.
    pub row: Option<Vec<u8>>,
}

/// Runs chain number `number`, and gives `send` each draw until that returns false.
pub fn run(
    density: LogDensity,
    start: &[f64],
    schedule: &Schedule,
    number: usize,
    mut send: impl FnMut(Draw) -> bool,
) -> Result<()> {
    let failed = |cause: &dyn fmt::Display| -> Error {
        new_error(ErrorKind::NotFinite, format!("chain {number} cannot go on: {cause:#}")).into()
    };
    let mut settings = DiagNutsSettings {
        num_tune: schedule.tune as u64,
        num_draws: schedule.draws as u64,
        maxdepth: schedule.max_depth as u64,
        ..DiagNutsSettings::default()
    };
    settings.adapt_options.step_size_settings.target_accept = schedule.target_accept;
    let density = RefCell::new(density);
    let mut rng = ChaCha8Rng::seed_from_u64(schedule.seed_of(number));
    let mut chain = settings
        .new_chain(number as u64, CpuMath::new(SharedDensity(&density)), &mut rng)
        .map_err(|cause| failed(&cause))?;
    chain.set_position(start).map_err(|cause| failed(&cause))?;

    let mut divergences = 0;
    let mut row_len = 0;
    for iteration in 0..schedule.iterations() {
        let (position, _, stats, progress) =
            chain.expanded_draw().map_err(|cause| failed(&cause))?;
        let mut row = None;
        if let Some(draw) = iteration.checked_sub(schedule.tune) {
            let values = [
                progress.diverging.into(),
                stats.depth as f64,
                stats.maxdepth_reached.into(),
                progress.num_steps as f64,
                progress.step_size,
                stats.adapt.step_size.mean_tree_accept,
                stats.point.energy,
                stats.point.logp,
            ];
            let bytes = row.insert(Vec::with_capacity(row_len));
            for ((_, number), value) in STATISTICS.iter().zip(values) {
                number.encode(value, bytes);
            }
            let key = Key::new(!schedule.seed, (number * schedule.draws + draw) as u64);
            density.borrow_mut().encode(&position, key, bytes)?;
            row_len = bytes.len();
            divergences += usize::from(progress.diverging);
        }
        let progress = NutsProgress {
            chain: number,
            done: iteration + 1,
            total: schedule.iterations(),
            is_tuning: row.is_none(),
            divergences,
            tree_depth: stats.depth as usize,
            step_size: progress.step_size,
        };
        if !send(Draw { progress, row }) {
            break;
        }
    }
    Ok(())
}
