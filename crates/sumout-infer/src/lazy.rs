//! Parameters that the loss reads only through one minibatch. Their gradient is the batch's rows, and
//! only those move, so a step's cost does not grow with the parameter.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Dims, Graph, InputId, NodeId, Op, row_major};
use sumout_model::record::{Record, Subsample};
use sumout_plan::Machine;

#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The batch's rows of the parameter.
    pub picked: NodeId,
    pub source: Subsample,
    batch: DimId,
}

impl Rows {
    /// For each parameter, its rows if `losses` use nothing else of it.
    pub fn of_parameters(record: &Record, losses: &[NodeId]) -> Vec<Option<Self>> {
        let graph = &record.graph;
        let mut users = FxHashMap::<NodeId, Vec<NodeId>>::default();
        for node in graph.cone(losses).into_iter().filter(|_| !record.subsamples.is_empty()) {
            graph.sources(node).for_each(|source| users.entry(source).or_default().push(node));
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

    /// `gradient` with the shares of a repeated row added up at its first place, and 0 at the others.
    pub fn combine(self, graph: &mut Graph, gradient: NodeId) -> NodeId {
        graph.scatter(gradient, &[self.batch], &[self.source.firsts], &Dims::one(self.batch))
    }

    pub fn read(self, graph: &mut Graph, input: InputId) -> NodeId {
        graph.gather(graph.input(input).node, self.source.full, self.source.indices)
    }

    /// Sets each of the batch's rows of `input` to `value` at that row's first place.
    pub fn write(self, graph: &mut Graph, input: InputId, value: NodeId) -> NodeId {
        let before = self.read(graph, input);
        let place = graph.iota(self.batch);
        let [place, first] = [place, self.source.firsts].map(|index| graph.to_float(index));
        // An infinite number that stays as it is must not turn into NaN.
        let is_first = graph.binary(Binary::Equal, place, first);
        let stays = graph.binary(Binary::Equal, value, before);
        let change = graph.sub(value, before);
        let zero = graph.constant(0.0);
        let change = graph.select(stays, zero, change);
        let change = graph.select(is_first, change, zero);
        let changes = graph.scatter(
            change,
            &[self.source.full],
            &[self.source.indices],
            &Dims::one(self.batch),
        );
        graph.add_into(input, changes)
    }

    /// The whole gradient in `order`, from that of the rows, which `read` lists in the order it is given.
    pub fn spread(
        self,
        machine: &Machine,
        graph: &Graph,
        order: &[DimId],
        read: impl FnOnce(&[DimId]) -> Vec<f64>,
    ) -> Vec<f64> {
        let Op::Input(indices) = graph[self.source.indices].op else {
            unreachable!("rows are inputs")
        };
        let sizes = machine.sizes();
        let rows = machine.input(graph, indices);
        let picked: Vec<DimId> = order
            .iter()
            .map(|&dim| if dim == self.source.full { self.batch } else { dim })
            .collect();
        let inner = row_major(order, sizes, self.source.full);
        let mut whole = vec![0.0; sizes.count(order)];
        for (at, share) in read(&picked).into_iter().enumerate() {
            let outer = at / inner / rows.len();
            let place = at / inner % rows.len();
            whole[(outer * sizes[self.source.full] + rows[place] as usize) * inner + at % inner] +=
                share;
        }
        whole
    }
}
