//! The conformance suite on burn-ndarray.

#![cfg(feature = "ndarray")]

use sumout_ir::Precision::{F32, F64};
use sumout_testing::conformance::{self, Make};

fn in_both_precisions(cases: fn(Make)) {
    for precision in [F32, F64] {
        cases(&|| sumout_burn::ndarray(precision));
    }
}

#[test]
fn unary_functions() {
    in_both_precisions(conformance::unary_functions);
}

#[test]
fn edges() {
    in_both_precisions(conformance::edges);
}

#[test]
fn lengths() {
    in_both_precisions(conformance::lengths);
}

#[test]
fn updates() {
    in_both_precisions(conformance::updates);
}

#[test]
fn vector_lookups() {
    in_both_precisions(conformance::vector_lookups);
}

#[test]
fn products() {
    in_both_precisions(conformance::products);
    in_both_precisions(conformance::wide_recurrence);
}

#[test]
fn random_programs() {
    conformance::random_programs(&|| sumout_burn::ndarray(F32), 1..8);
    conformance::random_programs(&|| sumout_burn::ndarray(F64), 1..64);
}

#[test]
fn calls() {
    in_both_precisions(conformance::calls);
    in_both_precisions(conformance::calls_in_a_scan);
}

#[test]
fn factorisations() {
    in_both_precisions(conformance::factorisations);
    in_both_precisions(conformance::factorisations_in_a_scan);
}
