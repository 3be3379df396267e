//! A long Markov chain is cut into blocks. A fit that was built on a short one is not.

use approx::assert_relative_eq;
use expect_test::expect;
use sumout::prelude::*;

use crate::common::{device_for, loss_and_gradients, normals};

fn hmm(m: &Trace) {
    let states = m.dim("states", 3);
    let next = states.alias("next");
    let sequences = m.plate("sequences", 2);
    let time = sequences.plate("time", ..).lengths(m.input("lengths", sequences));
    let stay = m.param("stay", (), 2.0);
    let locs = m.param("locs", states, states.positions() - 1.0);
    let logits = stay * states.positions().eq(next.positions());
    let z = time.scan(next.index(1), |z| time.sample("z", Categorical::logits(logits.at(z), next)));
    time.observe("y", Normal::new(locs.at(z), 0.7), m.input("y", (sequences, time)));
}

fn data(steps: usize) -> Data<'static> {
    Data::new().with("y", normals(2 * steps, 0)).with("lengths", [steps, 2 * steps / 3])
}

fn fit_built_on(steps: usize, precision: Precision) -> Fit {
    let svi = Svi::new(hmm, ()).precision(precision).device(device_for(precision));
    svi.build(&data(steps)).unwrap()
}

fn loops(fit: &Fit) -> String {
    let schedule = fit.fused_loops();
    let loops = schedule.lines().filter(|line| line.starts_with("loop"));
    loops.map(|line| format!("{line}\n")).collect()
}

#[test]
fn its_loops_run_within_blocks_and_across_them() {
    expect![[r#"
        loop (time in a block) by 1, backwards
        loop (blocks of time) by 1, backwards
        loop (blocks of time) by 1
        loop (time in a block) by 1, backwards
        loop (time in a block) by 1
    "#]]
    .assert_eq(&loops(&fit_built_on(2000, Precision::F32)));
    expect![[r#"
        loop time by 1, backwards
        loop time by 1
    "#]]
    .assert_eq(&loops(&fit_built_on(50, Precision::F32)));
}

#[test]
fn blocks_give_the_same_loss_and_gradients_at_any_length() {
    let mut plain = fit_built_on(50, Precision::F64);
    for (precision, tolerance) in [(Precision::F64, 1e-10), (Precision::F32, 1e-4)] {
        let mut in_blocks = fit_built_on(2000, precision);
        for steps in [2000, 1, 23, 24, 9001] {
            plain.set_data(&data(steps)).unwrap();
            in_blocks.set_data(&data(steps)).unwrap();
            assert_relative_eq!(
                loss_and_gradients(&mut in_blocks)[..],
                loss_and_gradients(&mut plain)[..],
                epsilon = tolerance,
                max_relative = tolerance
            );
            assert!(loops(&in_blocks).contains("block") && !loops(&plain).contains("block"));
        }
    }
}

#[test]
fn blocks_hold_for_as_long_as_weights_do_and_stay_exact_beyond() {
    let mut outcomes = Vec::new();
    for stay in [10.0, 30.0, 40.0, 50.0, 200.0] {
        let mut fits = [(2000, Precision::F32), (50, Precision::F32), (50, Precision::F64)]
            .map(|(steps, precision)| fit_built_on(steps, precision));
        let [in_blocks, plain, wide] = fits.each_mut().map(|fit| {
            fit.set_data(&data(2000)).unwrap();
            fit.set("stay", stay).unwrap();
            fit.set("locs", [-3.0, 0.0, 3.0]).unwrap();
            let schedule = fit.fused_loops();
            (loss_and_gradients(fit), fit.fused_loops() == schedule)
        });
        assert_relative_eq!(in_blocks.0[..], wide.0[..], epsilon = 1e-2, max_relative = 1e-4);
        assert_eq!(in_blocks.1, plain.1, "{stay}");
        outcomes.push(in_blocks.1);
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn threads_and_a_budget_change_nothing() {
    let svi = Svi::new(hmm, ());
    let [mut one, mut two] =
        [1, 2].map(|count| svi.clone().threads(count).build(&data(30_000)).unwrap());
    let expected = loss_and_gradients(&mut one);
    assert_eq!(loss_and_gradients(&mut two), expected);
    let budget = two.memory().peak_bytes / 3;
    let mut lean = svi.memory_budget(budget).build(&data(30_000)).unwrap();
    assert!(lean.memory().peak_bytes <= budget);
    assert!(lean.fused_loops().contains("block"), "{}", lean.fused_loops());
    assert_relative_eq!(loss_and_gradients(&mut lean)[..], expected[..], max_relative = 1e-4);
}

#[test]
fn a_few_draws_keep_the_blocks_and_many_need_none() {
    let model = |m: &Trace| {
        let states = m.plate("states", 2);
        let next = states.alias("next");
        let time = m.plate("time", ..);
        let moves = states.sample("moves", Dirichlet::new(2.0, next));
        let locs = states.sample("locs", Normal::new(0.0, 1.0));
        let step = |z| time.sample("z", Categorical::new(moves.at(z), next));
        let z = time.reversed().scan(next.index(0), step);
        time.observe("y", Normal::new(locs.at(z), 1.0), m.input("y", time));
    };
    let [short, long] = [50, 1500].map(|steps| Data::new().with("y", normals(steps, 0)));
    let svi = Svi::new(model, AutoNormal::new().start(Start::Median)).precision(Precision::F64);
    let cases = [
        (svi.clone().particles(3), true),
        (svi.clone().importance_weighted(2), true),
        (svi.particles(16), false),
    ];
    for (svi, has_blocks) in cases {
        let [mut plain, mut fit] = [&short, &long].map(|data| svi.build(data).unwrap());
        plain.set_data(&long).unwrap();
        assert_relative_eq!(
            loss_and_gradients(&mut fit)[..],
            loss_and_gradients(&mut plain)[..],
            epsilon = 1e-9,
            max_relative = 1e-10
        );
        assert_eq!(loops(&fit).contains("block"), has_blocks);
    }
}

#[test]
fn its_draws_and_forecasts_are_those_of_a_chain_without_blocks() {
    let answers = [100, 1500].map(|steps| {
        let mut fit = fit_built_on(steps, Precision::F64);
        fit.set_data(&data(1500)).unwrap();
        let states = fit.posterior().with_draws(2).draws("z").unwrap().to_vec();
        let mut ahead = fit.posterior().with_draws(2).forecast("time", 3, &Data::new()).unwrap();
        (states, ahead.predictive("y").unwrap().to_vec())
    });
    assert!(answers[0] == answers[1]);
}
