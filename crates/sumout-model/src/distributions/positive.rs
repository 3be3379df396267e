//! Families on positive numbers, other than the gamma and the transformed normals.

use super::gamma::standard_gamma;
use super::sampling::ln_standard_gamma;
use super::{Distribution, Gamma, Noise, Parameter, distribution, family, parameters};
use crate::Constraint::{self, NonNegative, Positive};
use crate::Value;

distribution! {
    /// The exponential distribution on 0 and above, with mean `1 / rate`.
    Exponential(rate: Positive) on NonNegative,
    |x| rate.ln() - rate * x,
    |noise| -noise.uniform().ln() / rate
}

distribution! {
    /// The distribution above 0 whose reciprocal is [`Gamma`] with `concentration` and `rate`.
    InverseGamma(concentration: Positive, rate: Positive) on Positive,
    |x| standard_gamma(concentration, rate / x, rate.ln() - x.ln()) + rate.ln() - 2.0 * x.ln(),
    |noise| (rate.ln() - ln_standard_gamma(concentration, noise)).exp()
}

distribution! {
    /// The chi-squared distribution with `df` degrees of freedom, on 0 and above.
    Chi2(df: Positive) on NonNegative,
    |x| Gamma::new(0.5 * df, 0.5).log_density(x),
    |noise| Gamma::new(0.5 * df, 0.5).draw(noise)?
}

distribution! {
    /// The Weibull distribution on 0 and above, for which `(x / scale)^concentration` is standard exponential.
    Weibull(scale: Positive, concentration: Positive) on NonNegative,
    |x| {
        let ln_ratio = x.ln_ratio(x.ln(), scale);
        (concentration.ln() - scale.ln()) + ((concentration - 1.0).mul_or_zero(ln_ratio) - (concentration * ln_ratio).exp())
    },
    |noise| (scale.ln() + (-noise.uniform().ln()).ln() / concentration).exp()
}

distribution! {
    /// The Pareto distribution on `scale` and above, whose tail falls as the power `alpha`.
    Pareto(scale: Positive, alpha: Positive) on Constraint::interval(scale, f64::INFINITY),
    |x| alpha.ln() - x.ln() - alpha * x.ln_ratio(x.ln(), scale),
    |noise| scale * (-noise.uniform().ln() / alpha).exp()
}
