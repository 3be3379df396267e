//! Families on all numbers with a location and a scale, other than the normal.

use std::f64::consts::{LN_2, PI};

use super::sampling::ln_standard_gamma;
use super::{Distribution, LocationScale, Noise, Parameter, family, parameters};
use crate::Constraint::{self, Positive, Real};
use crate::Value;

/// Declares a family from the log density and a draw of its standard member.
macro_rules! location_scale {
    ($(#[$doc:meta])* $name:ident($($shape:ident)?), |$z:ident| $log_density:expr, |$noise:ident| $draw:expr) => {
        family! { $(#[$doc])* $name($($shape,)? loc, scale) }

        impl LocationScale for $name {
            fn standardize(self) -> (Value, Value, Self) {
                (self.loc, self.scale, Self::new($(self.$shape,)? 0.0, 1.0))
            }
        }

        impl Distribution for $name {
            fn support(&self) -> Constraint {
                Real
            }

            fn log_density(&self, x: Value) -> Value {
                let Self { $($shape,)? loc, scale } = *self;
                let $z = (x - loc) / scale;
                $log_density - scale.ln()
            }

            fn parameters(&self) -> Vec<Parameter> {
                parameters!(self; $($shape: Positive,)? loc: Real, scale: Positive)
            }

            fn draw(&self, $noise: &Noise) -> Option<Value> {
                let Self { $($shape,)? loc, scale } = *self;
                Some(loc + scale * $draw)
            }
        }
    };
}

location_scale! {
    /// The Cauchy distribution, with median `loc` and quartiles `scale` either side.
    Cauchy(), |z| -z.ln_1p_square() - PI.ln(), |noise| noise.normal() / noise.normal()
}

location_scale! {
    /// The Laplace distribution, with mean `loc` and mean absolute deviation `scale`.
    Laplace(), |z| -z.abs() - LN_2, |noise| (noise.uniform().ln() - noise.uniform().ln())
}

location_scale! {
    /// The logistic distribution, whose distribution function is the sigmoid of `(x - loc) / scale`.
    Logistic(), |z| -z.softplus() - (-z).softplus(), |noise| noise.uniform().logit()
}

location_scale! {
    /// The Gumbel distribution of maxima, with mode `loc`.
    Gumbel(), |z| -z - (-z).exp(), |noise| -(-noise.uniform().ln()).ln()
}

location_scale! {
    /// Student's t with `df` degrees of freedom.
    StudentT(df),
    |z| (0.5 * df).ln_gamma_rise(0.5.into()) - 0.5 * (PI * df).ln() - 0.5 * (df + 1.0) * (z / df.sqrt()).ln_1p_square(),
    |noise| noise.normal() * (0.5 * ((0.5 * df).ln() - ln_standard_gamma(0.5 * df, noise))).exp()
}
