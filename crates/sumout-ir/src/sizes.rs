//! The sizes of dimensions at run time, and the row-major layouts that they give.

use crate::{DimId, Extent, Graph};

/// A size for each dimension of a graph.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes(Vec<usize>);

impl Sizes {
    /// Asks `runtime` for the size of each dimension that the graph leaves open.
    pub fn new(graph: &Graph, runtime: impl Fn(DimId) -> usize) -> Self {
        let size = |dim: DimId| match graph.extent(graph.root(dim)) {
            Extent::Fixed(size) => size,
            Extent::Blocks(whole, len) => runtime(whole).div_ceil(len),
            Extent::Runtime | Extent::SameAs(_) => runtime(graph.root(dim)),
        };
        Self(graph.dim_ids().map(size).collect())
    }

    /// The sizes of a graph, taking any that it leaves open as 0.
    pub fn fixed(graph: &Graph) -> Self {
        Self::new(graph, |_| 0)
    }

    /// The number of elements that `dims` span, or `usize::MAX` if that overflows.
    pub fn count(&self, dims: &[DimId]) -> usize {
        dims.iter().fold(1, |count, &dim| count.saturating_mul(self[dim]))
    }

    /// Whether no size exceeds its counterpart in `capacity`.
    pub fn fit_in(&self, capacity: &Sizes) -> bool {
        self.0.iter().zip(&capacity.0).all(|(size, most)| size <= most)
    }

    /// The size of each dimension, in their order of creation.
    pub fn all(&self) -> &[usize] {
        &self.0
    }

    /// Changes the size of `dim`, which no other may follow.
    pub fn set(&mut self, dim: DimId, size: usize) {
        self.0[dim.index()] = size;
    }

    /// Copies `other` without allocating.
    pub fn assign(&mut self, other: &Sizes) {
        self.0.clone_from(&other.0);
    }
}

impl std::ops::Index<DimId> for Sizes {
    type Output = usize;

    #[inline]
    fn index(&self, dim: DimId) -> &usize {
        &self.0[dim.index()]
    }
}

/// The stride of `dim` when `order` is stored densely, last dimension fastest; 0 if it is absent.
pub fn row_major(order: &[DimId], sizes: &Sizes, dim: DimId) -> usize {
    order.iter().position(|&other| other == dim).map_or(0, |at| sizes.count(&order[at + 1..]))
}

/// Visits the elements of `order`, last dimension fastest, with their offsets under `stride`.
#[inline]
pub fn for_each_offset(
    order: &[DimId],
    sizes: &Sizes,
    stride: &impl Fn(DimId) -> usize,
    base: usize,
    visit: &mut impl FnMut(usize),
) {
    match *order {
        [] => visit(base),
        [last] => {
            let step = stride(last);
            for i in 0..sizes[last] {
                visit(base + i * step);
            }
        }
        _ => for_each_row(order, sizes, stride, base, visit),
    }
}

/// The recursion stands apart, so that a sampler's many reads of a few numbers are inlined.
#[inline(never)]
fn for_each_row(
    order: &[DimId],
    sizes: &Sizes,
    stride: &impl Fn(DimId) -> usize,
    base: usize,
    visit: &mut impl FnMut(usize),
) {
    let step: usize = stride(order[0]);
    for i in 0..sizes[order[0]] {
        for_each_offset(&order[1..], sizes, stride, base + i * step, visit);
    }
}
