//! Batch normalisation.

use std::panic::Location;

use crate::mode::{Statistic, is_training, open_scans, within_lengths};
use crate::parameter::layer_parameter;
use crate::prefix::qualified;
use crate::tracer::{attempt, on_behalf_of};
use crate::{Dim, ErrorKind, IntoDims, Value, new_error};

/// What is added to the variance.
const EPSILON: f64 = 1e-5;
/// How far each step moves the running statistics towards those of its batch.
const MOMENTUM: f64 = 0.1;

/// Standardises each channel, then scales by `name.weight` and shifts by `name.bias`.
///
/// A step takes the mean and the variance over all the other dimensions of the input. It also moves
/// `name.running_mean` and `name.running_var` towards those, and a query uses these.
///
/// ```
/// use sumout::{nn::BatchNorm, prelude::*};
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let standard = BatchNorm::new("norm", ()).apply(m.input("x", rows));
///     rows.observe("y", Normal::new(standard, 1.0), m.input("y", rows));
/// }
///
/// let data = Data::new().with("x", [10.0, 30.0]).with("y", [-1.0, 1.0]);
/// let mut fit = Svi::new(model, ()).build(&data)?;
/// fit.run(200)?;
/// approx::assert_relative_eq!(fit.value("norm.running_mean")?[0], 20.0, max_relative = 1e-4);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct BatchNorm {
    name: String,
    channels: Vec<Dim>,
}

impl BatchNorm {
    /// A layer with statistics and weights for each element of `channels`.
    #[track_caller]
    pub fn new(name: &str, channels: impl IntoDims) -> Self {
        Self { name: qualified(name), channels: channels.into_dims() }
    }

    /// Its output for `x`. The statistics leave out NaN, and padding beyond the
    /// [lengths](crate::Plate::lengths) of a plate.
    #[track_caller]
    pub fn apply(&self, x: Value) -> Value {
        self.apply_where(x, true.into())
    }

    /// The same, with statistics of those elements alone where `counts` holds too.
    #[track_caller]
    pub fn apply_where(&self, x: Value, counts: Value) -> Value {
        on_behalf_of(Some(&self.name), Location::caller(), || {
            let channels: &[Dim] = &self.channels;
            let name = |part: &str| format!("{}.{part}", self.name);
            let weight: Value = layer_parameter(&name("weight"), channels, 1.0.into());
            let bias: Value = layer_parameter(&name("bias"), channels, 0.0.into());
            let running_mean = Statistic::new(&name("running_mean"), channels, 0.0.into());
            let running_variance = Statistic::new(&name("running_var"), channels, 1.0.into());
            let batches = Statistic::new(&name("num_batches_tracked"), &[], 0.0.into());

            // This refuses an input that lacks a channel.
            x.sum(channels);
            // A step of a scan cannot wait for the later ones.
            let batch: Vec<Dim> = x.dims_without(&[channels, &open_scans()].concat());
            if batch.is_empty() {
                let message: &str = "its input has no dimension to take statistics over, besides \
                    its channels and the time of a scan; give it rows, or use `LayerNorm`";
                attempt::<()>(|_| new_error(ErrorKind::DimensionMismatch, message).fail());
            }
            let counts: Value = counts & !x.is_nan() & within_lengths(&x.dims_without(&[]));
            let total =
                |terms: Value| counts.select(terms, 0.0).broadcast(&batch[..]).sum(&batch[..]);
            let count: Value = total(1.0.into());
            let mean: Value = total(x) / count;
            let squares: Value = total((x - mean).square());

            let approach = |statistic: &Statistic, target: Value| {
                let latest: Value = statistic.latest();
                statistic
                    .advance(count.gt(1.0).select(latest + MOMENTUM * (target - latest), f64::NAN));
            };
            approach(&running_mean, mean);
            approach(&running_variance, squares / (count - 1.0));
            batches.advance(batches.latest() + 1.0);

            // One number has no spread, and would always come out as the bias.
            let uses_batch: Value = is_training() & count.gt(1.0);
            let mean: Value = uses_batch.select(mean, running_mean.held());
            let variance: Value = uses_batch.select(squares / count, running_variance.held());
            (x - mean) * (weight / (variance + EPSILON).sqrt()) + bias
        })
    }
}
