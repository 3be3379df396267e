//! Data in and out: arrays, labels and missing cells.

mod common;

use approx::assert_abs_diff_eq;
use common::loss_and_gradients;
use ndarray::{Array2, array, s};
use sumout::prelude::*;
use sumout::{Draws, ErrorKind, Table};

fn cells(m: &Trace) {
    let rows = m.plate("rows", ..);
    let columns = m.plate("columns", ..);
    let x = m.deterministic("twice", 2.0 * m.input("x", (rows, columns)));
    rows.cross(columns).observe("x", Normal::new(m.param("mean", columns, 0.0), 1.0), x);
}

#[test]
fn an_ndarray_in_any_layout_settles_its_sizes_and_comes_back_in_its_shape() {
    let wide = array![[1, 2, 3], [4, 5, 6]];
    for view in [wide.view(), wide.t(), wide.slice(s![..;-1, ..;2]), wide.slice(s![..0, ..])] {
        let mut fit = Svi::new(cells, ()).build(&Data::new().with("x", view)).unwrap();
        assert_eq!(
            fit.value("twice").unwrap().into_ndarray(),
            view.mapv(|x| 2.0 * f64::from(x)).into_dyn()
        );
    }
}

#[test]
fn a_transposed_ndarray_is_refused() {
    let data =
        Data::new().with("x", Array2::<f32>::zeros((3, 2))).size("rows", 2).size("columns", 3);
    let error = Svi::new(cells, ()).build(&data).unwrap_err().to_string();
    assert!(
        error.starts_with("`x`: its shape is [3, 2], but the model needs `rows` 2 × `columns` 3"),
        "{error}"
    );
}

fn yields(m: &Trace) {
    let farms = m.plate("farms", ..);
    let rows = m.plate("rows", ..);
    let mean = farms.sample("mean", Normal::new(0.0, 100.0)).at(m.indices("farm", rows, farms));
    m.deterministic("expected", mean);
    rows.mask(m.present("farm", rows) & m.present("y", rows)).observe(
        "y",
        Normal::new(mean, 1.0),
        m.input("y", rows),
    );
}

fn table(rows: &str) -> Table {
    Csv::new()
        .labels(["farm"])
        .numbers(["y"])
        .read_from(format!("farm,y\n{rows}").as_bytes())
        .unwrap()
}

#[test]
fn missing_cells_count_for_nothing() {
    let [whole, holed] = ["a,1\nb,2\n", "a,1\n,7\nb,2\nb,NA\n"].map(|rows| {
        loss_and_gradients(
            &mut Svi::new(yields, AutoDelta::new()).build(&table(rows).data()).unwrap(),
        )
    });
    assert_eq!(whole, holed);

    let unmasked = |m: &Trace| _ = m.indices("farm", m.dim("rows", ..), m.dim("farms", ..));
    let error = Svi::new(unmasked, ())
        .build(&Data::new().with("farm", [Some(0), None]).size("farms", 1))
        .unwrap_err();
    assert!(error.row() == [("rows".into(), 1)], "{error}");
    assert!(error.to_string().contains("present(\"farm\""), "{error}");
}

#[test]
fn a_label_keeps_its_position_whatever_order_later_data_have() {
    let folder = tempfile::tempdir().unwrap();
    let first = table("a,1\nb,2\nç,3\n");
    let later = table("ç,3\na,1\n");
    let file = folder.path().join("fit");
    let store = folder.path().join("draws");
    let svi = Svi::new(yields, AutoDelta::new().start_at("mean", [10, 20, 30]));
    let mut fit = svi.build(&first.data()).unwrap();
    fit.save(&file).unwrap();
    fit.posterior().keep(&Keep::on_disk(&store).sites(["mean"])).unwrap();
    let draws = Draws::open(&store).unwrap();
    assert_eq!(draws.summary().unwrap().rows[2].name, "mean[ç]");

    let answers = [
        fit.posterior_on(&later.data()).unwrap().mean("expected"),
        draws.posterior(yields, &later.data()).unwrap().mean("expected"),
        svi.resume(&file, &later.data()).unwrap().value("expected"),
    ];
    for answer in answers {
        assert_eq!(*answer.unwrap(), [30.0, 10.0]);
    }
    fit.set_data(&later.data()).unwrap();
    assert_eq!(*fit.value("expected").unwrap(), [30.0, 10.0]);
    assert_eq!(fit.labels("farms").unwrap(), ["a", "b", "ç"]);

    let error = fit.set_data(&table("d,1\n").data()).unwrap_err().to_string();
    assert!(error.starts_with("`farm`: `d` is not one of the labels of `farms`"), "{error}");
    let mut shuffled = svi.build(&table("b,2\na,1\nç,3\n").data()).unwrap();
    shuffled.load_parameters(&file).unwrap();
    assert_eq!(*shuffled.value("mean").unwrap(), [20.0, 10.0, 30.0]);
    assert_eq!(
        fit.set_data(&later.data().labels("farms", ["b", "a", "ç"])).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[test]
fn inputs_that_index_one_dimension_share_its_labels() {
    let games = |m: &Trace| {
        let teams = m.dim("teams", ..);
        let games = m.dim("games", ..);
        let [home, away] = ["home", "away"].map(|side| {
            m.param("skill", teams, teams.positions()).at(m.indices(side, games, teams))
        });
        m.deterministic("edge", home - away);
    };
    let data = Data::new()
        .with("home", Column::of_labels(["x", "y"]))
        .with("away", Column::of_labels(["z", "x"]));
    let edge = |data: &Data| -> sumout::Result<Vec<f64>> {
        let mut fit = Svi::new(games, ()).build(data)?;
        Ok(fit.value("edge")?.into_vec())
    };
    assert_eq!(edge(&data).unwrap(), [-2.0, 1.0]);
    assert_eq!(edge(&data.clone().labels("teams", ["w", "z", "y", "x"])).unwrap(), [2.0, -1.0]);
    assert_eq!(
        edge(&data.labels("teams", ["x", "x"])).unwrap_err().kind(),
        ErrorKind::RepeatedName
    );
}

#[test]
fn labels_are_not_numbers() {
    let error = Svi::new(cells, ())
        .build(&Data::new().with("x", Column::of_labels(["a"])).size("rows", 1))
        .unwrap_err();
    assert!(error.to_string().contains("it holds labels, not numbers"), "{error}");
    assert!(table("a,1\n").matrix(["y", "farm"]).is_err());
    assert_eq!(table("a,1\nb,2\n").matrix(["y", "y"]).unwrap(), [1.0, 1.0, 2.0, 2.0]);
}

#[test]
fn nested_arrays_have_a_shape_too() {
    let nested = Data::new().with("x", [[0, 1, 1], [1, 1, 0]]);
    assert_eq!(
        Svi::new(cells, ()).build(&nested).unwrap().value("twice").unwrap().at(&[1, 2]),
        Some(&0.0)
    );
    assert_eq!(
        Svi::new(cells, ()).build(&nested.size("rows", 3)).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[test]
fn a_mask_does_not_hide_which_size_is_open() {
    let error = Svi::new(yields, AutoDelta::new())
        .build(&Data::new().with("farm", [0, 1]).with("y", [1, 2]))
        .unwrap_err();
    assert_eq!(error.site(), Some("farms"));
}

#[test]
fn a_masked_latent_has_no_estimate_and_an_observation_no_draws() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let known = m.present("x", rows);
        let x = known.select(
            m.input("x", rows),
            rows.mask(!known).sample("guess", LogNormal::new(0.0, 1.0)),
        );
        rows.observe("y", Normal::new(x, 0.1), 2.0);
    };
    let data = Data::new().with("x", [Some(2.0), None]);
    let mut fit = Svi::new(model, AutoNormal::new()).build(&data).unwrap();
    fit.run(2000).unwrap();
    assert_abs_diff_eq!(fit.value("guess").unwrap()[1], 2.0, epsilon = 0.1);
    let draws = fit.posterior().keep(&Keep::in_memory()).unwrap();
    let means = draws.get("guess").unwrap().mean();
    assert_eq!(means.len(), 2, "{means:?}");
    assert!(means[0].is_nan(), "{means:?}");
    assert_abs_diff_eq!(means[1], 2.0, epsilon = 0.1);
    assert!(fit.posterior().summary().unwrap().row("guess[0]").unwrap().mean.is_nan());

    let mut replayed = draws.posterior(model, &data).unwrap();
    let medians = replayed.predictive("y").unwrap().quantiles(&[0.5]).unwrap();
    assert_abs_diff_eq!(medians[..], [2.0, 2.0][..], epsilon = 0.1);
    assert_eq!(replayed.mean("y").unwrap_err().kind(), ErrorKind::InvalidValue);
    #[cfg(feature = "nuts")]
    {
        let nuts = Nuts::new(model).chains(1).tune(200).draws(200).start_from(&draws);
        let means = nuts.run(&data).unwrap().mean("guess").unwrap();
        assert_eq!(means.len(), 2, "{means:?}");
        assert!(means[0].is_nan(), "{means:?}");
        assert_abs_diff_eq!(means[1], 2.0, epsilon = 0.1);
    }
}

#[test]
fn positions_are_not_kept_under_new_labels() {
    let games = |m: &Trace| {
        let teams = m.dim("teams", ..);
        let games = m.plate("games", ..);
        games.factor(
            "same",
            1.0 * m.indices("home", games, teams).eq(m.indices("away", games, teams)),
        );
    };
    let data = Data::new()
        .with("home", Column::of_labels(["x", "y"]))
        .with("away", Column::of_labels(["y", "x"]));
    let mut fit = Svi::new(games, ()).build(&data).unwrap();
    fit.set_data(&Data::new().with("away", Column::of_labels(["y", "y"]))).unwrap();
    assert_eq!(fit.loss().unwrap(), -1.0);
    let error = fit.set_data(&Data::new().with("away", Column::of_labels(["z", "y"]))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::MissingInput);
    assert_eq!(error.site(), Some("home"));
}
