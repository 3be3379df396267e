//! `distributions.json`: log densities with their gradients, and the moments of the samplers.

use approx::abs_diff_eq;
use serde_json::Value as Json;
use sumout::Expression;
use sumout::prelude::*;

use crate::{Findings, common, list, load, number, numbers, text};

/// A family whose parameters are the inputs of their names. Single numbers lie along `points`.
pub fn family(m: &Trace, name: &str, points: &[Dim]) -> Box<dyn Distribution> {
    let event = || m.dim("event", ..);
    let columns = || event().alias("columns");
    let scalar = |name: &str| m.input(name, points);
    let vector = |name: &str| m.input(name, event());
    macro_rules! scalars {
        ($make:expr, $($parameter:literal),*) => { Box::new($make($(scalar($parameter)),*)) };
    }
    match name {
        "Normal" => scalars!(Normal::new, "loc", "scale"),
        "Cauchy" => scalars!(Cauchy::new, "loc", "scale"),
        "Laplace" => scalars!(Laplace::new, "loc", "scale"),
        "Logistic" => scalars!(Logistic::new, "loc", "scale"),
        "Gumbel" => scalars!(Gumbel::new, "loc", "scale"),
        "StudentT" => scalars!(StudentT::new, "df", "loc", "scale"),
        "VonMises" => scalars!(VonMises::new, "loc", "concentration"),
        "HalfNormal" => scalars!(HalfNormal::new, "scale"),
        "HalfCauchy" => scalars!(HalfCauchy::new, "scale"),
        "Exponential" => scalars!(Exponential::new, "rate"),
        "LogNormal" => scalars!(LogNormal::new, "loc", "scale"),
        "Gamma" => scalars!(Gamma::new, "concentration", "rate"),
        "InverseGamma" => scalars!(InverseGamma::new, "concentration", "rate"),
        "Chi2" => scalars!(Chi2::new, "df"),
        "Weibull" => scalars!(Weibull::new, "scale", "concentration"),
        "Pareto" => scalars!(Pareto::new, "scale", "alpha"),
        "Beta" => scalars!(Beta::new, "concentration1", "concentration0"),
        "Uniform" => scalars!(Uniform::new, "low", "high"),
        "TruncatedNormal.two_sided" | "TruncatedNormal.one_sided" => {
            scalars!(TruncatedNormal::new, "loc", "scale", "low", "high")
        }
        "Bernoulli.probs" => scalars!(Bernoulli::new, "probs"),
        "Bernoulli.logits" => scalars!(Bernoulli::logits, "logits"),
        "Binomial.probs" => scalars!(Binomial::new, "total_count", "probs"),
        "Binomial.logits" => scalars!(Binomial::logits, "total_count", "logits"),
        "BetaBinomial" => {
            scalars!(BetaBinomial::new, "total_count", "concentration1", "concentration0")
        }
        "Poisson" => scalars!(Poisson::new, "rate"),
        "Geometric" => scalars!(Geometric::new, "probs"),
        "NegativeBinomial" => scalars!(NegativeBinomial::new, "mean", "concentration"),
        "ZeroInflatedPoisson" => scalars!(ZeroInflatedPoisson::new, "rate", "gate"),
        "Dirichlet" => Box::new(Dirichlet::new(vector("concentration"), event())),
        "Categorical.probs" => Box::new(Categorical::new(vector("probs"), event())),
        "Categorical.logits" => Box::new(Categorical::logits(vector("logits"), event())),
        "Multinomial" => {
            Box::new(Multinomial::new(scalar("total_count"), vector("probs"), event()))
        }
        "DirichletMultinomial" => Box::new(DirichletMultinomial::new(
            scalar("total_count"),
            vector("concentration"),
            event(),
        )),
        "OrderedLogistic" => Box::new(OrderedLogistic::new(
            scalar("predictor"),
            vector("cutpoints"),
            event(),
            m.dim("categories", ..),
        )),
        "MultivariateNormal" => Box::new(MultivariateNormal::new(
            vector("loc"),
            m.input("scale_tril", (event(), columns())),
            event(),
            columns(),
        )),
        "LowRankMultivariateNormal" => {
            let loc = vector("loc");
            let rank = m.dim("rank", ..);
            Box::new(LowRankMultivariateNormal::new(
                loc,
                m.input("cov_factor", (event(), rank)),
                vector("cov_diag"),
                event(),
                rank,
            ))
        }
        "LKJCholesky" => Box::new(LkjCholesky::new(scalar("concentration"), event(), columns())),
        "HalfStudentT" => scalars!(HalfStudentT::new, "df", "scale"),
        "SkewNormal" => scalars!(SkewNormal::new, "loc", "scale", "shape"),
        "DiscreteUniform" => scalars!(DiscreteUniform::new, "low", "high"),
        "RelaxedBernoulli" => scalars!(RelaxedBernoulli::logits, "temperature", "logits"),
        "RelaxedCategorical" => {
            Box::new(RelaxedCategorical::logits(scalar("temperature"), vector("logits"), event()))
        }
        "GaussianRandomWalk" => Box::new(GaussianRandomWalk::new(scalar("scale"), event())),
        "ZeroSumNormal" => Box::new(ZeroSumNormal::new(scalar("scale"), event())),
        "OrderedProbit" => Box::new(OrderedProbit::new(
            scalar("predictor"),
            vector("cutpoints"),
            event(),
            m.dim("categories", ..),
        )),
        "MultivariateStudentT" => Box::new(MultivariateStudentT::new(
            scalar("df"),
            vector("loc"),
            m.input("scale_tril", (event(), columns())),
            event(),
            columns(),
        )),
        "Wishart" => {
            let scale_tril = m.input("scale_tril", (event(), columns()));
            Box::new(Wishart::new(scalar("df"), scale_tril, event(), columns()))
        }
        "ConditionalAutoregressive" => {
            let edges = m.dim("edges", 4);
            let ends = [[0, 2, 2, 2], [1, 1, 0, 3]].map(|end| m.constant(edges, end));
            let [scale, correlation] = ["scale", "correlation"].map(scalar);
            let loc = vector("loc");
            Box::new(ConditionalAutoregressive::new(loc, scale, correlation, ends, edges, event()))
        }
        "Mixture.unlike" => Box::new(Mixture::of(
            Categorical::new(vector("probs"), event()),
            (Normal::new(scalar("loc"), scalar("scale")), Exponential::new(scalar("rate"))),
        )),
        _ => wrapped_family(m, name),
    }
}

/// The same for a family that is made from another.
fn wrapped_family(m: &Trace, name: &str) -> Box<dyn Distribution> {
    let input = |name: &str| m.input(name, ());
    let count = || NegativeBinomial::new(input("mean"), input("concentration"));
    let gamma = || Gamma::new(input("concentration"), input("rate"));
    let poisson = || Poisson::new(input("rate"));
    match name {
        "NegativeBinomial.zero_inflated" => Box::new(count().zero_inflated(input("gate"))),
        "NegativeBinomial.hurdle" => Box::new(count().hurdle(input("gate"))),
        "NegativeBinomial.left_censored" => Box::new(count().left_censored(m.flags("flag", ()))),
        "Binomial.hurdle" => {
            Box::new(Binomial::new(input("total_count"), input("probs")).hurdle(input("gate")))
        }
        "Gamma.truncated" => Box::new(gamma().truncated(input("low"), input("high"))),
        "Gamma.right_censored" => Box::new(gamma().right_censored(m.flags("flag", ()))),
        "Gamma.interval_censored" => Box::new(gamma().interval_censored(input("upper"))),
        "Poisson.truncated" => Box::new(poisson().truncated(input("low"), input("high"))),
        "Poisson.clamped" => Box::new(poisson().clamped(input("low"), input("high"))),
        other => panic!("unknown distribution {other}"),
    }
}

fn data(point: &Json) -> Data<'static> {
    let parameters = point["params"].as_object().unwrap();
    let mut data = Data::new().with("value", numbers(&point["value"]));
    for (name, value) in parameters {
        data = data.with(name, numbers(value));
    }
    match (parameters.get("cutpoints"), parameters.get("dim")) {
        (Some(cutpoints), _) => data.size("categories", list(cutpoints).len() + 1),
        (_, Some(size)) => data.size("event", number(size) as usize),
        _ => data,
    }
}

fn for_each_point(mut check: impl FnMut(&str, &Json, &str, &mut Findings)) {
    let oracle = load("distributions.json");
    let mut findings = Findings::default();
    for (name, points) in oracle["distributions"].as_object().unwrap() {
        for point in list(points) {
            check(
                name,
                point,
                &format!("{name} {} at {} ({})", point["params"], point["value"], point["note"]),
                &mut findings,
            );
        }
    }
    findings.finish();
}

fn check_densities(precision: Precision) {
    for_each_point(|name, point, what, findings| {
        let log_prob = Expression::new(|m| {
            let distribution = family(m, name, &[]);
            distribution.log_prob(m.input("value", distribution.event_dims()))
        });
        let evaluation = log_prob
            .device(common::device_for(precision))
            .precision(precision)
            .evaluate(&data(point))
            .unwrap();
        let (for_density, for_gradient) = match (text(&point["tag"]), precision) {
            ("ordinary", Precision::F64) => (1e-11, 1e-9),
            ("ordinary", _) => (2e-5, 1e-4),
            (_, Precision::F64) => (1e-8, 1e-6),
            _ => (1e-3, 1e-3),
        };
        findings.compare(what, evaluation.value(), &numbers(&point["log_prob"]), for_density);
        for (name, expected) in point["grad"].as_object().into_iter().flatten() {
            findings.compare(
                &format!("{what}, gradient in {name}"),
                evaluation.gradient(name).unwrap(),
                &numbers(expected),
                for_gradient,
            );
        }
    });
}

#[test]
fn in_f64() {
    check_densities(Precision::F64);
}

#[test]
fn in_f32() {
    check_densities(Precision::F32);
}

#[test]
fn draws_have_the_right_means() {
    const DRAWS: usize = 2000;
    for_each_point(|name, point, what, findings| {
        // The von Mises moments are circular.
        if text(&point["tag"]) != "ordinary" || point["variance"].is_null() || name == "VonMises" {
            return;
        }
        let mean = Expression::new(|m| {
            let distribution = family(m, name, &[]);
            let draws = m.dim("draws", DRAWS);
            distribution.draw(&m.noise((draws, distribution.event_dims()))).unwrap().mean(draws)
        });
        let means = mean.device(common::device()).evaluate(&data(point)).unwrap();
        let variances = numbers(&point["variance"]);
        for ((actual, expected), variance) in
            means.value().iter().zip(numbers(&point["mean"])).zip(variances)
        {
            let bound = 4.5 * (variance / DRAWS as f64).sqrt() + 1e-6;
            findings.expect(abs_diff_eq!(*actual, expected, epsilon = bound), || {
                format!("{what}: {actual}, not {expected}")
            });
        }
    });
}

#[test]
fn gamma_draws_have_the_implicit_gradient() {
    let oracle = load("distributions.json");
    let mut findings = Findings::default();
    for (precision, tolerance) in [(Precision::F64, 1e-6), (Precision::F32, 1e-3)] {
        for point in list(&oracle["gamma_reparameterisation"]) {
            let data = Data::new()
                .with("concentration", number(&point["concentration"]))
                .with("value", number(&point["value"]));
            let draw = Expression::new(|m| {
                Gamma::new(m.input("concentration", ()), 1.0).as_draw(m.input("value", ()))
            });
            let evaluation = draw
                .device(common::device_for(precision))
                .precision(precision)
                .evaluate(&data)
                .unwrap();
            findings.compare(
                &format!("{precision:?} {point}"),
                evaluation.gradient("concentration").unwrap(),
                &numbers(&point["grad"]),
                tolerance,
            );
        }
    }
    findings.finish();
}
