//! Histories, pictures and diagrams. `SUMOUT_PICTURES` names a folder to keep the pictures in.

mod common;

use std::path::PathBuf;

use common::{gmm, two_clusters};
use expect_test::expect;
use sumout::prelude::*;
use sumout::{ErrorKind, History};

const HOSTILE: &str = "<script>&\"\u{1}";

struct Picture {
    texts: Vec<String>,
    curves: usize,
}

/// Reads the picture that `plot` writes, which must be well formed.
fn picture(name: &str, plot: impl FnOnce(PathBuf) -> sumout::Result<()>) -> Picture {
    let scratch = tempfile::tempdir().unwrap();
    let path = std::env::var_os("SUMOUT_PICTURES")
        .map_or(scratch.path().into(), PathBuf::from)
        .join(format!("{name}.svg"));
    plot(path.clone()).unwrap();
    let text = std::fs::read_to_string(path).unwrap();
    let svg = roxmltree::Document::parse(&text).unwrap();
    assert!(!text.contains("NaN"));
    assert!(!svg.descendants().any(|node| node.has_tag_name("script")));
    let mut picture = Picture { texts: Vec::new(), curves: 0 };
    for node in svg.descendants() {
        if node.has_tag_name("text")
            && let Some(text) = node.text()
        {
            picture.texts.push(text.trim().to_owned());
        }
        if node.attribute("points").is_some_and(|points| points.split_whitespace().count() > 9) {
            picture.curves += 1;
        }
    }
    picture
}

#[test]
fn a_history_is_an_even_sample_of_fixed_size() {
    let mut fit =
        Svi::new(gmm, AutoDelta::new()).build(&Data::new().with("x", two_clusters(10))).unwrap();
    let mut history = History::new();
    let mut all = Vec::new();
    for _ in 0..5 {
        fit.run_with(1000, |step| {
            all.push((step.loss(), step.gradient_norms().last().unwrap().1));
            history.record(step)
        })
        .unwrap();
    }
    assert_eq!(history.steps(), (1..=5000).step_by(8).collect::<Vec<_>>());
    let (name, norms) = history.gradient_norms().last().unwrap();
    assert_eq!(name, "locs");
    let recorded = history.losses().iter().copied().zip(norms.iter().copied());
    assert!(recorded.eq(all.into_iter().step_by(8)));
}

#[test]
fn each_picture_has_its_curves_and_shows_names_as_text() {
    let points = two_clusters(200);
    let labels = ["low", HOSTILE];
    let data = Data::new().with("x", &points).labels("components", labels);
    let mut fit = Svi::new(gmm, AutoNormal::new().start_at("locs", [1, 9])).build(&data).unwrap();
    let history = fit.run_with_bar(1500).unwrap();
    assert_eq!(picture("loss", |path| history.plot_loss(path)).curves, 2);
    let Picture { texts, curves } = picture("norms", |path| history.plot_gradient_norms(path));
    assert_eq!(curves, 6);
    assert!(texts.contains(&"locs.scale".into()));
    assert_eq!(picture("memory", |path| fit.plot_memory(path)).curves, 4);
    let density = |x: f64| 0.01 * x.abs();
    let histogram = |path| sumout::plot_histogram(HOSTILE, &points, density, path);
    assert_eq!(picture("histogram", histogram).curves, 2);

    let draws = fit
        .posterior()
        .with_draws(1000)
        .keep(&Keep::in_memory().sites(["locs", "scale", "z"]))
        .unwrap();
    let Picture { texts, curves } =
        picture("posterior", |path| draws.plot(["locs", "scale"], path));
    assert_eq!(curves, 6, "{texts:?}");
    assert!(texts.contains(&"locs[<script>&\" ]".into()), "{texts:?}");
    assert_eq!(draws.plot(["z"], "unwritten.svg").unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(history.plot_loss("no/such/folder.svg").unwrap_err().kind(), ErrorKind::File);
}

#[test]
fn bands_follow_their_arrays_in_any_order_of_x() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        rows.observe("y", Normal::new(m.input("x", rows), 1.0), m.input("y", rows));
    };
    let x = [5, 3, 1, 4, 2, 6];
    let mut fit = Svi::new(model, ()).build(&Data::new().with("x", x).with("y", x)).unwrap();
    let drawn = fit.posterior().predictive("y").unwrap();
    let twice: Vec<i32> = [x, x.map(|x| x + 6)].concat();
    let bands = |path| sumout::plot_bands(HOSTILE, &twice, [1.0, f64::NAN], [&drawn, &drawn], path);
    assert_eq!(picture("bands", bands).curves, 3);
    let error = sumout::plot_bands("", &twice, x, [&drawn], "unwritten.svg").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DimensionMismatch);
}

#[test]
fn nothing_constants_and_extremes_still_make_a_picture() {
    assert_eq!(picture("empty", |path| History::new().plot_loss(path)).curves, 0);
    assert_eq!(picture("empty", |path| History::new().plot_gradient_norms(path)).curves, 0);
    for values in [
        &[][..],
        &[3.0],
        &[0.0, 0.0],
        &[1e-320, 2e-320],
        &[1e17, 1e17 + 16.0],
        &[-1e299, 1e299, f64::NAN, f64::INFINITY],
    ] {
        let edge = picture("edge", |path| sumout::plot_histogram("", values, |x| x, path));
        assert!(edge.texts.contains(&"data".into()));
    }
}

#[test]
fn a_diagram_has_plates_kinds_and_dependence_through_time() {
    let model = |m: &Trace| {
        let states = m.plate("states", 2);
        let rows = m.plate("rows", ..);
        let next = states.alias("next");
        let time = rows.plate("time", ..);
        let moves = states.sample("moves", Dirichlet::new(1.0, next));
        let z = time.scan(next.index(0), |z| time.sample("z", Categorical::new(moves.at(z), next)));
        let mean = m.deterministic("a \"mean\" \\N", z * m.param("gap", (), 1.0));
        time.observe("y", Normal::new(mean, 1.0), m.input("y", (rows, time)));
    };
    expect![[r#"
        digraph {
          labelloc=b; labeljust=r; fontname=Helvetica; node [fontname=Helvetica];
          n3 [label="gap", shape=plain];
          subgraph cluster_0_0 { style=rounded; label="states 2";
          n0 [label="moves\nDirichlet", shape=ellipse];
          }
          subgraph cluster_1_0 { style=rounded; label="rows";
          subgraph cluster_1_1 { style=rounded; label="time";
          n1 [label="z\nCategorical", peripheries=2];
          n2 [label="y\nNormal", style=filled, fillcolor=gray85];
          n4 [label="a \"mean\" \\N", shape=box];
          }
          }
          n0 -> n1;
          n1 -> n1 [style=dashed];
          n4 -> n2;
          n1 -> n4;
          n3 -> n4;
        }
    "#]]
    .assert_eq(&sumout::diagram(model).unwrap());
}

#[test]
fn a_predictive_check_shows_densities_or_shares() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let mean = m.sample("mean", Normal::new(0.0, 10.0));
        let noise = Normal::new(mean, m.sample("scale", HalfNormal::new(10.0)));
        rows.mask(m.present("x", rows)).observe("x", noise, m.input("x", rows));
        rows.observe(
            "calls",
            Poisson::new(m.sample("rate", HalfNormal::new(5.0))),
            m.input("calls", rows),
        );
    };
    let mut x = two_clusters(200);
    x[7] = f64::NAN;
    let calls = Vec::from_iter((0..200).map(|row| row * row % 11 / 2));
    let mut fit = Svi::new(model, AutoNormal::new())
        .fit(&Data::new().with("x", &x).with("calls", &calls))
        .unwrap();
    let mut posterior = fit.posterior().with_draws(400);
    let densities = picture("check", |path| posterior.plot_predictive_check("x", path));
    assert_eq!(densities.curves, 41);
    let shares = picture("counts", |path| posterior.plot_predictive_check("calls", path));
    assert!(shares.texts.contains(&"share of the rows".into()));
    let error = posterior.plot_predictive_check("rate", "unwritten.svg").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownName);

    let held_out = Data::new().with("x", &x[..50]).with("calls", &calls[..50]);
    let mut ahead = posterior.predict("rows", &held_out).unwrap();
    assert_eq!(picture("held_out", |path| ahead.plot_predictive_check("x", path)).curves, 41);
}

#[test]
fn censored_data_are_not_compared_with_true_values() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let time = Exponential::new(1.0).right_censored(m.flags("is_alive", rows));
        rows.observe("time", time, m.input("time", rows));
    };
    let data = Data::new().with("time", [1, 2]).with("is_alive", [false, true]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    let error = fit.posterior().plot_predictive_check("time", "unwritten.svg").unwrap_err();
    assert!(error.to_string().contains("only bounds"), "{error}");
}

#[test]
fn a_forest_has_each_label() {
    let model = |m: &Trace| {
        let farms = m.plate("farms", ..);
        farms.sample("level", Normal::new(farms.positions(), 1.0));
    };
    let labels = ["north", "The long meadow by the river", HOSTILE, "south"];
    let mut fit =
        Svi::new(model, AutoNormal::new()).build(&Data::new().labels("farms", labels)).unwrap();
    let draws = fit.posterior().prior_predictive("level").unwrap();
    let forest = picture("forest", |path| sumout::plot_forest("Levels", &draws, path));
    assert!(
        ["north", labels[1], "<script>&\"", "south"]
            .iter()
            .all(|&own| forest.texts.contains(&own.into()))
    );
    let mut fit =
        Svi::new(model, AutoNormal::new()).build(&Data::new().size("farms", 501)).unwrap();
    let error = sumout::plot_forest("", &fit.posterior().draws("level").unwrap(), "unwritten.svg");
    assert_eq!(error.unwrap_err().kind(), ErrorKind::TooLarge);
}

#[cfg(feature = "nuts")]
#[test]
fn pairs_show_where_a_funnel_diverges() {
    let model = |m: &Trace| {
        let spread = m.sample("log spread", Normal::new(0.0, 3.0));
        m.plate("groups", ..).sample("effect", Normal::new(0.0, spread.exp()));
    };
    let draws =
        Nuts::new(model).chains(2).run(&Data::new().labels("groups", ["a", "b", "c"])).unwrap();
    let diverged: f64 = draws.statistic("diverging").unwrap().iter().sum();
    let pairs =
        picture("pairs", |path| draws.plot_pairs(["effect[a]", "effect[c]", "log spread"], path));
    assert!(diverged > 0.0 && pairs.texts.contains(&format!("{diverged} diverged")));
    assert!(
        pairs.texts.contains(&"effect[c]".into()) && !pairs.texts.contains(&"effect[b]".into())
    );
    picture("all_pairs", |path| draws.plot_pairs(["effect", "log spread"], path));
    for (names, kind) in
        [(&["log spread"][..], ErrorKind::InvalidSetting), (&["effect[z]"], ErrorKind::UnknownName)]
    {
        assert_eq!(
            draws.plot_pairs(names.iter().copied(), "unwritten.svg").unwrap_err().kind(),
            kind
        );
    }
}
