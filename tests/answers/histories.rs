//! After any calls, a fit answers as a fresh fit of the same data and parameters does.
//!
//! A [`World`] keeps the data by label, with no notion of a position. Each random call changes it
//! and tells the fit only what changed, in a random order of labels. The fresh fit is given all of
//! it, with the labels sorted.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;

const NAMES: [&str; 6] = ["ash", "birch", "cedar", "elm", "fir", "oak"];
const SEEDS: u64 = 3;
const CALLS: usize = 25;

/// How a model makes the log rate of each row.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Model {
    /// An effect is fitted for each group.
    Effects,
    /// The model gives each position a constant.
    Constants,
    /// Only the groups' doses count.
    Doses,
    /// The same, in minibatches.
    Batches,
    /// Each group has a switch that is summed out.
    Switches,
}

impl Model {
    fn trace(self, m: &Trace) {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let group = m.indices("group", rows, groups);
        let slope = m.sample("slope", Normal::new(0.0, 1.0));
        let by_dose = slope * m.input("dose", groups);
        let mut log_rate = match self {
            Self::Effects => by_dose + groups.sample("effect", Normal::new(0.0, 1.0)),
            Self::Constants => by_dose + m.constant(groups, [0.0, 0.5, -1.0]),
            Self::Doses | Self::Batches | Self::Switches => by_dose,
        }
        .at(group);
        m.deterministic("log_rate", log_rate);
        if self == Self::Switches {
            log_rate += 0.5 * groups.sample("switch", Bernoulli::new(0.3)).at(group);
        }
        let plate = if self == Self::Batches { rows.subsample("batch", ..) } else { rows };
        let seen = plate.mask(m.present("count", rows).at(plate));
        let count = m.input("count", rows).at(plate);
        seen.observe("count", Poisson::new(log_rate.at(plate).exp()), count);
    }

    /// Whether its groups, and their order, are settled by the first data.
    fn is_closed(self) -> bool {
        matches!(self, Self::Effects | Self::Constants)
    }

    fn svi(self) -> Svi<impl Fn(&Trace), AutoDelta> {
        let guide = AutoDelta::new().start_at("slope", 0.3);
        let svi = Svi::new(move |m: &Trace| self.trace(m), guide).optimizer(Sgd::new(0.01));
        svi.precision(Precision::F64).threads(1)
    }
}

/// All the data, by label.
struct World {
    model: Model,
    doses: BTreeMap<&'static str, f64>,
    groups: Vec<&'static str>,
    counts: Vec<Option<f64>>,
    /// The rows of the minibatch. Without them, it is as large as the data.
    batch: Option<[usize; 2]>,
}

impl World {
    fn new(model: Model, rng: &mut StdRng) -> Self {
        let doses = NAMES[..3].iter().map(|&name| (name, rng.random_range(-1.0..1.0))).collect();
        let mut this = Self { model, doses, groups: Vec::new(), counts: Vec::new(), batch: None };
        this.draw_rows(rng);
        this
    }

    fn labels(&self) -> Vec<&'static str> {
        self.doses.keys().copied().collect()
    }

    /// The labels in an order that the model allows.
    fn any_order(&self, rng: &mut StdRng) -> Vec<&'static str> {
        let mut labels = self.labels();
        if !self.model.is_closed() {
            labels.shuffle(rng);
        }
        labels
    }

    fn draw_rows(&mut self, rng: &mut StdRng) {
        let labels = self.labels();
        let rows = rng.random_range(2..=5);
        if rows < self.groups.len() {
            self.batch = None;
        }
        self.groups = (0..rows).map(|_| *labels.choose(rng).unwrap()).collect();
        self.draw_counts(rng);
    }

    fn draw_counts(&mut self, rng: &mut StdRng) {
        let mut count = || rng.random_bool(0.8).then(|| f64::from(rng.random_range(0..5)));
        self.counts = self.groups.iter().map(|_| count()).collect();
    }

    fn with_rows(&self, data: Data<'static>) -> Data<'static> {
        let data = data.with("group", Column::of_labels(&self.groups));
        let data = data.with("count", self.counts.clone());
        let is_drawn = self.model == Model::Batches && self.batch.is_none();
        if is_drawn { data.size("batch", self.groups.len()) } else { data }
    }

    fn with_doses(&self, data: Data<'static>, order: &[&str]) -> Data<'static> {
        let doses: Vec<f64> = order.iter().map(|label| self.doses[label]).collect();
        data.with("dose", doses).labels("groups", order)
    }

    fn all(&self, order: &[&str]) -> Data<'static> {
        let data = self.with_doses(self.with_rows(Data::new()), order);
        match self.batch {
            Some(rows) => data.with("batch", rows),
            None => data,
        }
    }

    /// Changes something, and returns the data that say what.
    fn change(&mut self, rng: &mut StdRng) -> Data<'static> {
        let is_open = !self.model.is_closed();
        match rng.random_range(0..7) {
            0 => {
                self.draw_counts(rng);
                Data::new().with("count", self.counts.clone())
            }
            1 => Data::new().labels("groups", self.any_order(rng)),
            2 => {
                let names = if is_open { NAMES.to_vec() } else { self.labels() };
                self.doses.insert(names.choose(rng).unwrap(), rng.random_range(-1.0..1.0));
                self.with_doses(Data::new(), &self.any_order(rng))
            }
            3 if is_open => {
                self.doses.retain(|label, _| self.groups.contains(label));
                Data::new().labels("groups", self.any_order(rng))
            }
            4 if self.model == Model::Batches => {
                let rows = [(); 2].map(|()| rng.random_range(0..self.groups.len()));
                self.batch = Some(rows);
                Data::new().with("batch", rows)
            }
            5 => {
                self.draw_rows(rng);
                self.with_rows(Data::new().labels("groups", self.any_order(rng)))
            }
            _ => {
                self.draw_rows(rng);
                self.with_rows(Data::new())
            }
        }
    }

    /// Data that must be refused, which would otherwise change much.
    fn mistake(&self, rng: &mut StdRng) -> Data<'static> {
        let rows = self.groups.len();
        let reordered = Data::new().labels("groups", self.any_order(rng));
        match rng.random_range(0..5) {
            0 => reordered.with("count", vec![2.5; rows]),
            1 => reordered.with("cuont", vec![1.0; rows]),
            2 => Data::new().with("group", Column::of_labels(vec!["Ash"; rows])),
            3 => reordered.with("count", vec![1.0; rows + 7]),
            _ => reordered.with("group", vec![NAMES.len(); rows]),
        }
    }
}

/// What a fit says now, and then after one step.
fn answers(world: &World, fit: &mut Fit) -> Vec<f64> {
    let mut numbers = crate::common::loss_and_gradients(fit);
    // Only a fit with a history knows the effect of a group that has no count now.
    let rates = fit.value("log_rate").unwrap();
    let is_compared = |row: &usize| world.model != Model::Effects || world.counts[*row].is_some();
    numbers.extend((0..rates.len()).filter(is_compared).map(|row| rates[row]));
    numbers.push(fit.step().unwrap());
    numbers.push(fit.loss().unwrap());
    numbers
}

fn agree(a: &[f64], b: &[f64]) -> bool {
    // Sums over the groups come in another order, and round differently.
    approx::relative_eq!(a, b, epsilon = 1e-10, max_relative = 1e-10)
}

fn fresh_fit(world: &World, old: &mut Fit) -> Fit {
    let mut fresh = world.model.svi().build(&world.all(&world.labels())).unwrap();
    for name in old.parameters().map(String::from).collect::<Vec<_>>() {
        fresh.set(&name, &old.value(&name).unwrap()[..]).unwrap();
    }
    fresh
}

/// Makes random calls, and returns them if the fit then differs from a fresh one. `tamper` may
/// spoil the data that the fit is given.
fn find_difference(
    model: Model,
    seed: u64,
    tamper: impl Fn(&World, Data<'static>) -> Data<'static>,
) -> Option<Vec<String>> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fit");
    let mut world = World::new(model, rng);
    let mut fit = model.svi().build(&world.all(&world.any_order(rng))).unwrap();
    let mut calls = Vec::new();
    for call in 1..=CALLS {
        match rng.random_range(0..10) {
            0 => {
                calls.push("run".into());
                fit.run(3).unwrap();
            }
            1 => {
                calls.push("save and resume".into());
                fit.save(&file).unwrap();
                fit = model.svi().resume(&file, &world.all(&world.any_order(rng))).unwrap();
            }
            2 => {
                calls.push("queries".into());
                let data = world.all(&world.any_order(rng));
                let elsewhere = fit.posterior_on(&data).unwrap().mean("log_rate").unwrap();
                if !agree(&elsewhere, &fit.posterior().mean("log_rate").unwrap()) {
                    return Some(calls);
                }
            }
            3 | 4 => {
                let data = world.mistake(rng);
                calls.push(format!("refused: {data:?}"));
                assert!(fit.set_data(&data).is_err(), "{model:?}, seed {seed}: {calls:#?}");
                assert!(fit.set("slope", f64::NAN).is_err());
            }
            _ => {
                let data = world.change(rng);
                calls.push(format!("set_data: {data:?}"));
                let outcome = fit.set_data(&tamper(&world, data));
                assert_eq!(outcome, Ok(()), "{model:?}, seed {seed}: {calls:#?}");
            }
        }
        if call % 5 == 0 {
            let mut fresh = fresh_fit(&world, &mut fit);
            if !agree(&answers(&world, &mut fit), &answers(&world, &mut fresh)) {
                return Some(calls);
            }
        }
    }
    None
}

/// `SUMOUT_SEEDS` asks for more histories.
fn check(model: Model) {
    let seeds = std::env::var("SUMOUT_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let calls = find_difference(model, 1000 * model as u64 + seed, |_, data| data);
        assert!(calls.is_none(), "seed {seed}: {calls:#?}");
    }
}

#[test]
fn any_history_of_fitted_effects_ends_as_a_fresh_fit() {
    check(Model::Effects);
}

#[test]
fn any_history_of_constant_effects_ends_as_a_fresh_fit() {
    check(Model::Constants);
}

#[test]
fn any_history_of_changing_groups_ends_as_a_fresh_fit() {
    check(Model::Doses);
}

#[test]
fn any_history_of_minibatches_ends_as_a_fresh_fit() {
    check(Model::Batches);
}

#[test]
fn any_history_of_summed_out_switches_ends_as_a_fresh_fit() {
    check(Model::Switches);
}

#[test]
fn doses_that_do_not_follow_their_labels_are_noticed() {
    // The doses go in sorted order, whatever order the labels have.
    let by_position = |world: &World, data: Data<'static>| {
        data.with("dose", world.doses.values().copied().collect::<Vec<_>>())
    };
    assert!(find_difference(Model::Doses, 0, by_position).is_some());
}
