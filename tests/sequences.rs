//! Scans and Markov chains against their unrolled forms, brute force and published estimates.

mod common;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use common::{loss_and_gradients, normals};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;
use sumout::{ErrorKind, State};

const ROWS: usize = 2;

/// A random model over sequences.
#[derive(Clone, Debug)]
struct Structure {
    steps: usize,
    lengths: Option<[usize; ROWS]>,
    backwards: bool,
    states: usize,
    second_order: bool,
    /// A second Markov chain, of Bernoulli sites.
    factorial: bool,
    /// A class for each sequence.
    class: bool,
    /// The Markov chain starts from a site, not a constant.
    sampled_start: bool,
    /// A plate inside each step, with a discrete site of its own.
    sensors: bool,
    /// The guide enumerates every discrete site.
    guided: bool,
}

/// One step, as the scanned and the unrolled model see it.
struct Step {
    scope: Scope,
    time: Dim,
    /// Which step it is, in an unrolled model.
    at: Option<usize>,
}

impl Step {
    fn now(&self, x: Value) -> Value {
        self.at.map_or(x, |at| x.at_dim(self.time, at as f64))
    }

    fn name(&self, site: &str) -> String {
        self.at.map_or(site.into(), |at| format!("{site}{at}"))
    }
}

impl Structure {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let steps = rng.random_range(1..5);
        let states = [2, 3, 8][rng.random_range(0..3)];
        let lengths = rng.random_bool(0.6).then(|| [steps, rng.random_range(0..=steps)]);
        Self {
            steps,
            lengths,
            states,
            backwards: rng.random_bool(0.4),
            second_order: rng.random_bool(0.4) && states < 8,
            factorial: rng.random_bool(0.4),
            class: rng.random_bool(0.4),
            sampled_start: rng.random_bool(0.4),
            sensors: rng.random_bool(0.4),
            guided: rng.random_bool(0.4),
        }
    }

    /// Runs `step` as a scan, or else as a loop. `restart` is the state where a condition holds.
    fn run<S: State>(
        &self,
        m: &Trace,
        scanned: bool,
        start: S,
        restart: impl Fn(Value, S) -> S,
        step: impl Fn(&Step, S) -> S,
    ) {
        let rows = m.plate("rows", ROWS);
        let mut time = rows.plate("time", self.steps);
        let lengths = self.lengths.map(|lengths| m.constant(rows, lengths));
        time = lengths.map_or(time, |lengths| time.lengths(lengths));
        if scanned {
            let time = if self.backwards { time.reversed() } else { time };
            time.scan(start, |state| {
                step(&Step { scope: *time, time: time.dim(), at: None }, state)
            });
            return;
        }
        let order =
            (0..self.steps).map(|turn| if self.backwards { self.steps - 1 - turn } else { turn });
        let mut state = start;
        for at in order {
            let scope = lengths.map_or(*rows, |lengths| rows.mask(lengths.gt(at as f64)));
            if self.backwards
                && let Some(lengths) = lengths
            {
                state = restart(lengths.eq(at as f64 + 1.0), state);
            }
            state = step(&Step { scope, time: time.dim(), at: Some(at) }, state);
        }
    }

    fn trace(&self, m: &Trace, scanned: bool, is_model: bool) {
        let rows = m.plate("rows", ROWS);
        let time = m.dim("time", self.steps);
        let states = m.dim("states", self.states);
        let next = states.alias("next");
        let pair = m.dim("pair", 2);
        let side = if is_model { "p" } else { "q" };
        let table = |name: &str, dims: &[Dim], count: usize| {
            let seed = format!("{side}{name}")
                .bytes()
                .fold(0, |seed: u64, byte| seed.wrapping_mul(31) + u64::from(byte));
            m.param(&format!("{side}.{name}"), dims, m.constant(dims, normals(count, seed)))
        };
        let k = self.states;
        let is_discrete = is_model || self.guided;
        let x = m.constant((rows, time), normals(ROWS * self.steps, 9));
        let class = if self.class && is_discrete {
            rows.sample("class", Bernoulli::logits(table("class", &[], 1)))
        } else {
            0.0.into()
        };
        let first = match self.sampled_start && is_discrete {
            true => rows.sample("first", Categorical::logits(table("first", &[states], k), states)),
            false => states.index(1),
        };
        let start = (
            (first, states.index(0), Value::from(true)),
            (Value::from(0.1).broadcast(pair), table("level", &[], 1)),
        );
        let restart =
            |here: Value, ((z, older, on), (h, level)): ((Value, Value, Value), (Value, Value))| {
                let ((z0, older0, on0), (h0, level0)) = start;
                (
                    (here.select(z0, z), here.select(older0, older), here.select(on0, on)),
                    (here.select(h0, h), here.select(level0, level)),
                )
            };
        self.run(m, scanned, start, restart, |step, ((z, older, on), (h, level))| {
            let h = (h * table("h", &[pair], 2) + step.now(x) + level).tanh();
            let level = match is_model {
                true => step.scope.sample(&step.name("level"), Normal::new(0.5 * level, 1.0)),
                false => step.scope.sample(&step.name("level"), Delta::new(h.sum(pair))),
            };
            if !is_discrete {
                return ((z, older, on), (h, level));
            }
            let mut logits = table("moves", &[states, next], k * k).at(z)
                + table("by class", &[next], k) * (class + h.sum(pair));
            if self.second_order {
                logits += table("older", &[states, next], k * k).at(older);
            }
            let now = step.scope.sample(&step.name("z"), Categorical::logits(logits, next));
            let on = if self.factorial {
                step.scope.sample(&step.name("on"), Bernoulli::logits(table("stay", &[], 1) + on))
            } else {
                on
            };
            let scope = if self.sensors { *step.scope.plate("sensors", 2) } else { step.scope };
            let noisy = if self.sensors {
                scope.sample(
                    &step.name("noisy"),
                    Bernoulli::logits(table("noisy", &[states], k).at(now)),
                )
            } else {
                0.0.into()
            };
            if is_model {
                scope.observe(
                    &step.name("y"),
                    Normal::new(
                        table("locs", &[states], k).at(now) + 0.3 * on + level,
                        1.0 + noisy,
                    ),
                    step.now(x),
                );
            }
            ((now, z, on.gt(0.5)), (h, level))
        });
    }
}

#[test]
fn scanned_models_equal_their_unrolled_forms() {
    for seed in 0..80 {
        let structure = Structure::new(seed);
        println!("{structure:?}");
        let [mut scanned, mut unrolled] = [true, false].map(|scanned| {
            let svi = Svi::new(
                |m| structure.trace(m, scanned, true),
                |g: &Trace| structure.trace(g, scanned, false),
            );
            svi.precision(Precision::F64).device(common::device()).build(&Data::new()).unwrap()
        });
        assert_relative_eq!(
            loss_and_gradients(&mut scanned)[..],
            loss_and_gradients(&mut unrolled)[..],
            epsilon = 1e-10,
            max_relative = 9e-11
        );

        let marginals = scanned.posterior().marginals("z").unwrap();
        let path = scanned.posterior().most_likely("z").unwrap();
        for at in 0..structure.steps {
            let rows = || (0..ROWS).map(|row| row * structure.steps + at);
            let of_step: Vec<f64> = rows()
                .flat_map(|element| {
                    marginals[element * structure.states..][..structure.states].to_vec()
                })
                .collect();
            assert_relative_eq!(
                of_step[..],
                unrolled.posterior().marginals(&format!("z{at}")).unwrap()[..],
                epsilon = 1e-10,
                max_relative = 9e-11
            );
            assert_eq!(
                rows().map(|element| path[element]).collect::<Vec<_>>(),
                *unrolled.posterior().most_likely(&format!("z{at}")).unwrap()
            );
        }
    }
}

#[test]
fn s1_a_markov_chain_that_skips_a_step_equals_brute_force() {
    let y = normals(7, 3);
    let stay = [0.2, 0.9];
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let (x, _) = time.scan((Value::from(false), Value::from(true)), |(last, before)| {
            (time.sample("x", Bernoulli::new(before.select(stay[1], stay[0]))), last)
        });
        time.observe("y", Normal::new(x, 1.0), m.input("y", time));
    };
    let path_probability = |path: usize| {
        let x = |at: i32| if at < 0 { usize::from(at == -2) } else { path >> at & 1 };
        let step = |at: i32| {
            [1.0 - stay[x(at - 2)], stay[x(at - 2)]][x(at)]
                * (-0.5 * (y[at as usize] - x(at) as f64).powi(2)).exp()
                / std::f64::consts::TAU.sqrt()
        };
        (0..7).map(step).product::<f64>()
    };
    let mut fit =
        Svi::new(model, ()).precision(Precision::F64).build(&Data::new().with("y", &y)).unwrap();
    let evidence: f64 = (0..128).map(path_probability).sum();
    assert_relative_eq!(fit.loss().unwrap(), -evidence.ln(), epsilon = 1e-13, max_relative = 9e-14);
    let best =
        (0..128).max_by(|&a, &b| path_probability(a).total_cmp(&path_probability(b))).unwrap();
    assert_eq!(
        *fit.posterior().most_likely("x").unwrap(),
        (0..7).map(|at| best >> at & 1).collect::<Vec<_>>()
    );
}

fn hmm(m: &Trace) {
    let states = m.dim("states", ..);
    let rows = m.plate("rows", ..);
    let next = states.alias("next");
    let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
    let moves = m.param_in(
        "moves",
        (states, next),
        m.input("moves", (states, next)),
        Constraint::simplex(next),
    );
    let z = time.scan(states.index(0), |z| time.sample("z", Categorical::new(moves.at(z), next)));
    time.observe(
        "y",
        Normal::new(m.param("locs", states, 0.5 * states.positions()).at(z), 1.0),
        m.input("y", (rows, time)),
    );
}

#[test]
fn s2_an_unreachable_state_has_marginal_zero() {
    let data = Data::new()
        .with("moves", [[0.7, 0.3, 0.0], [0.4, 0.6, 0.0], [0.0, 0.0, 1.0]])
        .with("y", normals(20, 1))
        .with("lengths", [20]);
    let mut fit = Svi::new(hmm, ()).build(&data).unwrap();
    assert!(loss_and_gradients(&mut fit).iter().all(|x| x.is_finite()));
    assert!(
        fit.posterior()
            .marginals("z")
            .unwrap()
            .chunks(3)
            .all(|step| step[0] > 0.0 && step[1] > 0.0 && step[2] == 0.0)
    );
}

#[test]
fn s3_a_hundred_thousand_steps_keep_their_precision_in_f32() {
    for states in [3, 8] {
        let moves: Vec<f64> = (0..states * states)
            .map(|at| {
                (0.2 + if at % (states + 1) == 0 { 0.8 * states as f64 } else { 0.0 })
                    / states as f64
            })
            .collect();
        let data = Data::new()
            .with("moves", moves)
            .with("y", normals(100_000, 2))
            .with("lengths", [100_000]);
        let [mut single, mut double] = [Precision::F32, Precision::F64]
            .map(|precision| Svi::new(hmm, ()).precision(precision).build(&data).unwrap());
        assert_relative_eq!(
            single.loss().unwrap(),
            double.loss().unwrap(),
            epsilon = 1e-5,
            max_relative = 9e-6
        );
        let marginals = single.posterior().marginals("z").unwrap();
        for step in marginals.chunks(states) {
            assert_abs_diff_eq!(step.iter().sum::<f64>(), 1.0, epsilon = 1e-6);
        }
        assert_relative_eq!(
            marginals[..],
            double.posterior().marginals("z").unwrap()[..],
            epsilon = 1e-4,
            max_relative = 9e-5
        );
    }
}

#[test]
fn tracing_and_planning_do_not_grow_with_the_length() {
    let schedules = [1000, 100_000].map(|steps| {
        let data = Data::new()
            .with("moves", [0.125; 64])
            .with("y", vec![0.0; steps])
            .with("lengths", [steps]);
        Svi::new(hmm, ()).build(&data).unwrap().fused_loops().split_whitespace().count()
    });
    assert!(schedules[1] < schedules[0] * 5 / 4, "{schedules:?}");
}

#[test]
fn scans_that_cannot_be_right_are_refused() {
    type Model = fn(&Trace, Plate);
    let models: [(Model, ErrorKind); 7] = [
        (
            |_, time| {
                let add = |sum: Value| sum + time.sample("z", Bernoulli::new(0.5));
                time.factor("f", time.scan(Value::from(0.0), add));
            },
            ErrorKind::DependenceLeavesPlate,
        ),
        (
            |m, time| {
                let z = time.scan(Value::from(false), |_| time.sample("z", Bernoulli::new(0.5)));
                m.factor("f", time.last(z));
            },
            ErrorKind::DependenceLeavesPlate,
        ),
        (
            |_, time| time.factor("f", time.scan(Value::from(1.0), |x| x.sum(time))),
            ErrorKind::InvalidValue,
        ),
        (
            |_, time| {
                time.factor(
                    "f",
                    time.scan(Value::from(1.0), |x| {
                        time.reversed().scan(Value::from(0.0), |y| x + y)
                    }),
                )
            },
            ErrorKind::InvalidValue,
        ),
        (
            |m, time| _ = time.scan(Value::from(1.0), |x| x + m.dim("units", 2).positions()),
            ErrorKind::DimensionMismatch,
        ),
        (|_, time| time.lengths(4.0.into()).factor("f", 1.0), ErrorKind::InvalidParameter),
        (
            |m, time| {
                let shared = time.sample("shared", Bernoulli::new(0.5));
                let cells = m.plate("rows", 2).plate("time", 3);
                cells
                    .scan(Value::from(false), |z| cells.sample("z", Bernoulli::logits(z + shared)));
            },
            ErrorKind::IntractablePlates,
        ),
    ];
    for (model, kind) in models {
        let error = Svi::new(|m| model(m, m.plate("time", 3)), ()).build(&Data::new()).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_eq!(error.location().unwrap().file(), file!(), "{error}");
    }
}

/// The Cormack-Jolly-Seber model of capture and recapture.
fn survival(m: &Trace) {
    let birds = m.plate("birds", ..);
    let years = birds.plate("years", 7);
    let [phi, p] = ["phi", "p"].map(|name| m.sample(name, Uniform::new(0.0, 1.0)));
    let caught = m.flags("caught", (birds, years));
    let is_marked = Value::from(years).gt(caught.argmax(years));
    let alive = years.scan(Value::from(true), |alive| {
        years.sample("alive", Bernoulli::new(is_marked.select(phi * alive, 1.0)))
    });
    years.mask(is_marked & caught.any(years)).observe("caught", Bernoulli::new(p * alive), caught);
}

#[test]
#[ignore = "reads ../shared/data/dipper.csv"]
fn the_dipper_data_give_the_published_estimates() {
    let text =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data/dipper.csv"))
            .unwrap();
    let caught: Vec<f64> = text
        .lines()
        .flat_map(|line| line.split(',').skip(1))
        .map(|cell| cell.parse().unwrap())
        .collect();
    let mut fit = Svi::new(survival, AutoDelta::new())
        .optimizer(Adam::new(0.1))
        .build(&Data::new().with("caught", caught))
        .unwrap();
    let loss = fit.run(1000).unwrap();
    assert_abs_diff_eq!(
        [fit.value("phi").unwrap()[0], fit.value("p").unwrap()[0]][..],
        [0.5602, 0.9026][..],
        epsilon = 1e-4
    );
    assert_abs_diff_eq!(loss, 333.419, epsilon = 1e-3);
}

#[test]
fn a_shortcut_that_underflows_is_caught_and_the_step_is_redone_exactly() {
    // Eight states in a row. The data jump to the last, which cannot be reached in time.
    let moves: Vec<f64> =
        (0..64).map(|at| if at == 63 { 1.0 } else { f64::from(at % 9 < 2) / 2.0 }).collect();
    let data = |y: [f64; 4]| {
        Data::new().with("moves", &moves).with("y", y.repeat(3)).with("lengths", [4, 4, 4])
    };
    let mut fit = Svi::new(hmm, ()).build(&data([0.0; 4])).unwrap();
    let mut reference = Svi::new(hmm, ()).device(Device::Reference).build(&data([0.0; 4])).unwrap();
    let speculative = fit.fused_loops();
    let peak = fit.memory().peak_bytes;
    assert_relative_eq!(
        loss_and_gradients(&mut fit)[..],
        loss_and_gradients(&mut reference)[..],
        epsilon = 1e-5,
        max_relative = 9e-6
    );
    assert_eq!(fit.fused_loops(), speculative);

    fit.set_data(&data([0.0, 400.0, 0.0, 0.0])).unwrap();
    // Only the path 1, 2 explains the second point; the last two steps add what they would alone.
    let tail = |state: f64| {
        0.5 * (-0.125 * state * state).exp()
            * 0.5
            * ((-0.125 * state * state).exp() + (-0.125 * (state + 1.0) * (state + 1.0)).exp())
    };
    let expected = 2.0 * std::f64::consts::TAU.ln() + 4f64.ln() + 0.125 + 0.5 * 399.0f64.powi(2)
        - (tail(2.0) + tail(3.0)).ln();
    assert_relative_eq!(fit.step().unwrap(), 3.0 * expected, epsilon = 1e-6, max_relative = 9e-7);
    assert!(fit.fused_loops() != speculative);
    assert!(fit.memory().reserved_bytes <= peak);
}
