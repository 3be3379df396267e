//! A model's inputs, by name.

use rustc_hash::FxHashMap;

use crate::Column;
use crate::outline::{Labels, Outline};

/// A model's inputs, by name.
///
/// Each is a flat list with the last of its declared dimensions changing fastest. The sizes that
/// the model leaves open follow from the lists' lengths; where they cannot, [`Data::size`] gives
/// them. Inputs that the model does not declare are ignored, but new data for a fit must have at
/// least one that it does declare, if they have any.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let sums = Expression::new(|m| {
///     let features = m.dim("features", ..);
///     m.input("x", (m.dim("rows", ..), features)).sum(features)
/// });
/// // Six numbers could be 2 × 3 or 3 × 2, so one size must be given.
/// let data = Data::new().with("x", [1, 2, 3, 4, 5, 6]).size("features", 3);
/// assert_eq!(**sums.evaluate(&data)?.value(), [6.0, 15.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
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
        self.outline.shapes.remove(name);
        if column.shape.len() > 1 {
            self.outline.shapes.insert(name.into(), column.shape.clone());
        }
        self.outline.coded.remove(name);
        if let Some(labels) = &column.labels {
            self.outline.coded.insert(name.into(), labels.clone());
        }
        self.columns.insert(name.into(), column);
        self
    }

    /// Gives the size of a dimension.
    #[must_use]
    pub fn size(mut self, dim: &str, size: usize) -> Self {
        self.outline.sizes.insert(dim.into(), size);
        self
    }

    /// Names the positions of a dimension, for summaries and for inputs of
    /// [labels](Column::of_labels), which otherwise number their groups themselves. Inputs that lie
    /// along the dimension list their elements in this order.
    #[must_use]
    pub fn labels(mut self, dim: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let labels = labels.into_iter().map(|label| label.as_ref().to_owned()).collect();
        self.outline.labels.insert(dim.into(), labels);
        self
    }

    /// The input of this name, if there is one.
    pub fn get(&self, name: &str) -> Option<&Column<'a>> {
        self.columns.get(name)
    }
}

/// `data` for something that was fitted with `labels`.
pub fn knowing<'a>(data: &Data<'a>, labels: &Labels) -> Data<'a> {
    Data {
        columns: data.columns.clone(),
        outline: Outline { known: labels.clone(), ..data.outline.clone() },
    }
}

/// `data` without the inputs that `is_dropped` picks by name.
pub fn without<'a>(data: &Data<'a>, is_dropped: impl Fn(&str) -> bool) -> Data<'a> {
    let mut rest = data.clone();
    rest.columns.retain(|name, _| !is_dropped(name));
    rest.outline.lengths.retain(|name, _| !is_dropped(name));
    rest.outline.shapes.retain(|name, _| !is_dropped(name));
    rest.outline.coded.retain(|name, _| !is_dropped(name));
    rest
}

impl Outline {
    /// The outline of `data`.
    pub fn of<'a>(data: &'a Data) -> &'a Self {
        &data.outline
    }
}
