//! Guides against conjugate posteriors, and each estimator's mean against the exact gradient.

mod common;

use approx::assert_abs_diff_eq;
use common::loss_and_gradients;
use sumout::prelude::*;
use sumout::{Guide, Start};

const DRAWS: usize = 4000;

/// A mean over many draws, and its standard error.
#[derive(Debug)]
struct Estimate {
    mean: f64,
    error: f64,
}

/// Estimates of the loss and of each gradient.
fn moments(svi: Svi<impl Fn(&Trace), impl Guide>, data: &Data) -> Vec<Estimate> {
    let mut fit = svi.precision(Precision::F64).optimizer(Sgd::new(0.0)).build(data).unwrap();
    let mut draws = Vec::new();
    for _ in 0..DRAWS {
        fit.step().unwrap();
        draws.push(loss_and_gradients(&mut fit));
    }
    let estimate = |at: usize| {
        let mean = draws.iter().map(|draw| draw[at]).sum::<f64>() / DRAWS as f64;
        let squares: f64 = draws.iter().map(|draw| (draw[at] - mean).powi(2)).sum();
        Estimate { mean, error: squares.sqrt() / DRAWS as f64 }
    };
    (0..draws[0].len()).map(estimate).collect()
}

#[track_caller]
fn assert_same_means(a: &[Estimate], b: &[Estimate]) {
    assert_eq!(a.len(), b.len());
    for (a, b) in a.iter().zip(b) {
        assert_abs_diff_eq!(a.mean, b.mean, epsilon = 4.0 * a.error.hypot(b.error) + 1e-9);
    }
}

/// A Markov chain of coins in each row, a cost that mixes nothing, and a class above them.
fn coins(m: &Trace, rows: usize, guide: Option<bool>) {
    let kinds = m.dim("kinds", 3);
    let time = m.plate("rows", rows).plate("time", 3);
    let class = Categorical::logits(
        guide.map_or(0.0.into(), |_| m.param("class", kinds, 0.3 * kinds.positions())),
        kinds,
    );
    let coin = |last: Value| {
        Bernoulli::logits(guide.map_or(0.0.into(), |_| m.param("lean", (), 0.4)) + last)
    };
    let class = if guide == Some(true) {
        m.sample("class", class.sampled())
    } else {
        m.sample("class", class)
    };
    let z = time.scan(Value::from(false), |last| {
        if guide == Some(true) {
            time.sample("z", coin(last).sampled())
        } else {
            time.sample("z", coin(last))
        }
    });
    if guide.is_none() {
        time.observe(
            "y",
            Normal::new(z + 0.2 * class + m.param("shift", (), 0.1), 1.0),
            Value::from(time),
        );
    }
}

#[test]
fn t4_sampling_discrete_sites_has_the_enumerated_mean_gradient() {
    let [sampled, enumerated] = [true, false].map(|is_sampled| {
        moments(
            Svi::new(|m| coins(m, 2, None), |g: &Trace| coins(g, 2, Some(is_sampled))),
            &Data::new(),
        )
    });
    assert_same_means(&sampled, &enumerated);
    assert!(sampled.iter().all(|moment| (1e-4..0.1).contains(&moment.error)), "{sampled:?}");
}

#[test]
fn a_scored_element_pays_only_for_its_own_row() {
    let errors = [1, 100].map(|size| {
        let model = |m: &Trace| {
            let rows = m.plate("rows", size);
            let n = rows.sample("n", Poisson::new(2.0));
            rows.factor("cost", n.square());
        };
        let guide = |g: &Trace| {
            let rows = g.plate("rows", size);
            let rate = g.param("rate", rows, 2.0);
            rows.sample("n", Poisson::new(rate));
        };
        let moments = moments(Svi::new(model, guide), &Data::new());
        assert_same_means(&moments[1..2], &[Estimate { mean: -5.0, error: 0.0 }]);
        moments[1].error
    });
    assert!(errors[1] < 1.3 * errors[0], "{errors:?}");
}

fn hierarchy(m: &Trace) {
    let time = m.plate("time", 3);
    let spread = m.sample("spread", LogNormal::new(0.1, 0.5));
    let level =
        time.scan(Value::from(0.0), |level| time.sample("level", Normal::new(0.8 * level, spread)));
    let ahead = time.sample("ahead", Normal::new(level, 1.0));
    time.observe("y", Normal::new(ahead, 2.0), 1.0);
}

#[test]
fn exact_kl_terms_and_particles_keep_the_mean_and_lower_the_noise() {
    let guide = || {
        AutoNormal::new()
            .start_scale(0.5)
            .start_at("spread", 1.0)
            .start_at("level", [0.1, 0.5, -0.2])
            .start_at("ahead", 0.3)
    };
    let plain = moments(Svi::new(hierarchy, guide()), &Data::new());
    let exact = moments(Svi::new(hierarchy, guide()).exact_kl(), &Data::new());
    let many = moments(Svi::new(hierarchy, guide()).particles(16), &Data::new());
    assert_same_means(&plain, &exact);
    assert_same_means(&plain, &many);
    assert!((0.2..0.3).contains(&(many[0].error / plain[0].error)), "{plain:?}\n{many:?}");
    assert!(exact[3].error < 0.8 * plain[3].error, "{plain:?}\n{exact:?}");

    // Here the guide draws `level` from `ahead`, so the prior of `ahead` is not known before it.
    let backwards = |g: &Trace| {
        let time = g.plate("time", 3);
        g.sample("spread", Delta::new(1.0));
        let ahead = time.sample("ahead", Normal::new(g.param("loc", (), 0.3), 1.0));
        time.sample("level", Normal::new(ahead, 0.3));
    };
    assert_same_means(
        &moments(Svi::new(hierarchy, backwards), &Data::new()),
        &moments(Svi::new(hierarchy, backwards).exact_kl(), &Data::new()),
    );
}

#[test]
fn joint_guides_recover_a_correlated_posterior() {
    // The posterior precision is I + 4 × all ones, so the covariance is I - 4 / 13 × all ones.
    let model = |m: &Trace| {
        let pair = m.plate("pair", 2);
        let a = m.sample("a", Normal::new(0.0, 1.0));
        let b = pair.sample("b", Normal::new(0.0, 1.0));
        m.observe("y", Normal::new(a + b.sum(pair), 0.5), 1.3);
    };
    let check = |mut fit: Fit| {
        fit.run(6000).unwrap();
        fit.set_learning_rate(0.0).unwrap();
        let [a, b] = ["a", "b"].map(|site| fit.posterior().with_draws(3000).draws(site).unwrap());
        let draws: Vec<Vec<f64>> = a
            .chunks(a.len() / 3000)
            .zip(b.chunks(b.len() / 3000))
            .map(|(a, b)| [&[fit.step().unwrap()], a, b].concat())
            .collect();
        let mean =
            |of: &dyn Fn(&[f64]) -> f64| draws.iter().map(|draw| of(draw)).sum::<f64>() / 3000.0;
        for (i, j) in [(1, 1), (1, 2), (2, 3), (3, 3), (1, 3)] {
            let covariance = mean(&|x| (x[i] - 0.4) * (x[j] - 0.4));
            assert_abs_diff_eq!(mean(&|x| x[i]), 0.4, epsilon = 0.07);
            assert_abs_diff_eq!(covariance, f64::from(i == j) - 4.0 / 13.0, epsilon = 0.07);
        }
        let least_loss = 0.5 * (std::f64::consts::TAU * 3.25).ln() + 0.26;
        assert_abs_diff_eq!(mean(&|x| x[0]), least_loss, epsilon = 0.02 * least_loss);
    };
    let adam = || Adam::new(0.05).decay_to(1e-3, 6000);
    check(
        Svi::new(model, AutoMultivariateNormal::new())
            .particles(16)
            .optimizer(adam())
            .build(&Data::new())
            .unwrap(),
    );
    check(
        Svi::new(model, AutoLowRank::new(2))
            .particles(16)
            .optimizer(adam())
            .build(&Data::new())
            .unwrap(),
    );
}

#[test]
fn every_constraints_jacobian_makes_its_prior_integrate_to_one() {
    // With no data, the mean of exp(-loss) is the prior's mass on the support.
    type Model = fn(&Trace, Dim, Dim);
    let models: [(Model, f64); 7] = [
        (|m, _, _| _ = m.sample("x", TruncatedNormal::new(2.0, 0.5, 1.0, f64::INFINITY)), 1.0),
        (|m, _, _| _ = m.sample("x", TruncatedNormal::new(0.0, 0.5, f64::NEG_INFINITY, 1.0)), 1.0),
        (|m, rows, columns| _ = m.sample("x", LkjCholesky::new(6.0, rows, columns)), 1.0),
        (
            |m, rows, _| {
                let x = m.sample("x", Flat::new(Constraint::Ordered(rows)));
                m.factor("f", Normal::new(0.0, 1.0).over(rows).log_prob(x));
            },
            1.0 / 6.0,
        ),
        (
            |m, rows, _| {
                let x = m.sample("x", Flat::new(Constraint::PositiveOrdered(rows)));
                m.factor("f", HalfNormal::new(1.0).over(rows).log_prob(x));
            },
            1.0 / 6.0,
        ),
        (
            |m, rows, columns| {
                let x = m.sample("x", Flat::new(Constraint::CholeskyCovariance(rows, columns)));
                let terms = Normal::new(0.0, 1.0).log_prob(x);
                let is_lower = columns.positions().le(rows.positions());
                m.factor("f", is_lower.select(terms, 0.0).sum((rows, columns)));
            },
            1.0 / 8.0,
        ),
        (
            |m, rows, _| {
                let groups = m.plate("groups", 2);
                groups.sample_non_centered("x", StudentT::new(30.0, 5.0, 3.0).over(rows));
            },
            1.0,
        ),
    ];
    for (at, (model, mass)) in models.into_iter().enumerate() {
        let svi = Svi::new(
            |m| model(m, m.dim("rows", 3), m.dim("rows", 3).alias("columns")),
            AutoMultivariateNormal::new(),
        );
        let mut fit =
            svi.optimizer(Adam::new(0.03).decay_to(1e-4, 5000)).build(&Data::new()).unwrap();
        fit.run(5000).unwrap();
        fit.set_learning_rate(0.0).unwrap();
        let estimate = (0..40_000).map(|_| (-fit.step().unwrap()).exp()).sum::<f64>() / 40_000.0;
        println!("model {at}");
        assert_abs_diff_eq!(estimate, mass, epsilon = 0.1 * mass);
    }
}

#[test]
fn guides_start_where_they_are_told() {
    let model = |m: &Trace| {
        let centre = m.sample("centre", Normal::new(100.0, 1.0));
        m.plate("rows", 400).sample("x", Normal::new(centre, 1.0));
        m.sample("shares", Dirichlet::new(1.0, m.dim("kinds", 2)));
    };
    let [median, prior] = [Start::Median, Start::Prior].map(|start| {
        let mut fit = Svi::new(model, AutoDelta::new().start(start).start_at("shares", [0.2, 0.8]))
            .build(&Data::new())
            .unwrap();
        assert_abs_diff_eq!(fit.value("shares").unwrap()[..], [0.2, 0.8][..], epsilon = 1e-6);
        let centre = fit.value("centre").unwrap()[0];
        assert_abs_diff_eq!(centre, 100.0, epsilon = 4.0);
        (fit.value("x").unwrap().iter().map(|x| (x - centre).powi(2)).sum::<f64>() / 400.0).sqrt()
    });
    // The median of 15 standard normals has a standard deviation of 0.319.
    assert_abs_diff_eq!([median, prior][..], [0.319, 1.0][..], epsilon = 0.1);
}

#[test]
fn the_gamma_familys_exact_kl_is_the_mean_of_its_implicit_estimates() {
    let sites = |m: &Trace, side: &str, start: f64| {
        let kinds = m.dim("kinds", 3);
        let shape = |name: &str, start: Value| {
            m.param_in(&format!("{side}.{name}"), kinds, start, Constraint::Positive)
        };
        let a = shape("a", start + kinds.positions());
        let b = shape("b", (2.0 * start).into());
        m.sample("gamma", Gamma::new(a, b).over(kinds));
        m.sample("beta", Beta::new(a, b).over(kinds));
        m.sample("dirichlet", Dirichlet::new(a, kinds));
    };
    let svi = || Svi::new(|m| sites(m, "p", 2.0), |g: &Trace| sites(g, "q", 0.7));
    let exact = moments(svi().exact_kl(), &Data::new());
    assert_same_means(&exact, &moments(svi(), &Data::new()));
    assert!(exact.iter().all(|moment| moment.error < 1e-12), "{exact:?}");
}
