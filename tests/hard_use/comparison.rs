//! Whether an executor's answer is the evaluator's, but for rounding and overflow.

use approx::{abs_diff_eq, relative_eq};
use sumout::{ErrorKind, Precision};

use crate::expected::Expected;
use crate::questions::{Answer, Query};

/// How many roundings of its terms a number may be off by.
const ROUNDINGS: f64 = 16.0;

/// From best to worst. An answer has the worst verdict of its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The same error, the same NaN or infinity, or a number within the relative tolerance.
    Same,
    /// Within the rounding error of the terms that cancel in it.
    Cancelled,
    /// Excused: it is not finite, and the evaluator has a number that f32 cannot hold.
    Overflowed,
    /// Excused: it weighs the values of summed-out sites by log probabilities so large that
    /// rounding leaves nothing of their differences.
    Unresolved,
    Wrong,
}

struct Limits {
    epsilon: f64,
    smallest: f64,
    largest: f64,
    /// Relative to each number itself.
    tolerance: f64,
}

impl Limits {
    fn of(precision: Precision) -> Self {
        match precision {
            Precision::F32 => Self {
                epsilon: f32::EPSILON.into(),
                smallest: f32::MIN_POSITIVE.into(),
                largest: f32::MAX.into(),
                tolerance: 1e-3,
            },
            Precision::F64 => Self {
                epsilon: f64::EPSILON,
                smallest: f64::MIN_POSITIVE,
                largest: f64::MAX,
                tolerance: 1e-9,
            },
        }
    }
}

/// Judges `actual` as the answer to question number `question`.
pub fn judge(expected: &Expected, question: usize, actual: &Answer) -> Verdict {
    match (actual, &expected.answers[question]) {
        (Answer::Numbers(actual), Answer::Numbers(numbers)) => {
            if actual.shapes != numbers.shapes || actual.elements.len() != numbers.elements.len() {
                return Verdict::Wrong;
            }
            let elements = actual.elements.iter().enumerate();
            let verdicts =
                elements.map(|(at, &actual)| judge_element(expected, question, at, actual));
            verdicts.max().unwrap_or(Verdict::Same)
        }
        (Answer::Error(actual), Answer::Error(kind)) if actual == kind => Verdict::Same,
        (Answer::Error(ErrorKind::NotFinite), Answer::Numbers(_))
            if step_overflows(expected, question) =>
        {
            Verdict::Overflowed
        }
        _ => Verdict::Wrong,
    }
}

fn judge_element(expected: &Expected, question: usize, element: usize, actual: f64) -> Verdict {
    let Limits { epsilon, smallest, largest, tolerance } = Limits::of(expected.case.precision);
    let number = expected.answers[question].elements()[element];
    // Executors may flush subnormal numbers to 0. An infinity equals only itself.
    let is_close = relative_eq!(actual, number, epsilon = smallest, max_relative = tolerance);
    if is_close || (actual.is_nan() && number.is_nan()) {
        return Verdict::Same;
    }
    if !number.is_finite() {
        return Verdict::Wrong;
    }
    if !actual.is_finite() {
        let is_due = number.abs() > largest && actual == number * f64::INFINITY;
        return if is_due { Verdict::Overflowed } else { Verdict::Wrong };
    }
    let is_within = |scale: f64| {
        scale.is_finite() && abs_diff_eq!(actual, number, epsilon = ROUNDINGS * epsilon * scale)
    };
    if is_within(least_scale(expected, question, element))
        || expected.scales(question, element).any(is_within)
    {
        Verdict::Cancelled
    } else if is_unresolved(expected, question) {
        Verdict::Unresolved
    } else {
        Verdict::Wrong
    }
}

/// The terms that no perturbation shows, because the evaluator rounds two of them alike and gets
/// exactly 0. That happens in a log evidence, whose terms are log probabilities of order 1 with
/// errors that add in quadrature, and in a log-likelihood, which is the difference of two of those.
fn least_scale(expected: &Expected, question: usize, element: usize) -> f64 {
    if expected.summed_terms == 0.0 {
        return 0.0;
    }
    let evidence = expected.summed_terms.sqrt();
    match expected.questions[question].query {
        Query::Loss | Query::Elbo => evidence,
        Query::Step if element == 0 => evidence,
        Query::LogLikelihood | Query::Waic | Query::Loo => {
            evidence + expected.loss().map_or(0.0, f64::abs)
        }
        _ => 0.0,
    }
}

/// A step is refused if the loss or the sum of the squared gradients overflows.
fn step_overflows(expected: &Expected, question: usize) -> bool {
    let largest = Limits::of(expected.case.precision).largest;
    let squares: f64 = expected.gradients().iter().map(|x| x * x).sum();
    expected.questions[question].query == Query::Step
        && (squares > largest || expected.loss().is_some_and(|loss| loss.abs() > largest))
}

/// A weight is the exponential of a difference of log probabilities, so their absolute error is its
/// relative error. No perturbation shows this where the evaluator's weights are all 0 or 1.
fn is_unresolved(expected: &Expected, question: usize) -> bool {
    let Limits { epsilon, tolerance, .. } = Limits::of(expected.case.precision);
    let is_huge = |loss: f64| loss.is_finite() && loss.abs() * epsilon > tolerance;
    let uses_weights = !matches!(
        expected.questions[question].query,
        Query::Loss | Query::Elbo | Query::Value | Query::PriorPredictive
    );
    expected.summed_terms > 0.0 && uses_weights && expected.loss().is_some_and(is_huge)
}
