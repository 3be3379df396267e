//! What is known of some data without their numbers.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Graph};

use crate::compressed::{RowLengths, VALUES};

/// The labels of each dimension that has any, by its name.
pub type Labels = BTreeMap<String, Arc<[String]>>;

/// The lengths and sizes of some data, without their numbers.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// The number of elements of each input.
    pub lengths: FxHashMap<String, usize>,
    /// The sizes that the user gives to dimensions.
    pub sizes: FxHashMap<String, usize>,
    /// The shape of each input that is an array with several axes.
    pub shapes: FxHashMap<String, Vec<usize>>,
    /// For each input of labels, what its codes stand for.
    pub coded: FxHashMap<String, Arc<[String]>>,
    /// The labels that the user gives to dimensions.
    pub labels: Labels,
    /// The labels that dimensions had in an earlier fit.
    pub known: Labels,
    /// Those of each sparse matrix.
    pub row_lengths: FxHashMap<String, Arc<RowLengths>>,
    /// Why some inputs cannot be read.
    pub faults: FxHashMap<String, Arc<str>>,
    /// The plate whose rows come a batch at a time, and how many it has in all.
    pub streamed: Option<(String, usize)>,
    /// The plate of which each rank has its own rows.
    pub sharded: Option<String>,
}

impl Outline {
    /// The outline of data that will have these sizes.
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

    /// How many entries the sparse matrix `name` has, if it is given.
    pub fn entries_of(&self, name: &str) -> Option<usize> {
        self.lengths.get(&format!("{name}{VALUES}")).copied()
    }

    /// The names of the inputs, sorted.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.lengths.keys().map(String::as_str).collect();
        names.sort_unstable();
        names
    }

    /// The sizes that the shape of the input `name` gives to those of its dimensions that are open.
    pub(crate) fn axes(&self, graph: &Graph, name: &str, order: &[DimId]) -> Vec<(DimId, usize)> {
        let Some(shape) = self.shapes.get(name).filter(|shape| shape.len() == order.len()) else {
            return Vec::new();
        };
        let open = order.iter().zip(shape).filter(|&(&dim, _)| graph.fixed_size(dim).is_none());
        open.map(|(&dim, &size)| (graph.root(dim), size)).collect()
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
    // A dimension and one alias span a square, with two a cube, and so on.
    let elements = len.checked_div(others)? as f64;
    let side = elements.powf(1.0 / open.len() as f64);
    Some((dim, side.round() as usize))
}
