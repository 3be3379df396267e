//! The shape of a call: its operands, its blocks and lanes, and the memory that those take.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use crate::external::{External, Part, Port, Rows};
use crate::{DimId, Dims, Graph, NodeId, Op, Origin};

/// A batch of single rows has from this many lanes to [`MOST_LANES`], if it is long enough.
const FEWEST_LANES: usize = 4;
const MOST_LANES: usize = 64;
/// Between those bounds, as many as take this memory together.
const LANES_BYTES: usize = 1 << 20;

/// An argument, or a node that a call computes.
#[derive(Clone, Debug)]
pub(super) struct Operand {
    /// Those of its port.
    pub dims: Vec<DimId>,
    /// The most numbers in one of its rows.
    pub row_len: usize,
    /// Whether one row stands for all those of a block.
    pub is_shared: bool,
    /// What it takes from the function, if it is a node.
    pub part: Option<Part>,
    /// If it is a sum, the most positions along each dimension of the batch: 1 for those that it is
    /// summed over.
    pub sums: Option<Vec<usize>>,
}

/// How an operand lies in an executor's memory.
pub(super) struct Strides {
    pub own: Vec<usize>,
    pub batch: Vec<usize>,
}

/// Some siblings, at the largest sizes that they will be computed for.
#[derive(Clone, Debug)]
pub struct Call {
    pub(super) external: Arc<External>,
    pub(super) origin: Origin,
    /// A hash of its inputs' nodes, which a forward call shares with its backward ones.
    pub(super) identity: u64,
    /// The dimensions of the batch. The last [`Call::row_dims`] of them run along a block.
    pub(super) batch: Vec<DimId>,
    pub(super) row_dims: usize,
    /// The most rows of a block.
    pub(super) rows: usize,
    pub(super) lanes: usize,
    /// The arguments, and then the nodes.
    pub(super) operands: Vec<Operand>,
    pub(super) arg_count: usize,
    /// The most numbers in a row of each output.
    pub(super) output_lens: Vec<usize>,
    /// The most blocks whose scratch the function may hold at once.
    held_blocks: usize,
}

fn product(factors: impl IntoIterator<Item = usize>) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

fn total(terms: impl IntoIterator<Item = usize>) -> usize {
    terms.into_iter().fold(0, usize::saturating_add)
}

/// The dimensions of `batch` that run along a block, and the most rows of one.
fn blocks_of(graph: &Graph, external: &External, args: &[NodeId], batch: &Dims) -> (Dims, usize) {
    match &external.rows {
        Rows::Single => (Dims::default(), 1),
        Rows::Joint(dims) => (dims.clone(), usize::MAX),
        Rows::Blocks { apart, most } => {
            let weights = external.inputs.iter().zip(args).filter(|(port, _)| port.is_shared);
            let weights: Vec<NodeId> = weights.map(|(_, &arg)| arg).collect();
            (batch.without(apart).without(&graph.dims_of(&weights)), *most)
        }
    }
}

impl Call {
    /// The call that computes `nodes`, with at most `extent(dim)` positions of each dimension in
    /// view.
    pub fn new(graph: &Graph, nodes: &[NodeId], extent: &dyn Fn(DimId) -> usize) -> Self {
        let Op::External(external, _) = &graph[nodes[0]].op else { unreachable!("it is a call") };
        let args: &[NodeId] = &graph[nodes[0]].args;
        let count = |dims: &[DimId]| product(dims.iter().map(|&dim| extent(dim)));
        let all: Dims = graph.loop_dims(nodes[0]).without(&external.own_dims());
        let (row_dims, most_rows) = blocks_of(graph, external, args, &all);
        let batch: Vec<DimId> = [&all.without(&row_dims)[..], &row_dims].concat();

        let operand = |port: &Port, is_shared: bool| Operand {
            dims: port.dims.clone(),
            row_len: count(&port.dims),
            is_shared,
            part: None,
            sums: None,
        };
        // A simplification may take the rows from an argument after its gradient has got them.
        let has_gradient_by_row = |slot: usize| {
            nodes.iter().any(|&node| {
                matches!(graph[node].op, Op::External(_, Part::Gradient(at, _)) if at == slot)
                    && graph[node].dims.meets(&row_dims)
            })
        };
        let mut operands: Vec<Operand> = Vec::new();
        for (slot, (port, &arg)) in external.argument_ports().zip(args).enumerate() {
            let is_input: bool = slot < external.inputs.len();
            let is_same: bool = !graph[arg].dims.meets(&row_dims) && !has_gradient_by_row(slot);
            let is_shared: bool = is_input && (port.is_shared || is_same);
            operands.push(operand(port, is_shared));
        }
        for &node in nodes {
            let Op::External(_, part) = &graph[node].op else { unreachable!("it is a sibling") };
            let port: &Port = external.port_of(part);
            let is_shared: bool = match *part {
                Part::Output(_) => port.is_shared,
                Part::Gradient(input, _) => operands[input].is_shared,
            };
            let over: &[DimId] = part.summed_dims();
            let room = |dim: &DimId| if over.contains(dim) { 1 } else { extent(*dim) };
            let sums = (!over.is_empty()).then(|| batch.iter().map(room).collect());
            operands.push(Operand { part: Some(part.clone()), sums, ..operand(port, is_shared) });
        }

        let mut call = Self {
            external: external.clone(),
            origin: Origin { site: Some(external.name.clone()), ..*graph.origin_of(nodes[0]) },
            identity: FxBuildHasher.hash_one(&args[..external.inputs.len()]),
            row_dims: row_dims.len(),
            rows: count(&row_dims).clamp(1, most_rows),
            lanes: 1,
            operands,
            arg_count: args.len(),
            output_lens: external.outputs.iter().map(|port| count(&port.dims)).collect(),
            held_blocks: 1,
            batch,
        };
        if external.rows == Rows::Single {
            let affordable: usize = LANES_BYTES / call.lane_bytes().max(1);
            call.lanes = affordable.clamp(FEWEST_LANES, MOST_LANES).min(count(&all)).max(1);
        } else if most_rows == usize::MAX {
            call.held_blocks = count(&all.without(&row_dims));
        }
        call
    }

    pub(super) fn is_backward(&self) -> bool {
        self.arg_count > self.external.inputs.len()
    }

    /// The function's name and line.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Whether `other` calls the same function.
    pub fn has_function_of(&self, other: &Call) -> bool {
        self.external.callee == other.external.callee
    }

    /// For each input of its function, whether any of `calls` takes the gradient in it.
    pub fn inputs_differentiated_by<'a>(&self, calls: impl Iterator<Item = &'a Call>) -> Vec<bool> {
        let mut is_wanted: Vec<bool> = vec![false; self.external.inputs.len()];
        for operand in calls.filter(|own| own.has_function_of(self)).flat_map(|own| &own.operands) {
            if let Some(Part::Gradient(input, _)) = operand.part {
                is_wanted[input] = true;
            }
        }
        is_wanted
    }

    /// The most rows for which the function may hold something at once.
    pub fn held_rows(&self) -> usize {
        self.rows.saturating_mul(self.held_blocks)
    }

    /// How many threads it can use.
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    pub(super) fn strides(&self, operand: &Operand, stride: impl Fn(DimId) -> usize) -> Strides {
        Strides {
            own: operand.dims.iter().map(|&dim| stride(dim)).collect(),
            batch: self.batch.iter().map(|&dim| stride(dim)).collect(),
        }
    }

    /// The most numbers of a block, in rows of `row_len`.
    pub(super) fn block_len(&self, row_len: usize, is_shared: bool) -> usize {
        if is_shared { row_len } else { row_len.saturating_mul(self.rows) }
    }

    fn lane_bytes(&self) -> usize {
        let of_operand = |own: &Operand| self.block_len(own.row_len, own.is_shared);
        let given: usize = total(self.operands[..self.arg_count].iter().map(of_operand));
        let made: usize = if self.is_backward() {
            total(self.operands[..self.external.inputs.len()].iter().map(of_operand))
        } else {
            let outputs = self.output_lens.iter().zip(&self.external.outputs);
            total(outputs.map(|(&len, port)| self.block_len(len, port.is_shared)))
        };
        let sums: usize = total(self.operands.iter().map(Operand::sums_len));
        total([given, made, sums, self.rows, self.rows]).saturating_mul(size_of::<f64>())
    }

    /// The bytes of its copies of the operands, which it holds as long as its plan lives.
    pub fn copy_bytes(&self) -> usize {
        self.lane_bytes().saturating_mul(self.lanes)
    }

    /// The bytes that the function says it takes by itself, when it runs on so many `threads`.
    pub fn scratch_bytes(&self, threads: usize) -> usize {
        let inputs = self.operands[..self.external.inputs.len()].iter();
        let input_lens: Vec<usize> = inputs.map(|own| own.row_len).collect();
        let for_a_row: usize = self.external.callee.0.scratch_bytes(&input_lens, &self.output_lens);
        product([for_a_row, self.held_rows(), self.lanes.min(threads)])
    }
}

impl Operand {
    /// How many running sums it needs.
    pub fn sums_len(&self) -> usize {
        self.sums.as_ref().map_or(0, |room| product(room.iter().copied().chain([self.row_len])))
    }
}
