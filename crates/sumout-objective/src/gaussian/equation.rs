//! Equations, and the terms of the log density that are left of them.

use std::f64::consts::TAU;

use sumout_ir::{Binary, Dims, Graph, NodeId, Unary};

use super::parts::{Column, Form, map_form};
use super::place::{Place, Places};
use super::reading::{Reading, without_padding};

/// A term -`weight` × `form`² / 2 of the log density, for each element of `dims`. Where it is
/// masked, its coefficients are 0 and its weight is finite.
#[derive(Clone)]
pub struct Equation {
    pub dims: Dims,
    pub weight: NodeId,
    pub form: Form,
    pub places: Places,
}

/// A term of the log density that has no unknown.
pub struct Term {
    pub node: NodeId,
    pub dims: Dims,
    /// A unit, and its element that each element of the term belongs to.
    pub unit: usize,
    pub place: Place,
}

impl Term {
    /// One for each element of the `plates` of `unit`.
    pub fn of_unit(graph: &mut Graph, node: NodeId, unit: usize, plates: &Dims) -> Self {
        Self { node, dims: plates.clone(), unit, place: Place::identity(graph, plates) }
    }
}

impl Equation {
    /// That of `form` where `mask` holds.
    pub fn masked(graph: &mut Graph, unmasked: Self, mask: NodeId) -> Self {
        let form: Form =
            map_form(graph, &unmasked.form, |graph, own| graph.select_or(mask, own, 0.0));
        // One weight for all the elements is left to be taken out of their sums.
        let weight: NodeId = match graph[unmasked.weight].dims.is_empty() {
            true => unmasked.weight,
            false => graph.select_or(mask, unmasked.weight, 0.0),
        };
        Self { weight, form, ..unmasked }
    }

    /// That of `reading`, whose residual is `form`, and the term that normalises it.
    pub fn new(
        graph: &mut Graph,
        reading: &Reading,
        form: &Form,
        places: Places,
    ) -> (Self, NodeId) {
        let Reading { scale, count, mask, is_meant, emphasis, .. } = *reading;
        let form: Form = map_form(graph, form, |graph, own| without_padding(graph, own, is_meant));
        let times: NodeId = graph.mul(count, emphasis);
        let weight: NodeId = over_square(graph, times, scale);
        let equation = Self { dims: reading.dims.clone(), weight, form, places };
        let counts: NodeId = graph.select_or(mask, count, 0.0);
        let normalisers = [log_normaliser(graph, scale), reading.log_jacobian];
        let terms = normalisers.map(|own| graph.mul_or_zero(counts, own));
        (Self::masked(graph, equation, mask), graph.add(terms[0], terms[1]))
    }

    /// Its term of the log density, once it has no unknown.
    pub fn remainder(&self, graph: &mut Graph) -> Option<NodeId> {
        let square: NodeId = graph.unary(Unary::Square, *self.form.get(&Column::Offset)?);
        let half: NodeId = graph.scale(self.weight, -0.5);
        Some(graph.mul(half, square))
    }
}

/// `x` / `scale`².
pub fn over_square(graph: &mut Graph, x: NodeId, scale: NodeId) -> NodeId {
    let variance: NodeId = graph.unary(Unary::Square, scale);
    graph.binary(Binary::Div, x, variance)
}

/// The log density of a normal with this `scale`, at its mean.
pub fn log_normaliser(graph: &mut Graph, scale: NodeId) -> NodeId {
    let log_scale: NodeId = graph.unary(Unary::Log, scale);
    let constant: NodeId = graph.constant(-0.5 * TAU.ln());
    graph.sub(constant, log_scale)
}

/// `node`, which a plan keeps from step to step if the data alone fix it.
pub fn kept(graph: &mut Graph, node: NodeId) -> NodeId {
    let is_computed: bool = !graph[node].args.is_empty() && !graph[node].dims.is_empty();
    if is_computed && graph.fixed_by_data(&[node])[&node] { graph.seal(node) } else { node }
}

/// `x` / `pivot`, or 0 where the pivot is.
pub fn over_pivot(graph: &mut Graph, x: NodeId, pivot: NodeId) -> NodeId {
    let is_zero: NodeId = graph.with_number(Binary::Equal, pivot, 0.0);
    let is_pivot: NodeId = graph.not(is_zero);
    let ratio: NodeId = graph.binary(Binary::Div, x, pivot);
    graph.select_or(is_pivot, ratio, 0.0)
}
