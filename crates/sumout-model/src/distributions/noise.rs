//! The random numbers that draws are made from.

use sumout_ir::Dims;

use crate::tracer::{Entry, make};
use crate::{Dim, IntoDims, Value};

/// Fresh random numbers, one for each element of a site.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let mean = Expression::new(|m| {
///     let draws = m.dim("draws", 10_000);
///     let u = m.noise(draws).uniform();
///     (-u.ln()).mean(draws) // standard exponential draws
/// });
/// // The standard error is 0.01.
/// approx::assert_abs_diff_eq!(mean.evaluate(&Data::new())?.value()[0], 1.0, epsilon = 0.04);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Debug)]
pub struct Noise {
    pub(super) dims: Vec<Dim>,
    is_spare: bool,
}

/// Spare streams are numbered from here, far from the others.
const FIRST_SPARE_STREAM: u32 = 1 << 30;

impl Noise {
    pub(crate) fn over(dims: &[Dim]) -> Self {
        Self { dims: dims.to_vec(), is_spare: false }
    }

    /// The same noise from spare streams. Taking those renumbers no others, so what only a query
    /// draws cannot change the steps of a seeded fit.
    pub(crate) fn spare(&self) -> Self {
        Self { dims: self.dims.clone(), is_spare: true }
    }

    /// Noise that also varies along `dims`.
    pub fn and(&self, dims: impl IntoDims) -> Noise {
        Self { dims: (&self.dims[..], dims).into_dims(), ..*self }
    }

    /// Noise that does not vary along `dim`.
    pub fn without(&self, dim: impl Into<Dim>) -> Noise {
        let dims = Value::from(0.0).broadcast(&self.dims[..]).dims_without(&[dim.into()]);
        Self { dims, ..*self }
    }

    #[track_caller]
    fn stream(&self, noise: sumout_ir::Noise) -> Value {
        make(|tracer| {
            let dims = Dims::from(&tracer.order(&self.dims)?[..]);
            let stream = if self.is_spare {
                tracer.spare_streams += 1;
                FIRST_SPARE_STREAM + tracer.spare_streams
            } else {
                tracer.record.streams += 1;
                tracer.record.streams
            };
            let node = tracer.record.graph.random(noise, stream, dims.clone());
            Ok(Entry::new(node, dims))
        })
    }

    /// Standard normal draws, independent of those of any other call.
    #[track_caller]
    pub fn normal(&self) -> Value {
        self.stream(sumout_ir::Noise::Normal)
    }

    /// Uniform draws strictly between 0 and 1, independent of those of any other call.
    #[track_caller]
    pub fn uniform(&self) -> Value {
        self.stream(sumout_ir::Noise::Uniform)
    }
}
