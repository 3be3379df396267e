//! Minibatches: their scale, their rows, and the lazy update of local parameters.

mod common;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use common::{loss_and_gradients, normals};
use sumout::prelude::*;
use sumout::{BufferRole, ErrorKind};

fn levels(m: &Trace) {
    let rows = m.plate("rows", ..);
    let pair = m.dim("pair", 2);
    let batch = rows.subsample("batch", ..);
    let level = batch.sample("level", LogNormal::new(m.param("centre", (), 0.0), 1.0).over(pair));
    batch.observe("y", Normal::new(level.sum(pair), 1.0), m.input("y", rows).at(batch));
    m.deterministic("row", batch.into());
}

#[test]
fn t1_a_sampled_local_site_is_scaled_once() {
    let coin = |m: &Trace, is_guide: bool, size: usize| {
        let rows = m.plate("rows", 1000);
        let batch = rows.subsample("batch", size);
        if is_guide {
            let q = Bernoulli::logits(m.param("q", (), 0.5));
            if size < 1000 {
                batch.sample("z", q.sampled());
            } else {
                batch.sample("z", q);
            }
        } else {
            let z = batch.sample("z", Bernoulli::new(0.5));
            batch.observe("y", Normal::new(z, 1.0), m.constant(rows, normals(1000, 0)).at(batch));
        }
    };
    let [mut small, mut whole] = [10, 1000].map(|size| {
        Svi::new(|m| coin(m, false, size), |g: &Trace| coin(g, true, size))
            .optimizer(Sgd::new(0.0))
            .build(&Data::new())
            .unwrap()
    });
    let mut slopes = Vec::new();
    for _ in 0..5000 {
        small.step().unwrap();
        slopes.push(loss_and_gradients(&mut small)[1]);
    }
    let mean = slopes.iter().sum::<f64>() / 5000.0;
    let exact = loss_and_gradients(&mut whole)[1];
    let error = slopes.iter().map(|slope| (slope - mean).powi(2)).sum::<f64>().sqrt() / 5000.0;
    assert_abs_diff_eq!(mean, exact, epsilon = 4.0 * error);
    assert!(error < 0.02 * exact, "{exact} ± {error}");
}

#[test]
fn t2_only_the_users_rows_move_and_each_counts_its_own_steps() {
    let y = normals(6, 0);
    for device in [common::device(), Device::Reference] {
        let svi = Svi::new(levels, AutoDelta::new().start_at("level", 1.0))
            .freeze("centre")
            .optimizer(Adam::new(0.1))
            .device(device)
            .precision(Precision::F64);
        let batches = [vec![4, 1, 4], vec![1, 0, 4], vec![4, 4, 4]];
        let mut fit = svi.build(&Data::new().with("y", &y).with("batch", &batches[0])).unwrap();
        // Adam by hand, on the rows' summed gradients.
        let mut value = [0.0f64; 12];
        let mut mean = [0.0; 12];
        let mut square = [0.0; 12];
        let mut steps = [0; 12];
        for batch in &batches {
            fit.set_data(&Data::new().with("batch", batch)).unwrap();
            let gradients = fit.loss_and_gradients().unwrap();
            fit.step().unwrap();
            for at in 0..12 {
                let repeats = batch.iter().filter(|&&row| row == at / 2).count() as f64;
                let level = value[at].exp();
                let gradient =
                    2.0 * repeats * (value[at] + 1.0 + level * (2.0 * level - y[at / 2]));
                assert_relative_eq!(
                    gradients.gradient("level").unwrap()[at],
                    gradient,
                    epsilon = 1e-12,
                    max_relative = 9e-13
                );
                if repeats > 0.0 {
                    mean[at] = 0.9 * mean[at] + 0.1 * gradient;
                    square[at] = 0.999 * square[at] + 0.001 * gradient * gradient;
                    steps[at] += 1;
                    let unbiased_mean = mean[at] / (1.0 - 0.9f64.powi(steps[at]));
                    let unbiased_square = square[at] / (1.0 - 0.999f64.powi(steps[at]));
                    value[at] -= 0.1 * unbiased_mean / (unbiased_square.sqrt() + 1e-8);
                }
            }
            assert_relative_eq!(
                fit.value("level").unwrap()[..],
                value.map(f64::exp)[..],
                epsilon = 1e-11,
                max_relative = 9e-12
            );
        }
    }
}

#[test]
fn t3_a_smaller_batch_is_scaled_up_and_prediction_covers_all_rows() {
    let model = |m: &Trace| {
        let mu = m.sample("mu", Normal::new(0.0, 1.0));
        let batch = m.plate("rows", 10).subsample("batch", ..);
        batch.observe("y", Normal::new(mu, 1.0), m.input("y", batch));
    };
    let mut fit = Svi::new(model, AutoDelta::new().start_at("mu", 0.0))
        .build(&Data::new().with("y", [0.0; 10]))
        .unwrap();
    fit.set_data(&Data::new().with("y", [1, 2, 3])).unwrap();
    assert_relative_eq!(
        loss_and_gradients(&mut fit)[1..],
        [-20.0][..],
        epsilon = 1e-6,
        max_relative = 9e-7
    );
    let predictions =
        fit.posterior_on(&Data::new().size("batch", 10)).unwrap().predictive("y").unwrap();
    assert_eq!(predictions.dims(), [("draws".to_owned(), 100), ("batch".to_owned(), 10)]);

    // Streamed batches with mean 1.1 stand for ten rows, whose posterior mode is 1.
    fit.run_on((0..2000).map(|at| Data::new().with("y", vec![1.1; 1 + at % 7]))).unwrap();
    assert_abs_diff_eq!(fit.value("mu").unwrap()[..], [1.0][..], epsilon = 1e-3);
}

#[test]
fn drawn_batches_pass_through_all_rows_in_a_new_order_each_time() {
    let svi = Svi::new(levels, AutoNormal::new());
    let data = Data::new().with("y", normals(35, 0)).size("batch", 10);
    let mut fit = svi.build(&data).unwrap();
    let mut rows = Vec::new();
    for _ in 0..7 {
        rows.extend_from_slice(&fit.value("row").unwrap());
        fit.step().unwrap();
    }
    assert!(rows[..35] != rows[35..]);
    assert!(!rows[..35].is_sorted());
    assert!(rows.chunks(35).all(|pass| (0..35).all(|row| pass.contains(&f64::from(row)))));

    let folder = tempfile::tempdir().unwrap();
    fit.save(folder.path().join("fit")).unwrap();
    assert_eq!(
        svi.resume(folder.path().join("fit"), &data).unwrap().run(9).unwrap(),
        fit.run(9).unwrap()
    );
}

#[test]
fn rows_are_never_drawn_for_data_that_come_in_batches() {
    let model = |m: &Trace| {
        let batch = m.plate("rows", 10).subsample("batch", ..);
        let level = batch.sample("level", Normal::new(0.0, 1.0));
        batch.observe("y", Normal::new(level, 1.0), m.input("y", batch));
    };
    let error =
        Svi::new(model, AutoDelta::new()).build(&Data::new().with("y", [1, 2])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::MissingInput);
    assert_eq!(error.site(), Some("batch"));
}

#[test]
fn a_step_touches_nothing_of_the_size_of_ten_million_rows() {
    let report = Svi::new(levels, AutoNormal::new())
        .forecast(&Data::new().size("rows", 10_000_000).size("batch", 256))
        .unwrap();
    assert!(
        report.bytes(BufferRole::Scratch) + report.bytes(BufferRole::Saved) < 200_000,
        "{report}"
    );
    let fit = Svi::new(levels, AutoNormal::new())
        .build(&Data::new().with("y", normals(5000, 0)).size("batch", 256))
        .unwrap();
    assert!(!fit.fused_loops().contains("[rows]"), "{}", fit.fused_loops());
}

#[test]
fn an_error_names_the_row_of_the_data() {
    let data =
        Data::new().with("y", [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, f64::NAN, 1.0]).size("batch", 2);
    let error = match Svi::new(levels, AutoDelta::new()).build(&data) {
        Ok(mut fit) => fit.run(4).unwrap_err(),
        Err(error) => error,
    };
    assert_eq!(error.kind(), ErrorKind::InvalidObservation);
    assert_eq!(error.row(), &[("rows".to_owned(), 6)][..]);
}

/// Merging the two lookups would read the parameter past the rows that its gradient is taken in.
#[test]
fn a_lookup_in_the_rows_of_a_batch_keeps_its_gradient() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 40);
        let kinds = m.dim("kinds", 8);
        let table = m.param("table", (rows, kinds), 1.0);
        let batch = rows.subsample("batch", 2);
        let own = table.at(batch) * m.input("x", batch);
        batch.factor("fit", own.at(m.indices("kind", batch, kinds)));
    };
    let data = Data::new().with("batch", [3, 5]).with("x", [2.0, 7.0]).with("kind", [1, 6]);
    let found = Svi::new(model, ()).build(&data).unwrap().loss_and_gradients().unwrap();
    let mut expected = [0.0; 40 * 8];
    expected[3 * 8 + 1] = -20.0 * 2.0;
    expected[5 * 8 + 6] = -20.0 * 7.0;
    assert_eq!(found.gradient("table").unwrap()[..], expected);
}
