//! The Rust half of `.ci/tables_check.py`.

use std::path::PathBuf;

use sumout::prelude::*;
use sumout::{Frame, Parquet};

use crate::writing::{by_shop, numbers};

#[test]
#[ignore = "it needs the files that .ci/tables_check.py writes"]
fn tables_come_from_python_and_go_back() {
    let folder = PathBuf::from(std::env::var_os("SUMOUT_TABLES").unwrap());
    let mut count = 0;
    for entry in std::fs::read_dir(folder.join("in")).unwrap() {
        let path = entry.unwrap().path();
        println!("{}", path.display());
        let table = Parquet::open(&path).unwrap();
        let data = table.read(["doses", "count", "day"]).unwrap();
        assert_eq!(numbers(&data, "doses", 2).unwrap()[..6], [1.0, -1.0, 2.0, 3.0, -1.0, -1.0]);
        assert_eq!(numbers(&data, "count", 1).unwrap()[..3], [7.0, -1.0, 9.0]);
        assert_eq!(numbers(&data, "day", 1).unwrap()[..2], [0.0, 1.0]);

        let stream = table.stream("rows", 4);
        let mut fit =
            Svi::new(by_shop, AutoNormal::new()).fit(&table.read(["shop", "y"]).unwrap()).unwrap();
        let out = folder.join("out").join(path.file_name().unwrap());
        std::fs::create_dir_all(&out).unwrap();
        let draws = fit.posterior().keep(&Keep::in_memory()).unwrap();
        draws.to_frame().unwrap().write_parquet(out.join("draws.parquet")).unwrap();
        draws.summary().unwrap().to_frame().write_parquet(out.join("summary.parquet")).unwrap();
        let means = Frame::along(["shops"]).with("mean", &fit.value("mean").unwrap());
        means.unwrap().write_parquet(out.join("shops.parquet")).unwrap();
        let predict = |mut posterior: sumout::Posterior| {
            Frame::along(["rows"]).with("y", &posterior.predictive("y")?)
        };
        fit.write_rows(&stream, out.join("rows.parquet"), predict).unwrap();
        count += 1;
    }
    assert!(count > 0);
}
