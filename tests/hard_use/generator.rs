//! Random models over plates, scans and masks, with their data.
//!
//! About a third have a mistake or an extreme number.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;

const EXTREMES: [f64; 9] =
    [0.0, -1.0, 1e-8, 1e8, -1e8, 1e300, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// The plates that a value lies in, as bits.
type Place = u8;
const GROUPS: Place = 1;
const ROWS: Place = 2;
const TIME: Place = 4;
const PLACES: [Place; 4] = [0, GROUPS, ROWS, ROWS | TIME];

/// The kinds of numeric input. Each place has one of each.
#[derive(Clone, Copy, Debug)]
pub enum Input {
    Real,
    Share,
    Count,
}

impl Input {
    fn name(self, place: Place) -> String {
        format!("{self:?}{place}").to_lowercase()
    }

    fn draw(self, rng: &mut StdRng) -> f64 {
        match self {
            Self::Real => rng.random_range(-2.0..2.0),
            Self::Share => rng.random_range(0.05..0.95),
            Self::Count => rng.random_range(0..2).into(),
        }
    }
}

/// One model with its data.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub seed: u64,
    /// That of the executor under test.
    pub precision: Precision,
    /// Whether it ends in sites that take shortcuts, which few would by chance.
    pub has_shortcuts: bool,
}

impl Case {
    pub fn new(seed: u64, precision: Precision) -> Self {
        Self { seed, precision, has_shortcuts: false }
    }

    pub fn has_extremes(self) -> bool {
        self.seed.is_multiple_of(5)
    }

    pub fn is_point(self) -> bool {
        self.seed.is_multiple_of(2)
    }

    /// `x` as the executor under test holds it. In f32, 1e300 is infinite.
    pub fn rounded(self, x: f64) -> f64 {
        match self.precision {
            Precision::F32 => f64::from(x as f32),
            Precision::F64 => x,
        }
    }

    pub fn build(self, data: &Data, device: Device, precision: Precision) -> sumout::Result<Fit> {
        let model = |m: &Trace| self.model(m);
        if self.is_point() {
            Svi::new(model, AutoDelta::new()).device(device).precision(precision).build(data)
        } else {
            Svi::new(model, AutoNormal::new()).device(device).precision(precision).build(data)
        }
    }

    /// The data, with each number passed through `change`.
    pub fn data(self, mut change: impl FnMut(Input, f64) -> f64) -> Data<'static> {
        let rng = &mut StdRng::seed_from_u64(!self.seed);
        let groups = *[1, 2, 3].choose(rng).unwrap();
        let rows = *[0, 1, 2, 5, 5, 17].choose(rng).unwrap();
        let time = *[0, 1, 3, 4].choose(rng).unwrap();
        let mut data = Data::new().size("groups", groups).size("rows", rows).size("time", time);
        for (place, count) in PLACES.into_iter().zip([1, groups, rows, rows * time]) {
            for input in [Input::Real, Input::Share, Input::Count] {
                let has_extremes = self.has_extremes() && rng.random_bool(0.2);
                let mut numbers = Vec::new();
                for _ in 0..count {
                    let is_extreme = has_extremes && rng.random_bool(0.3);
                    let x =
                        if is_extreme { *EXTREMES.choose(rng).unwrap() } else { input.draw(rng) };
                    numbers.push(change(input, x));
                }
                data = data.with(&input.name(place), numbers);
            }
            let kept: Vec<bool> = (0..count).map(|_| rng.random_bool(0.7)).collect();
            data = data.with(&format!("kept{place}"), kept);
        }
        let group: Vec<usize> = (0..rows).map(|_| rng.random_range(0..groups)).collect();
        let lengths: Vec<usize> = (0..rows).map(|_| rng.random_range(0..time + 1)).collect();
        data.with("group", group).with("lengths", lengths)
    }

    fn model(self, m: &Trace) {
        let mut rng = StdRng::seed_from_u64(self.seed);
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..);
        let time = if rng.random_bool(0.6) { time.lengths(m.input("lengths", rows)) } else { time };
        let kinds = m.dim("kinds", rng.random_range(1..4));
        let sites = rng.random_range(1..6);
        let variants = StdRng::seed_from_u64(self.seed.rotate_left(32) + 1);
        let mut writer = Writer {
            m,
            rng,
            variants,
            groups,
            rows,
            time,
            kinds,
            values: Vec::new(),
            names: 0,
            case: self,
        };
        for _ in 0..sites {
            let place = writer.pick(&PLACES);
            match writer.rng.random_range(0..10) {
                0 | 1 => writer.scan(),
                2..=5 => _ = writer.latent(place),
                _ => writer.observation(place),
            }
        }
        if self.has_shortcuts {
            writer.shortcuts();
        }
    }
}

/// Adds random sites to a model.
struct Writer<'a> {
    m: &'a Trace,
    rng: StdRng,
    /// Chooses among like forms of a site or a scan, which change nothing else of the model.
    variants: StdRng,
    groups: Plate,
    rows: Plate,
    time: Plate,
    kinds: Dim,
    values: Vec<(Value, Place)>,
    names: usize,
    case: Case,
}

impl Writer<'_> {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(&mut self.rng).unwrap()
    }

    fn makes_mistake(&mut self) -> bool {
        self.rng.random_bool(0.01)
    }

    fn name(&mut self) -> String {
        if !self.makes_mistake() {
            self.names += 1;
        }
        format!("s{}", self.names)
    }

    fn dims(&self, place: Place) -> Vec<Dim> {
        [(GROUPS, self.groups), (ROWS, self.rows), (TIME, self.time)]
            .into_iter()
            .filter(|(bit, _)| place & bit != 0)
            .map(|(_, plate)| plate.dim())
            .collect()
    }

    fn input(&self, input: Input, place: Place) -> Value {
        self.m.input(&input.name(place), self.dims(place))
    }

    fn kept(&self, place: Place) -> Value {
        self.m.flags(&format!("kept{place}"), self.dims(place))
    }

    fn scope(&mut self, place: Place) -> Scope {
        let scope = match place {
            0 => **self.m,
            GROUPS => *self.groups,
            ROWS => *self.rows,
            _ => *self.time,
        };
        match self.rng.random_range(0..12) {
            0..=2 => scope.mask(self.kept(place)),
            3 => scope.scale(self.input(Input::Share, place)),
            _ => scope,
        }
    }

    /// An earlier value, brought to `place` by a lookup or a sum.
    fn earlier(&mut self, place: Place) -> Option<Value> {
        let (value, own) = *self.values.choose(&mut self.rng)?;
        match own & !place {
            0 => Some(value),
            _ if self.makes_mistake() => Some(value),
            GROUPS if place & ROWS != 0 => {
                Some(value.at(self.m.indices("group", self.rows, self.groups)))
            }
            TIME if self.rng.random() => Some(self.time.last(value)),
            extra => self.rng.random_bool(0.3).then(|| 0.2 * value.sum(self.dims(extra))),
        }
    }

    fn real(&mut self, place: Place, depth: usize) -> Value {
        if depth == 0 {
            return match (self.earlier(place), self.rng.random_range(0..10)) {
                (_, 0) if self.case.has_extremes() => {
                    self.case.rounded(self.pick(&EXTREMES)).into()
                }
                (_, 1) => self.m.param(&format!("p{place}"), self.dims(place), 0.3),
                (Some(value), 3..) => value,
                _ => self.input(Input::Real, place),
            };
        }
        let a = self.real(place, depth - 1);
        let b = self.real(place, 0);
        match self.rng.random_range(0..10) {
            0 => a + b,
            1 => 0.5 * a * b,
            2 => a / (1.0 + b.square()),
            3 => a.tanh(),
            4 => self.kept(place).select(a, b),
            5 => (a * self.kinds.positions() - b).log_sum_exp(self.kinds),
            6 if place & TIME != 0 => a.broadcast(self.time).slice(self.time, -1.0, self.time),
            _ => a,
        }
    }

    /// A location and a scale.
    fn parameters(&mut self, place: Place) -> (Value, Value) {
        let loc = self.real(place, 2);
        let spread = self.real(place, 1);
        (loc, if self.makes_mistake() { spread } else { 0.3 + spread.sigmoid() })
    }

    fn latent(&mut self, place: Place) -> Value {
        let name = self.name();
        let scope = self.scope(place);
        let (loc, scale) = self.parameters(place);
        let value = match self.rng.random_range(0..24) {
            0..=5 => scope.sample(&name, Normal::new(loc, scale)),
            6 | 7 => scope.sample(&name, Gamma::new(2.0 * scale, 1.5)),
            8 | 9 => scope.sample(&name, Beta::new(scale, 2.0)),
            10 => scope.sample(&name, TruncatedNormal::new(loc, scale, -1.0, 2.0)),
            11 => scope
                .sample(&name, Dirichlet::new(scale, self.kinds))
                .dot(1.0 * self.kinds.positions(), self.kinds),
            12 if self.rng.random_bool(0.2) => scope.sample(&name, Poisson::new(scale)),
            12..=16 => scope.sample(&name, Bernoulli::logits(loc)).select(0.8, -0.4),
            _ => {
                let z = scope
                    .sample(&name, Categorical::logits(loc * self.kinds.positions(), self.kinds));
                self.m.param("table", self.kinds, 0.5 * self.kinds.positions()).at(z)
            }
        };
        self.values.push((value, place));
        value
    }

    fn observation(&mut self, place: Place) {
        let name = self.name();
        let scope = self.scope(place);
        let (loc, scale) = self.parameters(place);
        let real = self.input(Input::Real, place);
        let share = self.input(Input::Share, place);
        let count = self.input(Input::Count, place);
        let share = if self.makes_mistake() { real } else { share };
        let is_variant = self.variants.random_bool(0.4);
        match self.rng.random_range(0..9) {
            1 if is_variant && place & ROWS != 0 => self.rating(scope, &name, count),
            0 | 1 => scope.observe(&name, Normal::new(loc, scale), real),
            2 => scope.observe(&name, StudentT::new(3.0, loc, scale), real),
            3 => scope.observe(&name, LogNormal::new(loc, scale), share),
            4 => scope.observe(&name, Beta::new(scale, 1.5), share),
            5 if is_variant => scope.observe(&name, Binomial::logits(count + 2.0, loc), count),
            5 => scope.observe(&name, Poisson::new(scale), count),
            6 if is_variant => scope.observe(&name, BetaBinomial::new(3.0, scale, 1.5), count),
            6 => scope.observe(&name, NegativeBinomial::new(scale, 2.0), count),
            7 => scope.observe(&name, Bernoulli::logits(loc), count),
            _ => {
                scope.factor(&name, -loc.square());
                loc
            }
        };
    }

    /// An answer whose chances are looked up by the row's group, and then by a summed-out kind.
    fn rating(&mut self, scope: Scope, name: &str, answer: Value) -> Value {
        let answers = self.m.dim("answers", 2);
        let start = (self.groups.positions() + 0.7 * self.kinds.positions()) * answers.positions();
        let logits = self.m.param("leanings", (self.groups, self.kinds, answers), start.sin());
        let kind = Categorical::logits(0.3 * self.kinds.positions(), self.kinds);
        let kind = scope.sample(&format!("{name}.kind"), kind);
        let own = logits.at(self.m.indices("group", self.rows, self.groups)).at(kind);
        scope.observe(name, Categorical::logits(own, answers), answer)
    }

    /// Sites for some of the kinds of shortcut, each with a parameter that can make it go wrong.
    fn shortcuts(&mut self) {
        let place: Place = self.pick(&PLACES);
        if self.rng.random_bool(0.7) {
            let (loc, scale) = self.parameters(place);
            let loc = loc.tanh() + self.m.param("shift", (), 0.1);
            let bounded = TruncatedNormal::new(loc, scale, -3.0, 3.0);
            self.scope(place).observe("bounded", bounded, self.input(Input::Real, place));
        }
        let states = self.m.dim("states", self.rng.random_range(2..5));
        let later = states.alias("later");
        // No start is 0, which a relative perturbation would not move.
        let start = (states.positions() - later.positions() + 0.3).sin();
        let jumps = self.m.param("jumps", (states, later), start);
        let time = self.time;
        let state = time.scan(later.index(0), |state| {
            time.sample("state", Categorical::logits(jumps.at(state), later))
        });
        let real = self.input(Input::Real, ROWS | TIME);
        let level = state - self.real(ROWS | TIME, 1).tanh();
        time.observe("level", Normal::new(level, 0.2), real);
        if self.rng.random_bool(0.7) {
            let notes = self.m.dim("notes", 3);
            let start = states.positions() - notes.positions() + 0.3;
            let odds = self.m.param("odds", (states, notes), start);
            let chord = Bernoulli::logits(odds.at_dim(states, state)).over(notes);
            time.observe("chord", chord, 1.0 * real.gt(notes.positions() - 1.0));
        }
    }

    fn scan(&mut self) {
        let place = ROWS | TIME;
        let kinds = self.kinds;
        let time = if self.rng.random_bool(0.25) { self.time.reversed() } else { self.time };
        let is_continuous: bool = self.rng.random();
        let state = if is_continuous && self.variants.random_bool(0.4) {
            // The state is only the last two draws or inputs.
            let (_, older) = time.scan((Value::from(0.1), Value::from(-0.2)), |(newer, older)| {
                self.values.push((0.5 * newer - 0.3 * older, place));
                let news = if self.rng.random() { self.latent(place) } else { self.real(place, 1) };
                (news, newer)
            });
            older
        } else if is_continuous {
            time.scan(Value::from(0.1), |state| {
                self.values.push((state, place));
                let news = if self.rng.random() { self.latent(place) } else { self.real(place, 1) };
                (0.7 * state + news).tanh()
            })
        } else {
            let name = self.name();
            let next = kinds.alias("next");
            let pull = self.real(place, 1);
            let moves = self.m.param(
                "moves",
                (kinds, next),
                (kinds.positions() - 0.6 * next.positions()).sin(),
            );
            let z = time.scan(next.index(0), |z| {
                time.sample(&name, Categorical::logits(moves.at(z) + pull * next.positions(), next))
            });
            0.7 * z
        };
        self.values.push((state, place));
    }
}
