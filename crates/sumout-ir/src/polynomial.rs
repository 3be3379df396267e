//! Polynomials by Horner's rule. Their coefficients start with the constant term.

use crate::{Binary, Graph, NodeId};

pub(crate) fn build(graph: &mut Graph, x: NodeId, coefficients: &[f64]) -> NodeId {
    let (&last, earlier) = coefficients.split_last().expect("there are coefficients");
    let mut sum = graph.constant(last);
    for &coefficient in earlier.iter().rev() {
        let scaled = graph.mul(sum, x);
        sum = graph.with_number(Binary::Add, scaled, coefficient);
    }
    sum
}
