//! One chain, driven draw by draw.

use std::cell::RefCell;

use nuts_rs::rand::SeedableRng;
use nuts_rs::rand::rngs::ChaCha8Rng;
use sumout_data::series::{Number, Series};
use sumout_ir::random::Key;
use sumout_model::Result;

use super::mass::MassChoice;
use super::progress::NutsProgress;
use super::sampler::{Mass, Sampler, Stretch, Transition};
use super::scaled::Scaled;
use super::schedule::Schedule;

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

/// One draw of one chain.
pub struct Draw {
    pub progress: NutsProgress,
    /// What is kept of it, once tuning is over.
    pub row: Option<Vec<u8>>,
}

/// A chain before its first draw.
pub struct Chain {
    pub number: usize,
    pub target: Scaled,
    /// In the density's coordinates.
    pub start: Vec<f64>,
    pub choice: MassChoice,
}

impl Chain {
    /// Gives `send` each draw until that returns false.
    pub fn run(self, schedule: &Schedule, mut send: impl FnMut(Draw) -> bool) -> Result<()> {
        let Self { number, target, mut start, mut choice } = self;
        target.divide(&mut start);
        let target: RefCell<Scaled> = RefCell::new(target);
        let mut rng = ChaCha8Rng::seed_from_u64(schedule.seed_of(number));
        let mut stretch = Stretch { schedule, chain: number, first: 0, mass: choice.mass() };
        let mut sampler: Sampler = Sampler::new(&target, stretch, &start, &mut rng)?;

        let mut divergences: usize = 0;
        let mut row_len: usize = 0;
        for iteration in 0..schedule.iterations() {
            let mut transition: Transition = sampler.draw()?;
            let is_low_rank: bool = stretch.mass == Mass::LowRank;
            let mut row: Option<Vec<u8>> = None;
            if let Some(draw) = iteration.checked_sub(schedule.tune) {
                let key = Key::new(!schedule.seed, (number * schedule.draws + draw) as u64);
                let bytes: &mut Vec<u8> = row.insert(Vec::with_capacity(row_len));
                encode(&mut transition, &mut target.borrow_mut(), key, bytes)?;
                row_len = bytes.len();
                divergences += usize::from(transition.is_divergent);
            } else if let Some(mass) = choice.after_draw(&transition) {
                // Only one sampler's memory is held at a time.
                drop(sampler);
                stretch = Stretch { first: iteration + 1, mass, ..stretch };
                // A sampler cannot begin where a slope is 0, which it never is at the start.
                sampler = Sampler::new(&target, stretch, &transition.position, &mut rng)
                    .or_else(|_| Sampler::new(&target, stretch, &start, &mut rng))?;
            }
            let progress = NutsProgress {
                chain: number,
                done: iteration + 1,
                total: schedule.iterations(),
                is_tuning: row.is_none(),
                divergences,
                tree_depth: transition.depth,
                step_size: transition.step_size,
                is_low_rank,
            };
            if !send(Draw { progress, row }) {
                break;
            }
        }
        Ok(())
    }
}

/// Appends to `row` the statistics of a draw, and what is kept of it.
fn encode(draw: &mut Transition, target: &mut Scaled, key: Key, row: &mut Vec<u8>) -> Result<()> {
    let values: [f64; 8] = [
        draw.is_divergent.into(),
        draw.depth as f64,
        draw.is_at_max_depth.into(),
        draw.steps as f64,
        draw.step_size,
        draw.acceptance_rate,
        draw.energy,
        draw.log_density,
    ];
    for ((_, number), value) in STATISTICS.iter().zip(values) {
        number.encode(value, row);
    }
    target.multiply(&mut draw.position);
    target.density.encode(&draw.position, key, row)
}
