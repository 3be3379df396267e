//! What any loss consists of.

use rustc_hash::FxHashMap;
use sumout_contract::Step;
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId};
use sumout_model::record::Subsample;

use super::shortcuts::SHORTCUT_KINDS;

/// A number to minimise.
pub struct Loss {
    /// The sum of the terms, or a Rényi bound that is made from them.
    pub total: NodeId,
    /// Its parts, by which a failure is traced to a site.
    pub terms: Vec<Term>,
    /// The order in which variables are summed out.
    pub eliminations: Vec<Step>,
    /// For each kind of shortcut, the count of the results that it may have got wrong.
    pub misspeculations: [NodeId; SHORTCUT_KINDS],
}

/// A part of a loss.
#[derive(Clone, Debug)]
pub struct Term {
    /// Its sites, as positions in [`Joint::members`](crate::Joint::members).
    pub members: Vec<usize>,
    /// The plates that are left once its variables are summed out.
    pub plates: Dims,
    /// Its share of the loss for each element of its plates, before the factor.
    pub elements: NodeId,
    /// Its sign, the ratios of its minibatches and any KL weight.
    pub factor: NodeId,
    /// The sum of the elements, times the factor.
    pub total: NodeId,
}

/// `sign` times the number of rows that each element of `plates` stands for.
pub(super) fn batch_ratio(
    graph: &mut Graph,
    subsamples: &FxHashMap<DimId, Subsample>,
    plates: &Dims,
    sign: f64,
) -> NodeId {
    let mut factor: NodeId = graph.constant(sign);
    for &batch in plates.iter() {
        if let Some(subsample) = subsamples.get(&batch) {
            let all_rows: NodeId = graph.size(subsample.full);
            let batch_rows: NodeId = graph.size(batch);
            let ratio: NodeId = graph.binary(Binary::Div, all_rows, batch_rows);
            factor = graph.mul(factor, ratio);
        }
    }
    factor
}
