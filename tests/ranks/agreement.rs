//! Any division of the rows gives the same answers.

use sumout::prelude::*;
use sumout::{Expression, Frame, Parquet, Posterior, compare};

use crate::common::{gmm, normals, two_clusters};
use crate::job::{Job, LAYOUTS, agrees};

const ROWS: usize = 211;

pub fn points(job: &Job, count: usize) -> Data<'static> {
    job.shard("points", Data::new().with("x", two_clusters(count)[job.share(count)].to_vec()))
}

#[test]
fn a_mixture() {
    agrees(&LAYOUTS, 1e-4, |job| {
        let svi = Svi::new(gmm, AutoNormal::new()).optimizer(Adam::new(0.05)).best_of(5);
        let mut fit = svi.build(&points(job, 2003)).unwrap();
        job.global("first loss", &[fit.loss().unwrap()]);
        job.global("loss", &[fit.run(300).unwrap()]);
        for name in ["locs.loc", "locs.scale", "scale", "weights"] {
            job.global(name, &fit.value(name).unwrap());
        }
        let mut posterior = fit.posterior().with_draws(20);
        job.global("elbo", &[posterior.elbo().unwrap()]);
        job.local("z", &posterior.marginals("z").unwrap());
        job.local("x", &posterior.predictive("x").unwrap().mean());
    });
}

/// Global effects by label, features, a missing outcome, and an error of each row's own.
pub fn regression(m: &Trace) {
    let rows = m.plate("rows", ..);
    let groups = m.plate("groups", ..);
    let features = m.plate("features", ..);
    let effect =
        groups.sample("effect", Normal::new(0.0, m.sample("spread", LogNormal::new(0.0, 0.3))));
    let w = features.sample("w", Normal::new(0.0, 1.0));
    let mean = effect.at(m.indices("group", rows, groups))
        + m.input("x", (rows, features)).dot(w, features);
    m.deterministic("mean", mean);
    let level = rows.sample("level", Normal::new(mean, 0.5));
    rows.mask(m.present("y", rows)).observe("y", Normal::new(level, 1.0), m.input("y", rows));
}

pub fn rows(job: &Job, count: usize) -> Data<'static> {
    let own = job.share(count);
    let x = normals(3 * count, 1);
    let noise = normals(count, 2);
    let group = |row: usize| (row / 30 + row % 2) % 7;
    let y = |row: usize| {
        (!row.is_multiple_of(11)).then(|| group(row) as f64 / 3.0 + x[3 * row] + noise[row])
    };
    let data = Data::new()
        .with("group", Column::of_labels(own.clone().map(|row| format!("g{}", 9 - group(row)))))
        .with("y", own.clone().map(y).collect::<Vec<_>>())
        .with("x", x[3 * own.start..3 * own.end].to_vec());
    job.shard("rows", data)
}

#[test]
fn labels_local_parameters_particles_and_clipping() {
    agrees(&LAYOUTS, 1e-4, |job| {
        let svi = Svi::new(regression, AutoNormal::new()).optimizer(Adam::new(0.03));
        let mut fit = svi.particles(2).clip_norm(20.0).build(&rows(job, ROWS)).unwrap();
        job.text("labels", fit.labels("groups").unwrap().join(" "));
        let evaluation = fit.loss_and_gradients().unwrap();
        job.global("gradient", evaluation.gradient("w.loc").unwrap());
        job.local("gradient", evaluation.gradient("level.loc").unwrap());
        let history = &mut sumout::History::new();
        job.global("loss", &[fit.run_with(200, |progress| history.record(progress)).unwrap()]);
        for (name, norms) in history.gradient_norms() {
            job.global(&format!("norm of {name}"), &norms[..5]);
        }
        job.global("effect", &fit.value("effect.loc").unwrap());
        job.local("level", &fit.value("level.loc").unwrap());
        // Each rank lacks the rows of some groups, and one group is new.
        let new =
            Data::new().with("group", Column::of_labels(["g9", "g3", "new"])).with("x", [0.5; 9]);
        let mut ahead = fit.posterior().with_draws(20).predict("rows", &new).unwrap();
        job.global("new rows", &ahead.mean("mean").unwrap());
        drop(ahead);
        let mut posterior = fit.posterior().with_draws(100);
        job.global("mean effect", &posterior.mean("effect").unwrap());
        for (name, elpd) in
            [("waic", posterior.waic("y").unwrap()), ("loo", posterior.loo("y").unwrap())]
        {
            job.global(name, &[elpd.elpd, elpd.standard_error, elpd.effective_parameters]);
        }
    });
}

/// People, each with some visits and a summed-out class.
fn panel(m: &Trace) {
    let people = m.plate("people", ..);
    let visits = m.plate("visits", ..);
    let person = m.indices("person", visits, people);
    let is_high = people.sample("is_high", Bernoulli::new(m.sample("share", Beta::new(2.0, 2.0))));
    let level = people.sample("level", Normal::new(m.sample("mean", Normal::new(0.0, 3.0)), 1.0));
    let mean = (level + is_high.select(2.0, 0.0)).at(person);
    visits.observe("y", Normal::new(mean, 1.0), m.input("y", visits));
}

#[test]
fn rows_go_with_the_groups_that_are_sharded() {
    agrees(&LAYOUTS[1..4], 1e-4, |job| {
        let visits = || {
            job.share(40).flat_map(|person| (0..1 + person % 4).map(move |visit| (person, visit)))
        };
        let data = Data::new()
            .with("person", Column::of_labels(visits().map(|(person, _)| format!("p{person}"))))
            .with(
                "y",
                Vec::from_iter(visits().map(|(person, visit)| (person * 7 % 5 + visit) as f64)),
            );
        let mut fit = Svi::new(panel, AutoNormal::new()).build(&job.shard("people", data)).unwrap();
        job.global("loss", &[fit.run(100).unwrap()]);
        job.global("share", &fit.value("share").unwrap());
        job.local("is_high", &fit.posterior().with_draws(10).marginals("is_high").unwrap());
    });
}

#[test]
fn sequences_are_padded_to_each_ranks_own_longest() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
        let states = m.plate("states", 2);
        let next = states.alias("next");
        let moves = states.sample("moves", Dirichlet::new(2.0, next));
        let z = time.scan(next.index(0), |z| time.sample("z", Categorical::new(moves.at(z), next)));
        time.observe("y", Normal::new(2.0 * z - 1.0, 1.0), m.input("y", (rows, time)));
    };
    agrees(&LAYOUTS[2..4], 1e-4, |job| {
        let own = job.share(22);
        let cell = |row: usize, step: usize| (step <= row).then(|| ((row * step) as f64).sin());
        let y = own.clone().flat_map(|row| (0..own.end).map(move |step| cell(row, step)));
        let data = Data::new()
            .with("y", Vec::from_iter(y))
            .with("lengths", Vec::from_iter(own.map(|row| row + 1)));
        let mut fit = Svi::new(model, AutoDelta::new()).build(&job.shard("rows", data)).unwrap();
        job.global("loss", &[fit.run(100).unwrap()]);
        job.global("moves", &fit.value("moves").unwrap());
    });
}

#[test]
fn a_series_that_all_rows_share() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let days = m.plate("days", 12);
        let trend =
            days.scan(Value::from(0.0), |last| days.sample("trend", Normal::new(last, 1.0)));
        rows.observe(
            "y",
            Normal::new(trend.at(m.indices("day", rows, days)), 1.0),
            m.input("y", rows),
        );
    };
    agrees(&LAYOUTS[2..4], 1e-4, |job| {
        let days = Vec::from_iter(job.share(60).map(|row| row / 5));
        let data = job.shard("rows", Data::new().with("day", &days).with("y", &days));
        let mut fit = Svi::new(model, AutoNormal::new()).build(&data).unwrap();
        job.global("loss", &[fit.run(100).unwrap()]);
        job.global("trend", &fit.posterior().mean("trend").unwrap());
    });
}

fn line(m: &Trace, has_slope: bool) {
    let rows = m.plate("rows", ..);
    let slope = m.sample("slope", Normal::new(0.0, if has_slope { 10.0 } else { 0.01 }));
    let mean = m.sample("mean", Normal::new(0.0, 10.0)) + slope * m.input("x", rows);
    rows.observe(
        "y",
        Normal::new(mean, m.sample("noise", HalfNormal::new(2.0))),
        m.input("y", rows),
    );
}

fn line_data(job: &Job) -> Data<'static> {
    let x = normals(ROWS, 3);
    let y: Vec<f64> =
        x.iter().zip(normals(ROWS, 4)).map(|(x, noise)| 1.0 + 2.0 * x + noise).collect();
    let own = job.share(ROWS);
    job.shard("rows", Data::new().with("x", x[own.clone()].to_vec()).with("y", y[own].to_vec()))
}

#[test]
fn a_fit_with_no_settings() {
    agrees(&LAYOUTS, 1e-4, |job| {
        let mut fit = Svi::new(gmm, AutoDelta::new()).fit(&points(job, 2003)).unwrap();
        let mut locs = fit.value("locs").unwrap().into_vec();
        locs.sort_by(f64::total_cmp);
        job.global("locs", &locs);
        job.global("loss", &[fit.loss().unwrap()]);

        let data = line_data(job);
        let mut fit =
            Svi::new(|m: &Trace| line(m, true), AutoMultivariateNormal::new()).fit(&data).unwrap();
        job.global("slope", &fit.posterior().mean("slope").unwrap());
        let mut fit = Svi::new(|m: &Trace| line(m, true), AutoLaplace::new()).fit(&data).unwrap();
        job.global("variance", &fit.posterior().variance("slope").unwrap());

        let mut fit = Svi::new(regression, AutoNormal::new()).fit(&rows(job, 60)).unwrap();
        job.global("w", &fit.value("w.loc").unwrap());
        job.local("level", &fit.value("level.loc").unwrap());
    });
}

/// Chains part at the first rounding, so their answers agree only as Monte Carlo estimates do. The
/// slope's standard deviation is 0.07.
#[test]
fn nuts_and_its_scores() {
    agrees(&LAYOUTS[1..4], 0.03, |job| {
        let data = line_data(job);
        let scores = [true, false].map(|has_slope| {
            let model = |m: &Trace| line(m, has_slope);
            let draws = Nuts::new(model).chains(2).tune(200).draws(400).run(&data).unwrap();
            let summary = draws.summary().unwrap();
            let slope = summary.row("slope").unwrap();
            job.global(&format!("slope {has_slope}"), &[slope.mean, slope.sd, slope.r_hat]);
            draws.posterior(model, &data).unwrap().loo("y").unwrap()
        });
        let comparison = compare([("slope", &scores[0]), ("none", &scores[1])]).unwrap();
        let worse = &comparison.models[1];
        job.global("loo", &[scores[0].elpd, worse.difference, worse.difference_error]);
    });
}

#[test]
fn nuts_with_a_latent_for_each_row() {
    agrees(&LAYOUTS[2..4], 0.15, |job| {
        let data = rows(job, 40);
        let draws = Nuts::new(regression).chains(2).tune(300).draws(1000).run(&data).unwrap();
        job.global("w", &draws.mean("w").unwrap());
        job.global("effect", &draws.posterior(regression, &data).unwrap().mean("effect").unwrap());
        job.local("level", &draws.mean("level").unwrap());
        job.global("waic", &[draws.posterior(regression, &data).unwrap().waic("y").unwrap().elpd]);
    });
}

/// Ranks draw other batches than one process does. The mean's standard deviation is 0.014.
#[test]
fn minibatches_and_streams_are_scaled_by_all_the_rows() {
    let model = |m: &Trace, is_subsampled: bool| {
        let rows = m.plate("rows", ..);
        let batch = if is_subsampled { rows.subsample("batch", 500) } else { rows };
        let mean = m.sample("mean", Normal::new(0.0, 10.0));
        batch.observe("y", Normal::new(mean, 1.0), m.input("y", rows).at(batch));
    };
    agrees(&LAYOUTS[2..4], 0.02, |job| {
        let ys = Vec::from_iter((0..5000).map(|row| f64::from(row) / 2500.0));
        let all = Expression::new(|m| m.input("y", m.dim("rows", ..)))
            .evaluate(&Data::new().with("y", &ys));
        let path = job.folder.join(format!("{}.parquet", job.rank()));
        Frame::along(["rows"])
            .with("y", all.unwrap().value())
            .unwrap()
            .write_parquet(&path)
            .unwrap();
        let stream = Parquet::open(&path).unwrap().slice(job.share(5000)).stream("rows", 500);
        for (is_subsampled, data) in
            [(true, Data::new().with("y", &ys[job.share(5000)])), (false, stream)]
        {
            let svi =
                Svi::new(|m: &Trace| model(m, is_subsampled), AutoNormal::new()).particles(16);
            let svi = svi.optimizer(Adam::new(0.05).betas(0.9, 0.99).decay_to(1e-4, 3000));
            let mut fit = svi.build(&job.shard("rows", data)).unwrap();
            fit.run(3000).unwrap();
            let [loc, scale] = ["mean.loc", "mean.scale"].map(|name| fit.value(name).unwrap()[0]);
            job.global(&format!("{is_subsampled}"), &[3.0 * (loc - 1.0), 20.0 * scale]);
        }
    });
}

#[test]
fn streams_of_unequal_lengths_are_fitted_along_a_ridge_and_written_apart() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let groups = m.plate("groups", 100);
        let effect = groups.sample("effect", Normal::new(0.0, 0.5));
        let mean = m.sample("intercept", Normal::new(0.0, 100.0))
            + effect.at(m.indices("group", rows, groups));
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    };
    agrees(&LAYOUTS[2..4], 0.01, |job| {
        let all = Expression::new(|m| 3.0 + m.noise(m.dim("rows", 20_000)).normal());
        let ys = all.evaluate(&Data::new()).unwrap();
        let groups = Expression::new(|m| m.input("group", m.dim("rows", ..)))
            .evaluate(&Data::new().with("group", Vec::from_iter((0..20_000).map(|row| row / 200))));
        let path = job.folder.join(format!("{}.parquet", job.rank()));
        let frame = Frame::along(["rows"]).with("y", ys.value()).unwrap();
        frame.with("group", groups.unwrap().value()).unwrap().write_parquet(&path).unwrap();
        let stream = Parquet::open(&path).unwrap().slice(job.share(20_000)).stream("rows", 700);
        let data = job.shard("rows", stream);
        let mut fit = Svi::new(model, AutoDelta::new()).fit(&data).unwrap();
        job.global("intercept", &[fit.value("intercept").unwrap()[0] - 3.0]);

        let answer =
            |mut own: Posterior| Frame::along(["rows"]).with("y", &own.predictive("y")?.mean());
        fit.write_rows(&data, job.folder.join("out.parquet"), answer).unwrap();
        let name = ["out.parquet", "out.rank-1.parquet", "out.rank-2.parquet"][job.rank()];
        let written = Parquet::open(job.folder.join(name)).unwrap().read(["rows"]).unwrap();
        let numbers = Expression::new(|m| m.input("rows", m.dim("all", ..))).evaluate(&written);
        assert!(numbers.unwrap().value().iter().map(|&row| row as usize).eq(job.share(20_000)));
    });
}

#[test]
fn ranks_that_all_have_the_same_rows_are_warned() {
    agrees(&LAYOUTS[1..2], 0.0, |job| {
        let svi = Svi::new(gmm, AutoNormal::new());
        let copies = job.shard("points", Data::new().with("x", two_clusters(500)));
        let warnings =
            [copies, points(job, 500)].map(|data| svi.build(&data).unwrap().warnings().len());
        assert_eq!(warnings, [usize::from(job.cluster.is_some()), 0]);
        job.text("ran", true);
    });
}
