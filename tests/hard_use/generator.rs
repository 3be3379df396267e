//! Random models over plates, scans and masks, with their data. About a third have a mistake or an extreme.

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

#[derive(Clone, Copy)]
pub struct Case {
    pub seed: u64,
    /// Whether it may have extreme numbers.
    pub is_wild: bool,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        Self { seed, is_wild: seed.is_multiple_of(5) }
    }

    pub fn data(self) -> Data<'static> {
        let rng = &mut StdRng::seed_from_u64(!self.seed);
        let [groups, rows, time] = [&[1, 2, 3][..], &[0, 1, 2, 5, 5, 17], &[0, 1, 3, 4]]
            .map(|sizes| *sizes.choose(rng).unwrap());
        let mut data = Data::new().size("groups", groups).size("rows", rows).size("time", time);
        for (place, count) in PLACES.into_iter().zip([1, groups, rows, rows * time]) {
            let mut numbers = |draw: fn(&mut StdRng) -> f64| -> Vec<f64> {
                let is_spoilt = self.is_wild && rng.random_bool(0.2);
                (0..count)
                    .map(|_| {
                        if is_spoilt && rng.random_bool(0.3) {
                            *EXTREMES.choose(rng).unwrap()
                        } else {
                            draw(rng)
                        }
                    })
                    .collect()
            };
            data = data
                .with(&format!("real{place}"), numbers(|rng| rng.random_range(-2.0..2.0)))
                .with(&format!("share{place}"), numbers(|rng| rng.random_range(0.05..0.95)))
                .with(&format!("count{place}"), numbers(|rng| rng.random_range(0..2).into()))
                .with(
                    &format!("kept{place}"),
                    (0..count).map(|_| rng.random_bool(0.7)).collect::<Vec<_>>(),
                );
        }
        let mut below =
            |end: usize| (0..rows).map(|_| rng.random_range(0..end)).collect::<Vec<_>>();
        data.with("group", below(groups)).with("lengths", below(time + 1))
    }

    pub fn model(self, m: &Trace) {
        let mut rng = StdRng::seed_from_u64(self.seed);
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..);
        let time = if rng.random_bool(0.6) { time.lengths(m.input("lengths", rows)) } else { time };
        let kinds = m.dim("kinds", rng.random_range(1..4));
        let sites = rng.random_range(1..6);
        let mut writer = Writer {
            m,
            rng,
            groups,
            rows,
            time,
            kinds,
            values: Vec::new(),
            names: 0,
            is_wild: self.is_wild,
        };
        for _ in 0..sites {
            let place = writer.pick(&PLACES);
            match writer.rng.random_range(0..10) {
                0 | 1 => writer.scan(),
                2..=5 => _ = writer.latent(place),
                _ => writer.observation(place),
            }
        }
    }
}

struct Writer<'a> {
    m: &'a Trace,
    rng: StdRng,
    groups: Plate,
    rows: Plate,
    time: Plate,
    kinds: Dim,
    values: Vec<(Value, Place)>,
    names: usize,
    is_wild: bool,
}

impl Writer<'_> {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(&mut self.rng).unwrap()
    }

    fn slips(&mut self) -> bool {
        self.rng.random_bool(0.01)
    }

    fn name(&mut self) -> String {
        self.names += usize::from(!self.slips());
        format!("s{}", self.names)
    }

    fn dims(&self, place: Place) -> Vec<Dim> {
        [(GROUPS, self.groups), (ROWS, self.rows), (TIME, self.time)]
            .into_iter()
            .filter(|(bit, _)| place & bit != 0)
            .map(|(_, plate)| plate.dim())
            .collect()
    }

    fn input(&self, kind: &str, place: Place) -> Value {
        self.m.input(&format!("{kind}{place}"), self.dims(place))
    }

    fn kept(&self, place: Place) -> Value {
        self.m.flags(&format!("kept{place}"), self.dims(place))
    }

    fn scope(&mut self, place: Place) -> Scope {
        let scope = [**self.m, *self.groups, *self.rows, *self.time]
            [PLACES.iter().position(|&own| own == place).unwrap()];
        match self.rng.random_range(0..12) {
            0..=2 => scope.mask(self.kept(place)),
            3 => scope.scale(self.input("share", place)),
            _ => scope,
        }
    }

    /// An earlier value, brought to `place` by a lookup or a sum.
    fn earlier(&mut self, place: Place) -> Option<Value> {
        let (value, own) = *self.values.choose(&mut self.rng)?;
        match own & !place {
            0 => Some(value),
            _ if self.slips() => Some(value),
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
                (_, 0) if self.is_wild => self.pick(&EXTREMES).into(),
                (_, 1) => self.m.param(&format!("p{place}"), self.dims(place), 0.3),
                (Some(value), 3..) => value,
                _ => self.input("real", place),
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

    fn parameters(&mut self, place: Place) -> (Value, Value) {
        let loc = self.real(place, 2);
        let spread = self.real(place, 1);
        (loc, if self.slips() { spread } else { 0.3 + spread.sigmoid() })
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
        let [real, share, count] = ["real", "share", "count"].map(|kind| self.input(kind, place));
        let share = if self.slips() { real } else { share };
        match self.rng.random_range(0..9) {
            0 | 1 => scope.observe(&name, Normal::new(loc, scale), real),
            2 => scope.observe(&name, StudentT::new(3.0, loc, scale), real),
            3 => scope.observe(&name, LogNormal::new(loc, scale), share),
            4 => scope.observe(&name, Beta::new(scale, 1.5), share),
            5 => scope.observe(&name, Poisson::new(scale), count),
            6 => scope.observe(&name, NegativeBinomial::new(scale, 2.0), count),
            7 => scope.observe(&name, Bernoulli::logits(loc), count),
            _ => {
                scope.factor(&name, -loc.square());
                loc
            }
        };
    }

    fn scan(&mut self) {
        let place = ROWS | TIME;
        let kinds = self.kinds;
        let time = if self.rng.random_bool(0.25) { self.time.reversed() } else { self.time };
        let state = if self.rng.random() {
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
