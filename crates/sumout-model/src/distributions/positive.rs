//! Families on positive numbers, other than the gamma and the transformed normals.

use super::cdf::incomplete_gamma;
use super::gamma::standard_gamma;
use super::macros::{distribution, family, parameters};
use super::sampling::ln_standard_gamma;
use super::{Distribution, Gamma, LogTails, Noise, Parameter};
use crate::Constraint::{self, NonNegative, Positive};
use crate::Value;

distribution! {
    /// The exponential distribution on 0 and above, with mean `1 / rate`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Exponential::new(2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 1.5))?.value()[0];
    /// // rate × exp(-rate x)
    /// approx::assert_relative_eq!(found.exp(), 2.0 * f64::exp(-3.0), max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Exponential(rate: Positive) on NonNegative,
    |x| rate.ln() - rate * x,
    |noise| -noise.uniform().ln() / rate;

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(LogTails::from_above(-self.rate * x))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Some(-tails.above / self.rate)
    }
}

distribution! {
    /// The distribution above 0 whose reciprocal is [`Gamma`] with `concentration` and `rate`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| InverseGamma::new(3.0, 4.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 2.0))?.value()[0];
    /// // rate³ x⁻⁴ exp(-rate / x) / Γ(3)
    /// let expected = 64.0 / 16.0 * f64::exp(-2.0) / 2.0;
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    InverseGamma(concentration: Positive, rate: Positive) on Positive,
    |x| standard_gamma(concentration, rate / x, rate.ln() - x.ln()) + rate.ln() - 2.0 * x.ln(),
    |noise| (rate.ln() - ln_standard_gamma(concentration, noise)).exp();

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        let Self { concentration, rate } = *self;
        Some(incomplete_gamma(concentration, rate / x, rate.ln() - x.ln()).mirrored())
    }
}

distribution! {
    /// The chi-squared distribution with `df` degrees of freedom, on 0 and above.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Chi2::new(4.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 3.0))?.value()[0];
    /// // With 4 degrees of freedom, x exp(-x / 2) / 4.
    /// approx::assert_relative_eq!(found.exp(), 3.0 * f64::exp(-1.5) / 4.0, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Chi2(df: Positive) on NonNegative,
    |x| Gamma::new(0.5 * df, 0.5).log_density(x),
    |noise| Gamma::new(0.5 * df, 0.5).draw(noise)?;

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Gamma::new(0.5 * self.df, 0.5).log_tails(x)
    }
}

distribution! {
    /// The Weibull distribution on 0 and above, for which `(x / scale)^concentration` is standard
    /// exponential.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Weibull::new(4.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 2.0))?.value()[0];
    /// // With concentration 2, 2 x / scale² × exp(-(x / scale)²).
    /// let expected = 2.0 * 2.0 / 16.0 * f64::exp(-0.25);
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Weibull(scale: Positive, concentration: Positive) on NonNegative,
    |x| {
        let ln_ratio = x.ln_ratio(x.ln(), scale);
        let constant = concentration.ln() - scale.ln();
        constant + ((concentration - 1.0).mul_or_zero(ln_ratio) - (concentration * ln_ratio).exp())
    },
    |noise| (scale.ln() + (-noise.uniform().ln()).ln() / concentration).exp();

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(LogTails::of_log_hazard(self.concentration * x.ln_ratio(x.ln(), self.scale)))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Some(self.scale * (tails.log_hazard() / self.concentration).exp())
    }
}

distribution! {
    /// The Pareto distribution on `scale` and above, whose tail falls as the power `alpha`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Pareto::new(2.0, 3.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 4.0))?.value()[0];
    /// // alpha × scale^alpha / x^(alpha + 1)
    /// approx::assert_relative_eq!(found.exp(), 3.0 * 8.0 / 256.0, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Pareto(scale: Positive, alpha: Positive) on Constraint::interval(scale, f64::INFINITY),
    |x| alpha.ln() - x.ln() - alpha * x.ln_ratio(x.ln(), scale),
    |noise| scale * (-noise.uniform().ln() / alpha).exp();

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(LogTails::from_above(-self.alpha * x.ln_ratio(x.ln(), self.scale)))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Some(self.scale * (-tails.above / self.alpha).exp())
    }
}
