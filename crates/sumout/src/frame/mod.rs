//! Results as the columns of a table.

#[cfg(feature = "arrow")]
mod arrow;
mod text;

use sumout_model::record::quoted;
use sumout_model::{
    Column, Data, Element, ErrorKind, Outline, Result, is_whole, new_error, numbers_of,
};

use crate::array::Array;
use crate::posterior::{Draws, Summary, SummaryRow};

/// A dimension of a frame.
#[derive(Clone, Debug)]
struct Axis {
    name: String,
    /// That of the rows is known once there is a column.
    size: Option<usize>,
    labels: Option<Vec<String>>,
    /// The number that its first position is written as.
    first: usize,
}

/// One result, with the frame's rows outermost.
#[derive(Clone, Debug)]
struct Values {
    name: String,
    numbers: Vec<f64>,
    /// If it is text, that which its numbers stand for.
    labels: Option<Vec<String>>,
    /// Its other dimensions.
    inner: Vec<Axis>,
    #[cfg_attr(not(feature = "arrow"), expect(dead_code))]
    is_whole: bool,
}

/// A table of results, for CSV, Parquet or Arrow.
///
/// It has a row for each position along some dimensions, with a column for each that holds the
/// label or the position. Any other dimension of a result becomes several columns of a CSV file, and
/// a list in Arrow. NaN is missing.
///
/// ```
/// use sumout::{Frame, prelude::*};
///
/// let model = |m: &Trace| _ = m.plate("farms", ..).sample("level", Normal::new(0.0, 1.0));
/// let data = Data::new().labels("farms", ["north", "south"]);
/// let draws = Svi::new(model, AutoNormal::new()).build(&data)?.posterior().draws("level")?;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("levels.csv");
/// let bounds = draws.quantiles(&[0.05, 0.95])?;
/// Frame::along(["farms"]).with("mean", &draws.mean())?.with("level", &bounds)?.write_csv(&path)?;
/// let text = std::fs::read_to_string(&path).unwrap();
/// assert!(text.starts_with(r#""farms","mean","level[0.05]","level[0.95]""#));
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Frame {
    axes: Vec<Axis>,
    columns: Vec<Values>,
}

/// The elements of `array` with its axes in this `order`.
fn transposed<T: Element>(array: &Array<T>, order: &[usize]) -> Vec<f64> {
    let column: Column = array[..].into();
    let (count, number) = numbers_of(&column);
    let sizes: Vec<usize> = array.dims().iter().map(|&(_, size)| size).collect();
    let strides: Vec<usize> =
        (0..sizes.len()).map(|axis| sizes[axis + 1..].iter().product()).collect();
    let element = |mut rest: usize| {
        let mut at: usize = 0;
        for &axis in order.iter().rev() {
            at += rest % sizes[axis] * strides[axis];
            rest /= sizes[axis];
        }
        number(at)
    };
    (0..count).map(element).collect()
}

/// How many positions `axes` have together.
fn count(axes: &[Axis]) -> usize {
    axes.iter().map(Axis::len).product()
}

/// Where `element` of `axes` is along the one that has this `number`.
fn position(axes: &[Axis], number: usize, element: usize) -> usize {
    element / count(&axes[number + 1..]) % axes[number].len()
}

impl Frame {
    /// One with no results yet, whose rows lie along `dims`. The last changes fastest.
    pub fn along<'a>(dims: impl IntoIterator<Item = &'a str>) -> Self {
        let axis = |name: &str| Axis { name: name.into(), size: None, labels: None, first: 0 };
        Self { axes: dims.into_iter().map(axis).collect(), columns: Vec::new() }
    }

    /// Adds `result` as the column `name`. It must have the dimensions of the rows.
    pub fn with<T: Element>(mut self, name: &str, result: &Array<T>) -> Result<Self> {
        self.check_is_new(name)?;
        let mut order: Vec<usize> = Vec::new();
        for axis in &mut self.axes {
            order.push(axis.find_in(name, result, &order)?);
        }
        let inner: Vec<usize> = (0..result.dims().len()).filter(|at| !order.contains(at)).collect();
        let axis_at = |&at: &usize| {
            let (dim, size) = &result.dims()[at];
            let labels: Option<Vec<String>> = result.labels(dim).map(Vec::from);
            Axis { name: dim.clone(), size: Some(*size), labels, first: 0 }
        };
        let axes: Vec<Axis> = inner.iter().map(axis_at).collect();
        if let Some(axis) = axes.iter().find(|own| !(1..=i32::MAX as usize).contains(&own.len())) {
            let message: String = format!(
                "it has {} positions along `{}`, which no row can hold; put that among the rows",
                axis.len(),
                axis.name
            );
            return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
        }
        if axes.iter().any(|own| own.name == "chains")
            && self.axes.iter().any(|own| own.name == "draws")
        {
            let message: &str = "its draws are those of chains; list `chains` among the rows too";
            return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
        }
        let numbers: Vec<f64> = transposed(result, &[order, inner].concat());
        self.columns.push(Values {
            name: name.into(),
            numbers,
            labels: None,
            inner: axes,
            is_whole: is_whole::<T>(),
        });
        Ok(self)
    }

    /// Adds numbers or [labels](Column::of_labels) of your own as the column `name`, one for each row.
    pub fn with_column<'a>(mut self, name: &str, cells: impl Into<Column<'a>>) -> Result<Self> {
        self.check_is_new(name)?;
        let cells: Column = cells.into();
        let numbers: Vec<f64> = cells.to_vec();
        if let [axis] = &mut self.axes[..] {
            axis.size.get_or_insert(numbers.len());
        }
        if numbers.len() != count(&self.axes) {
            let message: String = format!(
                "it has {} cells, but the frame has {} rows so far; give one for each, after the results",
                numbers.len(),
                self.rows()
            );
            return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
        }
        let data: Data = Data::new().with(name, cells);
        let labels: Option<Vec<String>> =
            Outline::of(&data).coded.get(name).map(|own| own.to_vec());
        let inner: Vec<Axis> = Vec::new();
        self.columns.push(Values { name: name.into(), numbers, labels, inner, is_whole: false });
        Ok(self)
    }

    fn check_is_new(&self, name: &str) -> Result<()> {
        let mut taken =
            self.axes.iter().map(|axis| &axis.name).chain(self.columns.iter().map(|own| &own.name));
        if taken.all(|own| own != name) {
            return Ok(());
        }
        let message: &str = "the frame has a column of this name already; choose another";
        new_error(ErrorKind::RepeatedName, message).site(name).fail()
    }

    fn rows(&self) -> usize {
        if self.columns.is_empty() { 0 } else { count(&self.axes) }
    }

    /// With the positions along `plate` counted from `first`. It must be the outermost of the rows.
    #[cfg(feature = "arrow")]
    pub(crate) fn of_batch(mut self, plate: &str, first: usize) -> Result<Self> {
        let Some(axis) = self.axes.first_mut().filter(|axis| axis.name == plate) else {
            let message: String = format!(
                "each batch gives rows of it, so start the frame with `Frame::along([{plate:?}])`"
            );
            return new_error(ErrorKind::DimensionMismatch, message).site(plate).fail();
        };
        axis.first = first;
        Ok(self)
    }
}

impl Axis {
    fn len(&self) -> usize {
        self.size.unwrap_or(0)
    }

    /// Its position among the dimensions of `result`, but for those that are `taken`.
    fn find_in<T>(&mut self, name: &str, result: &Array<T>, taken: &[usize]) -> Result<usize> {
        let dims: &[(String, usize)] = result.dims();
        let refuse =
            |message: String| new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
        let Some(at) = (0..dims.len()).find(|at| dims[*at].0 == self.name && !taken.contains(at))
        else {
            return refuse(format!(
                "it lacks `{}`, along which the frame's rows lie, and has {}; give it a frame of its own",
                self.name,
                quoted(dims.iter().map(|(own, _)| &**own))
            ));
        };
        let labels: Option<&[String]> = result.labels(&self.name);
        let has_other_labels: bool =
            self.labels.as_deref().zip(labels).is_some_and(|(a, b)| a != b);
        if *self.size.get_or_insert(dims[at].1) != dims[at].1 || has_other_labels {
            return refuse(format!(
                "it has other positions along `{}` than the columns before it; take all from the same data",
                self.name
            ));
        }
        self.labels = self.labels.take().or_else(|| labels.map(Vec::from));
        Ok(at)
    }
}

impl Draws {
    /// A row for each draw of each chain, and a column for each site.
    pub fn to_frame(&self) -> Result<Frame> {
        let start = Frame::along(["chains", "draws"]);
        self.names().try_fold(start, |frame, name| frame.with(name, &self.get(name)?))
    }
}

impl Summary {
    /// Its rows, under the names of their fields.
    pub fn to_frame(&self) -> Frame {
        let labels: Vec<String> = self.rows.iter().map(|row| row.name.clone()).collect();
        let names =
            Axis { name: "name".into(), size: Some(labels.len()), labels: Some(labels), first: 0 };
        let of = |name: &str, field: fn(&SummaryRow) -> f64| Values {
            name: name.into(),
            numbers: self.rows.iter().map(field).collect(),
            labels: None,
            inner: Vec::new(),
            is_whole: false,
        };
        let columns: Vec<Values> = vec![
            of("mean", |row| row.mean),
            of("sd", |row| row.sd),
            of("hdi_low", |row| row.hdi[0]),
            of("hdi_high", |row| row.hdi[1]),
            of("mcse", |row| row.mcse),
            of("ess_bulk", |row| row.ess_bulk),
            of("ess_tail", |row| row.ess_tail),
            of("r_hat", |row| row.r_hat),
        ];
        Frame { axes: vec![names], columns }
    }
}
