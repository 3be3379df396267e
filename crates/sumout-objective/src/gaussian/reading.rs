//! A normal site as a residual, each of whose numbers is an independent normal around 0.
//!
//! ```text
//! y ~ Normal(loc, σ)                 y - loc, with the scale σ
//! y ~ MultivariateNormal(loc, L)     L⁻¹ (y - loc), with the scale 1
//! ```

use sumout_ir::{Binary, Dims, Graph, NodeId, Unary};
use sumout_model::record::{Gaussian, Site};

use super::cluster::is_marked;
use crate::origin::enter;

#[derive(Clone)]
pub struct Reading {
    /// The position of its site. A probe has none.
    pub site: Option<usize>,
    pub dims: Dims,
    pub residual: NodeId,
    pub scale: NodeId,
    /// How many times each number counts.
    pub count: NodeId,
    /// Where it counts at all.
    pub mask: NodeId,
    /// Where the residual is what the user meant. Elsewhere it counts, but may be padding.
    pub is_meant: NodeId,
    /// What its log density has besides that of the residual.
    pub log_jacobian: NodeId,
    /// A factor of its weight that leaves the normaliser alone, for a query to differentiate in.
    pub emphasis: NodeId,
}

impl Reading {
    /// That of site number `at`, whose numbers each count `count` times.
    pub fn new(graph: &mut Graph, site: &Site, at: usize, count: NodeId) -> Self {
        enter(graph, site);
        let form: Gaussian = site.as_gaussian().expect("a member is normal");
        let always: NodeId = graph.truth(true);
        let unmasked: NodeId = graph.all_of(&site.masks);
        // A marked site keeps its prior under a mask: it integrates to 1 unless something reads it.
        let (mut mask, is_meant) =
            if is_marked(site) { (always, unmasked) } else { (unmasked, always) };
        let mut scale: NodeId = usable_scale(graph, form, is_meant);
        let mut value: NodeId = graph.to_float(site.value);
        let mut log_jacobian: NodeId = graph.constant(0.0);
        if site.normal.is_some_and(|form| form.is_of_log) {
            value = graph.unary(Unary::Log, value);
            log_jacobian = graph.neg(value);
        }
        let mut residual: NodeId = graph.sub(value, form.loc);
        if let Some(present) = form.present {
            mask = graph.binary(Binary::And, mask, present);
        }
        if let Some(square) = form.square {
            let known: NodeId = graph.select_or(form.present.unwrap_or(always), residual, 0.0);
            residual = graph.solve_lower(square, scale, known);
            let diagonal: NodeId = graph.diagonal(square, scale);
            let log_diagonal: NodeId = graph.unary(Unary::Log, diagonal);
            log_jacobian = graph.neg(log_diagonal);
            scale = graph.constant(1.0);
        }
        let dims: Dims = site.order()[..].into();
        let emphasis: NodeId = graph.constant(1.0);
        Self {
            site: Some(at),
            dims,
            residual,
            scale,
            count,
            mask,
            is_meant,
            log_jacobian,
            emphasis,
        }
    }

    /// One that adds -`emphasis` × `residual`² / 2 to the log density, and nothing else.
    pub fn probe(graph: &mut Graph, residual: NodeId, dims: Dims, emphasis: NodeId) -> Self {
        let one: NodeId = graph.constant(1.0);
        let always: NodeId = graph.truth(true);
        Self {
            site: None,
            dims,
            residual,
            scale: one,
            count: one,
            mask: always,
            is_meant: graph.truth(false),
            log_jacobian: graph.constant(0.0),
            emphasis,
        }
    }
}

/// The scale of `form`, with that of a standard normal in place of invalid padding.
fn usable_scale(graph: &mut Graph, form: Gaussian, is_meant: NodeId) -> NodeId {
    let is_finite: NodeId = graph.is_finite(form.scale);
    let mut is_positive: NodeId = graph.is_positive(form.scale);
    let mut standard: NodeId = graph.constant(1.0);
    if let Some(square) = form.square {
        let is_diagonal = graph.compare_positions(Binary::Equal, square.rows, square.columns);
        let is_beside: NodeId = graph.not(is_diagonal);
        is_positive = graph.binary(Binary::Or, is_positive, is_beside);
        standard = graph.to_float(is_diagonal);
    }
    let is_valid: NodeId = graph.binary(Binary::And, is_finite, is_positive);
    let is_kept: NodeId = graph.binary(Binary::Or, is_meant, is_valid);
    graph.select(is_kept, form.scale, standard)
}

/// `node`, with 0 in place of what is neither meant nor finite.
pub fn without_padding(graph: &mut Graph, node: NodeId, is_meant: NodeId) -> NodeId {
    let finite: NodeId = graph.unary(Unary::FiniteOrZero, node);
    graph.select(is_meant, node, finite)
}
