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
