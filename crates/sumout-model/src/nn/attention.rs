//! Multi-head attention.

use std::panic::Location;

use super::affine::uniform;
use super::axes::{Axes, Axis};
use super::window::refuse;
use crate::dim::declare;
use crate::distributions::Noise;
use crate::parameter::layer_parameter;
use crate::prefix::qualified;
use crate::tracer::{attempt, on_behalf_of};
use crate::{Dim, ErrorKind, Value};

/// Scaled dot-product attention with several heads: PyTorch's `MultiheadAttention`. Its parameters
/// are `name.in_proj_weight`, `name.in_proj_bias`, `name.out_proj.weight` and `name.out_proj.bias`.
///
/// ```
/// use sumout::{nn::Attention, prelude::*};
///
/// fn model(m: &Trace) {
///     let time = m.dim("time", ..);
///     let features = m.dim("features", 1);
///     let layer = Attention::new("mix", features, 1).causal().without_bias();
///     m.deterministic("y", layer.apply(m.input("x", (time, features)), time));
/// }
///
/// let data = Data::new().with("x", [2.0, 4.0, 9.0]);
/// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
/// // With no queries and keys, each step takes the mean of the steps so far.
/// fit.set("mix.in_proj_weight", [0.0, 0.0, 1.0])?;
/// fit.set("mix.out_proj.weight", 1.0)?;
/// approx::assert_relative_eq!(fit.value("y")?[..], [2.0, 3.0, 5.0][..], max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Attention {
    name: String,
    features: Dim,
    heads: usize,
    is_causal: bool,
    has_bias: bool,
}

/// The positions of the three projections in the layer's first matrix.
const QUERIES: f64 = 0.0;
const KEYS: f64 = 1.0;
const VALUES: f64 = 2.0;

/// The parameters that make queries, keys and values.
struct Projections {
    parts: Dim,
    features: Dim,
    weight: Value,
    bias: Option<Value>,
}

impl Projections {
    fn of(&self, x: Value, part: f64) -> Value {
        let product: Value = x.dot(self.weight.at_dim(self.parts, part), self.features);
        self.bias.map_or(product, |bias| product + bias.at_dim(self.parts, part))
    }
}

impl Attention {
    /// A layer from `features` to the same, which `heads` divide among them.
    #[track_caller]
    pub fn new(name: &str, features: impl Into<Dim>, heads: usize) -> Self {
        let features: Dim = features.into();
        Self { name: qualified(name), features, heads, is_causal: false, has_bias: true }
    }

    /// The same layer, in which no position reads a later one.
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// The same layer with no biases.
    pub fn without_bias(self) -> Self {
        Self { has_bias: false, ..self }
    }

    /// Self-attention of `x` along `time`. Nothing beyond a row's length is read, and the output
    /// there is 0.
    #[track_caller]
    pub fn apply(&self, x: Value, time: impl Axes<1>) -> Value {
        self.cross(x, time, x, time)
    }

    /// Cross-attention: the queries come from `x` along `time`, and the keys and values from
    /// `memory` along `source`. Each may have lengths. A row with no memory gives the last bias.
    #[track_caller]
    pub fn cross(
        &self,
        x: Value,
        time: impl Axes<1>,
        memory: Value,
        source: impl Axes<1>,
    ) -> Value {
        let [time] = time.axes();
        let [source] = source.axes();
        on_behalf_of(Some(&self.name), Location::caller(), || {
            self.check(x, time);
            self.check(memory, source);
            let heads: Dim = declare(&format!("{} heads", self.name), self.heads.into());
            let units: Dim = declare(&format!("{} units", self.name), self.head_size().into());
            let projections: Projections = self.projections(heads, units);

            let x: Value = time.filled(x, 0.0);
            let mut memory: Value = source.filled(memory, 0.0);
            let mut keys: Dim = source.dim;
            // A value never has a dimension twice.
            if x.varies_along(&[source.dim]) {
                keys = source.dim.hidden_alias("attended");
                memory = memory.rename(source.dim, keys);
            }
            let queries: Value = projections.of(x, QUERIES) / units.size().sqrt();
            let scores: Value = queries.dot(projections.of(memory, KEYS), units);
            let weights: Value = self.weights(scores, time.dim, keys, source.is_present(keys));
            let mixed: Value = weights.dot(projections.of(memory, VALUES), keys);
            time.filled(self.output(mixed, heads, units), 0.0)
        })
    }

    fn check(&self, x: Value, axis: Axis) {
        attempt(|tracer| tracer.dims_in(&tracer.entry(x)?, &[axis.dim, self.features]));
        if axis.lengths.is_some_and(|lengths| lengths.varies_along(&[axis.dim, self.features])) {
            let message: &str = "the lengths vary within a row; give each row one length";
            refuse(ErrorKind::DimensionMismatch, message);
        }
        if self.is_causal {
            if axis.is_reversed {
                let message: &str =
                    "a causal layer looks at earlier positions; leave out `reversed`";
                refuse(ErrorKind::InvalidValue, message);
            }
            axis.dim.require_exact_positions();
            axis.dim.require_order();
        }
    }

    /// How many features each head has.
    fn head_size(&self) -> usize {
        let heads: usize = self.heads;
        let message: String = match self.features.fixed_size() {
            Some(size) if size > 0 && size.is_multiple_of(heads) => return size / heads,
            Some(size) => format!(
                "{heads} heads cannot share {size} features equally; choose a number of heads that \
                 divides them"
            ),
            None => "the data size this layer's features; give that dimension a fixed size".into(),
        };
        refuse(ErrorKind::DimensionMismatch, message);
        1
    }

    fn projections(&self, heads: Dim, units: Dim) -> Projections {
        let Self { name, features, .. } = self;
        let parts: Dim = declare(&format!("{name} projections"), 3.into());
        let dims: [Dim; 4] = [parts, heads, units, *features];
        // Glorot's bound, for three times as many rows as columns.
        let bound: Value = (1.5 / features.size()).sqrt();
        let start: Value = (Noise::over(&dims).uniform() * 2.0 - 1.0) * bound;
        let weight: Value = layer_parameter(&format!("{name}.in_proj_weight"), &dims, start);
        Projections {
            parts,
            features: *features,
            weight,
            bias: self.bias("in_proj_bias", &dims[..3]),
        }
    }

    fn bias(&self, part: &str, dims: &[Dim]) -> Option<Value> {
        self.has_bias.then(|| layer_parameter(&format!("{}.{part}", self.name), dims, 0.0.into()))
    }

    /// The softmax of `scores` over the keys that each query may read.
    fn weights(&self, scores: Value, time: Dim, keys: Dim, is_present: Value) -> Value {
        let mut is_read: Value = is_present;
        if self.is_causal {
            is_read = is_read & keys.positions().le(time.positions());
        }
        let weights: Value = is_read.select(scores, f64::NEG_INFINITY).softmax(keys);
        // The softmax of no keys is NaN.
        is_present.select(weights, 0.0)
    }

    fn output(&self, mixed: Value, heads: Dim, units: Dim) -> Value {
        let Self { name, features, .. } = self;
        let dims: [Dim; 3] = [*features, heads, units];
        let weight: Value = uniform(&format!("{name}.out_proj.weight"), &dims, &[*features]);
        let product: Value = mixed.dot(weight, (heads, units));
        self.bias("out_proj.bias", &[*features]).map_or(product, |bias| product + bias)
    }
}
