//! The handles that a model is written with. Each only names an entry in the tables of the current
//! trace, so this module depends on nothing. Their methods are in the modules named for their jobs.

/// A position in one of the tables of a trace. The default belongs to no trace.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Handle {
    pub trace: u64,
    pub index: usize,
}

/// A number, an index or a condition for each element of some named dimensions.
///
/// It is a handle to a computation that runs later, so Rust's `if` cannot look at it: use
/// [`select`](Value::select) or a [mask](Scope::mask). Values broadcast by name. `+ - * /`
/// take values and `f64`s; `& | !` take conditions. In arithmetic an index is its number, and a
/// condition is 0 or 1.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let totals = Expression::new(|m| {
///     let rows = m.dim("rows", ..);
///     let columns = m.dim("columns", ..);
///     let table = m.input("a", rows) * m.input("b", columns); // over both dimensions
///     table.gt(0.0).select(table, 0.0).sum(columns)
/// });
/// let data = Data::new().with("a", [1.0, -2.0]).with("b", [10.0, 20.0, -5.0]);
/// assert_eq!(**totals.evaluate(&data)?.value(), [30.0, 10.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Value(pub(crate) Handle);

/// A named dimension. Values broadcast by name, so its position in a value never matters.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let trace = Expression::new(|m| {
///     let rows = m.dim("rows", 2);
///     let columns = rows.alias("columns");
///     let matrix = m.input("matrix", (rows, columns));
///     rows.positions().eq(columns.positions()).select(matrix, 0.0).sum((rows, columns))
/// });
/// let data = Data::new().with("matrix", [[1.0, 2.0], [3.0, 4.0]]);
/// assert_eq!(trace.evaluate(&data)?.value()[0], 1.0 + 4.0);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Dim(pub(crate) Handle);

/// Where sites are declared: inside some plates, under some masks and scales.
///
/// A [`Trace`] and a [`Plate`] are scopes too, and have all these methods.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let twice_if_present: Scope = rows.mask(m.present("y", rows)).scale(2.0);
///     twice_if_present.observe("y", Exponential::new(1.0), m.input("y", rows));
/// }
///
/// let data = Data::new().with("y", [Some(1.0), None, Some(3.0)]);
/// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
/// assert_eq!(fit.loss()?, 2.0 * (1.0 + 3.0)); // each log density is -y
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Scope(pub(crate) Handle);

/// A dimension with a copy of each site for each position, and the scope inside it. The copies are
/// independent, unless a [`scan`](Plate::scan) joins each to the one before.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let people = m.plate("people", ..);
///     let is_ill = people.sample("is ill", Bernoulli::new(0.1)); // one for each person
///     let test = Bernoulli::new(is_ill.select(0.9, 0.1));
///     people.observe("positive", test, m.flags("positive", people));
/// }
///
/// let data = Data::new().with("positive", [true, false]);
/// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
/// // A test is positive with probability 0.1 × 0.9 + 0.9 × 0.1, whatever the other's result.
/// approx::assert_relative_eq!(fit.loss()?, -f64::ln(0.18 * 0.82), max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Plate {
    pub(crate) scope: Scope,
    pub(crate) dim: Dim,
    /// How many of its positions each row has, if not all.
    pub(crate) lengths: Option<Value>,
    pub(crate) backwards: bool,
}

/// What a model or guide is given: the outermost [`Scope`], and the means to declare dimensions,
/// data and parameters.
///
/// A model and its guide share dimensions, inputs and parameters by name.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let slope = m.param("slope", (), 0.0);
///     rows.observe("y", Normal::new(slope * m.input("x", rows), 1.0), m.input("y", rows));
/// }
///
/// let data = Data::new().with("x", [1.0, 2.0]).with("y", [3.0, 6.0]);
/// let mut fit = Svi::new(model, AutoDelta::new()).optimizer(Sgd::new(0.1)).build(&data)?;
/// fit.run(100)?;
/// approx::assert_relative_eq!(fit.value("slope")?[0], 3.0, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Debug)]
pub struct Trace(pub(crate) Scope);

/// A matrix among the data of which only the entries are held; made by [`Trace::sparse`].
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let scores = Expression::new(|m| {
///     let words = m.dim("words", 4);
///     let counts = m.sparse("counts", m.dim("texts", ..), words);
///     counts.dot(words.constant([1.0, 10.0, 100.0, 1000.0]), words)
/// });
/// // The first text has word 0 once and word 3 twice, and the second has none.
/// let data = Data::new().with("counts", Column::sparse([0, 2, 2], [0, 3], [1.0, 2.0]));
/// assert_eq!(**scores.evaluate(&data)?.value(), [2001.0, 0.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sparse(pub(crate) Handle);
