//! Probability distributions, and the trait for writing your own.

mod discrete;
mod gamma;
mod real;

pub use discrete::{Bernoulli, Categorical, Poisson};
pub use gamma::{Beta, Dirichlet, Gamma};
pub use real::{Delta, HalfCauchy, HalfNormal, LogNormal, Normal, Uniform};

use std::panic::Location;

use sumout_ir::Dims;

use crate::tracer::{Entry, make, on_behalf_of};
use crate::{Constraint, Dim, IntoDims, Value};

/// A family of distributions at given parameters. Implement it to add your own.
pub trait Distribution {
    /// The values that it can take. A site whose support is [`Constraint::Binary`] or
    /// [`Constraint::Category`] is summed out.
    fn support(&self) -> Constraint;

    /// The log density at `x`, summed over the [event dimensions](Distribution::event_dims). It may
    /// assume that `x` is in the support and that the parameters are valid.
    fn log_density(&self, x: Value) -> Value;

    /// The parameters and what each must be. A fit checks them, and names any that is wrong.
    fn parameters(&self) -> Vec<Parameter> {
        Vec::new()
    }

    /// The dimensions of a single value.
    fn event_dims(&self) -> Vec<Dim> {
        self.support().joined_dims()
    }

    /// A draw, as a differentiable function of the parameters and of `noise`. A continuous
    /// distribution needs one to be used in a guide.
    fn draw(&self, noise: &Noise) -> Option<Value> {
        let _ = noise;
        None
    }

    /// The log density at `x`: -∞ outside the support, and NaN if `x` is or a parameter is invalid.
    #[track_caller]
    fn log_prob(&self, x: Value) -> Value {
        on_behalf_of(None, Location::caller(), || {
            let event = self.event_dims();
            let x = x.broadcast(&event[..]);
            let inside = self.support().contains(x).broadcast(&event[..]).all(&event[..]);
            let outside = x.is_nan().any(event).select(f64::NAN, f64::NEG_INFINITY);
            let log_prob = inside.select(self.log_density(x), outside);
            self.parameters().iter().fold(log_prob, |log_prob, parameter| {
                let is_valid = parameter.is_valid();
                is_valid
                    .all(is_valid.dims_without(&log_prob.dims_without(&[])))
                    .select(log_prob, f64::NAN)
            })
        })
    }

    /// Independent copies along `dims`, taken together as one value.
    fn over(self, dims: impl IntoDims) -> Independent<Self>
    where
        Self: Sized,
    {
        Independent { base: self, dims: dims.into_dims() }
    }
}

/// One of [`Distribution::parameters`].
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) value: Value,
    pub(crate) constraint: Constraint,
}

impl Parameter {
    /// `value` must be in `constraint`; here [`Constraint::Real`] allows infinities.
    pub fn new(name: &'static str, value: Value, constraint: Constraint) -> Self {
        Self { name, value, constraint }
    }

    pub(crate) fn is_valid(&self) -> Value {
        self.constraint.admits(self.value)
    }
}

/// Fresh random numbers, one for each element of a site.
#[derive(Debug)]
pub struct Noise {
    dims: Vec<Dim>,
}

impl Noise {
    pub(crate) fn over(dims: &[Dim]) -> Self {
        Self { dims: dims.to_vec() }
    }

    #[track_caller]
    fn stream(&self, noise: sumout_ir::Noise) -> Value {
        make(|tracer| {
            let dims = Dims::from(&tracer.order(&self.dims)?[..]);
            tracer.record.streams += 1;
            Ok(Entry {
                node: tracer.record.graph.random(noise, tracer.record.streams, dims.clone()),
                dims,
                range: None,
            })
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

/// See [`Distribution::over`].
#[derive(Clone, Debug)]
pub struct Independent<D> {
    base: D,
    dims: Vec<Dim>,
}

impl<D: Distribution> Distribution for Independent<D> {
    fn support(&self) -> Constraint {
        self.base.support()
    }

    fn log_density(&self, x: Value) -> Value {
        self.base.log_density(x).broadcast(&self.dims[..]).sum(&self.dims[..])
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.base.parameters()
    }

    fn event_dims(&self) -> Vec<Dim> {
        [self.dims.clone(), self.base.event_dims()].concat()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.base.draw(noise)
    }
}

/// Declares a distribution whose constructor takes each parameter as a value or a number.
macro_rules! family {
    ($(#[$doc:meta])* $name:ident($($parameter:ident),*)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            $($parameter: Value),*
        }

        impl $name {
            /// The distribution with these parameters.
            #[track_caller]
            pub fn new($($parameter: impl Into<Value>),*) -> Self {
                Self { $($parameter: $parameter.into()),* }
            }
        }
    };
}
use family;

/// Lists fields as [`Distribution::parameters`].
macro_rules! parameters {
    ($this:ident; $($parameter:ident: $constraint:expr),*) => {
        vec![$($crate::distributions::Parameter::new(stringify!($parameter), $this.$parameter, $constraint)),*]
    };
}
use parameters;
