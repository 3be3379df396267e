//! Positions along a dimension, which take no memory where they are consecutive.

use std::ops::Range;

/// Some positions, in an order.
pub enum Positions {
    Consecutive(Range<usize>),
    Listed(Vec<usize>),
}

impl Positions {
    pub fn len(&self) -> usize {
        match self {
            Self::Consecutive(range) => range.len(),
            Self::Listed(list) => list.len(),
        }
    }

    pub fn at(&self, number: usize) -> usize {
        match self {
            Self::Consecutive(range) => range.start + number,
            Self::Listed(list) => list[number],
        }
    }

    /// Whether they are just those of `range`, in order.
    pub fn are(&self, range: Range<usize>) -> bool {
        match self {
            Self::Consecutive(own) => *own == range || (own.is_empty() && range.is_empty()),
            Self::Listed(list) => list.iter().copied().eq(range),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len()).map(|number| self.at(number))
    }
}

/// Which fitted position each new one is, along one dimension.
pub enum Matches {
    /// The first `known` of its `size` positions are the fitted ones.
    Leading {
        known: usize,
        size: usize,
    },
    Listed(Vec<Option<usize>>),
}

impl Matches {
    pub fn len(&self) -> usize {
        match self {
            Self::Leading { size, .. } => *size,
            Self::Listed(list) => list.len(),
        }
    }

    pub fn at(&self, position: usize) -> Option<usize> {
        match self {
            Self::Leading { known, .. } => (position < *known).then_some(position),
            Self::Listed(list) => list[position],
        }
    }
}
