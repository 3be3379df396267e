//! Record batches as data in memory. Numbers stay where Arrow holds them until a fit takes them.

use arrow_array::RecordBatch;
use sumout_model::{Column, Data, ErrorKind, Result, computed, faulty, new_error};

use crate::cells::Cells;
use crate::extent::{Extent, labelled};
use crate::leaves::{Leaf, leaves};

/// Every column of some record batches, one after another, as the input of its name. It needs the
/// feature `arrow`.
///
/// Nulls are missing, and strings and dictionaries are labels. A list is padded with NaN to the
/// longest, and has its lengths in the input `NAME.lengths`. A field of a struct is `NAME.FIELD`, and
/// a map to numbers is a [sparse](sumout_model::Trace::sparse) matrix.
///
/// ```
/// use std::sync::Arc;
///
/// use sumout::arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let shops = m.plate("shops", ..);
///     let rows = m.plate("rows", ..);
///     let rate = shops.sample("rate", Gamma::new(1.0, 0.01)).at(m.indices("shop", rows, shops));
///     rows.mask(m.present("sold", rows)).observe("sold", Poisson::new(rate), m.input("sold", rows));
/// }
///
/// let shop: ArrayRef = Arc::new(StringArray::from(vec!["east", "west", "east"]));
/// let sold: ArrayRef = Arc::new(Int32Array::from(vec![Some(3), Some(40), None]));
/// let batch = RecordBatch::try_from_iter([("shop", shop), ("sold", sold)])?;
/// let mut fit = Svi::new(model, AutoDelta::new()).fit(&sumout::from_arrow(&[batch])?)?;
/// assert!(fit.value("rate")?.select("shops", "west")?[0] > 39.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn from_arrow(batches: &[RecordBatch]) -> Result<Data<'static>> {
    let Some(first) = batches.first() else { return Ok(Data::new()) };
    let wanted: Vec<Leaf> = leaves(first.schema_ref());
    for (number, batch) in batches.iter().enumerate().skip(1) {
        if leaves(batch.schema_ref()) != wanted {
            let message: String = format!(
                "record batch {number} has other columns than the first, or another order; give \
                 all one schema"
            );
            return new_error(ErrorKind::InvalidInput, message).fail();
        }
    }
    let mut data: Data = Data::new();
    for leaf in &wanted {
        let is_repeated: bool = wanted.iter().filter(|other| other.name == leaf.name).count() > 1;
        let repeated = is_repeated.then(|| "two columns have this name; rename one".to_owned());
        let column: Column = match leaf.fault().or(repeated) {
            Some(fault) => faulty(&fault),
            None => {
                let mut extent = Extent::new(&leaf.name, leaf, false);
                let open = |batch: &RecordBatch| {
                    extent.widen(|code| Cells::open(leaf, batch.column(leaf.root), code))
                };
                let parts: Vec<Cells> = batches.iter().map(open).collect();
                joined(&extent, parts)
            }
        };
        data = data.with(&leaf.name, column);
    }
    Ok(data)
}

/// The rows of all the `parts`, which `extent` has seen.
pub fn joined(extent: &Extent, parts: Vec<Cells>) -> Column<'static> {
    if extent.lengths.is_some() {
        return compressed(extent, &parts);
    }
    let mut starts: Vec<usize> = vec![0];
    for part in &parts {
        starts.push(starts[starts.len() - 1] + part.rows);
    }
    let shape: Vec<usize> = extent.shape(starts[parts.len()]);
    let widths: Vec<usize> = extent.widths.clone();
    let width: usize = extent.width();
    let element = move |at: usize| {
        let row: usize = at / width;
        let part: usize = starts.partition_point(|&start| start <= row) - 1;
        parts[part].element(row - starts[part], &widths, at % width)
    };
    labelled(computed(shape, element), extent.listed())
}

fn compressed(extent: &Extent, parts: &[Cells]) -> Column<'static> {
    let mut starts: Vec<usize> = vec![0];
    let mut keys: Vec<f64> = Vec::new();
    let mut values: Vec<f64> = Vec::new();
    for part in parts {
        for row in 0..part.rows {
            keys.extend(part.entries(row).map(|[key, _]| key));
            values.extend(part.entries(row).map(|[_, value]| value));
            starts.push(values.len());
        }
    }
    Column::sparse(starts, labelled(keys, extent.listed()), values)
}
