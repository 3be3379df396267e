//! The numbers that a user hands to a model.

use std::fmt;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Graph};

/// What a [`Column`] may hold: a number, a bool, or an array of them, which counts as its elements.
pub trait Element: Send + Sync {
    /// How many numbers it holds.
    #[doc(hidden)]
    const NUMBERS: usize = 1;

    #[doc(hidden)]
    fn number(&self, at: usize) -> f64;
}

impl<E: Element, const N: usize> Element for [E; N] {
    const NUMBERS: usize = N * E::NUMBERS;

    fn number(&self, at: usize) -> f64 {
        self[at / E::NUMBERS].number(at % E::NUMBERS)
    }
}

impl Element for bool {
    fn number(&self, _: usize) -> f64 {
        f64::from(*self)
    }
}

/// The elements of one input: a slice, vector or array of [`Element`]s, or a single number.
/// Borrowed elements are not copied until a fit takes them.
pub struct Column<'a> {
    len: usize,
    number: Box<dyn Fn(usize) -> f64 + Send + Sync + 'a>,
}

impl<'a> Column<'a> {
    fn new<E: Element>(elements: impl AsRef<[E]> + Send + Sync + 'a) -> Self {
        let len = elements.as_ref().len() * E::NUMBERS;
        Self {
            len,
            number: Box::new(move |at| elements.as_ref()[at / E::NUMBERS].number(at % E::NUMBERS)),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn source(&self) -> &dyn Fn(usize) -> f64 {
        &self.number
    }

    /// Its numbers.
    pub fn to_vec(&self) -> Vec<f64> {
        (0..self.len).map(&self.number).collect()
    }
}

impl fmt::Debug for Column<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} numbers", self.len)
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Element for $number {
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

sequences! { &'a [E]; &'a Vec<E>; Vec<E>; [E; N], N; &'a [E; N], N; }

/// A model's inputs, by name.
///
/// Each is a flat list with the last of its declared dimensions changing fastest. The sizes that
/// the model leaves open follow from the lists' lengths; where they cannot, [`Data::size`] gives
/// them. Inputs that the model does not declare are ignored.
#[derive(Debug, Default)]
pub struct Data<'a> {
    columns: FxHashMap<String, Column<'a>>,
    outline: Outline,
}

impl<'a> Data<'a> {
    /// No inputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an input, or replaces it.
    #[must_use]
    pub fn with(mut self, name: &str, elements: impl Into<Column<'a>>) -> Self {
        let column = elements.into();
        self.outline.lengths.insert(name.into(), column.len);
        self.columns.insert(name.into(), column);
        self
    }

    /// Gives the size of a dimension.
    #[must_use]
    pub fn size(mut self, dim: &str, size: usize) -> Self {
        self.outline.sizes.insert(dim.into(), size);
        self
    }

    pub(crate) fn column(&self, name: &str) -> Option<&Column<'a>> {
        self.columns.get(name)
    }
}

/// The lengths and sizes of some data, without their numbers.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// Of inputs.
    pub lengths: FxHashMap<String, usize>,
    /// Of dimensions.
    pub sizes: FxHashMap<String, usize>,
}

impl Outline {
    /// The outline of `data`.
    pub fn of<'a>(data: &'a Data) -> &'a Self {
        &data.outline
    }

    /// With these sizes in place of its own, as what to expect.
    #[must_use]
    pub fn expecting(mut self, sizes: &[(String, usize)]) -> Self {
        if !sizes.is_empty() {
            // Lengths that were meant for other sizes would mislead.
            self.lengths.clear();
        }
        self.sizes.extend(sizes.iter().cloned());
        self
    }

    pub(crate) fn size(&self, dim: &str) -> Option<usize> {
        self.sizes.get(dim).copied()
    }
}

/// The size that `len` elements over `order` imply for the one dimension that `known` lacks, if
/// there is just one. The size may fail to divide the length.
pub(crate) fn implied_size(
    graph: &Graph,
    order: &[DimId],
    len: usize,
    known: &FxHashMap<DimId, usize>,
) -> Option<(DimId, usize)> {
    let size = |dim: DimId| graph.fixed_size(dim).or_else(|| known.get(&graph.root(dim)).copied());
    let open: Vec<DimId> =
        order.iter().filter(|&&dim| size(dim).is_none()).map(|&dim| graph.root(dim)).collect();
    let others = order.iter().filter_map(|&dim| size(dim)).fold(1, usize::saturating_mul);
    let dim = *open.first().filter(|first| open.iter().all(|dim| dim == *first))?;
    // A dimension and its aliases span a square.
    Some((dim, (len.checked_div(others)? as f64).powf(1.0 / open.len() as f64).round() as usize))
}
