//! Results as CSV files.

use sumout::Frame;
use sumout::prelude::*;

const LABELS: [&str; 7] = ["=1+1", "@SUM(A1)", " -A1", "+44", "-1.5", "a,\"b\";=c", "Köln"];

fn levels() -> Fit {
    let model = |m: &Trace| _ = m.plate("farms", ..).sample("level", Normal::new(0.0, 9.0));
    let guide = AutoDelta::new().start_at("level", [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, -6.5]);
    Svi::new(model, guide).build(&Data::new().labels("farms", LABELS)).unwrap()
}

#[test]
fn a_label_that_looks_like_a_formula_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("levels.csv");
    let level = levels().value("level").unwrap();
    Frame::along(["farms"]).with("=level", &level).unwrap().write_csv(&path).unwrap();
    let expected = [
        r#""farms","'=level""#,
        r#""'=1+1",0"#,
        r#""'@SUM(A1)",1"#,
        r#""' -A1",2"#,
        "+44,3",
        "-1.5,4",
        r#""a,""b"";=c",5"#,
        r#""Köln",-6.5"#,
    ];
    assert_eq!(Vec::from_iter(std::fs::read_to_string(&path).unwrap().lines()), expected);
}

#[test]
fn summaries_and_draws_are_read_back_by_their_labels() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("results.csv");
    let draws = levels().posterior().with_draws(3).keep(&Keep::in_memory()).unwrap();
    draws.summary().unwrap().to_frame().write_csv(&path).unwrap();
    let table = Csv::new().labels(["name"]).numbers(["mean", "r_hat"]).read(&path).unwrap();
    assert_eq!(table.labels("name").unwrap()[6], "level[Köln]");
    assert_eq!(table.column("mean").unwrap()[6], -6.5);
    assert!(table.column("r_hat").unwrap()[6].is_nan());

    draws.to_frame().unwrap().write_csv(&path).unwrap();
    let table = Csv::new().numbers(["draws", "level[Köln]"]).read(&path).unwrap();
    assert_eq!(table.matrix(["draws", "level[Köln]"]).unwrap(), [0.0, -6.5, 1.0, -6.5, 2.0, -6.5]);
    let nowhere = draws.to_frame().unwrap().write_csv(folder.path().join("no/such.csv"));
    assert_eq!(nowhere.unwrap_err().kind(), sumout::ErrorKind::File);
}

#[test]
fn columns_of_ones_own_go_beside_results() {
    let model = |m: &Trace| _ = m.plate("days", 2).sample("level", Normal::new(0.0, 1.0));
    let svi = Svi::new(model, AutoDelta::new().start_at("level", [1, 2]));
    let mut fit = svi.build(&Data::new()).unwrap();
    let frame =
        Frame::along(["days"]).with_column("shop", Column::of_labels(["=A1", "b"])).unwrap();
    let frame = frame.with("level", &fit.value("level").unwrap()).unwrap();
    let frame = frame.with_column("seen", [0.5, f64::NAN]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("levels.csv");
    frame.write_csv(&path).unwrap();
    let table = Csv::new().labels(["shop"]).numbers(["level", "seen"]).read(&path).unwrap();
    assert_eq!(table.labels("shop").unwrap(), ["'=A1", "b"]);
    assert_eq!(table.column("level").unwrap(), [1.0, 2.0]);
    assert!(table.column("seen").unwrap()[1].is_nan());
    assert_eq!(frame.with_column("short", [1]).unwrap_err().site(), Some("short"));

    let kept = fit.posterior().keep(&Keep::in_memory()).unwrap().get("level").unwrap();
    let error = Frame::along(["draws", "days"]).with("level", &kept).unwrap_err();
    assert!(error.to_string().contains("list `chains`"), "{error}");
}
