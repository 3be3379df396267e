//! erfcx(x) = e^(x²) erfc(x) and its derivative, for x ≥ 0.
//!
//! (1 + 2x) erfcx(x) is a polynomial P in t = (x - pivot) / (x + pivot). The derivative comes from
//! that of P, since 2x erfcx(x) - 2 / √π cancels.

pub(crate) const PIVOT: f64 = 3.75;

/// P: a least-squares fit at Chebyshev points, within 1e-14 for all x ≥ 0.
pub(crate) const FOR_F64: [f64; 22] = [
    1.2375126308378266,
    -0.14024059858554483,
    0.0035854154857720005,
    0.08227673848997646,
    -0.1088039301542722,
    0.09230432116454998,
    -0.05869339839123316,
    0.0283622773705561,
    -0.009746581172152387,
    0.0017556261689776866,
    0.00029372134752694336,
    -0.000290155353347789,
    5.162620268677839e-05,
    2.2387550185114923e-05,
    -1.1399990479483993e-05,
    -9.792261843275042e-07,
    1.6962239769203762e-06,
    -5.0882650543793465e-08,
    -2.1441655159409585e-07,
    1.881042062775655e-08,
    1.757465757812616e-08,
    -1.9591821384044127e-09,
];

/// P', from the same fit.
pub(crate) const SLOPE_FOR_F64: [f64; 21] = {
    let mut terms = [0.0; 21];
    let mut power = 0;
    while power < terms.len() {
        terms[power] = (power + 1) as f64 * FOR_F64[power + 1];
        power += 1;
    }
    terms
};

/// P, fitted for the least largest error, which is 1.3e-8.
pub(crate) const FOR_F32: [f64; 12] = [
    1.237512621,
    -0.1402406894,
    0.003586186396,
    0.08227907993,
    -0.1088135689,
    0.09228690339,
    -0.05864888616,
    0.02841840304,
    -0.009842119541,
    0.001666504448,
    0.0003953385231,
    -0.0002206178788,
];

/// P', fitted likewise, within 1.2e-7.
pub(crate) const SLOPE_FOR_F32: [f64; 12] = [
    -0.1402407107,
    0.007171326839,
    0.2468384558,
    -0.4352280766,
    0.4614236544,
    -0.3520700759,
    0.1989622645,
    -0.07826350063,
    0.0149569768,
    0.003409945549,
    -0.002408868123,
    0.000223210989,
];

fn polynomial_at(x: f64, coefficients: &[f64]) -> f64 {
    let t: f64 = 1.0 - 2.0 * PIVOT / (x + PIVOT);
    coefficients.iter().rev().fold(0.0, |sum, coefficient| sum * t + coefficient)
}

pub(crate) fn erfcx(x: f64) -> f64 {
    polynomial_at(x, &FOR_F64) / (1.0 + 2.0 * x)
}

pub(crate) fn erfcx_slope(x: f64) -> f64 {
    let slope_of_t: f64 = 2.0 * PIVOT / (x + PIVOT).powi(2);
    (polynomial_at(x, &SLOPE_FOR_F64) * slope_of_t - 2.0 * erfcx(x)) / (1.0 + 2.0 * x)
}
