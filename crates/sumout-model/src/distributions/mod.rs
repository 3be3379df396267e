//! Probability distributions, and the trait for writing your own.

mod circular;
mod counts;
mod derived;
mod discrete;
mod gamma;
mod location;
mod multivariate;
mod positive;
mod real;
mod sampling;
mod truncated;

pub use circular::VonMises;
pub use counts::{
    BetaBinomial, Binomial, DirichletMultinomial, Geometric, Multinomial, NegativeBinomial,
    Poisson, ZeroInflatedPoisson,
};
pub use derived::{Affine, Exp, Flat, Mixture, Sampled, Sigmoid, Transform, Transformed};
pub use discrete::{Bernoulli, Categorical, OrderedLogistic};
pub use gamma::{Beta, Dirichlet, Gamma};
pub use location::{Cauchy, Gumbel, Laplace, Logistic, StudentT};
pub use multivariate::{LkjCholesky, LowRankMultivariateNormal, MultivariateNormal};
pub use positive::{Chi2, Exponential, InverseGamma, Pareto, Weibull};
pub use real::{Delta, HalfCauchy, HalfNormal, LogNormal, Normal, Uniform};
pub(crate) use sampling::repeats;
pub use truncated::TruncatedNormal;

use std::panic::Location;

use sumout_ir::Dims;

use crate::record::ExponentialForm;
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

    /// A draw, as a function of the parameters and of `noise`, which must have the event dimensions.
    fn draw(&self, noise: &Noise) -> Option<Value> {
        let _ = noise;
        None
    }

    /// Whether gradients may pass through its draw, as a continuous site of a guide needs.
    fn is_reparameterized(&self) -> bool {
        self.support().is_continuous()
    }

    /// The name of its type.
    #[doc(hidden)]
    fn family(&self) -> &'static str {
        std::any::type_name::<Self>()
    }

    /// Whether a guide draws a finite site of this distribution, and does not enumerate it.
    #[doc(hidden)]
    fn is_sampled(&self) -> bool {
        false
    }

    /// If it is independent normals or log-normals: their means, their scales, and whether the latter.
    #[doc(hidden)]
    fn as_normal(&self) -> Option<(Value, Value, bool)> {
        None
    }

    /// Its form, if it is of the gamma family.
    #[doc(hidden)]
    fn as_exponential(&self) -> Option<ExponentialForm<Value>> {
        None
    }

    /// For a guide: draw this discrete site and use the score function, where enumerating it would cost
    /// too much.
    fn sampled(self) -> Sampled<Self>
    where
        Self: Sized,
    {
        Sampled(self)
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

    /// The distribution of `transform` of each number of a continuous draw. The support becomes an
    /// interval, so that of this distribution should be one too.
    fn transformed<T: Transform>(self, transform: T) -> Transformed<Self, T>
    where
        Self: Sized,
    {
        Transformed(self, transform)
    }

    /// Independent copies along `dims`, taken together as one value.
    fn over(self, dims: impl IntoDims) -> Independent<Self>
    where
        Self: Sized,
    {
        Independent { base: self, dims: dims.into_dims() }
    }
}

/// A family with a location and a scale, for [`Scope::sample_non_centered`](crate::Scope::sample_non_centered).
pub trait LocationScale: Distribution {
    /// Its location, its scale, and the same distribution with 0 and 1 for them.
    fn standardize(self) -> (Value, Value, Self);
}

impl<D: LocationScale> LocationScale for Independent<D> {
    fn standardize(self) -> (Value, Value, Self) {
        let (loc, scale, base) = self.base.standardize();
        (loc, scale, Self { base, dims: self.dims })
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

    /// Noise that also varies along `dims`.
    pub fn and(&self, dims: impl IntoDims) -> Noise {
        Self { dims: (&self.dims[..], dims).into_dims() }
    }

    /// Noise that does not vary along `dim`.
    pub fn without(&self, dim: impl Into<Dim>) -> Noise {
        Self { dims: Value::from(0.0).broadcast(&self.dims[..]).dims_without(&[dim.into()]) }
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

    fn is_reparameterized(&self) -> bool {
        self.base.is_reparameterized()
    }

    fn as_normal(&self) -> Option<(Value, Value, bool)> {
        self.base.as_normal()
    }

    fn as_exponential(&self) -> Option<ExponentialForm<Value>> {
        self.base.as_exponential()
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

/// Declares a family from its parameters' constraints, its support, its log density and its draw.
macro_rules! distribution {
    ($(#[$doc:meta])* $name:ident($($parameter:ident: $constraint:expr),*) on $support:expr,
     |$x:ident| $log_density:expr, |$noise:ident| $draw:expr) => {
        family! { $(#[$doc])* $name($($parameter),*) }

        impl Distribution for $name {
            #[allow(unused_variables)]
            fn support(&self) -> Constraint {
                let Self { $($parameter),* } = *self;
                $support
            }

            fn log_density(&self, $x: Value) -> Value {
                let Self { $($parameter),* } = *self;
                $log_density
            }

            fn parameters(&self) -> Vec<Parameter> {
                parameters!(self; $($parameter: $constraint),*)
            }

            fn draw(&self, $noise: &Noise) -> Option<Value> {
                let Self { $($parameter),* } = *self;
                let draw = $draw;
                Some(draw)
            }
        }
    };
}
use distribution;
