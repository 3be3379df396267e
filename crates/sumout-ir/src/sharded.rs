//! Dimensions of which each process of a job has a part. Its graph is then that of the process, and
//! its random numbers are numbered as they would be in one process with all the positions.

use crate::{DimId, Dims, Extent, Graph, NodeId, Role, Sizes, Ty};

/// Where a process's part of a dimension lies. These are dimensions only for the sake of their sizes.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// The positions of all processes.
    pub whole: DimId,
    /// Those of the processes before this one.
    pub before: DimId,
    /// The positions that random numbers are counted along: the whole, or more if data that were
    /// not shared out need more.
    pub numbered: DimId,
}

impl Graph {
    /// Says that each process has its own part of `dim`.
    pub fn shard(&mut self, dim: DimId) {
        if self.part(dim).is_some() {
            return;
        }
        let name: String = self.dim_name(dim).into();
        let [whole, before, numbered] = ["on all ranks", "on earlier ranks", "numbered"]
            .map(|what| self.add_dim(&format!("({name} {what})"), Extent::Runtime));
        self.working_dims += 3;
        self.parts.insert(self.root(dim), Part { whole, before, numbered });
        if self.is_first.is_none() {
            self.is_first = Some(self.add_input("(first rank)", &[], Ty::Float, Role::Setting).1);
        }
    }

    /// This process's part of `dim`, unless every process has all of it.
    pub fn part(&self, dim: DimId) -> Option<Part> {
        self.parts.get(&self.root(dim)).copied()
    }

    /// Each root dimension that is sharded.
    pub fn parts(&self) -> impl Iterator<Item = (DimId, Part)> {
        self.parts.iter().map(|(&dim, &part)| (dim, part))
    }

    /// Those of `dims` that are sharded.
    pub fn sharded(&self, dims: &[DimId]) -> Dims {
        dims.iter().copied().filter(|&dim| self.part(dim).is_some()).collect()
    }

    /// Whether what lies along `dims` is each process's own.
    pub fn is_local(&self, dims: &[DimId]) -> bool {
        dims.iter().any(|&dim| self.part(dim).is_some())
    }

    /// If any dimension is sharded, an input that is 1 in the first process and 0 in the others.
    pub fn is_first(&self) -> Option<NodeId> {
        self.is_first
    }

    /// The dimension whose size counts the positions of `dim` in all processes.
    pub fn whole(&self, dim: DimId) -> DimId {
        self.part(dim).map_or(dim, |part| part.whole)
    }

    /// How random numbers are counted along `dim`.
    pub fn numbering(&self, dim: DimId) -> Numbering {
        let part: Option<Part> = self.part(dim);
        Numbering {
            dim,
            size: part.map_or(dim, |part| part.numbered),
            first: part.map(|part| part.before),
        }
    }
}

/// One dimension of an [`Op::Random`](crate::Op::Random), whose elements count in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Numbering {
    /// The dimension.
    pub dim: DimId,
    /// Its positions count among those of this one,
    pub size: DimId,
    /// from the size of this one, if any.
    pub first: Option<DimId>,
}

impl Numbering {
    /// The number of the element that has this `position` along each of `all`.
    pub fn element(all: &[Self], sizes: &Sizes, position: impl Fn(DimId) -> usize) -> usize {
        all.iter().fold(0, |element, own| {
            element * sizes[own.size] + own.first.map_or(0, |dim| sizes[dim]) + position(own.dim)
        })
    }

    /// What a step along the dimension that `is_wanted` picks adds to that number.
    pub fn stride(all: &[Self], sizes: &Sizes, is_wanted: impl Fn(DimId) -> bool) -> usize {
        let at: Option<usize> = all.iter().position(|own| is_wanted(own.dim));
        at.map_or(0, |at| all[at + 1..].iter().map(|own| sizes[own.size]).product())
    }
}
