//! Simulation-based calibration of predictions (Talts et al. 2018, arXiv:1804.06788).
//!
//! Each replication draws parameters, data and a held-out truth from the prior, fits the data, and
//! ranks the truth among predictive draws. If those are right, the truth is one more of them, so
//! every rank is as likely as any other. That holds for any quantity computed from a draw.
//!
//! Draws that ignored the data would pass too, unless a quantity reads the data (Modrák et al. 2023,
//! arXiv:2211.02383). So each test has one that does.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;
use sumout::{Array, Posterior};

const REPLICATIONS: u64 = 200;
/// The truth has one of 20 ranks among this many draws, which makes two for each bin.
const DRAWS: usize = 19;
const BINS: usize = 10;
/// Ranks are uniform only among independent draws, so one in this many is used.
const THINNING: usize = 5;
/// A chi-square with 9 degrees of freedom exceeds this once in 10,000 times. This file checks 14
/// quantities, so a right engine fails under about one choice of seeds in 700.
const THRESHOLD: f64 = 33.72;

/// A number that is computed alike from the truth and from each draw.
type Quantity<'a> = &'a dyn Fn(&[f64]) -> f64;

/// A histogram of ranks for each named quantity.
struct Ranks {
    histograms: std::collections::BTreeMap<&'static str, [u32; BINS]>,
    tie_breaker: StdRng,
}

impl Ranks {
    fn new() -> Self {
        // No replication has this seed.
        Self { histograms: Default::default(), tie_breaker: StdRng::seed_from_u64(u64::MAX) }
    }

    /// Counts the rank of the truth's `quantity` among those of the draws.
    fn add(&mut self, name: &'static str, truth: &[f64], draws: &[Vec<f64>], quantity: Quantity) {
        let truth = quantity(truth);
        let drawn: Vec<f64> = draws.iter().map(|draw| quantity(draw)).collect();
        assert_eq!(drawn.len(), DRAWS);
        assert!(truth.is_finite() && drawn.iter().all(|x| x.is_finite()), "{name}: {drawn:?}");

        let below = drawn.iter().filter(|&&x| x < truth).count();
        let ties = drawn.iter().filter(|&&x| x == truth).count();
        // A discrete truth takes any place among its equals, or its ranks would pile up.
        let rank = below + self.tie_breaker.random_range(0..=ties);
        self.histograms.entry(name).or_default()[rank * BINS / (DRAWS + 1)] += 1;
    }

    #[track_caller]
    fn assert_uniform(&self) {
        for (name, counts) in &self.histograms {
            let statistic = chi_square(counts);
            println!("{name}: {statistic:.1} for {counts:?}");
            assert!(statistic < THRESHOLD, "{name} is not calibrated: {statistic:.1}, {counts:?}");
        }
    }

    #[track_caller]
    fn assert_rejected(&self) {
        for (name, counts) in &self.histograms {
            let statistic = chi_square(counts);
            println!("control, {name}: {statistic:.1} for {counts:?}");
            assert!(statistic > THRESHOLD, "{name} goes unnoticed: {statistic:.1}, {counts:?}");
        }
    }
}

/// Pearson's statistic against equal counts.
fn chi_square(counts: &[u32; BINS]) -> f64 {
    let expected = REPLICATIONS as f64 / BINS as f64;
    counts.iter().map(|&count| (f64::from(count) - expected).powi(2) / expected).sum()
}

fn sample(model: fn(&Trace), data: &Data, replication: u64) -> Draws {
    // With the seed of its own simulation, a prediction could repeat the truth's random numbers.
    let seed = REPLICATIONS + replication;
    let nuts = Nuts::new(model).chains(1).threads(1).tune(100).draws(DRAWS * THINNING);
    nuts.seed(seed).run(data).unwrap()
}

fn thinned<'a>(draws: &'a Draws, model: fn(&Trace), data: &Data) -> Posterior<'a> {
    draws.posterior(model, data).unwrap().with_draws(DRAWS)
}

/// The elements of each draw.
fn each_draw(array: &Array) -> Vec<Vec<f64>> {
    array.chunks(array.len() / DRAWS).map(<[f64]>::to_vec).collect()
}

fn hierarchy(m: &Trace) {
    let groups = m.plate("groups", ..);
    let rows = m.plate("rows", ..);
    let mean = m.sample("mean", Normal::new(0.0, 2.0));
    let spread = m.sample("spread", LogNormal::new(0.3, 0.3));
    let effect = groups.sample("effect", Normal::new(mean, spread));
    let expected = effect.at(m.indices("group", rows, groups));
    rows.observe("y", Normal::new(expected, 0.5), m.input("y", rows));
}

#[test]
fn known_and_unseen_groups_are_calibrated() {
    let fitted = ["a", "a", "b", "b", "c", "c", "d", "d"];
    let held_out = ["b", "e", "e", "f"];
    let in_groups = |labels: &[&str]| Data::new().with("group", Column::of_labels(labels));
    let everyone = in_groups(&[&fitted[..], &held_out].concat());

    let mut ranks = Ranks::new();
    let mut controls = Ranks::new();
    for replication in 0..REPLICATIONS {
        let world = sumout::simulate(hierarchy, &everyone, replication).unwrap();
        let all = world.get("y").unwrap().to_vec();
        let (seen, truth) = all.split_at(fitted.len());
        let data = in_groups(&fitted).with("y", seen);
        let draws = sample(hierarchy, &data, replication);
        let posterior = thinned(&draws, hierarchy, &data);
        let mut prediction = posterior.predict("rows", &in_groups(&held_out)).unwrap();
        let y = each_draw(&prediction.predictive("y").unwrap());

        let mean_of_b = (seen[2] + seen[3]) / 2.0;
        ranks.add("a known group", truth, &y, &|y| y[0]);
        ranks.add("its distance from its data", truth, &y, &|y| (y[0] - mean_of_b).abs());
        ranks.add("an unseen group", truth, &y, &|y| y[1]);
        ranks.add("two rows of one unseen group", truth, &y, &|y| (y[1] - y[2]).abs());
        ranks.add("two unseen groups", truth, &y, &|y| (y[1] - y[3]).abs());

        // The first row is of a known group, so its draws are wrong for the second.
        controls.add("an unseen group with a known one's effect", &truth[1..], &y, &|y| y[0]);
    }
    ranks.assert_uniform();
    controls.assert_rejected();
}

fn hidden_markov(m: &Trace) {
    let time = m.plate("time", ..);
    let stay = m.sample("stay", Beta::new(12.0, 2.0));
    let shift = m.sample("shift", LogNormal::new(0.5, 0.25));
    let z = time.scan(Value::from(false), |z: Value| {
        time.sample("z", Bernoulli::new(z.select(stay, 1.0 - stay)))
    });
    let seen = time.mask(m.present("y", time));
    seen.observe("y", Normal::new(z.select(shift, -shift), 1.0), m.input("y", time));
}

struct Sequence {
    states: Vec<f64>,
    observations: Vec<f64>,
}

/// A draw from `hidden_markov` that owes nothing to the engine.
fn simulate_hidden_markov(steps: usize, seed: u64) -> Sequence {
    let mut rng = StdRng::seed_from_u64(seed);
    let stay: f64 = rng.sample(rand_distr::Beta::new(12.0, 2.0).unwrap());
    let shift: f64 = rng.sample(rand_distr::LogNormal::new(0.5, 0.25).unwrap());
    let mut sequence = Sequence { states: Vec::new(), observations: Vec::new() };
    let mut is_on = false;
    for _ in 0..steps {
        is_on = rng.random_bool(if is_on { stay } else { 1.0 - stay });
        let noise: f64 = rng.sample(rand_distr::StandardNormal);
        sequence.states.push(f64::from(is_on));
        sequence.observations.push(noise + if is_on { shift } else { -shift });
    }
    sequence
}

#[test]
fn the_gaps_of_a_hidden_markov_model_are_calibrated() {
    let mut ranks = Ranks::new();
    let mut controls = Ranks::new();
    for replication in 0..REPLICATIONS {
        let Sequence { states, observations } = simulate_hidden_markov(14, replication);
        // One gap has observations on both sides, and the other has none after it.
        let mut seen = observations.clone();
        seen[6..9].fill(f64::NAN);
        seen[12..].fill(f64::NAN);
        let data = Data::new().with("y", &seen);
        let draws = sample(hidden_markov, &data, replication);
        let mut posterior = thinned(&draws, hidden_markov, &data);
        let y = each_draw(&posterior.imputed("y").unwrap());
        let z = each_draw(&posterior.draws("z").unwrap());

        let agrees_with_next = |z: &[f64]| f64::from((z[8] == 1.0) == (seen[9] > 0.0));
        let switches = |z: &[f64]| (5..9).filter(|&step| z[step] != z[step + 1]).count() as f64;
        ranks.add("an observation in the inner gap", &observations, &y, &|y| y[7]);
        ranks.add("one in the last gap, by the one before", &observations, &y, &|y| {
            y[12] * seen[11]
        });
        ranks.add("a state in the last gap", &states, &z, &|z| z[13]);
        ranks.add("a state's agreement with the next observation", &states, &z, &agrees_with_next);
        ranks.add("the switches across the inner gap", &states, &z, &switches);

        // An engine that masked the states with the observations would toss a coin for each.
        let mut coin = StdRng::seed_from_u64(REPLICATIONS + replication);
        let mut tossed = z.clone();
        for state in tossed.iter_mut().flat_map(|z| &mut z[6..9]) {
            *state = f64::from(coin.random_bool(0.5));
        }
        controls.add("a coin's agreement with the next", &states, &tossed, &agrees_with_next);
        controls.add("the switches of coins", &states, &tossed, &switches);
    }
    ranks.assert_uniform();
    controls.assert_rejected();
}

fn autoregression(m: &Trace) {
    let time = m.plate("time", ..);
    let drift = m.sample("drift", Normal::new(0.0, 0.5));
    let persistence = m.sample("persistence", Uniform::new(0.6, 1.0));
    let noise = m.sample("noise", LogNormal::new(0.0, 0.5));
    let y = m.input("y", time);
    time.scan(Value::from(0.0), |last| {
        time.observe("y", Normal::new(drift + persistence * last, noise), y)
    });
}

/// A draw from `autoregression` that owes nothing to the engine.
fn simulate_autoregression(steps: usize, seed: u64) -> Vec<f64> {
    let mut rng = StdRng::seed_from_u64(seed);
    let drift: f64 = rng.sample(rand_distr::Normal::new(0.0, 0.5).unwrap());
    let persistence: f64 = rng.random_range(0.6..1.0);
    let noise: f64 = rng.sample(rand_distr::LogNormal::new(0.0, 0.5).unwrap());
    let mut series = Vec::new();
    let mut last = 0.0;
    for _ in 0..steps {
        last = rng.sample(rand_distr::Normal::new(drift + persistence * last, noise).unwrap());
        series.push(last);
    }
    series
}

#[test]
fn the_forecast_of_an_autoregression_is_calibrated() {
    let mut ranks = Ranks::new();
    let mut controls = Ranks::new();
    for replication in 0..REPLICATIONS {
        let series = simulate_autoregression(18, replication);
        let (seen, truth) = series.split_at(10);
        let data = Data::new().with("y", seen);
        let draws = sample(autoregression, &data, replication);
        let posterior = thinned(&draws, autoregression, &data);
        let mut forecast = posterior.forecast("time", truth.len(), &Data::new()).unwrap();
        let y = each_draw(&forecast.predictive("y").unwrap());

        ranks.add("the first step", truth, &y, &|y| y[0]);
        ranks.add("its distance from the data's last", truth, &y, &|y| (y[0] - seen[9]).abs());
        ranks.add("the last step", truth, &y, &|y| y[7]);
        ranks.add("the size of the last change", truth, &y, &|y| (y[7] - y[6]).abs());

        // A forecast that did not pass its draws on would be as narrow as its first step.
        controls.add("the first step in place of the last", &truth[7..], &y, &|y| y[0]);
    }
    ranks.assert_uniform();
    controls.assert_rejected();
}
