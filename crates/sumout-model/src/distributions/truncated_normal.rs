//! The truncated normal, accurate however far out or narrow its interval is.

use std::f64::consts::TAU;

use super::cdf::standard::tail_distance;
use super::macros::{family, parameters};
use super::{Distribution, Hints, LogTails, Noise, Normal, Parameter, repeats};
use crate::Constraint::{self, Positive, Real};
use crate::gaussian::GaussianParts;
use crate::{Dim, Value};

/// The positive nodes of the six-point Gauss-Legendre rule on [-1, 1], with their weights.
const LEGENDRE: [(f64, f64); 3] = [
    (0.238_619_186_083_196_9, 0.467_913_934_572_691),
    (0.661_209_386_466_264_5, 0.360_761_573_048_138_6),
    (0.932_469_514_203_152, 0.171_324_492_379_170_4),
];

/// Moments are integrated where the density is above e⁻³⁶ of its peak, in this many panels.
const NEGLIGIBLE_NATS: f64 = 36.0;
const PANELS: usize = 16;

family! {
    /// A [`Normal`] with `loc` and `scale`, kept from `low` to `high`. Either bound
    /// may be infinite.
    ///
    /// ```
    /// use std::f64::consts::TAU;
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| {
    ///     TruncatedNormal::new(1.0, 2.0, -1.0, 3.0).log_prob(m.input("x", ()))
    /// });
    /// let found = log_prob.evaluate(&Data::new().with("x", 1.0))?.value()[0];
    /// // The normal density, divided by the mass within one standard deviation.
    /// let expected = 1.0 / (2.0 * TAU.sqrt()) / 0.682_689;
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    TruncatedNormal(loc, scale, low, high)
}

/// The interval in standard units, mirrored if need be so that its middle is not below 0.
#[derive(Clone, Copy)]
struct Standard {
    /// The scale, negative if mirrored.
    unit: Value,
    /// The bound that `near` stands for, in the user's units.
    bound: Value,
    near: Value,
    far: Value,
    width: Value,
}

impl Standard {
    fn middle(&self) -> Value {
        self.near + 0.5 * self.width
    }

    /// Whether the log density changes by less than `nats` across the interval, roughly.
    fn is_flat_to(&self, nats: f64) -> Value {
        (self.width * (1.0 + self.middle())).lt(nats)
    }

    /// The log density at `offset` from the middle, less that at the middle.
    fn relative(&self, offset: Value) -> Value {
        -offset * (self.middle() + 0.5 * offset)
    }

    /// The mean of its exponential across an interval that is flat to a nat.
    fn mean_relative_density(&self) -> Value {
        let pair = |(node, weight): (f64, f64)| {
            let [above, below] =
                [node, -node].map(|own| self.relative(0.5 * own * self.width).exp());
            0.5 * weight * (above + below)
        };
        LEGENDRE.into_iter().fold(Value::from(0.0), |mean, node| mean + pair(node))
    }

    /// The tail beyond `far`, in the units of the scaled tail beyond `near`.
    fn beyond(&self) -> Value {
        self.far.scaled_normal_tail() * (-self.width * self.middle()).exp()
    }
}

impl TruncatedNormal {
    fn standard(&self) -> Standard {
        let Self { loc, scale, low, high } = *self;
        let is_mirrored = (high - loc).lt(loc - low);
        let unit = is_mirrored.select(-scale, scale);
        let bound = is_mirrored.select(high, low);
        Standard {
            unit,
            bound,
            near: (bound - loc) / unit,
            far: (is_mirrored.select(low, high) - loc) / unit,
            width: (high - low) / scale,
        }
    }

    /// The logarithm of the share of the normal that lies within the bounds. Among many elements
    /// some lie in a tail, so one form serves there and around the mode.
    pub(crate) fn log_mass(&self) -> Value {
        let standard: Standard = self.standard();
        let near: Value = standard.near.detach();
        let far: Value = standard.far.detach();
        // The normal density at each bound, as a share of its largest within them.
        let peak: Value = near.maximum(0.0);
        let at_near: Value = (-0.5 * near.minimum(0.0).square()).exp();
        let at_far: Value = (-0.5 * (far - peak) * (far + peak)).exp();
        let of_near: Value = near.abs().scaled_normal_tail() * at_near;
        let of_far: Value = far.scaled_normal_tail() * at_far;
        let scaled_mass: Value = near.gt(0.0).select(of_near, 1.0 - of_near) - of_far;
        let slope: Value = 1.0 / (TAU.sqrt() * scaled_mass);
        let wide: Value = (scaled_mass.ln() - 0.5 * peak.square())
            .with_slope(standard.near, -slope * at_near)
            .with_slope(standard.far, slope * at_far);
        let at_middle: Value = -0.5 * (standard.middle().square() + TAU.ln());
        let narrow: Value = (standard.mean_relative_density() * standard.width).ln() + at_middle;
        standard.is_flat_to(1.0).unlikely().select(narrow, wide)
    }

    /// Its mean and its variance, by quadrature. Their closed forms cancel in a tail.
    pub(crate) fn moments(&self) -> [Value; 2] {
        let Standard { unit, bound, near, far, width } = self.standard();
        // Offsets count from the mode, which in a tail is the nearer bound.
        let in_tail: Value = near.gt(0.0);
        let peak: Value = near.maximum(0.0);
        let reach: f64 = 2.0 * NEGLIGIBLE_NATS;
        let first: Value = near.clamp(-reach.sqrt(), 0.0);
        let furthest: Value = reach / (peak + (peak.square() + reach).sqrt());
        let last: Value = in_tail.select(width, far).minimum(furthest);
        let panels: Dim = repeats(PANELS);
        let panel: Value = (last - first) / PANELS as f64;
        let integral = |function: &dyn Fn(Value) -> Value| {
            let nodes = LEGENDRE.into_iter().flat_map(|(at, weight)| [(at, weight), (-at, weight)]);
            let term = |(at, weight): (f64, f64)| {
                let offset: Value = first + panel * (panels.positions() + 0.5 * (1.0 + at));
                weight * (-offset * (peak + 0.5 * offset)).exp() * function(offset)
            };
            nodes.map(term).fold(Value::from(0.0), |total, own| total + own).sum(panels)
        };
        let mass: Value = integral(&|_| 1.0.into());
        let mean: Value = integral(&|offset| offset) / mass;
        let variance: Value = integral(&|offset| (offset - mean).square()) / mass;
        [in_tail.select(bound, self.loc) + unit * mean, unit.square() * variance]
    }

    fn gaussian_form(&self, _: Option<Value>) -> GaussianParts {
        let bounds = Some([self.low, self.high]);
        GaussianParts { bounds, ..GaussianParts::new(self.loc, self.scale) }
    }
}

impl Distribution for TruncatedNormal {
    fn support(&self) -> Constraint {
        Constraint::Interval(self.low, self.high)
    }

    fn log_density(&self, x: Value) -> Value {
        let standard = self.standard();
        let Standard { unit, bound, near, far, width } = standard;
        let inside = (x - bound) / unit;
        let constant = self.scale.ln() + 0.5 * TAU.ln();

        // Three forms: the textbook one, one for an interval in a tail, and quadrature for an
        // interval so narrow that a difference of tails would cancel.
        let around_mode = -0.5 * ((x - self.loc) / self.scale).square()
            - ((-far.normal_tail() - (-near).normal_tail()).ln_1p() + constant);
        let in_tail = -inside * (near + 0.5 * inside)
            - ((near.scaled_normal_tail() - standard.beyond()).ln() + constant);
        let mean = standard.mean_relative_density();
        let narrow =
            standard.relative(inside - 0.5 * width) - (mean.ln() + (self.high - self.low).ln());
        let is_narrow = standard.is_flat_to(1.0).unlikely();
        let is_in_tail = near.gt(0.0).unlikely();
        is_narrow.select(narrow, is_in_tail.select(in_tail, around_mode))
    }

    fn parameters(&self) -> Vec<Parameter> {
        let mut all = parameters!(self; loc: Real, scale: Positive);
        all.push(Parameter::new("high - low", self.high - self.low, Positive));
        all
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let standard = self.standard();
        let u = noise.uniform();
        let Standard { unit, bound, near, far, width } = standard;
        let below = (-near).normal_tail();
        let above = far.normal_tail();
        let complement = 1.0 - u;
        let mass = 1.0 - below - above;
        let lower = below + u * mass;
        let upper = above + complement * mass;

        let in_tail = near.gt(0.0);
        let fall = in_tail.select(
            (u * (standard.beyond() / near.scaled_normal_tail() - 1.0)).ln_1p(),
            (2.0 * lower.minimum(upper)).ln(),
        );
        let distance = tail_distance(in_tail.select(near, 0.0), fall);
        let wide = in_tail.select(
            bound + unit * distance,
            self.loc + unit * lower.lt(upper).select(-distance, distance),
        );
        // Across so narrow an interval the density is a straight line.
        let narrow = bound + unit * width * (u - 0.5 * standard.middle() * width * u * (1.0 - u));
        Some(standard.is_flat_to(0.01).select(narrow, wide).clamp(self.low, self.high))
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Normal::new(self.loc, self.scale).truncated(self.low, self.high).log_tails(x)
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Normal::new(self.loc, self.scale).truncated(self.low, self.high).inverse_log_tails(tails)
    }

    fn hints(&self) -> Hints {
        Hints::gaussian(*self, Self::gaussian_form)
    }
}
