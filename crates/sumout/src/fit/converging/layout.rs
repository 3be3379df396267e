//! Some parameters, laid end to end in one vector on the host.

use std::ops::Range;

use sumout_ir::{DimId, Graph, InputId};
use sumout_model::{Ranks, Result};
use sumout_runtime::{Loaded, Placement, Runtime};

use crate::store::room;

/// One parameter's part of the vector.
pub(in crate::fit) struct Block {
    /// Its position in the record.
    pub position: usize,
    pub input: InputId,
    pub range: Range<usize>,
    /// Where this rank's elements lie in that range.
    pub placement: Placement,
}

pub(in crate::fit) struct Layout {
    pub blocks: Vec<Block>,
}

impl Block {
    /// Where this rank's element `at` is in the vector.
    pub fn place(&self, at: usize) -> usize {
        self.range.start + self.placement.whole(at)
    }

    /// Gives `take` all its elements of an `output` of `query` that has the parameter's shape.
    pub fn gather(&self, query: &Loaded, output: usize, take: impl FnMut(f64)) {
        let order: &[DimId] = &query.graph().input(self.input).order;
        self.placement.gather(|own| query.visit(output, order, |_, element| own(element)), take);
    }

    /// For each of its elements, which of `axes` it is, if any. Those have one element each.
    pub fn coordinates(&self, axes: &[Range<usize>]) -> Vec<Option<usize>> {
        let find = |at: usize| axes.binary_search_by_key(&at, |axis| axis.start).ok();
        self.range.clone().map(find).collect()
    }
}

impl Layout {
    /// That of the parameters at `positions`, with the rows of all ranks.
    pub fn new(runtime: &Runtime, positions: impl IntoIterator<Item = usize>) -> Self {
        Self::among(runtime, positions, runtime.ranks())
    }

    /// The same with this rank's rows alone.
    pub fn own(runtime: &Runtime, positions: impl IntoIterator<Item = usize>) -> Self {
        Self::among(runtime, positions, &Ranks::default())
    }

    fn among(runtime: &Runtime, positions: impl IntoIterator<Item = usize>, ranks: &Ranks) -> Self {
        let graph: &Graph = runtime.graph();
        let mut blocks: Vec<Block> = Vec::new();
        let mut end: usize = 0;
        for position in positions {
            let input: InputId = runtime.record().parameters[position].id;
            let start: usize = end;
            let placement =
                Placement::new(graph, &graph.input(input).order, runtime.sizes(), ranks);
            end += placement.count();
            blocks.push(Block { position, input, range: start..end, placement });
        }
        Self { blocks }
    }

    /// The length of the vector.
    pub fn count(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.range.end)
    }

    pub fn inputs(&self) -> Vec<InputId> {
        self.blocks.iter().map(|block| block.input).collect()
    }

    /// The block of the parameter at `position`, if it has one.
    pub fn block(&self, position: usize) -> Option<&Block> {
        self.blocks.iter().find(|block| block.position == position)
    }

    /// The block that has element `at` of the vector.
    pub fn block_at(&self, at: usize) -> &Block {
        &self.blocks[self.blocks.partition_point(|block| block.range.end <= at)]
    }

    /// The current values.
    pub fn read(&self, runtime: &Runtime) -> Result<Vec<f64>> {
        let mut values: Vec<f64> = room(self.count())?;
        for block in &self.blocks {
            block.placement.gather(|own| runtime.visit(block.input, own), |one| values.push(one));
        }
        Ok(values)
    }

    pub fn write(&self, runtime: &mut Runtime, values: &[f64]) {
        for block in &self.blocks {
            runtime.write(block.input, &|at| values[block.place(at)]);
        }
    }
}

/// At most `most` axes. The smallest parameters have one for each element, and the others one in all.
pub(super) fn choose_axes<'a>(
    blocks: impl Iterator<Item = &'a Block>,
    most: usize,
) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = blocks.map(|block| block.range.clone()).collect();
    ranges.retain(|range| !range.is_empty());
    // Parameters that are too many to have an axis each share them with their neighbours.
    let neighbours = ranges.chunks(ranges.len().div_ceil(most).max(1));
    ranges = neighbours.map(|chunk| chunk[0].start..chunk[chunk.len() - 1].end).collect();
    ranges.sort_by_key(Range::len);

    let mut spare: usize = most - ranges.len();
    let mut axes: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        if range.len() - 1 <= spare {
            spare -= range.len() - 1;
            axes.extend(range.map(|at| at..at + 1));
        } else {
            axes.push(range);
        }
    }
    axes
}
