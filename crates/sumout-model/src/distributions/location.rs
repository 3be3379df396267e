//! Families on all numbers with a location and a scale, other than the normal.

use std::f64::consts::{LN_2, PI};

use super::cdf::standard;
use super::macros::{family, parameters};
use super::sampling::{ENDLESS, ln_standard_gamma};
use super::{Distribution, LocationScale, LogTails, Noise, Parameter};
use crate::Constraint::{self, Positive, Real};
use crate::Value;

/// Declares a family from its standard member: the log density, a draw, the tails, and their
/// inverse if it has a closed form.
macro_rules! location_scale {
    ($(#[$doc:meta])* $name:ident($($shape:ident)?),
     |$z:ident| $log_density:expr, |$noise:ident| $draw:expr,
     |$at:ident| $log_tails:expr $(, |$tails:ident| $quantile:expr)?) => {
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
                let standard = $log_density;
                standard - scale.ln()
            }

            fn parameters(&self) -> Vec<Parameter> {
                parameters!(self; $($shape: Positive,)? loc: Real, scale: Positive)
            }

            fn draw(&self, $noise: &Noise) -> Option<Value> {
                let Self { $($shape,)? loc, scale } = *self;
                Some(loc + scale * $draw)
            }

            fn log_tails(&self, x: Value) -> Option<LogTails> {
                let Self { $($shape,)? loc, scale } = *self;
                let $at: Value = (x - loc) / scale;
                Some($log_tails)
            }

            $(fn inverse_log_tails(&self, $tails: LogTails) -> Option<Value> {
                Some(self.loc + self.scale * $quantile)
            })?
        }
    };
}

location_scale! {
    /// The Cauchy distribution, with median `loc` and quartiles `scale` either side.
    ///
    /// ```
    /// use std::f64::consts::PI;
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Cauchy::new(1.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 7.0))?.value()[0];
    /// // 1 / (π scale (1 + z²)), with z = (7 - 1) / 2.
    /// let expected = 1.0 / (PI * 2.0 * (1.0 + 9.0));
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Cauchy(), |z| -z.ln_1p_square() - PI.ln(), |noise| noise.normal() / noise.normal(),
    |z| standard::cauchy_tails(z),
    |tails| standard::cauchy_quantile(tails)
}

location_scale! {
    /// The Laplace distribution, with mean `loc` and mean absolute deviation `scale`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Laplace::new(1.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 7.0))?.value()[0];
    /// // exp(-|z|) / (2 scale), with z = (7 - 1) / 2.
    /// approx::assert_relative_eq!(found.exp(), f64::exp(-3.0) / 4.0, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Laplace(), |z| -z.abs() - LN_2, |noise| (noise.uniform().ln() - noise.uniform().ln()),
    |z| LogTails::symmetric(z, |distance| -distance - LN_2),
    |tails| tails.symmetric_quantile(|beyond| -beyond - LN_2)
}

location_scale! {
    /// The logistic distribution, whose distribution function is the sigmoid of
    /// `(x - loc) / scale`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Logistic::new(1.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 1.0))?.value()[0];
    /// // At `loc`, the sigmoid has the slope 1 / (4 scale).
    /// approx::assert_relative_eq!(found.exp(), 1.0 / 8.0, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Logistic(), |z| -z.softplus() - (-z).softplus(), |noise| noise.uniform().logit(),
    |z| LogTails { below: -(-z).softplus(), above: -z.softplus() },
    |tails| (tails.below - tails.above)
}

location_scale! {
    /// The Gumbel distribution of maxima, with mode `loc`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Gumbel::new(1.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 3.0))?.value()[0];
    /// // exp(-z - exp(-z)) / scale, with z = (3 - 1) / 2.
    /// let expected = f64::exp(-1.0 - f64::exp(-1.0)) / 2.0;
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Gumbel(), |z| -z.maximum(-ENDLESS) - (-z).exp(), |noise| -(-noise.uniform().ln()).ln(),
    |z| LogTails::of_log_hazard(-z).mirrored(),
    |tails| -tails.mirrored().log_hazard()
}

location_scale! {
    /// Student's t with `df` degrees of freedom, which may be infinite.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| {
    ///     StudentT::new(2.0, 1.0, 3.0).log_prob(m.input("x", ()))
    /// });
    /// let found = log_prob.evaluate(&Data::new().with("x", 4.0))?.value()[0];
    /// // With 2 degrees of freedom, (2 + z²)^(-3/2) / scale, with z = (4 - 1) / 3.
    /// approx::assert_relative_eq!(found.exp(), f64::powf(3.0, -1.5) / 3.0, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    StudentT(df),
    |z| {
        let df = df.minimum(ENDLESS);
        let constant = (0.5 * df).ln_gamma_rise(0.5.into()) - 0.5 * (PI * df).ln();
        constant - 0.5 * (df + 1.0) * (z / df.sqrt()).ln_1p_square()
    },
    |noise| {
        let z = noise.normal();
        let shape = 0.5 * df.minimum(ENDLESS);
        z * (0.5 * (shape.ln() - ln_standard_gamma(shape, noise))).exp()
    },
    |z| standard::student_tails(df, z)
}
