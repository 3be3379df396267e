//! Draws, summaries and each row's answers as tables.

use std::path::Path;

use sumout::arrow_array::cast::AsArray;
use sumout::arrow_array::types::Int64Type;
use sumout::prelude::*;
use sumout::{Frame, Parquet, from_arrow};

use crate::common::{gmm, two_clusters};
use crate::writing::{batch, by_shop, floats, folder_of_sales, numbers, read, sales, write};

fn column_in(path: &Path, name: &str, dims: usize) -> Vec<f64> {
    numbers(&Parquet::open(path).unwrap().read([name]).unwrap(), name, dims).unwrap()
}

fn assert_close(actual: &[f64], expected: &[f64]) {
    approx::assert_relative_eq!(actual, expected, epsilon = 1e-6, max_relative = 1e-5);
}

#[test]
fn draws_and_summaries_come_back_as_they_were_written() {
    let data = from_arrow(&[sales(0..30, 30)]).unwrap();
    let draws = Nuts::new(by_shop).chains(2).tune(50).draws(20).run(&data).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("draws.parquet");
    draws.to_frame().unwrap().write_parquet(&path).unwrap();
    let all = draws.get("mean").unwrap();
    assert_close(&column_in(&path, "mean", 2), &all);
    assert_eq!(column_in(&path, "chains", 1)[19..21], [0.0, 1.0]);

    let long = Frame::along(["shops", "chains", "draws"]).with("mean", &all).unwrap();
    long.write_parquet(&path).unwrap();
    assert_close(&column_in(&path, "mean", 1)[40..80], &all.select("shops", "east").unwrap());
    let shops = read(&path)["shops"].as_any_dictionary().normalized_keys();
    assert_eq!((shops[39], shops[40]), (0, 1));

    let summary = draws.summary().unwrap();
    summary.to_frame().write_parquet(&path).unwrap();
    assert_eq!(
        read(&path)["name"].as_any_dictionary().values().as_string::<i32>().value(1),
        "mean[east]"
    );
    assert_close(&column_in(&path, "sd", 1)[1..2], &[summary.row("mean[east]").unwrap().sd]);
    assert_eq!(Frame::along(["rows"]).with("mean", &all).unwrap_err().site(), Some("mean"));
}

#[test]
fn each_row_of_a_stream_gets_the_answer_that_it_has_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let xs = two_clusters(1003);
    write(&folder.path().join("in/x.parquet"), &batch([("x", floats(xs.clone()))]), 90);
    let stream = Parquet::open(folder.path().join("in")).unwrap().stream("points", 100);
    let in_memory = Data::new().with("x", &xs);
    let path = folder.path().join("out.parquet");
    for data in [&stream, &in_memory] {
        let mut fit = Svi::new(gmm, AutoNormal::new()).build(data).unwrap();
        fit.run(50).unwrap();
        fit.write_rows(&stream, &path, |posterior| {
            let mut posterior = posterior.with_draws(10);
            Frame::along(["points"])
                .with("class", &posterior.most_likely("z")?)?
                .with("chances", &posterior.marginals("z")?)?
                .with("score", &posterior.log_likelihood("x")?.mean())?
                .with("again", &posterior.predictive("x")?)
        })
        .unwrap();
        let mut whole = fit.posterior_on(&in_memory).unwrap().with_draws(10);
        let classes = whole.most_likely("z").unwrap().iter().map(|&z| z as i64).collect::<Vec<_>>();
        assert_eq!(read(&path)["class"].as_primitive::<Int64Type>().values()[..], classes);
        assert_eq!(column_in(&path, "points", 1), Vec::from_iter((0..1003).map(f64::from)));
        assert_close(&column_in(&path, "chances", 2), &whole.marginals("z").unwrap());
        assert_close(&column_in(&path, "score", 1), &whole.log_likelihood("x").unwrap().mean());
        // Rows at the same place of two batches have noise of their own.
        let again = column_in(&path, "again", 2);
        assert!((0..10).all(|draw| again[draw] != again[1000 + draw]));
    }
}

#[test]
fn new_rows_need_no_observations_and_a_failure_leaves_the_old_file() {
    let folder = folder_of_sales(300);
    let table = Parquet::open(folder.path()).unwrap();
    let mut fit =
        Svi::new(by_shop, AutoDelta::new()).fit(&table.read(["shop", "y"]).unwrap()).unwrap();
    let means = fit.value("mean").unwrap();
    let other = tempfile::tempdir().unwrap();
    write(&other.path().join("new.parquet"), &sales(150..300, 300).project(&[0]).unwrap(), 40);
    let new = Parquet::open(other.path().join("new.parquet")).unwrap().stream("rows", 32);
    let path = other.path().join("out.parquet");
    fit.write_rows(&new, &path, |posterior| {
        Frame::along(["rows"]).with("y", &posterior.with_draws(2000).predictive("y")?.mean())
    })
    .unwrap();
    let predicted = column_in(&path, "y", 1);
    assert!((0..150).all(|row| (predicted[row] - means[(row + 150) / 100]).abs() < 0.1));

    let mut batches = 0;
    let failed = fit.write_rows(&new, &path, |mut posterior| {
        batches += 1;
        Frame::along(["rows"])
            .with("y", &posterior.predictive(if batches < 3 { "y" } else { "z" })?)
    });
    assert_eq!(failed.unwrap_err().site(), Some("z"));
    assert_eq!(column_in(&path, "y", 1), predicted);
    assert_eq!(std::fs::read_dir(other.path()).unwrap().count(), 2);
}

#[test]
fn unseen_labels_are_predicted_and_a_slice_keeps_its_numbers() {
    let folder = folder_of_sales(300);
    let table = Parquet::open(folder.path()).unwrap();
    let two_shops = table.clone().slice(0..200);
    let path = folder.path().join("means.out");
    for data in [two_shops.read(["shop", "y"]).unwrap(), two_shops.stream("rows", 50)] {
        let mut fit = Svi::new(by_shop, AutoDelta::new()).fit(&data).unwrap();
        fit.write_rows(&table.clone().slice(150..300).stream("rows", 40), &path, |posterior| {
            Frame::along(["rows"]).with("y", &posterior.with_draws(500).predictive("y")?)
        })
        .unwrap();
        assert_eq!(column_in(&path, "rows", 1), Vec::from_iter((150..300).map(f64::from)));
        let draws = column_in(&path, "y", 2);
        let row = |at: usize| &draws[500 * at..][..500];
        let rms = |a: &[f64], b: &[f64]| {
            (a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / 500.0).sqrt()
        };
        let known = fit.value("mean").unwrap()[1];
        approx::assert_relative_eq!(rms(row(0), &[known; 500]), 1.0, max_relative = 0.15);
        approx::assert_relative_eq!(rms(row(60), &[0.0; 500]), 10.0, max_relative = 0.15);
        // Two batches share the draws of the new shop, but not their noise.
        approx::assert_relative_eq!(rms(row(60), row(100)), 2f64.sqrt(), max_relative = 0.15);

        let own = folder.path().join("part-0.parquet");
        let refusal =
            fit.write_rows(&table.stream("rows", 40), own, |_| unreachable!()).unwrap_err();
        assert!(refusal.to_string().contains("the stream reads it"), "{refusal}");
    }
}
