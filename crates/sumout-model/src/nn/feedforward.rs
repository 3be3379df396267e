//! Layers without a state.

use std::panic::Location;

use super::affine::affine;
use crate::distributions::Noise;
use crate::parameter::layer_parameter;
use crate::prefix::qualified;
use crate::tracer::on_behalf_of;
use crate::{Dim, IntoDims, Value};

/// W·x + b, with the parameters `name.weight` and `name.bias`.
///
/// ```
/// use sumout::{nn::Linear, prelude::*};
///
/// fn model(m: &Trace) {
///     let features = m.dim("features", 2);
///     let layer = Linear::new("layer", features, m.dim("outputs", 2));
///     m.deterministic("y", layer.apply(m.input("x", features)));
/// }
///
/// let data = Data::new().with("x", [1.0, 10.0]);
/// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
/// fit.set("layer.weight", [[1.0, 2.0], [3.0, 4.0]])?; // a row for each output
/// fit.set("layer.bias", [0.5, 0.0])?;
/// assert_eq!(*fit.value("y")?, [21.5, 43.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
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
            name: qualified(name),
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
        let Self { name, inputs, outputs, has_bias } = self;
        let weight = format!("{name}.weight");
        let bias = has_bias.then(|| format!("{name}.bias"));
        on_behalf_of(Some(name), Location::caller(), || {
            affine(x, inputs, outputs, &weight, bias.as_deref(), inputs)
        })
    }
}

/// [`Linear`] layers with an activation between them. They are called `name.0`, `name.2` and so on,
/// as in PyTorch's `Sequential`.
///
/// ```
/// use sumout::{nn::Mlp, prelude::*};
///
/// fn model(m: &Trace) {
///     let network = Mlp::new("net", (), m.dim("hidden", 2), ());
///     m.deterministic("y", network.apply(m.input("x", m.dim("rows", ..))));
/// }
///
/// let data = Data::new().with("x", [-3.0, 2.0]);
/// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
/// // relu(x) + relu(-x) is |x|.
/// fit.set("net.0.weight", [1.0, -1.0])?;
/// fit.set("net.0.bias", [0.0, 0.0])?;
/// fit.set("net.2.weight", [1.0, 1.0])?;
/// fit.set("net.2.bias", 0.0)?;
/// assert_eq!(*fit.value("y")?, [3.0, 2.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Mlp {
    layers: Vec<Linear>,
    activation: fn(Value) -> Value,
}

impl Mlp {
    /// A network with one hidden layer for each dimension of `hidden`, and [`Value::relu`] after
    /// each.
    pub fn new(
        name: &str,
        inputs: impl IntoDims,
        hidden: impl IntoDims,
        outputs: impl IntoDims,
    ) -> Self {
        let mut widths: Vec<Vec<Dim>> = vec![inputs.into_dims()];
        widths.extend(hidden.into_dims().into_iter().map(|dim| vec![dim]));
        widths.push(outputs.into_dims());
        let mut layers: Vec<Linear> = Vec::new();
        for (at, pair) in widths.windows(2).enumerate() {
            layers.push(Linear::new(&format!("{name}.{}", 2 * at), &pair[0][..], &pair[1][..]));
        }
        Self { layers, activation: Value::relu }
    }

    /// The same network with another activation, such as [`Value::tanh`].
    pub fn activation(self, activation: fn(Value) -> Value) -> Self {
        Self { activation, ..self }
    }

    /// Its output for `x`.
    #[track_caller]
    pub fn apply(&self, x: Value) -> Value {
        on_behalf_of(None, Location::caller(), || {
            let mut output = self.layers[0].apply(x);
            for layer in &self.layers[1..] {
                output = layer.apply((self.activation)(output));
            }
            output
        })
    }
}

/// A vector for each position of a dimension, in the parameter `name.weight`, which starts standard
/// normal.
///
/// ```
/// use sumout::{nn::Embedding, prelude::*};
///
/// fn model(m: &Trace) {
///     let words = m.dim("words", 3);
///     let text = m.indices("text", m.dim("tokens", ..), words);
///     m.deterministic("y", Embedding::new("table", words, m.dim("width", 2)).apply(text));
/// }
///
/// let data = Data::new().with("text", [2, 0]);
/// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
/// fit.set("table.weight", [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])?;
/// assert_eq!(*fit.value("y")?, [5.0, 6.0, 1.0, 2.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Embedding {
    name: String,
    dims: Vec<Dim>,
}

impl Embedding {
    /// A table with a vector over `outputs` for each position of `vocabulary`.
    pub fn new(name: &str, vocabulary: impl Into<Dim>, outputs: impl IntoDims) -> Self {
        Self { name: qualified(name), dims: (vocabulary.into(), outputs).into_dims() }
    }

    /// The vector of each `index`.
    #[track_caller]
    pub fn apply(&self, index: Value) -> Value {
        on_behalf_of(Some(&self.name), Location::caller(), || {
            let name = format!("{}.weight", self.name);
            let start = Noise::over(&self.dims).normal();
            let table = layer_parameter(&name, &self.dims, start);
            table.at_dim(self.dims[0], index)
        })
    }
}

/// Standardises along some dimensions, then scales by `name.weight` and shifts by `name.bias`.
///
/// ```
/// use sumout::{Expression, nn::LayerNorm, prelude::*};
///
/// let standard = Expression::new(|m| {
///     let features = m.dim("features", 2);
///     LayerNorm::new("norm", features).apply(m.input("x", features))
/// });
/// // The mean is 20 and the standard deviation 10. The weight starts at 1 and the bias at 0.
/// let found = standard.evaluate(&Data::new().with("x", [10.0, 30.0]))?;
/// approx::assert_relative_eq!(found.value()[..], [-1.0, 1.0][..], max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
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
        Self { name: qualified(name), dims: dims.into_dims() }
    }

    /// Its output for `x`.
    #[track_caller]
    pub fn apply(&self, x: Value) -> Value {
        on_behalf_of(Some(&self.name), Location::caller(), || {
            let own = |part: &str, start: f64| {
                let name = format!("{}.{part}", self.name);
                layer_parameter(&name, &self.dims, start.into())
            };
            let centred = x - x.mean(&self.dims[..]);
            let variance = centred.square().mean(&self.dims[..]);
            let standard = centred / (variance + Self::EPSILON).sqrt();
            standard * own("weight", 1.0) + own("bias", 0.0)
        })
    }
}
