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

/// One draw of one chain.
pub struct Draw {
    pub progress: NutsProgress,
    /// What is kept of it, once tuning is over.
    pub row: Option<Vec<u8>>,
}

/// A chain before its first draw.
pub struct Chain {
    pub number: usize,
    /// The standard deviations around its mode, if it has one.
    pub scales: Vec<f64>,
    /// In the density's coordinates.
    pub start: Vec<f64>,
    pub choice: MassChoice,
}

/// A chain that has begun.
pub struct Walk<'a> {
    target: Scaled<'a>,
    /// In the sampler's coordinates.
    start: Vec<f64>,
    choice: MassChoice,
    rng: ChaCha8Rng,
    stretch: Stretch<'a>,
    /// There is none only while one makes way for the next.
    sampler: Option<Sampler<'a>>,
    done: usize,
    divergences: usize,
    row_len: usize,
}

impl Chain {
    pub fn begin<'a>(
        self,
        density: &'a RefCell<LogDensity>,
        schedule: &'a Schedule,
    ) -> Result<Walk<'a>> {
        let Self { number, scales, mut start, choice } = self;
        let target = Scaled::new(density, &scales);
        target.divide(&mut start);
        let mut rng = ChaCha8Rng::seed_from_u64(schedule.seed_of(number));
        let stretch = Stretch { schedule, chain: number, first: 0, mass: choice.mass() };
        let sampler = Some(Sampler::new(&target, stretch, &start, &mut rng)?);
        Ok(Walk {
            target,
            start,
            choice,
            rng,
            stretch,
            sampler,
            done: 0,
            divergences: 0,
            row_len: 0,
        })
    }
}

impl Walk<'_> {
    pub fn draw(&mut self) -> Result<Draw> {
        let Stretch { schedule, chain, mass, .. } = self.stretch;
        let mut transition: Transition =
            self.sampler.as_mut().expect("it has not failed").draw()?;
        let mut row: Option<Vec<u8>> = None;
        if let Some(draw) = self.done.checked_sub(schedule.tune) {
            let key = Key::new(!schedule.seed, (chain * schedule.draws + draw) as u64);
            let bytes: &mut Vec<u8> = row.insert(Vec::with_capacity(self.row_len));
            encode(&mut transition, &self.target, key, bytes)?;
            self.row_len = bytes.len();
            self.divergences += usize::from(transition.is_divergent);
        } else if let Some(mass) = self.choice.after_draw(&transition) {
            self.change_mass(mass, &transition.position)?;
        }
        self.done += 1;
        let progress = NutsProgress {
            chain,
            done: self.done,
            total: schedule.iterations(),
            is_tuning: row.is_none(),
            divergences: self.divergences,
            tree_depth: transition.depth,
            step_size: transition.step_size,
            is_low_rank: mass == Mass::LowRank,
        };
        Ok(Draw { progress, row })
    }

    fn change_mass(&mut self, mass: Mass, position: &[f64]) -> Result<()> {
        // Only one sampler's memory is held at a time.
        self.sampler = None;
        self.stretch = Stretch { first: self.done + 1, mass, ..self.stretch };
        let mut begin = |at: &[f64]| Sampler::new(&self.target, self.stretch, at, &mut self.rng);
        // A sampler cannot begin where a slope is 0, which it never is at the start.
        self.sampler = Some(begin(position).or_else(|_| begin(&self.start))?);
        Ok(())
    }
}

/// Appends to `row` the statistics of a draw, and what is kept of it.
fn encode(draw: &mut Transition, target: &Scaled, key: Key, row: &mut Vec<u8>) -> Result<()> {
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
    target.density.borrow_mut().encode(&draw.position, key, row)
}
