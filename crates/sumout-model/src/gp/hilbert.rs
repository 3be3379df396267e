//! The Hilbert-space approximation (Solin and Särkkä, 2020): sines that vanish at the edges of a
//! box, each weighted by the root of the kernel's spectral density at its frequency.

use std::f64::consts::{PI, TAU};
use std::panic::Location;

use super::kernel::{Decay, Form, Kernel, refuse, total};
use crate::tracer::{attempt, on_behalf_of};
use crate::{Dim, Value};

/// The frequencies of the basis, by feature if the points have features.
#[derive(Clone, Copy)]
struct Frequencies {
    each: Value,
    features: Option<Dim>,
}

impl Kernel {
    /// Functions of the points `x`, one for each position of `basis`. Their `dot` with standard
    /// normal weights is close to the process, for points well inside ± `half_width`. A point
    /// outside is an error.
    ///
    /// The kernel may be a sum of scaled squared exponential and Matérn ones. For d features, the
    /// size of `basis` must be mᵈ, for m frequencies along each.
    ///
    /// ```
    /// use sumout::gp::Kernel;
    /// use sumout::{Expression, prelude::*};
    ///
    /// let covariance = Expression::new(|m| {
    ///     let basis = m.dim("basis", 30);
    ///     let at = |x: f64| Kernel::squared_exponential(1.0).hilbert_basis(x.into(), 6.0, basis);
    ///     at(0.5).dot(at(1.5), basis)
    /// });
    /// let found = covariance.evaluate(&Data::new())?.value()[0];
    /// approx::assert_relative_eq!(found, f64::exp(-0.5), max_relative = 1e-4);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn hilbert_basis(
        &self,
        x: Value,
        half_width: impl Into<Value>,
        basis: impl Into<Dim>,
    ) -> Value {
        let half_width: Value = half_width.into();
        let basis: Dim = basis.into();
        on_behalf_of(None, Location::caller(), || {
            let features: Option<Dim> = self.features();
            let orders: Value = features.map_or(basis.positions(), |own| digits(basis, own)) + 1.0;
            let frequencies = Frequencies { each: 0.5 * PI * orders / half_width, features };
            let wave: Value = (frequencies.each * (x + half_width)).sin() / half_width.sqrt();
            basis.require("x", x, !x.abs().gt(half_width), "within ± `half_width`");
            let wave: Value = x.abs().le(half_width).select(wave, f64::NAN);
            let waves: Value = features.map_or(wave, |own| product(wave, own));
            waves * (0.5 * self.log_spectrum(frequencies, None)).exp()
        })
    }

    /// The first dimension that some part of it is `over`.
    fn features(&self) -> Option<Dim> {
        match &self.0 {
            Form::Over(_, features) => Some(*features),
            Form::Scaled(inner, _) => inner.features(),
            Form::Sum(parts) => parts[0].features().or(parts[1].features()),
            _ => None,
        }
    }

    /// The logarithm of its spectral density. It lies inside a kernel that is `over` some features.
    fn log_spectrum(&self, frequencies: Frequencies, over: Option<Dim>) -> Value {
        match &self.0 {
            Form::Stationary { .. } if over.is_some() != frequencies.features.is_some() => {
                refuse("each part of this kernel must be `over` the same features")
            }
            Form::Stationary { decay, length } => decay.log_spectrum(frequencies, *length),
            Form::Sum(parts) => {
                let [a, b] = [0, 1].map(|at| parts[at].log_spectrum(frequencies, over));
                a.log_add_exp(b)
            }
            Form::Scaled(inner, amplitude) => {
                amplitude.square().ln() + inner.log_spectrum(frequencies, over)
            }
            Form::Over(inner, features) => inner.log_spectrum(frequencies, Some(*features)),
            _ => refuse(
                "a Hilbert-space basis serves sums of scaled squared exponential and Matérn \
                 kernels; model any other part by itself, or use `inducing`",
            ),
        }
    }
}

impl Decay {
    /// Rasmussen and Williams (2006), section 4.2.1, with each feature in units of its length.
    fn log_spectrum(self, frequencies: Frequencies, length: Value) -> Value {
        let Frequencies { each, features } = frequencies;
        let half_count: Value = total(0.5.into(), features);
        let square: Value = total((each * length).square(), features);
        let log_volume: Value = total(length.abs().ln(), features);
        let order: f64 = match self {
            Self::SquaredExponential => return log_volume + half_count * TAU.ln() - 0.5 * square,
            Self::Matern12 => 0.5,
            Self::Matern32 => 1.5,
            Self::Matern52 => 2.5,
        };
        let rise: Value = (half_count + order).ln_gamma() - Value::from(order).ln_gamma();
        let constant: Value = rise + half_count * (TAU / order).ln();
        log_volume + constant - (half_count + order) * (square / (2.0 * order)).ln_1p()
    }
}

/// Each position of `basis` as one digit for each of the `features`.
fn digits(basis: Dim, features: Dim) -> Value {
    let Some((size, count)) = basis.fixed_size().zip(features.fixed_size()) else {
        return refuse("a Hilbert-space basis over features needs fixed sizes for both");
    };
    let base: usize = (size as f64).powf(1.0 / count as f64).round() as usize;
    if u32::try_from(count).ok().and_then(|count| base.checked_pow(count)) != Some(size) {
        let name = attempt(|tracer| Ok(tracer.dim_name(basis)?.to_owned())).unwrap_or_default();
        return refuse(&format!(
            "`{name}` has {size} positions, but a basis for {count} features needs a whole number \
             to the power {count}"
        ));
    }
    let mut digits = Value::from(0.0);
    let mut rest: Value = basis.positions();
    for feature in 0..count {
        // Half a position keeps the quotient clear of a whole number, whatever it rounds to.
        let quotient: Value = ((rest + 0.5) / base as f64).floor();
        digits =
            features.positions().eq(feature as f64).select(rest - base as f64 * quotient, digits);
        rest = quotient;
    }
    digits
}

/// The product of `factors` along `features`.
fn product(factors: Value, features: Dim) -> Value {
    let positions = 0..features.fixed_size().unwrap_or(0);
    positions.fold(1.0.into(), |all: Value, at| all * factors.at_dim(features, features.index(at)))
}
