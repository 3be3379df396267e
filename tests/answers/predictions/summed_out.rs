//! Discrete sites: their evidence, their precision and their cost.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{Density, ErrorKind, WarningKind};
use sumout_testing::allocator::this_thread;

use super::*;

#[test]
fn p11_impossible_data_have_no_draws() {
    let absorbing = |m: &Trace| {
        let time = m.plate("time", ..);
        let z = time
            .scan(false.into(), |z: Value| time.sample("z", Bernoulli::new(z.select(1.0, 0.5))));
        time.observe("y", Bernoulli::new(z), m.input("y", time));
    };
    let bounded = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let z = rows.sample("z", Bernoulli::new(0.5));
        rows.observe("y", Uniform::new(0.1 * z, 0.5), m.input("y", rows));
    };
    for model in [&absorbing as &dyn Fn(&Trace), &bounded] {
        let mut fit = fit(model, (), &Data::new().with("y", [0, 1, 0]));
        let expected = fit.posterior().marginals("z").unwrap_err();
        assert_eq!(expected.kind(), ErrorKind::NotFinite);
        assert_eq!(fit.posterior().draws("z").unwrap_err(), expected);
        assert_eq!(fit.posterior().predictive("y").unwrap_err(), expected);
    }
}

/// The most likely assignment at kept draws whose chains put the `locs` in these orders.
fn assignment(
    model: impl Fn(&Trace) + Copy,
    orders: &[[f64; 3]],
) -> (Vec<usize>, Vec<WarningKind>) {
    let data = Data::new().with("x", [-8, 0, 8, -8]);
    let jittered = |locs: &[f64; 3]| -> Vec<f64> {
        crate::common::normals(60, 5)
            .iter()
            .zip(locs.iter().cycle())
            .map(|(noise, loc)| loc + 0.3 * noise)
            .collect()
    };
    let chains: Vec<Vec<f64>> = orders.iter().map(jittered).collect();
    let draws = Density::new(model).build(&data).unwrap().draws(&chains).unwrap();
    let mut posterior = draws.posterior(model, &data).unwrap();
    let found = posterior.most_likely("z").unwrap().into_vec();
    let own = warnings(&posterior).into_iter().skip(draws.warnings().len());
    (found, own.map(|warning| warning.0).collect())
}

#[test]
fn p12_chains_that_number_clusters_differently_still_give_three() {
    let clusters = |is_chain: bool| {
        move |m: &Trace| {
            let kinds = m.plate("kinds", 3);
            let rows = m.plate("rows", ..);
            let locs = kinds.sample("locs", Normal::new(0.0, 10.0));
            let choose = |last: Value| {
                let logits = if is_chain { 0.1 * last.eq(kinds.positions()) } else { 0.0.into() };
                rows.sample("z", Categorical::logits(logits, kinds))
            };
            let z = if is_chain { rows.scan(kinds.index(0), choose) } else { choose(0.0.into()) };
            rows.observe("x", Normal::new(locs.at(z), 1.0), m.input("x", rows));
        }
    };
    for model in [clusters(false), clusters(true)] {
        let (found, doubts) = assignment(
            model,
            &[[-8.0, 0.0, 8.0], [8.0, 0.0, -8.0], [0.0, 8.0, -8.0], [-8.0, 8.0, 0.0]],
        );
        assert!(
            found[0] == found[3] && found[0] + found[1] + found[2] == 3 && found[0] != found[1],
            "{found:?}"
        );
        assert_eq!(doubts, [WarningKind::Ambiguous]);
        assert_eq!(assignment(model, &[[8.0, 0.0, -8.0]; 2]), (vec![2, 1, 0, 2], vec![]));
    }
}

/// Rows whose log likelihood under a mean of 0.001 is `gain` more than under a mean of 0.
fn barely_shifted(rows: usize, gain: f64) -> Vec<f32> {
    let mean = gain / (0.001 * rows as f64) + 0.0005;
    (0..rows)
        .map(|row| {
            (mean + if row % 2 == 0 { 9.0 } else { -9.0 } * (0.5 + (row / 2) as f64 / rows as f64))
                as f32
        })
        .collect()
}

#[test]
fn f4_a_switch_above_millions_of_rows_keeps_its_odds() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let switch = m.sample("switch", Bernoulli::new(0.5));
        rows.observe("y", Normal::new(0.001 * switch, 1.0), m.input("y", rows));
    };
    // The log likelihood is -2.5e7, which f32 holds to within 1.
    let mut fit = fit(model, (), &Data::new().with("y", barely_shifted(1_000_000, 0.5)));
    assert_abs_diff_eq!(
        fit.posterior().marginals("switch").unwrap()[1],
        sigmoid(0.5),
        epsilon = 0.005
    );
}

#[test]
fn f4_so_does_the_class_of_a_large_group() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", 2);
        let kinds = m.dim("kinds", 3);
        let rows = m.plate("rows", ..);
        let class = groups.sample("class", Categorical::new(1.0, kinds));
        let mean =
            m.constant(kinds, [30.0, 0.0, 0.001]).at(class).at(m.indices("group", rows, groups));
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    };
    let data = Data::new().with("y", barely_shifted(500_000, -0.5)).with("group", vec![1; 500_000]);
    let marginals = fit(model, (), &data).posterior().marginals("class").unwrap();
    assert_abs_diff_eq!(marginals[5], sigmoid(-0.5), epsilon = 0.005);
}

#[test]
fn r2_a_result_beyond_the_budget_is_refused() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let kinds = m.dim("kinds", 2000);
        let z = rows.sample("z", Categorical::new(1.0, kinds));
        rows.observe("y", Normal::new(z, 1.0), m.input("y", rows));
        m.deterministic("table", m.input("y", rows) * kinds.positions());
    };
    let data = Data::new().with("y", vec![1.0; 100_000]);
    let mut fit = Svi::new(model, ()).memory_budget(50_000_000).build(&data).unwrap();
    assert_eq!(fit.posterior().marginals("z").unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(fit.posterior().mean("table").unwrap_err().kind(), ErrorKind::TooLarge);
}

fn allocations_in<T>(action: impl FnOnce() -> T) -> usize {
    let before = this_thread().allocations;
    action();
    this_thread().allocations - before
}

/// A Bayesian network in a row or as a tree, whose last node is seen.
fn network(nodes: usize, parent: fn(usize) -> usize) -> impl Fn(&Trace) {
    move |m: &Trace| {
        let mut all = vec![m.sample("0", Bernoulli::new(m.param("first", (), 0.3)))];
        for node in 1..nodes {
            all.push(
                m.sample(&node.to_string(), Bernoulli::new(all[parent(node)].select(0.9, 0.1))),
            );
        }
        m.observe("y", Bernoulli::new(all[nodes - 1].select(0.9, 0.1)), m.input("y", ()));
    }
}

#[test]
fn r7_the_marginals_of_all_nodes_take_one_pass_and_follow_the_fit() {
    for (parent, depth) in
        [((|node| node - 1) as fn(usize) -> usize, 15), (|node| (node - 1) / 2, 4)]
    {
        let mut fit = fit(network(15, parent), (), &Data::new().with("y", 1));
        let root = |prior: f64, sign: f64| {
            let agreement = 0.5 + sign * 0.5 * 0.8f64.powi(depth);
            prior * agreement / (prior * agreement + (1.0 - prior) * (1.0 - agreement))
        };
        let ask_for =
            |fit: &mut Fit, node: usize| fit.posterior().marginals(&node.to_string()).unwrap()[1];
        let first = allocations_in(|| ask_for(&mut fit, 7));
        let others = allocations_in(|| (0..15).map(|node| ask_for(&mut fit, node)).sum::<f64>());
        assert!(others < first / 10, "{others} allocations for all, and {first} for the first");
        assert_abs_diff_eq!(ask_for(&mut fit, 0), root(0.3, 1.0), epsilon = 1e-5);
        fit.set("first", 0.6).unwrap();
        assert_abs_diff_eq!(ask_for(&mut fit, 0), root(0.6, 1.0), epsilon = 1e-5);
        fit.set_data(&Data::new().with("y", 0)).unwrap();
        assert_abs_diff_eq!(ask_for(&mut fit, 0), root(0.6, -1.0), epsilon = 1e-5);
    }
}

/// Each toss of a bent coin is heads with probability 0.9.
fn coins(m: &Trace) {
    let coins = m.plate("coins", ..);
    let tosses = m.plate("tosses", ..);
    let chance = coins.sample("is bent", Bernoulli::new(0.5)).select(0.9, 0.5);
    let chance = chance.at(m.indices("coin", tosses, coins));
    tosses.observe("heads", Bernoulli::new(chance), m.input("heads", tosses));
}

fn bent(heads: i32, tails: i32) -> f64 {
    sigmoid(f64::from(heads) * 1.8f64.ln() + f64::from(tails) * 0.2f64.ln())
}

fn tosses(coins: &[&str], heads: &[u8]) -> Data<'static> {
    Data::new().with("coin", Column::of_labels(coins)).with("heads", heads.to_vec())
}

#[test]
fn a_class_is_drawn_given_the_fitted_rows_and_the_new_ones() {
    let mut fit = fit(coins, (), &tosses(&["a", "a", "b"], &[1, 1, 0]));
    let new = tosses(&["c", "a"], &[1, 1]);
    let mut prediction = fit.posterior().predict("tosses", &new).unwrap();
    let marginals = prediction.marginals("is bent").unwrap();
    for (coin, expected) in [("a", bent(3, 0)), ("b", bent(0, 1)), ("c", bent(1, 0))] {
        assert_abs_diff_eq!(marginals.select("coins", coin).unwrap()[1], expected, epsilon = 1e-5);
    }
    // A held-out toss is scored without itself.
    let scores = prediction.with_draws(DRAWS).log_predictive_density("heads").unwrap();
    assert_abs_diff_eq!(
        scores[..],
        [0.7f64.ln(), (0.5 + 0.4 * bent(2, 0)).ln()][..],
        epsilon = 0.02
    );

    let marginals = fit.posterior_on(&new).unwrap().marginals("is bent").unwrap();
    assert_abs_diff_eq!(marginals.select("coins", "a").unwrap()[1], bent(3, 0), epsilon = 1e-5);
    assert_abs_diff_eq!(marginals.select("coins", "c").unwrap()[1], bent(1, 0), epsilon = 1e-5);
}

#[test]
fn a_switch_remembers_the_fitted_rows_and_counts_them_once() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let switch = m.sample("switch", Bernoulli::new(0.5));
        let is_outlier = rows.sample("is outlier", Bernoulli::new(0.5));
        let chance = is_outlier.select(0.5, switch.select(0.9, 0.1));
        rows.observe("y", Bernoulli::new(chance), m.input("y", rows));
    };
    let data = Data::new().with("y", [1, 1]);
    let mut fit = fit(model, (), &data);
    let on = |ones: f64| sigmoid(ones * (0.7f64 / 0.3).ln());
    let marginal = |data: &Data| fit.posterior_on(data).unwrap().marginals("switch").unwrap()[1];
    assert_abs_diff_eq!(marginal(&data), on(2.0), epsilon = 1e-5);
    assert_abs_diff_eq!(marginal(&Data::new().with("y", [1])), on(3.0), epsilon = 1e-5);
    let unseen = Data::new().size("rows", 1);
    let expected = [0.3 + 0.4 * on(2.0)];
    assert_shares(
        &fit.posterior_on(&unseen).unwrap().with_draws(DRAWS).predictive("y").unwrap(),
        &expected,
    );
    assert_shares(
        &ask(&mut fit).predict("rows", &unseen).unwrap().predictive("y").unwrap(),
        &expected,
    );

    let kept = fit.posterior().keep(&Keep::in_memory().sites(["switch"])).unwrap();
    let mut forgetful = kept.posterior(model, &unseen).unwrap();
    forgetful.predictive("y").unwrap();
    assert_eq!(warnings(&forgetful), [(WarningKind::Ignored, "switch")]);
}
