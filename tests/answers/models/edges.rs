//! Families at the edges of their parameters.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout::Expression;
use sumout::prelude::*;

use super::{fit, ln_normal};

const INF: f64 = f64::INFINITY;

/// With its parameter at `edge`, a family has these probabilities or densities at 0, 1 and 2, and
/// neither its draws nor the gradient of a finite log density are NaN.
#[track_caller]
fn assert_edge<D: Distribution>(family: fn(&Trace, Value) -> D, edge: f64, expected: [f64; 3]) {
    let data = Data::new().with("edge", edge).with("x", [0, 1, 2]);
    let evaluate = |function: &dyn Fn(&Trace, D) -> Value| {
        let expression = Expression::new(|m| function(m, family(m, m.input("edge", ()))));
        expression.device(crate::common::device()).evaluate(&data).unwrap()
    };
    let densities = evaluate(&|m, own| own.log_prob(m.input("x", m.dim("points", 3))).exp());
    assert_abs_diff_eq!(densities.value()[..], expected[..], epsilon = 2e-5);
    assert!(!densities.gradient("edge").unwrap()[0].is_nan());
    let draws = evaluate(&|m, own| {
        own.draw(&m.noise((m.dim("draws", 20), own.event_dims()))).unwrap().detach()
    });
    assert!(!draws.value().iter().any(|draw| draw.is_nan()));
}

const AT_0: [f64; 3] = [1.0, 0.0, 0.0];
const AT_1: [f64; 3] = [0.0, 1.0, 0.0];
const AT_2: [f64; 3] = [0.0, 0.0, 1.0];

#[test]
fn m8_a_negative_binomial_with_mean_zero_is_zero() {
    let log_prob = Expression::new(|m| {
        NegativeBinomial::new(m.input("mean", ()), 2.0).log_prob(m.input("x", ()))
    });
    let at = |x: f64| log_prob.evaluate(&Data::new().with("mean", 0.0).with("x", x)).unwrap();
    assert_abs_diff_eq!(at(0.0).value()[0], 0.0, epsilon = 1e-6);
    assert_abs_diff_eq!(at(0.0).gradient("mean").unwrap()[0], -1.0, epsilon = 1e-6);
    assert_eq!(at(1.0).value()[0], -INF);
}

#[test]
fn m8_a_summed_out_switch_may_turn_a_negative_binomial_off() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let is_on = rows.sample("is on", Bernoulli::new(0.5));
        let mean = is_on * m.param("mean", (), 1.0);
        rows.observe("y", NegativeBinomial::new(mean, 1.0), rows.positions());
    };
    // When on, it is geometric: ½ at 0 and ¼ at 1.
    let loss = fit(model, (), &Data::new()).unwrap().step().unwrap();
    assert_relative_eq!(loss, -f64::ln(0.75 * 0.125), max_relative = 1e-10);
}

#[test]
fn m8_counts_at_their_edges() {
    let poisson = [1.0, 1.0, 0.5].map(|share| share * f64::exp(-1.0));
    assert_edge(|_, mean| NegativeBinomial::new(mean, 1000.0), 1e-37, AT_0);
    assert_edge(|_, shape| NegativeBinomial::new(1.0, shape), 1e13, poisson);
    assert_edge(|_, shape| NegativeBinomial::new(1.0, shape), INF, poisson);
    assert_edge(|_, rate| Poisson::new(rate), 0.0, AT_0);
    assert_edge(|_, rate| Poisson::new(2.0 * rate), 0.0, AT_0);
    assert_edge(|_, probs| Binomial::new(0.0, 0.5 * probs), 1.0, AT_0);
    assert_edge(|_, rate| ZeroInflatedPoisson::new(rate, 0.0), 0.0, AT_0);
    assert_edge(|_, gate| ZeroInflatedPoisson::new(1.0, gate), 1.0, AT_0);
    assert_edge(|_, gate| ZeroInflatedPoisson::new(1.0, gate), 0.0, poisson);
    assert_edge(|_, probs| Geometric::new(probs), 1.0, AT_0);
    assert_edge(|_, probs| Binomial::new(2.0, probs), 0.0, AT_0);
    assert_edge(|_, probs| Binomial::new(2.0, probs), 1.0, AT_2);
    assert_edge(|_, probs| Binomial::new(0.0, probs), 0.5, AT_0);
    assert_edge(|_, logits| Binomial::logits(2.0, logits), INF, AT_2);
    assert_edge(|_, alpha| BetaBinomial::new(0.0, alpha, 1.0), 1.0, AT_0);
    assert_edge(|m, probs| Multinomial::new(0.0, probs, m.dim("kinds", 2)), 1.0, AT_0);
    assert_edge(|m, shape| DirichletMultinomial::new(0.0, shape, m.dim("kinds", 2)), 1.0, AT_0);
}

#[test]
fn m8_other_families_at_their_edges() {
    let normal = [0.0, 1.0, 2.0].map(|x| ln_normal(x, 0.0, 1.0).exp());
    assert_edge(|_, df| StudentT::new(df, 0.0, 1.0), INF, normal);
    assert_edge(|_, far| TruncatedNormal::new(0.0, 1.0, -far, far), INF, normal);
    assert_edge(|_, shape| VonMises::new(0.0, shape), 0.0, [1.0 / std::f64::consts::TAU; 3]);
    assert_edge(|_, loc| Gumbel::new(loc, 1.0), INF, [0.0; 3]);
    assert_edge(|_, probs| Bernoulli::new(probs), 1.0, AT_1);
    assert_edge(|_, logits| Bernoulli::logits(logits), -INF, AT_0);
    let grade = |m: &Trace, predictor: Value| {
        let cuts = m.dim("cuts", 2);
        OrderedLogistic::new(predictor, m.constant(cuts, [0.0, 1.0]), cuts, m.dim("grades", 3))
    };
    assert_edge(grade, -INF, AT_0);
    assert_edge(grade, INF, AT_2);
}

/// The gradient in the first of three raw weights on normals at 0, 1 and 2, at x = 0.3.
fn slope_in_first_weight(first: f64, log_prob: fn(Value, Normal, Dim) -> Value) -> f64 {
    let expression = Expression::new(|m| {
        let kinds = m.dim("kinds", 3);
        log_prob(m.input("weights", kinds), Normal::new(kinds.positions(), 1.0), kinds)
    });
    let found = expression.evaluate(&Data::new().with("weights", [first, 0.5, 0.5])).unwrap();
    found.gradient("weights").unwrap()[0]
}

#[test]
fn m10_a_tiny_weight_or_a_plain_sum_has_the_slope_that_a_weight_of_zero_lacks() {
    let mixture = |weights: Value, components: Normal, kinds: Dim| {
        Mixture::new(Categorical::new(weights, kinds), components).log_prob(0.3.into())
    };
    assert_abs_diff_eq!(slope_in_first_weight(1e-20, mixture), 0.877_357, epsilon = 1e-4);
    let plain_sum = |weights: Value, components: Normal, kinds: Dim| {
        (weights.dot(components.log_prob(0.3.into()).exp(), kinds) / weights.sum(kinds)).ln()
    };
    assert_abs_diff_eq!(slope_in_first_weight(0.0, plain_sum), 0.877_357, epsilon = 1e-5);
}

#[test]
fn m10_a_summed_out_coin_has_its_slope_at_a_tiny_chance() {
    let model = |m: &Trace| {
        let z = m.sample("z", Bernoulli::new(m.param("chance", (), 1e-20)));
        m.observe("y", Normal::new(z, 1.0), 0.3);
    };
    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    // The loss is -ln((1 - c) p(y | 0) + c p(y | 1)), and p(y | 1) / p(y | 0) is exp(-0.2).
    let slope = crate::common::loss_and_gradients(&mut fit)[1];
    assert_abs_diff_eq!(slope, 1.0 - (-0.2f64).exp(), epsilon = 1e-4);
}
