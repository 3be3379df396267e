//! Optimisers' rules of a user's own, against ours and against plain loops in f64.

use approx::assert_relative_eq;
use sumout::prelude::*;
use sumout::{BufferRole, CustomOptimizer, ErrorKind, Optimizer, Result, UpdateRule, UpdateStep};
use sumout_testing::allocator::{self, Counting};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A rule from its name, its count of states and a function.
struct Rule(&'static str, usize, fn(&UpdateStep, &mut [Value]) -> Value);

impl UpdateRule for Rule {
    fn name(&self) -> &str {
        self.0
    }

    fn state_count(&self) -> usize {
        self.1
    }

    fn update(&self, step: &UpdateStep, state: &mut [Value]) -> Value {
        self.2(step, state)
    }
}

fn adam_direction(step: &UpdateStep, state: &mut [Value]) -> Value {
    state[0] = 0.9 * state[0] + 0.1 * step.gradient;
    state[1] = 0.999 * state[1] + 0.001 * step.gradient.square();
    let mean = state[0] / (1.0 - Value::from(0.9).powf(step.count));
    let square = state[1] / (1.0 - Value::from(0.999).powf(step.count));
    mean / (square.sqrt() + 1e-8)
}

const ADAM: Rule =
    Rule("Adam", 2, |step, state| step.parameter - step.rate * adam_direction(step, state));

const RMS_PROP: Rule = Rule("RMSprop", 1, |step, state| {
    state[0] = 0.9 * state[0] + 0.1 * step.gradient.square();
    step.parameter - step.rate * step.gradient / (state[0].sqrt() + 1e-8)
});

/// Adam, with each step as long as a share of the parameter.
const LAMB: Rule = Rule("LAMB", 2, |step, state| {
    let direction = adam_direction(step, state);
    let norm = |x: Value| x.square().sum(&step.dims[..]).sqrt();
    step.parameter - step.rate * direction * norm(step.parameter) / (norm(direction) + 1e-8)
});

/// One vector under [`LAMB`].
struct Lamb {
    x: Vec<f64>,
    moments: Vec<[f64; 2]>,
    count: i32,
}

impl Lamb {
    fn new(x: &[f64]) -> Self {
        Self { x: x.to_vec(), moments: vec![[0.0; 2]; x.len()], count: 0 }
    }

    fn step(&mut self, gradient: &[f64], rate: f64) {
        self.count += 1;
        let mut direction = Vec::new();
        for ([mean, square], slope) in self.moments.iter_mut().zip(gradient) {
            *mean = 0.9 * *mean + 0.1 * slope;
            *square = 0.999 * *square + 0.001 * slope * slope;
            let root = (*square / (1.0 - 0.999f64.powi(self.count))).sqrt();
            direction.push(*mean / (1.0 - 0.9f64.powi(self.count)) / (root + 1e-8));
        }
        let norm = |x: &[f64]| x.iter().map(|x| x * x).sum::<f64>().sqrt();
        let length = rate * norm(&self.x) / (norm(&direction) + 1e-8);
        self.x.iter_mut().zip(direction).for_each(|(x, direction)| *x -= length * direction);
    }
}

fn waves(count: usize, pace: f64) -> Vec<f64> {
    (0..count).map(|at| (pace * at as f64 + 1.0).sin()).collect()
}

#[track_caller]
fn assert_same(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert_relative_eq!(found, expected, epsilon = 1e-9, max_relative = 1e-9);
    }
}

/// The gradient is x less the target.
fn bowl(m: &Trace) {
    let rows = m.plate("rows", ..);
    let x = m.param("x", rows, m.input("start", rows));
    rows.factor("bowl", -0.5 * (x - m.input("target", rows)).square());
}

fn bowl_fit(optimizer: impl Into<Optimizer>, count: usize) -> Result<Fit> {
    let data = Data::new().with("start", waves(count, 1.0)).with("target", waves(count, 0.3));
    Svi::new(bowl, ()).optimizer(optimizer).precision(Precision::F64).build(&data)
}

/// Global and local latents, on minibatches.
fn levels(m: &Trace) {
    let rows = m.plate("rows", ..);
    let sides = m.dim("sides", 2);
    let batch = rows.subsample("batch", 7);
    let mean = m.sample("mean", Normal::new(m.param("prior.loc", (), 0.3), 3.0));
    let spread = m.sample("spread", LogNormal::new(0.0, 1.0));
    let level = batch.sample("level", Normal::new(mean, spread).over(sides));
    batch.observe("y", Normal::new(level.sum(sides), 1.0), m.input("y", rows).at(batch));
}

fn levels_data() -> Data<'static> {
    Data::new().with("y", waves(30, 0.7))
}

#[test]
fn a_users_adam_takes_the_steps_of_ours_under_every_setting() -> Result<()> {
    let warm_up = |step: u64| (step as f64 / 10.0).min(1.0);
    let run = |main: Optimizer, other: Optimizer| -> Result<Vec<f64>> {
        let svi = Svi::new(levels, AutoNormal::new()).precision(Precision::F64).particles(3);
        let svi = svi.optimizer(main).optimizer_for("spread", other).freeze("prior");
        let mut fit = svi.clip_norm(20.0).build(&levels_data())?;
        fit.run(30)?;
        fit.set_learning_rate(0.02)?;
        fit.run(30)?;
        assert_eq!(fit.value("prior.loc")?[0], 0.3);
        fit.position()
    };
    let ours = run(
        Adam::new(0.1).schedule(warm_up).weight_decay(0.2).into(),
        Adam::new(0.3).decay_to(0.01, 50).into(),
    )?;
    let own = run(
        CustomOptimizer::new(ADAM, 0.1).schedule(warm_up).weight_decay(0.2).into(),
        CustomOptimizer::new(ADAM, 0.3).decay_to(0.01, 50).into(),
    )?;
    assert_same(&own, &ours);
    Ok(())
}

#[test]
fn rms_prop_follows_a_plain_loop() -> Result<()> {
    let mut fit = bowl_fit(CustomOptimizer::new(RMS_PROP, 0.01), 37)?;
    fit.run(20)?;
    let mut x = waves(37, 1.0);
    for (x, target) in x.iter_mut().zip(waves(37, 0.3)) {
        let mut square = 0.0;
        for _ in 0..20 {
            let slope = *x - target;
            square = 0.9 * square + 0.1 * slope * slope;
            *x -= 0.01 * slope / (f64::sqrt(square) + 1e-8);
        }
    }
    assert_same(&fit.value("x")?, &x);
    Ok(())
}

#[test]
fn a_rule_may_take_norms_of_a_parameter_of_any_size() -> Result<()> {
    for count in [1, 5, 100_003] {
        let mut fit = bowl_fit(CustomOptimizer::new(LAMB, 0.05), count)?;
        fit.run(5)?;
        let mut plain = Lamb::new(&waves(count, 1.0));
        for _ in 0..5 {
            let gradient: Vec<f64> =
                plain.x.iter().zip(waves(count, 0.3)).map(|(x, target)| x - target).collect();
            plain.step(&gradient, 0.05);
        }
        assert_same(&fit.value("x")?, &plain.x);
    }
    Ok(())
}

#[test]
fn each_row_of_a_local_parameter_has_its_own_norm_and_count() -> Result<()> {
    for (count, width, batch_size) in [(6, 3, 4), (3000, 40, 2500), (5, 5000, 3)] {
        let model = |m: &Trace| {
            let rows = m.plate("rows", count);
            let columns = m.dim("columns", width);
            let batch = rows.subsample("batch", ..);
            let x = m.param("x", (rows, columns), m.input("start", (rows, columns))).at(batch);
            batch.factor("bowl", -0.5 * (x - 2.0).square().sum(columns));
        };
        // Some rows come twice in a batch, and some never.
        let batch = |step: usize| -> Vec<usize> {
            (0..batch_size).map(|at| (at * at + step) % (count - 1)).collect()
        };
        let start = waves(count * width, 1.0);
        let data = Data::new().with("start", &start).with("batch", batch(0));
        let svi = Svi::new(model, ()).optimizer(CustomOptimizer::new(LAMB, 0.05));
        let mut fit = svi.precision(Precision::F64).build(&data)?;
        let mut plain: Vec<Lamb> = start.chunks(width).map(Lamb::new).collect();
        for step in 0..4 {
            fit.set_data(&Data::new().with("batch", batch(step)))?;
            fit.step()?;
            let mut weights = vec![0.0; count];
            batch(step)
                .into_iter()
                .for_each(|row| weights[row] += count as f64 / batch_size as f64);
            for (row, weight) in plain.iter_mut().zip(weights).filter(|&(_, weight)| weight > 0.0) {
                let gradient: Vec<f64> = row.x.iter().map(|x| weight * (x - 2.0)).collect();
                row.step(&gradient, 0.05);
            }
        }
        let expected: Vec<f64> = plain.into_iter().flat_map(|row| row.x).collect();
        assert_same(&fit.value("x")?, &expected);
    }
    Ok(())
}

#[test]
fn states_may_swap_repeat_or_stay() -> Result<()> {
    let shuffle = Rule("shuffle", 6, |step, state| {
        let [a, b, c, d, _, f] = state[..] else { unreachable!() };
        let is_first = step.count.eq(1.0);
        let next = [b, a, step.gradient, step.gradient, state[4], 0.25.into()];
        state.copy_from_slice(&next);
        step.parameter - step.rate * (is_first + a - 2.0 * b + c + 3.0 * d + f)
    });
    let remember = Rule("remember", 2, |step, state| {
        let older = state[1];
        state[1] = state[0];
        state[0] = step.parameter;
        older
    });
    for count in [3, 5000] {
        let start = waves(count, 1.0);
        let mut fit = bowl_fit(CustomOptimizer::new(Rule(shuffle.0, 6, shuffle.2), 0.1), count)?;
        fit.run(3)?;
        let after_three = |(&x, target): (&f64, f64)| {
            let second = x - 0.1;
            let third = second - 0.1 * (4.0 * (x - target) + 0.25);
            third - 0.1 * (4.0 * (second - target) + 0.25)
        };
        let expected: Vec<f64> = start.iter().zip(waves(count, 0.3)).map(after_three).collect();
        assert_same(&fit.value("x")?, &expected);

        // The parameter and its two states go round in a ring.
        let mut fit = bowl_fit(CustomOptimizer::new(Rule(remember.0, 2, remember.2), 0.1), count)?;
        fit.run(2)?;
        assert_same(&fit.value("x")?, &vec![0.0; count]);
        fit.step()?;
        assert_same(&fit.value("x")?, &start);
    }
    Ok(())
}

#[test]
fn a_step_allocates_nothing_and_the_report_has_the_state() -> Result<()> {
    let svi = Svi::new(levels, AutoNormal::new()).optimizer(CustomOptimizer::new(LAMB, 0.01));
    let mut fit = svi.threads(1).build(&levels_data())?;
    fit.run(10)?;
    let before = allocator::this_thread().allocations;
    fit.run(200)?;
    assert_eq!(allocator::this_thread().allocations, before);

    let large_states = |optimizer: CustomOptimizer| -> Result<usize> {
        let report = bowl_fit(optimizer, 10_000)?.memory();
        let states = report.buffers.iter().filter(|own| own.role == BufferRole::Optimiser);
        Ok(states.filter(|own| own.site == "x" && own.bytes >= 8 * 10_000).count())
    };
    assert_eq!(large_states(CustomOptimizer::new(RMS_PROP, 0.01))?, 1);
    assert_eq!(large_states(CustomOptimizer::new(ADAM, 0.01))?, 2);
    Ok(())
}

#[test]
fn a_gradient_that_is_not_finite_changes_neither_state_nor_count() -> Result<()> {
    // At 0 the root is finite, and its slope is not.
    let model = |m: &Trace| m.factor("root", (m.param("x", (), 1.0) - m.input("edge", ())).sqrt());
    let edge = |at: f64| Data::new().with("edge", at);
    let svi = Svi::new(model, ()).optimizer(CustomOptimizer::new(ADAM, 0.1));
    let svi = svi.precision(Precision::F64);
    let mut smooth = svi.build(&edge(0.0))?;
    smooth.run(6)?;

    let mut fit = svi.build(&edge(0.0))?;
    fit.run(3)?;
    let reached = fit.value("x")?[0];
    fit.set_data(&edge(reached))?;
    assert_eq!(fit.step().unwrap_err().kind(), ErrorKind::NotFinite);
    fit.set_data(&edge(0.0))?;
    fit.run(3)?;
    assert_eq!(fit.position()?, smooth.position()?);
    Ok(())
}

#[test]
fn a_checkpoint_resumes_to_the_bit_and_only_under_its_own_rule() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fit.safetensors");
    let svi = |optimizer: Optimizer| Svi::new(levels, AutoNormal::new()).optimizer(optimizer);
    let own = svi(CustomOptimizer::new(ADAM, 0.05).into());
    let mut fit = own.build(&levels_data())?;
    fit.run(13)?;
    fit.save(&file)?;
    let mut resumed = own.resume(&file, &levels_data())?;
    assert_eq!(resumed.run(20)?, fit.run(20)?);
    assert_eq!(resumed.position()?, fit.position()?);

    let other = svi(CustomOptimizer::new(LAMB, 0.05).into());
    let refusal = other.resume(&file, &levels_data()).unwrap_err().to_string();
    assert!(refusal.contains("is `Adam`, not `LAMB`"), "{refusal}");
    assert!(svi(Adam::new(0.05).into()).resume(&file, &levels_data()).is_err());
    other.build(&levels_data())?.load_parameters(&file)
}

#[test]
fn fit_converges_by_a_users_rule() -> Result<()> {
    let model = |m: &Trace| {
        m.observe("y", Normal::new(m.sample("mean", Normal::new(0.0, 1.0)), 1.0), 3.0);
    };
    let svi = Svi::new(model, AutoNormal::new()).optimizer(CustomOptimizer::new(RMS_PROP, 0.05));
    let mut fit = svi.fit(&Data::new())?;
    assert!(fit.warnings().is_empty());
    // `fit` ends within 0.15 standard deviations.
    assert!((fit.value("mean")?[0] - 1.5).abs() < 0.15 * 0.5f64.sqrt());
    Ok(())
}

#[test]
fn a_rule_that_cannot_join_the_step_is_refused() {
    let refusal = |rule: Rule| bowl_fit(CustomOptimizer::new(rule, 0.1), 5).unwrap_err();
    let scanning = refusal(Rule("running", 0, |step, _| step.gradient.cumsum(step.dims[0])));
    assert_eq!(scanning.site(), Some("x"));
    assert!(scanning.to_string().contains("rule `running`: it declares"), "{scanning}");
    let aliasing = Rule("outer", 0, |step, _| step.gradient.broadcast(step.dims[0].alias("too")));
    assert_eq!(refusal(aliasing).kind(), ErrorKind::InvalidSetting);
    let peeking = Rule("peeking", 0, |step, _| step.parameter.at_dim(step.dims[0], 0.0));
    assert_eq!(refusal(peeking).kind(), ErrorKind::InvalidSetting);
    let mistaken = Rule("mistaken", 0, |step, _| step.gradient.select(1.0, 0.0));
    assert_eq!(refusal(mistaken).kind(), ErrorKind::InvalidValue);
    let greedy = Rule("greedy", usize::MAX, |step, _| step.parameter);
    assert!(refusal(greedy).to_string().contains("at most 64"));
}
