//! Sets of dimensions, and where a dimension gets its size.

use smallvec::SmallVec;

use crate::DimId;

/// Where a dimension's size comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Known while tracing.
    Fixed(usize),
    /// Given with the data, and free to change between steps.
    Runtime,
    /// That of an earlier dimension.
    SameAs(DimId),
    /// As many blocks of this length as cover an earlier dimension that the data size.
    Blocks(DimId, usize),
}

/// A set of dimensions, in the order of their creation.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dims(SmallVec<[DimId; 4]>);

/// Copies the slice at once, which is quicker than the derived clone.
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
