//! Network layers for models and guides, with PyTorch's parameter names, layouts and initialisation.
//!
//! A layer is a name and some dimensions. It declares its parameters when it is applied, so applying
//! one twice, or in both model and guide, shares them. Other dimensions of its input pass through.

mod recurrent;

use std::panic::Location;

pub use recurrent::{Gru, Lstm};

use crate::declare::parameter;
use crate::distributions::Noise;
use crate::tracer::{attempt, on_behalf_of};
use crate::{Constraint, Dim, IntoDims, Value};

fn count(dims: &[Dim]) -> Value {
    dims.iter().fold(1.0.into(), |count, dim| count * dim.size())
}

/// A parameter that starts uniform within ±1/√(the elements of `fan`).
fn uniform(name: &str, dims: &[Dim], fan: &[Dim]) -> Value {
    let start = (Noise::over(dims).uniform() * 2.0 - 1.0) / count(fan).sqrt();
    parameter(name, dims, start, Constraint::Real)
}

/// The product of `x` with the matrix `weight`, plus `bias`.
fn affine(
    x: Value,
    inputs: &[Dim],
    outputs: &[Dim],
    weight: &str,
    bias: Option<&str>,
    fan: &[Dim],
) -> Value {
    let mut x = x;
    let mut columns = inputs.to_vec();
    // A value never has a dimension twice, so a square matrix needs an alias.
    for column in &mut columns {
        let repeated = attempt(|tracer| {
            let dim = tracer.dim(*column)?;
            Ok(tracer
                .order(outputs)?
                .contains(&dim)
                .then(|| format!("{} in", tracer.record.graph.dim_name(dim))))
        });
        if let Some(name) = repeated.flatten() {
            let alias = column.alias(&name);
            x = x.rename(*column, alias);
            *column = alias;
        }
    }
    let product = x.dot(uniform(weight, &[outputs, &columns].concat(), fan), columns);
    bias.map_or(product, |bias| product + uniform(bias, outputs, fan))
}

/// W·x + b, with the parameters `name.weight` and `name.bias`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Linear {
    name: String,
    inputs: Vec<Dim>,
    outputs: Vec<Dim>,
    has_bias: bool,
}

impl Linear {
    /// A layer from `inputs` to `outputs`, which may be the same.
    pub fn new(name: &str, inputs: impl IntoDims, outputs: impl IntoDims) -> Self {
        Self {
            name: name.into(),
            inputs: inputs.into_dims(),
            outputs: outputs.into_dims(),
            has_bias: true,
        }
    }

    /// The same layer with no bias.
    pub fn without_bias(self) -> Self {
        Self { has_bias: false, ..self }
    }

    /// Its output for `x`.
    #[track_caller]
    pub fn apply(&self, x: Value) -> Value {
        let name = &self.name;
        let bias = format!("{}.bias", self.name);
        on_behalf_of(Some(name), Location::caller(), || {
            affine(
                x,
                &self.inputs,
                &self.outputs,
                &format!("{name}.weight"),
                self.has_bias.then_some(&bias),
                &self.inputs,
            )
        })
    }
}

/// [`Linear`] layers with an activation between them. They are called `name.0`, `name.2` and so on,
/// as in PyTorch's `Sequential`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Mlp {
    layers: Vec<Linear>,
    activation: fn(Value) -> Value,
}

impl Mlp {
    /// A network with one hidden layer for each dimension of `hidden`, and [`Value::relu`] after each.
    pub fn new(
        name: &str,
        inputs: impl IntoDims,
        hidden: impl IntoDims,
        outputs: impl IntoDims,
    ) -> Self {
        let hidden = hidden.into_dims().into_iter().map(|dim| vec![dim]);
        let widths: Vec<Vec<Dim>> =
            [inputs.into_dims()].into_iter().chain(hidden).chain([outputs.into_dims()]).collect();
        let layer = |(at, pair): (usize, &[Vec<Dim>])| {
            Linear::new(&format!("{name}.{}", 2 * at), &pair[0][..], &pair[1][..])
        };
        Self { layers: widths.windows(2).enumerate().map(layer).collect(), activation: Value::relu }
    }

    /// The same network with another activation, such as [`Value::tanh`].
    pub fn activation(self, activation: fn(Value) -> Value) -> Self {
        Self { activation, ..self }
    }

    /// Its output for `x`.
    #[track_caller]
    pub fn apply(&self, x: Value) -> Value {
        on_behalf_of(None, Location::caller(), || {
            self.layers[1..].iter().fold(self.layers[0].apply(x), |hidden, layer| {
                layer.apply((self.activation)(hidden))
            })
        })
    }
}

/// A vector for each position of a dimension, in the parameter `name.weight`, which starts standard normal.
#[derive(Clone, Debug)]
#[must_use]
pub struct Embedding {
    name: String,
    dims: Vec<Dim>,
}

impl Embedding {
    /// A table with a vector over `outputs` for each position of `vocabulary`.
    pub fn new(name: &str, vocabulary: impl Into<Dim>, outputs: impl IntoDims) -> Self {
        Self { name: name.into(), dims: (vocabulary.into(), outputs).into_dims() }
    }

    /// The vector of each `index`.
    #[track_caller]
    pub fn apply(&self, index: Value) -> Value {
        on_behalf_of(Some(&self.name), Location::caller(), || {
            parameter(
                &format!("{}.weight", self.name),
                &self.dims,
                Noise::over(&self.dims).normal(),
                Constraint::Real,
            )
            .at_dim(self.dims[0], index)
        })
    }
}

/// Standardises along some dimensions, then scales by `name.weight` and shifts by `name.bias`.
#[derive(Clone, Debug)]
#[must_use]
pub struct LayerNorm {
    name: String,
    dims: Vec<Dim>,
}

impl LayerNorm {
    /// What is added to the variance.
    const EPSILON: f64 = 1e-5;

    /// A layer that standardises along `dims`.
    pub fn new(name: &str, dims: impl IntoDims) -> Self {
        Self { name: name.into(), dims: dims.into_dims() }
    }

    /// Its output for `x`.
    #[track_caller]
    pub fn apply(&self, x: Value) -> Value {
        on_behalf_of(Some(&self.name), Location::caller(), || {
            let own = |part: &str, start: f64| {
                parameter(
                    &format!("{}.{part}", self.name),
                    &self.dims,
                    start.into(),
                    Constraint::Real,
                )
            };
            let centred = x - x.mean(&self.dims[..]);
            centred / (centred.square().mean(&self.dims[..]) + Self::EPSILON).sqrt()
                * own("weight", 1.0)
                + own("bias", 0.0)
        })
    }
}
