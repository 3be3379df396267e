//! Drawing the missing numbers of a vector, given the others.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;

use super::fit;
use super::missing::{Masked, NAN, correlated, fit_rows, low_rank, mixture};

const DRAWS: usize = 4000;

/// The mean and the standard deviation of each imputed number.
fn moments(mut fit: Fit) -> Vec<[f64; 2]> {
    let draws = fit.posterior().with_draws(DRAWS).imputed("y").unwrap();
    let means = draws.mean();
    let of_number = |(at, &mean): (usize, &f64)| {
        let squares = draws.iter().skip(at).step_by(means.len()).map(|x| (x - mean).powi(2));
        [mean, (squares.sum::<f64>() / DRAWS as f64).sqrt()]
    };
    means.iter().enumerate().map(of_number).collect()
}

/// Within 4.5 standard errors of a standard normal's mean.
#[track_caller]
fn assert_moments(found: &[[f64; 2]], expected: &[[f64; 2]]) {
    let bound = 4.5 / (DRAWS as f64).sqrt();
    assert_abs_diff_eq!(found.concat()[..], expected.concat()[..], epsilon = bound);
}

fn assert_conditionals<D: Distribution>(family: fn(&Trace, Dim) -> D) {
    let y = [[3.0, NAN], [NAN, NAN], [1.0, 2.0], [NAN, -1.0]];
    let plain = [0.0, 1.0];
    let expected =
        [[3.0, 0.0], [2.4, 0.6], plain, plain, [1.0, 0.0], [2.0, 0.0], [-0.8, 0.6], [-1.0, 0.0]];
    for masked in [Masked::ByNumber, Masked::ByRow] {
        assert_moments(&moments(fit_rows(family, masked, &y).unwrap()), &expected);
    }
}

#[test]
fn p7_a_missing_number_is_drawn_given_the_other() {
    assert_conditionals(correlated);
}

#[test]
fn p7_likewise_in_a_normal_of_low_rank() {
    assert_conditionals(low_rank);
}

#[test]
fn p7_a_mixture_draws_from_the_component_that_fits() {
    let found = moments(fit_rows(mixture, Masked::ByNumber, &[[3.0, NAN]]).unwrap());
    assert_moments(&found, &[[3.0, 0.0], [2.0, 1.0]]);
}

#[test]
fn p7_flags_that_are_present_stay_and_a_held_out_row_is_drawn_whole() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let pixels = m.dim("pixels", 2);
        let kept = m.present("y", (rows, pixels)).all(pixels) & m.flags("is used", rows);
        rows.mask(kept).observe(
            "y",
            Bernoulli::new(0.5).over(pixels),
            m.flags("y", (rows, pixels)),
        );
    };
    let data = Data::new().with("y", [0.0, NAN, 1.0, 1.0]).with("is used", [true, false]);
    let toss = [0.5, 0.5];
    assert_moments(&moments(fit(model, (), &data).unwrap()), &[[0.0, 0.0], toss, toss, toss]);
}

#[test]
fn p7_a_family_without_conditionals_keeps_what_is_present() {
    let shares = |_: &Trace, dims: Dim| Dirichlet::new(1.0, dims);
    let mut fit = fit_rows(shares, Masked::ByRow, &[[0.2, NAN, NAN], [NAN; 3]]).unwrap();
    let found = fit.posterior().with_draws(1).imputed("y").unwrap();
    assert_eq!(found[0], 0.2);
    assert!(found[1].is_nan() && found[2].is_nan());
    assert_abs_diff_eq!(found[3..].iter().sum::<f64>(), 1.0, epsilon = 1e-9);
}
