//! New data that are bound but not yet written, so that a check can still refuse them.

use std::ops::ControlFlow;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{
    DimId, Graph, InputId, NodeId, Op, Precision, Reader, Sizes, Tile, TiledEvaluator,
};
use sumout_model::bind::Binding;
use sumout_model::record::Record;
use sumout_plan::Machine;

use crate::minibatch::Minibatch;

/// A check may go through this many elements of any one node,
const FREE_ELEMENTS: usize = 4096;
/// and this many more for each element that is written. So a small batch never pays for a pass over
/// large data that are held.
const ELEMENTS_PER_WRITTEN: usize = 16;

/// The data that a runtime would have, if it took some new ones.
pub struct Incoming<'a> {
    pub(crate) record: &'a Record,
    pub(crate) machine: &'a Machine,
    pub(crate) binding: &'a Binding<'a>,
    pub(crate) held: &'a FxHashSet<InputId>,
    pub(crate) minibatches: &'a [Minibatch],
}

/// An element that a check marks.
#[derive(Debug)]
pub struct Hit {
    /// Its position along each dimension. That of a minibatch is the row in the whole plate.
    pub row: Vec<(String, usize)>,
    /// The number to quote for it.
    pub number: f64,
}

impl Incoming<'_> {
    /// The type of the device's numbers.
    pub fn precision(&self) -> Precision {
        self.machine.target().precision
    }

    /// The sizes that it would have.
    pub fn sizes(&self) -> &Sizes {
        &self.binding.sizes
    }

    /// The first element in row-major `order` at which `hits` is not 0, with `shown` there. Both
    /// depend on the data alone, and belong to `graph`, a copy of the runtime's with more nodes. A
    /// minibatch that will be drawn is checked in all its rows.
    ///
    /// It finds nothing if the check needs an input that is lacking, a recurrence, a factorisation,
    /// or far more work than writing the data does.
    pub fn first_hit(
        &self,
        graph: &Graph,
        hits: NodeId,
        shown: NodeId,
        order: &[DimId],
    ) -> Option<Hit> {
        let sizes = &self.binding.sizes;
        let mut extents = sizes.all().to_vec();
        for minibatch in self.drawn() {
            extents[minibatch.batch.index()] = sizes[minibatch.full];
        }
        let cone = graph.cone(&[hits, shown]);
        if !self.changes_any(graph, &cone) || !self.can_evaluate(graph, &cone, order, &extents) {
            return None;
        }

        let inputs: Vec<InputId> = cone.iter().filter_map(|&node| input_of(graph, node)).collect();
        let others: FxHashMap<InputId, Box<dyn Fn(usize) -> f64>> = inputs
            .iter()
            .filter(|&&input| self.written(input).is_none())
            .map(|&input| (input, self.unwritten(input)))
            .collect();
        let reader = |input: InputId| self.written(input).unwrap_or_else(|| &*others[&input]);
        let readers = inputs.iter().map(|&input| (input, reader(input))).collect();
        let evaluator =
            TiledEvaluator::new(graph, self.precision(), sizes, &extents, readers, &cone);
        // Good data are the rule, and need no number to quote.
        if !evaluator.is_anywhere_positive(hits) {
            return None;
        }
        evaluator.walk(order, &[hits, shown], |tile, found| {
            match found[0].iter().position(|&hit| hit > 0.0) {
                Some(at) => {
                    let row = order.iter().map(|&dim| self.position(dim, tile, at)).collect();
                    ControlFlow::Break(Hit { row, number: found[1][at] })
                }
                None => ControlFlow::Continue(()),
            }
        })
    }

    fn written(&self, input: InputId) -> Option<Reader<'_>> {
        self.binding.written(input)
    }

    /// The elements of an input that is held, or of a drawn minibatch that takes all rows.
    fn unwritten(&self, input: InputId) -> Box<dyn Fn(usize) -> f64> {
        if self.is_drawn(input) {
            return Box::new(|row| row as f64);
        }
        let elements = self.machine.input(&self.record.graph, input);
        Box::new(move |at| elements[at])
    }

    fn has(&self, input: InputId) -> bool {
        let stays = self.held.contains(&input) && !self.binding.stale.contains(&input);
        stays || self.written(input).is_some()
    }

    /// The minibatches whose rows the data will not give.
    fn drawn(&self) -> impl Iterator<Item = &Minibatch> {
        self.minibatches.iter().filter(|batch| batch.may_draw && !self.has(batch.indices))
    }

    fn is_drawn(&self, input: InputId) -> bool {
        self.drawn().any(|minibatch| minibatch.indices == input)
    }

    /// Whether the new data could give `cone` other values.
    fn changes_any(&self, graph: &Graph, cone: &[NodeId]) -> bool {
        let mut inputs = cone.iter().filter_map(|&node| input_of(graph, node));
        self.binding.sizes != *self.machine.sizes()
            || inputs.any(|input| self.written(input).is_some())
    }

    fn can_evaluate(
        &self,
        graph: &Graph,
        cone: &[NodeId],
        order: &[DimId],
        extents: &[usize],
    ) -> bool {
        let count = |dims: &[DimId]| {
            dims.iter().map(|dim| extents[dim.index()]).fold(1, usize::saturating_mul)
        };
        let written =
            self.binding.inputs.iter().map(|&(input, _)| count(&graph.input(input).order));
        let allowed = FREE_ELEMENTS + ELEMENTS_PER_WRITTEN * written.sum::<usize>();
        // All rows can stand in for a batch only where its elements are taken one by one.
        let is_batch =
            |dim: DimId| self.drawn().any(|batch| graph.root(dim) == graph.root(batch.batch));
        let is_possible = |&node: &NodeId| match graph[node].op {
            Op::Input(input) => self.has(input) || self.is_drawn(input),
            Op::Carry(..) | Op::Matrix(..) | Op::Training | Op::External(..) => false,
            Op::Iota(dim) | Op::Rename { to: dim, .. } | Op::Shift { to: dim, .. }
                if is_batch(dim) =>
            {
                false
            }
            _ => !graph.mixed_dims(node, 0).iter().copied().any(is_batch),
        };
        count(order) <= allowed
            && cone.iter().all(is_possible)
            && cone.iter().all(|&node| count(&graph.loop_dims(node)) <= allowed)
    }

    /// Where element `at` of `tile` lies along `dim`, as the user knows it.
    fn position(&self, dim: DimId, tile: &Tile, at: usize) -> (String, usize) {
        let graph = &self.record.graph;
        let place = tile.along(dim)[at];
        let has_rows = |batch: &&Minibatch| batch.may_draw || self.has(batch.indices);
        let minibatch = self.minibatches.iter().filter(has_rows).find(|own| own.batch == dim);
        let Some(&Minibatch { indices, full, .. }) = minibatch else {
            return (graph.dim_name(dim).into(), place);
        };
        let row = match self.written(indices) {
            Some(rows) => rows(place),
            None => self.unwritten(indices)(place),
        };
        (graph.dim_name(full).into(), row as usize)
    }
}

fn input_of(graph: &Graph, node: NodeId) -> Option<InputId> {
    match graph[node].op {
        Op::Input(input) => Some(input),
        _ => None,
    }
}
