//! Constraints of a user's, as supports under each kind of inference, and for parameters.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout::distributions::{Bijector, LogTails};
use sumout::prelude::*;
use sumout::{Density, ErrorKind, Guide};

/// Probabilities as the softmax of 0 and then the free numbers: one more number than is free.
#[derive(Clone, Copy)]
struct Shares {
    kinds: Dim,
    others: Dim,
}

impl Shares {
    fn new(m: &Trace) -> Self {
        Self { kinds: m.dim("kinds", 3), others: m.dim("others", 2) }
    }
}

impl Bijector for Shares {
    fn forward(&self, free: Value) -> Value {
        free.slice(self.others, -1.0, self.kinds).softmax(self.kinds)
    }

    fn inverse(&self, x: Value) -> Value {
        (x / x.at(self.kinds.index(0))).ln().slice(self.kinds, 1.0, self.others)
    }

    fn log_jacobian(&self, free: Value) -> Value {
        self.forward(free).ln().sum(self.kinds)
    }

    fn contains(&self, x: Value) -> Value {
        x.gt(0.0) & (x.sum(self.kinds) - 1.0).abs().lt(1e-4)
    }

    fn describe(&self) -> String {
        "shares of a whole".into()
    }

    fn dims(&self) -> Vec<Dim> {
        vec![self.kinds]
    }

    fn free_dims(&self) -> Vec<Dim> {
        vec![self.others]
    }
}

const COUNTS: [[f64; 3]; 2] = [[9.0, 19.0, 29.0], [39.0, 9.0, 9.0]];

/// Under a flat prior, the posterior of each row is Dirichlet with its counts plus 1.
fn tallies(m: &Trace) {
    let rows = m.plate("rows", 2);
    let shares = Shares::new(m);
    let p = rows.sample("p", Flat::new(Constraint::custom(shares)));
    let counts = m.constant((rows, shares.kinds), COUNTS);
    rows.observe("counts", Multinomial::new(57.0, p, shares.kinds), counts);
}

fn means() -> Vec<f64> {
    COUNTS.as_flattened().iter().map(|count| (count + 1.0) / 60.0).collect()
}

fn fitted(guide: impl Guide) -> Fit {
    let adam = Adam::new(0.05).decay_to(0.001, 1500);
    let mut fit =
        Svi::new(tallies, guide).optimizer(adam).particles(4).build(&Data::new()).unwrap();
    fit.run(1500).unwrap();
    fit
}

#[test]
fn it_is_a_support_under_each_automatic_guide() {
    let normals = [
        fitted(AutoNormal::new()),
        fitted(AutoMultivariateNormal::new()),
        fitted(AutoLowRank::new(2)),
        fitted(AutoFlow::new()),
    ];
    // Each row's counts are uniform over 58 × 59 / 2 ways, and the prior has the mass 1 / 2.
    let evidence = -2.0 * f64::ln(58.0 * 59.0);
    for (mut fit, slack) in normals.into_iter().zip([0.5, 0.1, 0.1, 0.1]) {
        let mut posterior = fit.posterior().with_draws(4000);
        assert_abs_diff_eq!(posterior.mean("p").unwrap()[..], means()[..], epsilon = 0.006);
        assert_abs_diff_eq!(posterior.elbo().unwrap(), evidence, epsilon = slack);
    }
    let modes: Vec<f64> = COUNTS.as_flattened().iter().map(|count| count / 57.0).collect();
    assert_abs_diff_eq!(
        fitted(AutoDelta::new()).value("p").unwrap()[..],
        modes[..],
        epsilon = 1e-4
    );

    let mut laplace = Svi::new(tallies, AutoLaplace::new()).fit(&Data::new()).unwrap();
    let found = laplace.posterior().with_draws(4000).mean("p").unwrap();
    assert_abs_diff_eq!(found[..], means()[..], epsilon = 0.01);
}

#[test]
fn a_joint_draw_takes_only_its_free_numbers() {
    let mut fit = fitted(|g: &Trace| {
        let all = g.dim("all", 4);
        let scale = g.param_in("scale", all, 0.1, Constraint::Positive);
        g.sample_jointly(["p"], Normal::new(g.param("loc", all, 0.0), scale).over(all));
    });
    let found = fit.posterior().with_draws(4000).mean("p").unwrap();
    assert_abs_diff_eq!(found[..], means()[..], epsilon = 0.006);
}

#[test]
fn a_sampler_sees_the_free_numbers_and_the_jacobian() {
    let mut density = Density::new(tallies).build(&Data::new()).unwrap();
    assert_eq!(density.dimension(), 4);
    let mut position = [0.0; 4];
    density.place(&mut position, "p", means()).unwrap();
    assert_relative_eq!(position[..], [2.0, 3.0, 0.25, 0.25].map(f64::ln)[..], epsilon = 1e-12);
    // With the Jacobian, the mode of the free numbers is at the mean.
    let mut gradient = [1.0; 4];
    density.evaluate(&position, &mut gradient).unwrap();
    assert_abs_diff_eq!(gradient[..], [0.0; 4][..], epsilon = 1e-10);
}

#[cfg(feature = "nuts")]
#[test]
fn it_is_a_support_under_nuts() {
    let draws = Nuts::new(tallies).run(&Data::new()).unwrap();
    assert_abs_diff_eq!(draws.mean("p").unwrap()[..], means()[..], epsilon = 0.005);
}

/// A matrix that is minus its transpose, from the one number above its diagonal.
struct Turn([Dim; 2]);

impl Bijector for Turn {
    fn forward(&self, free: Value) -> Value {
        free * (self.0[1].positions() - self.0[0].positions())
    }

    fn inverse(&self, x: Value) -> Value {
        x.at_dim(self.0[0], 0.0).at_dim(self.0[1], 1.0)
    }

    fn log_jacobian(&self, _: Value) -> Value {
        0.0.into()
    }

    fn contains(&self, x: Value) -> Value {
        x.eq(self.forward(self.inverse(x)))
    }

    fn describe(&self) -> String {
        "antisymmetric".into()
    }

    fn dims(&self) -> Vec<Dim> {
        self.0.to_vec()
    }

    fn free_dims(&self) -> Vec<Dim> {
        Vec::new()
    }
}

#[test]
fn it_holds_a_parameter() {
    let model = |m: &Trace| {
        let sides = [m.dim("rows", 2), m.dim("columns", 2)];
        let turn = m.param_in("turn", sides, 0.0, Constraint::custom(Turn(sides)));
        m.observe("y", Normal::new(turn, 1.0).over(sides), m.constant(sides, [[1, 5], [-1, 7]]));
    };
    let mut fit = Svi::new(model, ()).optimizer(Sgd::new(0.2)).build(&Data::new()).unwrap();
    fit.run(100).unwrap();
    assert_abs_diff_eq!(fit.value("turn").unwrap()[..], [0.0, 3.0, -3.0, 0.0][..], epsilon = 1e-5);
    fit.set("turn", [0.0, -2.0, 2.0, 0.0]).unwrap();
    assert_eq!(fit.value("turn").unwrap()[2], 2.0);
    let error = fit.set("turn", [0.0, 2.0, 2.0, 0.0]).unwrap_err();
    assert!(error.to_string().contains("antisymmetric"), "{error}");
}

/// The numbers above a bound. If it `forgets`, it claims a dimension but never sums over it.
struct Above {
    bound: Value,
    forgets: Option<Dim>,
}

impl Bijector for Above {
    fn forward(&self, free: Value) -> Value {
        self.bound + free.exp()
    }

    fn inverse(&self, x: Value) -> Value {
        (x - self.bound).ln()
    }

    fn log_jacobian(&self, free: Value) -> Value {
        free
    }

    fn contains(&self, x: Value) -> Value {
        x.gt(self.bound)
    }

    fn describe(&self) -> String {
        "above its bound".into()
    }

    fn dims(&self) -> Vec<Dim> {
        self.forgets.into_iter().collect()
    }
}

#[test]
fn it_may_depend_on_a_latent_and_on_a_minibatch() {
    fn losses(guide: impl Guide + Clone) {
        let [own, built_in] = [true, false].map(|is_own| {
            let model = |m: &Trace| {
                let rows = m.plate("rows", 4);
                let batch = rows.subsample("batch", 2);
                let least = m.constant(rows, [1.0, 2.0, 3.0, 4.0]).at(batch);
                let bound = m.sample("shift", Normal::new(0.0, 1.0)) + least;
                let support = match is_own {
                    true => Constraint::custom(Above { bound, forgets: None }),
                    false => Constraint::interval(bound, f64::INFINITY),
                };
                batch.observe("y", Normal::new(batch.sample("x", Flat::new(support)), 1.0), 3.0);
            };
            let svi = Svi::new(model, guide.clone()).precision(Precision::F64);
            let mut fit = svi.build(&Data::new()).unwrap();
            fit.run(20).unwrap();
            fit.loss().unwrap()
        });
        assert_relative_eq!(own, built_in, max_relative = 1e-10);
    }
    losses(AutoNormal::new());
    losses(AutoDelta::new());
}

#[test]
fn a_jacobian_that_is_not_summed_is_refused() {
    let model = |m: &Trace| {
        let above = Above { bound: 0.0.into(), forgets: Some(m.dim("items", 3)) };
        m.sample("x", Flat::new(Constraint::custom(above)));
    };
    let error = Svi::new(model, AutoNormal::new()).build(&Data::new()).unwrap_err();
    assert_eq!((error.kind(), error.site()), (ErrorKind::DimensionMismatch, Some("x")));
    assert!(error.to_string().contains("`log_jacobian`"), "{error}");
}

/// A standard exponential, moved to start at 2.
struct Late;

impl Distribution for Late {
    fn support(&self) -> Constraint {
        Constraint::custom(Above { bound: 2.0.into(), forgets: None })
    }

    fn log_density(&self, x: Value) -> Value {
        2.0 - x
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(LogTails::from_above(2.0 - x))
    }
}

#[test]
fn a_cdf_is_only_asked_within_it() {
    let model = |m: &Trace| _ = m.observe("y", Late.truncated(0.0, f64::INFINITY), 3.0);
    assert_eq!(Svi::new(model, ()).build(&Data::new()).unwrap().loss().unwrap(), 1.0);
}
