//! Distributions of a user's: reparameterised, summed out, with a CDF, and with marginals.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout::Expression;
use sumout::distributions::{LogTails, Noise, Parameter};
use sumout::prelude::*;

fn fit(model: impl Fn(&Trace), guide: impl sumout::Guide, data: &Data) -> Fit {
    Svi::new(model, guide).precision(Precision::F64).build(data).unwrap()
}

/// Kumaraswamy's distribution, with P(X > x) = (1 - xᵃ)ᵇ.
struct Kumaraswamy {
    a: Value,
    b: Value,
    has_own_sampler: bool,
}

impl Distribution for Kumaraswamy {
    fn support(&self) -> Constraint {
        Constraint::interval(0.0, 1.0)
    }

    fn log_density(&self, x: Value) -> Value {
        let Self { a, b, .. } = *self;
        (a * b).ln() + (a - 1.0) * x.ln() + (b - 1.0) * (-x.powf(a)).ln_1p()
    }

    fn parameters(&self) -> Vec<Parameter> {
        let positive = |name, value| Parameter::new(name, value, Constraint::Positive);
        vec![positive("a", self.a), positive("b", self.b)]
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(LogTails::from_above(self.b * (-x.powf(self.a)).ln_1p()))
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let above = noise.uniform();
        Some(match self.has_own_sampler {
            true => (1.0 - above.powf(1.0 / self.b)).powf(1.0 / self.a),
            false => self.inverse_log_survival(above.ln()),
        })
    }
}

#[test]
fn a_continuous_one_serves_in_a_guide() {
    for has_own_sampler in [true, false] {
        // Two heads under a flat prior give Beta(3, 1), which is Kumaraswamy(3, 1).
        let model = |m: &Trace| {
            m.observe("heads", Binomial::new(2.0, m.sample("p", Uniform::new(0.0, 1.0))), 2.0);
        };
        let guide = |g: &Trace| {
            let [a, b] = ["a", "b"].map(|name| g.param_in(name, (), 2.0, Constraint::Positive));
            g.sample("p", Kumaraswamy { a, b, has_own_sampler });
        };
        let adam = Adam::new(0.05).decay_to(0.001, 1000);
        let mut fit =
            Svi::new(model, guide).optimizer(adam).particles(32).build(&Data::new()).unwrap();
        fit.run(1000).unwrap();
        assert_relative_eq!(fit.value("a").unwrap()[0], 3.0, max_relative = 0.05);
        assert_relative_eq!(fit.value("b").unwrap()[0], 1.0, max_relative = 0.05);
        assert_abs_diff_eq!(fit.posterior().elbo().unwrap(), -f64::ln(3.0), epsilon = 0.01);
    }
}

/// Rayleigh's distribution, which gives no sampler.
struct Rayleigh(Value);

impl Distribution for Rayleigh {
    fn support(&self) -> Constraint {
        Constraint::Positive
    }

    fn log_density(&self, x: Value) -> Value {
        (x / self.0.square()).ln() - 0.5 * (x / self.0).square()
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(LogTails::from_above(-0.5 * (x / self.0).square()))
    }
}

#[test]
fn a_cdf_alone_gives_draws_with_gradients_and_truncation() {
    let mean = Expression::new(|m| {
        let draws = m.dim("draws", 10_000);
        Rayleigh(m.input("scale", ())).draw(&m.noise(draws)).unwrap().mean(draws)
    });
    let found = mean.evaluate(&Data::new().with("scale", 2.0)).unwrap();
    // The standard error is 0.013, and the mean is in proportion to the scale.
    assert_abs_diff_eq!(found.value()[0], 2.0 * std::f64::consts::FRAC_PI_2.sqrt(), epsilon = 0.05);
    let slope = found.gradient("scale").unwrap()[0];
    assert_relative_eq!(slope, found.value()[0] / 2.0, max_relative = 1e-4);

    let model = |m: &Trace| _ = m.observe("y", Rayleigh(1.0.into()).truncated(1.0, 3.0), 2.0);
    let density = 2.0 * f64::exp(-2.0) / (f64::exp(-0.5) - f64::exp(-4.5));
    assert_relative_eq!(
        fit(model, (), &Data::new()).loss().unwrap(),
        -density.ln(),
        epsilon = 1e-12
    );
}

/// Each of four values of a support, with a probability in proportion to 1, 2, 3 and 4.
struct Ramp {
    support: Constraint,
    first: f64,
}

impl Distribution for Ramp {
    fn support(&self) -> Constraint {
        self.support
    }

    fn log_density(&self, x: Value) -> Value {
        ((x - self.first + 1.0) / 10.0).ln()
    }
}

#[test]
fn a_finite_one_is_summed_out() {
    type Support = fn(&Trace) -> Constraint;
    let cases: [(Support, f64); 4] = [
        (|m| Constraint::Category(m.dim("kinds", 4)), 0.0),
        (|_| Constraint::CountUpTo(3.0.into()), 0.0),
        (|_| Constraint::integers(5.0, 8.0), 5.0),
        (|_| Constraint::integers(-2.0, 1.0), -2.0),
    ];
    for (support, first) in cases {
        let model = |m: &Trace| {
            let k = m.sample("k", Ramp { support: support(m), first });
            m.observe("y", Laplace::new(k, 1.0), first + 0.75);
        };
        let joint = [0.0, 1.0, 2.0, 3.0].map(|k: f64| (k + 1.0) / 20.0 * (-(k - 0.75).abs()).exp());
        let evidence: f64 = joint.iter().sum();
        let mut fit = fit(model, AutoNormal::new(), &Data::new());
        assert_relative_eq!(fit.loss().unwrap(), -evidence.ln(), epsilon = 1e-12);

        let mut posterior = fit.posterior().with_draws(2000);
        let marginals = posterior.marginals(if first < 0.0 { "k.position" } else { "k" }).unwrap();
        let (unreached, reached) = marginals.split_at(first.max(0.0) as usize);
        assert!(unreached.iter().all(|&probability| probability == 0.0));
        assert_relative_eq!(reached, &joint.map(|own| own / evidence)[..], epsilon = 1e-12);
        // The standard errors are 0.022.
        let mean = first + (joint[1] + 2.0 * joint[2] + 3.0 * joint[3]) / evidence;
        assert_abs_diff_eq!(posterior.draws("k").unwrap().mean()[0], mean, epsilon = 0.09);
        let prior = posterior.prior_predictive("k").unwrap();
        assert_abs_diff_eq!(prior.mean()[0], first + 2.0, epsilon = 0.09);
    }
}

/// Unit normals about one shared standard normal.
struct Exchangeable(Dim);

impl Exchangeable {
    /// The count and the sum of the numbers of `x` that are `present`.
    fn totals(&self, x: Value, present: Value) -> [Value; 2] {
        let missing = (!present).broadcast(self.0).sum(self.0);
        [self.0.size() - missing, present.select(x, 0.0).sum(self.0)]
    }
}

impl Distribution for Exchangeable {
    fn support(&self) -> Constraint {
        Constraint::Real
    }

    fn event_dims(&self) -> Vec<Dim> {
        vec![self.0]
    }

    fn log_density(&self, x: Value) -> Value {
        self.log_marginal(x, true.into()).unwrap()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(noise.without(self.0).normal() + noise.normal())
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        let [count, sum] = self.totals(x, present);
        let alone = present.select(Normal::new(0.0, 1.0).log_density(x), 0.0).sum(self.0);
        Some(alone + 0.5 * (sum.square() / (count + 1.0) - count.ln_1p()))
    }

    fn draw_given(&self, x: Value, present: Value, _: Value, noise: &Noise) -> Value {
        let [count, sum] = self.totals(x, present);
        let shared = (sum + (count + 1.0).sqrt() * noise.without(self.0).normal()) / (count + 1.0);
        shared + noise.normal()
    }
}

#[test]
fn a_vector_has_marginals_and_fills_its_gaps() {
    let model = |m: &Trace| {
        let items = m.dim("items", 3);
        m.mask(m.present("y", items)).observe("y", Exchangeable(items), m.input("y", items));
    };
    let mut fit = fit(model, (), &Data::new().with("y", [3.0, f64::NAN, 0.0]));
    // The covariance of the two that are present is [[2, 1], [1, 2]].
    let expected = 3.0 + (std::f64::consts::TAU * 3f64.sqrt()).ln();
    assert_relative_eq!(fit.loss().unwrap(), expected, epsilon = 1e-12);
    let means = fit.posterior().with_draws(4000).imputed("y").unwrap().mean();
    assert_abs_diff_eq!(means[..], [3.0, 1.0, 0.0][..], epsilon = 0.08);
}

#[test]
fn a_vector_that_grows_draws_its_new_numbers_at_its_new_size() {
    let model = |m: &Trace| {
        let items = m.plate("items", ..);
        let x = m.sample("x", Exchangeable(items.dim()));
        items.observe("y", Normal::new(x, 1.0), m.input("y", items));
    };
    let mut fit = fit(model, AutoDelta::new().start_at("x", 4.0), &Data::new().with("y", [4; 3]));
    let mut ahead = fit.posterior().with_draws(4000).forecast("items", 2, &Data::new()).unwrap();
    assert_abs_diff_eq!(ahead.mean("x").unwrap()[..], [12.0 / 4.0; 2][..], epsilon = 0.08);
}
