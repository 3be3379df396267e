//! Folders as other tools lay them out.

use sumout::Parquet;
use sumout::arrow_array::{Int32Array, NullArray};
use sumout::prelude::*;

use crate::writing::{batch, by_shop, column, floats, folder_of_sales, numbers, write};

#[test]
fn a_slice_has_those_rows_of_the_files_in_order() {
    let folder = folder_of_sales(200);
    let table = Parquet::open(folder.path()).unwrap();
    assert_eq!(table.rows(), 200);
    for (rows, expected) in
        [(0..200, 0..200), (13..131, 13..131), (190..999, 190..200), (300..400, 0..0)]
    {
        let data = table.clone().slice(rows).read(["id"]).unwrap();
        assert_eq!(numbers(&data, "id", 1).unwrap(), Vec::from_iter(expected.map(f64::from)));
    }
    let inner = table.slice(50..100).slice(48..60).read(["id"]).unwrap();
    assert_eq!(numbers(&inner, "id", 1).unwrap(), [98.0, 99.0]);
}

#[test]
fn files_may_differ_in_order_case_and_width_and_may_be_empty() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    write(&path("a.parquet"), &batch([("x", floats([1.0])), ("y", floats([9.0]))]), 9);
    write(
        &path("b.PARQUET"),
        &batch([("y", floats([9.0])), ("X", column(Int32Array::from(vec![2])))]),
        9,
    );
    write(&path("c.parquet"), &batch([("x", floats([]))]), 9);
    write(&path("d/000000_0"), &batch([("x", column(NullArray::new(1)))]), 9);
    for other in ["_SUCCESS", ".a.parquet.crc", "notes.txt"] {
        std::fs::write(path(other), "not a table").unwrap();
    }
    let data = Parquet::open(folder.path()).unwrap().read(["x"]).unwrap();
    assert_eq!(numbers(&data, "x", 1).unwrap(), [1.0, 2.0, -1.0]);
}

#[test]
fn the_keys_of_folders_are_columns() {
    let folder = tempfile::tempdir().unwrap();
    for (name, y) in [("shop=New%20York/year=2025", 1.0), ("shop=Oslo/year=2026", 5.0)] {
        write(&folder.path().join(name).join("0.parquet"), &batch([("y", floats([y; 2]))]), 9);
    }
    let table = Parquet::open(folder.path()).unwrap();
    assert_eq!(
        numbers(&table.read(["year"]).unwrap(), "year", 1).unwrap(),
        [2025.0, 2025.0, 2026.0, 2026.0]
    );
    for data in [table.read(["shop", "y"]).unwrap(), table.stream("rows", 4)] {
        let mut fit =
            Svi::new(by_shop, AutoDelta::new()).optimizer(Adam::new(0.05)).build(&data).unwrap();
        fit.run(1000).unwrap();
        assert_eq!(fit.labels("shops").unwrap(), ["New York", "Oslo"]);
        assert!((fit.value("mean").unwrap()[1] - 5.0).abs() < 0.05);
    }
}

#[test]
fn numbers_are_labels_if_asked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("codes.parquet");
    let codes = column(Int32Array::from(vec![90210, 10001, 90210]));
    write(&path, &batch([("shop", codes), ("y", floats([0.0; 3]))]), 2);
    let data = Parquet::open(&path).unwrap().labels(["shop"]).stream("rows", 2);
    let fit = Svi::new(by_shop, AutoDelta::new()).build(&data).unwrap();
    assert_eq!(fit.labels("shops").unwrap(), ["90210", "10001"]);
}
