//! `fit` and `check` with no settings, against reference posteriors.

use sumout::prelude::*;

use crate::posteriors::{self, Case};

/// Whether the fit is right and called reliable. It must not be called so if it is far out.
fn is_right_and_reliable(case: &Case, seed: u64) -> bool {
    let svi = Svi::new(&case.model, AutoMultivariateNormal::new()).seed(seed);
    let mut fit = svi.fit(&case.data).unwrap();
    let check = fit.check().unwrap();
    let errors = case.errors(&fit.posterior().with_draws(4000).summary().unwrap());
    let is_far_out = errors.mean >= 0.5 || errors.sd >= 0.5;
    assert!(!(is_far_out && check.is_reliable()), "{}, seed {seed}: {errors:?}", case.name);
    errors.mean < 0.25 && errors.sd < 0.25 && check.is_reliable()
}

fn missed(cases: &[Case], seed: u64) -> Vec<&'static str> {
    let missed = cases.iter().filter(|case| !is_right_and_reliable(case, seed));
    missed.map(|case| case.name).collect()
}

#[test]
fn our_own_posteriors_are_right_unless_no_normal_is_close() {
    assert_eq!(missed(&posteriors::own(), 0), ["varying_intercepts"]);
}

#[test]
#[ignore = "needs ../shared"]
fn thirteen_of_posteriordb_are_right_and_reliable_on_five_seeds() {
    let cases = posteriors::posteriordb();
    assert_eq!(cases.len(), 15);
    for seed in 0..5 {
        let missed = missed(&cases, seed);
        assert!(missed.len() <= 2, "seed {seed}: {missed:?}");
    }
}

/// Those that are missed on at least two of three seeds. Rounding alone sends a check's walk
/// elsewhere, so one seed cannot settle a case as near the line as the eight schools.
fn mostly_missed(cases: &[Case]) -> Vec<&'static str> {
    let is_mostly_right = |case: &Case| {
        let first = is_right_and_reliable(case, 0);
        if first == is_right_and_reliable(case, 1) { first } else { is_right_and_reliable(case, 2) }
    };
    cases.iter().filter(|case| !is_mostly_right(case)).map(|case| case.name).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn units_change_no_verdict() {
    let usual = mostly_missed(&posteriors::rescaled(1.0));
    for factor in [1e6, 1e-6] {
        assert_eq!(mostly_missed(&posteriors::rescaled(factor)), usual, "times {factor}");
    }
}
