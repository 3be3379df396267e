//! A model's inputs, and what is known of them without their numbers.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Graph};

use crate::Column;
use crate::labels::Labels;

/// A model's inputs, by name.
///
/// Each is a flat list with the last of its declared dimensions changing fastest. The sizes that
/// the model leaves open follow from the lists' lengths; where they cannot, [`Data::size`] gives
/// them. Inputs that the model does not declare are ignored.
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
        self.outline
            .shapes
            .extend((column.shape.len() > 1).then(|| (name.into(), column.shape.clone())));
        self.outline.coded.remove(name);
        self.outline.coded.extend(column.labels.clone().map(|labels| (name.into(), labels)));
        self.columns.insert(name.into(), column);
        self
    }

    /// Gives the size of a dimension.
    #[must_use]
    pub fn size(mut self, dim: &str, size: usize) -> Self {
        self.outline.sizes.insert(dim.into(), size);
        self
    }

    /// Names the positions of a dimension, for summaries and for inputs of [labels](Column::of_labels), which
    /// otherwise number their groups as they first appear.
    #[must_use]
    pub fn labels(mut self, dim: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.outline.labels.insert(
            dim.into(),
            labels.into_iter().map(|label| label.as_ref().to_owned()).collect(),
        );
        self
    }

    pub(crate) fn column(&self, name: &str) -> Option<&Column<'a>> {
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

/// The lengths and sizes of some data, without their numbers.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// Of inputs.
    pub lengths: FxHashMap<String, usize>,
    /// Of dimensions.
    pub sizes: FxHashMap<String, usize>,
    /// Of inputs that are arrays with several axes.
    pub shapes: FxHashMap<String, Vec<usize>>,
    /// What the codes of inputs of labels stand for.
    pub coded: FxHashMap<String, Arc<[String]>>,
    /// Of dimensions, as the user gives them.
    pub labels: Labels,
    /// Of dimensions, as an earlier fit had them.
    pub known: Labels,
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
            self.shapes.clear();
        }
        self.sizes.extend(sizes.iter().cloned());
        self
    }

    /// The sizes that the shape of the input `name` gives to those of its dimensions that are open.
    pub(crate) fn axes(&self, graph: &Graph, name: &str, order: &[DimId]) -> Vec<(DimId, usize)> {
        let shape =
            self.shapes.get(name).filter(|shape| shape.len() == order.len()).into_iter().flatten();
        order
            .iter()
            .zip(shape)
            .filter(|(dim, _)| graph.fixed_size(**dim).is_none())
            .map(|(&dim, &size)| (graph.root(dim), size))
            .collect()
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
