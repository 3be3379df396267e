//! Dimensions, sets of them, and their sizes.

use smallvec::SmallVec;

use crate::Graph;

/// A dimension of one [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DimId(pub(crate) u32);

impl DimId {
    /// Its position among the graph's dimensions.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where a dimension's size comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Known while tracing.
    Fixed(usize),
    /// Given with the data, and free to change between steps.
    Runtime,
    /// That of an earlier dimension.
    SameAs(DimId),
}

/// A set of dimensions, in the order of their creation.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dims(SmallVec<[DimId; 4]>);

/// One copy, where the derived form goes element by element.
impl Clone for Dims {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Dims {
    /// The set of `dim` alone.
    pub fn one(dim: DimId) -> Self {
        Self(smallvec::smallvec![dim])
    }

    /// Whether `dim` is a member.
    pub fn has(&self, dim: DimId) -> bool {
        self.0.contains(&dim)
    }

    /// The members of either.
    pub fn union(&self, other: &[DimId]) -> Self {
        if other.iter().all(|&dim| self.has(dim)) {
            return self.clone();
        }
        self.iter().chain(other).copied().collect()
    }

    /// Adds the members of `other`, and returns whether any was new.
    pub fn absorb(&mut self, other: &Dims) -> bool {
        let grows = !other.within(self);
        if grows {
            *self = self.union(other);
        }
        grows
    }

    /// The members of both.
    pub fn intersection(&self, other: &[DimId]) -> Self {
        Self(self.iter().copied().filter(|dim| other.contains(dim)).collect())
    }

    /// The members that `other` lacks.
    pub fn without(&self, other: &[DimId]) -> Self {
        Self(self.iter().copied().filter(|dim| !other.contains(dim)).collect())
    }

    /// Whether `other` has every member.
    pub fn within(&self, other: &[DimId]) -> bool {
        self.iter().all(|dim| other.contains(dim))
    }

    /// Whether `other` has any member.
    pub fn meets(&self, other: &[DimId]) -> bool {
        self.iter().any(|dim| other.contains(dim))
    }
}

impl std::ops::Deref for Dims {
    type Target = [DimId];

    fn deref(&self) -> &[DimId] {
        &self.0
    }
}

impl FromIterator<DimId> for Dims {
    fn from_iter<I: IntoIterator<Item = DimId>>(dims: I) -> Self {
        let mut dims: SmallVec<[DimId; 4]> = dims.into_iter().collect();
        dims.sort_unstable();
        dims.dedup();
        Self(dims)
    }
}

impl From<&[DimId]> for Dims {
    fn from(dims: &[DimId]) -> Self {
        dims.iter().copied().collect()
    }
}

/// A size for each dimension of a graph.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes(Vec<usize>);

impl Sizes {
    /// Asks `runtime` for the size of each dimension that the graph leaves open.
    pub fn new(graph: &Graph, runtime: impl Fn(DimId) -> usize) -> Self {
        let size = |dim: DimId| graph.fixed_size(dim).unwrap_or_else(|| runtime(graph.root(dim)));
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
            (0..sizes[last]).for_each(|i| visit(base + i * step));
        }
        [first, ref rest @ ..] => {
            let step = stride(first);
            for i in 0..sizes[first] {
                for_each_offset(rest, sizes, stride, base + i * step, visit);
            }
        }
    }
}
