//! Each sampler against its own density, which the oracle has checked, and the hard cases.

mod common;

use approx::{abs_diff_eq, assert_abs_diff_eq, assert_relative_eq};
use sumout::Expression;
use sumout::distributions::{Affine, Exp, Sigmoid};
use sumout::prelude::*;

const DRAWS: usize = 20_000;
/// Standard errors; among the thousand comparisons here, chance exceeds this once in 150 seeds.
const BOUND: f64 = 4.5;

/// A family, in terms of one parameter that is 1.
type Family = fn(&Trace, Value) -> Box<dyn Distribution>;

macro_rules! families {
    ($($make:expr),* $(,)?) => {
        [$({
            let family: Family = |m, t| Box::new(($make as fn(&Trace, Value) -> _)(m, t));
            (stringify!($make), family)
        }),*]
    };
}

fn three(m: &Trace, t: Value) -> (Value, Dim) {
    let kinds = m.dim("kinds", 3);
    (0.4 + t * kinds.positions(), kinds)
}

fn continuous() -> Vec<(&'static str, Family)> {
    families![
        |_, t| Normal::new(t, 2.0 * t),
        |_, t| LogNormal::new(t, 0.5 * t),
        |_, t| HalfNormal::new(t),
        |_, t| HalfCauchy::new(t),
        |_, t| Cauchy::new(t, t),
        |_, t| Laplace::new(t, t),
        |_, t| Logistic::new(t, t),
        |_, t| Gumbel::new(t, t),
        |_, t| StudentT::new(1.5 * t, 0.0, 1.0),
        |_, t| Exponential::new(t),
        |_, t| Weibull::new(t, 1.7 * t),
        |_, t| Pareto::new(2.0, 3.0 * t),
        |_, t| Gamma::new(0.7 * t, 2.0),
        |_, t| Gamma::new(40.0 * t, 30.0),
        |_, t| InverseGamma::new(3.0 * t, 2.0),
        |_, t| Chi2::new(3.0 * t),
        |_, t| Beta::new(2.0 * t, 0.9),
        |_, _| Uniform::new(-1.0, 3.0),
        |_, t| VonMises::new(0.0, 0.4 * t),
        |_, t| VonMises::new(0.2 * t, 9.0 * t),
        |_, t| TruncatedNormal::new(t, t, -0.5, 4.0),
        |_, t| TruncatedNormal::new(8.0 * t, 1.0, f64::NEG_INFINITY, 0.5),
        |_, t| TruncatedNormal::new(-t, t, 0.3, 0.9),
        |_, t| TruncatedNormal::new(-t, 1.0, 0.0, 0.004),
        |_, t| Logistic::new(0.0, t).transformed(Affine::new(1.0, -0.5)).transformed(Exp),
        |_, t| Normal::new(t, 1.0).transformed(Sigmoid),
        |m, t| Mixture::new(
            Categorical::new(three(m, t).0, three(m, t).1),
            Normal::new(3.0 * three(m, t).0, 1.0)
        ),
        |_, t| HalfStudentT::new(3.0 * t, t),
        |_, t| SkewNormal::new(t, 2.0, -3.0 * t),
        |_, t| RelaxedBernoulli::new(1.5 * t, 0.3 * t),
        |_, t| Gamma::new(2.5 * t, t).truncated(1.0, 4.0),
        |_, t| Normal::new(t, 1.0).truncated(7.0, f64::INFINITY),
        |_, t| Cauchy::new(t, 1.0).transformed(Affine::new(0.0, -1.0)).truncated(-3.0, 0.5),
        |m, t| Mixture::of(
            Categorical::new(three(m, t).0, three(m, t).1),
            (Normal::new(t, 1.0), Gamma::new(3.0, t), Laplace::new(-2.0, t))
        ),
    ]
    .to_vec()
}

fn discrete() -> Vec<(&'static str, Family)> {
    families![
        |_, t| Bernoulli::new(0.3 * t),
        |_, t| Bernoulli::logits(t),
        |m, t| Categorical::new(three(m, t).0, three(m, t).1),
        |_, t| Poisson::new(0.05 * t),
        |_, t| Poisson::new(t),
        // Either side of the mean at which the method changes.
        |_, t| Poisson::new(4.9 * t),
        |_, t| Poisson::new(5.1 * t),
        |_, t| Binomial::new(10.0, 0.5 * t),
        |_, t| Binomial::new(40.0, 0.9 * t),
        |_, t| Poisson::new(300.0 * t),
        |_, t| Geometric::new(0.2 * t),
        |_, t| Binomial::new(3.0, 0.9 * t),
        |_, t| Binomial::logits(500.0, t),
        |_, t| BetaBinomial::new(9.0, t, 2.0),
        |_, t| NegativeBinomial::new(4.0 * t, 1.5),
        |_, t| ZeroInflatedPoisson::new(3.0 * t, 0.3),
        |m, t| OrderedLogistic::new(t, three(m, 1.0.into()).0, three(m, t).1, m.dim("grades", 4)),
        |m, t| OrderedProbit::new(t, three(m, 1.0.into()).0, three(m, t).1, m.dim("grades", 4)),
        |_, _| DiscreteUniform::new(3.0, 9.0),
        |_, t| NegativeBinomial::new(4.0 * t, 1.5).zero_inflated(0.3),
        |_, t| Poisson::new(0.01 * t).hurdle(0.3),
        |_, t| Geometric::new(0.2 * t).truncated(2.0, 9.0),
        |_, t| BetaBinomial::new(9.0, t, 2.0).truncated(2.5, 7.0),
        |_, t| Poisson::new(4.0 * t).clamped(2.0, 6.0),
    ]
    .to_vec()
}

fn vectors() -> Vec<(&'static str, Family)> {
    families![
        |m, t| Dirichlet::new(three(m, t).0 * t + 1.0, three(m, t).1),
        |m, t| Multinomial::new(7.0, three(m, t).0, three(m, t).1),
        |m, t| DirichletMultinomial::new(7.0, three(m, t).0, three(m, t).1),
        |m, t| LkjCholesky::new(2.0 * t, three(m, t).1, three(m, t).1.alias("columns")),
        |m, t| {
            let (weights, rows) = three(m, t);
            let columns = three(m, t).1.alias("columns");
            MultivariateNormal::new(t, weights + 0.3 * columns.positions(), rows, columns)
        },
        |m, t| {
            let (weights, rows) = three(m, t);
            let rank = m.dim("rank", 2);
            LowRankMultivariateNormal::new(t, weights - rank.positions(), weights, rows, rank)
        },
        |m, t| {
            let (weights, rows) = three(m, t);
            let columns = rows.alias("columns");
            MultivariateStudentT::new(
                3.0 * t,
                t,
                weights + 0.3 * columns.positions(),
                rows,
                columns,
            )
        },
        |m, t| {
            let (weights, rows) = three(m, t);
            let columns = rows.alias("columns");
            Wishart::new(4.0 * t, 0.2 * weights + 0.1 * columns.positions(), rows, columns)
        },
        |m, t| GaussianRandomWalk::new(three(m, t).0, three(m, t).1),
        |m, t| ZeroSumNormal::new(t, three(m, t).1),
        |m, t| RelaxedCategorical::new(0.8 * t, three(m, t).0, three(m, t).1),
        |m, t| {
            let edges = m.dim("edges", 2);
            let ends = [edges.positions(), edges.positions() + 1.0];
            ConditionalAutoregressive::new(t, t, 0.7 * t, ends, edges, three(m, t).1)
        },
    ]
    .to_vec()
}

fn draws(family: Family) -> Vec<f64> {
    let draw =
        Expression::new(|m| family(m, 1.0.into()).draw(&m.noise(m.dim("draws", DRAWS))).unwrap());
    draw.device(common::device()).evaluate(&Data::new()).unwrap().value().to_vec()
}

fn densities(family: Family, points: Vec<f64>) -> Vec<f64> {
    let density = Expression::new(|m| {
        family(m, 1.0.into()).log_prob(m.input("x", m.dim("points", ..))).exp()
    });
    density
        .precision(Precision::F64)
        .evaluate(&Data::new().with("x", points))
        .unwrap()
        .value()
        .to_vec()
}

#[track_caller]
fn assert_count(name: &str, count: usize, trials: usize, probability: f64) {
    let expected = trials as f64 * probability;
    let variance = trials as f64 * probability * (1.0 - probability);
    assert!(
        abs_diff_eq!(count as f64, expected, epsilon = BOUND * variance.sqrt() + 2.0),
        "{name}: {count} draws where {expected} are expected"
    );
}

#[test]
fn continuous_draws_fall_into_bins_as_the_density_says() {
    for (name, family) in continuous() {
        let mut draws = draws(family);
        let (pilot, others) = draws.split_at_mut(DRAWS / 10);
        pilot.sort_by(f64::total_cmp);
        let edges: Vec<f64> = [5, 40]
            .into_iter()
            .chain((1..10).map(|tenth| 200 * tenth))
            .chain([1960, 1995])
            .map(|rank| pilot[rank])
            .collect();
        let grid = edges.windows(2).flat_map(|bin| {
            (0..400).map(|at| bin[0] + (bin[1] - bin[0]) * (f64::from(at) + 0.5) / 400.0)
        });
        for (bin, densities) in edges.windows(2).zip(densities(family, grid.collect()).chunks(400))
        {
            let count = others.iter().filter(|x| (bin[0]..bin[1]).contains(x)).count();
            assert_count(
                name,
                count,
                others.len(),
                densities.iter().sum::<f64>() * (bin[1] - bin[0]) / 400.0,
            );
        }
    }
}

#[test]
fn discrete_draws_take_each_value_as_often_as_its_probability_says() {
    for (name, family) in discrete() {
        let draws = draws(family);
        assert!(draws.iter().all(|x| (0.0..500.0).contains(x) && x.fract() == 0.0));
        for (value, probability) in
            densities(family, (0..500).map(f64::from).collect()).into_iter().enumerate()
        {
            assert_count(
                name,
                draws.iter().filter(|&&x| x == value as f64).count(),
                DRAWS,
                probability,
            );
        }
    }
}

/// The slope of a mean in the parameter is both the mean slope of the draws and their covariance
/// with the score. Where draws have no slope, the score itself still has mean 0.
#[test]
fn draws_agree_with_the_score_and_their_gradients_are_unbiased() {
    for (name, family) in [continuous(), vectors()].concat() {
        let difference = Expression::new(|m| {
            let draws = m.dim("draws", ..);
            let distribution = family(m, m.input("t", draws));
            let event = family(m, 1.0.into()).event_dims();
            let x = distribution.draw(&m.noise((draws, &event[..]))).unwrap();
            let feature = event
                .iter()
                .fold(x.tanh(), |feature, &dim| (feature * (dim.positions() + 1.0)).sum(dim))
                .sin();
            let log_prob = distribution.log_prob(x.detach());
            if distribution.is_reparameterized() {
                feature - (feature.detach() + 1.0) * log_prob
            } else {
                log_prob
            }
        });
        let evaluation = difference
            .precision(Precision::F64)
            .evaluate(&Data::new().with("t", vec![1.0; DRAWS]))
            .unwrap();
        let slopes = evaluation.gradient("t").unwrap();
        let total = slopes.iter().sum::<f64>();
        let squares = slopes.iter().map(|x| x * x).sum::<f64>();
        assert!(
            abs_diff_eq!(total, 0.0, epsilon = BOUND * squares.sqrt()),
            "{name}: {total} against a standard error of {}",
            squares.sqrt()
        );
    }
}

fn value(function: impl Fn(&Trace) -> Value) -> f64 {
    Expression::new(function).evaluate(&Data::new()).unwrap().value()[0]
}

#[test]
fn t5_a_truncated_normal_has_a_density_far_in_its_tail() {
    let far = value(|_| TruncatedNormal::new(1.35, 0.01, -20.0, -1.0).log_prob((-15.0).into()));
    assert_relative_eq!(far, -1.30899e6, max_relative = 9e-6);
}

#[test]
fn t6_draws_from_a_truncated_tail_stay_inside() {
    let draws = draws(|_, _| Box::new(TruncatedNormal::new(1.1, 0.005, -1.0, 1.0)));
    assert!(draws.iter().all(|x| (-1.0..=1.0).contains(x)));
    let mean = draws.iter().sum::<f64>() / DRAWS as f64;
    assert_abs_diff_eq!(mean, 0.999_751_23, epsilon = BOUND * 2.5e-4 / (DRAWS as f64).sqrt());
}

#[test]
fn t7_a_beta_with_tiny_concentrations_sits_at_the_ends() {
    let draws = draws(|_, _| Box::new(Beta::new(0.001, 0.001)));
    assert_count(
        "middle",
        draws.iter().filter(|x| (0.01..0.99).contains(*x)).count(),
        DRAWS,
        0.004_583,
    );
    assert_count("top", draws.iter().filter(|&&x| x > 0.5).count(), DRAWS, 0.5);
}

#[test]
fn t8_densities_at_the_boundary_are_limits() {
    let at = [
        value(|_| Binomial::new(1.0, 1.0).log_prob(1.0.into())),
        value(|_| Binomial::new(9.0, 0.0).log_prob(0.0.into())),
        value(|_| Beta::new(1.0, 8.0).log_prob(0.0.into())),
    ];
    assert_relative_eq!(at[..], [0.0, 0.0, 8f64.ln()][..], epsilon = 2e-6, max_relative = 1.8e-6);
}
