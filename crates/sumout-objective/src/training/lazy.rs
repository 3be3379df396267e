//! Parameters that the loss reads only through one minibatch. Their gradient is the batch's rows,
//! and only those move, so a step's cost does not grow with the parameter.
//!
//! ```text
//! before:  table[rows] -= rate * gradient[rows]            all the rows, most with gradient 0
//! after:   table at indices[batch] -= rate * gradient[batch]
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Binary, DimId, Dims, Graph, InputId, NodeId, Op};
use sumout_model::record::{Record, Subsample};

/// The rows of a parameter that one minibatch picks.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The batch's rows of the parameter.
    pub(crate) picked: NodeId,
    pub(crate) source: Subsample,
    batch: DimId,
}

impl Rows {
    /// For each parameter, its rows if `losses` use nothing else of it.
    pub(crate) fn of_parameters(record: &Record, losses: &[NodeId]) -> Vec<Option<Self>> {
        if record.subsamples.is_empty() {
            return vec![None; record.parameters.len()];
        }
        let graph = &record.graph;
        let mut users = FxHashMap::<NodeId, Vec<NodeId>>::default();
        for node in graph.cone(losses) {
            for source in graph.sources(node) {
                users.entry(source).or_default().push(node);
            }
        }
        let rows = |parameter: InputId| {
            let &[picked] = &users.get(&graph.input(parameter).node)?[..] else { return None };
            let Op::Gather(along) = &graph[picked].op else { return None };
            let (&batch, &source) = record.subsamples.iter().find(|(_, source)| {
                along[..] == [source.full] && graph[picked].args[1] == source.indices
            })?;
            Some(Self { picked, source, batch })
        };
        record.parameters.iter().map(|parameter| rows(parameter.id)).collect()
    }

    /// Whether `loss` reads the parameter of each of `all` through those rows alone.
    pub(crate) fn are_only_readers(graph: &Graph, all: &[Option<Self>], loss: NodeId) -> bool {
        let picked: FxHashSet<NodeId> = all.iter().flatten().map(|rows| rows.picked).collect();
        if picked.is_empty() {
            return true;
        }
        let others: Vec<NodeId> = graph.cone_until(&[loss], |node| picked.contains(&node));
        picked.iter().all(|&rows| others.binary_search(&graph[rows].args[0]).is_err())
    }

    /// `gradient` with the shares of a repeated row added up at its first place, and 0 at the rest.
    pub(crate) fn combine(self, graph: &mut Graph, gradient: NodeId) -> NodeId {
        graph.scatter(gradient, &[self.batch], &[self.source.firsts], &Dims::one(self.batch))
    }

    pub(crate) fn read(self, graph: &mut Graph, input: InputId) -> NodeId {
        graph.gather(graph.input(input).node, self.source.full, self.source.indices)
    }

    /// Writes `value` to the batch's rows of `input`. Of a repeated row, the first occurrence wins.
    pub(crate) fn write(self, graph: &mut Graph, input: InputId, value: NodeId) -> NodeId {
        let Subsample { full, indices, firsts } = self.source;
        let before = self.read(graph, input);
        let place = graph.iota(self.batch);
        let place = graph.to_float(place);
        let first = graph.to_float(firsts);
        let is_first = graph.binary(Binary::Equal, place, first);
        // An infinite number that stays as it is must not turn into NaN.
        let stays = graph.binary(Binary::Equal, value, before);
        let change = graph.sub(value, before);
        let zero = graph.constant(0.0);
        let change = graph.select(stays, zero, change);
        let change = graph.select(is_first, change, zero);
        let changes = graph.scatter(change, &[full], &[indices], &Dims::one(self.batch));
        graph.add_into(input, changes)
    }

    /// The input that holds the row of each element of the batch.
    pub fn indices(self, graph: &Graph) -> InputId {
        let Op::Input(indices) = graph[self.source.indices].op else {
            unreachable!("rows are inputs")
        };
        indices
    }

    /// The parameter's `order`, with the batch in place of all the rows.
    pub fn batch_order(self, order: &[DimId]) -> Vec<DimId> {
        order.iter().map(|&dim| if dim == self.source.full { self.batch } else { dim }).collect()
    }
}
