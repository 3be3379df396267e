//! Files as people save them.

use sumout_data::Csv;

fn read(text: impl AsRef<[u8]>) -> Result<Vec<f64>, String> {
    let table =
        Csv::new().numbers(["x"]).read_from(text.as_ref()).map_err(|error| error.to_string())?;
    Ok(table.column("x").unwrap().to_vec())
}

#[test]
fn every_dialect_gives_the_same_numbers() {
    let utf16: Vec<u8> = "\u{feff}id\tx\r\na\t1.5\r\nb\t-1234.25\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(read(utf16).unwrap(), [1.5, -1234.25]);
    for text in [
        "id,x\na,1.5\nb,-1234.25",
        "\u{feff}x,id\r\n1.5,a\r\n-1234.25,b\r\n",
        "id;X\na;1,5\nb;-1.234,25\n",
        "sep=;\nid;x\na;1,5\n;\n\nb;−1 234,25\n",
        "x\nExported today\n\nid, x ,\na, \"1.5\",\nb,\"-1,234.25\",\n",
        "x\n1,5\n-1234,25\n",
        "id|x\ra|15e-1\rb|-1234.25\r",
    ] {
        assert_eq!(read(text).unwrap(), [1.5, -1234.25], "{text:?}");
    }
}

#[test]
fn missing_cells_are_nan() {
    let cells = read("id,x\na,\nb,NA\nc,n/a\nd,2").unwrap();
    assert_eq!(
        cells.iter().map(|cell| cell.is_nan()).collect::<Vec<_>>(),
        [true, true, true, false]
    );
}

#[test]
fn what_is_ambiguous_or_malformed_names_its_place() {
    for (text, expected) in [
        ("id;x\na;1,234\nb;2", "line 2, column `x`: `1,234` could have"),
        ("id;x\na;1.234", "line 2, column `x`: `1.234` could have"),
        ("id;x\na;1.5\nb;2,5", "line 3, column `x`: `2,5` does not have the column's decimal mark"),
        ("id,x\na,1\nb,tall", "line 3, column `x`: `tall` is not a number"),
        ("id,x\na,1,5", "line 2 has 3 cells, but the header has 2"),
        ("id,x\na", "line 2 has 1 cells"),
        ("id,y\na,1", "no column `x`; its columns are `id` and `y`"),
        ("x,x\n1,2", "columns 1 and 2 are both called `x`"),
        ("id,x\na,1\nb,2\nTotal,3", "line 4 looks like a summary"),
        ("", "it is empty"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    let settled = Csv::new()
        .numbers(["x"])
        .decimal_comma(true)
        .read_from("id;x\na;1,234".as_bytes())
        .unwrap();
    assert_eq!(settled.column("x").unwrap(), [1.234]);
}

fn error_of(csv: Csv, text: &str) -> String {
    csv.read_from(text.as_bytes()).unwrap_err().to_string()
}

#[track_caller]
fn assert_has(text: String, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn what_r_pandas_numpy_and_cmdstan_write_needs_no_settings() {
    for text in [
        "\"\",\"name\",\"x\"\n\"1\",\"a b\",1.5\n\"2\",\"c\",-2\n",
        "\"name\" \"x\"\n\"1\" \"a b\" 1.5\n\"2\" \"5\\\" pipe\" -2\n",
        "\"name\" \"x\"\n\"1\" \"a\" 1.5\n\"2\" \"\" -2\n",
        "\"x\"\n\"1\" 1.5\n\"2\" -2\n",
        "\"name\";\"x\"\n\"1\";10;1,5\n\"2\";20;-2\n",
        "\"name\",\"x\"\n\"1\",\"a \\\"b\\\", c\",1.5\n\"2\",\"c\",-2\n",
        "name\tx\nMazda RX4\ta\t1.5\nValiant\tb\t-2\n",
        "name x\n1 a 1.5\n2 b -2\n",
        "The x of each name\n\n  name      x\n  \"a b\"   1.5\n  c \t -2  \n",
        "Name x\nname x\na 1.5\nb -2\n",
        ",name,x\n0,\"two\nlines\",1.5\n1,c,-2.0\n",
        "# y x\n1.0e+00 1.5e+00\n2.0e+00 -2.0e+00\n",
        "# y,x\n1,1.5\n2,-2\n",
        "# model = x\n#   x = 1\nlp__,x\n# Adaptation terminated\n# 0.5, a\n-7,1.5\n-8,-2\n# \n#  Elapsed Time: 0.1\n",
        "colour,x\n#ff0000,1.5\n# a comment\nred,-2\n",
        "Exported,2026-01-31\nname,x\n#N/A,1.5\nb,-2\n",
    ] {
        assert_eq!(read(text), Ok(vec![1.5, -2.0]), "{text:?}");
        assert_eq!(read(text.replace('\n', "\r\n")), Ok(vec![1.5, -2.0]), "{text:?}");
    }
    let names = Csv::new().labels([""]).read_from("a\tb\nMazda\t1\t2\n".as_bytes());
    assert_eq!(names.unwrap().labels("").unwrap(), ["Mazda"]);
    assert!(read("x\n1\n\"\"\n\n2\n").unwrap()[1].is_nan());
}

#[test]
fn a_header_may_be_longer_than_a_title() {
    let names = String::from_iter((0..60_000).map(|at| format!("theta.{at},")));
    assert_eq!(read(format!("# a\n{names}x\n# b\n{}7\n", "0,".repeat(60_000))), Ok(vec![7.0]));
}

#[test]
fn a_stray_quote_loses_no_rows() {
    let with = |notes: &[(usize, &str)]| {
        let note = |line: usize| notes.iter().find(|own| own.0 == line).map_or("fine", |own| own.1);
        format!(
            "x,note\n{}",
            String::from_iter((2..=10_000).map(|line| format!("{line},{}\n", note(line))))
        )
    };
    for notes in [
        &[(12, "\"open")][..],
        &[(12, "\"a"), (50, "\"b")],
        &[(12, "\""), (13, "\"")],
        &[(12, "\"a"), (13, "\"b\"")],
    ] {
        assert_has(read(with(notes)).unwrap_err(), &["line 12 opens a quote", "Csv::quotes"]);
        let plain = Csv::new().numbers(["x"]).quotes(false).read_from(with(notes).as_bytes());
        assert_eq!(plain.unwrap().rows(), 9999);
    }
    assert_has(read(with(&[(10_000, "\"last")])).unwrap_err(), &["line 10000 opens"]);
    let trusted =
        Csv::new().numbers(["x"]).quotes(true).read_from("x,note\n1,\"a\nb, c\"\n".as_bytes());
    assert_eq!(trusted.unwrap().rows(), 1);
}

#[test]
fn no_row_becomes_the_header() {
    for text in [
        "sex,n\nm,1\nf,2\nm,3",
        "sex,n\nf,2\nm,3",
        "sex,hair\nm,red\nf,dark\nm,fair",
        "sex\nm\nf\nm",
        "sex,n\nm,1\nf,?\nm,3",
    ] {
        assert_has(
            error_of(Csv::new().labels(["f"]), text),
            &["starts on line 1", "`sex`", "skip_lines"],
        );
    }
    let years = "Source,ONS\ncountry,2019\nFiji,7\n";
    assert_has(error_of(Csv::new().numbers(["2019"]), years), &["skip_lines(1)"]);
    assert_eq!(
        Csv::new().numbers(["2019"]).skip_lines(1).read_from(years.as_bytes()).unwrap().rows(),
        1
    );
    assert_has(
        read("Heights of trees\n\nkind   y\noak   1\n").unwrap_err(),
        &["its columns are `kind` and `y`"],
    );
}

#[test]
fn an_error_has_its_line_whatever_the_endings() {
    for ending in ["\n", "\r\n", "\r"] {
        assert_has(read("x\n1\nbad".replace('\n', ending)).unwrap_err(), &["line 3,"]);
        assert_has(
            read("x,y\n\n1,\"a\nb\"\n\nbad,c\n".replace('\n', ending)).unwrap_err(),
            &["line 6,"],
        );
    }
}

#[test]
fn what_may_be_a_comment_or_a_row_is_refused() {
    for text in ["id,x\na,1\n# b,2\n", "id,x\n#1,1\n#2\n#3,3\n"] {
        assert_has(read(text).unwrap_err(), &["line 3 starts with `#`"]);
    }
    assert_eq!(read("id,x\n# 1,1\n# 2,2\n"), Ok(vec![1.0, 2.0]));
    assert_has(read("name x\nNew York 1\nSan Jose 2\n").unwrap_err(), &["line 2 has 3 cells"]);
}

#[test]
fn other_columns_show_the_decimal_mark() {
    assert_eq!(read("x;y\n5.669;0.25\n"), Ok(vec![5.669]));
    assert_eq!(read("x;y\n5.669;0,25\n"), Ok(vec![5669.0]));
    assert_eq!(read("x\ttags\n5.669\t1,2\n"), Ok(vec![5.669]));
    assert_has(read("x;y;z\n5.669;0,25;0.25\n").unwrap_err(), &["decimal_comma"]);
    assert_has(error_of(Csv::new().numbers(["x", "y"]), "x\ty\n5.669\t0,25\n"), &["decimal_comma"]);
}

#[test]
fn marks_flags_and_dates() {
    for mark in ["?", "."] {
        let text = format!("x,kind\n1,a\n{mark},{mark}\n");
        assert_has(read(&text).unwrap_err(), &[&format!("Csv::missing([\"{mark}\"])")]);
        let table = Csv::new()
            .numbers(["x"])
            .labels(["kind"])
            .missing([mark])
            .read_from(text.as_bytes())
            .unwrap();
        assert!(table.column("x").unwrap()[1].is_nan() && table.labels("kind").unwrap() == ["a"]);
    }
    assert_eq!(read("x\nyes\nNo\nTRUE\n"), Ok(vec![1.0, 0.0, 1.0]));
    let times = "x\n1970-01-02\n2000-03-01\n1969-12-31 06:00:00\n1970-01-01T12:00\n1970-01-01T12:00:00+06:00\n";
    assert_eq!(read(times), Ok(vec![1.0, 11_017.0, -0.75, 0.5, 0.25]));
    for text in ["x\n2026-01-31\n2026\n", "x\n2026-01-31\n2026-02-30\n", "x\n1\n01/02/2026\n"] {
        assert_has(read(text).unwrap_err(), &["line 3"]);
    }
}

#[test]
fn a_setting_names_the_columns_of_a_file_without_a_header() {
    assert_has(read("1,2\n3,4\n").unwrap_err(), &["Csv::column_names"]);
    let csv = || Csv::new().column_names(["id", "x"]).numbers(["x"]);
    for text in ["1,2\n3,4\n", "# note\n 1   2\n 3   4\n", "a;2\n\nb;4"] {
        assert_eq!(csv().read_from(text.as_bytes()).unwrap().column("x").unwrap(), [2.0, 4.0]);
    }
    assert_has(error_of(csv(), "Title\n1,2\n"), &["line 1", "skip_lines"]);
    assert_eq!(csv().skip_lines(1).read_from("Title\n1,2\n".as_bytes()).unwrap().rows(), 1);
}

#[test]
fn a_gzipped_file_is_read_whole_or_refused() {
    use std::io::Write;
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    write!(encoder, "x\n{}", String::from_iter((0..5000).map(|row| format!("{row}\n")))).unwrap();
    let bytes = encoder.finish().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let read_as = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        Csv::new().numbers(["x"]).read(folder.path().join(name)).map_err(|error| error.to_string())
    };
    assert_eq!(read_as("x.csv.GZ", &bytes).unwrap().rows(), 5000);
    assert_has(
        read_as("cut.csv.gz", &bytes[..bytes.len() / 2]).unwrap_err(),
        &["cut.csv.gz", "cannot be read"],
    );
    assert_has(read_as("x.csv", &bytes).unwrap_err(), &["not text", "`.gz`"]);
}
