//! A query covers all the rows, whatever a step takes.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout::prelude::*;
use sumout::{ErrorKind, WarningKind, compare};

use super::*;
use crate::common::normals;

fn line(m: &Trace) {
    let rows = m.plate("rows", ..);
    let batch = rows.subsample("batch", 4);
    let expected = m.sample("slope", Normal::new(0.0, 1.0)) * m.input("x", rows).at(batch);
    batch.observe("y", Normal::new(expected, 1e-3), m.input("y", rows).at(batch));
    m.deterministic("average", expected.mean(batch));
}

fn steep() -> Fit {
    let data = Data::new().with("x", [1, 2, 3, 4, 5]).with("y", [2, 4, 6, 8, 10]);
    fit(line, AutoDelta::new().start_at("slope", 2.0), &data)
}

#[test]
fn p8_predictions_cover_all_rows_in_order() {
    let fit = steep();
    let mut posterior = fit.posterior_on(&Data::new().with("x", [1, 2, 3, 4, 5, 6])).unwrap();
    let means = posterior.predictive("y").unwrap().mean();
    assert_eq!(means.dims(), [("rows".to_owned(), 6)]);
    assert_abs_diff_eq!(means[..], [2.0, 4.0, 6.0, 8.0, 10.0, 12.0][..], epsilon = 1e-2);
    assert_eq!(posterior.mean("average").unwrap()[0], 7.0);
}

#[test]
fn p8_so_do_the_answers_about_a_mixture_with_an_encoder() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let batch = rows.subsample("batch", 2);
        let z = batch.sample("z", Bernoulli::new(0.5));
        batch.observe("y", Normal::new(10.0 * z, 1.0), m.input("y", rows).at(batch));
    };
    let encoder = |g: &Trace| {
        let rows = g.plate("rows", ..);
        let batch = rows.subsample("batch", 2);
        batch.sample("z", Bernoulli::logits(g.input("y", rows).at(batch) - 5.0));
    };
    let data = Data::new().with("y", [0, 10, 10, 0, 10]);
    for mut fit in [fit(model, (), &data), fit(model, encoder, &data)] {
        assert_eq!(*fit.posterior().most_likely("z").unwrap(), [0, 1, 1, 0, 1]);
        assert_eq!(fit.posterior().marginals("z").unwrap().len(), 10);
    }
}

#[test]
fn rows_that_the_user_chooses_are_kept_to_until_they_change_in_training() {
    let mut fit = steep();
    fit.set_data(&Data::new().with("batch", [4, 3, 0, 0])).unwrap();
    let mut posterior = fit.posterior();
    assert_eq!(*posterior.imputed("y").unwrap().mean(), [10.0, 8.0, 2.0, 2.0]);
    assert_eq!(warnings(&posterior), [(WarningKind::Ignored, "batch")]);
    fit.run_on([[0, 1, 2, 3], [4, 3, 2, 1]].map(|rows| Data::new().with("batch", rows))).unwrap();
    assert_eq!(*fit.posterior().imputed("y").unwrap().mean(), [2.0, 4.0, 6.0, 8.0, 10.0]);
}

fn levels(batch_size: Option<usize>) -> impl Fn(&Trace) + Copy {
    move |m: &Trace| {
        let rows = m.plate("rows", ..);
        let batch = batch_size.map_or(rows, |size| rows.subsample("batch", size));
        let level = batch.sample("level", Normal::new(0.0, 3.0));
        batch.observe("y", Normal::new(level, 1.0), m.input("y", rows).at(batch));
    }
}

#[test]
fn p9_the_elbo_scores_every_held_out_row() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let batch = rows.subsample("batch", 32);
        batch.observe(
            "y",
            Normal::new(m.param("mean", (), 0.0), 1.0),
            m.input("y", rows).at(batch),
        );
    };
    let held_out = normals(10_000, 1);
    let fit = fit(model, (), &Data::new().with("y", normals(100, 0)));
    let elbo = fit.posterior_on(&Data::new().with("y", &held_out)).unwrap().elbo().unwrap();
    let expected: f64 = held_out.iter().map(|&y| ln_normal(y, 0.0, 1.0)).sum();
    assert_relative_eq!(elbo, expected, max_relative = 1e-6);
}

#[test]
fn p9_and_every_local_latent() {
    let y = normals(50, 2);
    let elbo = |batch: Option<usize>| {
        let guide = AutoNormal::new().start_at("level", &y);
        fit(levels(batch), guide, &Data::new().with("y", &y)).posterior().elbo().unwrap()
    };
    assert_relative_eq!(elbo(Some(4)), elbo(None), max_relative = 1e-5);
}

#[test]
fn p10_summaries_and_criticism_have_every_row_with_its_label() {
    let y = Vec::from_iter((0..20).map(f64::from));
    let data = Data::new().with("y", &y).labels("rows", (0..20).map(|row| format!("r{row}")));
    let mut fit = fit(levels(Some(4)), AutoNormal::new().start_at("level", &y), &data);
    let summary = fit.posterior().summary().unwrap();
    assert_eq!(summary.rows.len(), 20);
    assert_abs_diff_eq!(summary.row("level[r8]").unwrap().mean, 8.0, epsilon = 0.05);
    let loo = fit.posterior().loo("y").unwrap();
    let own = loo.pointwise.select("rows", "r8").unwrap()[0];
    assert_abs_diff_eq!(own, ln_normal(0.0, 0.0, 1.0), epsilon = 0.02);
    let kept = fit.posterior().keep(&Keep::in_memory()).unwrap();
    assert_eq!(kept.posterior(levels(Some(4)), &data).unwrap().loo("y").unwrap(), loo);
}

#[test]
fn p10_all_the_rows_are_taken_in_pieces_if_the_budget_asks() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let batch = rows.subsample("batch", 16);
        let units = m.dim("units", 256);
        let hidden = (m.input("x", rows).at(batch) * m.param("weights", units, 0.5)).softmax(units);
        let outputs = units.alias("outputs");
        let mean = hidden.dot(m.param("mixing", (units, outputs), 0.01), units).tanh().sum(outputs);
        batch.observe("y", Normal::new(mean, 1.0), m.input("x", rows).at(batch));
    };
    let data = Data::new().with("x", normals(8000, 3));
    let elbo = |svi: Svi<_, ()>| svi.build(&data).unwrap().posterior().elbo().unwrap();
    // One layer of all the rows would take 8 MB.
    let tight = Svi::new(model, ()).threads(1).memory_budget(2_500_000);
    assert_relative_eq!(elbo(tight), elbo(Svi::new(model, ())), max_relative = 1e-5);
}

#[test]
fn a_query_checks_the_rows_that_no_step_has_reached() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let batch = rows.subsample("batch", 1);
        batch.observe("y", Poisson::new(2.0), m.input("y", rows).at(batch));
    };
    let mut y = vec![1.0; 500];
    y[77] = 2.5;
    let error = fit(model, (), &Data::new().with("y", y)).posterior().elbo().unwrap_err();
    assert_eq!(
        (error.kind(), error.row()),
        (ErrorKind::InvalidObservation, &[("rows".into(), 77)][..])
    );
}

#[test]
fn l11_only_scores_of_the_same_rows_are_compared() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        rows.observe("y", Poisson::new(2.0), m.input("y", rows));
    };
    let score = |data: Data| fit(model, (), &data).posterior().waic("y").unwrap();
    let rows = |y: [u8; 4]| Data::new().with("y", y);
    let pairs = [
        [rows([0, 1, 2, 5]), rows([5, 2, 1, 0])],
        [["a", "b", "c", "d"], ["b", "a", "c", "d"]]
            .map(|labels| rows([1; 4]).labels("rows", labels)),
    ];
    for [first, second] in pairs.map(|pair| pair.map(score)) {
        assert!(compare([("first", &first), ("again", &first)]).is_ok());
        let error = compare([("first", &first), ("second", &second)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
}
