//! Brings a chain's equations to the form that its filter takes: one number at each step of each
//! sequence. A short vector is written out. Longer ones, and rows that look their step up, are
//! reduced by Gram-Schmidt to one equation for each number of the state that they read.

use sumout_ir::{Binary, Dims, Graph, NodeId};

use super::effects::weighted_sum;
use super::equation::{Equation, over_pivot};
use super::parts::{Column, Form, Parts, add_to, at_position, combinations, map_form};
use super::place::{Place, Places};

/// The most equations that one becomes.
const MOST_EQUATIONS: usize = 32;
/// A number of the state is taken to add nothing to the others, if they leave less than this share
/// of its sum of squares. The rest is then rounding, whose gradient would be wrong.
const NEGLIGIBLE_IN_F32: f64 = 1e-11;
const NEGLIGIBLE_IN_F64: f64 = 1e-26;

/// The equations of each step, and what is left of the original without the state.
pub struct Stepped {
    pub equations: Vec<Equation>,
    pub rest: Option<Equation>,
}

/// Those of `equation`, which reads the parts `state` of `unit`. `places` are those of the result.
/// There are none if it is wide, and the state is wide too or of a size that the data give.
pub fn by_step(
    graph: &mut Graph,
    parts: &Parts,
    equation: Equation,
    unit: usize,
    state: &[usize],
    places: &Places,
) -> Option<Stepped> {
    let place: Place = equation.places[&unit].clone();
    let plates: Dims = place.plates();
    let of_step = |weight: NodeId, form: Form| Equation {
        dims: plates.clone(),
        weight,
        form,
        places: places.clone(),
    };
    let read: Vec<usize> = state
        .iter()
        .copied()
        .filter(|&own| equation.form.contains_key(&Column::Part(own)))
        .collect();
    let pivots = read.iter().map(|&part| combinations(graph, &parts[part].along(), MOST_EQUATIONS));
    let pivots: Option<Vec<_>> = pivots.collect();
    let count: usize = pivots.as_ref().map_or(MOST_EQUATIONS, |own| own.iter().map(Vec::len).sum());

    let written_out =
        combinations(graph, &equation.dims.without(&plates), (2 * count).clamp(8, MOST_EQUATIONS));
    if let Some(all) = written_out.filter(|_| place.shared(graph) == plates) {
        let mut equations: Vec<Equation> = Vec::new();
        for positions in all {
            let pick = |graph: &mut Graph, node: NodeId| {
                positions.iter().fold(node, |node, &(dim, at)| at_position(graph, node, dim, at))
            };
            equations
                .push(of_step(pick(graph, equation.weight), map_form(graph, &equation.form, pick)));
        }
        return Some(Stepped { equations, rest: None });
    }

    let original: Form = equation.form.clone();
    let mut rest: Equation = equation;
    let mut equations: Vec<Equation> = Vec::new();
    for (&part, pivots) in read.iter().zip(pivots.filter(|_| count <= MOST_EQUATIONS)?) {
        let own = Column::Part(part);
        for positions in pivots {
            let [at_first, pivot] = [original[&own], rest.form[&own]].map(|node| {
                positions.iter().fold(node, |node, &(dim, at)| at_position(graph, node, dim, at))
            });
            let weight: NodeId = pivot_weight(graph, &rest, &place, at_first, pivot);
            let form: Form = map_form(graph, &rest.form, |graph, other| {
                let sum: NodeId = weighted_sum(graph, &rest, &place, pivot, other);
                over_pivot(graph, sum, weight)
            });
            for (&column, &slope) in &form {
                let slope: NodeId = place.look_up(graph, slope);
                let explained: NodeId = graph.mul(pivot, slope);
                let change: NodeId = graph.neg(explained);
                add_to(graph, &mut rest.form, column, change);
            }
            equations.push(of_step(weight, form));
        }
        rest.form.remove(&own);
    }
    Some(Stepped { equations, rest: Some(rest) })
}

/// The weighted sum of the squares of `pivot` at each step, or 0 if that is negligible beside that
/// of the coefficient `at_first`.
fn pivot_weight(
    graph: &mut Graph,
    equation: &Equation,
    place: &Place,
    at_first: NodeId,
    pivot: NodeId,
) -> NodeId {
    let [whole, left] = [at_first, pivot].map(|own| weighted_sum(graph, equation, place, own, own));
    // Sealed, so that the device adds in its own precision.
    let one: NodeId = graph.constant(1.0);
    let one: NodeId = graph.seal(one);
    let nudged: NodeId = graph.with_number(Binary::Add, one, 1e-10);
    let is_coarse: NodeId = graph.binary(Binary::Equal, nudged, one);
    let shares = [NEGLIGIBLE_IN_F32, NEGLIGIBLE_IN_F64].map(|share| graph.scale(whole, share));
    let least: NodeId = graph.select(is_coarse, shares[0], shares[1]);
    let is_negligible: NodeId = graph.binary(Binary::Less, left, least);
    let counts: NodeId = graph.not(is_negligible);
    graph.select_or(counts, left, 0.0)
}
