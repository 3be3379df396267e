//! The matrix product with a bias that most layers are made of.

use crate::distributions::Noise;
use crate::parameter::layer_parameter;
use crate::tracer::attempt;
use crate::{Dim, Value};

fn count(dims: &[Dim]) -> Value {
    dims.iter().fold(1.0.into(), |count, dim| count * dim.size())
}

/// A parameter that starts uniform within ±1/√(the elements of `fan`).
pub(super) fn uniform(name: &str, dims: &[Dim], fan: &[Dim]) -> Value {
    let start = (Noise::over(dims).uniform() * 2.0 - 1.0) / count(fan).sqrt();
    layer_parameter(name, dims, start)
}

/// `x` and its `inputs`, with an alias for each that is also among `outputs`. A value never has a
/// dimension twice, so a square matrix needs that.
pub(super) fn apart_from(mut x: Value, inputs: &[Dim], outputs: &[Dim]) -> (Value, Vec<Dim>) {
    let mut columns: Vec<Dim> = inputs.to_vec();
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
    (x, columns)
}

/// The product of `x` with the matrix `weight`, plus `bias`.
pub(super) fn affine(
    x: Value,
    inputs: &[Dim],
    outputs: &[Dim],
    weight: &str,
    bias: Option<&str>,
    fan: &[Dim],
) -> Value {
    let (x, columns) = apart_from(x, inputs, outputs);
    let matrix = uniform(weight, &[outputs, &columns].concat(), fan);
    let product = x.dot(matrix, columns);
    match bias {
        Some(bias) => product + uniform(bias, outputs, fan),
        None => product,
    }
}
