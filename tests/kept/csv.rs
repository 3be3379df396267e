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
