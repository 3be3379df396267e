//! The elements of one input, from whatever holds them.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::compressed::RowLengths;

/// What a [`Column`] may hold: a number, a bool, or an array of them, which counts as its elements.
///
/// ```
/// use sumout::{Element, prelude::*};
///
/// fn numbers<E: Element>(elements: &[E]) -> Vec<f64> {
///     Column::from(elements).to_vec()
/// }
///
/// assert_eq!(numbers(&[true, false]), [1.0, 0.0]);
/// assert_eq!(numbers(&[[1u8, 2], [3, 4]]), [1.0, 2.0, 3.0, 4.0]);
/// assert!(numbers(&[None::<f32>])[0].is_nan());
/// ```
pub trait Element: Send + Sync + sealed::Numbers {}

impl<E: Send + Sync + sealed::Numbers> Element for E {}

mod sealed {
    pub trait Numbers {
        const COUNT: usize = 1;
        /// Whether each of its numbers is an integer, or missing.
        const IS_WHOLE: bool = false;

        /// Its own axes.
        fn shape() -> Vec<usize> {
            Vec::new()
        }

        fn number(&self, at: usize) -> f64;
    }
}

use sealed::Numbers;

impl<E: Numbers, const N: usize> Numbers for [E; N] {
    const COUNT: usize = N * E::COUNT;

    fn shape() -> Vec<usize> {
        [vec![N], E::shape()].concat()
    }

    fn number(&self, at: usize) -> f64 {
        self[at / E::COUNT].number(at % E::COUNT)
    }
}

impl Numbers for bool {
    fn number(&self, _: usize) -> f64 {
        f64::from(*self)
    }
}

impl<E: Numbers> Numbers for Option<E> {
    const COUNT: usize = E::COUNT;

    fn shape() -> Vec<usize> {
        E::shape()
    }

    fn number(&self, at: usize) -> f64 {
        self.as_ref().map_or(f64::NAN, |present| present.number(at))
    }
}

/// The elements of one input: a slice, vector or array of [`Element`]s, a single number, or with
/// the feature `ndarray` an array of any shape and layout. `None` is NaN. Borrowed elements are not
/// copied until a fit takes them.
///
/// ```
/// use sumout::prelude::*;
///
/// assert_eq!(Column::from([[1, 2], [3, 4]]).to_vec(), [1.0, 2.0, 3.0, 4.0]);
/// assert_eq!(Column::from(2.5).to_vec(), [2.5]);
/// assert_eq!(Column::of_labels(["oak", "ash", "oak"]).to_vec(), [0.0, 1.0, 0.0]);
/// ```
#[derive(Clone)]
pub struct Column<'a> {
    pub(crate) len: usize,
    pub(crate) number: Arc<dyn Fn(usize) -> f64 + Send + Sync + 'a>,
    /// Its size along each axis.
    pub(crate) shape: Vec<usize>,
    /// What its numbers stand for, if they are codes.
    pub(crate) labels: Option<Arc<[String]>>,
    /// Why no model can read it, if none can.
    pub(crate) fault: Option<Arc<str>>,
    /// Where its numbers lie, if they are the entries of a sparse matrix.
    pub(crate) places: Option<Arc<Places<'a>>>,
}

/// The positions of a sparse matrix's entries.
pub(crate) struct Places<'a> {
    pub rows: Column<'a>,
    pub columns: Column<'a>,
    pub lengths: Arc<RowLengths>,
}

impl<'a> Column<'a> {
    fn of(len: usize, number: impl Fn(usize) -> f64 + Send + Sync + 'a) -> Self {
        let number = Arc::new(number);
        Self { len, number, shape: Vec::new(), labels: None, fault: None, places: None }
    }

    fn new<E: Element>(elements: impl AsRef<[E]> + Send + Sync + 'a) -> Self {
        let len = elements.as_ref().len();
        let number = move |at: usize| elements.as_ref()[at / E::COUNT].number(at % E::COUNT);
        Self { shape: [vec![len], E::shape()].concat(), ..Self::of(len * E::COUNT, number) }
    }

    /// Each row's group by name, for [`Trace::indices`](crate::Trace::indices). Groups are numbered
    /// as they first appear, and their names label the dimension. Where the model depends on their
    /// order, names that are all numbers take their numeric order.
    pub fn of_labels(rows: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut positions = FxHashMap::<String, usize>::default();
        let mut labels: Vec<String> = Vec::new();
        let mut codes: Vec<usize> = Vec::new();
        for row in rows {
            let label = row.as_ref();
            let code = positions.get(label).copied().unwrap_or(labels.len());
            if code == labels.len() {
                positions.insert(label.into(), code);
                labels.push(label.into());
            }
            codes.push(code);
        }
        coded(codes, labels.into())
    }

    /// A matrix in compressed rows, for [`Trace::sparse`](crate::Trace::sparse). The three are
    /// SciPy's `indptr`, `indices` and `data`: row i has the entries from `starts[i]` up to
    /// `starts[i + 1]`. `columns` may be [labels](Column::of_labels). Entries of one cell add up.
    pub fn sparse(
        starts: impl Into<Column<'a>>,
        columns: impl Into<Column<'a>>,
        values: impl Into<Column<'a>>,
    ) -> Self {
        let starts: Column = starts.into();
        let columns: Column = columns.into();
        let mut values: Column = values.into();
        let mut lengths = RowLengths::default();
        let mut rows: Vec<u32> = Vec::new();
        values.fault = fault_of_starts(&starts, columns.len, values.len).map(Arc::from);
        if values.fault.is_none() {
            rows.reserve_exact(values.len);
            for row in 0..starts.len - 1 {
                let end: usize = (starts.number)(row + 1) as usize;
                lengths.add(end - rows.len());
                rows.resize(end, row as u32);
            }
        }
        let places = Places { rows: rows.into(), columns, lengths: Arc::new(lengths) };
        Self { places: Some(Arc::new(places)), ..values }
    }

    /// Its numbers; of a sparse matrix, the entries.
    pub fn to_vec(&self) -> Vec<f64> {
        (0..self.len).map(&*self.number).collect()
    }
}

/// Why `starts` cannot divide so many `columns` and `values` into rows, if they cannot.
fn fault_of_starts(starts: &Column, columns: usize, values: usize) -> Option<String> {
    if columns != values {
        return Some(format!("it has {values} values, but {columns} columns; give one for each"));
    }
    let start = &*starts.number;
    let fix: String = format!("give one more than there are rows, rising from 0 to {values}");
    if starts.len == 0 {
        return Some(format!("it has no starts; {fix}"));
    }
    let is_wrong = |&at: &usize| {
        let follows: bool = if at == 0 { start(0) == 0.0 } else { start(at) >= start(at - 1) };
        let ends: bool = at + 1 < starts.len || start(at) == values as f64;
        !(follows && ends && start(at).fract() == 0.0)
    };
    let at: usize = (0..starts.len).find(is_wrong)?;
    Some(format!("its start {at} is {}; {fix}", start(at)))
}

/// A column of this `shape`, whose numbers are computed when they are asked for.
pub fn computed<'a>(
    shape: Vec<usize>,
    number: impl Fn(usize) -> f64 + Send + Sync + 'a,
) -> Column<'a> {
    let len: usize = shape.iter().copied().fold(1, usize::saturating_mul);
    Column { shape, ..Column::of(len, number) }
}

/// A column that gives the error `fault` to any model that declares it.
pub fn faulty<'a>(fault: &str) -> Column<'a> {
    Column { fault: Some(fault.into()), ..Column::of(0, |_| f64::NAN) }
}

/// Whether `E` is an integer type.
pub fn is_whole<E: Element>() -> bool {
    E::IS_WHOLE
}

/// `column`, whose codes become their `positions` among `labels`.
pub fn recoded<'a>(
    column: &Column<'a>,
    positions: Arc<[usize]>,
    labels: Arc<[String]>,
) -> Column<'a> {
    let code = column.number.clone();
    let position = move |at: usize| match code(at) {
        missing if missing.is_nan() => missing,
        own => positions[own as usize] as f64,
    };
    Column { number: Arc::new(position), labels: Some(labels), ..column.clone() }
}

/// How many numbers `column` has, and each by its position, without a copy.
pub fn numbers_of<'a>(column: &'a Column) -> (usize, &'a dyn Fn(usize) -> f64) {
    (column.len, &*column.number)
}

/// `codes`, which are positions among `labels` or NaN.
pub fn coded<'a>(codes: impl Into<Column<'a>>, labels: Arc<[String]>) -> Column<'a> {
    Column { labels: Some(labels), ..codes.into() }
}

impl fmt::Debug for Column<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} numbers", self.len)
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Numbers for $number {
            const IS_WHOLE: bool = 0.5 as $number as f64 == 0.0;

            fn number(&self, _: usize) -> f64 {
                *self as f64
            }
        }

        impl From<$number> for Column<'_> {
            fn from(number: $number) -> Self {
                Self::new([number])
            }
        }
    )*};
}

numbers!(f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

impl From<bool> for Column<'_> {
    fn from(flag: bool) -> Self {
        Self::new([flag])
    }
}

macro_rules! sequences {
    ($($sequence:ty $(, $len:ident)?;)*) => {$(
        impl<'a, E: Element + 'a $(, const $len: usize)?> From<$sequence> for Column<'a> {
            fn from(elements: $sequence) -> Self {
                Self::new::<E>(elements)
            }
        }
    )*};
}

sequences! {
    &'a [E];
    &'a Vec<E>;
    Vec<E>;
    [E; N], N;
    &'a [E; N], N;
}

#[cfg(feature = "ndarray")]
mod arrays {
    use ndarray::{Array, ArrayBase, ArrayView, CowArray, Dimension};

    use super::{Column, Element};

    impl<'a, E: Element + 'a, D: Dimension + 'a> From<CowArray<'a, E, D>> for Column<'a> {
        fn from(array: CowArray<'a, E, D>) -> Self {
            let shape = [array.shape(), &E::shape()].concat();
            let len = array.len() * E::COUNT;
            let number = move |at: usize| {
                let mut index = array.raw_dim();
                let mut rest = at / E::COUNT;
                for position in index.slice_mut().iter_mut().rev() {
                    let size = *position;
                    *position = rest % size;
                    rest /= size;
                }
                array[index].number(at % E::COUNT)
            };
            Self { shape, ..Self::of(len, number) }
        }
    }

    impl<'a, E: Element + 'a, D: Dimension + 'a> From<Array<E, D>> for Column<'a> {
        fn from(array: Array<E, D>) -> Self {
            CowArray::from(array).into()
        }
    }

    impl<'a, E: Element, D: Dimension + 'a> From<ArrayView<'a, E, D>> for Column<'a> {
        fn from(view: ArrayView<'a, E, D>) -> Self {
            CowArray::from(view).into()
        }
    }

    impl<'a, E: Element + 'a, S: ndarray::Data<Elem = E>, D: Dimension + 'a>
        From<&'a ArrayBase<S, D>> for Column<'a>
    {
        fn from(array: &'a ArrayBase<S, D>) -> Self {
            array.view().into()
        }
    }
}
