//! The elements of one input, from whatever holds them.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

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
}

impl<'a> Column<'a> {
    fn of(len: usize, number: impl Fn(usize) -> f64 + Send + Sync + 'a) -> Self {
        Self { len, number: Arc::new(number), shape: Vec::new(), labels: None }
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

    /// Its numbers.
    pub fn to_vec(&self) -> Vec<f64> {
        (0..self.len).map(&*self.number).collect()
    }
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
