//! The reference posteriors of posteriordb, which lie outside the repository.

use sumout::prelude::*;

use crate::posteriors::{Case, posteriordb};

/// A long run in each precision.
fn check_closely(name: &str) {
    let _turn = sumout_testing::allocator::exclusive();
    let case: Case = posteriordb().into_iter().find(|case| case.name == name).unwrap();
    for precision in [Precision::F64, Precision::F32] {
        let nuts = Nuts::new(&case.model).draws(2500).target_accept(0.9).precision(precision);
        let summary = nuts.run(&case.data).unwrap().summary().unwrap();
        let errors = case.errors(&summary);
        println!("{name} in {precision:?}: {errors:.3?}; {} divergences", summary.divergences);
        assert!(errors.mean <= 0.1 && errors.sd <= 0.1, "{errors:?}\n{summary}");
        assert!(summary.rows.iter().all(|row| row.r_hat < 1.01), "{summary}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn low_dim_gauss_mix() {
    check_closely("low_dim_gauss_mix");
}

#[test]
#[ignore = "needs ../shared"]
fn hmm_example() {
    check_closely("hmm_example");
}

#[test]
#[ignore = "needs ../shared"]
fn eight_schools_noncentered() {
    check_closely("eight_schools_noncentered");
}

#[test]
#[ignore = "needs ../shared"]
fn kidscore_momiq() {
    check_closely("kidscore_momiq");
}

#[test]
#[ignore = "needs ../shared"]
fn garch11() {
    check_closely("garch11");
}
