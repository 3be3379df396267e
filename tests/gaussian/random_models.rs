//! Random sums of effects and series, against dense algebra. `SUMOUT_MODELS=0..2000` runs more.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;

use crate::common::normals;
use crate::dense::{Case, Mark};

const GROUPS: usize = 4;
const REGIONS: usize = 2;
const ITEMS: usize = 3;
const STEPS: usize = 5;
const ROWS: usize = 45;

/// The rows of a model: a table of groups by steps, or a list that looks both up.
#[derive(Clone, Copy)]
struct Rows {
    groups: Plate,
    /// Within the groups.
    time: Plate,
    /// Each row's group and step, in a list.
    indices: Option<[Value; 2]>,
    scope: Plate,
}

impl Rows {
    fn of_group(self, value: Value) -> Value {
        self.indices.map_or(value, |[group, _]| value.at(group))
    }

    fn of_step(self, value: Value) -> Value {
        self.indices.map_or(value, |[_, step]| value.at(step))
    }

    fn dims(self) -> Vec<Dim> {
        match self.indices {
            Some(_) => vec![self.scope.dim()],
            None => vec![self.groups.dim(), self.time.dim()],
        }
    }

    /// A predictor that differs along `more` too.
    fn predictor(self, m: &Trace, more: Dim) -> Value {
        (m.input("x", self.dims()) * (1.3 + more.positions())).sin()
    }
}

/// A lower Cholesky factor that moves with `tie`.
fn factor(rows: Dim, columns: Dim, tie: Value) -> Value {
    let below = 0.4 * (tie + rows.positions() - 2.0 * columns.positions()).cos();
    let is_below = columns.positions().lt(rows.positions());
    is_below.select(below, columns.positions().eq(rows.positions()) * (0.3 * tie).exp())
}

/// What the terms of a model share.
struct Parts<'a> {
    m: &'a Trace,
    mark: Mark,
    rows: Rows,
    scale: Value,
    tie: Value,
    rng: StdRng,
}

const KINDS: usize = 10;

impl Parts<'_> {
    /// A vector that is short enough to write out, or is not, with its alias.
    fn vector(&mut self, name: &str) -> [Dim; 2] {
        let dim = self.m.dim(name, [1, 2, 3, 7][self.rng.random_range(0..4)]);
        [dim, dim.alias(&format!("other {name}"))]
    }

    /// A vector around `loc`, whose numbers may be correlated.
    fn normals(&mut self, scope: &Scope, name: &str, loc: Value, [dim, other]: [Dim; 2]) -> Value {
        let loc = self.disguised(loc, self.tie);
        match self.rng.random_range(0..3) {
            0 => self.mark.sample(scope, name, Normal::new(loc, self.scale).over(dim)),
            1 => {
                let prior = MultivariateNormal::new(loc, factor(dim, other, self.tie), dim, other);
                self.mark.sample(scope, name, prior)
            }
            _ => loc + self.scale * self.mark.sample(scope, name, Normal::new(0.0, 1.0).over(dim)),
        }
    }

    /// Some linear function of `value`, in a form that the graph may simplify. `x` is of the data.
    fn disguised(&mut self, value: Value, x: Value) -> Value {
        match self.rng.random_range(0..10) {
            0 => -value,
            1 => self.tie - value,
            2 => value / -self.scale,
            3 => x.lt(0.3).select(value, -0.5 * value),
            4 => self.tie.lt(0.0).select(1.0, value) + 0.5 * value,
            5 => 0.4 * (value + value),
            6 => (value + x) - (value - self.tie) * 0.5,
            _ => value,
        }
    }

    /// A sum of some of `values`.
    fn mixed(&mut self, values: &[Value], x: Value) -> Value {
        let mut sum = values[self.rng.random_range(0..values.len())];
        for &value in values {
            if self.rng.random_bool(0.4) {
                sum = 0.5 * (sum + self.disguised(value, x));
            }
        }
        self.disguised(sum, x)
    }

    /// A scan of a few numbers, of which some are drawn at each step, and the others are computed.
    fn numbers_in_time(&mut self) -> Value {
        let Self { m, mark, rows, scale, tie, .. } = *self;
        let Rows { groups, time, .. } = rows;
        let x = (time.positions() + groups.positions()).sin();
        let mut starts: Vec<Value> = Vec::new();
        for at in 0..self.rng.random_range(1..=3) {
            let scope: &Scope = if self.rng.random_bool(0.5) { m } else { &groups };
            let start = match self.rng.random_bool(0.5) {
                true => mark.sample(scope, &format!("first {at}"), Normal::new(0.3, 1.5)),
                false => tie,
            };
            starts.push(self.disguised(start, tie));
        }
        let mut all: Vec<Value> = Vec::new();
        let states = time.scan(starts, |before| {
            all.extend(&before);
            for at in 0..self.rng.random_range(1..=2) {
                let step = Normal::new(self.mixed(&all, x), scale);
                all.push(mark.sample(&time, &format!("step {at}"), step));
            }
            before.iter().map(|_| self.mixed(&all, x)).collect()
        });
        all.extend(states);
        rows.of_group(rows.of_step(self.mixed(&all, x)))
    }

    fn term(&mut self, kind: usize) -> Value {
        let Self { m, mark, rows, scale, tie, .. } = *self;
        let Rows { groups, time, .. } = rows;
        let x = m.input("x", rows.dims());
        match kind {
            0 => mark.sample(m, "intercept", Normal::new(tie, 3.0)),
            1 => {
                let features = self.vector("features");
                let coefficients = self.normals(m, "coefficients", 0.5.into(), features);
                coefficients.dot(rows.predictor(m, features[0]), features[0])
            }
            2 => rows.of_group(mark.sample(&groups, "slope", Normal::new(1.0, scale))) * x * tie,
            3 => {
                let regions = m.plate("regions", ..);
                let top = mark.sample(m, "top", Normal::new(0.0, 2.0));
                let middle = mark.sample(&regions, "middle", Normal::new(top, scale));
                let loc = 0.7 * middle.at(m.indices("region", groups, regions));
                rows.of_group(mark.sample(&groups, "bottom", Normal::new(loc, 0.5 + tie.exp())))
            }
            4 => {
                let kinds = self.vector("kinds");
                let effects = self.normals(&groups, "effects", tie, kinds);
                rows.of_group(effects).dot(rows.predictor(m, kinds[0]), kinds[0])
            }
            5 => {
                let items = m.plate("items", [ITEMS, 7][self.rng.random_range(0..2)]);
                let item = m.indices("item", rows.dims(), items);
                if self.rng.random_bool(0.6) {
                    return mark.sample(&items, "item effect", Normal::new(0.0, scale)).at(item);
                }
                let traits = m.dim("traits", 2);
                let effects =
                    self.normals(&items, "item effects", tie, [traits, traits.alias("t")]);
                effects.at(item).dot(rows.predictor(m, traits), traits)
            }
            6 => {
                let start = match self.rng.random_bool(0.5) {
                    true => mark.sample(&groups, "start", Normal::new(tie, 2.0)),
                    false => tie,
                };
                let reads_the_past = self.rng.random_bool(0.3);
                let (level, before) = time.scan((start, start), |(level, _)| {
                    (
                        mark.sample(&time, "level", Normal::new(tie.tanh() * level + 0.2, scale)),
                        level,
                    )
                });
                rows.of_group(rows.of_step(if reads_the_past {
                    level - 0.5 * before
                } else {
                    level
                }))
            }
            7 => {
                let [state, before] = self.vector("state");
                let moves = 0.5 * (tie + state.positions() + 2.5 * before.positions()).sin();
                let start = Value::from(0.3).broadcast(state);
                let states = time.scan(start, |old| {
                    let loc = moves.dot(old.rename(state, before), before) / state.size().sqrt();
                    self.normals(&time, "states", loc, [state, before])
                });
                rows.of_group(rows.of_step(states)).dot(rows.predictor(m, state) + tie, state)
            }
            9 => self.numbers_in_time(),
            _ => {
                let shared = m.plate("time", ..);
                let shocks = mark.sample(&shared, "shocks", Normal::new(0.0, scale));
                let shared = if self.rng.random_bool(0.3) { shared.reversed() } else { shared };
                rows.of_step(shared.scan(0.0.into(), |sum: Value| 0.9 * sum + shocks))
            }
        }
    }
}

fn is_a_list(seed: u64) -> bool {
    seed.is_multiple_of(2)
}

fn model(m: &Trace, mark: Mark, seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    let count = rng.random_range(1..=4);
    let kinds = rand::seq::index::sample(&mut rng, KINDS, count).into_vec();
    // A shared series may tie both the groups and the steps, of which one must then be fixed.
    let is_fixed = kinds.contains(&8) || rng.random_bool(0.3);
    let groups = if is_fixed { m.plate("groups", GROUPS) } else { m.plate("groups", ..) };
    let mut time = groups.plate("time", ..);
    let rows = if is_a_list(seed) {
        let scope = m.plate("rows", ..);
        let indices = Some([m.indices("group", scope, groups), m.indices("step", scope, time)]);
        Rows { groups, time, indices, scope }
    } else {
        if rng.random_bool(0.5) {
            time = time.lengths(m.input("lengths", groups));
        }
        Rows { groups, time, indices: None, scope: time }
    };
    let scale = m.sample("scale", LogNormal::new(0.0, 1.0));
    let tie = m.sample("tie", Normal::new(0.0, 1.0));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let x = m.input("x", rows.dims());
    let mut mean = [0.0.into(), tie, tie * x, (tie * x).tanh()][rng.random_range(0..4)];
    let by_group = rows.of_group(1.0 + 0.2 * groups.positions());
    let noise = [noise, noise * x.exp(), noise * by_group, (noise + x.square()).sqrt()]
        [rng.random_range(0..4)];
    let mut parts = Parts { m, mark, rows, scale, tie, rng };
    for kind in kinds {
        let term = parts.term(kind);
        mean = parts.disguised(mean + term, x);
    }
    let present = rows.scope.mask(m.present("y", rows.dims()));
    present.observe("y", Normal::new(mean, noise), m.input("y", rows.dims()));
}

fn data(seed: u64) -> Data<'static> {
    let mut rng = StdRng::seed_from_u64(seed);
    let count = if is_a_list(seed) { ROWS } else { GROUPS * STEPS };
    let lengths = [STEPS, 2, 0, STEPS];
    let is_padding = |at: usize| !is_a_list(seed) && at % STEPS >= lengths[at / STEPS];
    let mut y = normals(count, seed);
    for (at, y) in y.iter_mut().enumerate() {
        *y = if is_padding(at) || (at > 0 && rng.random_bool(0.2)) { f64::NAN } else { 2.0 * *y };
    }
    let mut indices =
        |count, end| (0..count).map(|_| rng.random_range(0..end)).collect::<Vec<usize>>();
    Data::new()
        .with("x", normals(count, seed + 1).iter().map(|x| 0.5 * x).collect::<Vec<_>>())
        .with("y", y)
        .with("lengths", lengths)
        .with("group", indices(count, GROUPS))
        .with("step", indices(count, STEPS))
        .with("item", indices(count, ITEMS))
        .with("region", indices(GROUPS, REGIONS))
}

#[test]
fn random_models_agree_with_dense_algebra() {
    let range = std::env::var("SUMOUT_MODELS").unwrap_or("0..16".into());
    let (first, end) = range.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let model = |m: &Trace, mark: Mark| {
            m.dim("regions", REGIONS);
            model(m, mark, seed);
        };
        let data = data(seed).size("groups", GROUPS).size("time", STEPS);
        let name = format!("model {seed}");
        Case::new(&name, &model, &data).check_density().check_posterior().check_left_out();
    }
}
