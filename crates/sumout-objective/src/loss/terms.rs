//! What any loss consists of.

use sumout_contract::Step;
use sumout_ir::{Dims, NodeId};

/// A number to minimise.
pub struct Loss {
    /// The sum of the terms.
    pub total: NodeId,
    /// Its parts, by which a failure is traced to a site.
    pub terms: Vec<Term>,
    /// The order in which variables are summed out.
    pub eliminations: Vec<Step>,
    /// Counts of the results that a shortcut may have got wrong; none if the loss is exact.
    pub misspeculations: Vec<NodeId>,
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
