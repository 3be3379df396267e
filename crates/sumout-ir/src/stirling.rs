//! The rests of ln Γ and ψ in basic operations: a series in 1 / x, after Γ(x + 1) = x Γ(x) has
//! raised an argument that is too small for it. The two share their logarithms and that reciprocal.

use std::f64::consts::TAU;

use crate::{Binary, Graph, NodeId, Precision, Unary, polynomial};

/// A series, which holds from `start` upwards. Smaller arguments are raised by `start`.
pub(crate) struct Stirling {
    start: u32,
    /// Whether the polynomials are in r², where r is 1 / y, and not in r.
    is_even: bool,
    /// P, in ln Γ(y) - y ln y + y = ½ ln(2π / y) + r P.
    log_gamma: &'static [f64],
    /// Q, in ψ(y) - ln y = -r (½ + r Q).
    digamma: &'static [f64],
}

/// Fitted for the least largest error on 0 < r ≤ 1, which is 1.8e-8 in r P and 1.3e-8 in r Q.
const FITTED: Stirling = Stirling {
    start: 1,
    is_even: false,
    log_gamma: &[
        8.333_225_015e-2,
        2.115_880_323e-5,
        -2.912_236_78e-3,
        3.664_430_07e-4,
        4.125_503_279e-4,
        -1.587_159_731e-4,
    ],
    digamma: &[
        8.333_239_102e-2,
        2.111_398_489e-5,
        -8.478_270_581e-3,
        3.315_002_67e-4,
        4.324_400_26e-3,
        -3.040_398_499e-3,
        7.249_413_774e-4,
    ],
};

/// B₂ₖ / (2k (2k - 1)) and B₂ₖ / 2k, with the Bernoulli numbers B. At the start, the first term left
/// out is below the rounding error of f64.
const ASYMPTOTIC: Stirling = Stirling {
    start: 9,
    is_even: true,
    log_gamma: &[
        1.0 / 12.0,
        -1.0 / 360.0,
        1.0 / 1260.0,
        -1.0 / 1680.0,
        1.0 / 1188.0,
        -691.0 / 360_360.0,
        1.0 / 156.0,
    ],
    digamma: &[
        1.0 / 12.0,
        -1.0 / 120.0,
        1.0 / 252.0,
        -1.0 / 240.0,
        1.0 / 132.0,
        -691.0 / 32760.0,
        1.0 / 12.0,
    ],
};

/// x ln x - x.
pub(crate) fn leading_terms(graph: &mut Graph, x: NodeId) -> NodeId {
    let log = graph.unary(Unary::Log, x);
    let product = graph.mul_or_zero(x, log);
    graph.sub(product, x)
}

/// An argument y that is large enough for the series.
struct Raised {
    /// Whether it had to be raised.
    is_small: NodeId,
    /// 1 / y.
    r: NodeId,
    log_y: NodeId,
    /// ln(y / x).
    log_growth: NodeId,
    /// x (x + 1) ..: the factor by which Γ grows as x is raised.
    product: NodeId,
    /// The derivative of that.
    slope: NodeId,
}

impl Stirling {
    pub fn accurate_to(precision: Precision) -> Self {
        match precision {
            Precision::F32 => FITTED,
            Precision::F64 => ASYMPTOTIC,
        }
    }

    fn raise(&self, graph: &mut Graph, x: NodeId) -> Raised {
        let is_small = graph.with_number(Binary::Less, x, self.start.into());
        let raised = graph.with_number(Binary::Add, x, self.start.into());
        let y = graph.select(is_small, raised, x);
        let log_y = graph.unary(Unary::Log, y);
        let log_x = graph.unary(Unary::Log, x);
        let log_growth = graph.sub(log_y, log_x);
        let mut product = x;
        let mut slope = graph.constant(1.0);
        for step in 1..self.start {
            let factor = graph.with_number(Binary::Add, x, step.into());
            let scaled = graph.mul(slope, factor);
            slope = graph.add(scaled, product);
            product = graph.mul(product, factor);
        }
        Raised { is_small, r: graph.reciprocal(y), log_y, log_growth, product, slope }
    }

    /// `first` + r × the polynomial of `coefficients`, which start with the constant term.
    fn series(&self, graph: &mut Graph, r: NodeId, first: f64, coefficients: &[f64]) -> NodeId {
        let variable = if self.is_even { graph.unary(Unary::Square, r) } else { r };
        let sum = polynomial::build(graph, variable, coefficients);
        let tail = graph.mul(sum, r);
        graph.with_number(Binary::Add, tail, first)
    }

    pub fn log_gamma_rest(&self, graph: &mut Graph, x: NodeId) -> NodeId {
        let Raised { is_small, r, log_y, log_growth, product, .. } = self.raise(graph, x);
        let series = self.series(graph, r, 0.5 * TAU.ln(), self.log_gamma);
        let half_log = graph.scale(log_y, -0.5);
        let at_y = graph.add(half_log, series);

        // The leading terms at y less those at x are x ln(y / x) + start (ln y - 1).
        let start = f64::from(self.start);
        let of_steps = graph.scale(log_y, start);
        let log_product = graph.unary(Unary::Log, product);
        let of_steps = graph.sub(of_steps, log_product);
        let of_steps = graph.with_number(Binary::Sub, of_steps, start);
        let of_x = graph.mul_or_zero(x, log_growth);
        let correction = graph.add(of_x, of_steps);
        let correction = graph.select_or(is_small, correction, 0.0);
        graph.add(at_y, correction)
    }

    /// For a whole number `x`.
    pub fn log_factorial_rest(&self, graph: &mut Graph, x: NodeId) -> NodeId {
        let log = graph.unary(Unary::Log, x);
        let above_zero = if self.start == 1 {
            let r = graph.reciprocal(x);
            let series = self.series(graph, r, 0.5 * TAU.ln(), self.log_gamma);
            let half_log = graph.scale(log, 0.5);
            graph.add(half_log, series)
        } else {
            let rest = self.log_gamma_rest(graph, x);
            graph.add(rest, log)
        };
        let zero = graph.constant(0.0);
        let is_zero = graph.binary(Binary::Equal, x, zero);
        graph.select(is_zero, zero, above_zero)
    }

    pub fn digamma_rest(&self, graph: &mut Graph, x: NodeId) -> NodeId {
        let Raised { is_small, r, log_growth, product, slope, .. } = self.raise(graph, x);
        let series = self.series(graph, r, 0.5, self.digamma);
        let deficit = graph.mul(series, r);

        // 1 / x + 1 / (x + 1) + .., in one division.
        let reciprocals = graph.binary(Binary::Div, slope, product);
        let correction = graph.sub(log_growth, reciprocals);
        let correction = graph.select_or(is_small, correction, 0.0);
        graph.sub(correction, deficit)
    }
}
