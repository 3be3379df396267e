//! A stream stands for all its rows.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout::arrow_array::ListArray;
use sumout::arrow_array::types::Float64Type;
use sumout::prelude::*;
use sumout::{ErrorKind, Frame, Parquet, Posterior};

use crate::batches::counts_of_words;
use crate::common::{loss_and_gradients, normals};
use crate::writing::{SHOPS, batch, by_shop, column, floats, folder_of_sales, numbers, write};

/// The loss and the gradients, averaged over the `batches` of one pass with parameters that stay.
fn mean_of_a_pass(model: impl Fn(&Trace), data: &Data, batches: usize) -> Vec<f64> {
    let svi = Svi::new(model, AutoDelta::new()).optimizer(Sgd::new(1e-300));
    let mut fit = svi.precision(Precision::F64).build(data).unwrap();
    let mut mean = vec![0.0; loss_and_gradients(&mut fit).len()];
    for _ in 0..batches {
        for (total, own) in mean.iter_mut().zip(loss_and_gradients(&mut fit)) {
            *total += own / batches as f64;
        }
        fit.step().unwrap();
    }
    mean
}

#[test]
fn a_pass_has_each_row_once_at_the_scale_of_all() {
    let folder = folder_of_sales(6000);
    let table = Parquet::open(folder.path()).unwrap();
    let whole = mean_of_a_pass(by_shop, &table.read(["shop", "y"]).unwrap(), 1);
    for (bytes, rows) in [(0, 500), (150_000, 100), (400_000, 40), (1 << 30, 250), (1 << 30, 9999)]
    {
        let data = table.clone().buffer_bytes(bytes).stream("rows", rows);
        let streamed = mean_of_a_pass(by_shop, &data, 2 * 6000usize.div_ceil(rows));
        assert_relative_eq!(streamed[..], whole[..], max_relative = 1e-10);
    }
}

#[test]
fn ragged_and_sparse_rows_and_summed_out_sites_stream_too() {
    let folder = tempfile::tempdir().unwrap();
    for (name, first) in [("a.parquet", 0usize), ("b.parquet", 30)] {
        let rows = first..first + 30;
        let list = |row: usize| {
            Some((0..row % 4 + row / 40).map(move |at| Some((row + at) as f64 / 50.0)))
        };
        let words = [("tea", 1.0), ("jam", 2.0), ("egg", 0.5), ("oat", 1.5), ("fig", 1.0)];
        let maps: Vec<&[(&str, f32)]> =
            rows.clone().map(|row| &words[row / 20..][..row % 4]).collect();
        let lists = column(ListArray::from_iter_primitive::<Float64Type, _, _>(rows.map(list)));
        write(
            &folder.path().join(name),
            &batch([("y", lists), ("words", counts_of_words(&maps))]),
            8,
        );
    }
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let visits = m.plate("visits", ..);
        let words = m.plate("vocabulary", ..);
        let w = words.sample("w", Normal::new(0.3, 1.0));
        let is_high = rows.sample("is_high", Bernoulli::new(0.3));
        let mean = m.sparse("words", rows, words).dot(w, words) + is_high.select(1.0, 0.0);
        let seen = rows.cross(visits).mask(m.present("y", (rows, visits)));
        seen.observe("y", Normal::new(mean, 1.0), m.input("y", (rows, visits)));
    };
    let table = Parquet::open(folder.path()).unwrap();
    let whole = mean_of_a_pass(model, &table.read(["y", "words"]).unwrap(), 1);
    let streamed = mean_of_a_pass(model, &table.stream("rows", 10), 6);
    assert_relative_eq!(streamed[..], whole[..], max_relative = 1e-10);
}

#[test]
fn fit_finds_the_posterior_of_all_the_rows_though_they_are_sorted() {
    let folder = folder_of_sales(30_000);
    let table = Parquet::open(folder.path()).unwrap();
    let svi = Svi::new(by_shop, AutoNormal::new());
    let exact = svi.fit(&table.read(["shop", "y"]).unwrap()).unwrap().value("mean.loc").unwrap();
    let mut fit = svi.fit(&table.buffer_bytes(600_000).stream("rows", 1000)).unwrap();
    assert_eq!(fit.labels("shops").unwrap(), SHOPS);
    // Each shop has 10,000 rows, and so a standard deviation of 0.01.
    assert_abs_diff_eq!(fit.value("mean.loc").unwrap()[..], exact[..], epsilon = 0.005);
    assert_abs_diff_eq!(fit.value("mean.scale").unwrap()[..], [0.01; 3][..], epsilon = 0.002);
}

#[test]
fn fit_does_not_stop_on_a_ridge() {
    const GROUPS: usize = 150;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.parquet");
    let [effects, noise] = [(GROUPS, 1), (30_050, 2)].map(|(len, seed)| normals(len, seed));
    let groups = || (0..noise.len()).map(|row| row * GROUPS / noise.len());
    let ys: Vec<f64> = groups().zip(&noise).map(|(at, e)| 3.0 + 0.5 * effects[at] + e).collect();
    let columns = [("group", floats(groups().map(|at| at as f64))), ("y", floats(ys.clone()))];
    write(&path, &batch(columns), 2000);
    let model = |m: &Trace, is_local: bool| {
        let rows = m.plate("rows", ..);
        let groups = m.plate("groups", GROUPS);
        let effect = groups.sample("effect", Normal::new(0.0, 0.5));
        let intercept = m.sample("intercept", Normal::new(0.0, 100.0));
        let mean = intercept + effect.at(m.indices("group", rows, groups));
        let level = if is_local { rows.sample("level", Normal::new(mean, 0.5)) } else { mean };
        rows.observe("y", Normal::new(level, 1.0), m.input("y", rows));
    };
    // The groups are of nearly one size. The intercept's standard deviation is 0.04.
    let exact = ys.iter().sum::<f64>() / ys.len() as f64;
    let data = Parquet::open(&path).unwrap().stream("rows", 1000);
    for is_local in [false, true] {
        let model = |m: &Trace| model(m, is_local);
        let mut point = Svi::new(model, AutoDelta::new()).fit(&data).unwrap();
        let mut normal = Svi::new(model, AutoNormal::new()).fit(&data).unwrap();
        assert_abs_diff_eq!(point.value("intercept").unwrap()[0], exact, epsilon = 0.012);
        assert_abs_diff_eq!(normal.value("intercept.loc").unwrap()[0], exact, epsilon = 0.012);
    }
}

fn with_levels(m: &Trace) {
    let rows = m.plate("rows", ..);
    let level = rows.sample("level", Normal::new(0.0, 1000.0));
    rows.observe("id", Normal::new(level, 1.0), m.input("id", rows));
}

#[test]
fn local_parameters_stay_with_their_rows() {
    let folder = folder_of_sales(103);
    let data = Parquet::open(folder.path()).unwrap().stream("rows", 10);
    let mut fit =
        Svi::new(with_levels, AutoDelta::new()).optimizer(Sgd::new(0.05)).build(&data).unwrap();
    fit.run(400).unwrap();
    let ids: Vec<f64> = (0..103).map(f64::from).collect();
    assert_abs_diff_eq!(fit.position().unwrap()[..], ids[..], epsilon = 1e-2);

    let path = folder.path().join("levels.out");
    let levels = |mut own: Posterior| Frame::along(["rows"]).with("level", &own.mean("level")?);
    let again = Parquet::open(folder.path().join(".")).unwrap().stream("rows", 7);
    fit.write_rows(&again, &path, levels).unwrap();
    let written = numbers(&Parquet::open(&path).unwrap().read(["level"]).unwrap(), "level", 1);
    assert_abs_diff_eq!(written.unwrap()[..], ids[..], epsilon = 1e-2);
    let other = folder_of_sales(103);
    let other = Parquet::open(other.path()).unwrap().stream("rows", 10);
    let refusal = fit.write_rows(&other, &path, levels).unwrap_err();
    assert!(refusal.to_string().contains("only the files that it was built on"), "{refusal}");
}

#[test]
fn a_checkpoint_resumes_at_the_same_batch() {
    let folder = folder_of_sales(3000);
    let file = folder.path().join("fit.safetensors");
    let data = || Parquet::open(folder.path()).unwrap().buffer_bytes(150_000).stream("rows", 70);
    for model in [by_shop, with_levels] {
        let svi = Svi::new(model, AutoNormal::new()).seed(3);
        let mut fit = svi.build(&data()).unwrap();
        for steps in [0, 5, 38, 50] {
            fit.run(steps).unwrap();
            fit.save(&file).unwrap();
            let mut resumed = svi.resume(&file, &data()).unwrap();
            for _ in 0..45 {
                assert_eq!(resumed.step().unwrap(), fit.step().unwrap());
            }
        }
    }
}

#[test]
fn the_buffer_is_in_the_report_and_in_the_budget() {
    let folder = folder_of_sales(100_000);
    let table = Parquet::open(folder.path()).unwrap();
    let buffer = |report: &sumout::MemoryReport| {
        report.buffers.iter().find(|own| own.site == "(stream)").unwrap().bytes
    };
    let svi = || Svi::new(by_shop, AutoNormal::new());
    let ample = svi().forecast(&table.stream("rows", 1000)).unwrap();
    assert!(buffer(&ample) > 100_000 * 20 && ample.peak_bytes > buffer(&ample));

    let mut fit = svi().memory_budget(2_000_000).build(&table.stream("rows", 1000)).unwrap();
    fit.run(150).unwrap();
    assert!(fit.memory().peak_bytes <= 2_000_000 && buffer(&fit.memory()) > 500_000);
    let too_large = table.buffer_bytes(1 << 30).stream("rows", 1000);
    let error = svi().memory_budget(2_000_000).build(&too_large).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().contains("(stream)"), "{error}");
}

#[test]
fn what_needs_all_the_rows_at_once_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("y.parquet"), &batch([("y", floats([1.0; 50]))]), 9);
    let data = Parquet::open(folder.path()).unwrap().stream("rows", 10);
    let ways: [fn(&Trace, Plate, Value) -> Value; 4] = [
        |_, rows, y| y.mean(rows),
        |_, rows, y| y.cumsum(rows),
        |_, rows, _| 1.0 * rows.dim().positions(),
        |m, _, _| m.sample("is_high", Bernoulli::new(0.5)).select(1.0, 0.0),
    ];
    for way in ways {
        let model = |m: &Trace| {
            let rows = m.plate("rows", ..);
            let y = m.input("y", rows);
            rows.observe("y", Normal::new(way(m, rows, y) + m.param("shift", (), 0.0), 1.0), y);
        };
        let error = Svi::new(model, AutoNormal::new()).build(&data).unwrap_err();
        assert!(error.to_string().contains("stream") && error.location().is_some(), "{error}");
    }
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        rows.observe(
            "y",
            Normal::new(m.sample("mean", Flat::new(Constraint::Real)), 1.0),
            m.input("y", rows),
        );
    };
    let mut fit = Svi::new(model, AutoNormal::new()).build(&data).unwrap();
    let errors = [
        Nuts::new(model).run(&data).unwrap_err(),
        fit.check().unwrap_err(),
        fit.posterior().waic("y").unwrap_err(),
        fit.set_data(&Data::new().with("y", [1.0; 10])).unwrap_err(),
    ];
    for error in errors {
        assert!(error.to_string().contains("stream"), "{error}");
    }
}
