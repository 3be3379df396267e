//! The comparison itself: errors that are planted in the evaluator's answers must be caught.

use std::collections::BTreeSet;

use sumout::{ErrorKind, Precision};

use crate::comparison::{Verdict, judge};
use crate::expected::Expected;
use crate::generator::Case;
use crate::questions::{Answer, Query};

const LOSS: usize = 0;
const GRADIENTS: usize = 1;
const NOT_FINITE: [f64; 3] = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// In f32, whose bounds are the wider.
fn expected(seed: u64, queries: &[Query]) -> Expected {
    Expected::new(Case::new(seed, Precision::F32), queries)
}

#[track_caller]
fn assert_caught(expected: &Expected, question: usize, element: usize, planted: f64) {
    let mut answer = expected.answers[question].clone();
    assert_eq!(judge(expected, question, &answer), Verdict::Same);
    let Answer::Numbers(numbers) = &mut answer else { panic!("an error has no elements") };
    let right = std::mem::replace(&mut numbers.elements[element], planted);
    assert_eq!(
        judge(expected, question, &answer),
        Verdict::Wrong,
        "{:?}, {:?}: {planted} passes for {right}",
        expected.case,
        expected.questions[question]
    );
}

#[test]
fn a_small_gradient_that_is_wrong_by_two_percent() {
    let mut planted = 0;
    for seed in 0..2000 {
        let expected = expected(seed, &[]);
        let gradients = expected.gradients();
        let largest = gradients.iter().fold(0.0, |largest, x| x.abs().max(largest));
        for (element, gradient) in gradients.iter().enumerate() {
            let is_small = (1e-4 * largest..1e-2 * largest).contains(&gradient.abs());
            // If far larger terms cancel in a gradient, f32 may rightly be that far off.
            let is_dwarfed = |scale: f64| scale > 1e3 * gradient.abs();
            if is_small && !expected.scales(GRADIENTS, element).any(is_dwarfed) {
                assert_caught(&expected, GRADIENTS, element, 1.02 * gradient);
                planted += 1;
            }
        }
        if planted >= 20 {
            return;
        }
    }
    panic!("only {planted} gradients are small");
}

#[test]
fn a_gradient_that_is_wrong_in_the_seventh_digit_of_f64() {
    let mut planted = 0;
    for seed in 0..40 {
        let expected = Expected::new(Case::new(seed, Precision::F64), &[]);
        let gradients = expected.gradients();
        if let Some(element) = gradients.iter().position(|x| x.is_finite() && x.abs() > 0.01) {
            assert_caught(&expected, GRADIENTS, element, (1.0 + 1e-7) * gradients[element]);
            planted += 1;
        }
    }
    assert!(planted >= 10, "{planted}");
}

#[test]
fn a_wrong_loss_where_the_numbers_are_extreme() {
    let mut huge_losses = 0;
    let cases = (0..10_000).map(|seed| Case::new(seed, Precision::F32));
    for case in cases.filter(|case| case.has_extremes()) {
        let expected = Expected::new(case, &[]);
        if let Some(loss) = expected.loss().filter(|x| x.is_finite() && x.abs() > 0.01) {
            assert_caught(&expected, LOSS, 0, 1.02 * loss);
            huge_losses += usize::from(loss.abs() > 1e6);
        }
        if huge_losses >= 3 {
            return;
        }
    }
    panic!("only {huge_losses} losses are huge");
}

#[test]
fn another_infinity_or_nan() {
    let mut met = BTreeSet::new();
    for seed in (0..300).step_by(5) {
        let expected = expected(seed, &[Query::Elbo, Query::Sites]);
        for (question, answer) in expected.answers.iter().enumerate() {
            for (element, &right) in answer.elements().iter().enumerate() {
                let others = NOT_FINITE.into_iter().filter(|x| x.to_string() != right.to_string());
                for planted in others {
                    assert_caught(&expected, question, element, planted);
                }
                if !right.is_finite() {
                    assert_caught(&expected, question, element, 3e38f64.copysign(right));
                    met.insert(right.to_string());
                }
            }
        }
    }
    assert_eq!(met.len(), NOT_FINITE.len(), "{met:?}");
}

#[test]
fn a_wrong_answer_to_any_query() {
    let mut unmet = Vec::from(Query::OPTIONAL);
    for seed in 0..40 {
        let expected = expected(seed, &unmet);
        for (question, answer) in expected.answers.iter().enumerate().skip(GRADIENTS + 1) {
            if let Some(element) = answer.elements().iter().position(|x| x.abs() > 0.01) {
                assert_caught(&expected, question, element, 1.02 * answer.elements()[element]);
                unmet.retain(|&query| query != expected.questions[question].query);
            }
        }
    }
    assert_eq!(unmet, []);
}

#[test]
fn another_error_or_shape() {
    let valid = (0..).map(|seed| expected(seed, &[])).find(|x| !x.gradients().is_empty()).unwrap();
    let invalid = (0..).map(|seed| expected(seed, &[])).find(|x| x.loss().is_none()).unwrap();
    let overflow = Answer::Error(ErrorKind::NotFinite);
    assert_eq!(judge(&valid, GRADIENTS, &overflow), Verdict::Wrong);
    assert_eq!(judge(&invalid, GRADIENTS, &Answer::Error(ErrorKind::File)), Verdict::Wrong);
    assert_eq!(judge(&invalid, GRADIENTS, &valid.answers[GRADIENTS]), Verdict::Wrong);

    let Answer::Numbers(mut numbers) = valid.answers[GRADIENTS].clone() else { unreachable!() };
    numbers.shapes[0].push(("another".into(), 1));
    assert_eq!(judge(&valid, GRADIENTS, &Answer::Numbers(numbers)), Verdict::Wrong);
}
