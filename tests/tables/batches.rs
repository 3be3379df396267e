//! Each of Arrow's types, from memory and through a file.

use sumout::arrow_array::builder::{Float32Builder, MapBuilder, StringBuilder};
use sumout::arrow_array::types::{Float32Type, Int8Type, Int32Type};
use sumout::arrow_array::*;
use sumout::prelude::*;
use sumout::{ErrorKind, Expression, Parquet, from_arrow};

use crate::writing::{batch, column, floats, numbers, write};

/// The column `x` as one batch, as two slices, and from a file with a row group for each row.
fn ways(x: ArrayRef) -> [Data<'static>; 3] {
    let rows = batch([("x", x)]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    write(&path, &rows, 1);
    [
        from_arrow(&[rows.slice(0, 1), rows.slice(1, 0), rows.slice(1, rows.num_rows() - 1)])
            .unwrap(),
        from_arrow(&[rows]).unwrap(),
        Parquet::open(&path).unwrap().read(["x"]).unwrap(),
    ]
}

#[test]
fn scalars_are_numbers_and_nulls_are_missing() {
    let decimals = Decimal128Array::from(vec![Some(100), None, Some(0)]);
    let columns = [
        column(Float32Array::from(vec![Some(1.0), None, Some(0.0)])),
        column(Float64Array::from(vec![1.0, f64::NAN, 0.0])),
        column(Int8Array::from(vec![Some(1), None, Some(0)])),
        column(UInt64Array::from(vec![Some(1), None, Some(0)])),
        column(BooleanArray::from(vec![Some(true), None, Some(false)])),
        column(Date32Array::from(vec![Some(1), None, Some(0)])),
        column(TimestampMicrosecondArray::from(vec![Some(1_000_000), None, Some(0)])),
        column(DurationMillisecondArray::from(vec![Some(1000), None, Some(0)])),
        column(decimals.with_precision_and_scale(9, 2).unwrap()),
    ];
    for data in columns.into_iter().flat_map(ways) {
        assert_eq!(numbers(&data, "x", 1).unwrap(), [1.0, -1.0, 0.0]);
    }
}

#[test]
fn strings_and_dictionaries_are_labels_as_they_first_appear() {
    let names = vec![Some("b"), None, Some("a"), Some("b")];
    let keys = Int8Array::from(vec![Some(2), None, Some(1), Some(2)]);
    let with_unused = column(StringArray::from(vec!["unused", "a", "b"]));
    let columns = [
        column(StringArray::from(names.clone())),
        column(LargeStringArray::from(names.clone())),
        column(StringViewArray::from(names)),
        column(DictionaryArray::<Int8Type>::new(keys, with_unused)),
    ];
    let model = |m: &Trace| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let mean =
            groups.sample("mean", Flat::new(Constraint::Real)).at(m.indices("x", rows, groups));
        rows.mask(m.present("x", rows)).observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    };
    for data in columns.into_iter().flat_map(ways) {
        let data = data.with("y", [1.0, 100.0, 7.0, 3.0]);
        let mean = Svi::new(model, AutoDelta::new()).fit(&data).unwrap().value("mean").unwrap();
        assert_eq!(mean.labels("groups").unwrap(), ["b", "a"]);
        approx::assert_abs_diff_eq!(mean[..], [2.0, 7.0][..], epsilon = 1e-3);
    }
}

#[test]
fn lists_are_ragged_rows_and_fixed_lists_are_features() {
    let lists = [Some(vec![Some(1)]), None, Some(vec![Some(2), None, Some(4)]), Some(vec![])];
    let short = column(ListArray::from_iter_primitive::<Int32Type, _, _>(lists.clone()));
    let large = column(LargeListArray::from_iter_primitive::<Int32Type, _, _>(lists));
    for data in [short, large].into_iter().flat_map(ways) {
        let padded = [1, -1, -1, -1, -1, -1, 2, -1, 4, -1, -1, -1].map(f64::from);
        assert_eq!(numbers(&data, "x", 2).unwrap(), padded);
        assert_eq!(numbers(&data, "x.lengths", 1).unwrap(), [1.0, 0.0, 3.0, 0.0]);
    }
    let pairs = [Some([Some(1.0), Some(2.0)]), None, Some([None, Some(6.0)])];
    for data in ways(column(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(pairs, 2)))
    {
        assert_eq!(numbers(&data, "x", 2).unwrap(), [1.0, 2.0, -1.0, -1.0, -1.0, 6.0]);
    }
}

#[test]
fn the_fields_of_a_struct_are_inputs_and_its_nulls_are_theirs() {
    let fields = StructArray::from(batch([("a", floats([1.0, 2.0])), ("b", floats([3.0, 4.0]))]));
    let (fields, columns, _) = fields.into_parts();
    for data in ways(column(StructArray::new(fields, columns, Some(vec![false, true].into())))) {
        assert_eq!(numbers(&data, "x.a", 1).unwrap(), [-1.0, 2.0]);
        assert_eq!(numbers(&data, "x.b", 1).unwrap(), [-1.0, 4.0]);
    }
}

pub fn counts_of_words(rows: &[&[(&str, f32)]]) -> ArrayRef {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Float32Builder::new());
    for row in rows {
        for &(word, count) in *row {
            maps.keys().append_value(word);
            maps.values().append_value(count);
        }
        maps.append(true).unwrap();
    }
    column(maps.finish())
}

#[test]
fn a_map_is_a_sparse_matrix() {
    let totals = Expression::new(|m| {
        let words = m.dim("words", ..);
        m.sparse("x", m.dim("rows", ..), words).dot(m.input("price", words), words)
    });
    for data in ways(counts_of_words(&[&[("tea", 1.0), ("jam", 2.0)], &[], &[("jam", 3.0)]])) {
        let data = data.labels("words", ["jam", "tea"]).with("price", [10.0, 1.0]);
        assert_eq!(**totals.evaluate(&data).unwrap().value(), [21.0, 0.0, 30.0]);
    }
}

#[test]
fn a_column_that_no_model_can_read_fails_only_a_model_that_tries() {
    let bytes = column(BinaryArray::from(vec![&b"a"[..]]));
    let names = column(StringArray::from(vec!["a"]));
    let columns = [
        ("x", floats([1.0])),
        ("photo", bytes),
        ("name", names),
        ("y", floats([1.0])),
        ("y", floats([2.0])),
    ];
    let data = from_arrow(&[batch(columns)]).unwrap();
    assert_eq!(numbers(&data, "x", 1).unwrap(), [1.0]);
    for name in ["photo", "name", "y"] {
        let error = numbers(&data, name, 1).unwrap_err();
        assert_eq!((error.kind(), error.site()), (ErrorKind::InvalidInput, Some(name)), "{error}");
    }
    let [x, y] = ["x", "y"].map(|name| batch([(name, floats([1.0]))]));
    assert!(from_arrow(&[x, y]).unwrap_err().to_string().contains("record batch 1"));
}
