//! The outputs that the host adds up to a log density. In f32, a total of millions rounds by more
//! than a leapfrog step changes it, so the terms come out apart, to be added in f64.

use sumout_ir::{Binary, DimId, Dims, Extent, Graph, NodeId, Precision};

use crate::joint::Joint;
use crate::loss::Loss;

/// A GPU adds up this many terms by itself, so that less has to be read from it.
const BLOCK: usize = 64;
/// It does so along a plate of this many rows. Beyond them, f32 could not count the positions.
const IN_BLOCKS: std::ops::Range<f64> = 4096.0..16_000_000.0;

/// An output whose sum is a part of the log density.
pub struct Addend {
    /// The dimensions to sum it over.
    pub dims: Vec<DimId>,
    /// The plates along which it is constant, whose sizes multiply that sum.
    pub repeats: Vec<DimId>,
    /// 1 or -1.
    pub sign: f64,
}

/// The addends of the log density, and their nodes in each of `losses`.
pub(super) fn addends(
    graph: &mut Graph,
    joint: &Joint,
    losses: &[Loss],
    precision: Precision,
) -> (Vec<Addend>, Vec<Vec<NodeId>>) {
    if precision == Precision::F64 {
        let whole = Addend { dims: Vec::new(), repeats: Vec::new(), sign: -1.0 };
        return (vec![whole], losses.iter().map(|loss| vec![loss.total]).collect());
    }
    let mut addends: Vec<Addend> = Vec::new();
    let mut nodes: Vec<Vec<NodeId>> = vec![Vec::new(); losses.len()];
    for (at, term) in losses[0].terms.iter().enumerate() {
        let mut versions: Vec<NodeId> = losses.iter().map(|loss| loss.terms[at].elements).collect();
        let varies = |&dim: &DimId| versions.iter().any(|&node| graph[node].dims.has(dim));
        let (mut dims, repeats): (Vec<DimId>, _) = term.plates.iter().copied().partition(varies);
        let is_long = |dim: &&mut DimId| IN_BLOCKS.contains(&graph.typical_count(&[**dim]));
        if let Some(rows) = dims.iter_mut().find(is_long).filter(|_| graph.is_for_gpu) {
            *rows = sum_blocks(graph, &mut versions, *rows);
        }
        let is_of_guide: bool = term.members[0] < joint.guide.len();
        addends.push(Addend { dims, repeats, sign: if is_of_guide { -1.0 } else { 1.0 } });
        nodes.iter_mut().zip(versions).for_each(|(all, node)| all.push(node));
    }
    (addends, nodes)
}

/// Sums `nodes` over blocks of `rows`, and returns the dimension of those. The blocks interleave,
/// so that neighbouring threads read neighbouring rows.
fn sum_blocks(graph: &mut Graph, nodes: &mut [NodeId], rows: DimId) -> DimId {
    let name: String = graph.dim_name(rows).into();
    let blocks: DimId = graph.add_blocks(&format!("(sums of {name})"), rows, BLOCK);
    let within: DimId = graph.add_dim(&format!("({name} in a sum)"), Extent::Fixed(BLOCK));
    let [block, turn] = [blocks, within].map(|dim| {
        let positions: NodeId = graph.iota(dim);
        graph.to_float(positions)
    });
    let count: NodeId = graph.size(blocks);
    let passed: NodeId = graph.mul(turn, count);
    let position: NodeId = graph.add(passed, block);
    let size: NodeId = graph.size(rows);
    let exists: NodeId = graph.binary(Binary::Less, position, size);
    let index: NodeId = graph.to_index(position, rows);
    for node in nodes {
        let terms: NodeId = graph.gather(*node, rows, index);
        let terms: NodeId = graph.select_or(exists, terms, 0.0);
        *node = graph.sum(terms, &Dims::one(within));
    }
    blocks
}
