//! The density of vectors of which some numbers are missing.

use approx::assert_relative_eq;
use sumout::distributions::Exp;
use sumout::prelude::*;
use sumout::{ErrorKind, WarningKind};

use super::{fit, ln_normal, warnings};

pub const NAN: f64 = f64::NAN;

/// Standard normals with correlation 0.8.
pub fn correlated(m: &Trace, dims: Dim) -> MultivariateNormal {
    let columns = dims.alias("columns");
    let covariance = dims.positions().eq(columns.positions()).select(1.0, 0.8);
    MultivariateNormal::new(
        m.param("loc", dims, 0.0),
        covariance.cholesky(dims, columns),
        dims,
        columns,
    )
}

/// The same, by a factor.
pub fn low_rank(m: &Trace, dims: Dim) -> LowRankMultivariateNormal {
    let rank = m.dim("rank", 1);
    let factor = Value::from(0.8f64.sqrt()).broadcast((dims, rank));
    LowRankMultivariateNormal::new(m.param("loc", dims, 0.0), factor, 0.2, dims, rank)
}

/// Independent standard normals, all around -2 or all around 2.
pub fn mixture(m: &Trace, dims: Dim) -> impl Distribution + use<> {
    let kinds = m.dim("kinds", 2);
    let components = Normal::new(m.constant(kinds, [-2.0, 2.0]), 1.0).over(dims);
    Mixture::new(Categorical::new(1.0, kinds), components)
}

#[derive(Clone, Copy)]
pub enum Masked {
    ByNumber,
    ByRow,
}

/// A fit of the rows `y`, of which what is NaN is masked.
pub fn fit_rows<D: Distribution, const N: usize>(
    family: impl Fn(&Trace, Dim) -> D,
    masked: Masked,
    y: &[[f64; N]],
) -> sumout::Result<Fit> {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let dims = m.dim("dims", N);
        let present = m.present("y", (rows, dims));
        let mask = match masked {
            Masked::ByNumber => present,
            Masked::ByRow => present.all(dims),
        };
        rows.mask(mask).observe("y", family(m, dims), m.input("y", (rows, dims)));
    };
    fit(model, (), &Data::new().with("y", y.concat()))
}

fn assert_marginals<D: Distribution>(family: fn(&Trace, Dim) -> D) {
    let y = [[3.0, NAN, NAN], [NAN, NAN, NAN], [1.0, NAN, 2.0]];
    let found = fit_rows(family, Masked::ByNumber, &y).unwrap().loss_and_gradients().unwrap();
    let expected = ln_normal(3.0, 0.0, 1.0) + ln_normal(1.0, 0.0, 1.0) + ln_normal(2.0, 0.8, 0.6);
    assert_relative_eq!(found.value()[0], -expected, max_relative = 1e-10);
    let slopes = [-3.0 - (1.0 - 1.6) / 0.36, 0.0, -(2.0 - 0.8) / 0.36];
    assert_relative_eq!(found.gradient("loc").unwrap()[..], slopes[..], epsilon = 1e-10);

    // Beyond 8 numbers the factorisation is a loop.
    let mut long = [NAN; 10];
    long[4] = 1.0;
    long[9] = 2.0;
    let loss = fit_rows(family, Masked::ByNumber, &[long]).unwrap().loss().unwrap();
    assert_relative_eq!(loss, ln_normal(3.0, 0.0, 1.0) - expected, max_relative = 1e-10);
}

#[test]
fn p7_the_numbers_that_are_present_count_in_a_multivariate_normal() {
    assert_marginals(correlated);
}

#[test]
fn p7_and_in_one_of_low_rank() {
    assert_marginals(low_rank);
}

#[test]
fn p7_and_in_copies_transforms_and_mixtures() {
    let y = [[3.0, NAN]];
    let loss = |found: sumout::Result<Fit>| found.unwrap().loss().unwrap();
    let counts = fit_rows(|_, dims| Poisson::new(1.0).over(dims), Masked::ByNumber, &y);
    assert_relative_eq!(loss(counts), 1.0 + 6f64.ln(), max_relative = 1e-10);
    let positive = fit_rows(|m, dims| correlated(m, dims).transformed(Exp), Masked::ByNumber, &y);
    let expected = ln_normal(3f64.ln(), 0.0, 1.0) - 3f64.ln();
    assert_relative_eq!(loss(positive), -expected, max_relative = 1e-10);
    let expected = 0.5 * (ln_normal(3.0, -2.0, 1.0).exp() + ln_normal(3.0, 2.0, 1.0).exp());
    let mixed = fit_rows(mixture, Masked::ByNumber, &y);
    assert_relative_eq!(loss(mixed), -expected.ln(), max_relative = 1e-10);
}

#[test]
fn p7_a_parameter_may_be_missing_where_the_number_is_but_a_number_that_counts_is_checked() {
    let family = |m: &Trace, dims: Dim| Poisson::new(m.constant(dims, [1.0, NAN])).over(dims);
    let loss = fit_rows(family, Masked::ByNumber, &[[0.0, NAN]]).unwrap().loss().unwrap();
    assert_relative_eq!(loss, 1.0, max_relative = 1e-10);
    let error = fit_rows(family, Masked::ByNumber, &[[0.0, 1.0]]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidParameter);
    let error = fit_rows(family, Masked::ByNumber, &[[0.5, NAN]]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidObservation);
}

#[test]
fn p7_masking_a_whole_row_for_one_gap_earns_a_warning() {
    let found = fit_rows(correlated, Masked::ByRow, &[[3.0, NAN], [1.0, 1.0]]).unwrap();
    assert_eq!(warnings(&found), [(WarningKind::Ignored, "y")]);
    let found = fit_rows(correlated, Masked::ByRow, &[[NAN, NAN], [1.0, 1.0]]).unwrap();
    assert_eq!(warnings(&found), []);
}

#[test]
fn p7_a_family_without_marginals_must_be_masked_by_row() {
    let shares = |_: &Trace, dims: Dim| Dirichlet::new(1.0, dims);
    let error = fit_rows(shares, Masked::ByNumber, &[[0.2, NAN, NAN]]).unwrap_err();
    assert!(error.to_string().contains("mask whole elements"), "{error}");
}
