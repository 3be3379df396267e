//! Eliminates one part of an effect, for all the elements of its plates at once.
//!
//! ```text
//! before   Σ w (a u + r)²,  where r has the other unknowns
//! after    Σ w (r - a c)²  +  λ (u + c)²,   with λ = Σ w a² and c = Σ w a r / λ
//! ```
//!
//! The second term integrates to a function of λ. The first is least at this c, so c needs no gradient.

use std::f64::consts::TAU;

use sumout_ir::{Binary, Compound, Graph, MatrixOp, NodeId, Unary};

use super::equation::{Equation, kept};
use super::parts::{Column, Form, Part, add_to, dot, map_form};

/// The distribution of a part, given the parts that are eliminated after it.
pub struct Solved {
    pub part: usize,
    /// A number, or the Cholesky factor of a matrix.
    pub precision: NodeId,
    /// Its mean is minus this.
    pub form: Form,
}

/// Takes part `number` of `unit` out of `equations`. Also returns the term that its integral leaves.
pub fn eliminate(
    graph: &mut Graph,
    equations: &mut [Equation],
    unit: usize,
    number: usize,
    part: &Part,
) -> (Solved, NodeId) {
    let own = Column::Part(number);
    let mut sums = Form::new();
    for equation in equations.iter().filter(|equation| equation.form.contains_key(&own)) {
        for (&column, &other) in &equation.form {
            let other: NodeId = if column == own { part.turned(graph, other) } else { other };
            let sum: NodeId = weighted_sum(graph, equation, unit, equation.form[&own], other);
            add_to(graph, &mut sums, column, sum);
        }
    }
    let total: NodeId = sums.remove(&own).expect("a part has a prior");
    let (precision, form, log_determinant, size) = match part.square() {
        Some(square) => {
            let factor: NodeId = graph.matrix(MatrixOp::Cholesky, square, &[total]);
            let form: Form = map_form(graph, &sums, |graph, sum| {
                let halfway: NodeId = graph.solve_lower(square, factor, sum);
                graph.solve_transposed(square, factor, halfway)
            });
            (factor, form, graph.log_determinant(square, total), graph.size(square.rows))
        }
        None => {
            let variance: NodeId = graph.reciprocal(total);
            let form: Form = map_form(graph, &sums, |graph, sum| graph.mul(sum, variance));
            (total, form, graph.unary(Unary::Log, total), graph.constant(1.0))
        }
    };

    let held: Form = map_form(graph, &form, |graph, own| graph.compound(Compound::Detach, own));
    for equation in equations {
        let Some(coefficient) = equation.form.remove(&own) else { continue };
        for (&column, &slope) in &held {
            let slope: NodeId = equation.places[&unit].look_up(graph, slope);
            let explained: NodeId = dot(graph, coefficient, slope, &part.along());
            let change: NodeId = graph.neg(explained);
            add_to(graph, &mut equation.form, column, change);
        }
    }
    let constant: NodeId = graph.scale(size, TAU.ln());
    let twice: NodeId = graph.binary(Binary::Sub, constant, log_determinant);
    (Solved { part: number, precision, form }, graph.scale(twice, 0.5))
}

/// Σ weight × `a` × `b` over the elements of `equation`, for each element of `unit`.
pub fn weighted_sum(
    graph: &mut Graph,
    equation: &Equation,
    unit: usize,
    a: NodeId,
    b: NodeId,
) -> NodeId {
    let Equation { dims, weight, places, .. } = equation;
    let place = &places[&unit];
    // A weight that the rows share stays outside, so that a sum of the data alone is taken once.
    if graph[*weight].dims.within(&place.shared(graph)) && !place.is_identity(graph, dims) {
        let products: NodeId = graph.mul(a, b);
        let sum: NodeId = place.add_up(graph, products, dims);
        let sum: NodeId = kept(graph, sum);
        return graph.mul(*weight, sum);
    }
    let weighted: NodeId = graph.mul(*weight, a);
    let products: NodeId = graph.mul(weighted, b);
    place.add_up(graph, products, dims)
}
