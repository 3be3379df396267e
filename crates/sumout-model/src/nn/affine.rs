//! The matrix product with a bias that linear and recurrent layers are made of.

use crate::distributions::Noise;
use crate::parameter::layer_parameter;
use crate::tracer::attempt;
use crate::{Dim, Value};

fn count(dims: &[Dim]) -> Value {
    dims.iter().fold(1.0.into(), |count, dim| count * dim.size())
}

/// A parameter that starts uniform within ±1/√(the elements of `fan`).
fn uniform(name: &str, dims: &[Dim], fan: &[Dim]) -> Value {
    let start = (Noise::over(dims).uniform() * 2.0 - 1.0) / count(fan).sqrt();
    layer_parameter(name, dims, start)
}

/// The product of `x` with the matrix `weight`, plus `bias`.
pub(super) fn affine(
    mut x: Value,
    inputs: &[Dim],
    outputs: &[Dim],
    weight: &str,
    bias: Option<&str>,
    fan: &[Dim],
) -> Value {
    let mut columns = inputs.to_vec();
    // A value never has a dimension twice, so a square matrix needs an alias.
    for column in &mut columns {
        let repeated = attempt(|tracer| {
            let dim = tracer.dim(*column)?;
            let is_repeated = tracer.order(outputs)?.contains(&dim);
            Ok(is_repeated.then(|| format!("{} in", tracer.record.graph.dim_name(dim))))
        });
        if let Some(name) = repeated.flatten() {
            let alias = column.alias(&name);
            x = x.rename(*column, alias);
            *column = alias;
        }
    }
    let matrix = uniform(weight, &[outputs, &columns].concat(), fan);
    let product = x.dot(matrix, columns);
    match bias {
        Some(bias) => product + uniform(bias, outputs, fan),
        None => product,
    }
}
